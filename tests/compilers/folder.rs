//! A scratch folder with the test programs, in which shell commands find `stencilguard`.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_stencilguard");
pub const AARCH64: &str = "--target=aarch64-linux-gnu";

pub struct Folder(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.run(concat!("cp '", env!("CARGO_MANIFEST_DIR"), "'/tests/compilers/programs/* ."));
        folder
    }

    /// With a crate whose binary is `waves`.
    pub fn with_crate() -> Self {
        let folder = Self::new();
        folder.run("mkdir src && mv waves.rs src/main.rs");
        folder.write("Cargo.toml", "[package]\nname = 'waves'\nedition = '2021'\n[workspace]\n");
        folder
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn attempt(&self, script: &str) -> Outcome {
        let own = Path::new(BINARY).parent().unwrap().display();
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.0);
        shell.env("PATH", format!("{own}:{}", std::env::var("PATH").unwrap()));
        shell.env("CARGO_TARGET_DIR", "target").env("OMP_NUM_THREADS", "2");
        let output = shell.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into();
        Outcome {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let outcome = self.attempt(script);
        assert_eq!(outcome.code, Some(0), "{script}\n{}", outcome.stderr);
        outcome.stdout
    }

    /// The message of a script that must fail.
    #[track_caller]
    pub fn refusal(&self, script: &str) -> String {
        let outcome = self.attempt(script);
        assert_ne!(outcome.code, Some(0), "{script}");
        outcome.stderr
    }

    /// The record of a function in the file `report`.
    #[track_caller]
    pub fn record(&self, function: &str) -> Value {
        let report = self.run("cat report");
        let mut records = report.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let record = records.rfind(|record| record["function"] == function);
        record.unwrap_or_else(|| panic!("no {function} in {report}"))
    }

    /// Strikes the address registers of the functions named `kernel…`. Flips of these bits seldom crash.
    #[track_caller]
    pub fn campaign(&self, trials: u32, command: &str) -> Counts {
        let options = format!("--trials {trials} --model address --flip 3-9 --function '*kernel*'");
        let json = self.run(&format!("stencilguard --json campaign {options} {command}"));
        let json: Value = serde_json::from_str(&json).unwrap();
        let share = |outcome| json["outcomes"][outcome].as_f64().unwrap() / f64::from(trials);
        Counts { detected: share("detected"), silent: share("silent") }
    }

    #[track_caller]
    pub fn assert_protected(&self, trials: u32, command: &str) {
        let counts = self.campaign(trials, command);
        assert!(counts.silent == 0.0 && counts.detected > 0.5, "{command}: {counts:?}");
    }
}

/// As shares of the trials.
#[derive(Debug)]
pub struct Counts {
    pub detected: f64,
    pub silent: f64,
}
