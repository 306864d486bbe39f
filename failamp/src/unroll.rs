//! Loops over a constant range that are unrolled whatever the optimiser decides.
//!
//! A loop that stays rolled keeps its indices and values in arrays on the stack, and reaches them
//! through a register that no chain checks. Unrolled, it uses registers and constant offsets.

use std::mem::MaybeUninit;

/// Calls `visit` with each index in `0..N`, in order. The first 128 calls are unrolled.
#[inline(always)]
pub(crate) fn for_each_unrolled<const N: usize>(mut visit: impl FnMut(usize)) {
    // Each step doubles the number of calls, and a constant condition generates only those below `N`.
    macro_rules! unroll {
        ($first:expr;) => {
            if const { $first < N } {
                visit($first);
            }
        };
        ($first:expr; $half:literal $($smaller:literal)*) => {
            unroll!($first; $($smaller)*);
            unroll!($first + $half; $($smaller)*);
        };
    }
    unroll!(0; 64 32 16 8 4 2 1);
    if const { N > 128 } {
        (128..N).for_each(visit);
    }
}

/// Builds an array like [`std::array::from_fn`], with a loop that is unrolled for up to 128 elements.
///
/// Use it where `create` accesses memory through a chain, and mark `create` as `#[inline(always)]`.
/// A loop that stays rolled stores the elements on the stack, through addresses that no chain checks.
///
/// ```
/// assert_eq!(failamp::from_fn_unrolled(|index| 2 * index), [0, 2, 4]);
/// assert_eq!(failamp::from_fn_unrolled::<_, 200>(|index| index), std::array::from_fn(|index| index));
/// ```
#[expect(unsafe_code)]
#[inline(always)]
pub fn from_fn_unrolled<T: Copy, const N: usize>(mut create: impl FnMut(usize) -> T) -> [T; N] {
    let mut elements = [const { MaybeUninit::<T>::uninit() }; N];
    for_each_unrolled::<N>(
        #[inline(always)]
        |index| elements[index] = MaybeUninit::new(create(index)),
    );
    // SAFETY: every element is initialised, and `MaybeUninit<T>` has the layout of `T`.
    unsafe { elements.as_ptr().cast::<[T; N]>().read() }
}
