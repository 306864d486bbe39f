//! The ways in which a kernel may touch memory.

use ndarray::{ArrayViewMut, AsArray, Dimension};
use rayon::prelude::*;

use crate::chain::Linking;
use crate::{Chain, Lockstep, Reader, View, ViewMut, Writer};

/// An access went to another address than it was meant to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an address was off by {drift} bytes")]
pub struct AddressFault {
    /// How far the addresses had strayed at the check, or 0 if that is not known.
    pub drift: isize,
}

/// A way to form addresses. It reaches only what it is given references to, so it is as safe as
/// they are.
pub trait Addressing: Linking + Sized {
    /// Does `work`, and gives its result only if all its addresses were right.
    ///
    /// # Errors
    /// If one was not.
    fn checked<R>(work: impl FnOnce(&Self) -> R) -> Result<R, AddressFault>;

    /// The chain that checks its addresses, if there is one.
    fn chain(&self) -> Option<&Chain>;

    /// Does `work` on each of `parts` on rayon's threads, each [checked](Self::checked) by itself.
    ///
    /// # Errors
    /// If an address was wrong in any. Some parts may then be left undone.
    fn par_checked<P: IntoParallelIterator>(
        parts: P,
        work: impl Fn(&Self, P::Item) + Sync,
    ) -> Result<(), AddressFault> {
        parts.into_par_iter().try_for_each(|part| Self::checked(|own| work(own, part)))
    }

    /// The value at `place`, which may be a small array.
    #[inline(always)]
    fn load<T: Copy>(&self, place: &T) -> T {
        match self.chain() {
            Some(chain) => chain.load(place),
            None => *place,
        }
    }

    /// Puts `value` at `place`.
    #[inline(always)]
    fn store<T: Copy>(&self, place: &mut T, value: T) {
        self.update(
            place,
            #[inline(always)]
            |_| value,
        );
    }

    /// Replaces the value at `place` by what `change` makes of it.
    #[inline(always)]
    fn update<T: Copy>(&self, place: &mut T, change: impl FnOnce(T) -> T) {
        match self.chain() {
            Some(chain) => chain.update(place, change),
            None => *place = change(*place),
        }
    }

    /// A cursor at the start of `values`.
    #[inline(always)]
    fn reader<'a, T>(&'a self, values: &'a [T]) -> Reader<'a, T, Self> {
        Reader { link: self.link([values]), rest: values }
    }

    /// A cursor through `len` values of `memory` from each of `starts`, for reading and writing.
    ///
    /// # Panics
    /// If a part does not fit.
    #[inline(always)]
    fn lockstep<'a, T, const N: usize>(
        &'a self,
        memory: &'a mut [T],
        starts: [usize; N],
        len: usize,
    ) -> Lockstep<'a, T, Self, N> {
        Lockstep::new(self, memory, starts, len)
    }

    /// A cursor for writing.
    #[inline(always)]
    fn writer<'a, T>(&'a self, values: &'a mut [T]) -> Writer<'a, T, Self> {
        Writer { link: self.link([&*values]), rest: values }
    }

    /// A slice, or an array of any dimension and strides, to be read by index.
    #[inline(always)]
    fn view<'a, T: 'a, D: Dimension>(
        &'a self,
        array: impl AsArray<'a, T, D>,
    ) -> View<'a, T, D, Self> {
        View { addressing: self, array: array.into() }
    }

    /// The same, for writing too.
    #[inline(always)]
    fn view_mut<'a, T: 'a, D: Dimension>(
        &'a self,
        array: impl Into<ArrayViewMut<'a, T, D>>,
    ) -> ViewMut<'a, T, D, Self> {
        ViewMut { addressing: self, array: array.into() }
    }
}

/// Ordinary addressing, which finds no fault.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plain;

impl Addressing for Plain {
    #[inline(always)]
    fn checked<R>(work: impl FnOnce(&Self) -> R) -> Result<R, AddressFault> {
        Ok(work(&Self))
    }

    #[inline(always)]
    fn chain(&self) -> Option<&Chain> {
        None
    }
}
