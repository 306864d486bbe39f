//! What a program has synced, renamed or flushed is in the real files while they are still open.

use std::fs;

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use crate::family::descendants;
use crate::job::Mpi;
use crate::launcher::{Bench, await_end, supervised, wait_until};

const OLD_CONTENTS: &str = "what was there before\n";

/// Runs `task` until the program is ready, and kills the job.
fn run_and_kill(bench: &Bench, options: &str, task: &str) {
    let (mut job, hub) = bench.start_job(options, task);
    let processes = descendants(hub);
    kill(hub, Signal::SIGKILL).unwrap();
    job.wait().unwrap();
    processes.into_iter().for_each(await_end);
}

#[test]
fn synced_and_renamed_files_survive_sigkill() {
    let bench = Bench::new(Mpi::Open, "durable_files.c");
    run_and_kill(&bench, "", "sync");
    assert_eq!(bench.read("stale"), "renamed");
    assert_eq!(bench.read("old"), format!("{OLD_CONTENTS}appended"));
    assert_eq!(bench.read("rewritten"), "\0irst");
    for name in ["fdatasync", "directory/part", "link", "o_sync", "msync"] {
        assert_eq!(bench.read(name), "data", "{name}");
    }
    run_and_kill(&bench, "", "syncfs");
    assert_eq!(bench.read("stale"), "data");
}

#[test]
fn synced_data_is_compared_before_it_is_written() {
    let bench = Bench::new(Mpi::Open, "durable_files.c");
    run_and_kill(&bench, "--replicas 3", "corrupt");
    assert_eq!(bench.read("stale"), "right");
}

#[test]
fn flushed_lines_appear_once_while_the_job_runs_whichever_replica_writes_the_rest() {
    let bench = Bench::new(Mpi::Open, "durable_files.c");
    for kills_writer in [false, true] {
        let (mut job, hub) = bench.start_job("--exempt ^time", "log");
        wait_until("both logs have their lines", || {
            ["old", "log"].iter().all(|name| bench.read(name).ends_with("step 2\n"))
        });
        if kills_writer {
            kill(supervised(hub, 0).1, Signal::SIGKILL).unwrap();
        }
        kill(hub, Signal::SIGUSR1).unwrap();
        assert!(job.wait().unwrap().success());
        let expected = "step 1\ntime 1000\nstep 2\nend\n";
        assert_eq!(bench.read("old"), format!("{OLD_CONTENTS}{expected}"));
        let log = bench.read("log");
        assert!([expected, "step 1\ntime 1\nstep 2\nend\n"].contains(&log.as_str()), "{log:?}");
    }
}

#[test]
fn lines_that_differ_are_held_back_until_the_vote() {
    let bench = Bench::new(Mpi::Open, "durable_files.c");
    let (mut job, hub) = bench.start_job("--replicas 3", "log");
    wait_until("the log has a line", || fs::metadata(bench.path("log")).unwrap().len() > 0);
    assert_eq!(bench.read("log"), "step 1\n");
    kill(hub, Signal::SIGUSR1).unwrap();
    assert!(job.wait().unwrap().success());
    assert_eq!(bench.read("log"), "step 1\ntime 1\nstep 2\nend\n");
    assert_eq!(bench.summary()["outvoted"][0]["replica"], json!(0));
}
