//! Some cells of a grid, closed up into a smaller grid.

use std::array::from_fn;
use std::ops::Range;

use itertools::{Itertools, iproduct};

use crate::{Cells, Shape};

/// The cells of a *whole* grid at some indices along each axis. They keep their order, and make up
/// a *local* grid.
///
/// So cells that are near each other across a periodic end lie at the two ends of the local grid,
/// and every wall of the whole that is among them is a wall of the local grid too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    whole: Shape,
    /// For each axis, in order and with gaps between them. There are few.
    runs: [Vec<Range<usize>>; 3],
}

impl Selection {
    /// Every cell.
    pub fn all(whole: Shape) -> Self {
        Self::of(whole, &Cells::all(whole))
    }

    /// A box that lies in the whole, and is not empty.
    pub(crate) fn of(whole: Shape, cells: &Cells) -> Self {
        Self { whole, runs: cells.ranges().map(|range| Vec::from([range])) }
    }

    /// With all cells that are no farther than `by` along each axis, across the ends that `wrap`.
    pub(crate) fn widened(&self, by: [usize; 3], wrap: [bool; 3]) -> Self {
        let lengths = self.whole.lengths();
        let runs = from_fn(|axis| widened(&self.runs[axis], by[axis], wrap[axis], lengths[axis]));
        Self { runs, ..*self }
    }

    /// At most `max_cell_count` of these cells, in evenly spaced blocks that include both ends and
    /// the middle of each axis. Short axes are kept whole.
    pub fn sample(&self, max_cell_count: usize) -> Self {
        const BLOCKS_PER_AXIS: usize = 7;
        let lengths = self.shape().lengths();
        let mut sample = self.clone();
        let mut remaining_count = max_cell_count;
        for (axis, remaining_axes) in (0..3).sorted_by_key(|&axis| lengths[axis]).zip([3, 2, 1]) {
            let max_length =
                (remaining_count as f64).powf(f64::from(remaining_axes).recip()) as usize;
            if lengths[axis] > max_length {
                let block_length = (max_length / BLOCKS_PER_AXIS).max(1);
                let local_indices = (0..BLOCKS_PER_AXIS).flat_map(|block| {
                    let start = block * (lengths[axis] - block_length) / (BLOCKS_PER_AXIS - 1);
                    start..start + block_length
                });
                let indices = local_indices.map(|index| self.rest_of_run(axis, index).start);
                sample.runs[axis] = merge_runs(indices.map(|index| index..index + 1));
            }
            remaining_count /= sample.shape().lengths()[axis];
        }
        sample
    }

    /// The grid that the cells come from.
    pub fn whole(&self) -> Shape {
        self.whole
    }

    /// The local grid.
    pub fn shape(&self) -> Shape {
        self.whole.resized(self.runs.each_ref().map(|runs| runs.iter().map(Range::len).sum()))
    }

    /// Where a cell of the whole lies in the local grid, if it does.
    pub fn local(&self, [plane, row, column]: [usize; 3]) -> Option<[usize; 3]> {
        Some([self.local_index(0, plane)?, self.local_index(1, row)?, self.local_index(2, column)?])
    }

    /// The cell of the whole that a local one is.
    pub fn global(&self, cell: [usize; 3]) -> [usize; 3] {
        from_fn(|axis| self.rest_of_run(axis, cell[axis]).start)
    }

    /// The selection as boxes, each in the whole and in the local grid.
    pub fn boxes(&self) -> impl Iterator<Item = (Cells, Cells)> {
        let [planes, rows, columns] = self.runs.clone();
        iproduct!(planes, rows, columns).map(|ranges| {
            let cells = Cells::of(ranges.into());
            let local = self.local_box(&cells);
            (cells, local)
        })
    }

    /// The smallest box of the whole that holds a local `region`. Both have the user's axes, or none.
    pub fn enclosing(&self, region: &[Range<usize>]) -> Vec<Range<usize>> {
        let along = |(range, &axis): (&Range<usize>, _)| {
            self.rest_of_run(axis, range.start).start
                ..self.rest_of_run(axis, range.end - 1).start + 1
        };
        region.iter().zip(Shape::positions(self.whole.axes())).map(along).collect()
    }

    pub(crate) fn runs(&self, axis: usize) -> &[Range<usize>] {
        &self.runs[axis]
    }

    /// Where a box of selected cells lies in the local grid.
    pub(crate) fn local_box(&self, cells: &Cells) -> Cells {
        let ranges = cells.ranges();
        let first = self.local(ranges.each_ref().map(|range| range.start)).expect("a selected box");
        Cells::of(from_fn(|axis| first[axis]..first[axis] + ranges[axis].len()))
    }

    #[inline]
    pub(crate) fn local_index(&self, axis: usize, index: usize) -> Option<usize> {
        let mut before = 0;
        for run in &self.runs[axis] {
            if run.contains(&index) {
                return Some(before + index - run.start);
            }
            before += run.len();
        }
        None
    }

    /// The indices in the whole, from that of the local `index` up to the next gap.
    pub(crate) fn rest_of_run(&self, axis: usize, mut index: usize) -> Range<usize> {
        for run in &self.runs[axis] {
            if index < run.len() {
                return run.start + index..run.end;
            }
            index -= run.len();
        }
        panic!("an index past the local grid")
    }

    /// From the place of a cell in a row-major array of the whole to that in a local one.
    pub(crate) fn placer(&self) -> impl Fn(usize) -> Option<usize> + use<> {
        let (selection, shape) = (self.clone(), self.shape());
        move |place| match shape == selection.whole {
            true => Some(place),
            false => selection.local(selection.whole.cell(place)).map(|cell| shape.place(cell)),
        }
    }
}

fn widened(runs: &[Range<usize>], by: usize, wraps: bool, length: usize) -> Vec<Range<usize>> {
    let by = by.min(length);
    let parts = runs.iter().flat_map(|&Range { start, end }| {
        let near = start.saturating_sub(by)..length.min(end + by);
        let across = [length + start - by..length, 0..(end + by).saturating_sub(length)];
        across.into_iter().filter(move |_| wraps).chain([near])
    });
    merge_runs(parts)
}

/// The union of `parts`, as sorted ranges with gaps between them.
fn merge_runs(parts: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let parts = parts.filter(|part| !part.is_empty()).sorted_by_key(|part| part.start);
    let join = |a: Range<usize>, b: Range<usize>| match b.start <= a.end {
        true => Ok(a.start..a.end.max(b.end)),
        false => Err((a, b)),
    };
    parts.coalesce(join).collect()
}
