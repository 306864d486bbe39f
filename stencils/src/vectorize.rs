//! The instruction sets for which large kernels are compiled.

use fearless_simd::prelude::*;

/// The flag by which `fearless_simd` is told to leave AVX-512 alone holds for these kernels too.
#[doc(hidden)]
pub const USES_AVX512: bool = !cfg!(disable_dispatch_avx512);

/// As `fearless_simd::dispatch`, but with one version for all x86 processors that lack AVX2. They
/// emulate each fused multiply-add, which is slow to run and to compile.
#[doc(hidden)]
#[macro_export]
macro_rules! vectorize {
    ($level:expr, $simd:ident => $work:expr) => {{
        let level: fearless_simd::Level = $level;
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!(level, $simd => $work);
        #[cfg(target_arch = "x86_64")]
        let result = if let Some($simd) = level.as_avx512().filter(|_| $crate::USES_AVX512) {
            fearless_simd::Simd::vectorize($simd, #[inline(always)] || $work)
        } else if let Some($simd) = level.as_avx2() {
            fearless_simd::Simd::vectorize($simd, #[inline(always)] || $work)
        } else {
            let $simd = level.as_sse2().expect("every x86-64 processor has SSE2");
            fearless_simd::Simd::vectorize($simd, #[inline(always)] || $work)
        };
        result
    }};
}

/// A multiply-add with one rounding on every processor.
#[doc(hidden)]
pub trait Fused<S: Simd>: SimdFloat<S> {
    /// `self × factor + addend`. Where that is emulated, it is called and not inlined.
    #[inline(always)]
    fn fused(self, factor: impl SimdInto<Self, S>, addend: impl SimdInto<Self, S>) -> Self {
        #[inline(never)]
        fn emulated<S: Simd, V: SimdFloat<S>>(a: V, b: V, c: V) -> V {
            a.mul_add_precise(b, c)
        }
        let (factor, addend) = (factor.simd_into(self.token()), addend.simd_into(self.token()));
        if const { cfg!(target_arch = "x86_64") && S::u8s::LEN == 16 } {
            emulated(self, factor, addend)
        } else {
            self.mul_add_precise(factor, addend)
        }
    }
}

impl<S: Simd, V: SimdFloat<S>> Fused<S> for V {}

/// Asks for the cache line at `address`, which need not be that of anything.
#[doc(hidden)]
#[allow(unsafe_code, unused_variables)]
#[inline(always)]
pub fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it is a hint that cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address));
    }
}
