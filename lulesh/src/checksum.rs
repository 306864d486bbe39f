//! Checksums in which each value is weighted by its index, so that changes do not cancel.
//!
//! The checksum of the bit patterns `wᵢ` is `Σ (wᵢ xor wᵢ ≫ 32) · kᵢ mod 2⁶⁴`, with odd pseudorandom
//! factors `kᵢ`. It is a sum, so kernels can add parts in any order, and zeros add nothing.
//!
//! - Any change to one value changes it, since each term is a bijection of `wᵢ`.
//! - So do any two bit flips in a block. A flip of bit `b` changes a term by `2ᵛ(±1 + 2³²e)·kᵢ`, with
//!   `v = b mod 32` and an integer `e`. Two such changes cancel only if `kᵢ ≡ ±kⱼ mod 2³²`, which no two
//!   factors of a block satisfy.
//! - Other changes, such as a swap, cancel only by coincidence with the factors.

use fearless_simd::{f64x8, prelude::*, u64x8};

use crate::lanes::LANES;
use crate::records::BLOCK;

/// The factors of one block of the widest records, aligned for vector loads.
#[repr(align(64))]
struct Factors([[u64; LANES]; BLOCK]);

static FACTORS: Factors = {
    let mut factors = [[0; LANES]; BLOCK];
    let mut index = 0;
    while index < LANES * BLOCK {
        factors[index / LANES][index % LANES] = compute_factor(index);
        index += 1;
    }
    Factors(factors)
};

/// Returns output `index` of SplitMix64, made odd.
#[inline(always)]
const fn compute_factor(index: usize) -> u64 {
    let state = (index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let state = (state ^ state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let state = (state ^ state >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    (state ^ state >> 31) | 1
}

#[inline(always)]
fn add_term(sum: u64, value: f64, factor: u64) -> u64 {
    let bits = value.to_bits();
    sum.wrapping_add((bits ^ bits >> 32).wrapping_mul(factor))
}

/// Returns the checksum of at most [`BLOCK`] `records`.
#[inline(always)]
pub(crate) fn checksum_block<const N: usize>(records: &[[f64; N]]) -> u64 {
    let values = records.as_flattened();
    let factors = &FACTORS.0.as_flattened()[..values.len()];
    let mut sum = 0;
    for (&value, &factor) in values.iter().zip(factors) {
        sum = add_term(sum, value, factor);
    }
    sum
}

/// Returns what the `record` at `index` adds to the checksum of its block, or of a message of any length.
#[inline(always)]
pub(crate) fn checksum_record<const N: usize>(index: usize, record: [f64; N]) -> u64 {
    let terms = record.into_iter().zip(N * index..);
    terms.fold(0, |sum, (value, index)| add_term(sum, value, compute_factor(index)))
}

/// The checksum of a block, accumulated from the vectors that a kernel holds in registers.
#[derive(Clone, Copy)]
pub(crate) struct ChecksumAccumulator<S: Simd>(u64x8<S>);

impl<S: Simd> ChecksumAccumulator<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self(u64x8::splat(simd, 0))
    }

    /// Adds `values`, which start at value `LANES * vector_index` of the block.
    #[inline(always)]
    pub fn add_vector(&mut self, vector_index: usize, values: f64x8<S>) {
        let factors = u64x8::load_array_ref(values.simd, &FACTORS.0[vector_index % BLOCK]);
        let bits = values.to_bits();
        self.0 += (bits ^ bits >> 32) * factors;
    }

    #[inline(always)]
    pub fn get_checksum(&self) -> u64 {
        self.0.iter().fold(0, |sum, &lane| sum.wrapping_add(lane))
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn factors_of_a_block_differ_up_to_sign_in_their_low_32_bits() {
        let low_bits = FACTORS.0.as_flattened().iter().map(|&factor| factor as u32);
        assert!(low_bits.map(|low| low.min(low.wrapping_neg())).all_unique());
    }
}
