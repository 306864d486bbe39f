//! One thread's share of a pass.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, Simd, dispatch};
use ndarray::{ArrayView2, Axis};
use recovery::Seal;
use stencils::{Patch, Real, Shape, Visitor};

use super::slots::Slots;
use super::{PIECE_COLUMNS, PIECE_ROWS, Reading, Survey, Total, Weighing};
use crate::binades::Peaks;
use crate::layout::Layout;

const SHORT_ROW: usize = 128;

/// Gathers rows into small boxes, and applies the tables once per box and not once per row.
#[derive(Debug)]
pub(crate) struct Reader<'a, T> {
    survey: &'a Survey,
    /// The shape of the arrays, and where their first cell lies in the grid.
    held: Shape,
    offset: [usize; 3],
    level: Level,
    reading: Reading,
    /// Each layout that some weighing uses.
    layouts: Vec<&'a Arc<Layout>>,
    /// The pieces that lie side by side in the last patch, with one of each for every array.
    pieces: Vec<Piece<T>>,
}

/// A box of one array that is being gathered.
#[derive(Debug, Default)]
struct Piece<T> {
    /// The cells gathered so far, and the plane at which the box is full.
    cells: [Range<usize>; 3],
    last_plane: usize,
    /// The largest magnitude in each column, or in all if they lie in one block of peaks.
    tops: Vec<T>,
    /// For each layout.
    slots: Vec<Slots>,
}

impl<T: Real> Piece<T> {
    #[inline(always)]
    fn raise_tops(&mut self, values: &[T]) {
        match &mut self.tops[..] {
            [top] => *top = loudest(*top, values),
            tops => tops.iter_mut().zip(values).for_each(|(top, &value)| *top = top.louder(value)),
        }
    }
}

impl<'a, T: Real> Reader<'a, T> {
    pub(super) fn new(survey: &'a Survey) -> Self {
        let Survey { shape, arrays, block, weighings, part } = survey;
        let (held, offset) =
            part.as_ref().map_or((*shape, [0; 3]), |part| (part.shape, part.offset));
        let blank = |weighing: &Weighing| vec![Total::default(); weighing.layout.probe_count()];
        let reading = Reading {
            seals: vec![Seal::blank::<T>(held.cells()); *arrays],
            peaks: vec![Peaks::zeros(shape.lengths(), *block); *arrays],
            totals: weighings.iter().map(blank).collect(),
        };
        let mut layouts: Vec<&Arc<Layout>> = Vec::new();
        for Weighing { layout, .. } in weighings {
            if !layouts.iter().any(|known| Arc::ptr_eq(known, layout)) {
                layouts.push(layout);
            }
        }

        Self { survey, held, offset, level: Level::new(), reading, layouts, pieces: Vec::new() }
    }

    pub(super) fn finish(mut self) -> Reading {
        for index in 0..self.pieces.len() {
            dispatch!(self.level, simd => self.close(simd, index));
        }
        self.reading
    }

    #[inline(always)]
    fn read_patch<S: Simd>(&mut self, simd: S, Patch { array, origin, values }: Patch<'_, T>) {
        let origin: [_; 3] = from_fn(|axis| origin[axis] + self.offset[axis]);
        let ([_, height, width], (planes, rows, columns)) = (self.held.lengths(), values.dim());
        // Short rows are slow to seal one by one.
        let is_unbroken = columns == width && (planes == 1 || rows == height);
        let whole = values.as_slice().filter(|_| is_unbroken && columns < SHORT_ROW);
        if let Some(values) = whole {
            self.seal(array, origin, values);
        }
        let parts = columns.div_ceil(PIECE_COLUMNS);
        if self.pieces.len() < parts * self.survey.arrays {
            self.pieces.resize_with(parts * self.survey.arrays, Piece::default);
        }
        // A band is some rows of one plane, or some planes of one row.
        let (along, across) = if rows == 1 { (0, 1) } else { (1, 0) };
        let piece_width = columns.div_ceil(parts).next_multiple_of(16);
        for (sheet, values) in values.axis_iter(Axis(across)).enumerate() {
            for (part, mut rest) in values.axis_chunks_iter(Axis(1), piece_width).enumerate() {
                let (index, mut first) = (part * self.survey.arrays + array, origin);
                (first[across], first[2]) = (first[across] + sheet, first[2] + part * piece_width);
                while !rest.is_empty() {
                    let band;
                    let count = self.make_room(simd, index, first, along, rest.dim());
                    (band, rest) = rest.split_at(Axis(0), count);
                    self.gather(simd, index, band, (first, along), whole.is_some());
                    first[along] += count;
                }
            }
        }
    }

    /// Has a piece take in a band that starts at `first`, and returns how many of its `lines` fit.
    #[inline(always)]
    fn make_room<S: Simd>(
        &mut self,
        simd: S,
        index: usize,
        [plane, top, left]: [usize; 3],
        along: usize,
        (lines, width): (usize, usize),
    ) -> usize {
        let rows = top..top + if along == 0 { 1 } else { lines.min(PIECE_ROWS) };
        let (Piece { cells: [planes, known_rows, known_columns], last_plane, .. }, columns) =
            (&self.pieces[index], left..left + width);
        if planes.end != plane
            || plane > *last_plane
            || (known_rows, known_columns) != (&rows, &columns)
        {
            self.close(simd, index);
            self.open(index, plane, &rows, &columns);
        }
        let Piece { cells: [planes, ..], last_plane, .. } = &mut self.pieces[index];
        planes.end += if along == 0 { lines.min(*last_plane + 1 - plane) } else { 1 };
        if along == 0 { planes.end - plane } else { rows.len() }
    }

    fn open(&mut self, index: usize, plane: usize, rows: &Range<usize>, columns: &Range<usize>) {
        let piece = &mut self.pieces[index];
        let end = self.survey.shape.lengths()[0]
            .min(plane + if rows.len() == 1 { PIECE_ROWS } else { 1 });
        (piece.cells, piece.last_plane) = ([plane..plane, rows.clone(), columns.clone()], end - 1);
        piece.tops.clear();
        let block = self.survey.block[2];
        let is_in_one_block = columns.start / block == (columns.end - 1) / block;
        piece.tops.resize(if is_in_one_block { 1 } else { columns.len() }, T::zero());
        piece.slots.resize_with(self.layouts.len(), Slots::default);
        for (layout, slots) in self.layouts.iter().zip(&mut piece.slots) {
            slots.start(layout, &[plane..end, rows.clone(), columns.clone()]);
        }
    }

    #[inline(always)]
    fn seal(&mut self, array: usize, [plane, row, column]: [usize; 3], values: &[T]) {
        let ([_, height, width], [z, y, x]) = (self.held.lengths(), self.offset);
        self.reading.seals[array]
            .add(((plane - z) * height + row - y) * width + column - x, values);
    }

    /// A row is read from memory once, and then from the nearest cache.
    #[inline(always)]
    fn gather<S: Simd>(
        &mut self,
        simd: S,
        index: usize,
        band: ArrayView2<'_, T>,
        (mut cell, along): ([usize; 3], usize),
        is_sealed: bool,
    ) {
        let array = index % self.survey.arrays;
        let whole = band.as_slice().filter(|_| is_sealed && self.pieces[index].tops.len() == 1);
        if let Some(values) = whole {
            self.pieces[index].raise_tops(values);
        }
        for values in band.outer_iter() {
            let values = values.to_slice().expect("the rows of a patch are contiguous");
            if !is_sealed {
                self.seal(array, cell, values);
            }
            let piece = &mut self.pieces[index];
            if whole.is_none() {
                piece.raise_tops(values);
            }
            let line = [0, 1].map(|axis| cell[axis] - piece.cells[axis].start);
            for slots in &mut piece.slots {
                slots.add_row(simd, line, values);
            }
            cell[along] += 1;
        }
    }

    #[inline(always)]
    fn close<S: Simd>(&mut self, simd: S, index: usize) {
        let (array, piece) = (index % self.survey.arrays, &mut self.pieces[index]);
        let [planes, rows, columns] = std::mem::take(&mut piece.cells);
        if planes.is_empty() {
            return;
        }
        let peaks = &mut self.reading.peaks[array];
        let (mut start, block) = (columns.start, peaks.block[2]);
        while start < columns.end {
            let part = start..columns.end.min((start / block + 1) * block);
            let top = loudest(
                T::zero(),
                &piece.tops[start - columns.start..piece.tops.len().min(part.end - columns.start)],
            );
            peaks.raise([&planes, &rows, &part], top.widen().abs().to_bits());
            start = part.end;
        }
        for (layout, slots) in self.layouts.iter().zip(&piece.slots) {
            for (weighing, totals) in self.survey.weighings.iter().zip(&mut self.reading.totals) {
                if Arc::ptr_eq(layout, &weighing.layout) {
                    slots.weigh(simd, weighing, array, totals);
                }
            }
        }
    }
}

#[inline(always)]
fn loudest<T: Real>(mut top: T, values: &[T]) -> T {
    for &value in values {
        top = top.louder(value);
    }
    top
}

impl<T: Real> Visitor<T> for Reader<'_, T> {
    fn visit(&mut self, patch: Patch<'_, T>) {
        dispatch!(self.level, simd => self.read_patch(simd, patch));
    }
}
