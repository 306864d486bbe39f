//! What is asked of the guard.

use fpdetect::{Builder, ProbeKind, Request};
use stencils::Real;

/// The settings of `fpdetect::Builder`. The planner picks whatever is `None`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The least number of guaranteed bits.
    pub bits: Option<i32>,
    /// The least share of cells and steps on which they hold.
    pub coverage: Option<f64>,
    /// The steps that a probe looks ahead.
    pub lookahead: Option<u64>,
    /// The shape of the probes.
    pub probes: ProbeKind,
    /// The length of the run.
    pub steps: Option<u64>,
    /// Windows end at each multiple of this many steps.
    pub window_ends_every: Option<u64>,
    /// The relative error of the loop's constants.
    pub tolerance: f64,
    /// Never replay a window just because its rounding is unusual.
    pub no_tripwire: bool,
    /// The guard's own threads; 0 is one for each processor that it may use.
    pub threads: usize,
}

impl Options {
    pub(crate) fn apply<'a, T: Real>(&self, builder: Builder<'a, T>) -> Builder<'a, T> {
        let mut builder = builder.probes(self.probes).tolerance(self.tolerance);
        builder = self.bits.into_iter().fold(builder, Builder::bits);
        builder = self.coverage.into_iter().fold(builder, Builder::coverage);
        builder = self.lookahead.into_iter().fold(builder, Builder::lookahead);
        builder = self.steps.into_iter().fold(builder, Builder::steps);
        builder = self.window_ends_every.into_iter().fold(builder, Builder::window_ends_every);
        // One plan must serve `arm` and `check` too.
        builder.tripwire(!self.no_tripwire).overlap(false)
    }

    /// Those that apply to the engine.
    pub(crate) fn request(&self) -> Request {
        let Self { bits, coverage, lookahead, probes, .. } = *self;
        let tripwire = !self.no_tripwire;
        Request { bits, coverage, lookahead, probes, tripwire, ..Request::default() }
    }
}
