//! What the tripwire catches below the guarantee, and how often it replays a clean window.
//! Arguments pick the cases whose names hold them.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use rand::prelude::*;
use stencilguard::fpdetect::{Arithmetic, Driver, Plan, Request};
use stencilguard::recovery::{Recovery, Report};
use stencilguard::stencils::{
    Engine, Grid, Operator, Overrides, Precision, Problem, Real, catalogue,
};

/// How many bits of the scale a fault has, given the guaranteed ones.
type Depth = fn(i32) -> i32;

fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let cases: [(&str, &str, usize, Depth, usize, u64); 7] = [
        ("f64", "heat-2d", 512, |bits| bits + 6, 1000, 300_000),
        ("f64", "heat-2d", 4096, |bits| bits + 6, 100, 2000),
        ("f64", "heat-3d", 256, |bits| bits + 6, 100, 1000),
        ("f64", "wave-2d", 512, |bits| bits + 6, 100, 20_000),
        ("f32", "heat-2d", 1024, |_| 6, 300, 30_000),
        ("f32", "wave-2d", 1024, |_| 3, 100, 10_000),
        ("f32", "shot-2d", 512, |_| 3, 100, 10_000),
    ];
    println!(
        "| Problem | Guaranteed bits | Fault, in bits | Caught | After the second window | Clean windows replayed |\n|---|---|---|---|---|---|"
    );
    for (precision, name, size, depth, faults, clean_steps) in cases {
        let label = format!("{precision} {name} {size}");
        if !filters.is_empty() && !filters.iter().any(|filter| label.contains(filter)) {
            continue;
        }
        let text = format!("precision = '{precision}'\n{}", catalogue::find(name).unwrap().text);
        let load = |steps| {
            Problem::from_toml(
                &text,
                Path::new(name),
                Overrides { size: Some(size), steps: Some(steps) },
            )
            .unwrap()
        };
        let measure =
            if load(1).precision() == Precision::F32 { measure::<f32> } else { measure::<f64> };
        // One long clean run sees more kinds of data than many short ones.
        println!("| {label} | {} |", measure(&load(1000), &load(clean_steps), depth, faults));
    }
}

fn measure<T: Real>(short: &Problem, long: &Problem, depth: Depth, faults: usize) -> String {
    let (mut rng, mut injected, mut caught, mut bits) = (StdRng::seed_from_u64(1), 0, 0, 0);
    let (mut first, mut late, mut late_misses) = (0, 0, 0);
    while injected < faults {
        let report;
        (report, bits) = run::<T>(short, Some((&mut rng, depth)), first);
        injected += (report.windows - first) as usize;
        caught += report.detections.len();
        late += report.windows.saturating_sub(first.max(2));
        if report.windows > 2 {
            late_misses += report.windows - first - report.detections.len() as u64;
        }
        first = if report.steps == short.steps() { 0 } else { report.windows };
    }
    let (clean, _) = run::<T>(long, None, 0);
    assert_eq!(clean.detections, []);
    format!(
        "{bits} | {} | {caught} of {injected} | {} of {late} | {} of {}",
        depth(bits),
        late - late_misses,
        clean.replays,
        clean.windows
    )
}

fn run<T: Real>(
    problem: &Problem,
    faults: Option<(&mut StdRng, Depth)>,
    first: u64,
) -> (Report, i32) {
    let (arrays, steps) = (problem.arrays::<T>().unwrap(), problem.steps());
    let request =
        Request { steps: Some(steps), arithmetic: Arithmetic::Engine, ..Request::default() };
    let data: Vec<_> = arrays.data.iter().map(Grid::view).collect();
    let plan = Plan::new(problem.stencil(), problem.shape(), &data, request).unwrap();
    let bits = plan.guarantee().bits;
    let engine =
        Engine::new(Operator::new(problem.stencil(), problem.shape()), arrays.state, arrays.data);
    let faults = faults.map(|(rng, depth)| (rng, f64::from(-depth(bits)).exp2()));
    (
        plan.run(
            &mut Injector { engine, faults, spared: first, attempts: 0 },
            0..steps,
            &Recovery::default(),
        )
        .unwrap(),
        bits,
    )
}

/// One fault in each window, at any cell and step, of this share of the window's scale.
/// A run ends with the first that is missed, so that each strikes a clean state. The next run takes
/// up from the window after it, so that early and late windows count alike.
struct Injector<'a, T> {
    engine: Engine<T>,
    faults: Option<(&'a mut StdRng, f64)>,
    /// The windows to pass before the first fault.
    spared: u64,
    attempts: u32,
}

impl<T: Real> Driver<T> for Injector<'_, T> {
    fn engine(&self) -> &Engine<T> {
        &self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine<T> {
        &mut self.engine
    }

    fn intervene(&mut self, steps: Range<u64>) -> Range<u64> {
        self.attempts += 1;
        let is_due = self.spared == 0 && self.attempts == 1;
        let Some((rng, share)) = self.faults.as_mut().filter(|_| is_due) else {
            return steps;
        };
        let mut scale = self.engine.state()[0].peak();
        if scale == 0.0 {
            self.engine.advance(steps.clone());
            scale = self.engine.state()[0].peak();
            self.engine.restore();
        }
        let step = rng.random_range(steps.start + 1..=steps.end);
        self.engine.advance(steps.start..step);
        let field = &mut self.engine.state_mut()[0];
        let (change, cell) = (scale.max(field.peak()) * *share, rng.random_range(0..field.len()));
        field[cell] = T::nearest(field[cell].widen() + if rng.random() { change } else { -change });
        step..steps.end
    }

    fn verified(&mut self, _: u64) -> ControlFlow<()> {
        let was_missed =
            std::mem::take(&mut self.attempts) == 1 && self.faults.is_some() && self.spared == 0;
        self.spared = self.spared.saturating_sub(1);
        if was_missed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
