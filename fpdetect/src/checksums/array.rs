//! The checksum of a caller's array, which may have any shape and strides.

use std::cmp::Reverse;
use std::ops::Range;

use fearless_simd::{Level, dispatch};
use itertools::Itertools;
use ndarray::{ArrayViewD, ArrayViewMutD, Axis, IxDyn};
use rayon::prelude::*;
use recovery::{Detection, Evidence, Seal};
use stencils::Real;

use super::{describe_change, locate_change};

/// The minimum number of values that are worth a thread of their own.
const MIN_VALUES_PER_THREAD: usize = 1 << 16;

/// Locates a change in an array, and corrects one that lies within a 4 KiB block.
///
/// It applies to any array of the same shape, whatever its strides.
#[derive(Clone, Debug)]
pub(crate) struct ArrayChecksum {
    seal: Seal,
    shape: Vec<usize>,
    /// The axes of the original array by decreasing stride, which is the order of `seal`.
    axes: Vec<usize>,
}

/// The outcome of [`ArrayChecksum::correct_single_change`].
pub(crate) enum Correction {
    Intact,
    Corrected(Detection),
    /// The change is taken for the caller's own.
    Deliberate,
}

impl ArrayChecksum {
    /// Computes the checksum of `array`, on the threads of the current pool.
    pub fn new<T: Real>(array: ArrayViewD<'_, T>) -> Self {
        Self::compute_with(array, compute_seal)
    }

    /// Computes the same checksum on the calling thread, without floating-point arithmetic.
    pub fn new_serial<T: Real>(array: ArrayViewD<'_, T>) -> Self {
        Self::compute_with(array, |array| seal_rows(array.view(), 0, array.len()))
    }

    fn compute_with<T: Real>(
        array: ArrayViewD<'_, T>,
        seal: fn(ArrayViewD<'_, T>) -> Seal,
    ) -> Self {
        let by_stride = |&axis: &usize| Reverse(array.strides()[axis].unsigned_abs());
        let axes = (0..array.ndim()).sorted_by_key(by_stride).collect_vec();
        let shape = array.shape().to_vec();
        Self { seal: seal(array.permuted_axes(&*axes)), shape, axes }
    }

    /// Returns a box that holds every changed value of `array`, or `None` if it is intact.
    pub fn locate_change<T: Real>(&self, array: ArrayViewD<'_, T>) -> Option<Vec<Range<usize>>> {
        if array.shape() != self.shape {
            return Some(array.shape().iter().map(|&length| 0..length).collect());
        }
        let array = array.permuted_axes(&*self.axes);
        let region = locate_change::<T>(&self.seal, &compute_seal(array.view()), array.shape())?;
        Some(self.restore_axis_order(region))
    }

    /// Returns the index and the original value, if exactly one value of `array` has changed.
    ///
    /// A larger change may be the owner's own, and is never undone in a caller's memory.
    pub fn find_single_correction<T: Real>(&self, array: ArrayViewD<'_, T>) -> Option<(IxDyn, T)> {
        let region = self.locate_change(array.view())?;
        let index = region.iter().map(|cells| cells.clone().exactly_one().ok());
        let index = IxDyn(&index.collect::<Option<Vec<_>>>()?);
        let mut copy = array.to_owned();
        self.repair(copy.view_mut()).then(|| (index.clone(), copy[index]))
    }

    /// Corrects the array `name` of a state at `step`, if exactly one of its values has changed and
    /// `is_fault(original, changed)` holds.
    pub(crate) fn correct_single_change<T: Real>(
        &self,
        name: &str,
        mut array: ArrayViewMutD<'_, T>,
        step: u64,
        is_fault: impl Fn(T, T) -> bool,
    ) -> Correction {
        let Some(region) = self.locate_change(array.view()) else { return Correction::Intact };
        match self.find_single_correction(array.view()) {
            Some((index, original)) if is_fault(original, array[&index]) => {
                array[&index] = original;
                let found = describe_change(Evidence::Digest, &(step..step), name, region);
                Correction::Corrected(Detection { repaired: true, ..found })
            }
            _ => Correction::Deliberate,
        }
    }

    /// Restores the original values of `array`, and returns whether it could.
    #[must_use]
    pub fn repair<T: Real>(&self, array: ArrayViewMutD<'_, T>) -> bool {
        if array.shape() != self.shape {
            return false;
        }
        let mut array = array.permuted_axes(&*self.axes);
        if let Some(values) = array.as_slice_mut() {
            return self.seal.mend(values);
        }
        let mut copy = array.as_standard_layout().into_owned();
        let is_repaired = self.seal.mend(copy.as_slice_mut().expect("a row-major copy"));
        array.assign(&copy);
        is_repaired
    }

    fn restore_axis_order(&self, region: Vec<Range<usize>>) -> Vec<Range<usize>> {
        let by_axis = self.axes.iter().zip(region).sorted_by_key(|(axis, _)| **axis);
        by_axis.map(|(_, cells)| cells).collect()
    }
}

/// Returns whether a change, made while the caller's code ran, is a bit flip and not its own write.
///
/// A reset to zero and an increment by one can also change a single bit, and are the caller's.
pub(crate) fn is_bit_flip<T: Real>(original: T, changed: T) -> bool {
    let bytes = bytemuck::bytes_of(&original).iter().zip(bytemuck::bytes_of(&changed));
    let flipped_count: u32 = bytes.map(|(a, b)| (a ^ b).count_ones()).sum();
    flipped_count == 1 && !changed.is_zero() && (changed - original).abs() != T::one()
}

/// Seals `array` in row-major order.
fn compute_seal<T: Real>(array: ArrayViewD<'_, T>) -> Seal {
    if let Some(values) = array.as_slice() {
        return Seal::of(values);
    }
    let plane_count = array.len_of(Axis(0));
    let plane_len = array.len() / plane_count;
    let planes_per_thread = plane_count
        .div_ceil(rayon::current_num_threads())
        .max(MIN_VALUES_PER_THREAD.div_ceil(plane_len));
    let seal_planes = |(index, planes): (usize, _)| {
        seal_rows(planes, index * planes_per_thread * plane_len, array.len())
    };
    let parts = array.axis_chunks_iter(Axis(0), planes_per_thread).into_par_iter().enumerate();
    let merge = |mut seal: Seal, other| {
        seal.merge(&other);
        seal
    };
    parts.map(seal_planes).reduce_with(merge).expect("an array with gaps has values")
}

/// Seals `part`, whose first value has index `start` in an array of `len` values.
fn seal_rows<T: Real>(part: ArrayViewD<'_, T>, mut start: usize, len: usize) -> Seal {
    let mut seal = Seal::blank::<T>(len);
    for row in part.rows() {
        let row = row.as_standard_layout();
        let values = row.as_slice().expect("a contiguous row");
        dispatch!(Level::new(), _ => seal.add(start, values));
        start += values.len();
    }
    seal
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, Dimension, ShapeBuilder, s};

    use super::*;

    #[test]
    fn changed_value_is_located_and_corrected_in_any_layout() {
        let value = |(z, y, x)| (1 + 100_000 * z + 300 * y + x) as f64;
        let row_major = Array3::from_shape_fn((5, 200, 300), value);
        let column_major = Array3::from_shape_fn((5, 200, 300).f(), value);
        for (mut storage, step) in itertools::iproduct!([row_major, column_major], [1, 2, -1]) {
            let mut array = storage.slice_mut(s![.., 1.., ..;step]).into_dyn();
            let (checksum, original) = (ArrayChecksum::new(array.view()), array.to_owned());
            assert_eq!(checksum.locate_change(original.as_standard_layout().view()), None);
            assert_eq!(ArrayChecksum::new_serial(array.view()).seal, checksum.seal);
            array[[4, 17, 101]] = -7.5;
            assert_eq!(checksum.locate_change(array.view()), Some(vec![4..5, 17..18, 101..102]));
            let (index, value) = checksum.find_single_correction(array.view()).unwrap();
            assert_eq!((index.slice(), value), (&[4, 17, 101][..], original[[4, 17, 101]]));
            assert!(checksum.repair(array.view_mut()) && array == original);
        }
    }

    #[test]
    fn two_changed_values_have_no_single_correction() {
        let mut array = ndarray::arr1(&[1.0, 2.0, 3.0]).into_dyn();
        let checksum = ArrayChecksum::new(array.view());
        array.swap(0, 1);
        assert_eq!(checksum.find_single_correction(array.view()), None);
    }
}
