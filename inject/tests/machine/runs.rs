//! Outcomes, limits and refusals.

use std::path::Path;
use std::time::Duration;

use inject::machine::{Model, Program};
use inject::{Outcome, Trial};

use crate::{Built, build, campaign, count, run};

fn moods() -> Built {
    build("moods.c", "-O1")
}

impl Built {
    /// Its fault turns the result from 1.5 into 1.75.
    fn in_mood(&self, mood: &str) -> Program {
        Program { bits: 50..=50, ..self.program(&[mood], Model::Float, "half") }
    }
}

#[track_caller]
fn trial(program: Program) -> Trial {
    run(&program, 1).0.remove(0)
}

#[track_caller]
fn refusal(program: Program) -> String {
    match program.prepare() {
        Err(inject::Error::Refused(text)) => text,
        _ => panic!("{program:?} was not refused"),
    }
}

#[test]
fn the_tolerance_parts_masked_from_silent() {
    let moods = moods();
    for (tolerance, outcome) in
        [(0.0, Outcome::Silent), (0.16, Outcome::Silent), (0.17, Outcome::Masked)]
    {
        let trial = trial(Program { tolerance, ..moods.in_mood("calm") });
        assert_eq!((trial.outcome, trial.error), (outcome, Some(0.25 / 1.5)));
        let wrong =
            (outcome == Outcome::Silent).then_some("standard output: < result 1.5 > result 1.75");
        assert_eq!(trial.note.as_deref(), wrong);
    }
}

#[test]
fn a_repair_counts_only_if_the_result_is_right() {
    let moods = moods();
    let told =
        |mood, pattern: &str| Program { repaired: Some(pattern.into()), ..moods.in_mood(mood) };
    for (mood, repaired) in [("repairs", true), ("boasts", false)] {
        let trial = trial(told(mood, "^rolled back$"));
        assert_eq!((trial.outcome, trial.repaired), (Outcome::Detected, Some(repaired)));
    }
    assert!(refusal(told("repairs", "result")).contains("--repaired matches"));
}

#[test]
fn loops_and_deadlocks_are_hung() {
    let moods = moods();
    for mood in ["spins", "deadlocks"] {
        assert_eq!(trial(moods.in_mood(mood)).outcome, Outcome::Hung, "{mood}");
    }
}

#[test]
fn signals_and_other_limits_are_crashes() {
    let moods = moods();
    for (mood, note) in
        [("aborts", "SIGABRT"), ("hoards", "memory limit"), ("babbles", "output limit")]
    {
        let time_limit = Some(Duration::from_secs(60));
        let (memory_limit, output_limit) = (32 << 20, 1 << 20);
        let trial =
            trial(Program { time_limit, memory_limit, output_limit, ..moods.in_mood(mood) });
        assert_eq!(trial.outcome, Outcome::Crashed, "{mood}");
        assert!(trial.note.unwrap().contains(note), "{mood}");
    }
}

#[test]
fn an_overloaded_machine_hangs_nothing() {
    let built = build("threads.c", "-O2 -pthread");
    let program = built.program(&["1000000"], Model::Float, "work");
    let workers = 64;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap();
    let (trials, _) = pool.install(|| run(&program, workers as u64));
    assert_eq!(count(&trials, Outcome::Masked) + count(&trials, Outcome::Silent), workers);
}

#[test]
fn a_fault_that_is_never_reached_is_not_masked() {
    let moods = moods();
    let input = moods.0.path().join("input");
    std::fs::write(&input, "work").unwrap();
    let program = Program { stdin: Some(input.clone()), ..moods.in_mood("obeys") };
    let (experiment, _) = program.prepare().unwrap();
    std::fs::write(&input, "").unwrap();
    let trial = campaign(1).replay(&*experiment, 0).unwrap();
    assert_eq!((trial.outcome, trial.faults.len()), (Outcome::NotLanded, 0));
}

#[test]
fn programs_that_cannot_be_judged_are_refused() {
    let moods = moods();
    let says = |mood, parts: &[&str]| {
        let text = refusal(moods.in_mood(mood));
        assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    };
    says("fails", &["exit status: 1", "no licence"]);
    says("varies", &["standard output varies", "< process", "> process", "--ignore"]);
    says("mute", &["nothing to compare"]);
    says("execs", &["replaced itself"]);
    let ignoring = Program { ignore: vec!["^process".into()], ..moods.in_mood("varies") };
    assert_eq!(trial(ignoring).error, Some(0.25 / 1.5));
    assert!(refusal(Program::new(["./Cargo.toml"], Model::Float)).contains("not an x86-64 ELF"));
}

#[test]
fn a_daemon_ends_with_its_trial() {
    let moods = moods();
    let list = moods.0.path().join("daemons");
    let mut program = moods.in_mood("daemon");
    program.command.push(list.clone().into());
    run(&program, 3);
    let daemons = std::fs::read_to_string(list).unwrap();
    assert!(daemons.lines().count() > 3);
    // A process that has ended has no executable, even before it is reaped.
    assert!(daemons.lines().all(|id| !Path::new(&format!("/proc/{id}/exe")).exists()));
}
