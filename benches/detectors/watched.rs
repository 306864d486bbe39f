//! A problem under a baseline, as a simulation that takes faults.

use stencilguard::inject::{
    Description, Injector, Progress, Region, Simulation, Status, Target, distance,
};
use stencilguard::stencils::{Arrays, Engine, Problem};

use crate::baselines::Baseline;
use crate::clean_runs::engine;

/// The steps between two places at which a trial can start.
const PAUSE: u64 = 10;

pub struct Watched<'a, B> {
    problem: &'a Problem,
    engine: Engine<f64>,
    baseline: B,
    threshold: f64,
    step: u64,
}

impl<'a, B: Baseline> Watched<'a, B> {
    pub fn new(problem: &'a Problem, arrays: Arrays<f64>, threshold: f64) -> Self {
        let engine = engine(problem, arrays);
        Self { problem, baseline: B::new(problem, &engine), engine, threshold, step: 0 }
    }

    /// The highest score of a whole run without a fault.
    pub fn highest_score(&mut self) -> f64 {
        (0..self.problem.steps())
            .map(|_| self.take_step(&mut Injector::default()))
            .fold(0.0, f64::max)
    }

    /// As under the guard, a fault strikes after its step and before that step's values are read.
    fn take_step(&mut self, injector: &mut Injector) -> f64 {
        let mut steps = self.step..self.step + 1;
        self.baseline.predict(&self.engine);
        for due in injector.due(steps.clone()) {
            self.engine.advance(steps.clone());
            steps.start = steps.end;
            injector.strike(due, self.engine.state_mut()[due.array].array_mut(), 1.0);
        }
        self.step = steps.end;
        self.engine.advance_visiting(steps, std::slice::from_mut(&mut self.baseline));
        self.baseline.score().min(f64::MAX)
    }
}

impl<B: Clone> Clone for Watched<'_, B> {
    fn clone(&self) -> Self {
        let arrays = Arrays { state: self.engine.state().to_vec(), data: self.engine.data.clone() };
        Self { engine: engine(self.problem, arrays), baseline: self.baseline.clone(), ..*self }
    }
}

impl<B: Baseline> Simulation for Watched<'_, B> {
    fn description(&self) -> Description {
        Description::default()
    }

    fn regions(&self) -> Vec<Region> {
        let words = self.problem.shape().cells();
        let region = |name| Region { name, target: Target::State, words, cloned_bytes: 32 * words };
        self.problem.stencil().state_names().into_iter().map(region).collect()
    }

    fn advance(&mut self, injector: &mut Injector) -> Result<Progress, String> {
        let last = self.problem.steps();
        let alarm = (self.step..last.min(self.step + PAUSE))
            .any(|_| self.take_step(injector) > self.threshold);
        let status = match alarm {
            true => Status::Abandoned,
            false if self.step == last => Status::Finished,
            false => Status::Running,
        };
        Ok(Progress { step: self.step, alarm, status })
    }

    fn error(&self, clean: &Self) -> f64 {
        distance(self.engine.state()[0].array(), clean.engine.state()[0].array(), 1.0)
    }

    /// A tuned threshold can be crossed at any later step.
    fn final_error_bound(&self, _: &Self) -> Option<f64> {
        None
    }
}
