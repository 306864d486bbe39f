//! Why a run cannot start or go on. A detected fault is not among the reasons: it is in the report.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// The most viscosity that an element may have.
pub(crate) const VISCOSITY_LIMIT: f64 = 1e12;

/// A way in which the scheme fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Breakdown {
    /// An element has turned inside out.
    NegativeVolume,
    /// An element's artificial viscosity has passed 10¹².
    RunawayViscosity,
}

impl Breakdown {
    /// What has passed which limit.
    pub(crate) fn quantity(self) -> (&'static str, f64) {
        match self {
            Self::NegativeVolume => ("volume", 0.0),
            Self::RunawayViscosity => ("viscosity", VISCOSITY_LIMIT),
        }
    }
}

impl fmt::Display for Breakdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NegativeVolume => "a negative volume",
            Self::RunawayViscosity => "runaway viscosity",
        })
    }
}

/// Why a run cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A parameter is out of range, the ranks make no cube, or the mesh does not fit in memory.
    #[error("{0}")]
    Refused(String),
    /// The scheme has failed. Under a guard, it has done so again in a replay.
    #[error("cycle {cycle}, element {element}: {breakdown} ({value:.3e})")]
    Broken {
        /// The cycle, from 1.
        cycle: u64,
        /// The first element found, by its number in the whole cube, from 0.
        element: usize,
        /// What is wrong with it.
        breakdown: Breakdown,
        /// Its volume or viscosity.
        value: f64,
    },
    /// The system cannot start a thread.
    #[error(transparent)]
    Io(#[from] io::Error),
}
