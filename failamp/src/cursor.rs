//! Cursors, which go through a slice a block at a time.
//!
//! A block has one link in the chain and constant offsets within it, so its loop is vectorised.

use crate::{Addressing, chain};

/// The values that are yet to be read. Its address joins the check when it is dropped, so one that
/// is leaked fails the check.
pub struct Reader<'a, T, A: Addressing + 'a> {
    pub(crate) link: A::Link<'a, 1>,
    pub(crate) rest: &'a [T],
}

/// The same, for writing.
pub struct Writer<'a, T, A: Addressing + 'a> {
    pub(crate) link: A::Link<'a, 1>,
    pub(crate) rest: &'a mut [T],
}

impl<T, A: Addressing> Reader<'_, T, A> {
    /// Lends the next `len` values to `access`. `len` should be a small constant.
    ///
    /// # Panics
    /// If fewer are left.
    #[inline(always)]
    pub fn with_next<R>(&mut self, len: usize, access: impl FnOnce(&[T]) -> R) -> R {
        let block = self.rest.split_off(..len).expect("a block within the array");
        chain::read(&mut self.link, block, access)
    }

    /// The next `N` values.
    ///
    /// # Panics
    /// If fewer are left.
    #[inline(always)]
    pub fn next_block<const N: usize>(&mut self) -> [T; N]
    where
        T: Copy,
    {
        self.with_next(
            N,
            #[inline(always)]
            |block| *block.first_chunk().expect("a whole block"),
        )
    }
}

impl<T, A: Addressing> Writer<'_, T, A> {
    /// Lends the next `len` values to `access`. `len` should be a small constant.
    ///
    /// # Panics
    /// If fewer are left.
    #[inline(always)]
    pub fn with_next<R>(&mut self, len: usize, access: impl FnOnce(&mut [T]) -> R) -> R {
        let block = self.rest.split_off_mut(..len).expect("a block within the array");
        chain::write(&mut self.link, block, access)
    }

    /// Overwrites the next `N` values.
    ///
    /// # Panics
    /// If fewer are left.
    #[inline(always)]
    pub fn put_block<const N: usize>(&mut self, values: [T; N])
    where
        T: Copy,
    {
        self.with_next(
            N,
            #[inline(always)]
            |block| block.copy_from_slice(&values),
        );
    }
}
