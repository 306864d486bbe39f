//! Arithmetic on blocks of vectors, all of which inlines into the kernels.

use fearless_simd::prelude::*;

use crate::{Fused, Real};

/// The vectors that a pass sums side by side, to hide the latency of each multiply-add.
pub(super) const BLOCK: usize = 4;

#[inline(always)]
pub(super) fn added<S: Simd, V: SimdFloat<S>, const N: usize>(
    mut sums: [V; N],
    others: [V; N],
) -> [V; N] {
    for index in 0..N {
        sums[index] += others[index];
    }
    sums
}

#[inline(always)]
pub(super) fn add_products<S: Simd, V: SimdFloat<S>, const N: usize>(
    sums: &mut [V; N],
    weight: V::Element,
    values: [V; N],
) {
    for index in 0..N {
        sums[index] = values[index].fused(weight, sums[index]);
    }
}

/// The `N` vectors that lie `columns` from those that follow the first of `row`.
#[inline(always)]
pub(super) fn shifted<S: Simd, V: SimdBase<S>, const N: usize>(
    row: [V; BLOCK + 2],
    columns: isize,
) -> [V; N] {
    let start = V::LEN.wrapping_add_signed(columns);
    let mut values = [row[0]; N];
    for (index, value) in values.iter_mut().enumerate() {
        let low = index + start / V::LEN;
        *value = slide(row[low], row[(low + 1).min(BLOCK + 1)], start % V::LEN);
    }
    values
}

#[inline(always)]
pub(super) fn zeros<S: Simd, T: Real, const N: usize>(simd: S) -> [T::Native<S>; N] {
    [T::Native::<S>::splat(simd, T::zero()); N]
}

#[inline(always)]
pub(super) fn vectors<S: Simd, T: Real, const N: usize>(simd: S, block: &[T]) -> [T::Native<S>; N] {
    let lanes = T::Native::<S>::LEN;
    let mut vectors = zeros::<S, T, N>(simd);
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = SimdBase::from_slice(simd, &block[index * lanes..][..lanes]);
    }
    vectors
}

/// The vector that starts `by` lanes into `low` and goes on in `high`. `by` is a constant once the
/// line's loop is unrolled.
#[inline(always)]
fn slide<S: Simd, V: SimdBase<S>>(low: V, high: V, by: usize) -> V {
    macro_rules! by_any_of {
        ($($lanes:literal)*) => {
            match by {
                $($lanes => low.slide::<$lanes>(high),)*
                _ => unreachable!("a line is no wider than a vector"),
            }
        };
    }
    by_any_of!(0 1 2 3 4 5 6 7 12 13 14 15)
}
