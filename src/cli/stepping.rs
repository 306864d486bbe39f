//! The engine as a run drives it: with injections between steps, and a progress bar.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use fpdetect::{Checksums, Driver, Share};
use indicatif::ProgressBar;
use recovery::{Detection, MAX_ATTEMPTS, Report, Seal};
use stencils::{Engine, Real};

use crate::failure::Failure;
use crate::injection::{Injection, Strike};
use crate::part::{Contents, Part};
use crate::resumption::Resumption;
use crate::snapshots::Snapshots;
use crate::summary::progress_bar;

/// About how many cell-steps an unguarded run takes between two moves of the progress bar.
const WORK_PER_TICK: u64 = 1 << 31;

pub struct Stepping<'a, T> {
    pub part: &'a Part<'a>,
    pub engine: Engine<T>,
    /// In order of their steps.
    pending: Vec<Injection>,
    /// Those in this rank.
    pub strikes: Vec<Strike>,
    /// The checksums of the inputs and results, or `None` if values are not guarded.
    pub checksums: Option<Checksums<T>>,
    /// The faults that were found outside the windows: in planning, and in writing files.
    pub detections: Vec<Detection>,
    pub snapshots: Option<Snapshots>,
    pub resumption: Option<Resumption>,
    /// Why the run was stopped, if a snapshot could not be written.
    pub write_error: Option<Failure>,
    progress: ProgressBar,
}

impl<'a, T: Real> Stepping<'a, T> {
    pub fn new(part: &'a Part<'a>, engine: Engine<T>, mut pending: Vec<Injection>) -> Self {
        pending.sort_by_key(|injection| injection.step);
        Self {
            part,
            engine,
            pending,
            checksums: None,
            detections: Vec::new(),
            strikes: Vec::new(),
            snapshots: None,
            resumption: None,
            write_error: None,
            progress: progress_bar(part.problem.steps(), "step"),
        }
    }

    pub fn run_unguarded(&mut self, Range { mut start, end: steps }: Range<u64>) -> Report {
        let (share, depth) = (&self.part.share, self.engine.sweeper.tiling.depth as u64);
        let tick = match share.is_part() {
            true => share.partition.window(),
            false => {
                (WORK_PER_TICK / self.engine.state()[0].len() as u64).max(1).next_multiple_of(depth)
            }
        };
        let every = self.snapshots.as_ref().map_or(steps, |snapshots| snapshots.every);
        let report = |steps| Report { steps, ..Report::default() };
        while start < steps {
            let end = steps.min(start + tick).min((start + 1).next_multiple_of(every));
            let rest = self.intervene(start..end);
            share.advance(&mut self.engine, rest);
            start = end;
            if self.verified(end).is_break() || self.checkpoint(&report(end), &[]).is_break() {
                break;
            }
        }
        report(start)
    }

    /// Writes the verified state after `step` steps, again if it changes in memory meanwhile.
    pub fn write(&mut self, path: &Path, contents: Contents, step: u64) -> Result<(), Failure> {
        let describe =
            |cause: String| Failure::corrupt(format!("{} is not written: {cause}", path.display()));
        self.repair_results(contents).map_err(|found| describe(found.to_string()))?;
        for _ in 0..MAX_ATTEMPTS {
            let is_intact =
                self.part.write(path, contents, (&self.engine, step), &mut self.detections)?;
            match self.repair_results(contents) {
                Ok(0) if is_intact => return Ok(()),
                Ok(_) => {}
                Err(_) => break,
            }
        }
        let cannot_remove = |cause| {
            Failure::corrupt(format!(
                "{} is corrupt, and cannot be removed: {cause}",
                path.display()
            ))
        };
        self.part.job.once(|| std::fs::remove_file(path).map_err(cannot_remove))?;
        Err(describe("the result changed in memory while it was written".into()))
    }

    /// Repairs the `contents` of the last verified state on all ranks. Returns the number of repairs, or
    /// a change that could not be repaired.
    pub fn repair_results(&mut self, contents: Contents) -> Result<usize, Box<Detection>> {
        let Some(checksums) = &self.checksums else { return Ok(0) };
        let changes = checksums.repair_results(
            &mut self.engine,
            contents == Contents::FieldsAndTraces,
            Some(&self.part.share),
        );
        self.detections.extend_from_slice(&changes);
        changes
            .iter()
            .find(|found| !found.repaired)
            .map_or(Ok(changes.len()), |found| Err(found.clone().into()))
    }

    pub fn clear_progress(&self) {
        self.progress.finish_using_style();
    }
}

impl<T: Real> Driver<T> for Stepping<'_, T> {
    fn engine(&self) -> &Engine<T> {
        &self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine<T> {
        &mut self.engine
    }

    fn split_mut(&mut self) -> (&mut Engine<T>, Option<&mut Checksums<T>>) {
        (&mut self.engine, self.checksums.as_mut())
    }

    fn share(&self) -> Option<&Share> {
        Some(&self.part.share)
    }

    /// Advances up to the last injection that falls in `steps`.
    fn intervene(&mut self, steps: Range<u64>) -> Range<u64> {
        let is_due = |step: u64| step <= steps.end && (step > steps.start || steps.start == 0);
        let mut reached = steps.start;
        for injection in self.pending.iter().filter(|injection| is_due(injection.step)) {
            self.engine.advance(reached..injection.step);
            reached = injection.step;
            self.strikes.extend(injection.strike(&mut self.engine, self.part));
        }
        self.pending.retain(|injection| injection.repeats || !is_due(injection.step));
        reached..steps.end
    }

    fn verified(&mut self, step: u64) -> ControlFlow<()> {
        self.progress.set_position(step);
        if let Some(mut snapshots) = self.snapshots.take() {
            let write = |path: &_| self.write(path, Contents::Fields, step);
            self.write_error = snapshots.offer(step, write).err();
            self.snapshots = Some(snapshots);
        }
        if self.write_error.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn observe_corrupt_window(&mut self, step: u64) -> ControlFlow<()> {
        self.progress.set_position(step);
        ControlFlow::Continue(())
    }

    fn checkpoint(&mut self, report: &Report, seals: &[Seal]) -> ControlFlow<()> {
        let Some(mut resumption) = self.resumption.take() else { return ControlFlow::Continue(()) };
        let flow = resumption.offer(self, report, seals);
        self.resumption = Some(resumption);
        flow
    }
}
