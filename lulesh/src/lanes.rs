//! Eight elements side by side, and the only ways in which kernels reach records.
//!
//! A record is one cache line, or half of one. So a gather through any eight indices is eight
//! loads and a transposition in registers. Where the indices turn out to be in a row, the eight
//! share one address, and so one link of the chain.

use std::ops::{Add, Mul, Sub};
use std::sync::atomic::{Ordering, compiler_fence};

use failamp::Addressing;
use fearless_simd::{f64x4, f64x8, prelude::*, u32x8};
use stencils::Fused;

pub(crate) const LANES: usize = 8;

/// A record for each lane.
pub(crate) type Indices = [u32; LANES];

/// An array of at most eight, with a value for each index. Unlike `from_fn`, it is sure to be inlined,
/// and so compiled for the processor's vectors, and to be unrolled, and so to need no addresses.
macro_rules! each {
    ($index:ident => $value:expr) => {
        $crate::lanes::array_of(
            #[inline(always)]
            |$index: usize| $value,
        )
    };
}
pub(crate) use each;

#[inline(always)]
pub(crate) fn array_of<T: Copy, const N: usize>(value: impl Fn(usize) -> T) -> [T; N] {
    const { assert!(N <= 8) };
    let mut values = [value(0); N];
    macro_rules! at {
        ($($index:literal)*) => {$(
            // Settled before inlining, or nested arrays would grow eightfold each.
            if const { $index < N } {
                values.as_mut_slice()[$index] = value($index);
            }
        )*};
    }
    at!(1 2 3 4 5 6 7);
    values
}

/// Turns eight records into their eight columns, or back.
#[inline(always)]
fn transposed<S: Simd>(rows: [f64x8<S>; 8]) -> [f64x8<S>; 8] {
    shuffled(shuffled(shuffled(rows)))
}

/// Interleaves the first half of all the values with the second.
#[inline(always)]
fn shuffled<S: Simd, const N: usize>(rows: [f64x8<S>; N]) -> [f64x8<S>; N] {
    each!(row => match (rows[row / 2], rows[(row + N) / 2]) {
        (first, second) if row.is_multiple_of(2) => first.zip_low(second),
        (first, second) => first.zip_high(second),
    })
}

/// The columns of eight records in a row.
#[inline(always)]
pub(crate) fn columns<S: Simd>(
    simd: S,
    addressing: &impl Addressing,
    records: &[[f64; 8]; LANES],
) -> [f64x8<S>; 8] {
    let records = addressing.load(records);
    transposed(each!(lane => f64x8::load_array_ref(simd, &records[lane])))
}

/// The records that have these `columns`.
#[inline(always)]
pub(crate) fn records<S: Simd>(columns: [f64x8<S>; 8]) -> [[f64; 8]; LANES] {
    let rows = transposed(columns);
    each!(lane => rows[lane].to_array())
}

/// The columns of the records at `indices`.
#[inline(always)]
pub(crate) fn gather<S: Simd>(
    simd: S,
    addressing: &impl Addressing,
    records: &[[f64; 8]],
    indices: &Indices,
) -> [f64x8<S>; 8] {
    transposed(fetch(
        simd,
        addressing,
        records,
        indices,
        #[inline(always)]
        |record| f64x8::load_array(simd, record),
    ))
}

/// What `read` makes of each of the records at `indices`.
#[inline(always)]
pub(crate) fn fetch<S: Simd, T: Copy, R: Copy>(
    simd: S,
    addressing: &impl Addressing,
    records: &[T],
    indices: &Indices,
    read: impl Fn(T) -> R,
) -> [R; LANES] {
    match run(simd, records, indices) {
        Some(first) => {
            let run = addressing.load(&records[first..].as_chunks::<LANES>().0[0]);
            let values = each!(lane => read(run[lane]));
            // Or the compiler merges the loads of both ways, and keeps eight addresses for each.
            compiler_fence(Ordering::SeqCst);
            values
        }
        None => each!(lane => read(addressing.load(pick(records, indices[lane])))),
    }
}

/// Replaces the record at each lane's index, in their order, by what `change` makes of it.
#[inline(always)]
pub(crate) fn scatter<S: Simd, T: Copy>(
    simd: S,
    addressing: &impl Addressing,
    records: &mut [T],
    indices: &Indices,
    change: impl Fn(usize, T) -> T,
) {
    match run(simd, records, indices) {
        Some(first) => addressing.update(
            &mut records[first..].as_chunks_mut::<LANES>().0[0],
            #[inline(always)]
            |run| each!(lane => change(lane, run[lane])),
        ),
        None => {
            for (lane, &index) in indices.iter().enumerate() {
                addressing.update(
                    pick_mut(records, index),
                    #[inline(always)]
                    |record| change(lane, record),
                );
            }
        }
    }
}

/// The first of the `indices`, if they are those of eight records in a row.
#[inline(always)]
fn run<S: Simd, T>(simd: S, records: &[T], indices: &Indices) -> Option<usize> {
    let in_a_row = u32x8::load_array(simd, each!(lane => lane as u32)) + indices[0];
    let is_run = u32x8::load_array_ref(simd, indices).simd_eq(in_a_row).all_true();
    let first = indices[0] as usize;
    (is_run && first + LANES <= records.len()).then_some(first)
}

/// Asks for a `batch` of `records`, which may lie past their end. A kernel's loop is too long for the
/// processor to look into its next turn.
#[inline(always)]
pub(crate) fn prefetch(records: &[[f64; 8]], batch: usize) {
    let first = records.as_ptr().wrapping_add(batch * LANES);
    (0..LANES).for_each(|lane| stencils::prefetch(first.wrapping_add(lane).addr()));
}

/// The record at an `index` that was read from memory. One past the end, which only a fault can
/// make, gives the last record, so that the run lives to find the fault.
#[inline(always)]
pub(crate) fn pick<T>(records: &[T], index: u32) -> &T {
    &records[clamped(records, index)]
}

#[inline(always)]
pub(crate) fn pick_mut<T>(records: &mut [T], index: u32) -> &mut T {
    &mut records[clamped(records, index)]
}

#[inline(always)]
fn clamped<T>(records: &[T], index: u32) -> usize {
    records.len().checked_sub(1).expect("a record to pick").min(index as usize)
}

/// Zero where `values` are smaller than `cutoff`.
#[inline(always)]
pub(crate) fn cut<S: Simd, V: SimdFloat<S, Element = f64>>(values: V, cutoff: f64) -> V {
    values.abs().simd_lt(cutoff).select(V::splat(values.token(), 0.0), values)
}

/// A vector in space for each of eight elements.
#[derive(Clone, Copy)]
pub(crate) struct Vector<S: Simd>(pub [f64x8<S>; 3]);

impl<S: Simd> Vector<S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self([f64x8::splat(simd, 0.0); 3])
    }

    #[inline(always)]
    pub fn dot(self, Self(other): Self) -> f64x8<S> {
        let [x, y, z] = self.0;
        z.fused(other[2], y.fused(other[1], x * other[0]))
    }

    #[inline(always)]
    pub fn cross(self, Self(b): Self) -> Self {
        let Self(a) = self;
        Self(each!(axis => {
            let (next, last) = ((axis + 1) % 3, (axis + 2) % 3);
            a[next].fused(b[last], -(a[last] * b[next]))
        }))
    }

    /// `self × factor + addend`, rounded once.
    #[inline(always)]
    pub fn mul_add(self, factor: impl SimdInto<f64x8<S>, S> + Copy, addend: Self) -> Self {
        Self(each!(axis => self.0[axis].fused(factor, addend.0[axis])))
    }

    /// The first three values of each element's record.
    #[inline(always)]
    pub fn of_records(records: [f64x4<S>; LANES]) -> Self {
        let pairs = each!(pair => records[2 * pair].combine(records[2 * pair + 1]));
        let [x, y, z, _] = shuffled(shuffled(shuffled(pairs)));
        Self([x, y, z])
    }

    /// Each element's vector as a record of four, with a zero at its end.
    #[inline(always)]
    pub fn records(self) -> [f64x4<S>; LANES] {
        let [x, y, z] = self.0;
        let pairs = shuffled(shuffled([x, y, z, f64x8::splat(x.simd, 0.0)]));
        each!(lane => <[_; 2]>::from(pairs[lane / 2].split())[lane % 2])
    }
}

impl<S: Simd> Add for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(each!(axis => self.0[axis] + other.0[axis]))
    }
}

impl<S: Simd> Sub for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(each!(axis => self.0[axis] - other.0[axis]))
    }
}

impl<S: Simd, F: Copy> Mul<F> for Vector<S>
where
    f64x8<S>: Mul<F, Output = f64x8<S>>,
{
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: F) -> Self {
        Self(each!(axis => self.0[axis] * factor))
    }
}
