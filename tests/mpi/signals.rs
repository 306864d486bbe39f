//! A signal handler runs at the same MPI call in all replicas of a rank.

use std::fs;

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use crate::job::Mpi;
use crate::launcher::{Bench, supervised, wait_until};

/// Waits until all ranks have handled the first signal, or the job has ended.
fn wait_for_first_signal(bench: &Bench) {
    wait_until("the first signal is handled", || {
        fs::read(bench.path("count")).is_ok_and(|count| count == b"1")
            || !bench.read("../summary").is_empty()
    });
    assert_eq!(bench.read("../summary"), "", "the job ended after one signal");
}

#[test]
fn signal_that_reaches_replicas_in_different_steps_is_handled_once_in_the_same_step() {
    for mpi in Mpi::each() {
        let bench = Bench::new(mpi, "signal_flag.c");
        for function in ["signal", "sigaction", "sysv_signal"] {
            let (mut job, hub) = bench.start_job("", function);
            let send_signal = |process| kill(supervised(hub, process).1, Signal::SIGUSR1).unwrap();
            // One replica of each rank gets the signal many steps before the other.
            [0, 3].into_iter().for_each(send_signal);
            wait_for_first_signal(&bench);
            [1, 2].into_iter().for_each(send_signal);
            kill(hub, Signal::SIGTERM).unwrap();
            assert!(job.wait().unwrap().success(), "{mpi:?} {function}");
            assert_eq!(bench.read("count"), "2");
            assert_eq!(bench.summary()["deaths"], json!([]));
        }
    }
}

#[test]
fn replica_that_is_stopped_does_not_block_the_handlers_of_the_others() {
    let bench = Bench::new(Mpi::Open, "signal_flag.c");
    let (mut job, hub) = bench.start_job("--replicas 3 --deadline 5", "signal");
    kill(supervised(hub, 0).1, Signal::SIGSTOP).unwrap();
    kill(hub, Signal::SIGUSR1).unwrap();
    wait_for_first_signal(&bench);
    kill(hub, Signal::SIGUSR1).unwrap();
    assert!(job.wait().unwrap().success());
    assert_eq!(bench.summary()["outvoted"], json!([]));
}
