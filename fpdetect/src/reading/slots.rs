//! A piece of an array, summed into the slots of a layout and then weighed by its probes.

use std::array::from_fn;
use std::ops::Range;

use fearless_simd::Simd;
use stencils::Real;

use super::sums::{Dot, PIECE_COLUMNS, Total, row_sum};
use super::{Weighing, Weights};
use crate::layout::{Layout, Packing, Span, shared};

/// A box of slots, and the sum of the piece's cells in each.
#[derive(Debug, Default)]
pub(super) struct Slots {
    ranges: [Range<usize>; 3],
    sums: Vec<f64>,
    /// The slot of each of the piece's planes, and of each of its rows.
    lines: [Vec<usize>; 2],
    /// For each run of columns: its place in a row of cells and in a row of slots.
    runs: Vec<(Range<usize>, Range<usize>, Packing)>,
}

impl Slots {
    /// Empties the slots, for a piece that consists of `cells`.
    pub fn start(&mut self, layout: &Layout, cells: &[Range<usize>; 3]) {
        self.ranges = from_fn(|axis| layout.0[axis].slots_of(&cells[axis]));
        self.sums.clear();
        for (axis, lines) in self.lines.iter_mut().enumerate() {
            lines.clear();
            for (run, own) in layout.0[axis].runs(&cells[axis]) {
                lines.extend(own.map(|cell| run.slots(&(cell..cell + 1)).start));
            }
        }
        let from = |range: Range<usize>, first: usize| range.start - first..range.end - first;
        self.runs.clear();
        // The tables of probes on traces cover only the cells around the receivers.
        if (0..3).any(|axis| layout.0[axis].tables.near(&self.ranges[axis]).is_empty()) {
            return;
        }
        self.sums.resize(self.ranges.iter().map(Range::len).product(), 0.0);
        self.runs.extend(layout.0[2].runs(&cells[2]).map(|(run, own)| {
            let slots = from(run.slots(&own), self.ranges[2].start);
            (from(own, cells[2].start), slots, run.packing)
        }));
    }

    /// Adds a row of the piece, by its plane and line within the piece.
    #[inline(always)]
    pub fn add_row<S: Simd, T: Real>(&mut self, simd: S, [plane, line]: [usize; 2], row: &[T]) {
        let start = self.row_start(self.lines[0][plane], self.lines[1][line]);
        for (cells, slots, packing) in &self.runs {
            let (values, sums) = (&row[cells.clone()], &mut self.sums[start..][slots.clone()]);
            let add = |(sum, value): (&mut f64, &T)| *sum += value.widen();
            match packing {
                Packing::Ascending => sums.iter_mut().zip(values).for_each(add),
                Packing::Descending => sums.iter_mut().zip(values.iter().rev()).for_each(add),
                Packing::Merged => sums[0] += row_sum(simd, values),
            }
        }
    }

    /// Adds this piece of `array` to the total of every probe that weighs it.
    #[inline(always)]
    pub fn weigh<S: Simd>(&self, simd: S, weighing: &Weighing, array: usize, totals: &mut [Total]) {
        let (layout, weights) = (&*weighing.layout, &weighing.weights[array]);
        if let Weights::Nothing = weights {
            return;
        }
        let [planes, rows, columns] = from_fn(|axis| {
            let comb = &layout.0[axis];
            (if weighing.looks_ahead { &comb.tables } else { &comb.own }).near(&self.ranges[axis])
        });
        for z in planes {
            for y in rows {
                for x in columns {
                    let teeth = [z.tooth, y.tooth, x.tooth];
                    let probe = layout.probe(teeth);
                    let slots = self.covered(layout, [z, y, x], weighing.cuts.get(probe));
                    if slots.iter().all(|slots| !slots.is_empty()) {
                        let sum = self.dot(simd, weights, layout.class(teeth), [z, y, x], slots);
                        totals[probe].add(sum);
                    }
                }
            }
        }
    }

    /// The slots of this piece that lie in `spans`, and within `cut` of the probe's own.
    #[inline(always)]
    fn covered(
        &self,
        layout: &Layout,
        spans: [&Span; 3],
        cut: Option<&[usize; 3]>,
    ) -> [Range<usize>; 3] {
        from_fn(|axis| {
            let span = spans[axis];
            let slots = shared(&span.slots, &self.ranges[axis]);
            let Some(cut) = cut else { return slots };
            let own = layout.0[axis].extent(span.tooth).own_range();
            let slot = |entry: usize| (span.slots.start + entry).saturating_sub(span.entry);
            shared(&slots, &(slot(own.start.saturating_sub(cut[axis]))..slot(own.end + cut[axis])))
        })
    }

    #[inline(always)]
    fn dot<S: Simd>(
        &self,
        simd: S,
        weights: &Weights,
        class: usize,
        spans: [&Span; 3],
        [planes, rows, columns]: [Range<usize>; 3],
    ) -> f64 {
        let entry = |axis: usize, slot: usize| spans[axis].entry + slot - spans[axis].slots.start;
        let first = [entry(0, planes.start), entry(1, rows.start), entry(2, columns.start)];
        let start = self.row_start(planes.start, rows.start) + columns.start - self.ranges[2].start;
        // A piece has one plane or one row in each, so the box is a list of evenly spaced rows.
        let (across_planes, count, len) =
            (planes.len() > 1, planes.len() * rows.len(), columns.len());
        let stride = self.ranges[2].len() * if across_planes { self.ranges[1].len() } else { 1 };
        let mut dot = Dot::new(simd);
        match weights {
            Weights::Tables(tables, _) => {
                let (table, table_stride) = tables[class].rows(first, across_planes);
                // Short rows that follow each other in both arrays are one long row.
                let is_one_row =
                    stride == len && table_stride == len && count * len <= PIECE_COLUMNS;
                let (count, len) = if is_one_row { (1, count * len) } else { (count, len) };
                for row in 0..count {
                    dot.add_row(
                        simd,
                        &table[row * table_stride..][..len],
                        &self.sums[start + row * stride..][..len],
                    );
                }
            }
            _ => {
                for row in 0..count {
                    dot.add_plain_row(simd, &self.sums[start + row * stride..][..len]);
                }
            }
        }
        let (Weights::Uniform(factor) | Weights::Tables(_, factor)) = weights else { return 0.0 };
        factor * dot.value()
    }

    #[inline(always)]
    fn row_start(&self, plane: usize, row: usize) -> usize {
        let [planes, rows, columns] = &self.ranges;
        ((plane - planes.start) * rows.len() + row - rows.start) * columns.len()
    }
}
