use std::ops::{ControlFlow, Range};

use fpdetect::{Arithmetic, Driver, Error, Guarantee, Plan, Request};
use recovery::{Recovery, Report};
use stencils::{Engine, Grid, Operator, Real};

use super::loops::Style;
use super::problems::Case;

/// One value changed after `step` steps.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub step: u64,
    pub array: usize,
    pub cell: [usize; 3],
    pub change: f64,
}

/// A problem, what steps it, and what is asked of its guard.
pub struct Trial<'a, T: Real> {
    pub case: &'a Case<T>,
    /// `None` for the engine.
    pub style: Option<Style>,
    pub request: Request,
}

pub struct Outcome<T> {
    pub report: Report,
    pub guarantee: Guarantee,
    /// The state at the end of each window.
    pub states: Vec<(u64, Vec<Grid<T>>)>,
}

impl<'a, T: Real> Trial<'a, T> {
    pub fn new(case: &'a Case<T>, style: Option<Style>, request: Request) -> Self {
        let arithmetic = style.map_or(Arithmetic::Engine, |_| Arithmetic::Any { tolerance: 0.0 });
        Self { case, style, request: Request { steps: Some(case.steps), arithmetic, ..request } }
    }

    pub fn plan(&self) -> Result<Plan<T>, Error> {
        let data: Vec<_> = self.case.data.iter().map(Grid::view).collect();
        Plan::new(&self.case.stencil, self.case.shape, &data, self.request.clone())
    }

    pub fn run(&self, fault: Option<Fault>) -> Outcome<T> {
        let Case { stencil, shape, state, data, steps, text, .. } = self.case;
        let plan = self.plan().unwrap_or_else(|error| panic!("{error}\n{text}"));
        let guarantee = plan.guarantee();
        let engine = Engine::new(Operator::new(stencil, *shape), state.clone(), data.clone());
        let mut stepper = Faulty { trial: self, engine, fault, states: Vec::new() };
        let report = plan.run(&mut stepper, 0..*steps, &Recovery::default());
        Outcome {
            report: report.unwrap_or_else(|error| panic!("{error}\n{text}")),
            guarantee,
            states: stepper.states,
        }
    }
}

struct Faulty<'a, T: Real> {
    trial: &'a Trial<'a, T>,
    engine: Engine<T>,
    fault: Option<Fault>,
    states: Vec<(u64, Vec<Grid<T>>)>,
}

impl<T: Real> Faulty<'_, T> {
    fn step(&mut self, steps: Range<u64>) {
        let Some(style) = self.trial.style else { return self.engine.advance(steps) };
        let mut state = self.engine.state().to_vec();
        style.advance(self.trial.case, &mut state, steps);
        self.engine.state_mut().swap_with_slice(&mut state);
    }
}

impl<T: Real> Driver<T> for Faulty<'_, T> {
    fn engine(&self) -> &Engine<T> {
        &self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine<T> {
        &mut self.engine
    }

    fn intervene(&mut self, mut steps: Range<u64>) -> Range<u64> {
        if let Some(fault) = self.fault.take_if(|fault| fault.step <= steps.end) {
            self.step(steps.start..fault.step);
            let mut array = self.engine.state_mut()[fault.array].view_mut();
            array[fault.cell] = T::nearest(array[fault.cell].widen() + fault.change);
            steps.start = fault.step;
        }
        if self.trial.style.is_some() {
            self.step(steps.clone());
            steps.start = steps.end;
        }
        steps
    }

    fn verified(&mut self, step: u64) -> ControlFlow<()> {
        self.states.push((step, self.engine.state().to_vec()));
        ControlFlow::Continue(())
    }
}

pub fn same_bits<T: Real>(a: &[Grid<T>], b: &[Grid<T>]) -> bool {
    let bits = |value: &T| value.widen().to_bits();
    a.iter().zip(b).all(|(a, b)| a.iter().map(bits).eq(b.iter().map(bits)))
}
