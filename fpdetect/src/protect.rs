//! Anything that steps a state, under a plan and on the shared rollback loop.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use ndarray::ArrayView3;
use recovery::{Evidence, Ranks, Recovery, Report, Seal, Simulation, Verdict, WidenedTripwire};
use stencils::{Grid, Real, Visitor};

use crate::Error;
use crate::detector::{Detector, Pace};
use crate::probes::Distrust;
use crate::ranks::agree;
use crate::reading::{Readings, Survey};
use crate::schedule::Window;

/// Code that steps a stencil, with the arrays that it steps.
pub(crate) trait Advance<T: Real> {
    /// Takes the state through `steps`, and shows each cell of the result to one of the `visitors`.
    fn advance<V: Visitor<T>>(
        &mut self,
        steps: Range<u64>,
        visitors: &mut [V],
    ) -> Result<(), Error>;

    /// The same for the `steps` that end a window, with the readers of a `survey`.
    fn conclude(&mut self, steps: Range<u64>, survey: &Survey, _: Pace) -> Result<Readings, Error> {
        Ok(survey.take(|readers| self.advance(steps, readers))?.into())
    }

    /// The arrays of [`Stencil::data`](stencils::Stencil::data).
    fn data(&self) -> Vec<ArrayView3<'_, T>>;

    /// Returns the traces of its receivers, if it records any.
    fn get_traces(&self) -> &[Grid<T>] {
        &[]
    }

    /// Returns a bound on each array within the steps, if one is known without measuring them.
    fn get_known_peaks(&self) -> Option<Vec<f64>> {
        None
    }
}

/// Such code that can also be taken back.
pub(crate) trait Stepper<T: Real>: Advance<T> {
    /// The arrays of [`Stencil::state`](stencils::Stencil::state).
    fn state(&self) -> Result<Vec<ArrayView3<'_, T>>, Error>;

    /// Keeps the present state for [`restore`](Self::restore).
    fn save(&mut self) -> Result<(), Error>;

    /// Repairs the inputs of `window`, and goes back to the saved state, which had the seals `state`
    /// when it was armed. Returns whether that state is intact.
    fn restore(&mut self, window: &Range<u64>, state: &[Seal]) -> Result<bool, Error>;

    /// Has `overwrite` fill each array in which replicas must be alike.
    fn overwrite(&mut self, _overwrite: &mut dyn FnMut(&mut [u8])) {}

    /// Adds to the probes' `verdict` that of its own checks, such as those of its inputs. `armed` are
    /// the seals of the state from which the probes have predicted.
    fn review(&mut self, window: &Range<u64>, armed: &[Seal], verdict: Verdict) -> Verdict;

    /// Returns a hash of what the steps have produced besides the state.
    fn hash_outputs(&mut self) -> u64 {
        0
    }

    /// Checks a state that is about to be handed out against the `seals` of its reading, if that was
    /// taken from a copy in the cache.
    fn confirm(&self, _window: &Range<u64>, _seals: &[Seal]) -> Verdict {
        Verdict::Clean
    }

    /// Whether the same steps are known to give the same bits each time.
    fn is_reproducible(&self) -> bool;

    /// Called once for each window that the run goes on from, with the step and the seals at its end.
    /// Only an observer goes on from a state that is not verified. `Break` ends the run.
    fn commit(
        &mut self,
        step: u64,
        seals: &[Seal],
        is_verified: bool,
    ) -> Result<ControlFlow<()>, Error>;

    /// Called after that, with the seals that the state had when it was checked.
    fn checkpoint(&mut self, _report: &Report, _seals: &[Seal]) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

pub(crate) fn run<T: Real>(
    detector: &mut Detector<T>,
    stepper: &mut impl Stepper<T>,
    steps: Range<u64>,
    recovery: &Recovery,
) -> Result<Report, Error> {
    if !steps.is_empty() {
        let window = detector.plan.choice.schedule.window(steps.start, Some(steps.end));
        agree(recovery.ranks.as_ref(), detector.arm(window, &stepper.state()?, &stepper.data()))?;
    }
    resume(detector, stepper, steps, recovery)
}

/// The same with a detector that is armed at the first of `steps`.
pub(crate) fn resume<T: Real>(
    detector: &mut Detector<T>,
    stepper: &mut impl Stepper<T>,
    steps: Range<u64>,
    recovery: &Recovery,
) -> Result<Report, Error> {
    let mut protected = Protected {
        detector,
        stepper,
        ranks: recovery.ranks.as_ref(),
        last: steps.end,
        attempts: Vec::new(),
        has_failed: false,
        is_corrupt: false,
    };
    if !steps.is_empty() {
        protected.stepper.save()?;
    }
    recovery.run(&mut protected, steps).map(|report| protected.add_widened_tripwire(report))
}

struct Protected<'a, T, S> {
    detector: &'a mut Detector<T>,
    stepper: &'a mut S,
    ranks: Option<&'a Arc<dyn Ranks>>,
    last: u64,
    /// The fingerprints of this window's attempts, and whether the last was corrupt.
    attempts: Vec<u64>,
    has_failed: bool,
    /// Whether an observer has gone on from a corrupt state, about which nothing can be assumed.
    is_corrupt: bool,
}

impl<T: Real, S: Stepper<T>> Protected<'_, T, S> {
    fn window(&self, start: u64) -> Window {
        self.detector.plan.choice.schedule.window(start, Some(self.last))
    }

    fn arm(&mut self, start: u64) -> Result<(), Error> {
        self.detector.arm(self.window(start), &self.stepper.state()?, &self.stepper.data())
    }

    /// Fails on all ranks if the committed state shows the scheme to be unstable on any.
    fn require_stability(&mut self) -> Result<(), Error> {
        if let Some(ranks) = self.ranks {
            let scales = self.detector.first_scales();
            let whole = ranks.reduce(&(self.is_corrupt, scales.to_vec()), |a, b| {
                (a.0 || b.0, a.1.into_iter().zip(b.1).map(|(a, b)| a.max(b)).collect())
            });
            self.is_corrupt = whole.0;
            scales.iter_mut().zip(whole.1).for_each(|(own, whole)| *own = whole);
        }
        let data = self.stepper.data();
        let stability =
            if self.is_corrupt { Ok(()) } else { self.detector.require_stability(&data) };
        agree(self.ranks, stability).map(drop)
    }

    /// Adds the least sensitive tripwire of any rank to `report`.
    fn add_widened_tripwire(&self, report: Report) -> Report {
        let own = self.detector.find_widened_tripwire();
        let select = |a: Option<_>, b| {
            a.into_iter().chain(b).reduce(WidenedTripwire::select_least_sensitive)
        };
        // Readings round differently on each replica's threads, so a rank's value is its leader's.
        let reduce = |ranks: &Arc<dyn Ranks>| ranks.reduce(&ranks.once(|| own.clone()), select);
        let widened_tripwire = self.ranks.map_or_else(|| own.clone(), reduce);
        Report { widened_tripwire, ..report }
    }

    /// Advances through `window`. Returns this process's verdict, and its fingerprint.
    fn check(&mut self, window: &Range<u64>) -> Result<(Verdict, u64), Error> {
        let next = (window.end < self.last).then(|| self.window(window.end));
        let mut verdict = self.detector.attempt(self.stepper, next.clone(), Pace::Full)?;
        let mut bits = self.hash_result();
        if self.is_corrupt && matches!(verdict, Verdict::Suspect(_)) {
            verdict = Verdict::Clean;
        }
        // The same bits twice are either growth or a fault that comes back. So is a doubt that
        // several replays have not settled.
        let is_repeat = self.attempts.contains(&bits);
        let is_tracked = verdict.is_in_doubt() && (is_repeat || self.attempts.len() >= 2);
        if is_tracked {
            verdict = match self.replay(&next, Pace::Tracking, &mut bits)? {
                Some(replay) => verdict.or(replay),
                // Without its saved state, nothing can settle the doubt.
                None => verdict.into_corrupt(),
            };
        }
        // Tables that were corrupted while they were built reject a correct state.
        if is_repeat && self.some_probe_has_failed(&verdict) {
            self.detector.distrust_tables(Distrust::All);
            let pace = if is_tracked || self.ranks.is_some() { Pace::Tracking } else { Pace::Full };
            verdict = self.replay(&next, pace, &mut bits)?.unwrap_or(verdict);
        }
        let every = self.detector.plan.choice.schedule.every;
        if is_handed_out(window.end, self.last, every) {
            verdict = verdict.or(self.stepper.confirm(window, self.detector.reached_seals()));
        }
        Ok((self.stepper.review(window, self.detector.seals(), verdict), bits))
    }

    fn hash_result(&mut self) -> u64 {
        self.detector.fingerprint().wrapping_add(self.stepper.hash_outputs())
    }

    /// Takes the window again within one attempt, unless its saved state is lost.
    fn replay(
        &mut self,
        next: &Option<Window>,
        pace: Pace,
        bits: &mut u64,
    ) -> Result<Option<Verdict>, Error> {
        if !self.roll_back()? {
            return Ok(None);
        }
        let verdict = self.detector.attempt(self.stepper, next.clone(), pace)?;
        if self.stepper.is_reproducible() {
            *bits = self.hash_result();
        }
        Ok(Some(verdict))
    }

    /// The ranks that share a grid all get the same answer.
    fn some_probe_has_failed(&self, verdict: &Verdict) -> bool {
        let own = matches!(verdict, Verdict::Corrupt(found) if found.evidence == Evidence::Probe);
        self.detector.plan.part.as_ref().map_or(own, |part| !part.team.all(!own))
    }
}

/// Whether the state after `step` is a result or a snapshot. The next window checks any other, and so
/// does a checkpoint.
pub(crate) fn is_handed_out(step: u64, last: u64, every: Option<u64>) -> bool {
    step == last || every.is_some_and(|every| step.is_multiple_of(every))
}

/// How readings round depends on the threads, and so may a suspicion. Replicas that hold the same
/// `bits` must not differ over it, so they take their leader's.
fn with_leaders_suspicion(ranks: &Arc<dyn Ranks>, own: Verdict, bits: u64) -> Verdict {
    let (leaders, leaders_bits) = ranks.once(|| (own.clone(), bits));
    let is_proven = [&own, &leaders].iter().any(|verdict| matches!(verdict, Verdict::Corrupt(_)));
    if is_proven || leaders_bits != bits { own } else { leaders }
}

impl<T: Real, S: Stepper<T>> Simulation for Protected<'_, T, S> {
    type Error = Error;

    fn window_end(&self, start: u64) -> u64 {
        self.window(start).steps.end
    }

    fn attempt(&mut self, window: Range<u64>) -> Result<Verdict, Error> {
        self.require_stability()?;
        let (mut verdict, bits) = agree(self.ranks, self.check(&window))?.unwrap_or_default();
        if let Some(ranks) = self.ranks {
            verdict = with_leaders_suspicion(ranks, verdict, bits);
        }
        self.attempts.push(bits);
        self.has_failed = matches!(verdict, Verdict::Corrupt(_));
        Ok(verdict)
    }

    fn fingerprint(&self) -> u64 {
        self.attempts.last().copied().unwrap_or_default()
    }

    fn is_reproducible(&self) -> bool {
        self.stepper.is_reproducible()
    }

    fn adopt(&mut self, overwrite: &mut dyn FnMut(&mut [u8])) -> Result<(), Error> {
        self.stepper.overwrite(overwrite);
        self.detector.adopt(&self.stepper.state()?, &self.stepper.data());
        self.attempts.pop();
        let bits = self.hash_result();
        self.attempts.push(bits);
        self.has_failed = false;
        Ok(())
    }

    fn commit(&mut self, window: Range<u64>) -> Result<ControlFlow<()>, Error> {
        self.detector.commit();
        self.attempts.clear();
        self.is_corrupt |= self.has_failed;
        if window.end < self.last {
            self.stepper.save()?;
        }
        self.stepper.commit(window.end, self.detector.seals(), !self.is_corrupt)
    }

    fn checkpoint(&mut self, report: &Report) -> ControlFlow<()> {
        let report = self.add_widened_tripwire(report.clone());
        self.stepper.checkpoint(&report, self.detector.seals())
    }

    fn roll_back(&mut self) -> Result<bool, Error> {
        let window = self.detector.window().expect("an armed window").steps.clone();
        let is_whole = self.stepper.restore(&window, self.detector.seals())?;
        // An observer that goes on from here has no verified state at the end of the window.
        self.has_failed = true;
        if is_whole {
            // The fault may have been in the guard's own tables or predictions.
            self.detector.distrust_tables(Distrust::Damaged);
            self.arm(window.start)?;
        }
        Ok(is_whole)
    }
}
