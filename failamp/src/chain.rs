//! The chain of addresses, and the barriers that keep the compiler from undoing it.
#![allow(unsafe_code)]

use std::arch::asm;
use std::cell::Cell;
use std::{hint, ptr, slice};

use crate::{AddressFault, Addressing, Plain};

/// Relativized addressing, for all the arrays and loops of one thread.
///
/// A cursor forms each address from the register that held its last, so a fault there lasts to the
/// cursor's end. An access by index must not wait for the one before, so its register is added to a
/// sum instead. The check compares that sum with the sum of the addresses that were meant.
#[derive(Debug)]
pub struct Chain {
    used: Cell<usize>,
    meant: Cell<usize>,
}

impl Addressing for Chain {
    #[inline(always)]
    fn checked<R>(work: impl FnOnce(&Self) -> R) -> Result<R, AddressFault> {
        let chain = Self { used: Cell::new(0), meant: Cell::new(0) };
        let result = work(&chain);
        match chain.used.get().wrapping_sub(chain.meant.get()) {
            0 => Ok(result),
            drift => Err(AddressFault { drift: drift.cast_signed() }),
        }
    }

    #[inline(always)]
    fn chain(&self) -> Option<&Chain> {
        Some(self)
    }
}

impl Chain {
    /// Calls `access` with `place`, and notes what its register then holds.
    #[inline(always)]
    fn visit<R>(&self, place: usize, access: impl FnOnce(usize) -> R) -> R {
        add(&self.meant, place);
        let (result, used) = lend(opaque(place), access);
        add(&self.used, used);
        result
    }

    #[inline(always)]
    pub(crate) fn load<T: Copy>(&self, place: &T) -> T {
        self.visit(
            ptr::from_ref(place).expose_provenance(),
            #[inline(always)]
            |address| {
                // SAFETY: the barriers return what they are given, so this is `place`. Only a fault of
                // the hardware can make it anything else.
                unsafe { *ptr::with_exposed_provenance(address) }
            },
        )
    }

    #[inline(always)]
    pub(crate) fn update<T: Copy>(&self, place: &mut T, change: impl FnOnce(T) -> T) {
        self.visit(
            ptr::from_mut(place).expose_provenance(),
            #[inline(always)]
            |address| {
                // SAFETY: as for `load`, and `place` is not used again.
                let place = unsafe { &mut *ptr::with_exposed_provenance_mut(address) };
                *place = change(*place);
            },
        );
    }
}

/// What a cursor keeps beside its slice. It is a type of its own, so that a plain cursor has nothing
/// to keep or to drop. Only this crate can name it.
pub trait Linking {
    type Link<'a, const N: usize>: Link
    where
        Self: 'a;

    fn link<T, const N: usize>(&self, slices: [*const [T]; N]) -> Self::Link<'_, N>;
}

pub trait Link {
    /// Calls `access` with the chained address of the next `bytes` of a `slice`, if there is one.
    fn pass<R>(&mut self, slice: usize, bytes: usize, access: impl FnOnce(Option<usize>) -> R)
    -> R;
}

impl Linking for Plain {
    type Link<'a, const N: usize> = ();

    #[inline(always)]
    fn link<T, const N: usize>(&self, _: [*const [T]; N]) {}
}

impl Link for () {
    #[inline(always)]
    fn pass<R>(&mut self, _: usize, _: usize, access: impl FnOnce(Option<usize>) -> R) -> R {
        access(None)
    }
}

/// Addresses that move along with a cursor, and the bytes that they have yet to pass.
#[derive(Debug)]
pub struct Streams<'a, const N: usize> {
    chain: &'a Chain,
    addresses: [usize; N],
    left: usize,
}

impl Linking for Chain {
    type Link<'a, const N: usize> = Streams<'a, N>;

    #[inline(always)]
    fn link<T, const N: usize>(&self, slices: [*const [T]; N]) -> Streams<'_, N> {
        let (mut addresses, mut starts, mut left) = ([0; N], 0_usize, 0_usize);
        for slice in 0..N {
            let start = slices[slice].expose_provenance();
            starts = starts.wrapping_add(start);
            left = left.wrapping_add(slices[slice].len() * size_of::<T>());
            addresses[slice] = opaque(start);
        }
        add(&self.meant, starts.wrapping_add(left));
        Streams { chain: self, addresses, left }
    }
}

impl<const N: usize> Link for Streams<'_, N> {
    #[inline(always)]
    fn pass<R>(
        &mut self,
        slice: usize,
        bytes: usize,
        access: impl FnOnce(Option<usize>) -> R,
    ) -> R {
        let (result, used) = lend(
            self.addresses[slice],
            #[inline(always)]
            |address| access(Some(address)),
        );
        self.addresses[slice] = opaque(used.wrapping_add(bytes));
        self.left = self.left.wrapping_sub(bytes);
        result
    }
}

impl<const N: usize> Drop for Streams<'_, N> {
    #[inline(always)]
    fn drop(&mut self) {
        let mut ends = self.left;
        for &address in &self.addresses {
            ends = ends.wrapping_add(address);
        }
        add(&self.chain.used, ends);
    }
}

/// Lends `block`, which must be the next of the only slice of `link`, to `access`.
#[inline(always)]
pub(crate) fn read<T, R>(link: &mut impl Link, block: &[T], access: impl FnOnce(&[T]) -> R) -> R {
    link.pass(
        0,
        size_of_val(block),
        #[inline(always)]
        |address| {
            access(match address {
                // SAFETY: as for `Chain::load`: this is `block`, whose provenance was exposed.
                Some(address) => unsafe {
                    slice::from_raw_parts(ptr::with_exposed_provenance(address), block.len())
                },
                None => block,
            })
        },
    )
}

/// The same, for writing.
#[inline(always)]
pub(crate) fn write<T, R>(
    link: &mut impl Link,
    block: &mut [T],
    access: impl FnOnce(&mut [T]) -> R,
) -> R {
    link.pass(
        0,
        size_of_val(block),
        #[inline(always)]
        |address| {
            let Some(address) = address else { return access(block) };
            block.as_mut_ptr().expose_provenance();
            // SAFETY: as for `read`, and `block` is not used again.
            access(unsafe {
                slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), block.len())
            })
        },
    )
}

/// Adds at once. Left alone, the compiler would spill every address and add them up at the end.
#[inline(always)]
fn add(sum: &Cell<usize>, address: usize) {
    let mut total = sum.get().wrapping_add(address);
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {0} */", inout(reg) total, options(nomem, nostack, preserves_flags)) }
    sum.set(total);
}

/// `address` in one register, of which the compiler knows nothing. Without this it would go back to
/// base and index, and keep a check that can never fail.
#[inline(always)]
fn opaque(mut address: usize) -> usize {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {0} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags)) }
    address
}

/// Calls `access` with `address`, and also returns what its register holds afterwards.
#[inline(always)]
fn lend<R>(mut address: usize, access: impl FnOnce(usize) -> R) -> (R, usize) {
    // SAFETY: it is the address of a reference.
    unsafe { hint::assert_unchecked(address != 0) };
    let result = access(address);
    // SAFETY: there is no instruction. The compiler must assume that it touches memory, so it cannot
    // take a copy of the register before the accesses.
    unsafe { asm!("/* {0} */", inout(reg) address, options(nostack, preserves_flags)) }
    (result, address)
}
