//! `stencilguard lulesh` under each MPI's own launcher.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::tempdir;

use crate::job::{Mpi, fails, succeeds};

fn lulesh(mpi: Mpi, (ranks, replicas): (usize, usize), folder: &Path, words: &str) -> Command {
    let mut command = mpi.launcher(ranks * replicas);
    command.arg(mpi.binary()).arg("lulesh").args(words.split(' ')).current_dir(folder);
    command.env("STENCILGUARD_REPLICAS", replicas.to_string());
    command
}

fn json(mut command: Command) -> Value {
    serde_json::from_str(&succeeds(command.arg("--json"))).unwrap()
}

#[test]
fn eight_ranks_give_the_references_report_once_and_a_piece_each() {
    for mpi in Mpi::each() {
        let folder = tempdir().unwrap();
        let words = "-s 5 -p -v --inject step=70,at=3,bit=40,rank=6";
        let report = succeeds(&mut lulesh(mpi, (8, 1), folder.path(), words));
        for line in [
            "Total number of elements: 1000\n",
            "   MPI tasks           =  8\n   Iteration count     =  231\n",
            "   Final Origin Energy =  2.720531e+04\n",
            "\ncycle = 70, ",
            "in replica 0 of rank 6\n",
            "a value changed in memory; repaired\n",
        ] {
            assert_eq!(report.matches(line).count(), 1, "`{line}` in {report}");
        }
        let list = fs::read_to_string(folder.path().join("lulesh.pvtu")).unwrap();
        for piece in (0..8).map(|rank| format!("lulesh.{rank}.vtu")) {
            assert!(list.contains(&piece) && folder.path().join(&piece).exists(), "{piece}");
        }
    }
}

#[test]
fn replicas_repair_a_run_without_a_guard() {
    for mpi in Mpi::each() {
        let folder = tempdir().unwrap();
        let run = |replicas: usize, words: &str| {
            let words = format!("-s 4 --guard off{words}");
            json(lulesh(mpi, (1, replicas), folder.path(), &words))
        };
        let (clean, fault) = (run(1, ""), " --inject step=20,at=0,bit=50");
        assert_ne!(run(1, fault)["origin_energy"], clean["origin_energy"]);
        for (replicas, rollbacks) in [(2, 1), (3, 0)] {
            let found = run(replicas, fault);
            assert_eq!(found["origin_energy"], clean["origin_energy"]);
            assert_eq!(found["rollbacks"], rollbacks);
            assert_eq!(found["detections"][0]["evidence"], "replica");
        }
    }
}

#[test]
fn ranks_resume_to_the_same_bits() {
    for mpi in Mpi::each() {
        let folder = tempdir().unwrap();
        let run = |words| json(lulesh(mpi, (8, 1), folder.path(), words));
        run("-s 3 -i 70 -o whole.vtu");
        run("-s 3 -i 33 --checkpoint saved");
        let resumed = run("-s 3 -i 70 --checkpoint saved -o resumed.vtu");
        assert_eq!(resumed["checkpoints"]["resumed_at"], 33);
        for rank in 0..8 {
            let read = |name| fs::read(folder.path().join(format!("{name}.{rank}.vtu"))).unwrap();
            assert!(read("whole") == read("resumed"), "rank {rank}");
        }
        let alone = fails(&mut lulesh(mpi, (1, 1), folder.path(), "-s 3 --checkpoint saved"), 2);
        assert!(alone.contains("ranks: 8 there, 1 here"), "{alone}");
    }
}

#[test]
fn failures_end_all_ranks_with_one_message() {
    for mpi in Mpi::each() {
        let folder = tempdir().unwrap();
        for (ranks, words, code, cause) in [
            (3, "-s 3", 2, "3 ranks do not make a cube"),
            (8, "-s 3 --inject step=2,at=27,bit=1,rank=4", 2, "from 0 to 26"),
            (8, "-s 3 --guard off --inject step=2,at=0,field=q,add=2e12,rank=7", 1, "cycle 3"),
        ] {
            let errors = fails(&mut lulesh(mpi, (ranks, 1), folder.path(), words), code);
            assert!(errors.matches("error: ").count() == 1 && errors.contains(cause), "{errors}");
        }
    }
}
