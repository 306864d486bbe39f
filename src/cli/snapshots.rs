//! A numbered series of states beside the output.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use stencils::Problem;

use crate::failure::Failure;
use crate::file_set::FileSet;
use crate::summary::{Summary, count};

pub struct Snapshots {
    pub every: u64,
    output: PathBuf,
    /// Enough for the last step, so that the names sort.
    digits: usize,
    pub written: u64,
    pub time: Duration,
}

impl Snapshots {
    pub fn new(every: u64, output: &Path, problem: &Problem) -> Self {
        Self {
            every,
            output: output.into(),
            digits: problem.steps().to_string().len().max(6),
            written: 0,
            time: Duration::ZERO,
        }
    }

    /// Has `write` write the state after `step` steps to its file, if that is one of the series.
    pub fn offer(
        &mut self,
        step: u64,
        write: impl FnOnce(&Path) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if step.is_multiple_of(self.every) {
            let started = Instant::now();
            write(&self.path(step))?;
            self.written += 1;
            self.time += started.elapsed();
        }
        Ok(())
    }

    /// Adds the snapshots up to `last_step` to `files`.
    pub fn add_outputs(&self, files: &mut FileSet, last_step: u64) -> Result<(), Failure> {
        let is_snapshot = |name: &str| {
            name.rsplit('.').nth(1).and_then(|number| number.parse().ok()).is_some_and(
                |step: u64| {
                    (1..=last_step).contains(&step)
                        && step.is_multiple_of(self.every)
                        && self.path(step).ends_with(name)
                },
            )
        };
        let directory = self.output.parent().unwrap_or(&self.output);
        files.add_output_series("--output with --snapshot-every", directory, is_snapshot)
    }

    pub fn describe(&self, summary: &mut Summary) {
        let text = match self.written {
            0 => format!("none: the run ended before step {}", self.every),
            files => format!("{}, from {}", count(files, "file"), self.path(self.every).display()),
        };
        summary.line("snapshots", text);
        summary.set("snapshots", self.written);
    }

    /// The file for the state after `step` steps, such as `out.000100.npy`.
    fn path(&self, step: u64) -> PathBuf {
        let extension = self.output.extension().unwrap_or_default().display();
        self.output.with_extension(format!("{step:00$}.{extension}", self.digits))
    }
}
