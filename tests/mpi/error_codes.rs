//! An error of the real MPI, or of the launcher's own I/O, is reported and not dropped.

use std::fs::{self, File};

use crate::job::{Mpi, fails, succeeds};
use crate::launcher::Bench;

#[test]
fn invalid_arguments_return_the_native_error_class_on_every_rank() {
    for mpi in Mpi::each() {
        let bench = Bench::new(mpi, "invalid_arguments.c");
        let expected =
            succeeds(bench.prepare(mpi.launcher(2), "").stdin(File::open("/dev/null").unwrap()));
        assert_eq!(
            expected.matches(": 0 0").count(),
            1,
            "only the last call is valid:\n{expected}"
        );
        assert_eq!(succeeds(&mut bench.job("", "")), expected, "{mpi:?}");
    }
}

#[test]
fn errors_without_a_handler_abort_the_job() {
    for mpi in Mpi::each() {
        let bench = Bench::new(mpi, "invalid_arguments.c");
        for (argument, expected) in
            [("reduce", "MPI_Allreduce on rank"), ("truncate-freed-receive", "MPI_Request_free")]
        {
            let message = fails(&mut bench.job("", argument), 1);
            assert!(message.contains(expected), "{message}");
        }
    }
}

#[test]
fn read_error_on_standard_input_is_not_taken_for_its_end() {
    let bench = Bench::new(Mpi::Open, "chores.c");
    let mut job = bench.job("", "sum");
    let message = fails(job.stdin(File::open(bench.path("")).unwrap()), 1);
    assert!(message.contains("cannot read standard input"), "{message}");
}

#[test]
fn summary_does_not_replace_an_input() {
    let bench = Bench::new(Mpi::Open, "chores.c");
    for (options, arguments, input) in [
        ("--summary old", "sum ./old", "old"),
        ("--summary hosts --hostfile hosts", "sum", "hosts"),
        ("--summary ../input", "sum", "../input"),
    ] {
        let mut job = bench.prepare(Mpi::Open.mpirun(&format!("-n 2 {options}")), arguments);
        fs::write(bench.path("hosts"), "localhost").unwrap();
        let expected = bench.read(input);
        assert!(fails(&mut job, 2).contains("--summary"), "{options}");
        assert_eq!(bench.read(input), expected);
    }
}

#[test]
fn unwritable_summary_does_not_hide_corruption() {
    let bench = Bench::new(Mpi::Open, "chores.c");
    let create_job = |task| bench.prepare(Mpi::Open.mpirun("-n 2 --summary /dev/full"), task);
    assert!(fails(&mut create_job("sum"), 1).contains("/dev/full"));
    let message = fails(&mut create_job("stray-line"), 3);
    assert!(message.contains("/dev/full") && message.contains("energy 1.5"), "{message}");
}
