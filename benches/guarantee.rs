//! Tries to break the guarantee with bit flips in every problem of `suite/`, and counts the alarms of
//! as many clean windows. Then the same faults without a guard, and the other models and targets.

mod clean_runs;

use std::path::Path;

use rayon::prelude::*;
use stencilguard::campaign::{Campaign, Model, Outcome, Results, Setup, Target, Trial, on_problem};
use stencilguard::fpdetect::{Error, Plan, Request};
use stencilguard::inject::{Fault, Word, distance};
use stencilguard::recovery::Recovery;
use stencilguard::stencils::{Arrays, Grid, Overrides, Problem};

use self::clean_runs::{engine, load, plan, varied};

const STEPS: u64 = 96;
const LOOKAHEAD: u64 = 24;
/// The length of an axis, by the number of axes. Each grid has 4096 cells.
const SIZES: [usize; 3] = [4096, 64, 16];
/// For each problem and plan.
const TRIALS: u64 = 2100;
const CLEAN_RUNS: u64 = 105;
const CLEAN_WINDOWS: u64 = 20;
/// For each problem, in each row of the second table.
const OTHER_TRIALS: u64 = 100;

fn main() {
    let problems = suite();
    println!("| Problem | Plan | Bits | Coverage | {} |", Counts::HEADINGS.join(" | "));
    println!("|---|---|---|---|{}", "---|".repeat(Counts::HEADINGS.len()));
    let mut total = Counts::default();
    for (problem, seed) in problems.iter().zip((0..).step_by(2)) {
        for (name, request, seed) in [("usual", usual(), seed), ("fine", fine(problem), seed + 1)] {
            let plan = plan(problem, &request).unwrap();
            let results =
                run(problem, Some(request), Setup::default(), Campaign::new(TRIALS, seed));
            let counts = Counts::new(problem, &plan, &results);
            let guarantee = plan.guarantee();
            println!(
                "| {} | {name} | {} | {:.3} | {counts} |",
                problem.name(),
                guarantee.bits,
                guarantee.coverage
            );
            total.0.iter_mut().zip(counts.0).for_each(|(sum, count)| *sum += count);
        }
    }
    println!("| All | | | | {total} |\n");
    other_faults(&problems);
}

fn suite() -> Vec<Problem> {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/suite").read_dir().unwrap();
    let mut files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let small = |name: &str| {
        let axes = load(name, Overrides::default()).shape().axes();
        load(name, Overrides { size: Some(SIZES[axes - 1]), steps: Some(STEPS) })
    };
    files.iter().map(|file| small(file.file_stem().unwrap().to_str().unwrap())).collect()
}

fn usual() -> Request {
    Request { lookahead: Some(LOOKAHEAD), ..Request::default() }
}

/// Nearly the most bits on offer, which takes many probes, and no tripwire to catch what the proven
/// thresholds let pass.
fn fine(problem: &Problem) -> Request {
    let Err(Error::Unattainable { best_bits, .. }) =
        plan(problem, &Request { bits: Some(60), ..usual() })
    else {
        panic!("60 bits of an f64");
    };
    Request { bits: Some(best_bits - 5), tripwire: false, ..usual() }
}

fn run(problem: &Problem, request: Option<Request>, setup: Setup, campaign: Campaign) -> Results {
    campaign.run(&*on_problem(problem, request, setup).unwrap()).unwrap()
}

#[derive(Default)]
struct Counts([u64; Self::HEADINGS.len()]);

impl Counts {
    const HEADINGS: [&str; 11] = [
        "Trials",
        "Above the size",
        "Caught",
        "Faded",
        "In holes",
        "Broken",
        "Not repaired",
        "Silent",
        "Clean windows",
        "Alarms",
        "Replays",
    ];

    fn new(problem: &Problem, plan: &Plan<f64>, results: &Results) -> Self {
        let judge = Judge::new(problem, plan);
        let fates: Vec<_> = results
            .trials
            .iter()
            .filter_map(|(number, trial)| Some((number, judge.fate(trial)?)))
            .collect();
        for (number, _) in fates.iter().filter(|(_, fate)| *fate == Fate::Broken) {
            eprintln!("broken: {}, seed {}, trial {number}", problem.name(), results.seed);
        }
        let count = |fate| fates.iter().filter(|(_, own)| *own == fate).count() as u64;
        let is_unrepaired = |trial: &&Trial| match trial.outcome {
            Outcome::Masked | Outcome::Silent => false,
            _ => trial.error != Some(0.0),
        };
        let clean = |run| {
            let mut engine = engine(problem, varied(problem, results.seed * CLEAN_RUNS + run));
            plan.clone()
                .run(&mut engine, 0..CLEAN_WINDOWS * LOOKAHEAD, &Recovery::default())
                .unwrap()
        };
        let reports: Vec<_> = (0..CLEAN_RUNS).into_par_iter().map(clean).collect();
        Self([
            results.trials.len() as u64,
            fates.len() as u64,
            count(Fate::Caught),
            count(Fate::Faded),
            count(Fate::InHole),
            count(Fate::Broken),
            results.trials.values().filter(is_unrepaired).count() as u64,
            results.count(Outcome::Silent),
            reports.iter().map(|report| report.windows).sum(),
            reports.iter().map(|report| report.detections.len() as u64).sum(),
            reports.iter().map(|report| report.replays).sum(),
        ])
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.map(|count| count.to_string()).join(" | "))
    }
}

/// What became of a fault above the guaranteed size by the end of its window.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Caught,
    Faded,
    /// It survived under a plan whose coverage is below 1, which allows that for so large a share.
    InHole,
    Broken,
}

/// Works out each fault again from its record alone, and holds it against the guarantee.
struct Judge<'a> {
    problem: &'a Problem,
    plan: &'a Plan<f64>,
    /// The clean state after every step, and its field's peak.
    states: Vec<Vec<Grid<f64>>>,
    peaks: Vec<f64>,
}

impl<'a> Judge<'a> {
    fn new(problem: &'a Problem, plan: &'a Plan<f64>) -> Self {
        assert_eq!(problem.stencil().fields.len(), 1, "one scale serves all arrays");
        let mut engine = engine(problem, problem.arrays().unwrap());
        let mut states = vec![engine.state().to_vec()];
        for step in 0..STEPS {
            engine.advance(step..step + 1);
            states.push(engine.state().to_vec());
        }
        Self { problem, plan, peaks: states.iter().map(|state| state[0].peak()).collect(), states }
    }

    /// The scale is taken as the field's peak in the window. The guarantee's is no smaller, so this
    /// asks no less than is promised.
    fn fate(&self, trial: &Trial) -> Option<Fate> {
        let [Fault { step: Some(step), region: Some(region), at, bit: Some(bit), .. }] =
            &trial.faults[..]
        else {
            panic!("one flipped bit in {trial:?}");
        };
        let (end, guarantee) = (step.next_multiple_of(LOOKAHEAD), self.plan.guarantee());
        let peaks = &self.peaks[(end - LOOKAHEAD) as usize..=end as usize];
        let size =
            guarantee.relative_size() * peaks.iter().copied().fold(guarantee.floor, f64::max);
        let array =
            self.problem.stencil().state_names().iter().position(|name| name == region).unwrap();
        let value = self.states[*step as usize][array].array()[&at[..]];
        if (value.flipped(*bit) - value).abs() <= size {
            return None;
        }
        if trial.latency == Some(end - step) {
            return Some(Fate::Caught);
        }
        let state = self.states[*step as usize].clone();
        let mut engine = engine(self.problem, Arrays { state, ..self.problem.arrays().unwrap() });
        engine.state_mut()[array].array_mut()[&at[..]] = value.flipped(*bit);
        engine.advance(*step..end);
        let mut arrays = engine.state().iter().zip(&self.states[end as usize]);
        Some(match arrays.all(|(own, clean)| distance(own.array(), clean.array(), size) < 1.0) {
            true => Fate::Faded,
            false if guarantee.coverage < 1.0 => Fate::InHole,
            false => Fate::Broken,
        })
    }
}

fn other_faults(problems: &[Problem]) {
    println!(
        "| Fault | Landed | Masked | Detected | Repaired | Silent | Crashed or hung | Silent with no guard |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for model in Model::ALL {
        row(&model.to_string(), problems, &Setup { model, ..Setup::default() });
    }
    for target in [Target::Coefficients, Target::Tables, Target::Saved] {
        row(
            &format!("bit-flip in {target}"),
            problems,
            &Setup { targets: vec![target], ..Setup::default() },
        );
    }
    row("4 bit-flips", problems, &Setup { faults: 4, ..Setup::default() });
    let targets = vec![Target::State, Target::Saved];
    let burst = Setup { faults: 4, within: Some(1), targets, ..Setup::default() };
    row("4 at once in state and saved", problems, &burst);
}

fn row(label: &str, problems: &[Problem], setup: &Setup) {
    let has_target = |problem: &&Problem| {
        setup.targets != [Target::Coefficients] || !problem.stencil().data.is_empty()
    };
    let needs_guard =
        setup.targets.iter().any(|&target| matches!(target, Target::Tables | Target::Saved));
    let (mut guarded, mut unguarded) = (Vec::new(), Vec::new());
    for (problem, seed) in problems.iter().filter(has_target).zip(100..) {
        let tolerance = Some(plan(problem, &usual()).unwrap().guarantee().relative_size());
        let trials = |request| {
            let setup = Setup { tolerance, ..setup.clone() };
            run(problem, request, setup, Campaign::new(OTHER_TRIALS, seed)).trials.into_values()
        };
        guarded.extend(trials(Some(usual())));
        if !needs_guard {
            unguarded.extend(trials(None));
        }
    }
    let count =
        |trials: &[Trial], outcome| trials.iter().filter(|trial| trial.outcome == outcome).count();
    let [masked, detected, silent, crashed, hung, not_landed] =
        Outcome::ALL.map(|outcome| count(&guarded, outcome));
    let repaired = guarded.iter().filter(|trial| trial.repaired == Some(true)).count();
    let control =
        if needs_guard { String::new() } else { count(&unguarded, Outcome::Silent).to_string() };
    let (landed, failed) = (guarded.len() - not_landed, crashed + hung);
    println!(
        "| {label} | {landed} | {masked} | {detected} | {repaired} | {silent} | {failed} | {control} |"
    );
}
