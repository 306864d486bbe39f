//! Arithmetic on upper bounds, in which every operation rounds up.

use std::ops::{Add, Mul};

use stencils::Precision;

/// A number that is not negative, and whose sums and products are at least the exact ones.
pub trait Bound: Clone + From<f64> + Add<Output = Self> + Mul<Output = Self> {
    /// The least `f64` that is not below this number.
    fn ceiling(&self) -> f64;

    /// The sum of `terms`.
    fn total(terms: impl IntoIterator<Item = Self>) -> Self {
        terms.into_iter().fold(0.0.into(), Add::add)
    }

    /// `max(1, self)ⁿ`: the most that `n` or fewer factors of `self` come to.
    fn growth(&self, n: u64) -> Self {
        let factor = if self.ceiling() > 1.0 { self.clone() } else { 1.0.into() };
        (0..n).fold(1.0.into(), |power, _| power * factor.clone())
    }

    /// `ku(1 + 2ku)`, which bounds `γₖ = ku / (1 − ku)` while `ku ≤ ½`: the relative error that
    /// `k` roundings to `precision` can build up.
    fn gamma(k: u64, precision: Precision) -> Self {
        let ku = Self::from(k as f64 * unit_roundoff(precision));
        ku.clone() * (Self::from(1.0) + Self::from(2.0) * ku)
    }
}

/// An `f64` bound. Each result goes to the next number up, since it was rounded to the nearest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Up(pub f64);

impl Bound for Up {
    fn ceiling(&self) -> f64 {
        self.0
    }
}

impl From<f64> for Up {
    fn from(value: f64) -> Self {
        Self(value)
    }
}

impl Add for Up {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        let sum = self.0 + other.0;
        Self(if self.0 == 0.0 || other.0 == 0.0 { sum } else { sum.next_up() })
    }
}

impl Mul for Up {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        let product = self.0 * other.0;
        Self(if self.0 == 0.0 || other.0 == 0.0 { product } else { product.next_up() })
    }
}

/// `2ⁿ`, exactly.
pub(crate) fn power_of_two(n: i32) -> f64 {
    2.0_f64.powi(n)
}

/// The `n` with `2ⁿ ≤ value < 2ⁿ⁺¹`. Zero and subnormal numbers count as −1023.
pub(crate) fn binade(value: f64) -> i32 {
    (value.abs().to_bits() >> 52) as i32 - 1023
}

/// The largest `b` with `size < 2⁻ᵇ`.
pub(crate) fn bits_above(size: f64) -> i32 {
    -binade(size) - 1
}

/// The bits of a significand, and the binade of the smallest normal number.
fn format(precision: Precision) -> (i32, i32) {
    match precision {
        Precision::F32 => (24, -126),
        Precision::F64 => (53, -1022),
    }
}

/// The largest relative error of one rounding.
pub(crate) fn unit_roundoff(precision: Precision) -> f64 {
    power_of_two(-format(precision).0)
}

/// The most that one underflow may add to an update, whether subnormals are kept or flushed.
///
/// The loss itself is below the smallest normal number. Later factors may amplify it by `1/√u`.
pub(crate) fn underflow_error(precision: Precision) -> f64 {
    power_of_two(format(precision).1) * get_default_amplification(precision)
}

/// The amplification `1/√u` that [`underflow_error`] includes, for factors in any order.
pub(crate) fn get_default_amplification(precision: Precision) -> f64 {
    power_of_two(format(precision).0 / 2)
}

/// The smallest scale to which the guarantee refers: a power of two at which an `underflow` in each
/// update costs less than a quarter of a rounding.
pub(crate) fn underflow_floor(underflow: Up, precision: Precision) -> f64 {
    power_of_two(binade(underflow.0 / unit_roundoff(precision)) + 3)
}

/// The magnitude from which an intermediate result of an update may overflow.
pub(crate) fn overflow_limit(precision: Precision) -> f64 {
    match precision {
        Precision::F32 => power_of_two(128 - 16),
        Precision::F64 => get_max_value(precision),
    }
}

/// The largest magnitude that the guard can check. Its sums are in `f64`, and need 64 binades of
/// headroom for the cells of a grid and their weights.
pub(crate) fn get_max_value(precision: Precision) -> f64 {
    match precision {
        Precision::F32 => f32::MAX.into(),
        Precision::F64 => power_of_two(1024 - 64),
    }
}
