//! What a run must offer to have faults put into it in this process.

use super::{Injector, Target};
use crate::Description;

/// A deterministic run with its detector, paused between two windows of steps. A clone goes on from
/// the same place, and gives the same bits.
pub trait Simulation: Clone + Send + Sync {
    /// The subject, the default tolerance, and whatever else decides the results.
    fn description(&self) -> Description;

    /// The arrays that faults can strike.
    fn regions(&self) -> Vec<Region>;

    /// Takes the next window, with any replays, and lets each fault that is
    /// [due](Injector::due) in it [strike](Injector::strike).
    ///
    /// # Errors
    /// If the run fails other than by an alarm. In a trial that counts as a crash, as a panic does.
    fn advance(&mut self, injector: &mut Injector) -> Result<Progress, String>;

    /// How far this finished run is from the `clean` one, relative to its scale.
    fn error(&self, clean: &Self) -> f64;

    /// A proven upper bound on the final [`error`](Self::error), given the `clean` run at the same
    /// step, if no more faults strike. It must be `None` unless no further alarm is possible.
    ///
    /// A trial stops once this is within the tolerance. Where all arrays have the clean run's
    /// values, it is 0.
    fn final_error_bound(&self, clean: &Self) -> Option<f64>;
}

/// An array that faults can strike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// Its name in the reports.
    pub name: String,
    /// Its kind.
    pub target: Target,
    /// The number of its values.
    pub words: usize,
    /// The bytes of it that a clone of the simulation holds for itself.
    pub cloned_bytes: usize,
}

/// What came of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The step at which it ended, whether or not it passed.
    pub step: u64,
    /// Whether a fault was reported in it.
    pub alarm: bool,
    /// Whether the run goes on.
    pub status: Status,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// More windows follow.
    Running,
    /// It has its result.
    Finished,
    /// It stopped at a fault that it could not repair.
    Abandoned,
}
