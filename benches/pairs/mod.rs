//! Times each window of a guarded run beside the same window unguarded.

use std::fmt;
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use stencilguard::fpdetect::{Arithmetic, Driver, Error, Plan, Request};
use stencilguard::recovery::Recovery;
use stencilguard::stencils::{Engine, Grid, Operator, Problem, Real};

/// Whether the command line names this case, or none.
pub fn is_wanted(label: &str) -> bool {
    let mut filters = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    filters.peek().is_none() || filters.any(|filter| label.contains(&filter))
}

/// A plan and its measured overhead, which prints as the cells of a table.
pub struct Cost {
    pub bits: i32,
    pub coverage: f64,
    lookahead: u64,
    planning: Duration,
    table_bytes: usize,
    /// In ascending order.
    pub overheads: Vec<f64>,
}

impl Cost {
    pub fn new<T: Real>(plan: &Plan<T>, planning: Duration, mut overheads: Vec<f64>) -> Self {
        overheads.sort_by(f64::total_cmp);
        let (bits, coverage) = (plan.guarantee().bits, plan.guarantee().coverage);
        Self {
            bits,
            coverage,
            lookahead: plan.lookahead(),
            planning,
            table_bytes: plan.table_bytes(),
            overheads,
        }
    }

    /// A quartile of the overheads, in percent. The second is the median.
    pub fn quartile(&self, which: usize) -> f64 {
        100.0 * self.overheads[self.overheads.len() * which / 4]
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { bits, coverage, lookahead, planning, table_bytes, overheads } = self;
        let (seconds, megabytes) = (planning.as_secs_f64(), *table_bytes as f64 / 1e6);
        write!(
            f,
            "{bits} | {coverage:.3} | {lookahead} | {seconds:.2} s | {megabytes:.1} MB | {:.1}%",
            self.quartile(2)
        )?;
        if overheads.len() > 1 {
            write!(f, " ({:.1} to {:.1})", self.quartile(1), self.quartile(3))?;
        }
        Ok(())
    }
}

/// Runs `problem` until there are at least `pairs` pairs of windows.
///
/// Arming and replays are rare and would not move the median, so their time is spread over all.
pub fn measure<T: Real>(problem: &Problem, request: &Request, pairs: usize) -> Result<Cost, Error> {
    let (steps, shape) = (problem.steps(), problem.shape());
    let request = Request { steps: Some(steps), arithmetic: Arithmetic::Engine, ..request.clone() };
    let mut overheads = Vec::new();
    loop {
        let arrays = problem.arrays::<T>().unwrap();
        let started = Instant::now();
        let plan = Plan::new(
            problem.stencil(),
            shape,
            &arrays.data.iter().map(Grid::view).collect::<Vec<_>>(),
            request.clone(),
        )?;
        let cost = Cost::new(&plan, started.elapsed(), Vec::new());
        let mut engine =
            Engine::new(Operator::new(problem.stencil(), shape), arrays.state, arrays.data);
        engine.reserve(3);
        let (window, mark) = (plan.window(), Instant::now());
        let mut paired = Paired {
            engine,
            window,
            last: steps,
            mark,
            unguarded: None,
            rare: 0.0,
            times: Vec::new(),
        };
        plan.run(&mut paired, 0..steps, &Recovery::default())?;
        let rare = paired.rare / paired.times.iter().map(|(unguarded, _)| unguarded).sum::<f64>();
        overheads.extend(
            paired.times.iter().map(|(unguarded, guarded)| guarded / unguarded - 1.0 + rare),
        );
        if overheads.len() >= pairs {
            overheads.sort_by(f64::total_cmp);
            return Ok(Cost { overheads, ..cost });
        }
    }
}

struct Paired<T> {
    engine: Engine<T>,
    window: u64,
    last: u64,
    mark: Instant,
    /// The start of the present window and its seconds without the guard, once it has been run so.
    unguarded: Option<(u64, f64)>,
    rare: f64,
    times: Vec<(f64, f64)>,
}

impl<T> Paired<T> {
    fn lap(&mut self) -> f64 {
        std::mem::replace(&mut self.mark, Instant::now()).elapsed().as_secs_f64()
    }
}

impl<T: Real> Driver<T> for Paired<T> {
    fn engine(&self) -> &Engine<T> {
        &self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine<T> {
        &mut self.engine
    }

    fn intervene(&mut self, steps: Range<u64>) -> Range<u64> {
        match self.unguarded {
            None => {
                self.rare += self.lap();
                self.engine.advance(steps.start..self.last.min(steps.start + self.window));
                self.engine.restore();
                self.unguarded = Some((steps.start, self.lap()));
            }
            Some((start, _)) if start == steps.start => self.rare += self.lap(),
            Some(_) => {}
        }
        steps
    }

    fn verified(&mut self, _: u64) -> ControlFlow<()> {
        let pair = (self.unguarded.take().expect("a timed window").1, self.lap());
        self.times.push(pair);
        ControlFlow::Continue(())
    }
}
