//! The arrays that change, as blocks of records with a digest each.

use std::ops::{Deref, DerefMut, Range};

use rayon::prelude::*;
use stencils::{Grid, Shape};

use crate::checksum::checksum_block;
use crate::lanes::pick_mut;

/// The records in a block. What a kernel reads and writes of one stays in the nearest cache.
pub(crate) const BLOCK: usize = 256;

/// Position and velocity, each followed by a zero.
pub(crate) type Node = [f64; 8];
/// A force, and a zero.
pub(crate) type Force = [f64; 4];
/// Energy, pressure, viscosity, sound speed, relative volume, mass and two zeros.
pub(crate) type Material = [f64; 8];
/// New relative volume, rate of expansion, length and a zero; then the change of velocity across
/// each of the element's axes, and a zero.
pub(crate) type Strain = [f64; 8];
/// The slope of the velocity along each of the element's axes, and a zero.
pub(crate) type Rates = [f64; 4];

/// Records of `N` values each, on whole cache lines.
#[derive(Clone, Debug)]
pub(crate) struct Records<const N: usize> {
    values: Grid<f64>,
    /// For each block, as it was last written under guard.
    pub digests: Vec<u64>,
}

impl<const N: usize> Records<N> {
    pub fn zeros(len: usize) -> Self {
        let shape = Shape::new(&[len * N]).expect("a size that was checked");
        Self { values: Grid::resident(shape), digests: vec![0; len.div_ceil(BLOCK)] }
    }

    pub fn block(&self, index: usize) -> &[[f64; N]] {
        self.chunks(BLOCK).nth(index).unwrap_or_default()
    }

    /// Whether a block fits its digest.
    #[inline(always)]
    pub fn is_intact(&self, block: usize) -> bool {
        checksum_block(self.block(block)) == self.digests[block]
    }

    /// The record at an `index` that was read from memory, and the digest of its block.
    pub fn with_digest(&mut self, index: u32) -> (&mut [f64; N], &mut u64) {
        let records = self.values.as_chunks_mut().0;
        (pick_mut(records, index), pick_mut(&mut self.digests, index / BLOCK as u32))
    }

    /// `which` of the runs of `blocks` blocks: each one's number, records and digests.
    pub fn par_runs_mut(
        &mut self,
        blocks: usize,
        which: Range<usize>,
    ) -> impl IndexedParallelIterator<Item = (usize, (&mut [[f64; N]], &mut [u64]))> {
        let records = self.values.as_chunks_mut().0;
        let (records, digests) = (
            records.get_mut(which.start * blocks * BLOCK..).unwrap_or_default(),
            self.digests.get_mut(which.start * blocks..).unwrap_or_default(),
        );
        let runs = records.par_chunks_mut(blocks * BLOCK).zip(digests.par_chunks_mut(blocks));
        which.into_par_iter().zip(runs)
    }

    pub fn par_blocks_mut(
        &mut self,
    ) -> impl IndexedParallelIterator<Item = (&mut [[f64; N]], &mut u64)> {
        let blocks = self.par_runs_mut(1, 0..self.digests.len());
        blocks.map(|(_, (records, digests))| (records, &mut digests[0]))
    }

    pub fn renew_digests(&mut self) {
        self.par_blocks_mut().for_each(|(records, own)| *own = checksum_block(records));
    }

    /// The first block that does not fit its digest.
    pub fn first_damaged_block(&self) -> Option<usize> {
        (0..self.digests.len()).into_par_iter().find_first(|&block| !self.is_intact(block))
    }

    /// The first block with other bits than in `other`.
    pub fn first_block_unlike(&self, other: &Self) -> Option<usize> {
        let bytes = bytemuck::cast_slice::<_, u8>;
        let blocks = self.par_chunks(BLOCK).zip(other.par_chunks(BLOCK));
        blocks.position_first(|(own, other)| bytes(own) != bytes(other))
    }

    pub fn copy_from(&mut self, other: &Self) {
        let blocks = self.par_chunks_mut(16 * BLOCK).zip(other.par_chunks(16 * BLOCK));
        blocks.for_each(|(own, other)| own.copy_from_slice(other));
        self.digests.copy_from_slice(&other.digests);
    }
}

impl<const N: usize> Deref for Records<N> {
    type Target = [[f64; N]];

    fn deref(&self) -> &[[f64; N]] {
        self.values.as_chunks().0
    }
}

impl<const N: usize> DerefMut for Records<N> {
    fn deref_mut(&mut self) -> &mut [[f64; N]] {
        self.values.as_chunks_mut().0
    }
}
