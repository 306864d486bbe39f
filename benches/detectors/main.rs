//! Recall by fault size, false alarms and overhead of summed probes, point probes and two baselines,
//! on the same bit flips. With the argument `overhead`, only that.

mod baselines;
#[path = "../clean_runs/mod.rs"]
mod clean_runs;
#[path = "../pairs/mod.rs"]
mod pairs;
mod watched;

use std::ops::Range;
use std::time::Instant;

use rayon::prelude::*;
use stencilguard::ProbeKind;
use stencilguard::campaign::{Campaign, Outcome, Results, Setup, Share, on_problem};
use stencilguard::fpdetect::Request;
use stencilguard::inject::{Fault, InProcess, Trial};
use stencilguard::recovery::Recovery;
use stencilguard::stencils::{Overrides, Problem};

use self::baselines::{Baseline, Checksums, Extrapolation};
use self::clean_runs::{engine, load, plan, varied};
use self::watched::Watched;

const PROBLEMS: [&str; 3] = ["heat-plate", "convection-diagonal", "wave-membrane"];
const EXTENT: Overrides = Overrides { size: Some(256), steps: Some(400) };
const TRIALS: u64 = 1000;
/// The seeds of the clean runs that set a baseline's threshold, and of those that count false alarms.
const TRAINING: Range<u64> = 0..50;
const TESTING: Range<u64> = 50..100;
/// The edges between the columns of recall.
const SIZES: [f64; 5] = [1e-14, 1e-11, 1e-8, 1e-5, 1e-2];
const TIMED_PAIRS: usize = 15;

fn main() {
    let edges = SIZES.map(|size| format!("From {size:e}")).join(" | ");
    println!("| Problem | Detector | Below {:e} | {edges} | False alarms | Overhead |", SIZES[0]);
    println!("|---|---|{}---|---|", "---|".repeat(SIZES.len() + 1));
    for name in PROBLEMS {
        let problem = load(name, EXTENT);
        let rows = [
            probes(&problem, "Summed probes", ProbeKind::Summed),
            probes(&problem, "Point probes", ProbeKind::Point),
            baseline::<Extrapolation>(&problem),
            baseline::<Checksums>(&problem),
        ];
        for Row { label, counts, overhead } in &rows {
            let cells = counts.as_ref().zip(rows[0].counts.as_ref()).map(
                |((results, alarms), (first, _))| {
                    format!("{} | {} of {}", recall(results, first), alarms.count, alarms.total)
                },
            );
            println!("| {name} | {label} | {} | {overhead} |", cells.unwrap_or_default());
        }
    }
}

struct Row {
    label: String,
    /// The trials, and the clean runs with an alarm.
    counts: Option<(Results, Share)>,
    overhead: String,
}

fn probes(problem: &Problem, name: &str, probes: ProbeKind) -> Row {
    let request = Request { probes, ..Request::default() };
    let counts = pairs::is_wanted("recall").then(|| {
        let experiment = on_problem(problem, Some(request.clone()), Setup::default()).unwrap();
        let plan = plan(problem, &request).unwrap();
        let alarms = false_alarms(|seed| {
            let mut engine = engine(problem, varied(problem, seed));
            let report = plan.clone().run(&mut engine, 0..problem.steps(), &Recovery::default());
            !report.unwrap().detections.is_empty()
        });
        (Campaign::new(TRIALS, 0).run(&*experiment).unwrap(), alarms)
    });
    let cost = on_one_thread(|| pairs::measure::<f64>(problem, &request, TIMED_PAIRS).unwrap());
    Row {
        label: format!("{name}, {} bits", cost.bits),
        counts,
        overhead: format!("{:.0}%", cost.quartile(2)),
    }
}

/// Its threshold is the lowest that no training run crosses.
fn baseline<B: Baseline>(problem: &Problem) -> Row {
    let counts = pairs::is_wanted("recall").then(|| {
        let score = |seed| Watched::<B>::new(problem, varied(problem, seed), 0.0).highest_score();
        let threshold = TRAINING.into_par_iter().map(score).reduce(|| 0.0, f64::max);
        eprintln!("{}, {}: threshold {threshold:.3e}", problem.name(), B::NAME);
        let watched = Watched::<B>::new(problem, problem.arrays().unwrap(), threshold);
        let experiment = InProcess::new(watched, Setup::default()).unwrap();
        (
            Campaign::new(TRIALS, 0).run(&experiment).unwrap(),
            false_alarms(|seed| score(seed) > threshold),
        )
    });
    let [tiled, stepwise] = on_one_thread(|| overheads::<B>(problem));
    Row { label: B::NAME.into(), counts, overhead: format!("{tiled:.0}% ({stepwise:.0}%)") }
}

/// The median overheads in percent, over the engine at its best and over the engine held to one step
/// at a time, as the baseline holds it.
fn overheads<B: Baseline>(problem: &Problem) -> [f64; 2] {
    fn seconds<R>(work: impl FnOnce() -> R) -> f64 {
        let started = Instant::now();
        std::hint::black_box(work());
        started.elapsed().as_secs_f64()
    }
    let (steps, mut ratios) = (0..problem.steps(), [Vec::new(), Vec::new()]);
    for _ in 0..TIMED_PAIRS {
        let mut watched = Watched::<B>::new(problem, problem.arrays().unwrap(), 0.0);
        let [mut tiled, mut stepwise] =
            [(); 2].map(|()| engine(problem, problem.arrays().unwrap()));
        let time = seconds(|| watched.highest_score());
        ratios[0].push(time / seconds(|| tiled.advance(steps.clone())));
        ratios[1].push(
            time / seconds(|| steps.clone().for_each(|step| stepwise.advance(step..step + 1))),
        );
    }
    ratios.map(|mut ratios| {
        ratios.sort_by(f64::total_cmp);
        100.0 * (ratios[TIMED_PAIRS / 2] - 1.0)
    })
}

fn false_alarms(raises_alarm: impl Fn(u64) -> bool + Sync) -> Share {
    Share::of(TESTING.into_par_iter().map(&raises_alarm).collect::<Vec<_>>(), |&alarm| alarm)
}

/// The detected trials of each size. Sizes come from the `first` campaign, whose faults are the same.
fn recall(results: &Results, first: &Results) -> String {
    let place = |trial: &Trial| {
        let Fault { step, region, at, bit, .. } = trial.faults[0].clone();
        (step, region, at, bit)
    };
    assert!(
        results.trials.values().map(place).eq(first.trials.values().map(place)),
        "the same trials"
    );
    let column =
        |trial: &Trial| SIZES.partition_point(|&edge| edge <= trial.faults[0].size.unwrap());
    let cell = |index| {
        let trials = results.trials.values().zip(first.trials.values());
        let sized = trials.filter(|(_, sized)| column(sized) == index);
        let Share { count, total } =
            Share::of(sized, |(trial, _)| trial.outcome == Outcome::Detected);
        format!("{count}/{total}")
    };
    (0..=SIZES.len()).map(cell).collect::<Vec<_>>().join(" | ")
}

fn on_one_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(work)
}
