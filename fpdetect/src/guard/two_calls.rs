//! `arm` and `check`, for a loop that the guard does not own.
//!
//! The guard cannot replay a window here, so a suspect verdict asks the caller to. Until the caller
//! does, the suspicion is open, and the last verified state is kept beside the suspect one.

use std::ops::Range;

use recovery::{Detection, Report, Verdict};
use stencils::Real;

use super::Guard;
use super::loops::Finished;
use super::recomputation::Recomputation;
use super::saved::SavedState;
use crate::detector::{Detector, Pace};
use crate::probes::Distrust;
use crate::schedule::Window;
use crate::{Arrays, Error, State};

/// What the checks since the last verified state have found.
#[derive(Clone, Debug)]
pub(super) struct CheckHistory<T> {
    corrupt: Vec<FailedCheck>,
    suspect: Vec<FailedCheck>,
    /// The fault in the caller's state, if its last check was corrupt and it was not restored.
    unrestored_fault: Option<Detection>,
    open_suspicion: Option<Suspicion<T>>,
    /// A suspicion that was open when the guard was armed again.
    abandoned_suspicion: Option<Detection>,
}

#[derive(Clone, Debug)]
struct FailedCheck {
    detection: Detection,
    state_hash: u64,
    /// Whether the caller may go on from this suspect state without a replay.
    is_harmless: bool,
}

/// A suspect check that the caller has not replayed, with the last verified state before it.
#[derive(Clone, Debug)]
struct Suspicion<T> {
    check: FailedCheck,
    detector: Detector<T>,
    saved: SavedState<T>,
}

impl<T> Default for CheckHistory<T> {
    fn default() -> Self {
        Self {
            corrupt: Vec::new(),
            suspect: Vec::new(),
            unrestored_fault: None,
            open_suspicion: None,
            abandoned_suspicion: None,
        }
    }
}

impl<T: Real> CheckHistory<T> {
    /// Starts over from a state that the caller trusts. It may descend from a suspect one, so an open
    /// suspicion still fails [`Guard::finish`].
    pub fn restart(&mut self) {
        let abandoned_suspicion = self.find_unsettled_suspicion().cloned();
        *self = Self { abandoned_suspicion, ..Self::default() };
    }

    /// Forgets the failed checks of a window that has passed.
    fn clear_window(&mut self) {
        *self = Self { abandoned_suspicion: self.abandoned_suspicion.take(), ..Self::default() };
    }

    fn find_unsettled_suspicion(&self) -> Option<&Detection> {
        let open = self.open_suspicion.as_ref().filter(|open| !open.check.is_harmless);
        self.abandoned_suspicion.as_ref().or(open.map(|open| &open.check.detection))
    }

    pub fn forget_sources(&mut self) {
        self.open_suspicion.iter_mut().for_each(|open| open.detector.forget_sources());
    }

    fn has_open_suspicion(&self) -> bool {
        self.open_suspicion.is_some()
    }

    /// Returns whether the last corrupt state had the bits of an earlier one.
    fn has_repeated_corruption(&self) -> bool {
        self.corrupt.split_last().is_some_and(|(last, earlier)| {
            earlier.iter().any(|check| check.state_hash == last.state_hash)
        })
    }

    fn report_failure(&self, step: u64) -> Error {
        Error::Unrepaired(Report {
            steps: step,
            detections: self.corrupt.iter().map(|check| check.detection.clone()).collect(),
            is_failure_deterministic: self.has_repeated_corruption(),
            ..Report::default()
        })
    }
}

impl<T: Real> Guard<'_, T> {
    /// Trusts `state` as it is after `step` steps, and saves it.
    ///
    /// A passed [`check`](Self::check) arms the next window. Call this again only after changing
    /// the state in some other way than by stepping it.
    ///
    /// # Errors
    /// If an array is missing, misshapen or not finite, or if the plan's watches overlap.
    pub fn arm(&mut self, step: u64, state: impl Arrays<T>) -> Result<(), Error> {
        if self.plan().window() > self.lookahead() {
            return Err(Error::Usage(
                "overlapping windows need `run`; build with `.overlap(false)`".into(),
            ));
        }
        self.history.restart();
        self.detector.disarm();
        let saved = self.store.save(step, &state);
        self.store.share(saved)?;
        // A prediction from the copy makes the first check fail if the two differ.
        let window = self.plan_window(step);
        self.detector.arm(window, &self.store.saved(), &self.store.data.views())
    }

    /// Judges `state` as it is after `step` steps, at most a lookahead after the last check.
    ///
    /// A [`Clean`](Verdict::Clean) state is saved, and the next window is armed. After any other
    /// verdict, call [`restore`](Self::restore) and repeat the steps: a [`Suspect`](Verdict::Suspect)
    /// state passes if it comes back with the same bits.
    ///
    /// A loop that cannot repeat steps may go on from a suspect state. Unless the guard's own
    /// recomputation of the window agrees with that state, later checks stay suspect, and
    /// [`finish`](Self::finish) fails.
    ///
    /// # Errors
    /// If the guard is not armed for that step, the values overflow, the first window shows that
    /// the loop is not the stencil, or the window has been corrupt four times.
    pub fn check(&mut self, step: u64, state: impl Arrays<T>) -> Result<Verdict, Error> {
        if self.history.open_suspicion.as_ref().is_some_and(|open| open.check.is_harmless) {
            self.history.clear_window();
        }
        let window = self.close_window_at(step)?;
        let mut verdict = self.judge_window(&window, &state, None)?;
        let state_hash = self.detector.fingerprint();
        // Without a recomputation, the guarantee alone must cover a state that touched the tripwire.
        let mut is_harmless = !verdict.is_in_doubt() && !self.guarantee().is_weak();
        if let Verdict::Suspect(_) = verdict
            && let Some(recomputation) = self.recompute(&window)?
        {
            is_harmless = self.matches_recomputation(&recomputation, &state)?;
            if verdict.is_in_doubt() {
                verdict = verdict.or(self.judge_window(&window, &state, Some(&recomputation))?);
            }
        }
        let describe = |detection| FailedCheck { detection, state_hash, is_harmless };
        self.history.unrestored_fault = None;
        match verdict {
            Verdict::Corrupt(found) => return self.reject_state(describe(found)),
            // Such a state must not be stepped, whatever made it.
            Verdict::Suspect(found) if !self.detector.has_reached_finite_values() => {
                return self.reject_state(describe(found));
            }
            Verdict::Suspect(found) => self.open_suspicion(describe(found)),
            Verdict::Clean => self.record_disproved_suspicions(),
        }
        self.detector.commit();
        self.store.save(step, &state)?;
        Ok(match &self.history.open_suspicion {
            Some(open) => Verdict::Suspect(open.check.detection.clone()),
            None => {
                self.history.clear_window();
                Verdict::Clean
            }
        })
    }

    /// Puts the last verified state back into `state`, and returns its step. The guard is armed there.
    ///
    /// # Errors
    /// If the guard was never armed, the saved state is itself damaged beyond repair, or an array
    /// of data has changed and cannot be repaired.
    pub fn restore(&mut self, state: &mut impl State<T>) -> Result<u64, Error> {
        if let Some(open) = self.history.open_suspicion.take() {
            self.detector = open.detector;
            self.store.saved = open.saved;
        }
        let window = self.armed_window()?;
        let step = window.steps.start;
        let data = self.store.data.repair(&window.steps);
        // Tables that were corrupted while they were built reject a correct state.
        let is_repeated = self.history.has_repeated_corruption();
        self.detector.distrust_tables(if is_repeated { Distrust::All } else { Distrust::Damaged });
        self.arm_on_saved_state(window)?;
        self.store.restore(state)?;
        self.history.unrestored_fault = None;
        data.map(|()| step)
    }

    /// Ends a sequence of checks, and fails unless its last state can be trusted.
    ///
    /// # Errors
    /// If a corrupt or suspect state was not restored, or a write to the log has failed.
    pub fn finish(&mut self) -> Result<(), Error> {
        if let Some(found) = &self.history.unrestored_fault {
            return Err(Error::NotRestored(Box::new(found.clone())));
        }
        let suspicion = self.history.find_unsettled_suspicion().cloned();
        self.history.abandoned_suspicion = None;
        suspicion.map_or_else(|| self.check_log(), |found| Err(Error::OpenSuspicion(found.into())))
    }

    /// Checks the data and the state. A `recomputation` gives the scale within the window.
    fn judge_window(
        &mut self,
        window: &Range<u64>,
        state: &impl Arrays<T>,
        recomputation: Option<&Recomputation<T>>,
    ) -> Result<Verdict, Error> {
        let is_last = self.plan().request.steps == Some(window.end);
        let next = (!is_last).then(|| self.plan_window(window.end));
        let peaks = recomputation.map(Recomputation::bound_peaks);
        let mut finished = Finished { store: &self.store, state, peaks };
        let verdict = self.detector.attempt(&mut finished, next, Pace::Full)?;
        if let changed @ Verdict::Corrupt(_) = self.store.data.check(window) {
            return Ok(changed);
        }
        if recomputation.is_none() {
            self.loop_is_proven |=
                !verdict.is_in_doubt() && !matches!(verdict, Verdict::Corrupt(_));
            self.rule_out_wrong_kernel(window.clone(), state)?;
        }
        Ok(verdict)
    }

    fn reject_state(&mut self, check: FailedCheck) -> Result<Verdict, Error> {
        let found = check.detection.clone();
        self.recovery.record(&found);
        self.history.unrestored_fault = Some(found.clone());
        self.history.corrupt.push(check);
        if self.history.corrupt.len() >= recovery::MAX_ATTEMPTS {
            return Err(self.history.report_failure(self.store.saved.step));
        }
        Ok(Verdict::Corrupt(found))
    }

    /// Opens a suspicion, unless one is open or replays have settled this one. As in `run`, the same
    /// bits twice are no fault, and nor are those of a loop that never repeats its bits.
    fn open_suspicion(&mut self, check: FailedCheck) {
        let CheckHistory { suspect, open_suspicion: None, .. } = &mut self.history else { return };
        let is_repeated = suspect.iter().any(|earlier| earlier.state_hash == check.state_hash);
        if !is_repeated && suspect.len() + 1 < recovery::MAX_ATTEMPTS {
            suspect.push(check.clone());
            let (detector, saved) = (self.detector.clone(), self.store.saved.clone());
            self.history.open_suspicion = Some(Suspicion { check, detector, saved });
        }
    }

    /// Reports the suspect states that both a recomputation and a clean replay have contradicted.
    fn record_disproved_suspicions(&mut self) {
        if self.history.has_open_suspicion() {
            return;
        }
        for check in std::mem::take(&mut self.history.suspect) {
            if !check.is_harmless {
                self.record_repair(check.detection);
            }
        }
    }

    fn plan_window(&self, start: u64) -> Window {
        let last = self.plan().request.steps.filter(|&last| last > start);
        self.plan().choice.schedule.window(start, last)
    }

    fn armed_window(&self) -> Result<Window, Error> {
        self.detector
            .window()
            .cloned()
            .ok_or_else(|| Error::Usage("the guard is not armed; call `arm` first".into()))
    }

    pub(super) fn arm_on_saved_state(&mut self, window: Window) -> Result<(), Error> {
        self.repair_saved_state()?;
        self.detector.arm(window, &self.store.saved(), &self.store.data.views())
    }

    pub(super) fn repair_saved_state(&mut self) -> Result<(), Error> {
        if self.store.mend(self.detector.seals()) {
            return Ok(());
        }
        Err(Error::SavedStateLost { step: self.store.saved.step })
    }

    /// Makes the armed window end at `step`. If it ended elsewhere, the saved state is read again.
    fn close_window_at(&mut self, step: u64) -> Result<Range<u64>, Error> {
        let Range { start, end } = self.armed_window()?.steps;
        if step <= start || step - start > self.lookahead() {
            return Err(Error::Usage(format!(
                "the guard is armed at step {start}, so it can check steps {} to {}, not {step}",
                start + 1,
                start + self.lookahead()
            )));
        }
        if step != end {
            self.arm_on_saved_state(Window { steps: start..step, is_last: false })?;
        }
        // Growth in a suspect state says nothing about the scheme.
        if !self.history.has_open_suspicion() {
            self.detector.require_stability(&self.store.data.views())?;
        }
        Ok(start..step)
    }
}
