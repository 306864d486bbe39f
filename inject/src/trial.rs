//! What is recorded of one trial.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a trial ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// No alarm, and the final error is within the tolerance.
    Masked,
    /// An alarm was raised.
    Detected,
    /// No alarm, and the final error is beyond the tolerance.
    Silent,
    /// The run ended by a signal, a panic or an error.
    Crashed,
    /// The run passed its limit of time.
    Hung,
    /// No fault changed anything, so the trial says nothing. Shares leave it out.
    NotLanded,
}

impl Outcome {
    /// Every outcome, in the order of the reports.
    pub const ALL: [Self; 6] =
        [Self::Masked, Self::Detected, Self::Silent, Self::Crashed, Self::Hung, Self::NotLanded];

    /// Its name in JSON and CSV.
    pub fn name(self) -> &'static str {
        match self {
            Self::Masked => "masked",
            Self::Detected => "detected",
            Self::Silent => "silent",
            Self::Crashed => "crashed",
            Self::Hung => "hung",
            Self::NotLanded => "not_landed",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name().replace('_', " "))
    }
}

/// One run with faults in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// How it ended.
    pub outcome: Outcome,
    /// The faults that landed, in order of time.
    #[serde(default)]
    pub faults: Vec<Fault>,
    /// After an alarm: whether the run went on to a result within the tolerance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repaired: Option<bool>,
    /// How far the result is from the clean one, relative to its scale. `f64::MAX` stands for
    /// infinity and for not a number, here and in [`Fault::size`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
    /// Whether the trial was stopped once its outcome was settled, with `error` as an upper bound.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub error_is_bound: bool,
    /// The steps from the first fault to the first alarm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<u64>,
    /// What else there is to say, such as the signal or the message of a crash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Trial {
    /// A trial of which nothing more is known.
    pub fn new(outcome: Outcome, faults: Vec<Fault>) -> Self {
        Self {
            outcome,
            faults,
            repaired: None,
            error: None,
            error_is_bound: false,
            latency: None,
            note: None,
        }
    }

    pub(crate) fn has_landed(&self) -> bool {
        self.outcome != Outcome::NotLanded
    }
}

/// A fault that landed. Each kind of experiment fills in what it knows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fault {
    /// When it struck, as a share of the clean run, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
    /// The number of steps that had been taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u64>,
    /// The name of the array.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The first changed cell, with one index per axis.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub at: Vec<usize>,
    /// The changed bit, or the highest of them. 0 is the lowest of a word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bit: Option<u32>,
    /// The largest change of a value, relative to its scale.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<f64>,
    /// The function that was running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// Its source line, as `file:line`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    /// The instruction, as a disassembler writes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction: Option<String>,
    /// The register.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub register: Option<String>,
}

/// As in `bit 51 of u[12, 7] after step 40, size 2.5e-1`.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.bit.map(|bit| format!("bit {bit} of ")),
            self.region.clone().or_else(|| self.register.clone()),
            (!self.at.is_empty()).then(|| format!("{:?}", self.at)),
            self.step.map(|step| format!(" after step {step}")),
            self.instruction.as_ref().map(|instruction| format!(" at `{instruction}`")),
            self.function.as_ref().map(|function| format!(" in {function}")),
            self.line.as_ref().map(|line| format!(" ({line})")),
            self.size.map(|size| format!(", size {}", Magnitude(size))),
        ];
        parts.iter().flatten().try_for_each(|part| f.write_str(part))
    }
}

/// A [size](Fault::size) or an [error](Trial::error), printed to two digits.
#[derive(Clone, Copy, Debug)]
pub struct Magnitude(pub f64);

impl fmt::Display for Magnitude {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0.0 => f.write_str("0"),
            f64::MAX => f.write_str("inf"),
            value => write!(f, "{value:.1e}"),
        }
    }
}
