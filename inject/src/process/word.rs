//! A floating-point value as its bits.

use bytemuck::{Pod, cast};
use ndarray::{ArrayViewD, Zip};
use num_traits::Float;

/// `f32` or `f64`.
pub trait Word: Float + Pod {
    /// The number of its bits.
    const WIDTH: u32 = 8 * size_of::<Self>() as u32;

    /// The value with one bit inverted. Bit 0 is the lowest of the significand.
    #[must_use]
    fn flipped(self, bit: u32) -> Self {
        from_bits(to_bits(self) ^ 1 << bit)
    }
}

impl<W: Float + Pod> Word for W {}

pub(super) fn to_bits<W: Word>(value: W) -> u64 {
    if W::WIDTH == 32 { cast::<W, u32>(value).into() } else { cast(value) }
}

/// Bits beyond the width are dropped.
pub(super) fn from_bits<W: Word>(bits: u64) -> W {
    if W::WIDTH == 32 { cast(bits as u32) } else { cast(bits) }
}

/// `f64::MAX` if either is infinite or not a number, since `min` passes over a NaN.
pub(super) fn difference<W: Word>(a: W, b: W, scale: f64) -> f64 {
    let [a, b] = [a, b].map(|value| value.to_f64().unwrap_or(f64::NAN));
    ((a - b).abs() / scale.max(f64::MIN_POSITIVE)).min(f64::MAX)
}

/// The largest difference between two arrays, relative to `scale`. It is `f64::MAX` if a value is
/// infinite or not a number.
///
/// # Panics
/// If their shapes differ.
pub fn distance<W: Word>(a: ArrayViewD<'_, W>, b: ArrayViewD<'_, W>, scale: f64) -> f64 {
    Zip::from(a).and(b).fold(0.0, |largest, &a, &b| difference(a, b, scale).max(largest))
}
