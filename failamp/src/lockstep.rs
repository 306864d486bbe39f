//! One cursor through several parts of a slice, such as the taps and the result of a stencil.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem;
use std::ptr::{self, NonNull};

use crate::Addressing;
use crate::chain::Link;

/// Parts of one length, which may overlap, and which move on together. So a loop over them has one
/// count, and checks no bounds. As with a [`Reader`](crate::Reader), one that is leaked fails the check.
pub struct Lockstep<'a, T, A: Addressing + 'a, const N: usize> {
    link: A::Link<'a, N>,
    next: [*mut T; N],
    /// No part has fewer values left.
    left: usize,
    memory: PhantomData<&'a mut [T]>,
}

/// The next block of each part of a [`Lockstep`].
pub struct Blocks<'a, 'b, T, A: Addressing + 'a, const N: usize> {
    cursor: &'b mut Lockstep<'a, T, A, N>,
    len: usize,
    is_taken: [bool; N],
}

impl<'a, T, A: Addressing, const N: usize> Lockstep<'a, T, A, N> {
    #[inline(always)]
    pub(crate) fn new(
        addressing: &'a A,
        memory: &'a mut [T],
        starts: [usize; N],
        len: usize,
    ) -> Self {
        let last = memory.len().checked_sub(len).expect("parts within the array");
        let mut next = [memory.as_mut_ptr(); N];
        let mut parts = [ptr::slice_from_raw_parts(ptr::null(), 0); N];
        for part in 0..N {
            assert!(starts[part] <= last, "parts within the array");
            next[part] = next[part].wrapping_add(starts[part]);
            parts[part] = ptr::slice_from_raw_parts(next[part].cast_const(), len);
        }
        Self { link: addressing.link(parts), next, left: len, memory: PhantomData }
    }

    /// Calls `work` for as long as `len` more values are left. `len` should be a small constant.
    ///
    /// # Panics
    /// If it is zero.
    #[inline(always)]
    pub fn for_each(&mut self, len: usize, mut work: impl FnMut(&mut Blocks<'a, '_, T, A, N>)) {
        let rounds = self.left / len;
        self.left %= len;
        for _ in 0..rounds {
            work(&mut Blocks { cursor: self, len, is_taken: [false; N] });
        }
    }
}

impl<T, A: Addressing, const N: usize> Blocks<'_, '_, T, A, N> {
    /// Lends the next block of one `part` to `access`. A part that is not asked for stays behind.
    ///
    /// # Panics
    /// If it has been lent before, or there is no such part.
    #[inline(always)]
    pub fn with<R>(&mut self, part: usize, access: impl FnOnce(&mut [T]) -> R) -> R {
        assert!(!mem::replace(&mut self.is_taken[part], true), "a block is lent once");
        let (len, block) = (self.len, self.cursor.next[part]);
        self.cursor.next[part] = block.wrapping_add(len);
        self.cursor.link.pass(
            part,
            len * size_of::<T>(),
            #[inline(always)]
            |address| {
                let block = address.map_or(block, ptr::with_exposed_provenance_mut);
                // SAFETY: a part moves by at most one block in each round, so the block lies within it.
                // The cursor has that memory to itself, and lends no other block meanwhile.
                access(unsafe {
                    NonNull::slice_from_raw_parts(NonNull::new_unchecked(block), len).as_mut()
                })
            },
        )
    }
}
