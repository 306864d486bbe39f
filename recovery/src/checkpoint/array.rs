//! Boxes of global arrays, and where they lie in a rank's memory.

use std::ops::Range;

use bytemuck::Pod;
use twox_hash::XxHash3_128;

use super::index::{Piece, hex};

/// A box of cells in a global array, and where it lies in a row-major array of this rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub(super) cells: Vec<Range<usize>>,
    lengths: Vec<usize>,
    corner: Vec<usize>,
}

impl Place {
    /// All of an array of this `shape`.
    pub fn whole(shape: &[usize]) -> Self {
        Self::of(&Vec::from_iter(shape.iter().map(|&length| 0..length)))
    }

    /// These `cells` along each axis, in an array that holds nothing else.
    ///
    /// # Panics
    /// If there is no axis.
    pub fn of(cells: &[Range<usize>]) -> Self {
        assert!(!cells.is_empty(), "a box has an axis");
        let lengths = cells.iter().map(Range::len).collect();
        Self { cells: cells.into(), lengths, corner: vec![0; cells.len()] }
    }

    /// The same cells from `corner` on, in a larger array of these `lengths`: one with a halo.
    ///
    /// # Panics
    /// If they do not fit in it.
    #[must_use]
    pub fn within(self, lengths: &[usize], corner: &[usize]) -> Self {
        let axes = self.cells.len();
        let fits = |axis: usize| corner[axis] + self.cells[axis].len() <= lengths[axis];
        let has_axes = lengths.len() == axes && corner.len() == axes;
        assert!(has_axes && (0..axes).all(fits), "{self:?} at {corner:?} in {lengths:?}");
        Self { lengths: lengths.into(), corner: corner.into(), ..self }
    }

    pub(super) fn check_holds<T>(&self, values: &[T]) {
        assert_eq!(values.len(), self.lengths.iter().product::<usize>(), "the values of {self:?}");
    }

    /// The bytes of each row of `part`, which is a box within these cells, in order.
    pub(super) fn rows<'a>(
        &'a self,
        part: &'a [Range<usize>],
        value_bytes: usize,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let width = part[part.len() - 1].len();
        (0..volume(part)).step_by(width.max(1)).map(move |mut first| {
            let (mut start, mut stride) = (0, value_bytes);
            for (axis, along) in part.iter().enumerate().rev() {
                let cell = along.start + first % along.len();
                start += (cell - self.cells[axis].start + self.corner[axis]) * stride;
                (first, stride) = (first / along.len(), stride * self.lengths[axis]);
            }
            start..start + width * value_bytes
        })
    }
}

pub(super) fn volume(cells: &[Range<usize>]) -> usize {
    cells.iter().fold(1, |volume, along| volume.saturating_mul(along.len()))
}

/// Which cells of a box have been met, a bit for each. A count alone would let an overlap hide a gap.
pub(super) struct Coverage {
    place: Place,
    bits: Vec<u64>,
    missing: usize,
}

impl Coverage {
    pub fn new(cells: &[Range<usize>]) -> Self {
        let missing = volume(cells);
        Self { place: Place::of(cells), bits: vec![0; missing.div_ceil(64)], missing }
    }

    /// Meets the cells of `part`, a box within the whole. Returns `false` if one was met before.
    pub fn add(&mut self, part: &[Range<usize>]) -> bool {
        for row in self.place.rows(part, 1) {
            let words = row.start / 64..row.end.div_ceil(64);
            for (word, bits) in words.clone().zip(&mut self.bits[words]) {
                let (first, end) = (row.start.max(64 * word), row.end.min(64 * word + 64));
                let mask = u64::MAX >> (64 - (end - first)) << (first % 64);
                if *bits & mask != 0 {
                    return false;
                }
                *bits |= mask;
            }
        }
        self.missing -= volume(part);
        true
    }

    pub fn is_full(&self) -> bool {
        self.missing == 0
    }
}

/// What one rank holds of a named array. Its own data is a whole array, with the rank in the name.
#[derive(Clone, Debug)]
pub struct Array<'a> {
    name: String,
    place: Place,
    bytes: &'a [u8],
    value_bytes: usize,
}

impl<'a> Array<'a> {
    /// The box of the array called `name` that lies at `place` in `values`.
    ///
    /// # Panics
    /// If `place` is in an array of another length.
    pub fn new<T: Pod>(name: impl Into<String>, place: Place, values: &'a [T]) -> Self {
        place.check_holds(values);
        let bytes = bytemuck::cast_slice(values);
        Self { name: name.into(), place, bytes, value_bytes: size_of::<T>() }
    }

    /// A hash for an [`Identity`](super::Identity), of a box in a global array of this `shape`. Its
    /// wrapping sum over all boxes is the same however the array is cut.
    ///
    /// # Panics
    /// Unless a value is made of 32-bit words.
    pub fn fingerprint(&self, shape: &[usize]) -> u64 {
        assert!(self.value_bytes.is_multiple_of(4), "values of {} bytes", self.value_bytes);
        let (whole, mut sum) = (Place::whole(shape), 0_u64);
        for (row, global) in self.rows().zip(whole.rows(&self.place.cells, self.value_bytes)) {
            for (word, place) in row.as_chunks().0.iter().zip((global.start as u64 / 4)..) {
                let word = u64::from(u32::from_ne_bytes(*word));
                sum = sum.wrapping_add(scramble(scramble(place) ^ word));
            }
        }
        sum
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.place.rows(&self.place.cells, self.value_bytes).map(|row| &self.bytes[row])
    }

    pub(super) fn piece(&self) -> Piece {
        let mut hasher = XxHash3_128::new();
        self.rows().for_each(|row| hasher.write(row));
        Piece {
            name: self.name.clone(),
            value_bytes: self.value_bytes,
            cells: self.place.cells.clone(),
            digest: hex(hasher.finish_128()),
        }
    }
}

/// A bijection in which every bit affects every other.
fn scramble(word: u64) -> u64 {
    let round = |word: u64| (word ^ word >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let word = round(round(word));
    word ^ word >> 32
}
