//! The program itself sees the very bit, lane and execution that a trial records.

use std::collections::BTreeSet;

use inject::machine::{Model, Program};
use inject::{Outcome, Trial};

use crate::{Built, build, count, run, site};

macro_rules! needs {
    ($feature:tt) => {
        if !is_x86_feature_detected!($feature) {
            return eprintln!("skipped: this processor lacks {}", $feature);
        }
    };
}

fn witness() -> Built {
    build("witness.c", "-O1 -rdynamic -ldl")
}

/// The register and the lane.
fn struck(trial: &Trial) -> (&str, u32) {
    let name = trial.faults[0].register.as_ref().unwrap();
    let split = name.trim_end_matches(']').split_once('[');
    split.map_or((name, 0), |(register, lane)| (register, lane.parse().unwrap()))
}

/// Checks every trial against what the program saw, and that just these lanes were struck.
#[track_caller]
fn check(program: &Program, register: &str, width: u32, lanes: impl IntoIterator<Item = u32>) {
    let (trials, profile) = run(program, 100);
    assert_eq!((profile.sites, profile.executions), (1, 50));
    for trial in &trials {
        let (bit, (name, lane)) = (trial.faults[0].bit.unwrap(), struck(trial));
        let seen = format!("{} in call {}", lane * width + bit, site(trial).0);
        assert_eq!((trial.outcome, &trial.note), (Outcome::Detected, &Some(seen)));
        assert!(name == register && bit < width, "{trial:?}");
    }
    let met: BTreeSet<_> = trials.iter().map(|trial| struck(trial).1).collect();
    assert_eq!(met, lanes.into_iter().collect());
}

impl Built {
    fn calling(&self, function: &str, model: Model) -> Program {
        self.program(&[function], model, function)
    }
}

#[test]
fn address_flip_misleads_the_access_and_lasts() {
    let witness = witness();
    let (trials, _) = run(&Program { bits: 0..=7, ..witness.calling("load", Model::Address) }, 60);
    for trial in &trials {
        let bit = trial.faults[0].bit.unwrap();
        assert_eq!(trial.note, Some(format!("{bit} {} in call {}", bit + 8, site(trial).0)));
    }
    let registers: BTreeSet<_> = trials.iter().map(|trial| struck(trial).0).collect();
    assert_eq!(registers, ["rcx", "rsi"].into());

    let (wild, _) = run(&Program { bits: 60..=63, ..witness.calling("load", Model::Address) }, 5);
    assert_eq!(count(&wild, Outcome::Crashed), 5);
}

#[test]
fn integer_flip_is_in_the_result() {
    let witness = witness();
    check(&witness.calling("quad", Model::Integer), "rax", 64, [0]);
    check(&witness.calling("high_byte", Model::BitFlip), "ah", 8, [0]);
}

#[test]
fn float_flip_is_in_a_lane_that_was_computed() {
    let witness = witness();
    check(&witness.calling("scalar", Model::Float), "xmm1", 64, [0]);
    check(&witness.calling("narrowed", Model::Float), "xmm9", 32, [0, 1]);
}

#[test]
fn flip_reaches_every_lane_of_ymm() {
    needs!("avx2");
    let witness = witness();
    check(&witness.calling("ymm", Model::Float), "ymm13", 32, 0..8);
    check(&witness.calling("cleared", Model::Vector), "ymm3", 64, 0..4);
}

#[test]
fn flip_reaches_every_lane_of_zmm_that_the_mask_allows() {
    needs!("avx512f");
    let witness = witness();
    check(&witness.calling("zmm", Model::Float), "zmm5", 64, 0..8);
    check(&witness.calling("masked", Model::Float), "zmm21", 64, [1, 4, 7]);
    let (trials, _) = run(&witness.calling("all_masked", Model::Float), 5);
    assert_eq!(count(&trials, Outcome::NotLanded), 5);
}

#[test]
fn gather_flip_misleads_one_active_lane() {
    let witness = witness();
    let gather = |function| Program { bits: 0..=7, ..witness.calling(function, Model::Gather) };
    needs!("avx2");
    check(&gather("gather_avx2"), "ymm1", 32, [1, 3, 5, 7]);
    needs!("avx512f");
    check(&gather("gather_avx512"), "zmm1", 32, [0, 2, 15]);
}
