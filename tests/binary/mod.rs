//! Runs the binary as a user does.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    /// Null if the arguments did not parse.
    pub json: Value,
    pub stderr: String,
}

/// `stencilguard --json WORDS`, to be run in `folder`.
pub fn command(folder: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stencilguard"));
    command
        .current_dir(folder)
        .env_remove("STENCILGUARD")
        .arg("--json")
        .args(words.split_whitespace());
    command
}

pub fn outcome(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let json = match &output.stdout[..] {
        [] => Value::Null,
        text => serde_json::from_slice(text).expect("one JSON value and nothing else"),
    };
    let stderr = String::from_utf8_lossy(&output.stderr).into();
    Outcome { code: output.status.code().expect("no signal"), json, stderr }
}

/// The JSON of a command that must succeed.
#[track_caller]
pub fn success(command: &mut Command) -> Value {
    let outcome = outcome(command);
    assert_eq!(outcome.code, 0, "{command:?}: {}", outcome.stderr);
    outcome.json
}
