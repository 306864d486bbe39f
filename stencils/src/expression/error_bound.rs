//! A running error analysis of a function of the cell or of the step.
//!
//! [`Field::roundings`](crate::Field::roundings) allows a formula with `k` roundings the error
//! `γₖ|value|`, once for our evaluation and once for that of a user's loop. That is too little where
//! a sum cancels or a function amplifies the rounding of its argument: `sin(w*dt*n)` errs by about
//! `u·w·dt·n`. So each node gets a bound `e` on the distance of any evaluation from its exact value:
//!
//! ```text
//! sum of N terms          e = Σ eᵢ + γ(N − 1) Σ|termᵢ|
//! product of N factors    e = Σ eᵢ Πⱼ≠ᵢ|factorⱼ| + γ(N − 1) |product| + underflow
//! function f of x         e = eₓ max|f′| + γ(4) |f| + underflow
//! ```
//!
//! Each magnitude, and `max|f′|`, is taken over all values within `2e` of our own evaluation, which
//! include the exact value and every other evaluation. Sums and products may be evaluated in any
//! order, and a product may be distributed over one of its sums. The *magnitude* of the formula is
//! the least `M ≥ |value|` with `2e ≤ (2γₖ + tolerance) M`. The analysis itself rounds to nearest,
//! and each node's bound is multiplied by [`SLACK`] to cover that.

use rayon::prelude::*;

use super::lower::forming;
use super::tree::Function;
use super::weight::{LIBRARY_ROUNDINGS, SLACK, Weight};
use super::{Expr, Node, Operands};
use crate::{Grid, Precision, Real, Shape};

/// The arithmetic in which a loop evaluates a formula.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accuracy {
    /// The lowest precision of any operation.
    pub precision: Precision,
    /// The relative error that the loop's constants may have, except for integers.
    pub tolerance: f64,
}

impl Accuracy {
    fn get_unit_roundoff(self) -> f64 {
        match self.precision {
            Precision::F32 => f64::from(f32::EPSILON) / 2.0,
            Precision::F64 => f64::EPSILON / 2.0,
        }
    }

    /// The smallest normal number, which bounds the loss in one underflow.
    fn get_underflow_loss(self) -> f64 {
        match self.precision {
            Precision::F32 => f32::MIN_POSITIVE.into(),
            Precision::F64 => f64::MIN_POSITIVE,
        }
    }

    /// `γₖ = ku / (1 − ku)`, for `k = rounding_count`.
    fn compute_gamma(self, rounding_count: f64) -> f64 {
        let ku = rounding_count * self.get_unit_roundoff();
        ku / (1.0 - ku)
    }
}

impl Expr {
    /// Computes the excess `M − |value|` of a function of the step.
    pub fn compute_excess_at(&self, step: u64, accuracy: Accuracy) -> f64 {
        let operands = &Operands::<f64>::new();
        ErrorAnalysis { accuracy, cell: [0; 3], step, operands }.compute_excess(self, forming(self))
    }

    /// Computes the excess `M − |value|` of a function of the cell, on every cell of `shape`.
    pub fn compute_excesses<T: Real>(
        &self,
        shape: Shape,
        operands: &Operands<'_, T>,
        accuracy: Accuracy,
    ) -> Grid<T> {
        let rounding_count = forming(self);
        let mut excesses = Grid::zeros(shape);
        excesses.par_iter_mut().enumerate().for_each(|(index, excess)| {
            let analysis = ErrorAnalysis { accuracy, cell: shape.cell(index), step: 0, operands };
            *excess = T::nearest(analysis.compute_excess(self, rounding_count));
        });
        excesses
    }
}

/// Our evaluation of a node, and the bound on the error of any evaluation.
#[derive(Clone, Copy, Debug)]
struct Estimate {
    value: f64,
    error: f64,
    /// The sum of the terms' magnitudes once the node is distributed over one sum.
    term_total: f64,
}

impl Estimate {
    fn new(value: f64, error: f64) -> Self {
        Self { value, error: error * SLACK, term_total: value.abs() + 2.0 * error }
    }

    /// The largest distance of any evaluation, or of the exact value, from `value`.
    fn get_radius(self) -> f64 {
        2.0 * self.error
    }

    fn get_max_magnitude(self) -> f64 {
        self.value.abs() + self.get_radius()
    }

    fn get_min_magnitude(self) -> f64 {
        (self.value.abs() - self.get_radius()).max(0.0)
    }

    fn is_exact_integer(self) -> bool {
        self.error == 0.0 && self.value.fract() == 0.0
    }
}

/// The analysis of formulas at one cell and step.
struct ErrorAnalysis<'a, 'v, T> {
    accuracy: Accuracy,
    cell: [usize; 3],
    step: u64,
    operands: &'a Operands<'v, T>,
}

impl<T: Real> ErrorAnalysis<'_, '_, T> {
    /// `M − |value|` for `expr`, whose count of roundings is `rounding_count`.
    ///
    /// At a pole it is unbounded. The result is then a finite value above any meaningful scale, so
    /// that the bounds that are computed from it are not NaN.
    fn compute_excess(&self, expr: &Expr, rounding_count: f64) -> f64 {
        let Estimate { value, error, .. } = self.estimate_node(expr);
        let allowance =
            2.0 * self.accuracy.compute_gamma(rounding_count.max(1.0)) + self.accuracy.tolerance;
        let unbounded = self.accuracy.get_underflow_loss().powf(-0.75);
        (2.0 * error / allowance * SLACK - value.abs()).min(unbounded).max(0.0)
    }

    fn estimate_node(&self, expr: &Expr) -> Estimate {
        match &expr.node {
            Node::Number(value) => self.estimate_constant(*value),
            Node::Step => self.estimate_constant(self.step as f64),
            Node::Index(axis) => self.estimate_constant(self.cell[*axis] as f64),
            Node::Array(name, offset) => {
                Estimate::new(self.operands[name.as_str()].read_cell(self.cell, *offset), 0.0)
            }
            Node::State(..) => unreachable!("reads of the state become taps"),
            Node::Sum(terms) => self.estimate_sum(terms),
            Node::Product(factors) => self.estimate_product(factors),
            Node::Power(pair) => self.estimate_power(&pair[0], &pair[1]),
            Node::Call(Function::Floor, argument) if self.is_integer_division(argument) => {
                Estimate::new(self.estimate_node(argument).value.floor(), 0.0)
            }
            Node::Call(function, argument) => {
                self.apply_function(*function, self.estimate_node(argument))
            }
            Node::Extreme { largest, of } => {
                let operands = of.iter().map(|operand| self.estimate_node(operand));
                operands.reduce(|a, b| select_extreme(a, b, *largest)).expect("an operand")
            }
        }
    }

    fn estimate_constant(&self, value: f64) -> Estimate {
        let is_integer = value.fract() == 0.0;
        if is_integer && self.is_in_integer_range(value) {
            return Estimate::new(value, 0.0);
        }
        let rounding = Weight::exact(value).roundings * self.accuracy.get_unit_roundoff();
        Estimate::new(value, (rounding + self.accuracy.tolerance) * value.abs())
    }

    /// Whether every integer up to `|value|` is representable.
    fn is_in_integer_range(&self, value: f64) -> bool {
        value.abs() * self.accuracy.get_unit_roundoff() < 1.0
    }

    /// Whether `expr` divides one exact integer by another. Its floor is then the same in integer
    /// division and in correctly rounded division.
    fn is_integer_division(&self, expr: &Expr) -> bool {
        matches!(&expr.node, Node::Product(factors)
            if matches!(&factors[..], [numerator @ .., (true, divisor)]
                if self.estimate_product(numerator).is_exact_integer()
                    && self.estimate_node(divisor).is_exact_integer()))
    }

    fn estimate_sum(&self, terms: &[(bool, Expr)]) -> Estimate {
        let mut sum = Estimate::new(0.0, 0.0);
        let mut has_only_integers = true;
        for (is_subtracted, term) in terms {
            let term = self.estimate_node(term);
            sum.value += if *is_subtracted { -term.value } else { term.value };
            sum.error += term.error;
            sum.term_total += term.term_total;
            has_only_integers &= term.is_exact_integer();
        }
        if !(has_only_integers && self.is_in_integer_range(sum.term_total)) {
            let gamma = self.accuracy.compute_gamma(terms.len() as f64 - 1.0);
            sum.error = (sum.error + gamma * sum.term_total) * SLACK;
        }
        sum
    }

    fn estimate_product(&self, factors: &[(bool, Expr)]) -> Estimate {
        self.multiply_factors(factors.iter().map(|(divides, factor)| {
            let factor = self.estimate_node(factor);
            if *divides { self.invert_factor(factor) } else { factor }
        }))
    }

    fn multiply_factors(&self, factors: impl Iterator<Item = Estimate>) -> Estimate {
        let mut product = Estimate::new(1.0, 0.0);
        let mut has_only_integers = true;
        let mut multiplication_count = -1.0_f64;
        // In any order, the factors that follow an underflow amplify its loss by at most this.
        let mut amplification = 1.0;
        for factor in factors {
            let [left, right] = [product, factor].map(Estimate::get_max_magnitude);
            product = Estimate {
                value: product.value * factor.value,
                error: (product.error * right + factor.error * left) * SLACK,
                term_total: (product.term_total * right).max(factor.term_total * left),
            };
            has_only_integers &= factor.is_exact_integer();
            multiplication_count += 1.0;
            amplification *= right.max(1.0);
        }
        if !(has_only_integers && self.is_in_integer_range(product.term_total)) {
            let rounding = self.accuracy.compute_gamma(multiplication_count) * product.term_total;
            let underflow = multiplication_count * self.accuracy.get_underflow_loss();
            product.error = (product.error + rounding + underflow * amplification) * SLACK;
        }
        product
    }

    fn invert_factor(&self, x: Estimate) -> Estimate {
        let least = x.get_min_magnitude();
        self.round_result(x.value.recip(), x.error / least / least, 1.0)
    }

    fn estimate_power(&self, base: &Expr, exponent: &Expr) -> Estimate {
        let [x, y] = [base, exponent].map(|operand| self.estimate_node(operand));
        if y.is_exact_integer() && y.value.abs() <= 1024.0 {
            let power = self.multiply_factors(std::iter::repeat_n(x, y.value.abs() as usize));
            let power = Estimate { term_total: power.get_max_magnitude(), ..power };
            return if y.value < 0.0 { self.invert_factor(power) } else { power };
        }
        let value = x.value.powf(y.value);
        if x.get_min_magnitude() == 0.0 && y.value > y.get_radius() {
            // Every evaluation lies between 0 and the largest power of the largest base.
            let [low, high] = [y.value - y.get_radius(), y.value + y.get_radius()]
                .map(|exponent| x.get_max_magnitude().powf(exponent));
            return self.round_result(value, low.max(high), LIBRARY_ROUNDINGS);
        }
        // A call of `pow` is no less accurate than exp(y log |x|), and no more sensitive.
        let logarithm = self.apply_function(Function::Log, Estimate { value: x.value.abs(), ..x });
        let argument = self.multiply_factors([y, logarithm].into_iter());
        Estimate::new(value, self.apply_function(Function::Exp, argument).error)
    }

    fn apply_function(&self, function: Function, x: Estimate) -> Estimate {
        let Estimate { value, error, .. } = x;
        let radius = x.get_radius();
        let change = match function {
            _ if error == 0.0 => 0.0,
            Function::Sin | Function::Cos => error.min(2.0),
            Function::Tan => error / (value.cos().abs() - radius).max(0.0).powi(2),
            Function::Tanh => error / x.get_min_magnitude().cosh().powi(2),
            Function::Exp => error * (value + radius).next_up().exp(),
            Function::Log => error / x.get_min_magnitude(),
            // |√a − √b| ≤ √|a − b| also holds at zero, where the slope is unbounded.
            Function::Sqrt => (0.5 * error / x.get_min_magnitude().sqrt()).min(error.sqrt()),
            Function::Abs => error,
            Function::Floor => (value + radius).floor() - (value - radius).floor(),
        };
        let result = function.apply(value);
        match function {
            Function::Abs | Function::Floor => Estimate::new(result, change),
            _ => self.round_result(result, change, LIBRARY_ROUNDINGS),
        }
    }

    /// The `value` of an operation that rounds `rounding_count` times, and that the error of its
    /// operand moves by up to `change`.
    fn round_result(&self, value: f64, change: f64, rounding_count: f64) -> Estimate {
        let rounding = self.accuracy.compute_gamma(rounding_count) * (value.abs() + 2.0 * change);
        Estimate::new(value, change + rounding + self.accuracy.get_underflow_loss())
    }
}

/// The larger or the smaller operand. The other one's error counts only if some evaluation selects it.
fn select_extreme(a: Estimate, b: Estimate, is_largest: bool) -> Estimate {
    let selected = if (a.value > b.value) == is_largest { a } else { b };
    if (a.value - b.value).abs() > a.get_radius() + b.get_radius() {
        selected
    } else {
        Estimate::new(selected.value, a.error.max(b.error))
    }
}

/// Whether `expr` is within `γₖ|value|` for all inputs, by its form alone: it has no sum that can
/// cancel a rounded term, and no function of a rounded argument.
pub(super) fn is_well_conditioned(expr: &Expr) -> bool {
    let is_exact = |operand: &Expr| forming(operand) == 0.0;
    match &expr.node {
        Node::Sum(terms) => terms.len() <= 2 && terms.iter().all(|(_, term)| is_exact(term)),
        Node::Power(pair) => {
            let is_integer = matches!(pair[1].node, Node::Number(power) if power.fract() == 0.0);
            is_integer && is_well_conditioned(&pair[0])
        }
        Node::Call(Function::Abs | Function::Sqrt, argument) => is_well_conditioned(argument),
        Node::Call(_, argument) => is_exact(argument),
        node => node.operands().into_iter().all(is_well_conditioned),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stencil;

    fn compute_excess(series: &str, step: u64) -> f64 {
        let stencil = Stencil::parse(&format!("u + {series}")).unwrap();
        let accuracy = Accuracy { precision: Precision::F64, tolerance: 0.0 };
        stencil.series[0].compute_excess(step, accuracy)
    }

    #[test]
    fn excess_of_a_sine_is_of_the_order_of_its_argument() {
        let excess = compute_excess("sin(0.3*n)", 1_000_000);
        assert!((3e4..3e5).contains(&excess), "{excess}");
    }

    #[test]
    fn series_that_no_rounding_can_move_has_no_excess() {
        for series in
            ["floor(n/100)", "min(0.01*n, 1)", "tanh(0.1*n)", "(n - 99999)", "1/(1 + 0.3*n)"]
        {
            let excess = compute_excess(series, 100_000);
            assert!(excess < 1e-12, "{series}: {excess}");
        }
    }

    #[test]
    fn excess_at_a_pole_is_large_and_finite() {
        let excess = compute_excess("1/(0.1*n - 0.3)", 3);
        assert!(excess.is_finite() && excess > 1e100, "{excess}");
    }
}
