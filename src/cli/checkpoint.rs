//! `--checkpoint`: when a run saves its state, and what it says about that.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use recovery::checkpoint::{Checkpoint, Checkpoints, Due, Error, Identity, is_checkpoint_file};
use recovery::{Recovery, Report};
use serde_json::json;

use crate::failure::Failure;
use crate::faults::FaultOptions;
use crate::file_set::FileSet;
use crate::signals::StopRequest;
use crate::summary::{Summary, count, print_diagnostic};

/// Longer than any job, and shorter than `30M`, which is months.
const LONGEST_INTERVAL: Duration = Duration::from_secs(28 * 24 * 3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Checkpoints")]
pub struct CheckpointOptions {
    /// Resume from the newest checkpoint in this folder, and save verified states there: from time
    /// to time, at the end, and on SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2 or SIGXCPU.
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,
    /// The time between checkpoints, such as 90s, 30m or 2h. With 0, every window is saved.
    #[arg(long, value_name = "TIME", requires = "checkpoint", default_value = "30m", value_parser = interval)]
    checkpoint_every: Duration,
}

fn interval(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(interval) if interval <= LONGEST_INTERVAL => Ok(interval),
        Ok(_) => Err("that is more than 28 days; minutes are `m`, as in 30m".into()),
        Err(cause) => Err(format!("{cause}; write a time such as 90s, 30m or 2h")),
    }
}

impl CheckpointOptions {
    /// Returns the value of `key` in the identity of the newest checkpoint, if there is one.
    pub fn read_saved_value(&self, key: &str) -> Option<String> {
        let identity = recovery::checkpoint::read_identity(self.checkpoint.as_deref()?)?;
        identity.get(key).map(String::from)
    }

    /// Adds the checkpoint directory and the files that a run keeps there to `files`.
    pub fn add_outputs(&self, files: &mut FileSet) -> Result<(), Failure> {
        let Some(directory) = &self.checkpoint else { return Ok(()) };
        files.add_outputs("--checkpoint", [directory])?;
        files.add_output_series("--checkpoint", directory, is_checkpoint_file)
    }

    /// Takes the folder, if one was named, for all of `recovery`'s ranks. From now on a termination
    /// signal only asks the run to stop.
    pub fn open(
        &self,
        faults: &FaultOptions,
        recovery: &Recovery,
        identity: impl FnOnce() -> Identity,
    ) -> Result<Option<Keeper>, Failure> {
        let Some(folder) = self.checkpoint.clone() else { return Ok(None) };
        if !faults.are_repeatable() {
            return Err(Failure::bad_input(
                "a resumed run would draw another `--inject random`\nhelp: give it a --seed",
            ));
        }
        let ranks = recovery.ranks.clone();
        let speaks = ranks.as_ref().is_none_or(|ranks| (ranks.rank(), ranks.replica()) == (0, 0));
        let checkpoints =
            Checkpoints::open(&folder, identity(), ranks).map_err(Failure::bad_input)?;
        let stop_request = StopRequest::install_handlers().map_err(Failure::other)?;
        Ok(Some(Keeper {
            checkpoints,
            folder,
            interval: self.checkpoint_every,
            stop_request,
            speaks,
            resumed_at: None,
            newest: None,
            saved: 0,
            failed: 0,
            last_error: None,
            stopped_at: None,
            is_finished: false,
        }))
    }
}

/// Keeps the checkpoints of a run. All processes make the same calls, and get the same answers.
pub struct Keeper {
    checkpoints: Checkpoints,
    folder: PathBuf,
    interval: Duration,
    stop_request: StopRequest,
    /// Whether this is the one process that warns.
    speaks: bool,
    resumed_at: Option<u64>,
    /// The step of the newest checkpoint.
    newest: Option<u64>,
    saved: u64,
    failed: u64,
    /// Why the last try failed, if it did.
    last_error: Option<Error>,
    stopped_at: Option<u64>,
    /// Whether the last try was for the final state.
    is_finished: bool,
}

impl Keeper {
    /// Has `restore` fetch the newest whole checkpoint. Returns its report, with its step, or an
    /// empty one if the run starts afresh.
    pub fn resume(
        &mut self,
        last_step: u64,
        summary: &mut Summary,
        restore: impl FnMut(&Checkpoint<'_>) -> Result<(), Error>,
    ) -> Result<Report, Failure> {
        let resumed = self.checkpoints.resume(last_step, restore).map_err(|error| match error {
            Error::Changed => Failure::corrupt(error),
            _ => Failure::bad_input(error),
        })?;
        for damage in &resumed.passed_over {
            self.warn(format_args!("passed over a damaged checkpoint: {damage}"));
        }
        self.resumed_at = resumed.report.as_ref().map(|report| report.steps);
        self.newest = self.resumed_at;
        if let Some(step) = self.resumed_at {
            summary.line("resumed", format_args!("at step {step}, from {}", self.folder.display()));
        }
        Ok(resumed.report.unwrap_or_default())
    }

    /// Has `save` save the state that was verified at `step`, if one is due or it `is_last`. A failure
    /// does not interrupt the run. `Break` stops the run.
    pub fn offer(
        &mut self,
        step: u64,
        is_last: bool,
        save: impl FnOnce(&mut Checkpoints) -> Result<(), Error>,
    ) -> ControlFlow<()> {
        let due =
            self.checkpoints.due(self.interval, self.stop_request.get_signal_name().is_some());
        if due == Due::No && !is_last {
            return ControlFlow::Continue(());
        }
        let error = save(&mut self.checkpoints).err();
        let is_news = error != self.last_error;
        match &error {
            None => (self.saved, self.newest) = (self.saved + 1, Some(step)),
            Some(error) if is_news => {
                self.failed += 1;
                self.warn(format_args!("step {step} is not saved: {error}; {}", self.what_stays()));
            }
            Some(_) => self.failed += 1,
        }
        // One more window undoes a fault that struck after the check.
        let tries_again = is_news && error == Some(Error::Changed);
        self.is_finished = is_last;
        self.last_error = error;
        if due == Due::Stop && !is_last && !tries_again {
            self.stopped_at = Some(step);
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    /// Tells what was saved.
    pub fn describe(&self, summary: &mut Summary) {
        let Self { resumed_at, newest, saved, failed, stopped_at, .. } = *self;
        let failures = if failed == 0 { String::new() } else { format!(", {failed} FAILED") };
        let written = count(saved, "checkpoint");
        summary.line("saved", format_args!("{written}{failures}; {}", self.what_stays()));
        let checkpoints = json!({
            "resumed_at": resumed_at, "saved": saved, "failed": failed, "newest": newest,
            "stopped_at": stopped_at,
        });
        summary.set("checkpoints", checkpoints);
    }

    /// Fails if the final state changed after its check, since no later window can undo that.
    pub fn require_intact(&self) -> Result<(), Failure> {
        let spoilt = || {
            format!(
                "the final state changed after it was verified; {}\nhelp: run the same command again",
                self.what_stays()
            )
        };
        if self.is_finished && self.last_error == Some(Error::Changed) {
            Err(Failure::corrupt(spoilt()))
        } else {
            Ok(())
        }
    }

    /// Fails if a signal stopped the run, which then has no result, or if its final state was not saved.
    pub fn require_finished(&self) -> Result<(), Failure> {
        if let Some(error) = self.last_error.as_ref().filter(|_| self.is_finished) {
            let remaining = self.what_stays();
            return Err(Failure::other(format!(
                "the final state is not saved: {error}; {remaining}"
            )));
        }
        let Some(step) = self.stopped_at else { return Ok(()) };
        let signal = self.stop_request.get_signal_name().unwrap_or("a signal to another process");
        Err(Failure::other(format!(
            "stopped by {signal} at step {step}; {}\nhelp: run the same command again to go on",
            self.what_stays()
        )))
    }

    fn what_stays(&self) -> String {
        let folder = self.folder.display();
        match self.newest {
            Some(step) => format!("{folder} holds step {step}"),
            None => format!("{folder} holds no checkpoint"),
        }
    }

    fn warn(&self, text: std::fmt::Arguments<'_>) {
        if self.speaks {
            print_diagnostic(format_args!("warning: {text}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Options {
        #[command(flatten)]
        checkpoint: CheckpointOptions,
        #[command(flatten)]
        faults: FaultOptions,
    }

    #[test]
    fn change_after_the_last_check_spoils_the_result_and_an_earlier_one_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().to_str().unwrap();
        let Options { checkpoint, faults } =
            Options::parse_from(["", "--checkpoint", path, "--checkpoint-every", "0"]);
        let keeper = checkpoint.open(&faults, &Recovery::default(), Identity::default);
        let mut keeper = keeper.unwrap().unwrap();
        for (is_last, code) in [(false, None), (true, Some(3))] {
            assert!(keeper.offer(1, is_last, |_| Err(Error::Changed)).is_continue());
            assert_eq!(keeper.require_intact().err().map(|failure| failure.code), code);
        }
    }
}
