//! Where the cells of a tile and its halo lie in a plane of scratch memory.

use std::array::from_fn;
use std::ops::Range;

use itertools::iproduct;

use super::course::Course;
use crate::grid::LINE;
use crate::shape::overlap;
use crate::{Cells, Operator};

/// In a shorter plane, a line is worth more than rows that start on one.
const ALIGNED_LINES: usize = 32;

/// A tile's coordinates run on past the ends of a periodic axis, so its halo needs no ghost cells
/// there. Past the ends of any other axis lie ghost cells that hold zero, as far as anything reads.
/// A tile that goes all the way round within a plane has ghost cells too, which copy the other end.
#[derive(Debug)]
pub(super) struct Frame {
    tile: Cells,
    /// The cells that can be computed.
    pub grid: Cells,
    /// Those and the ghost cells, which is what a plane has room for.
    cells: Cells,
    periods: [Option<isize>; 3],
    is_closed: [bool; 3],
    /// The place of the frame's first cell, chosen so that the tile's rows start on a line.
    first: usize,
    pub line: usize,
    /// The distance between rows.
    pub pitch: usize,
    /// The length of a plane.
    pub len: usize,
}

impl Frame {
    /// The frame of `tile` in the sweeps of a `course`.
    pub fn new<T>(operator: &Operator, tile: Cells, course: &Course<T>) -> Self {
        let lengths = operator.shape.lengths().map(usize::cast_signed);
        let padded = &course.padded;
        let is_closed = from_fn(|axis| closes(operator, padded, axis, tile.0[axis].len()));
        let periods: [_; 3] =
            from_fn(|axis| (operator.periodic[axis] && !is_closed[axis]).then_some(lengths[axis]));
        let grown = tile.grown(&course.pipeline.halo);
        let [grid, cells] = [&Cells::all(operator.shape), padded]
            .map(|bounds| within_walls(&grown, bounds, periods));
        let line = LINE / size_of::<T>();
        let [_, rows, columns] = cells.0.each_ref().map(Range::len);
        // The zeros after one row can be those before the next.
        let zeros = (grid.0[2].start - cells.0[2].start).min(cells.0[2].end - grid.0[2].end);
        let packed = columns - if is_closed[2] { 0 } else { zeros as usize };
        let pitch = pitch(packed, line);
        let (span, before_tile) =
            ((rows - 1) * pitch + columns, (tile.0[2].start - cells.0[2].start) as usize);
        let is_aligned =
            if rows > 1 { pitch.is_multiple_of(line) } else { span > ALIGNED_LINES * line };
        let first = if is_aligned { before_tile.next_multiple_of(line) - before_tile } else { 0 };
        let lines = (first + span).div_ceil(line);
        // Planes whose length is a power of two would all meet in the same few sets of the cache.
        let len = (lines + usize::from(lines.is_multiple_of(16))) * line;
        Self { tile, grid, cells, periods, is_closed, first, line, pitch, len }
    }

    /// The cells that a node with this halo must supply.
    pub fn region(&self, halo: &Cells) -> Cells {
        self.tile.grown(halo).intersection(&self.cells)
    }

    /// How far it is in a plane from some `ghosts` to the cells that they copy, unless they hold zero.
    /// They are one of the slabs that [`Cells::without`] cuts.
    pub fn originals(&self, ghosts: &Cells) -> Option<isize> {
        let is_outside = |&axis: &usize| overlap(&ghosts.0[axis], &self.grid.0[axis]).is_empty();
        let axis = (0..3).find(is_outside).filter(|&axis| self.is_closed[axis])?;
        let distance = self.grid.0[axis].end * if axis == 1 { self.pitch.cast_signed() } else { 1 };
        Some(if ghosts.0[axis].start < 0 { distance } else { -distance })
    }

    /// Those of `cells` on which a stage with this `interior` takes its sums.
    pub fn summed(&self, cells: &Cells, interior: &Cells) -> Option<Cells> {
        Some(within_walls(cells, interior, self.periods))
            .filter(|cells| !cells.is_empty() && !interior.is_empty())
    }

    /// The place of a cell in its plane.
    #[inline(always)]
    pub fn place(&self, row: isize, column: isize) -> usize {
        let [_, rows, columns] = &self.cells.0;
        self.first + (row - rows.start) as usize * self.pitch + (column - columns.start) as usize
    }

    /// How far it is in a plane to the cell at an offset.
    pub fn distance(&self, [rows, columns]: [isize; 2]) -> isize {
        rows * self.pitch.cast_signed() + columns
    }

    /// Whole lines from the first cell of `cells` in a plane to the last.
    ///
    /// The gaps between rows are included. Computing them is cheaper than stopping at each.
    pub fn run(&self, cells: &Cells) -> Range<usize> {
        let [_, rows, columns] = &cells.0;
        let start = self.place(rows.start, columns.start) / self.line * self.line;
        start..self.place(rows.end - 1, columns.end).next_multiple_of(self.line)
    }

    /// The index in the grid that `index` stands for along `axis`.
    pub fn wrapped(&self, axis: usize, index: isize) -> isize {
        self.periods[axis].map_or(index, |period| index.rem_euclid(period))
    }

    /// The places in a plane of `region` that stand for the grid's `cell`.
    pub fn places(&self, cell: [usize; 3], region: &Cells) -> impl Iterator<Item = usize> {
        let [rows, columns] = [1, 2].map(|axis| {
            let (index, Range { start, end }) = (cell[axis] as isize, region.0[axis].clone());
            match self.periods[axis] {
                Some(period) => {
                    (start + (index - start).rem_euclid(period)..end).step_by(period as usize)
                }
                None => overlap(&(index..index + 1), &(start..end)).step_by(1),
            }
        });
        iproduct!(rows, columns).map(|(row, column)| self.place(row, column))
    }

    /// The parts of `region` that stand for the grid's `cells`, one per period.
    pub fn images(&self, cells: &Cells, region: &Cells) -> impl Iterator<Item = Cells> + use<> {
        let [planes, rows, columns] = from_fn(|axis| {
            let (range, region) = (&cells.0[axis], &region.0[axis]);
            let mut images = match self.periods[axis] {
                None => vec![overlap(range, region)],
                Some(period) if range.len() as isize == period => vec![region.clone()],
                Some(period) => (region.start.div_euclid(period)..=region.end.div_euclid(period))
                    .map(|turn| range.start + turn * period..range.end + turn * period)
                    .map(|image| overlap(&image, region))
                    .collect(),
            };
            images.retain(|image| !image.is_empty());
            images
        });
        iproduct!(planes, rows, columns).map(|ranges| Cells(ranges.into()))
    }
}

/// The distance between rows of so many `columns`. It is whole lines, so that no load of a neighbouring
/// row straddles two, unless that would be dearer in padding.
pub(super) fn pitch(columns: usize, line: usize) -> usize {
    Some(columns.next_multiple_of(line))
        .filter(|&padded| 4 * padded <= 5 * columns)
        .unwrap_or(columns)
}

/// Whether a tile of this `length` goes round `axis`, so that copies can serve as its ghost cells.
pub(super) fn closes(operator: &Operator, padded: &Cells, axis: usize, length: usize) -> bool {
    let whole = operator.shape.lengths()[axis];
    axis > 0 && operator.periodic[axis] && length >= whole && padded.0[axis].len() <= 2 * whole
}

/// `cells`, cut down to `bounds` along the axes that are not periodic.
fn within_walls(cells: &Cells, bounds: &Cells, periods: [Option<isize>; 3]) -> Cells {
    Cells(from_fn(|axis| match periods[axis] {
        Some(_) => cells.0[axis].clone(),
        None => overlap(&cells.0[axis], &bounds.0[axis]),
    }))
}

/// Those of the `items`, which are sorted by their `cell`, that lie in `plane`.
#[inline(always)]
pub(super) fn in_plane<I>(items: &[I], plane: isize, cell: impl Fn(&I) -> [usize; 3]) -> &[I] {
    let rest = &items[items.partition_point(|item| (cell(item)[0] as isize) < plane)..];
    &rest[..rest.iter().take_while(|item| cell(item)[0] as isize == plane).count()]
}
