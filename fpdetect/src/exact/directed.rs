//! Multiple-precision numbers whose every operation rounds the same way.

use std::ops::{Add, Mul, Range};

use ndarray::{Array3, Zip};
use rug::Float;
use rug::float::Round;
use stencils::Operator;
use stencils::oracle::{self, Scalar};

use crate::bound::Bound;

/// Enough that an enclosure is some 2⁻⁷⁰ as wide as the rounding that it judges.
const DIGITS: u32 = 128;

/// A number that rounds up or else down. It neither overflows nor underflows.
#[derive(Clone, Debug)]
pub(crate) struct Directed<const UP: bool>(pub Float);

pub(crate) type Above = Directed<true>;
type Below = Directed<false>;

impl<const UP: bool> Directed<UP> {
    const ROUND: Round = if UP { Round::Up } else { Round::Down };
}

impl<const UP: bool> From<f64> for Directed<UP> {
    fn from(value: f64) -> Self {
        Self(Float::with_val(DIGITS, value))
    }
}

impl<const UP: bool> Scalar for Directed<UP> {
    fn constant(value: f64) -> Self {
        value.into()
    }

    fn plus_product(self, a: &Self, b: &Self) -> Self {
        // Most of a table is zero for most of its steps.
        if b.0.is_zero() {
            return self;
        }
        Self(Float::with_val_round(DIGITS, a.0.mul_add_ref(&b.0, &self.0), Self::ROUND).0)
    }
}

impl Add for Above {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(Float::with_val_round(DIGITS, &self.0 + &other.0, Self::ROUND).0)
    }
}

impl Mul for Above {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self(Float::with_val_round(DIGITS, &self.0 * &other.0, Self::ROUND).0)
    }
}

impl Bound for Above {
    fn ceiling(&self) -> f64 {
        self.0.to_f64_round(Round::Up)
    }
}

/// Two numbers between which an exact one lies.
#[derive(Clone, Debug)]
pub(crate) struct Enclosure {
    low: Float,
    high: Float,
}

impl Enclosure {
    /// Encloses what `steps` make of `state`. No weight of `operator` may be negative: only then
    /// does rounding every operation one way move every result that way.
    pub fn advance(
        operator: &Operator,
        state: &[Array3<f64>],
        steps: Range<u64>,
    ) -> Vec<Array3<Self>> {
        let (lows, highs) = rayon::join(
            || advanced::<Below>(operator, state, steps.clone()),
            || advanced::<Above>(operator, state, steps.clone()),
        );
        let enclose = |low: &Below, high: &Above| Self { low: low.0.clone(), high: high.0.clone() };
        lows.iter()
            .zip(&highs)
            .map(|(low, high)| Zip::from(low).and(high).map_collect(enclose))
            .collect()
    }

    /// The largest `f64` that is not above the exact number.
    pub fn floor(&self) -> f64 {
        self.low.to_f64_round(Round::Down)
    }

    /// A bound on the distance from `value` to the exact number.
    pub fn distance(&self, value: f64) -> f64 {
        if value.is_nan() {
            return f64::INFINITY;
        }
        let under = Float::with_val_round(DIGITS, &self.high - value, Round::Up).0;
        let over = Float::with_val_round(DIGITS, value - &self.low, Round::Up).0;
        under.max(&over).to_f64_round(Round::Up)
    }
}

fn advanced<N: Scalar>(
    operator: &Operator,
    state: &[Array3<f64>],
    steps: Range<u64>,
) -> Vec<Array3<N>> {
    let mut state = state.iter().map(|array| array.mapv(N::constant)).collect();
    oracle::advance(operator, &mut state, &[], steps);
    state
}
