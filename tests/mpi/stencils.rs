//! `stencilguard run` under an MPI's own launcher.

use std::fs;
use std::process::Command;

use serde_json::Value;
use stencilguard::redundancy::supervision::REPLICAS;
use tempfile::TempDir;

use crate::job::{Mpi, confined, fails, succeeds};

const SHOT: &str = include_str!("../ranks/shot.toml");

/// A folder with `shot.toml`, and what one process makes of it in `alone.npz` and its snapshots.
struct Folder {
    mpi: Mpi,
    folder: TempDir,
}

impl Folder {
    fn new(mpi: Mpi) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("shot.toml"), SHOT.replace("steps = 14", "steps = 20"))
            .unwrap();
        let words = "run shot.toml --guard off --output alone.npz --snapshot-every 7".split(' ');
        succeeds(confined(mpi.binary()).args(words).current_dir(&folder));
        Self { mpi, folder }
    }

    fn job(&self, ranks: usize, replicas: usize, words: &str) -> Command {
        let mut command = self.mpi.launcher(ranks * replicas);
        command.arg(self.mpi.binary()).args(words.split(' ')).env(REPLICAS, replicas.to_string());
        command.current_dir(&self.folder).env_remove("STENCILGUARD");
        command
    }

    /// The one JSON object of a run that writes `out.npz`.
    fn run(&self, ranks: usize, replicas: usize, options: &str) -> Value {
        let words = format!("run shot.toml --json --output out.npz {options}");
        serde_json::from_str(&succeeds(&mut self.job(ranks, replicas, words.trim_end()))).unwrap()
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.folder.path().join(name)).ok()
    }

    /// Whether `out.SUFFIX` is `alone.SUFFIX`. It is removed.
    fn has_written_the_same(&self, suffix: &str) -> bool {
        let [out, alone] = ["out", "alone"].map(|stem| self.read(&format!("{stem}.{suffix}")));
        fs::remove_file(self.folder.path().join(format!("out.{suffix}"))).unwrap();
        out == alone
    }
}

#[test]
fn output_and_snapshots_are_the_same_bytes_on_any_ranks() {
    for folder in Mpi::each().map(Folder::new) {
        for (ranks, guard) in [(1, "data"), (2, "off"), (3, "addresses"), (4, "all"), (8, "data")] {
            let result = folder.run(ranks, 1, &format!("--guard {guard} --snapshot-every 7"));
            assert_eq!((&result["ranks"], &result["rollbacks"]), (&ranks.into(), &0.into()));
            for suffix in ["npz", "000007.npz", "000014.npz"] {
                assert!(folder.has_written_the_same(suffix), "{suffix} of {ranks} ranks");
            }
        }
    }
}

#[test]
fn injected_fault_is_repaired_and_told_and_logged_once() {
    for folder in Mpi::each().map(Folder::new) {
        for (replicas, guard, bit, rollbacks) in
            [(1, "data", 51, 1), (2, "off", 20, 1), (3, "data", 20, 0)]
        {
            let (replica, log) = (replicas - 1, format!("{replicas}.jsonl"));
            let fault = format!("step=9,at=12:9,bit={bit},replica={replica}");
            let result =
                folder.run(2, replicas, &format!("--guard {guard} --inject {fault} --log {log}"));
            assert!(folder.has_written_the_same("npz"), "{result}");
            assert_eq!(result["rollbacks"], rollbacks, "{result}");
            assert_eq!(result["injections"][0]["rank"], 1);
            assert_eq!(result["detections"][0]["rank"], 1);
            let lines = String::from_utf8(folder.read(&log).unwrap()).unwrap().lines().count();
            assert_eq!(lines, result["detections"].as_array().unwrap().len());
        }
        folder.run(2, 1, "--guard off --inject step=9,at=12:9,bit=20");
        assert!(!folder.has_written_the_same("npz"));
    }
}

#[test]
fn any_failure_is_one_message_with_its_exit_code_and_no_output() {
    for folder in Mpi::each().map(Folder::new) {
        fs::write(
            folder.folder.path().join("pole.toml"),
            SHOT.replace("cos(i + j/2)", "1/(i - 20)"),
        )
        .unwrap();
        for (words, code, cause) in [
            ("run heat-1d --size 1 --output out.npz", 2, "as thick as the stencil's halo"),
            ("run pole.toml --output out.npz", 2, "not finite at cell [20, 0]"),
            ("run shot.toml --output missing/out.npz", 2, "cannot write"),
            ("run shot.toml --unknown", 2, "unexpected argument"),
            ("catalogue", 2, "runs as one process"),
            (
                "run shot.toml --output out.npz --inject step=9,at=20:9,bit=51,repeat",
                3,
                "not repaired",
            ),
        ] {
            let told = fails(&mut folder.job(2, 1, words), code);
            assert!(told.contains(cause) && told.matches("error:").count() == 1, "{told}");
            assert_eq!(folder.read("out.npz"), None);
        }
    }
}

#[test]
fn run_resumes_on_other_ranks_and_replicas() {
    for folder in Mpi::each().map(Folder::new) {
        let mut reached = Value::Null;
        for (ranks, replicas, steps) in [(4, 1, 5), (1, 1, 9), (2, 2, 13), (3, 1, 20)] {
            let result =
                folder.run(ranks, replicas, &format!("--checkpoint saved --steps {steps}"));
            assert_eq!(
                result["checkpoints"]["resumed_at"],
                std::mem::replace(&mut reached, steps.into())
            );
        }
        assert!(folder.has_written_the_same("npz"));
    }
}
