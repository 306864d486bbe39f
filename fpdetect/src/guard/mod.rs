//! The guard around a loop of the user's own.

mod builder;
mod data;
mod frame;
mod loops;
mod proof;
mod recomputation;
mod saved;
mod store;
mod test_data;
#[cfg(test)]
mod tests;
mod two_calls;

use std::ops::{ControlFlow, Range};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use ndarray::{CowArray, Dimension};
use recovery::{Detection, Recovery, Report, Verdict};
use stencils::Real;

pub use self::builder::Builder;
pub(crate) use self::frame::Order;
use self::loops::{Called, unbroken};
use self::store::Store;
use self::two_calls::CheckHistory;
use crate::detector::Detector;
use crate::{Arrays, DataArray, Error, Guarantee, Plan, State, StateChecksums, protect};

/// Checks a user's loop once per window. It sees the state only between windows, so the loop keeps
/// its own arrays, threads and tiling.
///
/// Either hand it the loop, with [`run`](Self::run), or call [`arm`](Self::arm) and
/// [`check`](Self::check) from a loop that it does not own. It keeps one copy of the state.
#[derive(Debug)]
pub struct Guard<'a, T> {
    detector: Detector<T>,
    store: Store<'a, T>,
    recovery: Recovery,
    /// Whether the loop has been seen to compute the stencil.
    loop_is_proven: bool,
    /// Whether the self-check also runs the loop on pseudo-random values.
    uses_test_data: bool,
    history: CheckHistory<T>,
    /// The checksums of the next run's initial state, taken before planning.
    initial_checksums: Option<StateChecksums>,
    /// The repaired faults that have not been reported yet.
    repairs: Vec<Detection>,
}

impl<'a, T: Real> Guard<'a, T> {
    /// What the guard promises.
    pub fn guarantee(&self) -> Guarantee {
        self.plan().guarantee()
    }

    /// The most steps between [`arm`](Self::arm) and [`check`](Self::check).
    pub fn lookahead(&self) -> u64 {
        self.plan().lookahead()
    }

    /// The probes behind the guarantee. If the arrays are column-major, its axes are reversed.
    pub fn plan(&self) -> &Plan<T> {
        &self.detector.plan
    }

    /// Checks that `state` has the arrays and shapes that [`run`](Self::run) and [`arm`](Self::arm)
    /// need. It reads no values, and asks no other rank.
    ///
    /// # Errors
    /// The [`Error::Usage`] that those calls would return.
    pub fn validate_state(&self, state: impl Arrays<T>) -> Result<(), Error> {
        self.store.validate_arrays(&state)
    }

    /// A copy for an experiment. It shares the tables, repairs what it finds and keeps no log.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self {
            detector: self.detector.clone(),
            store: self.store.clone(),
            recovery: Recovery::default(),
            loop_is_proven: self.loop_is_proven,
            uses_test_data: self.uses_test_data,
            initial_checksums: None,
            history: self.history.clone(),
            repairs: Vec::new(),
        }
    }

    /// The weights of its tables, for an experiment to corrupt. Forks are not affected.
    pub fn tables_mut(&mut self) -> Vec<&mut [f64]> {
        self.detector.plan.tables_mut()
    }

    /// Takes `state` through steps `0..steps` by calling `advance`, and repairs what goes wrong.
    ///
    /// `advance` gets step numbers counted from the start of the run, and may get the same ones
    /// again, so it must have no effect outside the state. A rollback fills the arrays that are
    /// then in `state`, so of two buffers that are swapped, either may hold the result.
    ///
    /// # Errors
    /// If the loop is not the stencil, the values overflow, or a fault comes back on replay. In the
    /// last case `state` is the last one that passed, unless the error says that that is lost.
    /// Under `STENCILGUARD=observe` the run goes on, and returns [`Error::Observed`] at its end.
    pub fn run<S: State<T>>(
        &mut self,
        state: &mut S,
        steps: u64,
        advance: impl FnMut(&mut S, Range<u64>),
    ) -> Result<Report, Error> {
        self.run_with(state, 0..steps, advance, |_, _| ControlFlow::Continue(()))
    }

    /// Like [`run`](Self::run) from any step, and calls `verified` once for each window that has
    /// passed, with the step at its end. That is the place for output; `Break` ends the run.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn run_with<S: State<T>>(
        &mut self,
        state: &mut S,
        steps: Range<u64>,
        advance: impl FnMut(&mut S, Range<u64>),
        verified: impl FnMut(&S, u64) -> ControlFlow<()>,
    ) -> Result<Report, Error> {
        self.try_run(state, steps, unbroken(advance), verified)
    }

    /// Like [`run_with`](Self::run_with), for a loop that can fail or be cancelled within a window.
    ///
    /// # Errors
    /// Also [`Error::Interrupted`] if `advance` breaks, with the last state that passed in `state`.
    pub fn try_run<S: State<T>>(
        &mut self,
        state: &mut S,
        steps: Range<u64>,
        advance: impl FnMut(&mut S, Range<u64>) -> ControlFlow<()>,
        mut verified: impl FnMut(&S, u64) -> ControlFlow<()>,
    ) -> Result<Report, Error> {
        self.try_run_mut(state, steps, advance, |state, step| verified(state, step))
    }

    /// Like [`try_run`](Self::try_run), for a `verified` that must renew the views in `state`.
    ///
    /// # Errors
    /// As for [`try_run`](Self::try_run).
    pub fn try_run_mut<S: State<T>>(
        &mut self,
        state: &mut S,
        steps: Range<u64>,
        mut advance: impl FnMut(&mut S, Range<u64>) -> ControlFlow<()>,
        verified: impl FnMut(&mut S, u64) -> ControlFlow<()>,
    ) -> Result<Report, Error> {
        self.history.restart();
        let mut self_check = Ok(());
        let mut initial_checksums = self.initial_checksums.take();
        if !self.loop_is_proven && !steps.is_empty() {
            initial_checksums.get_or_insert_with(|| StateChecksums::new(&*state));
            self_check = self.compare_first_steps(state, steps.clone(), &mut advance)?;
        }
        // An observer goes on from a mismatch, and fails at the end.
        let self_check = if self.recovery.observe { self_check } else { Ok(self_check?) };
        if !steps.is_empty() {
            let window = self.plan().choice.schedule.window(steps.start, Some(steps.end));
            self.arm_on_intact_state(
                steps.start,
                state,
                initial_checksums.as_ref(),
                |guard, state| {
                    let Self { detector, store, .. } = guard;
                    detector.arm(window.clone(), &store.fields(state)?, &store.data.views())
                },
            )?;
        }
        let mut called = Called {
            store: &mut self.store,
            state,
            step: steps.start,
            is_unverified: false,
            is_lost: false,
            last_step: steps.end,
            result_checksums: None,
            repairs: Vec::new(),
            advance,
            hook: verified,
        };
        let run = || protect::resume(&mut self.detector, &mut called, steps, &self.recovery);
        let outcome = catch_unwind(AssertUnwindSafe(run));
        let Called { is_unverified, is_lost, repairs, .. } = called;
        let seals = self.detector.seals();
        let report = match outcome {
            Ok(Err(Error::Interrupted { .. })) => Err(self.store.break_off(seals, state)),
            Ok(Err(overflow @ Error::Unstable { .. })) if is_unverified => {
                match self.store.break_off(seals, state) {
                    Error::Interrupted { .. } => Err(overflow),
                    error => Err(error),
                }
            }
            Ok(report) => report,
            // An all-reduce has no other way to fail.
            Err(panic) => {
                if is_unverified {
                    self.store.break_off(seals, state);
                }
                resume_unwind(panic)
            }
        };
        self.detector.disarm();
        repairs.into_iter().for_each(|found| self.record_repair(found));
        let mut report = report?;
        report.insert_detections(self.take_repairs());
        self_check?;
        if is_lost && !self.recovery.observe {
            return Err(Error::SavedStateLost { step: report.steps });
        }
        let report = Error::require_repaired(report, &self.recovery)?;
        self.check_log().map(|()| report)
    }

    /// Checks that every detection has reached the [log](Builder::log). [`run`](Self::run) calls this
    /// after its last step, so `state` holds the complete result despite the error.
    ///
    /// # Errors
    /// If a write to the log has failed. The missing lines were printed to standard error.
    pub fn check_log(&self) -> Result<(), Error> {
        Ok(self.recovery.check_log()?)
    }

    /// Replaces the source `name` from the present window on, without planning again.
    ///
    /// # Errors
    /// If the stencil has no such source, or if the array is misshapen or not finite.
    pub fn set_source<D: Dimension>(
        &mut self,
        name: &str,
        array: impl Into<CowArray<'a, T, D>>,
    ) -> Result<(), Error> {
        self.set_source_array(name, array.into().into_dyn().into())
    }

    /// Like [`set_source`](Self::set_source), for an array that another language owns.
    ///
    /// # Errors
    /// As for [`set_source`](Self::set_source).
    pub fn set_source_array(&mut self, name: &str, array: DataArray<'a, T>) -> Result<(), Error> {
        self.store.data.replace(name, array)?;
        self.detector.forget_sources();
        self.history.forget_sources();
        self.detector.window().cloned().map_or(Ok(()), |window| self.arm_on_saved_state(window))
    }

    /// Tells that the next run starts from a state with these `checksums`. One value that has
    /// changed since, as during planning, is repaired.
    pub fn expect_state(&mut self, checksums: StateChecksums) {
        self.initial_checksums = Some(checksums);
    }

    /// Like [`arm`](Self::arm), and first repairs one value that has changed since `checksums`.
    ///
    /// # Errors
    /// As for [`arm`](Self::arm).
    pub fn arm_with_checksums(
        &mut self,
        step: u64,
        state: &mut impl State<T>,
        checksums: &StateChecksums,
    ) -> Result<(), Error> {
        self.arm_on_intact_state(step, state, Some(checksums), |guard, state| {
            guard.arm(step, state)
        })
    }

    /// Calls `arm`, and again after a repair if `state` has not fitted its `checksums` on any rank.
    fn arm_on_intact_state<S: State<T>>(
        &mut self,
        step: u64,
        state: &mut S,
        checksums: Option<&StateChecksums>,
        arm: impl Fn(&mut Self, &S) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let armed = arm(self, state);
        let Some(checksums) = checksums else { return armed };
        let repairs = checksums.repair(state, step);
        let was_intact = self.store.on_all_ranks(repairs.is_empty());
        repairs.into_iter().for_each(|found| self.record_repair(found));
        if was_intact { armed } else { arm(self, state) }
    }

    /// Logs a fault that was repaired outside a window of [`run`](Self::run), and keeps it for the
    /// report of the next run or for [`take_repairs`](Self::take_repairs).
    pub fn record_repair(&mut self, detection: Detection) {
        let detection = Detection { repaired: true, ..detection };
        self.recovery.record(&detection);
        self.repairs.push(detection);
    }

    /// Returns the repaired faults that are in no report and no verdict yet.
    pub fn take_repairs(&mut self) -> Vec<Detection> {
        std::mem::take(&mut self.repairs)
    }

    /// Repairs the data that `steps` read, and returns whether they had changed on any rank.
    fn repair_data(&mut self, steps: &Range<u64>) -> Result<bool, Error> {
        let Verdict::Corrupt(found) = self.store.data.check_all(steps) else { return Ok(false) };
        self.store.data.repair(steps)?;
        self.record_repair(found);
        Ok(true)
    }
}
