//! Polynomials with coefficients modulo 2⁶⁴, the ring in which addresses are computed.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::{Add, Mul};

/// A value that is not taken apart. Inputs are numbered as they are met, so builds are reproducible.
pub type Input = usize;

/// Each term is a product of inputs, in ascending order, and has a coefficient that is not zero.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Polynomial(BTreeMap<Vec<Input>, i64>);

impl Polynomial {
    pub fn term(mut factors: Vec<Input>, coefficient: i64) -> Self {
        factors.sort_unstable();
        Self((coefficient != 0).then_some((factors, coefficient)).into_iter().collect())
    }

    pub fn constant(number: i64) -> Self {
        Self::term(Vec::new(), number)
    }

    pub fn terms(&self) -> impl ExactSizeIterator<Item = (&[Input], i64)> {
        self.0.iter().map(|(factors, &coefficient)| (&factors[..], coefficient))
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.0.keys().flatten().copied()
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub fn constant_term(&self) -> i64 {
        self.0.get(&[][..]).copied().unwrap_or(0)
    }

    /// The terms whose factors pass the test, and the others.
    pub fn split(self, mut test: impl FnMut(&[Input]) -> bool) -> (Self, Self) {
        let (passed, others) = self.0.into_iter().partition(|(factors, _)| test(factors));
        (Self(passed), Self(others))
    }

    /// Takes out the largest power of two, up to `most`, that divides every coefficient.
    pub fn factor_out(mut self, most: i64) -> (Self, i64) {
        let shift = self.0.values().fold(most, |bits, each| bits | each).trailing_zeros();
        self.0.values_mut().for_each(|coefficient| *coefficient >>= shift);
        (self, 1 << shift)
    }
}

impl Add for Polynomial {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        for (factors, coefficient) in other.0 {
            let sum = self.0.remove(&factors).unwrap_or(0).wrapping_add(coefficient);
            self.0.extend(Self::term(factors, sum).0);
        }
        self
    }
}

impl Sum for Polynomial {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

impl Mul for Polynomial {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let pairs = self.terms().flat_map(|left| other.terms().map(move |right| (left, right)));
        pairs.map(|((x, a), (y, b))| Self::term([x, y].concat(), a.wrapping_mul(b))).sum()
    }
}

impl Add<i64> for Polynomial {
    type Output = Self;

    fn add(self, number: i64) -> Self {
        self + Self::constant(number)
    }
}

impl Mul<i64> for Polynomial {
    type Output = Self;

    fn mul(self, number: i64) -> Self {
        self * Self::constant(number)
    }
}
