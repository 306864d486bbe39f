//! Fault-injection campaigns on a problem, on LULESH, or on a guarded loop of your own.
//!
//! [`inject`] knows no detector and the guard cannot see an injection. This module joins the two.
//!
//! ```
#![doc = include_str!("../../examples/campaign.rs")]
//! ```

mod description;
mod drift;
mod lulesh;
mod lulesh_ranks;
mod own_loop;
mod problem;

pub use inject::{
    Campaign, Experiment, Model, Outcome, Results, Setup, Shard, Share, Target, Trial,
};
use inject::{Due, Injector, Progress, Region, Status};
use ndarray::ArrayViewD;
use recovery::Report;
use stencils::{ProblemError, Real};

pub use self::lulesh::on_lulesh;
pub use self::lulesh_ranks::{Victim, on_lulesh_ranks};
pub use self::own_loop::on_loop;
pub use self::problem::on_problem;

/// The largest default tolerance: 2⁻¹², which is half the significant bits of an `f32`.
///
/// A weaker guarantee says only what the guard can prove, and not that such an error is harmless.
pub const MAX_DEFAULT_TOLERANCE: f64 = 1.0 / 4096.0;

/// Why an experiment cannot be set up.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The problem's arrays cannot be made.
    #[error(transparent)]
    Problem(#[from] ProblemError),
    /// The guard cannot be planned, or the loop is not its stencil.
    #[error(transparent)]
    Guard(#[from] fpdetect::Error),
    /// The blast cannot be set up.
    #[error(transparent)]
    Lulesh(#[from] ::lulesh::Error),
    /// The setup does not fit the run, or the run is unsound without any fault.
    #[error(transparent)]
    Campaign(#[from] inject::Error),
}

/// The memory for runs of so many `bytes`: one on each thread, the clean run, and its copies.
fn campaign_bytes(bytes: u64, setup: &Setup) -> u64 {
    let copies = setup.memory.min(bytes.saturating_mul(Setup::MAX_COPIES as u64));
    bytes.saturating_mul(rayon::current_num_threads() as u64 + 2).saturating_add(copies)
}

/// What came of a window of a run of `steps` steps.
fn progress(report: &Report, steps: u64) -> Progress {
    let (step, status) = match report.unrepaired() {
        Some(found) => (found.window.end, Status::Abandoned),
        None if report.steps == steps => (steps, Status::Finished),
        None => (report.steps, Status::Running),
    };
    Progress { step, alarm: !report.detections.is_empty(), status }
}

fn region<T>(name: impl Into<String>, target: Target, words: usize) -> Region {
    let is_cloned = matches!(target, Target::State | Target::Coefficients);
    let cloned_bytes = if is_cloned { words * size_of::<T>() } else { 0 };
    Region { name: name.into(), target, words, cloned_bytes }
}

fn tables_region(tables: &[&mut [f64]]) -> Region {
    region::<f64>("tables", Target::Tables, tables.iter().map(|table| table.len()).sum())
}

/// Strikes the guard's tables as one array. They are read only where a watch opens or closes, so a
/// fault in them strikes at the start of its window.
fn strike_tables(injector: &mut Injector, due: Due, tables: Vec<&mut [f64]>) {
    let mut all = ndarray::Array1::from_iter(tables.iter().flat_map(|table| table.iter().copied()));
    let scale = peak(all.view().into_dyn());
    injector.strike(due, all.view_mut().into_dyn(), scale);
    tables.into_iter().flatten().zip(all).for_each(|(weight, struck)| *weight = struck);
}

fn peak<T: Real>(values: ArrayViewD<'_, T>) -> f64 {
    values.fold(T::zero(), |peak, &value| peak.louder(value)).widen()
}
