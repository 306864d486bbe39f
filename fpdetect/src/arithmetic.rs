//! How far the code that does the stepping may stray from a stencil's weights.

use stencils::{Accuracy, Field, Precision, Tap};

use crate::bound::{Bound, get_default_amplification, underflow_error};
use crate::gains::most_emitters_on_a_cell;

/// What is known about the code that does the stepping.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    /// The engine of `stencils`: at most one rounding for each merged weight.
    Engine,
    /// Any way to evaluate the update, as written or multiplied out.
    Any {
        /// The relative error that the code's own constants may have in each term.
        tolerance: f64,
    },
}

impl Arithmetic {
    /// Returns the accuracy with which the code evaluates formulas of the cell and of the step, or
    /// `None` if it uses the same values as the guard.
    pub(crate) fn get_accuracy(self, precision: Precision) -> Option<Accuracy> {
        match self {
            Self::Engine => None,
            Self::Any { tolerance } => Some(Accuracy { precision, tolerance }),
        }
    }
}

/// The rounding of one field's update:
/// `|computed − Σ weight·value| ≤ Σ slack(tap)·|value| + underflow()`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rounding {
    arithmetic: Arithmetic,
    precision: Precision,
    /// The most roundings between a value that is read and the result.
    depth: u64,
    /// The most by which later factors amplify an underflow, in units of `1/√u`.
    amplification: f64,
    /// The number of operations, generously.
    operations: u64,
}

impl Rounding {
    pub fn new(field: &Field, arithmetic: Arithmetic, precision: Precision) -> Self {
        let taps = || field.taps();
        let depth = match arithmetic {
            Arithmetic::Any { .. } => u64::from(field.roundings),
            // A ghost cell's zero adds no rounding, so a redirected read still rounds only once.
            Arithmetic::Engine => {
                let coefficients = field.terms.iter().filter(|term| term.coefficient.is_some());
                let weight = u64::from(precision == Precision::F32)
                    + u64::from(taps().any(|tap| tap.series.is_some()));
                (taps().count() + coefficients.count()) as u64 + weight
            }
        };
        // An emitter's own product has up to four factors, and each on a cell is one more addition.
        let depth = match most_emitters_on_a_cell(field) as u64 {
            0 => depth,
            emitters => depth + emitters + 4,
        };
        let magnitude: f64 = taps().map(|tap| tap.magnitude).sum();
        let amplification = match arithmetic {
            Arithmetic::Engine => magnitude,
            Arithmetic::Any { .. } => {
                magnitude.max(field.underflow_amplification / get_default_amplification(precision))
            }
        };
        Self { arithmetic, precision, depth, amplification, operations: 3 * (depth + 1) }
    }

    /// The error of a term, relative to its [magnitude](Self::magnitude).
    pub fn relative<N: Bound>(&self) -> N {
        let gamma = N::gamma(self.depth, self.precision);
        match self.arithmetic {
            Arithmetic::Engine => gamma,
            Arithmetic::Any { tolerance } => {
                gamma.clone() + (gamma + 1.0.into()) * tolerance.into()
            }
        }
    }

    /// The size of the terms behind `tap`, as this arithmetic meets them.
    pub fn magnitude(&self, tap: &Tap) -> f64 {
        match self.arithmetic {
            Arithmetic::Engine => tap.weight.abs(),
            Arithmetic::Any { .. } => tap.magnitude,
        }
    }

    /// The most by which the weight that `tap` effectively gets may differ from its own.
    pub fn slack<N: Bound>(&self, tap: &Tap) -> N {
        self.relative::<N>() * self.magnitude(tap).into()
    }

    /// The most that underflows add to one update: a flushed result or operand in each operation.
    ///
    /// Each loses less than the smallest normal number `λ`. In term `i`, at most `operations` such
    /// losses are each amplified by at most `Aᵢ`, so the total is below `λ · operations · Σ Aᵢ`.
    /// `Σ Aᵢ` is the larger of [`Field::underflow_amplification`], for the written order, and
    /// `(1 + Σ magnitude)/√u`, for any other. Coefficient arrays are left to the caller.
    pub fn underflow<N: Bound>(&self) -> N {
        let each =
            N::from(underflow_error(self.precision)) * (N::from(1.0) + self.amplification.into());
        each * (self.operations as f64).into()
    }
}
