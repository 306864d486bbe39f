//! Campaigns on problems and on a user's loop, from the library and from the binary.

mod binary;

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Stdio;

use stencilguard::campaign::{
    Campaign, Model, Outcome, Results, Setup, Target, Trial, on_loop, on_problem,
};
use stencilguard::fpdetect::Request;
use stencilguard::ndarray::Array1;
use stencilguard::stencils::{Overrides, Problem};
use stencilguard::{Boundary, Guard, ProbeKind, Stencil};
use tempfile::tempdir;

use self::binary::{command, outcome, success};

const SMALL: &str = "campaign heat-2d --size 24 --steps 60";

fn problem(name: &str) -> Problem {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/suite/{name}.toml"));
    let name = if file.exists() { file.to_str().unwrap() } else { name };
    Problem::load(name, Overrides { size: Some(24), steps: Some(70) }).unwrap()
}

fn guard(probes: ProbeKind) -> Option<Request> {
    Some(Request { lookahead: Some(8), probes, ..Request::default() })
}

fn run(problem: &Problem, request: Option<Request>, setup: Setup, trials: u64) -> Results {
    Campaign::new(trials, 3).run(&*on_problem(problem, request, setup).unwrap()).unwrap()
}

/// Returns how many trials stopped on a bound.
#[track_caller]
fn assert_same_outcomes(short: &Results, whole: &Results) -> usize {
    assert_eq!(whole.description.settings["shortcut"], "none");
    assert_ne!(short.description.settings["shortcut"], "none");
    for (short, whole) in short.trials.values().zip(whole.trials.values()) {
        let mut short = short.clone();
        if std::mem::take(&mut short.error_is_bound) {
            assert!(short.error >= whole.error, "{short:?} does not bound {whole:?}");
            short.error = whole.error;
        }
        assert_eq!(short, *whole);
    }
    short.trials.values().filter(|trial| trial.error_is_bound).count()
}

#[test]
fn shortcut_changes_no_outcome() {
    let everywhere =
        Setup { targets: Target::ALL.into(), faults: 3, within: Some(12), ..Setup::default() };
    let mut setups = vec![Setup::default(), Setup { model: Model::StuckBit, ..Setup::default() }];
    setups.push(Setup { faults: 2, tolerance: Some(1e-12), ..Setup::default() });
    let mut bounded = 0;
    for name in ["heat-2d", "heat-composite", "heat-pulsed", "wave-layers", "fdtd-2d"] {
        let problem = problem(name);
        for request in [None, guard(ProbeKind::Summed), guard(ProbeKind::Point)] {
            let has_all = request.is_some() && !problem.stencil().data.is_empty();
            for setup in setups.iter().chain(has_all.then_some(&everywhere)) {
                let [short, whole] = [setup.memory, 0].map(|memory| {
                    run(&problem, request.clone(), Setup { memory, ..setup.clone() }, 30)
                });
                bounded += assert_same_outcomes(&short, &whole);
            }
        }
    }
    assert!(bounded > 30, "{bounded}");
}

#[test]
fn faults_that_are_silent_without_the_guard_are_repaired_with_it() {
    for name in ["heat-2d", "convection-2d", "wave-2d"] {
        let [on, off] = [Some(Request::default()), None]
            .map(|request| run(&problem(name), request, Setup::default(), 200));
        assert_eq!(on.description.tolerance, off.description.tolerance);
        assert!(off.count(Outcome::Silent) > 20 && off.count(Outcome::Detected) == 0, "{name}");
        for (on, off) in on.trials.values().zip(off.trials.values()) {
            assert_eq!(on.faults, off.faults);
            if off.outcome == Outcome::Silent {
                assert_eq!(
                    (on.outcome, on.error),
                    (Outcome::Detected, Some(0.0)),
                    "{name}: {on:?}"
                );
            }
        }
    }
}

#[test]
fn faults_in_coefficients_and_in_the_guards_own_memory_do_no_harm() {
    for name in ["heat-pulsed", "wave-layers"] {
        let detected = [Target::Coefficients, Target::Tables, Target::Saved].map(|target| {
            let setup =
                Setup { targets: vec![target], model: Model::RandomWord, ..Setup::default() };
            let results = run(&problem(name), guard(ProbeKind::Summed), setup, 60);
            assert!(
                results.trials.values().all(|trial| trial.error == Some(0.0)),
                "{name}, {target}"
            );
            results.count(Outcome::Detected)
        });
        assert!(matches!(detected, [60, 1..=60, 0]), "{name}: {detected:?}");
    }
}

#[test]
fn rollback_meets_the_faults_in_the_saved_state() {
    let targets = vec![Target::State, Target::Saved];
    let setup =
        Setup { targets, faults: 6, within: Some(1), model: Model::RandomWord, ..Setup::default() };
    let results = run(&problem("heat-2d"), guard(ProbeKind::Summed), setup, 60);
    // A seal mends one of the array's two blocks, and not both.
    let repaired = results.repaired();
    assert!(0 < repaired.count && repaired.count < repaired.total, "{repaired}");
    assert_eq!(results.count(Outcome::Silent), 0);
}

#[test]
fn stuck_bit_comes_back_on_replay_and_stops_the_run() {
    let setup = Setup { model: Model::StuckBit, ..Setup::default() };
    let results = run(&problem("heat-2d"), guard(ProbeKind::Summed), setup, 100);
    let is_large = |trial: &&Trial| trial.faults.iter().any(|fault| fault.size > Some(1e-4));
    let large: Vec<_> = results.trials.values().filter(is_large).collect();
    assert!(large.len() > 10);
    for trial in large {
        assert_eq!(
            (trial.outcome, trial.repaired, trial.error),
            (Outcome::Detected, Some(false), None)
        );
    }
}

#[test]
fn error_that_only_a_receiver_keeps_is_not_masked() {
    // Whatever stands in the row has left it twenty steps later, past the receiver.
    let text = "shape = [20]\nsteps = 200\n[[field]]\nname = 'u'\ninitial = 1\nupdate = 'u[-1]'\n";
    let receiver = "[[receiver]]\nname = 'r'\nfield = 'u'\nat = [[19]]\n";
    let [unheard, heard] = ["", receiver].map(|receiver| {
        let problem = Problem::from_toml(
            &format!("{text}{receiver}"),
            Path::new("flow"),
            Overrides::default(),
        );
        let setup = Setup { model: Model::RandomWord, tolerance: Some(1e-6), ..Setup::default() };
        run(&problem.unwrap(), None, setup, 200).count(Outcome::Silent)
    });
    assert!(unheard < 20 && heard > 60, "{unheard}, {heard}");
}

#[test]
fn own_loop_is_protected_and_its_shortcut_changes_no_outcome() {
    let diffuse = |u: &mut Array1<f64>, steps: Range<u64>| {
        for _ in steps {
            let old = u.clone();
            (1..99).for_each(|i| u[i] += 0.25 * (old[i - 1] + old[i + 1] - 2.0 * old[i]));
        }
    };
    let u = Array1::from_shape_fn(100, |i| 2.0 + (i as f64 / 9.0).sin());
    let heat =
        Stencil::parse("u + 0.25*(u[-1] + u[1] - 2*u)").unwrap().with_boundary(Boundary::Fixed);
    let guard = Guard::builder(&heat, u.dim()).lookahead(16).build().unwrap();
    let [short, whole] = [1 << 20, 0].map(|memory| {
        let setup =
            Setup { memory, targets: vec![Target::State, Target::Tables], ..Setup::default() };
        Campaign::new(300, 3).run(&*on_loop(&guard, &u, 100, diffuse, setup).unwrap()).unwrap()
    });
    assert_same_outcomes(&short, &whole);
    let repaired = short.repaired();
    assert!(repaired.count > 50 && repaired.count == repaired.total, "{repaired}");
    assert_eq!(short.count(Outcome::Silent), 0);
    assert!(on_loop(&guard, &u, 100, |_, _| (), Setup::default()).is_err());
}

#[test]
fn shards_on_any_threads_merge_into_the_same_table_and_report() {
    let folder = tempdir().unwrap();
    let run = |words: &str| success(&mut command(folder.path(), words));
    let whole = run(&format!("{SMALL} --trials 90 --threads 1 --csv a.csv --report a.html"));
    let counts = ["masked", "detected", "silent", "crashed", "hung"]
        .map(|key| whole["outcomes"][key].as_u64().unwrap());
    assert!(whole["trials"] == 90 && counts.iter().sum::<u64>() == 90 && whole["seconds"].is_f64());
    for shard in 0..2 {
        run(&format!("{SMALL} --trials 90 --threads 3 --shard {shard}/2 --record {shard}.jsonl"));
    }
    assert_eq!(run("campaign --merge 1.jsonl")["missing"], 45);
    let merged = run("campaign --merge 0.jsonl 1.jsonl --csv b.csv --report b.html");
    assert_eq!(merged["outcomes"], whole["outcomes"]);
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!((read("a.csv"), read("a.html")), (read("b.csv"), read("b.html")));
    assert!(read("a.html").contains("guaranteed: "));
}

#[test]
fn killed_campaign_resumes_to_the_same_trials() {
    let folder = tempdir().unwrap();
    let words = format!("{SMALL} --trials 3000 --record r.jsonl --csv resumed.csv");
    let mut child = command(folder.path(), &words).stdout(Stdio::null()).spawn().unwrap();
    let length = || fs::metadata(folder.path().join("r.jsonl")).map_or(0, |file| file.len());
    while length() < 5000 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(success(&mut command(folder.path(), &words))["resumed"].as_u64() > Some(0));
    success(&mut command(folder.path(), &format!("{SMALL} --trials 3000 --csv whole.csv")));
    let [resumed, whole] =
        ["resumed.csv", "whole.csv"].map(|name| fs::read(folder.path().join(name)).unwrap());
    assert!(resumed == whole);
}

#[test]
fn record_is_rejected_after_a_change_that_keeps_the_final_state() {
    // Every value leaves the grid within 20 steps, so the final state is zero in all variants.
    const PROBLEM: &str = "shape = [20]\nsteps = 60\n\
        [[field]]\nname = 'c'\ninitial = 1\n\
        [[field]]\nname = 'u'\ninitial = 1\nupdate = '0.5 * c * u[-1]'\n\
        [[source]]\nfield = 'u'\nat = [[3]]\nseries = 'max(0, 5 - n)'\n\
        [[receiver]]\nname = 'r'\nfield = 'u'\nat = [[19]]\n";
    let directory = tempdir().unwrap();
    let run = |text: &str| {
        fs::write(directory.path().join("flow.toml"), text).unwrap();
        let arguments = "campaign flow.toml --guard off --tolerance 0 --trials 4 --record r.jsonl";
        outcome(&mut command(directory.path(), arguments))
    };
    assert_eq!(run(PROBLEM).code, 0);
    for (old, new) in [
        ("[[19]]", "[[18]]"),
        ("[[3]]", "[[4]]"),
        ("5 - n", "6 - n"),
        ("0.5 *", "0.25 *"),
        ("'c'\ninitial = 1", "'c'\ninitial = 2"),
    ] {
        let result = run(&PROBLEM.replace(old, new));
        assert!(
            result.code == 2 && result.stderr.contains("another campaign"),
            "{new}: {result:?}"
        );
    }
    assert_eq!(run(&format!("# A comment.\n{PROBLEM}")).json["resumed"], 4);
}

#[test]
fn default_tolerance_counts_wrong_f32_results_as_silent() {
    let directory = tempdir().unwrap();
    let text = "shape = [24, 24]\nsteps = 200\nprecision = 'f32'\n\
        [[field]]\nname = 'u'\ninitial = '1 / (1 + (i - 12)^2 + (j - 12)^2)'\n\
        update = '2*u - prev.u + 0.25*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)'\n";
    fs::write(directory.path().join("wave.toml"), text).unwrap();
    let arguments = "campaign wave.toml --guard off --trials 100 --record r.jsonl";
    success(&mut command(directory.path(), arguments));
    let trials = Results::merge(&[directory.path().join("r.jsonl")]).unwrap().trials;
    let wrong: Vec<_> = trials.values().filter(|trial| trial.error > Some(1e-3)).collect();
    assert!(wrong.len() > 10);
    assert!(wrong.iter().all(|trial| trial.outcome == Outcome::Silent), "{wrong:?}");
}

#[test]
fn replayed_trial_names_a_fault_that_run_injects_with_the_same_outcome() {
    let folder = tempdir().unwrap();
    let mut outcomes = Vec::new();
    for number in 0..10 {
        let trial =
            &success(&mut command(folder.path(), &format!("{SMALL} --replay {number}")))["trial"];
        let [step, at, bit] = ["step", "at", "bit"].map(|key| &trial["faults"][0][key]);
        let words = format!(
            "run heat-2d --size 24 --steps 60 --inject step={step},at={}:{},bit={bit}",
            at[0], at[1]
        );
        let is_detected = success(&mut command(folder.path(), &words))["rollbacks"] == 1;
        assert_eq!(trial["outcome"] == "detected", is_detected, "{trial}");
        outcomes.push(is_detected);
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn bad_input_is_refused_before_any_trial() {
    let folder = tempdir().unwrap();
    for (words, complaint) in [
        ("--model gamma-ray", "choose from bit-flip"),
        ("--target coefficients", "choose from state, tables, saved"),
        ("--target tables --guard off", "choose from state"),
        ("--trials 0", "1..=10000000"),
        ("--tolerance nan", "finite"),
        ("--shard 2/2 --record r", "from 0"),
        ("--shard 0/2", "--record"),
        ("--record r --csv r", "would overwrite"),
        ("--report nowhere/r.html", "cannot write"),
    ] {
        let refused = outcome(&mut command(folder.path(), &format!("{SMALL} {words}")));
        assert!(refused.code == 2 && refused.stderr.contains(complaint), "{words}: {refused:?}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
