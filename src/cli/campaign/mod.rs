//! `stencilguard campaign`.

mod outcomes;
mod problem;
mod program;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, value_parser};
use inject::{Campaign, Experiment, Results, Setup, Shard};
use stencils::{Problem, output};

use crate::failure::Failure;
use crate::file_set::FileSet;
use crate::options::{ExtentOptions, GuardOptions};
use crate::summary::{Summary, count, print_diagnostic, progress_bar};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["problem", "program", "merge"])))]
pub struct Arguments {
    /// A problem file, a name from the catalogue, or `lulesh`.
    problem: Option<String>,
    /// After `--`: an unmodified program and its arguments.
    #[arg(last = true, conflicts_with_all = ["size", "steps", "GuardOptions", "InProcessOptions"])]
    program: Vec<OsString>,
    /// Run nothing, and join these records of one campaign.
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["TrialOptions", "size", "steps", "GuardOptions", "InProcessOptions"])]
    merge: Vec<PathBuf>,
    #[command(flatten)]
    extent: ExtentOptions,
    #[command(flatten)]
    trials: TrialOptions,
    /// Write one row per trial.
    #[arg(long, value_name = "F.csv")]
    csv: Option<PathBuf>,
    /// Write one self-contained page of tables and charts.
    #[arg(long, value_name = "F.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    in_process: problem::InProcessOptions,
    #[command(flatten)]
    guard: GuardOptions,
    #[command(flatten)]
    machine: program::ProgramOptions,
}

impl Arguments {
    pub fn is_shard(&self) -> bool {
        self.trials.shard.is_some()
    }
}

/// The options of every kind of campaign.
#[derive(clap::Args)]
struct TrialOptions {
    /// The number of trials, in all shards together.
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..=Campaign::MAX_TRIALS))]
    trials: u64,
    /// With a trial's number, it decides that trial's faults.
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The kind of fault. In a problem: bit-flip, multi-bit, random-word, zero-word, stuck-bit, lane,
    /// cache-line or wrong-offset. In a program: bit-flip, address, integer, float, vector or gather.
    #[arg(long, value_name = "M", default_value = "bit-flip")]
    model: String,
    /// The number of faults in each trial.
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..=Setup::MAX_FAULTS as u64))]
    faults: usize,
    /// The largest final error that counts as masked, relative to the scale [default for a problem:
    /// the size that the default guard guarantees, up to 2.4e-4].
    #[arg(long, value_name = "E", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Add each trial to this file as it ends, and skip those that it already holds.
    #[arg(long, value_name = "F.jsonl")]
    record: Option<PathBuf>,
    /// Run only part I of N, from 0/N. Join the records with --merge.
    #[arg(long, value_name = "I/N", requires = "record")]
    shard: Option<Shard>,
    /// Run only the trial with this number, and tell all about it.
    #[arg(long, value_name = "N")]
    replay: Option<u64>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let is_valid = |value: &f64| (0.0..f64::MAX).contains(value);
    text.parse().ok().filter(is_valid).ok_or("give a finite number, 0 or more")
}

pub fn campaign(arguments: &Arguments, summary: &mut Summary) -> Result<(), Failure> {
    if arguments.problem.is_none() {
        arguments.check_outputs(None)?;
    }
    // With a program, OMP_NUM_THREADS is meant for that, and not for the trials that run at once.
    let threads = arguments.extent.threads;
    let threads = if arguments.program.is_empty() { threads.or_environment() } else { threads };
    threads.install(|| {
        let started = Instant::now();
        let results = if arguments.merge.is_empty() {
            let experiment = arguments.experiment(summary)?;
            outcomes::describe_experiment(&experiment.description(), summary);
            if let Some(number) = arguments.trials.replay {
                let trial = arguments.trials.campaign().replay(&*experiment, number)?;
                outcomes::describe_trial(number, &trial, summary);
                return Ok(());
            }
            run(&arguments.trials.campaign(), &*experiment, summary)?
        } else {
            merge(&arguments.merge, summary)?
        };
        outcomes::describe(&results, started.elapsed(), summary);
        arguments.write(&results, summary)
    })
}

fn run(
    campaign: &Campaign,
    experiment: &dyn Experiment,
    summary: &mut Summary,
) -> Result<Results, Failure> {
    let bar = progress_bar(campaign.numbers().count() as u64, "trial");
    let mut resumed = None;
    let results = campaign.run_with(experiment, |done| {
        bar.set_position(done);
        if *resumed.get_or_insert(done) == done {
            bar.reset_eta();
        }
    })?;
    drop(bar);
    if let Some(resumed @ 1..) = resumed {
        summary.line("resumed", format_args!("after {} in the record", count(resumed, "trial")));
    }
    summary.set("resumed", resumed);
    Ok(results)
}

fn merge(records: &[PathBuf], summary: &mut Summary) -> Result<Results, Failure> {
    let results = Results::merge(records)?;
    outcomes::describe_experiment(&results.description, summary);
    let missing = results.missing().count();
    if let Some(first) = results.missing().next() {
        print_diagnostic(format_args!(
            "warning: {missing} of {} trials are missing, from number {first}; resume the shards \
             that were cut short, and name every record",
            results.planned
        ));
    }
    if let Some(first) = results.disputed.first() {
        let trials = count(results.disputed.len() as u64, "trial");
        print_diagnostic(format_args!(
            "warning: the records disagree on {trials}, from number {first}; the first counts"
        ));
    }
    summary.set("missing", missing);
    summary.set("disputed", results.disputed.len());
    Ok(results)
}

impl Arguments {
    fn experiment(&self, summary: &mut Summary) -> Result<Box<dyn Experiment>, Failure> {
        match &self.problem {
            Some(name) => problem::experiment(name, self),
            None => self.machine.experiment(&self.program, &self.trials, summary),
        }
    }

    /// Rejects, before a long campaign, outputs that conflict or cannot be written.
    fn check_outputs(&self, problem: Option<&Problem>) -> Result<(), Failure> {
        let mut files = problem.map(FileSet::from_problem).unwrap_or_default();
        files.add_inputs("--merge", &self.merge);
        files.add_command(&self.program);
        files.add_standard_streams();
        // The record comes before the --input directories, so that it can be resumed inside one.
        files.add_outputs("--record", &self.trials.record)?;
        self.machine.add_inputs(&mut files);
        files.add_outputs("--csv", &self.csv)?;
        files.add_outputs("--report", &self.report)?;
        let mut paths = self.csv.iter().chain(&self.report);
        paths.try_for_each(|path| output::check_path(path)).map_err(Failure::bad_input)
    }

    fn write(&self, results: &Results, summary: &Summary) -> Result<(), Failure> {
        let csv = self.csv.as_ref().map(|path| ("csv", path, results.csv()));
        let report = self.report.as_ref().map(|path| ("report", path, results.report()));
        for (label, path, text) in csv.into_iter().chain(report) {
            output::write_text(path, &text).map_err(Failure::other)?;
            summary.line(label, path.display());
        }
        Ok(())
    }
}

impl TrialOptions {
    fn campaign(&self) -> Campaign {
        let (shard, record) = (self.shard.unwrap_or_default(), self.record.clone());
        Campaign { trials: self.trials, seed: self.seed, shard, record }
    }
}
