//! Functions of the step number, such as the wavelet of a source.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use twox_hash::XxHash3_64;

use crate::expression::{Accuracy, Expr};

/// A function of the step number. Clones share their memory.
#[derive(Clone)]
pub struct Series(Definition);

#[derive(Clone)]
enum Definition {
    Function(Arc<dyn Fn(u64) -> f64 + Send + Sync>),
    Formula(Arc<Expr>),
    Column(Arc<SeriesTable>, usize),
}

impl Series {
    /// Creates a series that calls `function` with the step number.
    pub fn from_fn(function: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self {
        Self(Definition::Function(Arc::new(function)))
    }

    /// Creates one series per column of `values`, which hold a row of `column_count` values per step.
    /// Each is zero after the last row, where a guard may still look ahead.
    pub fn from_columns(values: &[f64], column_count: usize) -> Vec<Self> {
        let bits = values.iter().map(|value| value.to_bits().into()).collect();
        let table = Arc::new(SeriesTable { bits, column_count });
        (0..column_count).map(|column| Self(Definition::Column(table.clone(), column))).collect()
    }

    pub(crate) fn from_formula(formula: Expr) -> Self {
        Self(Definition::Formula(Arc::new(formula)))
    }

    /// Returns the value in `step`, counted from 0.
    pub fn evaluate(&self, step: u64) -> f64 {
        match &self.0 {
            Definition::Function(function) => function(step),
            Definition::Formula(formula) => formula.value(step),
            Definition::Column(table, column) => {
                let row = table.get_indices(&(step..step.saturating_add(1)));
                table.bits[row].get(*column).map_or(0.0, |bits| f64::from_bits(bits.load(Relaxed)))
            }
        }
    }

    /// Returns what must be added to the absolute value in `step` for
    /// [`Field::roundings`](crate::Field::roundings) to cover a loop that evaluates the formula with
    /// `accuracy`. It is zero for a series that is not a formula, whose values the loop must use.
    pub fn compute_excess(&self, step: u64, accuracy: Accuracy) -> f64 {
        match &self.0 {
            Definition::Formula(formula) => formula.compute_excess_at(step, accuracy),
            Definition::Function(_) | Definition::Column(..) => 0.0,
        }
    }

    /// Returns the table whose first column this series is, so that each table is listed once.
    pub fn get_table(&self) -> Option<&SeriesTable> {
        match &self.0 {
            Definition::Column(table, 0) => Some(table),
            _ => None,
        }
    }

    /// Hashes the formula as it is now in memory, if the series has one.
    pub fn hash_formula(&self) -> Option<u64> {
        let Definition::Formula(formula) = &self.0 else { return None };
        let mut hasher = XxHash3_64::new();
        formula.hash(&mut hasher);
        Some(hasher.finish())
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Series")
    }
}

/// The row-major values of some series, one row per step.
///
/// An engine and its guard share one table, so it can be repaired through a shared reference.
pub struct SeriesTable {
    bits: Box<[AtomicU64]>,
    column_count: usize,
}

impl SeriesTable {
    /// Returns the number of values in a row.
    pub fn get_column_count(&self) -> usize {
        self.column_count
    }

    /// Returns the indices of the values in `steps`, clipped to the table.
    pub fn get_indices(&self, steps: &Range<u64>) -> Range<usize> {
        let index = |step| (step as usize).saturating_mul(self.column_count).min(self.bits.len());
        index(steps.start)..index(steps.end)
    }

    /// Copies the values at `indices`.
    pub fn read_values(&self, indices: Range<usize>) -> Vec<f64> {
        self.bits[indices].iter().map(|bits| f64::from_bits(bits.load(Relaxed))).collect()
    }

    /// Overwrites the values from index `start` on.
    pub fn write_values(&self, start: usize, values: &[f64]) {
        for (bits, value) in self.bits[start..].iter().zip(values) {
            bits.store(value.to_bits(), Relaxed);
        }
    }
}
