//! What the detector needs from a lattice of probes, whichever analysis stands behind it.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayView3;
use stencils::{Grid, Real};

use crate::binades::Peaks;
use crate::part::Part;
use crate::reading::{Total, Weighing};
use crate::table::Table;

/// What one probe will read when its window closes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expectation {
    pub value: f64,
    /// No run without a fault misses the value by more than this.
    pub threshold: f64,
    /// Bias aside, hardly any misses it by more than this, which is an estimate and no bound.
    /// Where there is a [`Guess`], it is relative to the scale.
    pub usual: f64,
}

/// What a lattice of probes expects of a window.
#[derive(Clone, Debug)]
pub(crate) struct Forecast {
    pub probes: Vec<Expectation>,
    /// For each array, the share of its size that counts towards the probed field's scale.
    pub shares: Arc<[f64]>,
    /// No array's share exceeds this at the window's end.
    pub peak: f64,
    pub guess: Option<Guess>,
}

impl Forecast {
    /// The probed field's scale, as far as the sizes of the arrays show it.
    pub fn scale(&self, sizes: impl Iterator<Item = f64>) -> f64 {
        scale_of(&self.shares, sizes)
    }
}

pub(crate) fn scale_of(shares: &[f64], sizes: impl Iterator<Item = f64>) -> f64 {
    let counted = shares.iter().zip(sizes).filter(|(share, _)| **share > 0.0);
    counted.map(|(share, size)| share * size).fold(0.0, Real::louder)
}

/// Tighter limits, for a window whose values do not grow much between its ends. To exceed them is
/// suspect, and no proof.
#[derive(Clone, Debug)]
pub(crate) struct Guess {
    /// The scale as far as it shows when the window opens, and the sources' part in it.
    pub scale: f64,
    pub sources: f64,
    /// The part of the sources' magnitudes in the scale to which the thresholds are relative. It
    /// exceeds `sources` where a loop's series is less accurate than its value suggests.
    pub source_magnitudes: f64,
    /// The usual limit on the scale at the window's end.
    pub peak: f64,
    /// For each probe, its threshold relative to the true scale.
    pub thresholds: Arc<[f64]>,
    /// Whether no weight is negative. Then steady growth is the scheme's own, and no instability.
    pub is_monotone: bool,
}

impl Guess {
    /// The share of its threshold within which a probe passes without a replay.
    pub const PASS: f64 = 0.25;
}

pub(crate) trait Probes<T>: Debug + Send + Sync {
    /// The array of the state whose cells the probes predict.
    fn field(&self) -> usize;

    /// The sums that close a window.
    fn closing(&self) -> Weighing;

    /// Returns whether the probes predict sums of trace samples, and not of cells.
    fn is_on_traces(&self) -> bool {
        false
    }

    /// Returns those sums for the rows of `traces` that `steps` have recorded.
    fn sum_traces(&self, _traces: &[Grid<T>], _steps: &Range<u64>) -> Vec<Total> {
        Vec::new()
    }

    /// Tells that other ranks hold the rest of the grid, before anything is prepared.
    fn share(&mut self, _part: &Arc<Part>) {}

    /// Builds what a window of `steps` steps needs, unless that is at hand. Peaks will come in
    /// blocks of size `block`.
    fn prepare(&mut self, steps: u64, data: &[ArrayView3<'_, T>], block: [usize; 3]);

    /// The sums that open a prepared window, on a state whose peaks are much like the `recent`.
    fn opening(&self, steps: u64, recent: Option<&[Peaks]>) -> Weighing;

    /// Turns the `totals` of that `opening` into predictions, for a state with these `peaks`.
    fn forecast(
        &self,
        steps: &Range<u64>,
        opening: &Weighing,
        totals: &[Total],
        peaks: &[Peaks],
    ) -> Forecast;

    /// Drops what was worked out from the sources, which have been replaced.
    fn forget_sources(&mut self);

    /// Drops some tables, which [`prepare`](Self::prepare) builds anew.
    fn forget_tables(&mut self, which: Distrust);

    /// The bytes of the tables at hand.
    fn table_bytes(&self) -> usize;

    /// Their weights, for a fault to strike.
    fn tables_mut(&mut self) -> Vec<&mut [f64]>;

    /// A copy that shares the tables.
    fn duplicate(&self) -> Box<dyn Probes<T>>;

    /// Rechecks those tables, and the bounds, in multiple precision.
    #[cfg(feature = "exact")]
    fn certify(&self) -> Result<crate::Certificate, crate::Error> {
        Err(crate::Error::Usage(
            "this kind of plan cannot be rechecked; only that of a diffusion can".into(),
        ))
    }
}

impl<T> Clone for Box<dyn Probes<T>> {
    fn clone(&self) -> Self {
        self.duplicate()
    }
}

/// Which tables are not to be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Distrust {
    /// Those that have changed since they were sealed.
    Damaged,
    All,
}

impl Distrust {
    pub fn spares(self, table: &Table) -> bool {
        self == Self::Damaged && table.is_intact()
    }
}
