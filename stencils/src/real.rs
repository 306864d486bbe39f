//! The two floating-point types that a problem can be stepped in.

use std::fmt;

use fearless_simd::SimdFloatElement;

use crate::engine::Sweeping;

/// The name of a [`Real`] type, for choices made at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// IEEE 754 binary32.
    F32,
    /// IEEE 754 binary64.
    #[default]
    F64,
}

impl Precision {
    /// The size of one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "f{}", 8 * self.bytes())
    }
}

/// `f32` or `f64`.
pub trait Real:
    num_traits::Float + SimdFloatElement + Sweeping + bytemuck::Pod + Send + Sync
{
    /// Which of the two this is.
    const PRECISION: Precision;

    /// The value nearest to `value`.
    fn nearest(value: f64) -> Self;

    /// The same value as an `f64`.
    fn widen(self) -> f64;

    /// The larger of this magnitude and that of `value`. Unlike `max`, it keeps a NaN.
    #[must_use]
    fn louder(self, value: Self) -> Self;
}

impl Real for f32 {
    const PRECISION: Precision = Precision::F32;

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn widen(self) -> f64 {
        self.into()
    }

    #[inline(always)]
    fn louder(self, value: Self) -> Self {
        Self::from_bits(self.to_bits().max(value.abs().to_bits()))
    }
}

impl Real for f64 {
    const PRECISION: Precision = Precision::F64;

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn widen(self) -> f64 {
        self
    }

    #[inline(always)]
    fn louder(self, value: Self) -> Self {
        Self::from_bits(self.to_bits().max(value.abs().to_bits()))
    }
}
