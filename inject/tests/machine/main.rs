//! Campaigns on small programs, which the tests compile.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod models;
mod runs;
mod sampling;

use std::path::Path;
use std::process::Command;

use inject::machine::{Model, Profile, Program};
use inject::{Campaign, Outcome, Shard, Trial};
use tempfile::TempDir;

/// An executable in a folder of its own.
struct Built(TempDir);

fn build(source: &str, flags: &str) -> Built {
    let built = Built(tempfile::tempdir().unwrap());
    let mut compiler = Command::new(if source.ends_with(".cpp") { "c++" } else { "cc" });
    compiler.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/machine/programs").join(source));
    let output = compiler.args(flags.split(' ')).arg("-o").arg(built.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    built
}

impl Built {
    fn path(&self) -> String {
        self.0.path().join("program").to_str().unwrap().into()
    }

    /// Strikes in `function`, or anywhere if that is empty.
    fn program(&self, arguments: &[&str], model: Model, function: &str) -> Program {
        let mut program = Program::new([&[&*self.path()], arguments].concat(), model);
        program.functions.extend((!function.is_empty()).then(|| function.into()));
        program
    }
}

fn campaign(trials: u64) -> Campaign {
    Campaign { trials, seed: 1, shard: Shard::default(), record: None }
}

#[track_caller]
fn run(program: &Program, trials: u64) -> (Vec<Trial>, Profile) {
    let (experiment, profile) = program.prepare().unwrap();
    (campaign(trials).run(&*experiment).unwrap().trials.into_values().collect(), profile)
}

fn count(trials: &[Trial], outcome: Outcome) -> usize {
    trials.iter().filter(|trial| trial.outcome == outcome).count()
}

/// Which execution was struck, and of the instruction at which address.
fn site(trial: &Trial) -> (u64, &str) {
    let text = trial.faults[0].instruction.as_ref().unwrap().split_once("execution ").unwrap().1;
    let (execution, address) = text.split_once(" of ").unwrap();
    (execution.parse().unwrap(), address)
}
