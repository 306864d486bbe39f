//! The engine of `stencils` under guard.

use std::ops::{ControlFlow, Range};

use ndarray::ArrayView3;
use recovery::{Evidence, Recovery, Report, Seal, Verdict};
use stencils::{Engine, Grid, Real, Visitor};

use crate::checksums::{describe_change, locate_change, seal_grids};
use crate::detector::{Detector, Pace};
use crate::protect::{self, Advance, Stepper};
use crate::ranks::Exchange;
use crate::reading::{Readings, Survey};
use crate::{Checksums, Error, Plan, Share};

/// An engine, and whatever its owner does between steps. The guard does not see what that is.
pub trait Driver<T: Real> {
    /// The engine.
    fn engine(&self) -> &Engine<T>;

    /// The engine, for stepping.
    fn engine_mut(&mut self) -> &mut Engine<T>;

    /// Returns the engine, and the checksums that its owner keeps from loading to output. Without
    /// them, the arrays are checked from the first step of a run to its last.
    fn split_mut(&mut self) -> (&mut Engine<T>, Option<&mut Checksums<T>>) {
        (self.engine_mut(), None)
    }

    /// The share of a problem that the engine holds, unless it holds all.
    fn share(&self) -> Option<&Share> {
        None
    }

    /// May take the first of `steps` itself, for instance to inject a fault after them. Returns
    /// those that are left. A replay calls it again with the same steps.
    fn intervene(&mut self, steps: Range<u64>) -> Range<u64> {
        steps
    }

    /// Called once for each window that passed, with the step at its end. `Break` ends the run.
    fn verified(&mut self, _step: u64) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Called in place of [`verified`](Self::verified) once an observer has gone on from a fault.
    fn observe_corrupt_window(&mut self, _step: u64) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// May save that state on disk. It had these `seals` when it was checked, and `report` is that
    /// of the run up to it. `Break` ends the run.
    fn checkpoint(&mut self, _report: &Report, _seals: &[Seal]) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// The verdict on the engine's [chained addresses](stencils::Sweeper::chain_addresses) since the
    /// last call.
    fn check_addresses(&mut self, window: &Range<u64>) -> Verdict {
        match self.engine_mut().sweeper.check_addresses() {
            Ok(()) => Verdict::Clean,
            Err(fault) => Verdict::wrong_address(window.clone(), "engine", fault.drift),
        }
    }
}

impl<T: Real> Driver<T> for Engine<T> {
    fn engine(&self) -> &Self {
        self
    }

    fn engine_mut(&mut self) -> &mut Self {
        self
    }
}

impl<T: Real> Plan<T> {
    /// Takes an engine through `steps`, checking every window and repeating those that fail.
    ///
    /// A fault that cannot be repaired is [in the report](Report::unrepaired).
    ///
    /// # Errors
    /// If the scheme is unstable, or the log cannot be written.
    pub fn run(
        self,
        driver: &mut impl Driver<T>,
        steps: Range<u64>,
        recovery: &Recovery,
    ) -> Result<Report, Error> {
        let mut checksums = self.compute_missing_checksums(driver, steps.start);
        let mut driven = Driven::new(driver, checksums.as_mut(), recovery)?;
        let (window, most) = (self.window(), driven.longest_window());
        if window > most {
            return Err(Error::Usage(format!(
                "a window has {window} steps, and the halos last for {most}; plan with `Share::plan`"
            )));
        }
        protect::run(&mut Detector::new(self), &mut driven, steps, recovery)
    }

    /// Computes the checksums of the engine at `step`, unless `driver` keeps them.
    fn compute_missing_checksums(
        &self,
        driver: &mut impl Driver<T>,
        step: u64,
    ) -> Option<Checksums<T>> {
        let (engine, None) = driver.split_mut() else { return None };
        let mut checksums = Checksums::new(&self.stencil, engine.state(), &engine.data);
        checksums.restart(engine, step);
        Some(checksums)
    }
}

/// A guarded run of an engine that can be paused between windows, and copied there.
#[derive(Clone, Debug)]
pub struct Sentry<T> {
    detector: Detector<T>,
    checksums: Option<Checksums<T>>,
    /// Those that are left.
    steps: Range<u64>,
}

impl<T: Real> Sentry<T> {
    /// A run through `steps` under `plan`.
    pub fn new(plan: Plan<T>, steps: Range<u64>) -> Self {
        Self { detector: Detector::new(plan), checksums: None, steps }
    }

    /// Goes on as [`Plan::run`] does, until [`Driver::verified`] breaks. The engine must hold the
    /// state at which the last call stopped.
    ///
    /// # Errors
    /// If the scheme is unstable.
    pub fn proceed(&mut self, driver: &mut impl Driver<T>) -> Result<Report, Error> {
        let proceed = if self.detector.window().is_some() { protect::resume } else { protect::run };
        let (steps, recovery) = (self.steps.clone(), Recovery::default());
        if self.checksums.is_none() {
            self.checksums = self.detector.plan.compute_missing_checksums(driver, steps.start);
        }
        let mut driven = Driven::new(driver, self.checksums.as_mut(), &recovery)?;
        let report = proceed(&mut self.detector, &mut driven, steps, &recovery)?;
        self.steps.start = report.steps;
        Ok(report)
    }

    /// The weights of its tables, for an experiment to corrupt. Copies are not affected.
    pub fn tables_mut(&mut self) -> Vec<&mut [f64]> {
        self.detector.plan.tables_mut()
    }
}

/// A driver as the rollback loops see it.
pub(crate) struct Driven<'a, T, D> {
    driver: &'a mut D,
    exchange: Option<Exchange>,
    /// The checksums of a driver that keeps none.
    checksums: Option<&'a mut Checksums<T>>,
}

impl<'a, T: Real, D: Driver<T>> Driven<'a, T, D> {
    pub fn new(
        driver: &'a mut D,
        checksums: Option<&'a mut Checksums<T>>,
        recovery: &Recovery,
    ) -> Result<Self, Error> {
        let exchange = driver.share().filter(|share| share.is_part()).cloned().map(Exchange::new);
        if exchange.is_some() && recovery.ranks.is_none() {
            return Err(Error::Usage("ranks roll back together; give them to the recovery".into()));
        }
        Ok(Self { driver, exchange, checksums })
    }

    /// Calls `action` with the engine and its checksums, unless the run has none.
    fn with_checksums<R>(
        &mut self,
        action: impl FnOnce(&mut Engine<T>, &mut Checksums<T>) -> R,
    ) -> Option<R> {
        let (engine, lent) = self.driver.split_mut();
        lent.or(self.checksums.as_deref_mut()).map(|checksums| action(engine, checksums))
    }

    pub fn get_engine_mut(&mut self) -> &mut Engine<T> {
        self.driver.engine_mut()
    }

    /// The most steps for which the halos last.
    pub fn longest_window(&self) -> u64 {
        self.exchange.as_ref().map_or(u64::MAX, Exchange::longest_window)
    }
}

impl<T: Real, D: Driver<T>> Advance<T> for Driven<'_, T, D> {
    fn advance<V: Visitor<T>>(
        &mut self,
        steps: Range<u64>,
        visitors: &mut [V],
    ) -> Result<(), Error> {
        let rest = self.driver.intervene(steps.clone());
        self.driver.engine_mut().advance_visiting(rest, visitors);
        self.with_checksums(|engine, checksums| checksums.record_traces(engine, steps.end));
        Ok(())
    }

    fn conclude(
        &mut self,
        steps: Range<u64>,
        survey: &Survey,
        pace: Pace,
    ) -> Result<Readings, Error> {
        let rest = self.driver.intervene(steps.clone());
        let engine = self.driver.engine_mut();
        let readings = match &mut self.exchange {
            Some(exchange) => exchange.conclude(engine, rest, survey, pace),
            None => survey.take_surely(|readers| engine.advance_visiting(rest, readers)).into(),
        };
        self.with_checksums(|engine, checksums| checksums.record_traces(engine, steps.end));
        Ok(readings)
    }

    fn data(&self) -> Vec<ArrayView3<'_, T>> {
        self.driver.engine().data.iter().map(Grid::view).collect()
    }

    fn get_traces(&self) -> &[Grid<T>] {
        self.driver.engine().sweeper.traces()
    }
}

impl<T: Real, D: Driver<T>> Stepper<T> for Driven<'_, T, D> {
    fn state(&self) -> Result<Vec<ArrayView3<'_, T>>, Error> {
        Ok(self.driver.engine().state().iter().map(Grid::view).collect())
    }

    fn save(&mut self) -> Result<(), Error> {
        self.driver.engine_mut().save();
        Ok(())
    }

    fn restore(&mut self, window: &Range<u64>, state: &[Seal]) -> Result<bool, Error> {
        let is_intact = self.with_checksums(|engine, checksums| {
            checksums.discard_unverified_traces();
            // An input that cannot be repaired fails the replay, and is reported there.
            _ = checksums.data.repair(&mut engine.data);
            checksums.series.repair(window);
            checksums.state.repair(engine.restore())
        });
        Ok(is_intact.unwrap_or_else(|| Seal::mend_all(state, self.driver.engine_mut().restore())))
    }

    fn overwrite(&mut self, overwrite: &mut dyn FnMut(&mut [u8])) {
        let engine = self.driver.engine_mut();
        let mut overwrite = |array: &mut Grid<T>| overwrite(bytemuck::cast_slice_mut(array));
        engine.state_mut().iter_mut().for_each(&mut overwrite);
        engine.data.iter_mut().for_each(&mut overwrite);
        engine.sweeper.traces_mut().iter_mut().for_each(&mut overwrite);
        self.with_checksums(|engine, checksums| checksums.record_traces_again(engine));
    }

    fn review(&mut self, window: &Range<u64>, armed: &[Seal], verdict: Verdict) -> Verdict {
        let changes = self.with_checksums(|engine, checksums| {
            let data = checksums.data.find_change(&engine.data, window);
            let grid = data.or_else(|| checksums.state.compare(armed, window));
            [grid, checksums.series.find_change(window)]
        });
        let [grid, series] =
            changes.unwrap_or_default().map(|found| found.map_or(Verdict::Clean, Verdict::Corrupt));
        let mut verdict = self.driver.check_addresses(window).or(grid).or(verdict);
        if let Some(exchange) = &self.exchange {
            verdict = exchange.review(self.driver.engine().state(), window, verdict);
        }
        series.or(verdict)
    }

    fn hash_outputs(&mut self) -> u64 {
        self.with_checksums(|_, checksums| checksums.hash_traces()).unwrap_or_default()
    }

    fn confirm(&self, window: &Range<u64>, seals: &[Seal]) -> Verdict {
        let engine = self.driver.engine();
        let lengths = engine.sweeper.shape().to_vec();
        let mut pairs = seals.iter().zip(seal_grids(engine.state()));
        let region = pairs.find_map(|(read, stored)| locate_change::<T>(read, &stored, &lengths));
        let found =
            region.map(|region| describe_change(Evidence::Digest, window, "result", region));
        found.map_or(Verdict::Clean, Verdict::Corrupt)
    }

    fn is_reproducible(&self) -> bool {
        true
    }

    fn commit(
        &mut self,
        step: u64,
        seals: &[Seal],
        is_verified: bool,
    ) -> Result<ControlFlow<()>, Error> {
        self.with_checksums(|_, checksums| checksums.commit(seals));
        Ok(if is_verified {
            self.driver.verified(step)
        } else {
            self.driver.observe_corrupt_window(step)
        })
    }

    fn checkpoint(&mut self, report: &Report, seals: &[Seal]) -> ControlFlow<()> {
        self.driver.checkpoint(report, seals)
    }
}
