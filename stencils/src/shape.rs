//! Shapes, offsets and boxes of cells.
//!
//! Inside the crate every grid has three axes: planes, rows and columns. A user's `[n]` is
//! `[1, 1, n]`, and `[ni, nj]` is `[ni, 1, nj]`, so that the engine always streams along the first.

use std::array::from_fn;
use std::fmt;
use std::ops::Range;

use ndarray::{ArrayBase, Axis, Ix3, IxDyn, RawData};

/// The distance from a cell to one that it reads, in planes, rows and columns.
pub type Offset = [isize; 3];

/// The lengths of a grid's one to three axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    lengths: [usize; 3],
    axes: usize,
}

impl Shape {
    /// The most cells that a grid may have.
    pub const MAX_CELLS: usize = 1 << 44;

    /// `None` unless there are one to three lengths, none of them zero, within [`Self::MAX_CELLS`].
    pub fn new(lengths: &[usize]) -> Option<Self> {
        let cells = lengths.iter().try_fold(1_usize, |n, &l| n.checked_mul(l))?;
        let valid = (1..=3).contains(&lengths.len()) && (1..=Self::MAX_CELLS).contains(&cells);
        valid.then(|| Self { lengths: Self::embed(lengths, 1), axes: lengths.len() })
    }

    /// Where each of a user's `axes` axes stands among the three.
    ///
    /// # Panics
    /// Unless there are one to three.
    pub fn positions(axes: usize) -> &'static [usize] {
        [&[2][..], &[0, 2], &[0, 1, 2]][axes - 1]
    }

    /// Spreads one value per user's axis over the three, with `unused` on the others.
    pub fn embed<V: Clone>(values: &[V], unused: V) -> [V; 3] {
        let mut all = from_fn(|_| unused.clone());
        for (value, &position) in values.iter().zip(Self::positions(values.len())) {
            all[position] = value.clone();
        }
        all
    }

    /// The inverse of [`Self::embed`].
    pub fn project<V: Clone>(&self, all: &[V; 3]) -> Vec<V> {
        let positions = Self::positions(self.axes).iter();
        positions.map(|&position| all[position].clone()).collect()
    }

    /// An array of one to three axes, seen as planes, rows and columns.
    ///
    /// # Panics
    /// If it has another number of axes.
    pub fn embed_array<S: RawData>(mut array: ArrayBase<S, IxDyn>) -> ArrayBase<S, Ix3> {
        let used = Self::positions(array.ndim());
        for unused in (0..3).filter(|position| !used.contains(position)) {
            array = array.insert_axis(Axis(unused));
        }
        array.into_dimensionality().expect("three axes")
    }

    /// A shape with as many axes as this one, and other planes, rows and columns.
    pub fn resized(&self, lengths: [usize; 3]) -> Self {
        Self { lengths, ..*self }
    }

    /// The number of axes that the user gave.
    pub fn axes(&self) -> usize {
        self.axes
    }

    /// Planes, rows and columns.
    pub fn lengths(&self) -> [usize; 3] {
        self.lengths
    }

    /// The lengths as the user gave them.
    pub fn to_vec(&self) -> Vec<usize> {
        self.project(&self.lengths)
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.lengths.iter().product()
    }

    /// The plane, row and column of the cell at this `place` in a row-major array.
    pub(crate) fn cell(&self, place: usize) -> [usize; 3] {
        let [_, rows, columns] = self.lengths;
        [place / columns / rows, place / columns % rows, place % columns]
    }

    /// The inverse of [`Self::cell`].
    pub(crate) fn place(&self, [plane, row, column]: [usize; 3]) -> usize {
        (plane * self.lengths[1] + row) * self.lengths[2] + column
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lengths: Vec<_> = self.to_vec().iter().map(usize::to_string).collect();
        f.write_str(&lengths.join(" × "))
    }
}

/// A box of cells, which may be empty or reach outside the grid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cells(pub [Range<isize>; 3]);

impl Cells {
    /// The one cell at the origin.
    pub(crate) const ORIGIN: Self = Self([0..1, 0..1, 0..1]);

    /// Every cell of a grid.
    pub fn all(shape: Shape) -> Self {
        Self(shape.lengths.map(|length| 0..length as isize))
    }

    /// The box with these planes, rows and columns.
    pub fn of(ranges: [Range<usize>; 3]) -> Self {
        Self(ranges.map(|range| range.start as isize..range.end as isize))
    }

    /// The planes, rows and columns of a box that lies in a grid.
    pub fn ranges(&self) -> [Range<usize>; 3] {
        self.0.clone().map(|range| range.start as usize..range.end as usize)
    }

    /// The part of `array` that the box covers.
    pub fn cut<S: RawData>(&self, mut array: ArrayBase<S, Ix3>) -> ArrayBase<S, Ix3> {
        array.slice_each_axis_inplace(|axis| self.0[axis.axis.0].clone().into());
        array
    }

    /// Whether the box holds no cell.
    pub fn is_empty(&self) -> bool {
        self.0.iter().any(Range::is_empty)
    }

    /// Whether the box holds `cell`.
    pub fn contains(&self, cell: Offset) -> bool {
        (0..3).all(|axis| self.0[axis].contains(&cell[axis]))
    }

    /// The cells that are in both boxes.
    #[inline]
    pub fn intersection(&self, other: &Self) -> Self {
        Self(from_fn(|axis| overlap(&self.0[axis], &other.0[axis])))
    }

    /// The box moved by `offset`.
    #[inline]
    pub fn shifted(&self, offset: Offset) -> Self {
        Self(from_fn(|axis| self.0[axis].start + offset[axis]..self.0[axis].end + offset[axis]))
    }

    /// The smallest box that holds both.
    pub(crate) fn hull(&self, other: &Self) -> Self {
        Self(from_fn(|axis| {
            let (a, b) = (&self.0[axis], &other.0[axis]);
            a.start.min(b.start)..a.end.max(b.end)
        }))
    }

    /// Every cell that lies at one of the `offsets` from a cell of the box.
    pub(crate) fn grown(&self, offsets: &Self) -> Self {
        Self(from_fn(|axis| {
            let (range, offsets) = (&self.0[axis], &offsets.0[axis]);
            range.start + offsets.start..range.end + offsets.end - 1
        }))
    }

    /// The box with another range along one axis.
    pub(crate) fn with(&self, axis: usize, range: Range<isize>) -> Self {
        let mut changed = self.clone();
        changed.0[axis] = range;
        changed
    }

    /// The cells that are not in `hole`, as disjoint boxes.
    pub fn without(&self, hole: &Self) -> Vec<Self> {
        let hole = self.intersection(hole);
        if hole.is_empty() {
            return vec![self.clone()];
        }
        let mut rest = self.clone();
        let mut slabs = Vec::new();
        for (axis, inner) in hole.0.into_iter().enumerate() {
            slabs.push(rest.with(axis, rest.0[axis].start..inner.start));
            slabs.push(rest.with(axis, inner.end..rest.0[axis].end));
            rest.0[axis] = inner;
        }
        slabs.retain(|slab| !slab.is_empty());
        slabs
    }
}

/// What two ranges share. An empty result still has `start <= end`.
#[inline(always)]
pub(crate) fn overlap(a: &Range<isize>, b: &Range<isize>) -> Range<isize> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}
