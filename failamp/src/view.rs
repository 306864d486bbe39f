//! Arrays of any dimension and strides, by index.

use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, IntoDimension, Ix1, NdIndex};

use crate::Addressing;
use crate::unroll::{for_each_unrolled, from_fn_unrolled};

/// An array that is read through an [`Addressing`]. Any cell outside it causes a panic.
#[derive(Debug)]
pub struct View<'a, T, D: Dimension, A> {
    pub(crate) addressing: &'a A,
    pub(crate) array: ArrayView<'a, T, D>,
}

/// An array that is written through an [`Addressing`]. Any cell outside it causes a panic.
#[derive(Debug)]
pub struct ViewMut<'a, T, D: Dimension, A> {
    pub(crate) addressing: &'a A,
    pub(crate) array: ArrayViewMut<'a, T, D>,
}

impl<T: Copy, D: Dimension, A: Addressing> View<'_, T, D, A> {
    /// The value of a cell.
    #[inline(always)]
    pub fn get(&self, cell: impl NdIndex<D>) -> T {
        self.addressing.load(&self.array[cell])
    }

    /// The values of `N` cells along the last axis, from `first` on.
    #[inline(always)]
    pub fn block<const N: usize>(&self, first: impl IntoDimension<Dim = D>) -> [T; N] {
        let first = first.into_dimension();
        match contiguous(self.array.view(), &first) {
            Some(block) => self.addressing.load(block),
            None => from_fn_unrolled(
                #[inline(always)]
                |step| self.addressing.load(&self.array[further(&first, step)]),
            ),
        }
    }
}

impl<T: Copy, const AXES: usize, A: Addressing> View<'_, T, Dim<[usize; AXES]>, A>
where
    Dim<[usize; AXES]>: Dimension,
    [usize; AXES]: IntoDimension<Dim = Dim<[usize; AXES]>>,
{
    /// For each of a stencil's `offsets`, the [block](Self::block) that lies so far from `first`.
    #[inline(always)]
    pub fn neighbourhood<const N: usize, const TAPS: usize>(
        &self,
        first: [usize; AXES],
        offsets: [[isize; AXES]; TAPS],
    ) -> [[T; N]; TAPS] {
        from_fn_unrolled(
            #[inline(always)]
            |tap| {
                self.block(from_fn_unrolled::<_, AXES>(
                    #[inline(always)]
                    |axis| first[axis].wrapping_add_signed(offsets[tap][axis]),
                ))
            },
        )
    }
}

impl<T: Copy, A: Addressing> View<'_, T, Ix1, A> {
    /// The values at `indices`, such as a [block](Self::block) of an array of indices.
    #[inline(always)]
    pub fn gather<const N: usize>(&self, indices: [impl TryInto<usize> + Copy; N]) -> [T; N] {
        from_fn_unrolled(
            #[inline(always)]
            |lane| self.get(index(indices[lane])),
        )
    }
}

impl<T: Copy, D: Dimension, A: Addressing> ViewMut<'_, T, D, A> {
    /// The same array, for reading.
    #[inline(always)]
    pub fn view(&self) -> View<'_, T, D, A> {
        self.addressing.view(self.array.view())
    }

    /// Overwrites a cell.
    #[inline(always)]
    pub fn set(&mut self, cell: impl NdIndex<D>, value: T) {
        self.addressing.store(&mut self.array[cell], value);
    }

    /// Overwrites `N` cells along the last axis, from `first` on.
    #[inline(always)]
    pub fn set_block<const N: usize>(
        &mut self,
        first: impl IntoDimension<Dim = D>,
        values: [T; N],
    ) {
        let first = first.into_dimension();
        match contiguous_mut(self.array.view_mut(), &first) {
            Some(block) => self.addressing.store(block, values),
            None => for_each_unrolled::<N>(
                #[inline(always)]
                |step| self.addressing.store(&mut self.array[further(&first, step)], values[step]),
            ),
        }
    }
}

impl<T: Copy, A: Addressing> ViewMut<'_, T, Ix1, A> {
    /// Sets the cell at each of `indices`, in order, to what `join` makes of it and its value.
    #[inline(always)]
    pub fn scatter<const N: usize>(
        &mut self,
        indices: [impl TryInto<usize> + Copy; N],
        values: [T; N],
        join: impl Fn(T, T) -> T,
    ) {
        for_each_unrolled::<N>(
            #[inline(always)]
            |lane| {
                self.addressing
                    .update(&mut self.array[index(indices[lane])], |old| join(old, values[lane]))
            },
        );
    }
}

/// A negative index is as far outside as can be.
#[inline(always)]
fn index(index: impl TryInto<usize>) -> usize {
    index.try_into().unwrap_or(usize::MAX)
}

/// The cell that lies `steps` along the last axis from `first`.
#[inline(always)]
fn further<D: Dimension>(first: &D, steps: usize) -> D {
    let (mut cell, last) = (first.clone(), first.ndim() - 1);
    cell[last] = cell[last].saturating_add(steps);
    cell
}

/// Whether `N` cells from `first` on are in the array, and side by side in memory.
#[inline(always)]
fn is_block<T, D: Dimension, const N: usize>(array: &ndarray::LayoutRef<T, D>, first: &D) -> bool {
    let last = first.ndim() - 1;
    array.strides()[last] == 1
        && array.shape()[last].checked_sub(first[last]).is_some_and(|left| left >= N)
}

#[allow(unsafe_code)]
#[inline(always)]
fn contiguous<'a, T, D: Dimension, const N: usize>(
    array: ArrayView<'a, T, D>,
    first: &D,
) -> Option<&'a [T; N]> {
    let start = array.get_ptr(first.clone()).filter(|_| is_block::<T, D, N>(&array, first))?;
    // SAFETY: these are `N` cells of the view, which lends them for `'a`.
    Some(unsafe { &*start.cast() })
}

#[allow(unsafe_code)]
#[inline(always)]
fn contiguous_mut<'a, T, D: Dimension, const N: usize>(
    mut array: ArrayViewMut<'a, T, D>,
    first: &D,
) -> Option<&'a mut [T; N]> {
    let start = array.get_mut_ptr(first.clone()).filter(|_| is_block::<T, D, N>(&array, first))?;
    // SAFETY: these are `N` cells of the view, which lends them for `'a` and is given up.
    Some(unsafe { &mut *start.cast() })
}
