//! Why a guard cannot be built, or cannot go on.

use recovery::{Detection, Evidence, Recovery, Report};
use serde::{Deserialize, Serialize};
use stencils::Precision;

use crate::Mismatch;
use crate::bound::get_max_value;

/// A failure of the guard. A fault that was repaired is none: it is in the [`Report`].
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The problem is of a kind that the guard cannot take.
    #[error("the guard cannot take this problem: {0}")]
    Unsupported(String),
    /// No plan gives the guarantee that was asked for.
    #[error(
        "{bits} bits at coverage {coverage} cannot be guaranteed here; the best on offer is \
         {best_bits} bits at coverage {best_coverage}"
    )]
    Unattainable {
        /// The bits asked for.
        bits: i32,
        /// The coverage asked for.
        coverage: f64,
        /// The bits of the nearest guarantee that can be had.
        best_bits: i32,
        /// Its coverage.
        best_coverage: f64,
    },
    /// An argument is wrong, or a call came out of order.
    #[error("{0}")]
    Usage(String),
    /// The values grow out of range without any fault.
    #[error(
        "`{field}` {symptom}: the scheme is unstable, or its data too large. This is no soft error; \
         shorten the time step or rescale the data"
    )]
    Unstable {
        /// The array that grows.
        field: String,
        /// How that shows.
        symptom: String,
    },
    /// A fault came back on replay. The run has stopped.
    #[error("{}", describe_unrepaired(.0))]
    Unrepaired(Report),
    /// The run has gone on from a fault, as `STENCILGUARD=observe` asks. The state is corrupt.
    #[error(
        "STENCILGUARD=observe left the result corrupt, with a fault that was not rolled back: {}",
        .0.unrepaired().map(ToString::to_string).unwrap_or_default()
    )]
    Observed(Report),
    /// A check was corrupt, and the state was not restored.
    #[error("the state holds a fault that was not rolled back: {0}")]
    NotRestored(Box<Detection>),
    /// A check was suspect, and its steps were not repeated.
    #[error(
        "the state is suspect and was not rolled back: {0}; after any verdict but clean, call \
         `restore` and repeat the steps"
    )]
    OpenSuspicion(Box<Detection>),
    /// The saved state was damaged in more places than its seal can mend.
    #[error("the state that was saved at step {step} is corrupt; restart from a checkpoint")]
    SavedStateLost {
        /// The step at which it was saved.
        step: u64,
    },
    /// The user's loop broke off. The state is the last one that passed.
    #[error("the loop broke off; the state is that after step {step}")]
    Interrupted {
        /// The step of that state.
        step: u64,
    },
    /// This rank is in order, and another has returned the cause.
    #[error("the guard has failed on another rank, whose message gives the cause")]
    OnAnotherRank,
    // Those that never go from rank to rank come last, since the others are sent by their number.
    /// The loop does not compute the stencil.
    #[error("the loop is not this stencil: {0}")]
    #[serde(skip)]
    WrongKernel(Box<Mismatch>),
    /// The log cannot be written, or the environment is set wrongly.
    #[error(transparent)]
    #[serde(skip)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// Passes `report` through, unless it has a fault that `recovery` has not repaired.
    ///
    /// # Errors
    /// [`Self::Observed`] for an observer, and otherwise [`Self::Unrepaired`].
    pub fn require_repaired(report: Report, recovery: &Recovery) -> Result<Report, Self> {
        match report.unrepaired() {
            None => Ok(report),
            Some(_) if recovery.observe => Err(Self::Observed(report)),
            Some(_) => Err(Self::Unrepaired(report)),
        }
    }

    pub(crate) fn not_finite(name: &str) -> Self {
        Self::Usage(format!("`{name}` holds an infinity or a NaN; the guard needs finite values"))
    }

    /// Refuses the first array whose peak is not finite.
    pub(crate) fn require_finite(
        names: impl IntoIterator<Item = impl AsRef<str>>,
        peaks: impl IntoIterator<Item = f64>,
    ) -> Result<(), Self> {
        let wild = names.into_iter().zip(peaks).find(|(_, peak)| !peak.is_finite());
        wild.map_or(Ok(()), |(name, _)| Err(Self::not_finite(name.as_ref())))
    }

    /// Reports that `field` went from a peak of `before` to one of `after` in `step`, counted from 1,
    /// and that `after` is beyond what the guard can check.
    pub(crate) fn from_overflow(
        field: &str,
        precision: Precision,
        step: u64,
        [before, after]: [f64; 2],
    ) -> Self {
        let symptom = if after.is_finite() {
            let limit = get_max_value(precision);
            format!(
                "reaches {after:.1e} at step {step}, above the limit of {limit:.1e} for the guard's sums"
            )
        } else {
            format!("overflows {precision} in step {step}, from {before:.1e}")
        };
        Self::Unstable { field: field.into(), symptom }
    }
}

fn describe_unrepaired(report: &Report) -> String {
    let Some(found) = report.unrepaired() else { return "a fault was not repaired".into() };
    match found.evidence {
        Evidence::Seal => {
            let indices = found.region.iter().map(|cells| match cells.len() {
                1 => cells.start.to_string(),
                _ => format!("{cells:?}"),
            });
            let location = match indices.collect::<Vec<_>>().join(", ") {
                indices if indices.is_empty() => indices,
                indices => format!(" at index [{indices}]"),
            };
            format!(
                "the input `{}` changed{location} in steps {:?} on {}, and was not repaired: it is \
                 read-only, or too many values changed; load it again, and do not write to it while \
                 it is guarded",
                found.field, found.window, found.host
            )
        }
        Evidence::Rank => format!("a fault was not repaired: {found}"),
        _ if report.is_failure_deterministic => format!(
            "a mismatch was not repaired: {found}. Its window failed twice with identical bits, so \
             it is no transient fault. If it also repeats on another core, the code does not compute \
             the stated update within the stated rounding"
        ),
        _ => format!("a fault was not repaired by running its window again: {found}"),
    }
}
