//! Evaluates an expression on a grid, one run of cells at a time.
//!
//! The tree is walked once per run, and whatever does not change along a row is computed once.

use std::collections::BTreeMap;

use ndarray::{ArrayView3, Axis};
use rayon::prelude::*;

use super::{Expr, Node};
use crate::{Boundaries, Grid, Image, Offset, Real, Selection};

/// The most cells in a run, which keeps the temporaries in cache.
const RUN: usize = 2048;

/// An array that an expression can read.
pub(crate) struct Operand<'a, T> {
    pub grid: ArrayView3<'a, T>,
    /// The cells that `grid` holds. A read of any other finds zero.
    pub held: &'a Selection,
    pub boundaries: Boundaries,
}

impl<T: Real> Operand<'_, T> {
    /// Returns the value that a read at `offset` from `cell` finds.
    pub fn read_cell(&self, cell: [usize; 3], offset: Offset) -> f64 {
        match [0, 1, 2].map(|axis| self.resolve_index(axis, cell[axis], offset[axis])) {
            [Some((plane, across)), Some((row, down)), Some((column, along))] => {
                across * down * along * self.grid[[plane, row, column]].widen()
            }
            _ => 0.0,
        }
    }

    /// Returns the index in `grid` and the sign of a read along `axis`, or `None` if it finds zero.
    fn resolve_index(&self, axis: usize, index: usize, offset: isize) -> Option<(usize, f64)> {
        let length = self.held.whole().lengths()[axis];
        let Image { index, is_negated } =
            self.boundaries[axis].resolve(index as isize + offset, length)?;
        Some((self.held.local_index(axis, index)?, if is_negated { -1.0 } else { 1.0 }))
    }
}

/// The arrays that an expression can read, by name.
pub(crate) type Operands<'a, T> = BTreeMap<&'a str, Operand<'a, T>>;

impl Expr {
    /// The value at `step` of an expression that reads neither cells nor fields.
    pub fn value(&self, step: u64) -> f64 {
        self.value_at::<f64>([0; 3], step, &Operands::new())
    }

    /// The value at one cell.
    pub fn value_at<T: Real>(
        &self,
        cell: [usize; 3],
        step: u64,
        operands: &Operands<'_, T>,
    ) -> f64 {
        match (Run { first: cell, length: 1, step, operands }).evaluate(self) {
            Values::Same(value) => value,
            Values::Each(values) => values[0],
        }
    }

    /// Evaluates the expression at the `cells`, in `f64`, and rounds once.
    pub fn values<T: Real>(&self, cells: &Selection, operands: &Operands<'_, T>) -> Grid<T> {
        let shape = cells.shape();
        let mut grid = Grid::zeros(shape);
        grid.par_chunks_mut(RUN).enumerate().for_each(|(chunk, mut rest)| {
            let mut cell = chunk * RUN;
            while !rest.is_empty() {
                let local = shape.cell(cell);
                let first = cells.global(local);
                let length = rest.len().min(cells.rest_of_run(2, local[2]).len());
                let (slots, later) = rest.split_at_mut(length);
                match (Run { first, length, step: 0, operands }).evaluate(self) {
                    Values::Same(value) => slots.fill(T::nearest(value)),
                    Values::Each(values) => {
                        slots.iter_mut().zip(values).for_each(|(slot, x)| *slot = T::nearest(x));
                    }
                }
                (cell, rest) = (cell + length, later);
            }
        });
        grid
    }
}

/// Consecutive cells of one row.
struct Run<'a, 'v, T> {
    first: [usize; 3],
    length: usize,
    step: u64,
    operands: &'a Operands<'v, T>,
}

impl<T: Real> Run<'_, '_, T> {
    fn evaluate(&self, expr: &Expr) -> Values {
        match &expr.node {
            Node::Number(value) => Values::Same(*value),
            Node::Step => Values::Same(self.step as f64),
            Node::Index(2) => Values::Each(self.columns().map(|column| column as f64).collect()),
            Node::Index(axis) => Values::Same(self.first[*axis] as f64),
            Node::Array(name, offset) => self.read(name, *offset),
            Node::State(..) => unreachable!("reads of the state become taps"),
            Node::Sum(terms) => terms.iter().fold(Values::Same(0.0), |sum, (minus, term)| {
                let term = self.evaluate(term);
                if *minus { sum.zip(term, |a, b| a - b) } else { sum.zip(term, |a, b| a + b) }
            }),
            Node::Product(factors) => {
                factors.iter().fold(Values::Same(1.0), |all, (over, factor)| {
                    let factor = self.evaluate(factor);
                    if *over {
                        all.zip(factor, |a, b| a / b)
                    } else {
                        all.zip(factor, |a, b| a * b)
                    }
                })
            }
            Node::Power(pair) => match pair.each_ref().map(|operand| self.evaluate(operand)) {
                [base, Values::Same(2.0)] => base.map(|x| x * x),
                [base, exponent] => base.zip(exponent, f64::powf),
            },
            Node::Call(function, argument) => self.evaluate(argument).map(|x| function.apply(x)),
            Node::Extreme { largest, of } => {
                // Unlike `f64::max`, this keeps a NaN, so that it is reported.
                let pick = |a: f64, b: f64| {
                    if a.is_nan() || (!b.is_nan() && (a > b) == *largest) { a } else { b }
                };
                let first = self.evaluate(&of[0]);
                of[1..].iter().fold(first, |best, next| best.zip(self.evaluate(next), pick))
            }
        }
    }

    fn read(&self, name: &str, offset: Offset) -> Values {
        let operand = self.operands.get(name).expect("the scope admits only known arrays");
        let find = |axis: usize, index: usize| operand.resolve_index(axis, index, offset[axis]);
        let (Some((plane, across)), Some((row, down))) =
            (find(0, self.first[0]), find(1, self.first[1]))
        else {
            return Values::Same(0.0);
        };
        let row = operand.grid.index_axis(Axis(0), plane).index_axis_move(Axis(0), row);
        let value = |column| {
            find(2, column).map_or(0.0, |(found, along)| across * down * along * row[found].widen())
        };
        Values::Each(self.columns().map(value).collect())
    }

    fn columns(&self) -> impl Iterator<Item = usize> {
        self.first[2]..self.first[2] + self.length
    }
}

/// The values of an expression along a run.
enum Values {
    Same(f64),
    Each(Vec<f64>),
}

impl Values {
    fn map(mut self, f: impl Fn(f64) -> f64) -> Self {
        match &mut self {
            Self::Same(x) => *x = f(*x),
            Self::Each(values) => values.iter_mut().for_each(|x| *x = f(*x)),
        }
        self
    }

    fn zip(self, other: Self, f: impl Fn(f64, f64) -> f64) -> Self {
        match (self, other) {
            (left, Self::Same(b)) => left.map(|a| f(a, b)),
            (Self::Same(a), right) => right.map(|b| f(a, b)),
            (Self::Each(mut left), Self::Each(right)) => {
                left.iter_mut().zip(right).for_each(|(a, b)| *a = f(*a, b));
                Self::Each(left)
            }
        }
    }
}
