//! Puts the values of a file into a grid that may keep only some of them.

use std::ops::Range;

use itertools::iproduct;

use super::data_file::Order;
use crate::{Grid, Real, Selection};

/// A grid that is filled in the order of a file. Values that it does not keep cost nothing, however
/// many a word such as `1000000000*0` stands for.
pub(super) struct Filler<'a, T> {
    pub grid: Grid<T>,
    /// The distance in the grid between two values that follow each other in a stretch.
    stride: usize,
    /// What is left of the first stretch that is not yet full.
    current: Option<Stretch>,
    later: Box<dyn Iterator<Item = Stretch> + 'a>,
}

/// Kept cells that follow each other along the file's fastest axis.
struct Stretch {
    /// Their places in the file.
    indices: Range<usize>,
    /// The place of the first in the grid.
    place: usize,
}

impl<'a, T: Real> Filler<'a, T> {
    pub fn new(cells: &'a Selection, order: Order) -> Self {
        let (whole, [_, rows, columns]) = (cells.whole(), cells.shape().lengths());
        let (slow, fast, stride) = match order {
            Order::RowMajor => (0, 2, 1),
            Order::ColumnMajor => (2, 0, rows * columns),
        };
        let (lengths, local) = (whole.lengths(), cells.placer());
        let along = |axis| cells.runs(axis).iter().cloned().flatten();
        let stretch = move |(slab, row, run): (usize, usize, &Range<usize>)| {
            let first = (slab * lengths[1] + row) * lengths[fast] + run.start;
            let place = local(order.place(first, whole)).expect("a cell that is kept");
            Stretch { indices: first..first + run.len(), place }
        };
        let mut later = Box::new(iproduct!(along(slow), along(1), cells.runs(fast)).map(stretch));
        Self { grid: Grid::zeros(cells.shape()), stride, current: later.next(), later }
    }

    /// Goes on through the file up to the index `end`, and keeps the `value` at each index it needs.
    #[inline]
    pub fn fill_to(&mut self, end: usize, value: impl Fn(usize) -> T) {
        let slots = &mut *self.grid;
        while let Some(Stretch { indices, place }) = &mut self.current {
            for index in indices.start..indices.end.min(end) {
                slots[*place] = value(index);
                *place += self.stride;
            }
            if end < indices.end {
                indices.start = indices.start.max(end);
                return;
            }
            self.current = self.later.next();
        }
    }
}
