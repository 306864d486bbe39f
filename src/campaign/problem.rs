//! A problem on the engine, guarded or not, as an experiment.

use std::hash::Hasher;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use fpdetect::{Arithmetic, Driver, Plan, ProbeKind, Request, Sentry};
use inject::{
    Description, Experiment, InProcess, Injector, Progress, Region, Setup, Simulation, Target,
    distance,
};
use ndarray::s;
use recovery::Report;
use stencils::{Arrays, Engine, Grid, Input, Operator, Precision, Problem, Real};
use twox_hash::XxHash3_64;

use super::description::{describe_stencil_run, hash_arrays};
use super::drift::Drift;
use super::{
    Error, MAX_DEFAULT_TOLERANCE, campaign_bytes, progress, region, strike_tables, tables_region,
};
use crate::identity::encode_problem;

/// The experiment of putting faults into `problem`, under a guard for `request` or under none.
///
/// Errors are relative to the largest value that each field has in the clean run, and cover the
/// receivers. The default tolerance is the size that the default guard guarantees, whichever is used,
/// up to [`MAX_DEFAULT_TOLERANCE`].
///
/// # Errors
/// If the guard cannot be planned, the run lacks a target of `setup`, or it is unstable.
pub fn on_problem(
    problem: &Problem,
    request: Option<Request>,
    setup: Setup,
) -> Result<Box<dyn Experiment>, Error> {
    Ok(match problem.precision() {
        Precision::F32 => {
            Box::new(InProcess::new(Run::<f32>::new(problem, request, &setup)?, setup)?)
        }
        Precision::F64 => {
            Box::new(InProcess::new(Run::<f64>::new(problem, request, &setup)?, setup)?)
        }
    })
}

/// What all copies of a run have in common.
struct Shared<T> {
    problem: Problem,
    operator: Operator,
    description: Description,
    regions: Vec<Region>,
    /// The most steps in a window.
    window: u64,
    /// For each array of the state, and of the data.
    scales: Vec<f64>,
    data_scales: Vec<f64>,
    /// What the receivers record without a fault.
    traces: Vec<Grid<T>>,
    drift: Option<Drift>,
}

struct Run<T> {
    shared: Arc<Shared<T>>,
    engine: Engine<T>,
    sentry: Option<Sentry<T>>,
    step: u64,
    /// The largest error that a receiver has recorded so far.
    trace_error: f64,
}

impl<T: Real> Run<T> {
    fn new(problem: &Problem, request: Option<Request>, setup: &Setup) -> Result<Self, Error> {
        check_fits::<T>(problem, setup)?;
        let (arrays, steps) = (problem.arrays::<T>()?, problem.steps());
        let (plan, tolerance) = plan_guard(problem, &arrays, request.clone(), setup)?;
        let operator = Operator::new(problem.stencil(), problem.shape());
        let mut clean = engine(problem, &operator, &arrays.state, &arrays.data);
        let scales = measure_scales(problem, &mut clean);
        let guard = plan.as_ref().zip(request.as_ref());
        let description =
            Description { tolerance, ..describe_problem(problem, &arrays, clean.state(), guard) };
        let window = plan.as_ref().map_or(pause(steps), Plan::window);
        let sentry = plan.map(|plan| Sentry::new(plan, 0..steps));
        let shared = Shared {
            regions: regions(problem, sentry.clone().as_mut()),
            data_scales: arrays.data.iter().map(Grid::peak).collect(),
            traces: clean.sweeper.traces().to_vec(),
            drift: Drift::new(problem, &arrays.data),
            problem: problem.clone(),
            operator,
            description,
            window,
            scales,
        };
        let engine = engine(problem, &shared.operator, &arrays.state, &arrays.data);
        Ok(Self { shared: Arc::new(shared), engine, sentry, step: 0, trace_error: 0.0 })
    }

    fn state_error(&self, clean: &Self) -> f64 {
        let arrays = self.engine.state().iter().zip(clean.engine.state()).zip(&self.shared.scales);
        arrays
            .map(|((own, clean), &scale)| distance(own.array(), clean.array(), scale))
            .fold(0.0, f64::max)
    }

    fn compare_traces(&mut self, steps: Range<u64>) {
        let Shared { problem, traces, scales, .. } = &*self.shared;
        let rows = s![steps.start as usize..steps.end as usize, ..];
        for ((own, clean), receiver) in
            self.engine.sweeper.traces().iter().zip(traces).zip(problem.receivers())
        {
            let [own, clean] = [own, clean].map(|trace| trace.array().slice_move(rows).into_dyn());
            self.trace_error = self.trace_error.max(distance(own, clean, scales[receiver.field]));
        }
    }
}

impl<T: Real> Clone for Run<T> {
    fn clone(&self) -> Self {
        let Shared { problem, operator, .. } = &*self.shared;
        let engine = engine(problem, operator, self.engine.state(), &self.engine.data);
        Self { shared: self.shared.clone(), engine, sentry: self.sentry.clone(), ..*self }
    }
}

impl<T: Real> Simulation for Run<T> {
    fn description(&self) -> Description {
        self.shared.description.clone()
    }

    fn regions(&self) -> Vec<Region> {
        self.shared.regions.clone()
    }

    fn advance(&mut self, injector: &mut Injector) -> Result<Progress, String> {
        let last = self.shared.problem.steps();
        let window = self.step..last.min(self.step + self.shared.window);
        let mut driver = Injected { shared: &self.shared, engine: &mut self.engine, injector };
        let report = match &mut self.sentry {
            Some(sentry) => {
                let dues = driver.injector.due(window.clone());
                for due in dues.into_iter().filter(|due| due.target == Target::Tables) {
                    strike_tables(driver.injector, due, sentry.tables_mut());
                }
                sentry.proceed(&mut driver).map_err(|error| error.to_string())?
            }
            None => {
                let rest = driver.intervene(window.clone());
                driver.engine.advance(rest);
                Report { steps: window.end, ..Report::default() }
            }
        };
        self.compare_traces(self.step..report.steps);
        self.step = report.steps;
        Ok(progress(&report, last))
    }

    fn error(&self, clean: &Self) -> f64 {
        self.state_error(clean).max(self.trace_error)
    }

    /// From a state that has passed, and with sound data, the rest is a run without a fault, which
    /// the guard never reports.
    fn final_error_bound(&self, clean: &Self) -> Option<f64> {
        let are_equal = |own: &[Grid<T>], clean: &[Grid<T>]| {
            own.iter().zip(clean).all(|(own, clean)| {
                bytemuck::cast_slice::<T, u8>(own) == bytemuck::cast_slice::<T, u8>(clean)
            })
        };
        if !are_equal(&self.engine.data, &clean.engine.data) {
            return None;
        }
        if are_equal(self.engine.state(), clean.engine.state()) {
            return Some(self.trace_error);
        }
        let Shared { drift, scales, problem, .. } = &*self.shared;
        let (drift, scale) = (drift.as_ref()?, scales[0]);
        let difference = self.state_error(clean) * scale;
        let peak = clean.engine.state().iter().map(Grid::peak).fold(0.0, f64::max) + difference;
        Some(drift.bound(difference, peak, problem.steps() - self.step) / scale)
    }
}

/// The engine, with faults between its steps. It stops after each window.
struct Injected<'a, T> {
    shared: &'a Shared<T>,
    engine: &'a mut Engine<T>,
    injector: &'a mut Injector,
}

impl<T: Real> Driver<T> for Injected<'_, T> {
    fn engine(&self) -> &Engine<T> {
        self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine<T> {
        self.engine
    }

    fn intervene(&mut self, mut steps: Range<u64>) -> Range<u64> {
        for due in self.injector.due(steps.clone()) {
            self.engine.advance(steps.start..due.step);
            steps.start = due.step;
            let (arrays, scales) = match due.target {
                Target::State => (self.engine.state_mut(), &self.shared.scales),
                Target::Saved => (self.engine.saved_mut(), &self.shared.scales),
                Target::Coefficients => (&mut self.engine.data[..], &self.shared.data_scales),
                Target::Tables => continue,
            };
            self.injector.strike(due, arrays[due.array].array_mut(), scales[due.array]);
        }
        steps
    }

    fn verified(&mut self, _: u64) -> ControlFlow<()> {
        ControlFlow::Break(())
    }
}

fn engine<T: Real>(
    problem: &Problem,
    operator: &Operator,
    state: &[Grid<T>],
    data: &[Grid<T>],
) -> Engine<T> {
    let mut engine = Engine::new(operator.clone(), state.to_vec(), data.to_vec());
    engine.sweeper.record(problem.receivers(), problem.steps());
    engine
}

/// The steps between two looks at a run that no guard divides into windows.
fn pause(steps: u64) -> u64 {
    steps.div_ceil(100).max(16)
}

/// Takes `engine` to the end. Returns the largest value of each array's field at the pauses.
fn measure_scales<T: Real>(problem: &Problem, engine: &mut Engine<T>) -> Vec<f64> {
    let steps = problem.steps();
    let mut peaks: Vec<_> = engine.state().iter().map(Grid::peak).collect();
    for start in (0..steps).step_by(pause(steps) as usize) {
        engine.advance(start..steps.min(start + pause(steps)));
        peaks
            .iter_mut()
            .zip(engine.state())
            .for_each(|(peak, array)| *peak = peak.max(array.peak()));
    }
    let of_field = |(array, input)| match input {
        Input::Previous(field) => peaks[field],
        _ => peaks[array],
    };
    problem
        .stencil()
        .state()
        .into_iter()
        .enumerate()
        .map(of_field)
        .map(|peak| peak.max(f64::MIN_POSITIVE))
        .collect()
}

fn regions<T: Real>(problem: &Problem, sentry: Option<&mut Sentry<T>>) -> Vec<Region> {
    let (stencil, cells) = (problem.stencil(), problem.shape().cells());
    let state =
        stencil.state_names().into_iter().map(|name| region::<T>(name, Target::State, cells));
    let data =
        stencil.data.iter().map(|array| region::<T>(&array.name, Target::Coefficients, cells));
    let mut regions: Vec<_> = state.chain(data).collect();
    regions[0].cloned_bytes += trace_values(problem) as usize * size_of::<T>();
    if let Some(sentry) = sentry {
        let saved = |name| region::<T>(format!("saved {name}"), Target::Saved, cells);
        regions.extend(stencil.state_names().iter().map(saved));
        regions.push(tables_region(&sentry.tables_mut()));
    }
    regions
}

/// Returns the plan for `request` and the tolerance, which may need the default plan too.
fn plan_guard<T: Real>(
    problem: &Problem,
    arrays: &Arrays<T>,
    request: Option<Request>,
    setup: &Setup,
) -> Result<(Option<Plan<T>>, f64), Error> {
    let (shape, steps) = (problem.shape(), problem.steps());
    let data: Vec<_> = arrays.data.iter().map(Grid::view).collect();
    let make = |request: Request| {
        let table_memory = request.table_memory.or_else(stencils::available_memory);
        let request = Request { table_memory, ..request };
        let request =
            Request { steps: Some(steps), every: None, arithmetic: Arithmetic::Engine, ..request };
        Plan::new(problem.stencil(), shape, &data, request)?
            .with_receivers(problem.receivers(), &data)
    };
    let plan = request.clone().map(make).transpose()?;
    let is_default = matches!(
        request,
        Some(Request {
            bits: None,
            coverage: None,
            lookahead: None,
            probes: ProbeKind::Summed,
            ..
        })
    );
    let get_default = |plan: &Plan<T>| plan.guarantee().relative_size().min(MAX_DEFAULT_TOLERANCE);
    let tolerance = match (setup.tolerance, &plan) {
        (Some(tolerance), _) => tolerance,
        (None, Some(plan)) if is_default => get_default(plan),
        (None, _) => get_default(&make(Request::default())?),
    };
    Ok((plan, tolerance))
}

fn describe_problem<T: Real>(
    problem: &Problem,
    initial: &Arrays<T>,
    final_state: &[Grid<T>],
    guard: Option<(&Plan<T>, &Request)>,
) -> Description {
    let shape = problem.shape();
    let steps = problem.steps();
    let (plan, request) = guard.unzip();
    let tripwire = request.map(|request| if request.tripwire { "on" } else { "off" });
    let states = initial.state.iter().chain(final_state).map(Grid::array);
    let mut description = describe_stencil_run(shape, steps, plan, states);
    description.subject = problem.name().into();
    let grid = format!("{shape} cells of {}, {steps} steps", T::PRECISION);
    description.settings.insert("problem".into(), grid);
    description.settings.extend(tripwire.map(|value| ("tripwire".into(), value.into())));
    description.identity = description
        .identity
        .with("kind", "problem")
        .with("problem_digest", format_args!("{:016x}", hash_problem(problem, &initial.data)))
        .with_optional("tripwire", tripwire);
    description
}

/// Hashes the updates, boundaries, sources, receivers, `coefficients` and time series. Any of them can
/// change the trials without changing the final state of the clean run.
fn hash_problem<T: Real>(problem: &Problem, coefficients: &[Grid<T>]) -> u64 {
    let mut hasher = XxHash3_64::with_seed(hash_arrays(coefficients.iter().map(Grid::array)));
    for (key, bytes) in encode_problem(problem) {
        for part in [key.as_bytes(), &bytes] {
            hasher.write(&(part.len() as u64).to_le_bytes());
            hasher.write(part);
        }
    }
    for series in &problem.stencil().series {
        (0..problem.steps()).for_each(|step| hasher.write(&series.evaluate(step).to_le_bytes()));
    }
    hasher.finish()
}

fn check_fits<T: Real>(problem: &Problem, setup: &Setup) -> Result<(), Error> {
    let stencil = problem.stencil();
    let arrays = (3 * stencil.state().len() + stencil.data.len()) as u64;
    let values = (problem.shape().cells() as u64)
        .saturating_mul(arrays)
        .saturating_add(trace_values(problem));
    let run = values.saturating_mul(size_of::<T>() as u64);
    Ok(problem.check_fits(campaign_bytes(run, setup))?)
}

fn trace_values(problem: &Problem) -> u64 {
    let points: usize = problem.receivers().iter().map(|receiver| receiver.points.len()).sum();
    problem.steps().saturating_mul(points as u64)
}
