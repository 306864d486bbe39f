//! The result of a run without faults, and the verdict on any other run.

use std::time::Duration;

use super::comparison::{Comparison, excerpt, is_text, lines};
use super::launcher::{Launcher, Run, output_name};
use super::tracer::{Ending, Limits};
use crate::machine::Program;
use crate::{Error, Outcome, Trial};

/// How many runs must agree, before the counted one.
const CLEAN_RUNS: usize = 3;
/// The exit code of a program that has found corruption.
const DETECTED: u8 = 3;

pub struct Reference {
    comparison: Comparison,
    /// The exit codes that report a detection.
    detected_exit_codes: Vec<i32>,
    /// The name and content of each compared file.
    outputs: Vec<(String, Vec<u8>)>,
    /// The most that a clean run used.
    pub time: Duration,
}

impl Reference {
    /// Takes the result from `first_run`. Refuses a program whose result is missing or varies.
    pub fn establish(
        program: &Program,
        launcher: &Launcher,
        comparison: Comparison,
        limits: Limits,
        first_run: Run,
    ) -> Result<Self, Error> {
        let codes = program.detected_exit_codes.iter().chain(&[DETECTED]);
        let detected_exit_codes = codes.map(|&code| code.into()).collect();
        let mut reference =
            Self { comparison, detected_exit_codes, outputs: Vec::new(), time: first_run.time };
        reference.confirm(&first_run, limits, "without a fault")?;
        for (path, output) in launcher.outputs.iter().zip(first_run.outputs) {
            reference.adopt(output_name(path), output)?;
        }
        for _ in 1..CLEAN_RUNS {
            let run = launcher.run(limits, &mut ())?;
            reference.confirm(&run, limits, "without a fault")?;
            reference.time = reference.time.max(run.time);
        }
        Ok(reference)
    }

    fn adopt(&mut self, name: String, output: Option<Vec<u8>>) -> Result<(), Error> {
        let output = output.unwrap_or_default();
        let text = is_text(&output);
        if text && self.comparison.counted(&output).next().is_none() {
            return Err(Error::Refused(format!(
                "the program leaves nothing to compare in {name}, so every fault would look masked; \
                 name the files that hold its result with --compare, and check --ignore"
            )));
        }
        if !text && self.comparison.tolerance > 0.0 {
            return Err(Error::Refused(format!(
                "{name} is not text, so it can only be compared exactly; leave out --tolerance"
            )));
        }
        self.outputs.push((name, output));
        Ok(())
    }

    /// Refuses unless `run`, which had no fault, is as good as the first.
    pub fn confirm(&self, run: &Run, limits: Limits, when: &str) -> Result<(), Error> {
        require_success(run, limits, when)?;
        for (option, event, line) in [
            ("--repaired", "a repair", self.comparison.find_repair(run)),
            ("--detected", "a detection", self.comparison.find_detection(run)),
        ] {
            if let Some(line) = line {
                return Err(Error::Refused(format!(
                    "{option} matches a line {when}; make it match only {event}:\n  {line}"
                )));
            }
        }
        match self.difference(run, 5) {
            None => Ok(()),
            Some((name, lines)) => Err(Error::Refused(format!(
                "{name} varies {when}:\n  {}\n\
                 leave such lines out with --ignore PATTERN, or allow for rounding with --tolerance",
                lines.join("\n  ")
            ))),
        }
    }

    /// The first compared file that is wrong after `run`, and at `most` so many of its wrong lines.
    fn difference(&self, run: &Run, most: usize) -> Option<(&str, Vec<String>)> {
        let mut files = self.beside(run);
        let (name, clean, other) =
            files.find(|(_, clean, other)| !self.tolerates(self.comparison.error(clean, other)))?;
        Some((name, self.comparison.differences(clean, other, most)))
    }

    /// Each compared file's name, its clean content and its content after `run`.
    fn beside<'a, 'r>(
        &'a self,
        run: &'r Run,
    ) -> impl Iterator<Item = (&'a str, &'a [u8], &'r [u8])> {
        let pairs = self.outputs.iter().zip(&run.outputs);
        pairs
            .map(|((name, clean), other)| (&**name, &**clean, other.as_deref().unwrap_or_default()))
    }

    fn tolerates(&self, error: f64) -> bool {
        error <= self.comparison.tolerance
    }

    /// A digest of the result, if every clean run is sure to give the same.
    pub fn digest(&self) -> Option<u64> {
        let counted = self.outputs.iter().flat_map(|(_, output)| self.comparison.counted(output));
        let chain = |digest, line| twox_hash::XxHash3_64::oneshot_with_seed(digest, line);
        (self.comparison.tolerance == 0.0).then(|| counted.fold(0, chain))
    }

    /// What became of a run in which a fault landed.
    pub fn judge(&self, run: &Run) -> Trial {
        let plain = |outcome, note| Trial { note, ..Trial::new(outcome, Vec::new()) };
        let detection = self.comparison.find_detection(run);
        let reports_detection = |code| self.detected_exit_codes.contains(&code);
        match run.ending {
            Ending::Status(status) if status.success() => {
                let errors =
                    self.beside(run).map(|(_, clean, other)| self.comparison.error(clean, other));
                let error = errors.fold(0.0, f64::max);
                let repair = self.comparison.find_repair(run).or(detection);
                let right = self.tolerates(error);
                let outcome = match repair {
                    Some(_) => Outcome::Detected,
                    None if right => Outcome::Masked,
                    None => Outcome::Silent,
                };
                let repaired = repair.is_some().then_some(right);
                let wrong = (!right).then(|| self.difference(run, 1)).flatten();
                let note = wrong.map(|(name, lines)| format!("{name}: {}", lines.join(" ")));
                Trial { error: Some(error), repaired, ..plain(outcome, note.or(repair)) }
            }
            Ending::Status(status)
                if detection.is_some() || status.code().is_some_and(reports_detection) =>
            {
                Trial {
                    repaired: Some(false),
                    ..plain(Outcome::Detected, detection.or_else(|| last_lines(run, 1).next()))
                }
            }
            Ending::OutOfTime => plain(Outcome::Hung, None),
            ending => plain(Outcome::Crashed, Some(ending.to_string())),
        }
    }
}

/// Refuses a run without a fault that did not exit with 0. `when` describes that run.
pub fn require_success(run: &Run, limits: Limits, when: &str) -> Result<(), Error> {
    if matches!(run.ending, Ending::Status(status) if status.success()) {
        return Ok(());
    }
    let output: String = last_lines(run, 5).map(|line| format!("  {line}\n")).collect();
    let help = remedy(run.ending, limits);
    Err(Error::Refused(format!("the program fails {when}: {}\n{output}{help}", run.ending)))
}

/// Of standard error, or else of standard output.
fn last_lines(run: &Run, count: usize) -> impl Iterator<Item = String> {
    let said = if run.stderr.is_empty() { &run.stdout } else { &run.stderr };
    lines(said).rev().take(count).map(excerpt).collect::<Vec<_>>().into_iter().rev()
}

fn remedy(ending: Ending, limits: Limits) -> String {
    match ending {
        Ending::Status(_) => {
            "it must exit with 0, and it runs in a scratch folder: name files that it reads with --input"
                .into()
        }
        Ending::OutOfTime => format!("raise --time-limit from {} s", limits.time.as_secs_f64()),
        Ending::OutOfMemory => format!("raise --memory-limit from {} MiB", limits.memory >> 20),
        Ending::OutOfSpace => format!("raise --output-limit from {} MiB", limits.output >> 20),
    }
}
