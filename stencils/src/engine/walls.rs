//! What is done at the walls. Before a plane is computed, what its wall terms read is stashed; after it,
//! cells are cleared, those terms added, and ghost cells copied.

use std::ops::Range;

use failamp::Addressing;

use super::addresses::{Manner, Trail};
use super::frame::Frame;
use super::program::Source;
use super::rings::{Rings, Seat};
use crate::shape::overlap;
use crate::{Cells, Real};

/// A box of cells, by its planes and its places in each.
#[derive(Clone, Debug)]
pub(super) struct Strip {
    planes: Range<isize>,
    start: usize,
    rows: usize,
    columns: usize,
}

#[derive(Debug)]
pub(super) struct Wall<T> {
    pub strip: Strip,
    pub coefficient: Option<Source>,
    pub source: Source,
    pub weight: T,
    /// What it is added to, unless that is what the cells hold.
    pub zero: Option<T>,
}

/// Works on some `planes` of the node on `seat`.
pub(super) struct Painter<'a, T, A, M> {
    pub addressing: &'a A,
    pub trail: &'a mut Trail<M>,
    pub scratch: &'a mut [T],
    /// What the wall terms read, in their order. The kernel may overwrite it before they are added.
    pub stash: &'a mut Vec<T>,
    pub rings: &'a Rings,
    pub frame: &'a Frame,
    pub seat: Seat,
    pub planes: Range<isize>,
}

/// Something to do to `N` neighbouring cells.
trait Stroke<T, A> {
    fn apply<const N: usize>(&self, addressing: &A, memory: &mut Memory<'_, T>, spot: Spot);

    /// Goes along the rows in wide blocks, and then down the columns that are left.
    #[inline(always)]
    fn cover(&self, addressing: &A, mut memory: Memory<'_, T>, first: Spot, sizes: [usize; 3]) {
        let ([rows, columns, pitch], memory) = (sizes, &mut memory);
        let at = |row: usize, column: usize| Spot {
            own: first.own + row * pitch + column,
            other: first.other + row * pitch + column,
            stashed: first.stashed + row * columns + column,
        };
        if columns >= 8 {
            for row in 0..rows {
                for block in 0..columns / 8 {
                    self.apply::<8>(addressing, memory, at(row, 8 * block));
                }
            }
        }
        if columns % 8 >= 4 {
            for row in 0..rows {
                self.apply::<4>(addressing, memory, at(row, columns / 8 * 8));
            }
        }
        for column in columns / 4 * 4..columns {
            for row in 0..rows {
                self.apply::<1>(addressing, memory, at(row, column));
            }
        }
    }
}

struct Memory<'a, T> {
    scratch: &'a mut [T],
    stash: &'a mut [T],
}

/// Where some cells lie: on the node's planes, in the one other array that is read, and in the stash.
#[derive(Clone, Copy)]
struct Spot {
    own: usize,
    other: usize,
    stashed: usize,
}

impl Strip {
    pub fn new(frame: &Frame, cells: &Cells) -> Self {
        let [planes, rows, columns] = cells.0.clone();
        let start = frame.place(rows.start, columns.start);
        Self { planes, start, rows: rows.len(), columns: columns.len() }
    }

    /// One strip for two that lie a row apart, as the zeros that rows share do.
    pub fn joined(self, next: Self, frame: &Frame) -> Result<Self, (Self, Self)> {
        let is_alike =
            (&self.planes, self.rows, self.columns) == (&next.planes, next.rows, next.columns);
        match is_alike && self.start.abs_diff(next.start) == frame.pitch {
            true => Ok(Self { start: self.start.min(next.start), rows: self.rows + 1, ..self }),
            false => Err((self, next)),
        }
    }
}

impl<T: Real, A: Addressing, M: Manner> Painter<'_, T, A, M> {
    /// Stashes what `walls` read.
    #[inline(always)]
    pub fn prepare(&mut self, walls: &[Wall<T>]) {
        let mut stashed = 0;
        for Wall { strip, source, .. } in walls {
            let planes = overlap(&self.planes, &strip.planes).len();
            let needed = stashed + planes * strip.rows * strip.columns;
            if self.stash.len() < needed {
                self.stash.resize(needed, T::zero());
            }
            stashed = self.paint(strip, Some(*source), stashed, Stash);
        }
    }

    /// Zeroes the `clears`, and then adds the `walls`, which have been prepared.
    #[inline(always)]
    pub fn finish(&mut self, clears: &[Strip], walls: &[Wall<T>]) {
        for strip in clears {
            self.paint(strip, None, 0, Clear);
        }
        let mut stashed = 0;
        for Wall { strip, coefficient, weight, zero, .. } in walls {
            let (weight, zero) = (self.addressing.load(weight), self.addressing.load(zero));
            let is_scaled = coefficient.is_some();
            self.trail.sign([is_scaled.into()]);
            stashed = self.paint(strip, *coefficient, stashed, Add { weight, zero, is_scaled });
        }
    }

    /// Fills each strip with the cells at a distance from it.
    #[inline(always)]
    pub fn copy(&mut self, copies: &[(Strip, isize)]) {
        for &(ref strip, distance) in copies {
            self.paint(strip, Some(Source { seat: self.seat, distance }), 0, Duplicate);
        }
    }

    /// Returns where the strip's part of the stash ends.
    #[inline(always)]
    fn paint(
        &mut self,
        strip: &Strip,
        other: Option<Source>,
        mut stashed: usize,
        stroke: impl Stroke<T, A>,
    ) -> usize {
        let (&Strip { start, rows, columns, .. }, &Frame { pitch, len, .. }) = (strip, self.frame);
        let mut planes = overlap(&self.planes, &strip.planes);
        while !planes.is_empty() {
            let (own, unbroken) = self.rings.stretch(self.seat, planes.start);
            let (other, other_unbroken) = match other {
                Some(source) => source.stretch(self.rings, planes.start, start),
                None => (0, unbroken),
            };
            let together = unbroken.min(other_unbroken).min(planes.end - planes.start);
            planes.start += together;
            // Planes of one row are taken as the rows of one.
            let (count, rows, pitch) = match together.cast_unsigned() {
                together if rows == 1 => (1, together, len),
                together => (together, rows, pitch),
            };
            self.trail.sign([own + start, other, stashed, rows, pitch, 3 * columns, 5 * count]);
            for plane in 0..if M::WORKS { count } else { 0 } {
                let memory = Memory { scratch: &mut *self.scratch, stash: &mut self.stash[..] };
                let (shift, stashed) = (plane * len, stashed + plane * rows * columns);
                let first = Spot { own: own + start + shift, other: other + shift, stashed };
                stroke.cover(self.addressing, memory, first, [rows, columns, pitch]);
            }
            stashed += count * rows * columns;
        }
        stashed
    }
}

struct Clear;
struct Stash;
struct Duplicate;

struct Add<T> {
    weight: T,
    zero: Option<T>,
    is_scaled: bool,
}

impl<T: Real, A: Addressing> Stroke<T, A> for Clear {
    #[inline(always)]
    fn apply<const N: usize>(&self, addressing: &A, memory: &mut Memory<'_, T>, spot: Spot) {
        addressing.store(block(memory.scratch, spot.own), [T::zero(); N]);
    }
}

impl<T: Real, A: Addressing> Stroke<T, A> for Stash {
    #[inline(always)]
    fn apply<const N: usize>(&self, addressing: &A, memory: &mut Memory<'_, T>, spot: Spot) {
        let values: [T; N] = addressing.load(block(memory.scratch, spot.other));
        addressing.store(block(memory.stash, spot.stashed), values);
    }
}

impl<T: Real, A: Addressing> Stroke<T, A> for Duplicate {
    #[inline(always)]
    fn apply<const N: usize>(&self, addressing: &A, memory: &mut Memory<'_, T>, spot: Spot) {
        let values: [T; N] = addressing.load(block(memory.scratch, spot.other));
        addressing.store(block(memory.scratch, spot.own), values);
    }
}

impl<T: Real, A: Addressing> Stroke<T, A> for Add<T> {
    #[inline(always)]
    fn apply<const N: usize>(&self, addressing: &A, memory: &mut Memory<'_, T>, spot: Spot) {
        let Self { weight, zero, is_scaled } = *self;
        let mut values: [T; N] = addressing.load(block(memory.stash, spot.stashed));
        let mut factors = [weight; N];
        if is_scaled {
            factors = addressing.load(block(memory.scratch, spot.other));
            for value in &mut values {
                *value = weight.mul_add(*value, T::zero());
            }
        }
        addressing.update(
            block::<T, N>(memory.scratch, spot.own),
            #[inline(always)]
            |totals| {
                let mut totals = zero.map_or(totals, |zero| [zero; N]);
                for cell in 0..N {
                    totals[cell] = factors[cell].mul_add(values[cell], totals[cell]);
                }
                totals
            },
        );
    }
}

#[inline(always)]
fn block<T, const N: usize>(memory: &mut [T], start: usize) -> &mut [T; N] {
    (&mut memory[start..start + N]).try_into().expect("a slice of that length")
}
