//! A user's loop under its guard, as an experiment.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use fpdetect::{Guard, State};
use inject::{
    Description, Experiment, InProcess, Injector, Progress, Region, Setup, Simulation, Target,
    distance,
};
use stencils::Real;

use super::description::describe_stencil_run;
use super::{Error, MAX_DEFAULT_TOLERANCE, peak, progress, region, strike_tables, tables_region};

/// The experiment of putting faults into a loop of your own, which `guard` protects as in
/// [`Guard::run`]. Faults can strike the arrays of `state` and the guard's tables.
///
/// Trials call `advance` at the same time, each on a clone of `state`, which must hold all that the
/// loop changes. Errors are relative to the largest value that each array has in the clean run, and
/// the default tolerance is the size that `guard` guarantees, up to [`MAX_DEFAULT_TOLERANCE`].
///
/// # Errors
/// If the loop is not the guard's stencil, does not repeat its bits, or lacks a target of `setup`.
pub fn on_loop<'a, T: Real, S: State<T> + Clone + PartialEq + Send + Sync + 'a>(
    guard: &Guard<'a, T>,
    state: &S,
    steps: u64,
    advance: impl Fn(&mut S, Range<u64>) + Send + Sync + 'a,
    setup: Setup,
) -> Result<Box<dyn Experiment + 'a>, Error> {
    let (mut guard, mut clean) = (guard.fork(), state.clone());
    guard.self_check(&mut clean, 0..steps, &advance)?;
    let peaks =
        |state: &S| state.arrays().into_iter().map(|(_, array)| peak(array)).collect::<Vec<_>>();
    let (mut scales, window) = (peaks(state), guard.plan().window());
    for start in (0..steps).step_by(window as usize) {
        advance(&mut clean, start..steps.min(start + window));
        scales.iter_mut().zip(peaks(&clean)).for_each(|(scale, peak)| *scale = scale.max(peak));
    }
    let shape = guard.plan().shape();
    let states = state.arrays().into_iter().chain(clean.arrays()).map(|(_, array)| array);
    let description = describe_stencil_run(shape, steps, Some(guard.plan()), states);
    let description = Description {
        subject: format!("a loop of {steps} steps on {shape} cells of {}", T::PRECISION),
        identity: description.identity.with("kind", "loop"),
        tolerance: guard.guarantee().relative_size().min(MAX_DEFAULT_TOLERANCE),
        ..description
    };
    let shared = Arc::new(Shared { advance, steps, scales, description });
    Ok(Box::new(InProcess::new(Run { shared, guard, state: state.clone(), step: 0 }, setup)?))
}

/// What all copies of a run have in common.
struct Shared<A> {
    advance: A,
    steps: u64,
    /// For each array of the state.
    scales: Vec<f64>,
    description: Description,
}

struct Run<'a, T, S, A> {
    shared: Arc<Shared<A>>,
    guard: Guard<'a, T>,
    state: S,
    step: u64,
}

impl<T: Real, S: Clone, A> Clone for Run<'_, T, S, A> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            guard: self.guard.fork(),
            state: self.state.clone(),
            step: self.step,
        }
    }
}

impl<T: Real, S, A> Simulation for Run<'_, T, S, A>
where
    S: State<T> + Clone + PartialEq + Send + Sync,
    A: Fn(&mut S, Range<u64>) + Send + Sync,
{
    fn description(&self) -> Description {
        self.shared.description.clone()
    }

    fn regions(&self) -> Vec<Region> {
        let arrays = self.state.arrays().into_iter().map(|(name, array)| {
            let own = region::<T>(
                if name.is_empty() { "state" } else { name },
                Target::State,
                array.len(),
            );
            // The guard's saved copy is cloned too.
            Region { cloned_bytes: 2 * own.cloned_bytes, ..own }
        });
        arrays.chain([tables_region(&self.guard.fork().tables_mut())]).collect()
    }

    fn advance(&mut self, injector: &mut Injector) -> Result<Progress, String> {
        let Shared { advance, steps: last, scales, .. } = &*self.shared;
        let dues = injector.due(self.step..self.step + self.guard.plan().window());
        for due in dues.into_iter().filter(|due| due.target == Target::Tables) {
            strike_tables(injector, due, self.guard.tables_mut());
        }
        let faulty = |state: &mut S, mut steps: Range<u64>| {
            for due in
                injector.due(steps.clone()).into_iter().filter(|due| due.target == Target::State)
            {
                advance(state, steps.start..due.step);
                steps.start = due.step;
                injector.strike(
                    due,
                    state.arrays_mut().swap_remove(due.array).1,
                    scales[due.array],
                );
            }
            advance(state, steps);
        };
        let pause = |_: &S, _| ControlFlow::Break(());
        let report = match self.guard.run_with(&mut self.state, self.step..*last, faulty, pause) {
            Ok(report) | Err(fpdetect::Error::Unrepaired(report)) => report,
            Err(error) => return Err(error.to_string()),
        };
        self.step = report.steps;
        Ok(progress(&report, *last))
    }

    fn error(&self, clean: &Self) -> f64 {
        let arrays =
            self.state.arrays().into_iter().zip(clean.state.arrays()).zip(&self.shared.scales);
        arrays.map(|((own, clean), &scale)| distance(own.1, clean.1, scale)).fold(0.0, f64::max)
    }

    /// The whole states are compared, since damage can linger in a buffer that the guard never sees.
    fn final_error_bound(&self, clean: &Self) -> Option<f64> {
        (self.state == clean.state).then_some(0.0)
    }
}
