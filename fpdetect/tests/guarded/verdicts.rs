//! What follows a suspicion, and faults in what the guard itself relies on.

use std::ops::Range;
use std::path::Path;

use fpdetect::{Arithmetic, Driver, Error, Plan, Request};
use inject::Word;
use recovery::{Evidence, Recovery, Report};
use stencils::{Engine, Grid, Operator, Overrides, Problem, Real};

const LAPLACIAN: &str = "(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)";
const BUMP: &str = "exp(-((i - 40)^2 + (j - 50)^2) / 90)";

fn problem(initial: &str, update: &str) -> Problem {
    let update = update.replace("lap", LAPLACIAN);
    let text = format!(
        "shape = [96, 96]\nsteps = 200\n[[field]]\nname = 'u'\ninitial = '{initial}'\nupdate = '{update}'"
    );
    Problem::from_toml(&text, Path::new("test.toml"), Overrides::default()).unwrap()
}

fn heat() -> Problem {
    problem(&format!("1 + {BUMP}"), "u + 0.2*lap")
}

fn wave() -> Problem {
    problem(BUMP, "2*u - prev.u + 0.25*lap")
}

/// Calls `meddle` with the engine before each range of steps.
struct Meddler<T, F> {
    engine: Engine<T>,
    meddle: F,
}

impl<T: Real, F: FnMut(&mut Engine<T>, Range<u64>) -> Range<u64>> Driver<T> for Meddler<T, F> {
    fn engine(&self) -> &Engine<T> {
        &self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine<T> {
        &mut self.engine
    }

    fn intervene(&mut self, steps: Range<u64>) -> Range<u64> {
        (self.meddle)(&mut self.engine, steps)
    }
}

fn plan<T: Real>(problem: &Problem, tripwire: bool) -> Result<Plan<T>, Error> {
    let arrays = problem.arrays::<T>().unwrap();
    let request = Request {
        lookahead: Some(20),
        tripwire,
        arithmetic: Arithmetic::Engine,
        ..Request::default()
    };
    Plan::new(
        problem.stencil(),
        problem.shape(),
        &arrays.data.iter().map(Grid::view).collect::<Vec<_>>(),
        request,
    )
}

fn engine<T: Real>(problem: &Problem) -> Engine<T> {
    let arrays = problem.arrays().unwrap();
    Engine::new(Operator::new(problem.stencil(), problem.shape()), arrays.state, arrays.data)
}

/// The report, and the first field at the end.
fn run<T: Real>(
    problem: &Problem,
    tripwire: bool,
    meddle: impl FnMut(&mut Engine<T>, Range<u64>) -> Range<u64>,
) -> Result<(Report, Vec<T>), Error> {
    let mut driver = Meddler { engine: engine(problem), meddle };
    let report =
        plan(problem, tripwire)?.run(&mut driver, 0..problem.steps(), &Recovery::default())?;
    Ok((report, driver.engine.state()[0].to_vec()))
}

fn clean<T: Real>(problem: &Problem) -> Vec<T> {
    run(problem, true, |_, steps| steps).unwrap().1
}

/// Changes one cell after step 70, so many `times`.
fn fault<T: Real>(
    mut times: u32,
    change: impl Fn(T) -> T,
) -> impl FnMut(&mut Engine<T>, Range<u64>) -> Range<u64> {
    move |engine, steps| {
        if times == 0 || !(steps.start + 1..=steps.end).contains(&70) {
            return steps;
        }
        times -= 1;
        engine.advance(steps.start..70);
        let value = &mut engine.state_mut()[0][45 * 96 + 52];
        *value = change(*value);
        70..steps.end
    }
}

#[test]
fn tripwire_catches_a_fault_far_below_the_guarantee_that_passes_without_it() {
    // Most of a wave's weights are far above the least that its guarantee rests on.
    for (problem, below) in [(heat(), 64.0), (wave(), 1024.0)] {
        let size = plan::<f64>(&problem, true).unwrap().guarantee().relative_size() / below;
        let scale = 2.0 * clean::<f64>(&problem).into_iter().fold(0.0, f64::max).min(1.0);
        let (report, field) =
            run(&problem, true, fault(1, |value: f64| value + size * scale)).unwrap();
        assert_eq!((report.detections[0].evidence, report.rollbacks), (Evidence::Tripwire, 1));
        assert!(field == clean::<f64>(&problem));
        let (report, field) =
            run(&problem, false, fault(1, |value: f64| value + size * scale)).unwrap();
        assert!(report.detections.is_empty() && field != clean::<f64>(&problem));
    }
}

#[test]
fn every_wild_value_in_single_precision_is_repaired_without_the_tripwire() {
    for problem in [heat(), wave()] {
        let expected = clean::<f32>(&problem);
        for wild in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 4e9, -65536.0] {
            let (report, field) = run(&problem, false, fault(1, |_| wild)).unwrap();
            assert!(report.rollbacks == 1 && field == expected, "{wild}: {report:?}");
        }
    }
}

#[test]
fn fault_that_returns_in_a_wave_is_not_taken_for_growth() {
    for change in [1e-3, 1e6, f64::NAN] {
        let (report, _) = run(&wave(), true, fault(u32::MAX, |value: f64| value + change)).unwrap();
        assert_eq!((report.steps, report.unrepaired().unwrap().window.clone()), (60, 60..80));
    }
}

#[test]
fn growth_within_a_window_is_replayed_and_is_no_fault() {
    let (report, _) =
        run::<f64>(&problem(BUMP, "1.3*u + 0.2*lap*min(i, 1)"), true, |_, steps| steps)
            .unwrap_or_else(|error| panic!("{error}"));
    assert!(
        report.replays > 0 && report.detections.is_empty() && report.steps == 200,
        "{report:?}"
    );
}

#[test]
fn unstable_scheme_is_reported_as_such() {
    for update in ["2*u - prev.u + 0.6*lap", "2*u - prev.u + 3*lap", "u + 0.4*lap"] {
        let outcome = run::<f64>(&problem("sin(i*j)", update), true, |_, steps| steps);
        assert!(
            matches!(outcome, Err(Error::Unstable { .. })),
            "{update}: {:?}",
            outcome.map(|(report, _)| report)
        );
    }
}

#[test]
fn flip_in_the_only_saved_copy_is_mended() {
    for problem in [heat(), wave()] {
        let mut bit = Some(50);
        let strike = |engine: &mut Engine<f64>, steps: Range<u64>| {
            if let Some(bit) = bit.take_if(|_| steps.start == 60) {
                let value = &mut engine.restore()[0][45 * 96 + 52];
                *value = value.flipped(bit);
            }
            steps
        };
        let (report, field) = run(&problem, true, strike).unwrap();
        assert!(report.rollbacks == 1 && field == clean::<f64>(&problem), "{report:?}");
    }
}

#[test]
fn observer_goes_on_from_a_wave_that_is_not_a_number() {
    let problem = wave();
    let mut driver = Meddler { engine: engine(&problem), meddle: fault(u32::MAX, |_| f64::NAN) };
    let observer = Recovery { observe: true, ..Recovery::default() };
    let report = plan(&problem, true).unwrap().run(&mut driver, 0..200, &observer).unwrap();
    assert!(report.steps == 200 && report.unrepaired().is_some(), "{report:?}");
}
