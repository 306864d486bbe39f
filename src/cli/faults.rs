//! What `run` and `lulesh` share: the options about faults, and telling what came of them.

use std::path::PathBuf;

use rand::prelude::*;
use recovery::{Log, Recovery, Report};

use crate::failure::Failure;
use crate::file_set::FileSet;
use crate::injection::{Strike, Wish};
use crate::job::Job;
use crate::summary::{Summary, count};

/// More detections than this are only counted in the lines for a person.
const LISTED_DETECTIONS: usize = 8;

#[derive(clap::Args)]
pub struct FaultOptions {
    /// Change one value: `random`, or `step=40,at=12:7,bit=51`. Use `add=1e-6` in place of `bit`,
    /// `field=NAME` for another array, and `repeat` for a fault that strikes every replay too.
    /// `replica=N` and `rank=N` pick the process.
    /// In LULESH, `step` is the cycle and `at` is one index.
    #[arg(long, value_name = "FAULT")]
    pub inject: Vec<Wish>,
    /// Seeds `--inject random`.
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Append each detection to this file, as a line of JSON.
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

impl FaultOptions {
    /// The same on every process.
    pub fn rng(&self, job: &Job) -> StdRng {
        StdRng::seed_from_u64(job.first(|| self.seed.unwrap_or_else(rand::random)))
    }

    /// Adds the log to `files`, and after it the standard streams, to which it may be appended.
    pub fn add_outputs(&self, files: &mut FileSet) -> Result<(), Failure> {
        files.add_outputs("--log", &self.log)?;
        files.add_standard_streams();
        Ok(())
    }

    /// Whether the same command injects the same faults again.
    pub fn are_repeatable(&self) -> bool {
        self.seed.is_some() || !self.inject.iter().any(|wish| matches!(wish, Wish::Random))
    }

    /// What the processes of `job` do about faults. Rank 0 keeps the log.
    pub fn recovery(&self, job: &Job) -> Result<Recovery, Failure> {
        let recovery = job.agree(Recovery::from_env().map_err(Failure::bad_input))?;
        let log = self.log.as_deref().filter(|_| job.ranks().rank() == 0).map(Log::open);
        let log = log.transpose().map_err(Failure::bad_input);
        // A launcher need not hand a variable to every host.
        let observe = job.first(|| recovery.observe);
        Ok(Recovery { observe, log: job.agree(log)?, ranks: job.several() })
    }
}

/// The strikes of all ranks, in the order of their steps. Those of a rank are its leader's `own`,
/// so each replica must note a strike, whichever one is struck.
pub fn all_strikes(job: &Job, own: &[Strike]) -> Vec<Strike> {
    let text = |strike| serde_json::to_string(strike).expect("plain values");
    let own = job.ranks().once(|| Vec::from_iter(own.iter().map(text)));
    let all = job.ranks().reduce(&own, |low, high| [low, high].concat());
    let mut all: Vec<Strike> = all.iter().flat_map(|text| serde_json::from_str(text)).collect();
    all.sort_by_key(|strike| strike.json["step"].as_u64());
    all
}

pub fn describe_faults(strikes: &[Strike], report: &Report, summary: &mut Summary) {
    strikes.iter().for_each(|strike| summary.line("injected", &strike.text));
    for found in report.detections.iter().take(LISTED_DETECTIONS) {
        let fate = if found.repaired { "repaired" } else { "NOT repaired" };
        summary.line("caught", format_args!("{found}; {fate}"));
    }
    if report.detections.len() > LISTED_DETECTIONS {
        summary
            .line("caught", format_args!("{} more", report.detections.len() - LISTED_DETECTIONS));
    }
    if let Some(tripwire) = &report.widened_tripwire {
        summary.line("warning", tripwire);
    }
    summary.set("widened_tripwire", serde_json::json!(report.widened_tripwire));
    summary.set("injections", strikes.iter().map(|strike| strike.json.clone()).collect::<Vec<_>>());
    summary.set("detections", serde_json::json!(report.detections));
    summary.set("rollbacks", report.rollbacks);
    summary.set("replays", report.replays);
    summary.set("windows", report.windows);
}

/// The most that a run has checked.
#[derive(Clone, Copy)]
pub enum Checked {
    Nothing,
    Replicas,
    Addresses,
    /// Values, with a weak guarantee.
    WeakValues,
    Values,
    /// LULESH's checksums, which miss most faults in arithmetic.
    Memory,
    MemoryAndAddresses,
    /// Two executions, compared bit for bit.
    Duplicate,
}

impl Checked {
    pub fn new(values: bool, addresses: bool) -> Self {
        match (values, addresses) {
            (true, _) => Self::Values,
            (false, true) => Self::Addresses,
            (false, false) => Self::Nothing,
        }
    }

    /// The same, or that the replicas of `job` were compared if nothing else was.
    pub fn or_replicas(self, job: &Job) -> Self {
        if matches!(self, Self::Nothing) && job.replicas() > 1 { Self::Replicas } else { self }
    }
}

/// What can be said of the result.
pub fn conclude(report: &Report, checked: Checked, recovery: &Recovery) -> Result<String, Failure> {
    let (windows, rollbacks) =
        (count(report.windows, "window"), count(report.rollbacks, "rollback"));
    fpdetect::Error::require_repaired(report.clone(), recovery)?;
    Ok(match checked {
        Checked::Values => format!("within the guarantee: {windows} passed, after {rollbacks}"),
        Checked::WeakValues => {
            format!("checked, but not guaranteed to be right: {windows} passed, after {rollbacks}")
        }
        Checked::Memory => {
            format!("only memory checked, not arithmetic: {windows} passed, after {rollbacks}")
        }
        Checked::MemoryAndAddresses => format!(
            "only memory and addresses checked, not arithmetic: {windows} passed, after {rollbacks}"
        ),
        Checked::Duplicate => {
            format!("two executions gave the same bits: {windows} passed, after {rollbacks}")
        }
        Checked::Addresses => {
            format!("only addresses checked: {windows} passed, after {rollbacks}")
        }
        Checked::Replicas => {
            format!("only replicas compared: {windows} passed, after {rollbacks}")
        }
        Checked::Nothing => "not checked".into(),
    })
}
