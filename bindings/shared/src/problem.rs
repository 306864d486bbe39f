//! Problem files on the engine.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fpdetect::{Arithmetic, Checksums, Driver, Plan, Request};
use ndarray::ArrayD;
use recovery::{Recovery, Report};
use stencils::{
    Arrays, Engine, Grid, Operator, Overrides, Precision, Problem, Real, available_memory,
};

use crate::worker::{Progress, Worker};
use crate::{Error, Options, Promise};

/// An array of either type.
#[derive(Clone, Debug)]
pub enum Values {
    /// In single precision.
    F32(ArrayD<f32>),
    /// In double precision.
    F64(ArrayD<f64>),
}

/// What a run on the engine gives.
#[derive(Clone, Debug)]
pub struct Solution {
    /// The updated fields, and then the receivers' traces.
    pub arrays: Vec<(String, Values)>,
    /// What the guard promised.
    pub promise: Promise,
    /// What it found.
    pub report: Report,
}

/// Steps a problem of the catalogue, or a problem file, under guard.
///
/// `goes_on` is asked twenty times a second. If it says no, this returns `None` at once, and the
/// engine stops at the end of its window.
pub fn solve(
    problem: &str,
    overrides: Overrides,
    options: &Options,
    mut goes_on: impl FnMut() -> bool,
) -> Result<Option<Solution>, Error> {
    let (worker, is_cancelled) = (Worker::new(options.threads)?, Arc::new(AtomicBool::new(false)));
    let (name, request, flag) = (problem.to_owned(), options.request(), is_cancelled.clone());
    worker.start(move |_| {
        let problem = Problem::load(&name, overrides).map_err(Error::bad_input)?;
        match problem.precision() {
            Precision::F32 => solve_in(&problem, request, &flag, Values::F32),
            Precision::F64 => solve_in(&problem, request, &flag, Values::F64),
        }
    })?;
    while goes_on() {
        if let Some(Progress::Done(solution)) =
            worker.wait_for(Some(Duration::from_millis(50))).transpose()?
        {
            return Ok(Some(solution));
        }
    }
    is_cancelled.store(true, Ordering::Relaxed);
    Ok(None)
}

fn solve_in<T: Real>(
    problem: &Problem,
    request: Request,
    is_cancelled: &AtomicBool,
    values: fn(ArrayD<T>) -> Values,
) -> Result<Solution, Error> {
    let (stencil, shape, steps) = (problem.stencil(), problem.shape(), problem.steps());
    let (array, copies) = ((shape.cells() * size_of::<T>()) as u64, stencil.state().len() as u64);
    let points: usize = problem.receivers().iter().map(|receiver| receiver.points.len()).sum();
    let traces = steps.saturating_mul((points * size_of::<T>()) as u64);
    let grids = array.saturating_mul(3 * copies + stencil.data.len() as u64);
    problem.check_fits(grids.saturating_add(traces)).map_err(Error::bad_input)?;
    let mut arrays = problem.arrays::<T>().map_err(Error::bad_input)?;
    let checksums = Checksums::new(stencil, &arrays.state, &arrays.data);

    let table_memory = available_memory().map(|bytes| bytes.saturating_sub(2 * copies * array));
    let request =
        Request { steps: Some(steps), arithmetic: Arithmetic::Engine, table_memory, ..request };
    let make_plan = |arrays: &Arrays<T>| {
        let data: Vec<_> = arrays.data.iter().map(Grid::view).collect();
        Plan::new(stencil, shape, &data, request.clone())?
            .with_receivers(problem.receivers(), &data)
    };
    let (plan, repairs) = checksums.use_inputs(&mut arrays, None, make_plan)?;
    let plan = plan?;
    let promise = Promise { guarantee: plan.guarantee(), lookahead: plan.lookahead() };

    let mut engine = Engine::new(Operator::new(stencil, shape), arrays.state, arrays.data);
    engine.sweeper.record(problem.receivers(), steps);
    let mut driver = Cancellable { engine, checksums, is_cancelled };
    let recovery = Recovery::from_env().map_err(Error::bad_input)?;
    let mut report = plan.run(&mut driver, 0..steps, &recovery)?;
    report.insert_detections(repairs);
    report.insert_detections(driver.checksums.repair_results(&mut driver.engine, true, None));
    let report = fpdetect::Error::require_repaired(report, &recovery)?;

    let own = |(name, grid): (&String, &Grid<T>)| (name.clone(), values(grid.array().to_owned()));
    let receivers = problem.receivers().iter().map(|receiver| &receiver.name);
    let traces: Vec<_> = receivers.zip(driver.engine.sweeper.traces()).map(own).collect();
    let state = driver.engine.into_state();
    let fields = stencil.fields.iter().map(|field| &field.name).zip(&state).map(own);
    Ok(Solution { arrays: fields.chain(traces).collect(), promise, report })
}

struct Cancellable<'a, T> {
    engine: Engine<T>,
    checksums: Checksums<T>,
    is_cancelled: &'a AtomicBool,
}

impl<T: Real> Driver<T> for Cancellable<'_, T> {
    fn engine(&self) -> &Engine<T> {
        &self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine<T> {
        &mut self.engine
    }

    fn split_mut(&mut self) -> (&mut Engine<T>, Option<&mut Checksums<T>>) {
        (&mut self.engine, Some(&mut self.checksums))
    }

    fn observe_corrupt_window(&mut self, step: u64) -> ControlFlow<()> {
        self.verified(step)
    }

    fn verified(&mut self, _: u64) -> ControlFlow<()> {
        match self.is_cancelled.load(Ordering::Relaxed) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }
}
