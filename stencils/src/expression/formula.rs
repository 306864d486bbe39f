//! Arrays that are formed from a user's own.

use itertools::Itertools;
use ndarray::ArrayView3;

use super::error_bound::is_well_conditioned;
use super::{Accuracy, Expr, Node, Operand};
use crate::{Boundaries, Grid, Real, Selection, Shape};

/// A function of the cell, such as `c^2`, that an array of [`Data`](crate::Data) holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    expr: Expr,
    /// If set, the values are not those of `expr`, but its [excess](Self::derive_excess).
    excess_accuracy: Option<Accuracy>,
}

impl Formula {
    pub(super) fn new(expr: Expr) -> Self {
        Self { expr, excess_accuracy: None }
    }

    /// Derives the formula of the *excess*: what must be added to the absolute value of this one
    /// for [`Field::roundings`](crate::Field::roundings) to cover its evaluation with `accuracy`.
    ///
    /// Returns `None` if the excess is zero for all inputs, as for a product of arrays.
    pub fn derive_excess(&self, accuracy: Accuracy) -> Option<Self> {
        let excess = || Self { expr: self.expr.clone(), excess_accuracy: Some(accuracy) };
        (!is_well_conditioned(&self.expr)).then(excess)
    }

    /// Splits a product into its factors, with the reciprocal of each divisor. Any other formula is
    /// its own single factor.
    pub fn split_factors(&self) -> Vec<Self> {
        let Node::Product(factors) = &self.expr.node else { return vec![self.clone()] };
        let products = factors.iter().map(|factor| Node::Product(vec![factor.clone()]));
        products.map(|node| Self::new(Expr::new(node, 0..0))).collect()
    }

    /// The names of the arrays that it reads.
    pub fn inputs(&self) -> Vec<&str> {
        self.expr.arrays().into_iter().unique().collect()
    }

    /// Its values, given an array for each of [`Self::inputs`]. Reads outside follow `boundaries`.
    ///
    /// # Panics
    /// If an array is missing.
    pub fn evaluate<T: Real>(
        &self,
        shape: Shape,
        inputs: &[ArrayView3<'_, T>],
        boundaries: Boundaries,
    ) -> Grid<T> {
        let named = self.inputs().into_iter().zip(inputs);
        let held = &Selection::all(shape);
        let operands =
            named.map(|(name, array)| (name, Operand { grid: array.view(), held, boundaries }));
        let operands = &operands.collect();
        match self.excess_accuracy {
            Some(accuracy) => self.expr.compute_excesses(shape, operands, accuracy),
            None => self.expr.values(held, operands),
        }
    }
}
