//! `stencilguard campaign -- PROGRAM ARGS`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use inject::Experiment;
use inject::machine::{Model, Profile, Program};
use serde_json::json;

use super::TrialOptions;
use crate::failure::Failure;
use crate::file_set::FileSet;
use crate::summary::{Summary, count};

#[derive(clap::Args)]
#[command(next_help_heading = "For a program")]
#[group(conflicts_with_all = ["problem", "merge"])]
pub struct ProgramOptions {
    /// Inject into this one of the executables that the command runs [default: the one that its
    /// arguments name, or else the only one that is not installed in the system].
    #[arg(long, value_name = "FILE")]
    executable: Option<PathBuf>,
    /// Strike only in functions with this word in their demangled name, inlined ones too. `*` stands
    /// for any text. Repeatable.
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Strike only in code from source files with this text in their path. Repeatable.
    #[arg(long, value_name = "TEXT")]
    source: Vec<String>,
    /// Strike in this shared library, and not in the executable.
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
    /// The bits of a register or lane that may flip [default: 0-63].
    #[arg(long, value_name = "LOW-HIGH", value_parser = bits)]
    flip: Option<RangeInclusive<u32>>,
    /// Copy this file or folder into each run's scratch folder. Files that the arguments name are
    /// copied anyway. Repeatable.
    #[arg(long, value_name = "PATH")]
    input: Vec<PathBuf>,
    /// Give each run this file as its standard input.
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// Compare this file that the program writes [default: -, its standard output]. Repeatable.
    #[arg(long, value_name = "FILE")]
    compare: Vec<PathBuf>,
    /// Do not compare lines that match this regular expression. Repeatable.
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<String>,
    /// A line that matches this regular expression tells of a fault that was detected and repaired.
    #[arg(long, value_name = "PATTERN")]
    repaired: Option<String>,
    /// A line that matches this regular expression reports a detected fault, however the program exits.
    #[arg(long, value_name = "PATTERN")]
    detected: Option<String>,
    /// This exit code reports a detected fault, as 3 does. Repeatable.
    #[arg(long, value_name = "CODE")]
    detected_exit: Vec<u8>,
    /// Take the error of a number that is smaller than this relative to this [default: 0].
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    scale: Option<f64>,
    /// The processor time and sleep that a run may use [default: from the clean runs].
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,
    /// The resident memory that a process may have [default: 4096].
    #[arg(long, value_name = "MiB", value_parser = value_parser!(u32).range(1..))]
    memory_limit: Option<u32>,
    /// The size that a written file may have, standard output included [default: 256].
    #[arg(long, value_name = "MiB", value_parser = value_parser!(u32).range(1..))]
    output_limit: Option<u32>,
}

fn bits(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    let range = low.parse().and_then(|low| Ok(low..=high.parse()?));
    range.or(Err("give one bit or a range, such as 3-12"))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("give a number of seconds above 0")
}

fn model(name: &str) -> Result<Model, Failure> {
    Model::ALL.into_iter().find(|model| model.name() == name).ok_or_else(|| {
        let names = Model::ALL.map(Model::name).join(", ");
        Failure::bad_input(format!("`{name}` is no model for a program; choose one of {names}"))
    })
}

impl ProgramOptions {
    /// Adds the files that these options name as inputs of the program to `files`.
    pub(super) fn add_inputs(&self, files: &mut FileSet) {
        files.add_inputs("--executable", &self.executable);
        files.add_inputs("--library", &self.library);
        files.add_inputs("--stdin", &self.stdin);
        files.add_input_trees("--input", &self.input);
    }

    pub(super) fn experiment(
        &self,
        command: &[OsString],
        trials: &TrialOptions,
        summary: &mut Summary,
    ) -> Result<Box<dyn Experiment>, Failure> {
        let default = Program::new(command, model(&trials.model)?);
        let bytes = |mebibytes: u32| u64::from(mebibytes) << 20;
        let program = Program {
            executable: self.executable.clone(),
            fault_count: trials.faults,
            bits: self.flip.clone().unwrap_or(default.bits),
            functions: self.function.clone(),
            sources: self.source.clone(),
            library: self.library.clone(),
            inputs: self.input.clone(),
            stdin: self.stdin.clone(),
            outputs: self.compare.clone(),
            ignore: self.ignore.clone(),
            repaired: self.repaired.clone(),
            detected: self.detected.clone(),
            detected_exit_codes: self.detected_exit.clone(),
            tolerance: trials.tolerance.unwrap_or(default.tolerance),
            scale: self.scale.unwrap_or(default.scale),
            time_limit: self.time_limit,
            memory_limit: self.memory_limit.map_or(default.memory_limit, bytes),
            output_limit: self.output_limit.map_or(default.output_limit, bytes),
            ..default
        };
        let (experiment, profile) = program.prepare()?;
        describe(&profile, summary);
        Ok(experiment)
    }
}

fn describe(profile: &Profile, summary: &mut Summary) {
    let Profile { executable, process_count, sites, executions, functions, left_out, time_limit } =
        profile;
    let processes =
        if *process_count > 1 { format!(", in {process_count} processes") } else { String::new() };
    summary.line("injecting", format_args!("{}{processes}", executable.display()));
    let (sites, seconds) = (*sites as u64, time_limit.as_secs_f64());
    let what =
        [(*executions, "execution"), (sites, "instruction"), (functions.len() as u64, "function")];
    let [ran, instructions, within] = what.map(|(number, noun)| count(number, noun));
    summary.line("sites", format_args!("{ran} of {instructions}, in {within}"));
    for (name, own) in functions.iter().take(3) {
        summary.line("", format_args!("{:5.1}% {name}", 100.0 * *own as f64 / *executions as f64));
    }
    if !left_out.is_empty() {
        let names = left_out.join(", ");
        summary.line("left out", format_args!("assembly that cannot be counted: {names}"));
    }
    summary.line(
        "limit",
        format_args!("a trial is hung after {seconds:.2} s of processor time and sleep"),
    );
    summary.set(
        "profile",
        json!({
            "executable": executable.to_string_lossy(),
            "processes": process_count,
            "sites": sites,
            "executions": executions,
            "functions": serde_json::Map::from_iter(functions.iter().map(|(name, own)| (name.clone(), json!(own)))),
            "left_out": left_out,
            "time_limit_seconds": seconds,
        }),
    );
}
