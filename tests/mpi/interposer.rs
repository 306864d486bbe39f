//! Unmodified programs give their native results under replicas.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

use crate::job::{Mpi, fails, succeeds};

/// One, two and three replicas, and only some ranks replicated.
const LAYOUTS: [&str; 4] =
    ["--replicas 1", "--replicas 2", "--replicas 3", "--replicas 2 --only 0,2"];

fn replicated(mpi: Mpi, ranks: usize, options: &str, program: impl AsRef<Path>) -> Command {
    let mut command = mpi.mpirun(&format!("-n {ranks} {options}"));
    command.arg(program.as_ref());
    command
}

#[test]
fn c_program_gives_its_native_output() {
    let folder = tempdir().unwrap();
    for mpi in Mpi::each() {
        let program = mpi.compile("conformance.c", &[], folder.path());
        let native = succeeds(mpi.launcher(5).arg(&program));
        assert_eq!(native.lines().count(), 7);
        for options in LAYOUTS.into_iter().chain(["--replicas 2 --all-to-all"]) {
            assert_eq!(succeeds(&mut replicated(mpi, 5, options, &program)), native, "{options}");
        }
    }
}

#[test]
fn each_fortran_binding_gives_its_native_output() {
    let folder = tempdir().unwrap();
    for mpi in Mpi::each() {
        for (binding, options) in ["77", "90", "8"].into_iter().zip(&LAYOUTS[1..]) {
            let flags = ["-fallow-argument-mismatch", &format!("-DBINDING={binding}")];
            let program = mpi.compile("conformance.F90", &flags, folder.path());
            let native = succeeds(mpi.launcher(3).arg(&program));
            assert_eq!(succeeds(&mut replicated(mpi, 3, options, &program)), native, "{binding}");
        }
    }
}

#[test]
fn flipped_bit_passes_one_replica_stops_two_and_is_corrected_by_three() {
    let folder = tempdir().unwrap();
    for mpi in Mpi::each() {
        let program = mpi.compile("conformance.c", &[], folder.path());
        let native = succeeds(mpi.launcher(3).arg(&program));
        let flipped = |replicas| {
            let options = format!("--replicas {replicas} --inject rank=1,message=3,bit=700");
            replicated(mpi, 3, &options, &program)
        };
        assert_ne!(succeeds(&mut flipped(1)), native);
        let message = fails(&mut flipped(2), 3);
        assert!(
            message.contains("rank 1 differ") && message.contains("2400000 bytes with tag 5"),
            "{message}"
        );
        let corrected = flipped(3).output().unwrap();
        assert_eq!((corrected.status.code(), corrected.stdout), (Some(0), native.into_bytes()));
        assert!(String::from_utf8_lossy(&corrected.stderr).contains("replica 0 of rank 1"));
    }
}

#[test]
fn what_cannot_be_replicated_ends_the_job_by_name() {
    let folder = tempdir().unwrap();
    for mpi in Mpi::each() {
        let program = mpi.compile("conformance.c", &[], folder.path());
        for (wish, code, cause) in [
            ("window", 2, "MPI_Win_create cannot be replicated"),
            ("threads", 2, "MPI_THREAD_MULTIPLE"),
            ("misuse", 1, "MPI_Send on rank"),
            ("abort", 7, "rank 1 called MPI_Abort"),
        ] {
            let message = fails(replicated(mpi, 3, "--replicas 2", &program).arg(wish), code);
            assert_eq!(message.matches(cause).count(), 1, "{message}");
        }
    }
}

#[test]
fn rust_program_gives_one_result_on_any_replicas() {
    let program = Mpi::Open.binary().with_file_name("examples/replicas");
    let native = succeeds(Mpi::Open.launcher(3).arg(&program));
    assert!(native.starts_with("settled after"));
    let options = "--replicas 3 --inject rank=2,replica=1,message=9,bit=60";
    assert_eq!(succeeds(&mut replicated(Mpi::Open, 3, options, &program)), native);
    let hidden =
        fails(replicated(Mpi::Open, 3, "", "env").arg(Mpi::Open.binary()).arg("lulesh"), 2);
    assert!(hidden.contains("replicates itself"), "{hidden}");
}

/// Runs a program of Debian's natively and in each layout, and compares what `essence` keeps of the
/// file that it writes.
fn matches_native(
    words: &str,
    input: (&str, &str),
    output: &str,
    essence: fn(&str) -> Vec<String>,
) {
    let run = |command: &mut Command| {
        let folder = tempdir().unwrap();
        fs::write(folder.path().join(input.0), input.1).unwrap();
        succeeds(command.args(words.split(' ')).current_dir(&folder));
        essence(&fs::read_to_string(folder.path().join(output)).unwrap())
    };
    let native = run(&mut Mpi::Open.launcher(4));
    assert!(native.len() > 5, "{native:?}");
    for options in LAYOUTS {
        assert_eq!(run(&mut Mpi::Open.mpirun(&format!("-n 4 {options}"))), native, "{options}");
    }
}

#[test]
fn hpcc_gives_its_native_results() {
    let example = fs::read_to_string("/usr/share/doc/hpcc/examples/_hpccinf.txt").unwrap();
    let input = example.replace("1000         Ns", "200 Ns");
    matches_native("hpcc", ("hpccinf.txt", &input), "hpccoutf.txt", |report| {
        assert!(report.contains("Success=1") && !report.contains("FAILED"));
        let is_result = |line: &&str| {
            let keys = ["norm", "_residual", "_Errors=", "_maxErr", "CommWorldProcs", "Success="];
            line.contains('=') && !line.contains(' ') && keys.iter().any(|key| line.contains(key))
        };
        report.lines().filter(is_result).map(String::from).collect()
    });
}

#[test]
fn lammps_gives_its_native_trajectory() {
    const ARGON: &str = "lattice fcc 0.8\nregion box block 0 6 0 6 0 6\ncreate_box 1 box\n\
        create_atoms 1 box\nmass 1 1\nvelocity all create 2 4711 loop geom\npair_style lj/cut 2.5\n\
        pair_coeff 1 1 1 1\nfix 1 all nve\ndump 1 all custom 30 atoms id x y z vx\n\
        dump_modify 1 sort id format float %.17g\nrun 60\n";
    matches_native("lmp -in argon", ("argon", ARGON), "atoms", |atoms| {
        atoms.lines().map(String::from).collect()
    });
}
