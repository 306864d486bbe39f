//! Checksums of what a run reads and produces, from loading to output.
//!
//! Probes see only a change that the steps of a window carry into the state. A change in an input
//! that the prediction shares, or in a result that no later step reads, needs a checksum.

mod array;
mod engine;
mod series;
mod state;

use std::ops::Range;

use recovery::{Detection, Evidence, Seal};

pub(crate) use self::array::{ArrayChecksum, Correction, is_bit_flip};
pub use self::engine::Checksums;
pub(crate) use self::engine::seal_grids;
pub(crate) use self::series::SeriesChecksums;
pub use self::state::StateChecksums;

/// Describes a change in memory: `region` of the array `name`, found in `window`.
pub(crate) fn describe_change(
    evidence: Evidence,
    window: &Range<u64>,
    name: &str,
    region: Vec<Range<usize>>,
) -> Detection {
    Detection::new(evidence, window.clone(), name, region, 1.0, 0.0)
}

/// Returns the box in which two seals of a row-major array of `T` with these `lengths` differ.
pub(crate) fn locate_change<T: bytemuck::Pod>(
    expected: &Seal,
    actual: &Seal,
    lengths: &[usize],
) -> Option<Vec<Range<usize>>> {
    let indices = expected.damage::<T>(actual, lengths.iter().product())?;
    Some(compute_bounding_box(lengths, indices))
}

/// Returns the smallest box of a row-major array with these `lengths` that holds all `indices`.
fn compute_bounding_box(lengths: &[usize], indices: Range<usize>) -> Vec<Range<usize>> {
    let mut stride: usize = lengths.iter().product();
    let along = |&length: &usize| {
        let wraps = indices.start / stride != (indices.end - 1) / stride;
        stride /= length;
        let [first, last] = [indices.start, indices.end - 1].map(|index| index / stride % length);
        if wraps { 0..length } else { first..last + 1 }
    };
    lengths.iter().map(along).collect()
}
