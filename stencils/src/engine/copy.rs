//! Copies of rows between memory and a tile's scratch, which bound the speed of shallow sweeps.

use failamp::{AddressFault, Addressing};
use fearless_simd::{Level, prelude::*};

use crate::{Real, vectorize};

/// Copies rows from the front to the back. `memcpy` may go backwards over a row of a few kilobytes, and
/// then the processor does not fetch the next row ahead.
#[inline(always)]
pub(super) fn forwards<'a, T: Real, A: Addressing>(
    level: Level,
    rows: impl Iterator<Item = (&'a [T], &'a mut [T])>,
) -> Result<(), AddressFault> {
    vectorize!(level, simd => A::checked(#[inline(always)] |addressing| {
        // An unknown zero keeps the compiler from turning the loop back into `memcpy`.
        let zero = std::hint::black_box(0);
        for (from, to) in rows {
            row(simd, addressing, zero, from, to);
        }
    }))
}

#[inline(always)]
fn row<S: Simd, T: Real>(
    simd: S,
    addressing: &impl Addressing,
    zero: u8,
    from: &[T],
    to: &mut [T],
) {
    let (lanes, len, to) = (T::Native::<S>::LEN, from.len(), &mut to[..from.len()]);
    if len < lanes {
        return one_by_one(addressing, from, to);
    }
    // The last vector overlaps the one before.
    for part in [0..len - 1, len - lanes..len] {
        let vectors = part.len() / lanes;
        let (mut from, mut to) =
            (addressing.reader(&from[part.clone()]), addressing.writer(&mut to[part]));
        for _ in 0..vectors {
            let bytes = from.with_next(
                lanes,
                #[inline(always)]
                |from| S::u8s::from_slice(simd, bytemuck::cast_slice(from)),
            );
            to.with_next(
                lanes,
                #[inline(always)]
                |to| (bytes | zero).store_slice(bytemuck::cast_slice_mut(to)),
            );
        }
    }
}

#[inline(always)]
fn one_by_one<T: Copy>(addressing: &impl Addressing, from: &[T], to: &mut [T]) {
    from.iter().zip(to).for_each(|(from, to)| addressing.store(to, addressing.load(from)));
}

/// Copies rows straight to memory, without first reading the lines that they overwrite.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline(always)]
pub(super) fn past_the_caches<'a, T: Real>(
    addressing: &impl Addressing,
    rows: impl Iterator<Item = (&'a [T], &'a mut [T])>,
) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

    /// Fences on a panic too.
    struct Fence;
    impl Drop for Fence {
        fn drop(&mut self) {
            // SAFETY: every x86-64 processor has this instruction.
            unsafe { _mm_sfence() }
        }
    }

    let _fence = Fence;
    for (from, to) in rows {
        let (head, middle, tail) = bytemuck::pod_align_to_mut::<T, [__m128i; 4]>(to);
        let (before, rest) = from.split_at(head.len());
        let (between, after) = rest.split_at(rest.len() - tail.len());
        one_by_one(addressing, before, head);
        let (parts, _) = bytemuck::cast_slice::<T, u8>(between).as_chunks::<64>();
        let (mut from, mut to) = (addressing.reader(parts), addressing.writer(middle));
        for _ in 0..parts.len() {
            let from: [__m128i; 4] = bytemuck::cast(from.next_block::<1>());
            to.with_next(1, |to| {
                // SAFETY: `to` is a reference, so it is valid and aligned. It is borrowed until the
                // fence, so nothing touches it before then.
                (0..4).for_each(|part| unsafe { _mm_stream_si128(&mut to[0][part], from[part]) });
            });
        }
        one_by_one(addressing, after, tail);
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub(super) fn past_the_caches<'a, T: Real>(
    addressing: &impl Addressing,
    rows: impl Iterator<Item = (&'a [T], &'a mut [T])>,
) {
    rows.for_each(|(from, to)| one_by_one(addressing, from, to));
}
