//! How large the values are in each block of a grid.

use std::array::from_fn;
use std::ops::Range;

use ndarray::ArrayView3;
use rayon::prelude::*;
use stencils::{Cells, Real};

use crate::bound::Up;
use crate::layout::{Comb, Layout};

/// The largest magnitude in each block, kept as bits: they order like the numbers, and put a NaN
/// above them all, where comparing floats would drop it.
#[derive(Clone, Debug)]
pub(crate) struct Peaks {
    lengths: [usize; 3],
    pub block: [usize; 3],
    counts: [usize; 3],
    bits: Vec<u64>,
}

impl Peaks {
    pub fn block_count(&self) -> usize {
        self.bits.len()
    }

    /// The peaks of a grid of zeros.
    pub fn zeros(lengths: [usize; 3], block: [usize; 3]) -> Self {
        let counts: [_; 3] = from_fn(|axis| lengths[axis].div_ceil(block[axis]));
        Self { lengths, block, counts, bits: vec![0; counts.iter().product()] }
    }

    /// These peaks as those of the `cells` of an array whose first lies at `offset`, as if the grid
    /// were zero elsewhere.
    pub fn of<T: Real>(self, array: &ArrayView3<'_, T>, offset: [usize; 3], cells: &Cells) -> Self {
        let (mut peaks, back) = (self, offset.map(|cells| -cells.cast_signed()));
        let held = Cells(from_fn(|axis| 0..array.shape()[axis].cast_signed()));
        let peak = |index: usize| {
            let block = Cells::of(peaks.cells_of(index));
            let part = block.intersection(cells).shifted(back).intersection(&held);
            if part.is_empty() {
                return 0;
            }
            let values = part.cut(array.view());
            values.fold(T::zero(), |peak, &value| peak.louder(value)).widen().to_bits()
        };
        peaks.bits = (0..peaks.bits.len()).into_par_iter().map(peak).collect();
        peaks
    }

    /// Takes in the bits of a magnitude that was seen somewhere in `cells`.
    pub fn raise(&mut self, cells: [&Range<usize>; 3], bits: u64) {
        let [planes, rows, columns] = from_fn(|axis| self.blocks(axis, cells[axis]));
        for plane in planes {
            for row in rows.clone() {
                let start = (plane * self.counts[1] + row) * self.counts[2];
                for peak in &mut self.bits[start..][columns.clone()] {
                    *peak = bits.max(*peak);
                }
            }
        }
    }

    pub fn bits_mut(&mut self) -> &mut [u64] {
        &mut self.bits
    }

    pub fn merge(&mut self, other: &Self) {
        self.bits.iter_mut().zip(&other.bits).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// Makes these the peaks of `|self| + factor × |other|`.
    pub fn add(&mut self, factor: Up, other: &Self) {
        for (own, &other) in self.bits.iter_mut().zip(&other.bits) {
            *own = (Up(f64::from_bits(*own)) + factor * Up(f64::from_bits(other))).0.to_bits();
        }
    }

    /// The largest magnitude anywhere, or NaN.
    pub fn largest(&self) -> f64 {
        f64::from_bits(self.bits.iter().copied().max().unwrap_or(0))
    }

    /// The cells of the block that holds it.
    pub fn loudest_block(&self) -> [Range<usize>; 3] {
        self.cells_of((0..self.bits.len()).max_by_key(|&index| self.bits[index]).unwrap_or(0))
    }

    fn cells_of(&self, index: usize) -> [Range<usize>; 3] {
        let [_, rows, columns] = self.counts;
        let block = [index / columns / rows, index / columns % rows, index % columns];
        from_fn(|axis| {
            let start = block[axis] * self.block[axis];
            start..self.lengths[axis].min(start + self.block[axis])
        })
    }

    /// For each probe, a bound on the magnitudes within `widths` of its cells.
    pub fn around(&self, layout: &Layout, widths: [usize; 3]) -> Vec<f64> {
        let (mut bits, mut counts) = (self.bits.clone(), self.counts);
        for (axis, comb) in layout.0.iter().enumerate() {
            let inner: usize = counts[axis + 1..].iter().product();
            let near =
                comb.teeth.iter().map(|tooth| self.blocks_near(axis, comb, tooth, widths[axis]));
            let near: Vec<_> = near.collect();
            let mut reduced = vec![0; bits.len() / counts[axis] * near.len()];
            let mut targets = reduced.chunks_mut(inner);
            for slab in bits.chunks(counts[axis] * inner) {
                for (blocks, target) in near.iter().zip(&mut targets) {
                    for block in blocks.iter().cloned().flatten() {
                        let peaks = &slab[block * inner..][..inner];
                        target.iter_mut().zip(peaks).for_each(|(own, &peak)| *own = peak.max(*own));
                    }
                }
            }
            (bits, counts[axis]) = (reduced, near.len());
        }
        bits.into_iter().map(f64::from_bits).collect()
    }

    fn blocks(&self, axis: usize, cells: &Range<usize>) -> Range<usize> {
        let block = self.block[axis];
        if cells.is_empty() { 0..0 } else { cells.start / block..cells.end.div_ceil(block) }
    }

    /// The blocks within `width` of a tooth: on the axis itself, and across each periodic end.
    fn blocks_near(
        &self,
        axis: usize,
        comb: &Comb,
        tooth: &Range<usize>,
        width: usize,
    ) -> [Range<usize>; 3] {
        let length = comb.length;
        let direct = tooth.start.saturating_sub(width)..length.min(tooth.end + width);
        let [below, above] =
            [width.saturating_sub(tooth.start), (tooth.end + width).saturating_sub(length)]
                .map(|excess| if comb.periodic { excess.min(length) } else { 0 });
        [direct, length - below..length, 0..above].map(|cells| self.blocks(axis, &cells))
    }
}
