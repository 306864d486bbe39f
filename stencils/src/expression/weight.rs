//! Constants that know how much rounding can change them.
//!
//! Multiplied out, an update is a sum of N products tᵢ. In any order of summation, factored or not,
//! a product passes through at most N − 1 additions and through its own dᵢ roundings: one for each
//! multiplication, reciprocal, and constant that `f32` cannot hold. Each is a factor (1 + δ)^±1 with
//! |δ| ≤ u, and k of those are within γₖ of 1. So the result is within γₖ Σ|tᵢ| of the exact one,
//! with k = N − 1 + max dᵢ. Fusing only removes roundings.
//!
//! A function f does not multiply out. If its argument is within γⱼM of x, and |f′| ≤ L that near
//! to x, then its value is within γⱼLM of f(x). So it counts as one product of magnitude
//! max(|f(x)|, LM), with j roundings and its own. For f = 1/x, LM is |f| times the condition number.
//!
//! Magnitudes and errors are rounded up. Underflow is left to the caller's bound.

use super::tree::Function;

const F64_ROUNDOFF: f64 = f64::EPSILON / 2.0;
const F32_ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;
/// A library function is taken to be within 2 ulp, which is at most 4u.
pub(super) const LIBRARY_ROUNDINGS: f64 = 4.0;
/// Covers the few roundings in a slope or an error, for which `next_up` would be tedious.
pub(super) const SLACK: f64 = 1.0 + 32.0 * f64::EPSILON;

/// A sum of products of constants. The counts are floats so that they cannot overflow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Weight {
    pub value: f64,
    /// Σ|tᵢ|, or infinity where rounding can change the value without bound.
    pub magnitude: f64,
    /// N.
    pub products: f64,
    /// max dᵢ.
    pub roundings: f64,
    /// How far our own arithmetic has taken `value` from the exact one, at most.
    error: f64,
}

impl Weight {
    pub fn exact(value: f64) -> Self {
        let roundings = f64::from(f64::from(value as f32) != value);
        Self { value, magnitude: value.abs(), products: 1.0, roundings, error: 0.0 }
    }

    /// Whether this is plus or minus a power of two, which multiplies without rounding.
    pub fn is_power_of_two(&self) -> bool {
        let no_fraction = self.value.to_bits() << 12 == 0;
        no_fraction
            && self.products == 1.0
            && self.magnitude == self.value.abs()
            && self.error == 0.0
            && self.roundings == 0.0
    }

    /// Whether the magnitude and the error are both known. A NaN would drop out of every maximum.
    pub fn is_bounded(&self) -> bool {
        self.magnitude.is_finite() && self.error.is_finite()
    }

    /// The roundings that cover the difference between `value` and the exact weight.
    pub fn own_roundings(&self) -> f64 {
        if self.error == 0.0 {
            0.0
        } else {
            (self.error / self.magnitude / F64_ROUNDOFF * SLACK).ceil()
        }
    }

    pub fn negated(self) -> Self {
        Self { value: -self.value, ..self }
    }

    pub fn plus(self, other: Self) -> Self {
        let (value, residual) = two_sum(self.value, other.value);
        Self {
            value,
            magnitude: upper(two_sum(self.magnitude, other.magnitude)),
            products: self.products + other.products,
            roundings: self.roundings.max(other.roundings),
            error: (self.error + other.error + residual.abs()) * SLACK,
        }
    }

    pub fn times(self, other: Self) -> Self {
        let (value, residual) = two_product(self.value, other.value);
        let inherited =
            self.error * (other.value.abs() + other.error) + other.error * self.value.abs();
        let rounds = !self.is_power_of_two() && !other.is_power_of_two();
        Self {
            value,
            magnitude: upper(two_product(self.magnitude, other.magnitude)),
            products: self.products * other.products,
            roundings: self.roundings + other.roundings + f64::from(rounds),
            error: (inherited + residual.abs()) * SLACK,
        }
    }

    /// A division counts as this and a multiplication, which is how folding carries it out.
    pub fn reciprocal(self) -> Self {
        if self.is_power_of_two() {
            return Self::exact(self.value.recip());
        }
        // |1/y − 1/x| = |y − x| / |xy|, taken in two steps because xy may overflow.
        let nearest_to_zero = (self.value.abs() - self.radius()).max(0.0);
        let value = self.value.recip();
        self.through(value, |change| change / nearest_to_zero * value.abs(), 1.0)
    }

    pub fn power(self, exponent: Self) -> Self {
        let whole = exponent.value.fract() == 0.0 && exponent.radius() == 0.0;
        if whole && exponent.value.abs() <= 1024.0 {
            let count = exponent.value.abs() as usize;
            let product = (0..count).fold(Self::exact(1.0), |product, _| product.times(self));
            return if exponent.value < 0.0 { product.reciprocal() } else { product };
        }
        // A call of `pow` is no less accurate than exp(y log |x|), and no more sensitive.
        let bound =
            self.call(Function::Abs).call(Function::Log).times(exponent).call(Function::Exp);
        match self.value.powf(exponent.value) {
            value if self.magnitude == 0.0 => Self::exact(value),
            value => Self { value, magnitude: bound.magnitude.max(value.abs()), ..bound },
        }
    }

    pub fn call(self, function: Function) -> Self {
        let (x, radius) = (self.value, self.radius());
        let (slope, roundings) = match function {
            Function::Sin | Function::Cos | Function::Tanh => (1.0, LIBRARY_ROUNDINGS),
            Function::Tan => ((x.cos().abs() - radius).max(0.0).powi(-2), LIBRARY_ROUNDINGS),
            // Far below zero, the product would be 0 × ∞.
            Function::Exp if x.exp() == 0.0 => ((x + radius).next_up().exp(), LIBRARY_ROUNDINGS),
            Function::Exp => (x.exp() * radius.exp(), LIBRARY_ROUNDINGS),
            Function::Log => ((x - radius).max(0.0).recip(), LIBRARY_ROUNDINGS),
            Function::Sqrt => (0.5 / (x - radius).max(0.0).sqrt(), 1.0),
            Function::Abs => (1.0, 0.0),
            Function::Floor if (x - radius).floor() == (x + radius).floor() => (0.0, 0.0),
            Function::Floor => (f64::INFINITY, 0.0),
        };
        self.through(function.apply(x), |change| slope * change, roundings)
    }

    /// The larger or the smaller of two, which moves no more than either does.
    pub fn extreme(self, other: Self, largest: bool) -> Self {
        Self {
            value: if (self.value > other.value) == largest { self.value } else { other.value },
            magnitude: self.magnitude.max(other.magnitude),
            products: 1.0,
            roundings: self.count().max(other.count()),
            error: self.error.max(other.error),
        }
    }

    /// The `value` of a function, of which `response` turns a change in the argument into a bound.
    fn through(self, value: f64, response: impl Fn(f64) -> f64, roundings: f64) -> Self {
        let exact = self.radius() == 0.0;
        let respond = |change| if exact { 0.0 } else { response(change) * SLACK };
        Self {
            value,
            magnitude: respond(self.magnitude).max(value.abs() * SLACK),
            products: 1.0,
            roundings: self.count() + roundings,
            error: respond(self.error) + roundings * F64_ROUNDOFF * value.abs(),
        }
    }

    /// k, for the constant on its own.
    fn count(&self) -> f64 {
        self.products - 1.0 + self.roundings
    }

    /// How far from `value` any evaluation can land, in `f32` or better.
    fn radius(&self) -> f64 {
        let ku = self.count() * F32_ROUNDOFF;
        (ku / (1.0 - ku).max(0.0) * self.magnitude + self.error) * SLACK
    }
}

/// The rounded sum, and exactly what rounding dropped.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let part = sum - a;
    (sum, (a - (sum - part)) + (b - part))
}

/// The rounded product, and exactly what rounding dropped.
fn two_product(a: f64, b: f64) -> (f64, f64) {
    (a * b, a.mul_add(b, -(a * b)))
}

fn upper((rounded, dropped): (f64, f64)) -> f64 {
    if dropped > 0.0 { rounded.next_up() } else { rounded }
}
