//! What a check can find.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};

/// The result of checking a window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[must_use]
pub enum Verdict {
    /// Every check passed.
    #[default]
    Clean,
    /// Unusual, but possible without a fault. Only a replay can tell.
    Suspect(Detection),
    /// Impossible without a fault.
    Corrupt(Detection),
}

impl Verdict {
    /// The graver of two verdicts, or the first if they are as grave.
    pub fn or(self, other: Self) -> Self {
        let gravity = |verdict: &Self| match verdict {
            Self::Clean => 0,
            Self::Suspect(_) => 1 + u8::from(verdict.is_in_doubt()),
            Self::Corrupt(_) => 3,
        };
        if gravity(&other) > gravity(&self) { other } else { self }
    }

    /// The verdict on an address that was off by `drift` bytes (0 if unknown), in the code called `place`.
    pub fn wrong_address(window: Range<u64>, place: &str, drift: isize) -> Self {
        let error = drift.unsigned_abs() as f64;
        Self::Corrupt(Detection::new(Evidence::Address, window, place, Vec::new(), error, 0.0))
    }

    pub(crate) fn detection(&self) -> Option<&Detection> {
        match self {
            Self::Clean => None,
            Self::Suspect(found) | Self::Corrupt(found) => Some(found),
        }
    }

    /// Turns a suspicion that cannot be settled into a failure.
    pub fn into_corrupt(self) -> Self {
        if let Self::Suspect(found) = self { Self::Corrupt(found) } else { self }
    }

    /// Changes the detection, if there is one.
    pub fn edit(&mut self, change: impl FnOnce(&mut Detection)) {
        if let Self::Suspect(found) | Self::Corrupt(found) = self {
            change(found);
        }
    }

    /// Whether it is a suspicion that the guarantee depends on, unlike one of the tripwire.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Suspect(found) if found.evidence != Evidence::Tripwire)
    }
}

/// The kind of check that made a detection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// A probe missed its prediction by more than rounding can explain.
    Probe,
    /// A probe missed by more than rounding usually does, and a replay came out differently.
    Tripwire,
    /// A value is larger than the scheme can make it, or is not a number.
    Magnitude,
    /// An array that never changes has changed.
    Seal,
    /// An array has changed between being written and being read.
    Digest,
    /// The same computation gave two results.
    Duplicate,
    /// An access went to another address than it was meant to.
    Address,
    /// The replicas of a rank sent different messages, or hold different states.
    Replica,
    /// A check failed on another rank, whose own report tells which.
    Rank,
}

/// A fault, as far as the checks can place it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    /// The steps in which it struck.
    #[serde(serialize_with = "as_pair")]
    pub window: Range<u64>,
    /// The array in which it showed.
    pub field: String,
    /// The cells in which it showed, along each axis. Empty if it has no place.
    #[serde(serialize_with = "as_pairs")]
    pub region: Vec<Range<usize>>,
    /// How far off the check was. `f64::MAX` stands for infinity and for not a number.
    pub error: f64,
    /// How far off it was allowed to be.
    pub threshold: f64,
    /// The kind of check.
    pub evidence: Evidence,
    /// The machine that made the check.
    pub host: String,
    /// The rank in which it showed, if the run has ranks.
    pub rank: Option<usize>,
    /// The replica of that rank which the others outvoted, if they did.
    pub replica: Option<usize>,
    /// Whether a replay of the window passed, or a majority settled it.
    pub repaired: bool,
}

impl Detection {
    /// A detection on this machine, not repaired yet.
    pub fn new(
        evidence: Evidence,
        window: Range<u64>,
        field: &str,
        region: Vec<Range<usize>>,
        error: f64,
        threshold: f64,
    ) -> Self {
        Self {
            window,
            field: field.into(),
            region,
            // JSON has no infinity or NaN, and `min` passes over a NaN.
            error: error.min(f64::MAX),
            threshold,
            evidence,
            host: gethostname::gethostname().to_string_lossy().into(),
            rank: None,
            replica: None,
            repaired: false,
        }
    }
}

impl fmt::Display for Detection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { window, field, region, error, threshold, host, .. } = self;
        let region = if region.is_empty() { String::new() } else { format!("{region:?}") };
        let rank = self.rank.map_or(String::new(), |rank| format!(" of rank {rank}"));
        write!(f, "steps {window:?}, {field}{region}{rank} on {host}: ")?;
        match self.evidence {
            Evidence::Seal => write!(f, "a constant array changed"),
            Evidence::Digest => write!(f, "a value changed in memory"),
            Evidence::Address if *error == 0.0 => write!(f, "an address came from the wrong place"),
            Evidence::Address => write!(f, "an address was off by {error} bytes"),
            Evidence::Rank => write!(f, "a check failed on another rank"),
            Evidence::Duplicate => write!(f, "two executions differ"),
            Evidence::Replica => match self.replica {
                Some(replica) => write!(f, "replica {replica} was outvoted"),
                None => write!(f, "they differ"),
            },
            _ if *error == f64::MAX => write!(f, "a value is infinite, huge or not a number"),
            Evidence::Magnitude => write!(f, "a value of {error:.1e}, limit {threshold:.1e}"),
            Evidence::Probe => write!(f, "off by {error:.1e}, threshold {threshold:.1e}"),
            Evidence::Tripwire => write!(f, "off by {error:.1e}, tripwire {threshold:.1e}"),
        }
    }
}

fn as_pair<S: Serializer>(range: &Range<u64>, to: S) -> Result<S::Ok, S::Error> {
    [range.start, range.end].serialize(to)
}

fn as_pairs<S: Serializer>(ranges: &[Range<usize>], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(ranges.iter().map(|range| [range.start, range.end]))
}
