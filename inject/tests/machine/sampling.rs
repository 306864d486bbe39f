//! Where faults fall, and in which programs.

use std::collections::BTreeMap;

use inject::Outcome;
use inject::machine::{Model, Program};

use crate::{Built, build, campaign, count, run, site};

#[test]
fn every_execution_is_equally_likely() {
    let built = build("counted.c", "-O1");
    let (trials, profile) = run(&built.program(&[], Model::Float, "rungs"), 1200);
    assert_eq!((profile.sites, profile.executions), (3, 360));
    // Twelve cells of 30 executions each: two at the first site, four at the next, six at the last.
    let mut cells = BTreeMap::<_, f64>::new();
    for (execution, address) in trials.iter().map(site) {
        *cells.entry((address, (execution - 1) / 30)).or_default() += 1.0;
    }
    let thirties: Vec<_> = cells.keys().map(|cell| cell.1).collect();
    assert_eq!(thirties, [0, 1, 0, 1, 2, 3, 0, 1, 2, 3, 4, 5]);
    // With 11 degrees of freedom, one uniform sample in a thousand passes 31.3.
    let chi_squared: f64 = cells.values().map(|seen| (seen - 100.0).powi(2) / 100.0).sum();
    assert!(chi_squared < 31.3, "{cells:?}");
}

#[test]
fn trials_are_the_same_for_any_number_of_workers_and_in_replay() {
    let built = build("heat.cpp", "-O2 -g");
    let program = built.program(&[], Model::Address, "sweep");
    let on = |workers| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap();
        pool.install(|| run(&program, 60).0)
    };
    let trials = on(1);
    assert!(count(&trials, Outcome::Silent) > 0 && count(&trials, Outcome::Crashed) > 0);
    assert_eq!(trials, on(5));
    assert_eq!(campaign(60).replay(&*program.prepare().unwrap().0, 41).unwrap(), trials[41]);
}

/// Preparing also checks that the counted run, with all its code moved, prints the same.
#[test]
fn every_fault_lands_however_the_program_is_built() {
    for flags in ["-O0", "-Os -no-pie -fno-plt", "-O3 -s", "-O2 -static", "-O1 -static-pie -s"] {
        let built = build("heat.cpp", flags);
        let (trials, _) = run(&built.program(&[], Model::BitFlip, ""), 30);
        assert_eq!(count(&trials, Outcome::NotLanded), 0, "{flags}");
        assert!(count(&trials, Outcome::Masked) < 30, "{flags}");
    }
}

#[test]
fn threads_are_counted_together_and_an_inlined_function_is_found() {
    let built = build("threads.c", "-O2 -g -pthread");
    let program = built.program(&["100000"], Model::Float, "increment");
    let (trials, profile) = run(&Program { bits: 63..=63, ..program }, 20);
    assert_eq!(profile.functions, [("increment".into(), 400_000)]);
    assert_eq!(count(&trials, Outcome::Silent), 20);
    assert!(trials.iter().any(|trial| site(trial).0 > 100_000));
    assert!(trials[0].faults[0].line.as_ref().unwrap().ends_with("threads.c:8"));
}

#[test]
fn functions_are_chosen_by_word_pattern_or_file() {
    let built = build("heat.cpp", "-O0 -g");
    let program = |name| built.program(&[], Model::Float, name);
    let names = |program: Program| {
        let functions = program.prepare().unwrap().1.functions;
        functions
            .iter()
            .map(|(name, _)| name.split('(').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(names(program("next")), ["heat::Explicit::next"]);
    assert_eq!(names(program("heat::sw*")), ["heat::sweep"]);
    let in_file = |file: &str| Program { sources: vec![file.into()], ..program("") };
    assert_eq!(names(in_file("heat.cpp")), ["heat::Explicit::next", "heat::sweep"]);

    let refusal = |program: Program| program.prepare().err().unwrap().to_string();
    assert!(refusal(program("swep")).contains("nearest names are:\n  heat::sweep("));
    assert!(refusal(in_file("cold.cpp")).contains("`cold.cpp`"));
    assert!(refusal(program("main")).contains("executes no instruction"));
}

#[test]
fn a_shared_library_can_be_struck() {
    let library = build("moods.c", "-O1 -shared -fPIC");
    // The executable has only the start-up code, which calls the library's `main`.
    let built = Built(tempfile::tempdir().unwrap());
    let linked =
        std::process::Command::new("cc").args([&library.path(), "-o", &built.path()]).status();
    assert!(linked.unwrap().success());
    let program = built.program(&["calm"], Model::Float, "half");
    assert!(program.prepare().err().unwrap().to_string().contains("--library"));
    let (trials, _) = run(&Program { library: Some(library.path().into()), ..program }, 5);
    assert_eq!(count(&trials, Outcome::Silent), 5);
}

#[test]
fn tiny_functions_are_counted_and_struck_without_a_trap_per_call() {
    let built = build("cramped.c", "-O1");
    let program = Program { bits: 2..=2, ..built.program(&[], Model::Address, "inner") };
    let (trials, profile) = run(&program, 10);
    assert_eq!((profile.executions, count(&trials, Outcome::Silent)), (1_000_000, 10));
}
