//! `stencilguard mpirun` makes a replicated job look like one native run, whoever dies.
//!
//! With two ranks, the even processes are the replicas of rank 0.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::family::{descendants, process_number};
use crate::job::{Mpi, fails, succeeds};

const SUMS: &str = "1 gives 2\n2 gives 4\n3 gives 6\n";

/// A program, and a folder to run it in.
pub struct Bench {
    mpi: Mpi,
    folder: TempDir,
    pub program: PathBuf,
}

impl Bench {
    pub fn new(mpi: Mpi, source: &str) -> Self {
        let folder = tempdir().unwrap();
        fs::write(folder.path().join("input"), "1 2\n3").unwrap();
        Self { mpi, program: mpi.compile(source, &[], folder.path()), folder }
    }

    /// Runs the program with `words` in a working folder that is set up afresh.
    pub fn prepare(&self, mut command: Command, words: &str) -> Command {
        let _ = fs::remove_dir_all(self.path(""));
        fs::create_dir(self.path("")).unwrap();
        fs::write(self.path("old"), "what was there before\n").unwrap();
        fs::write(self.path("stale"), "stale").unwrap();
        command.arg(&self.program).args(words.split_whitespace()).current_dir(self.path(""));
        command.stdin(File::open(self.path("../input")).unwrap());
        command
    }

    pub fn job(&self, options: &str, words: &str) -> Command {
        self.prepare(self.mpi.mpirun(&format!("-n 2 --summary ../summary {options}")), words)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("work").join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn summary(&self) -> Value {
        serde_json::from_str(&self.read("../summary")).unwrap()
    }

    /// The mode and the contents of everything in the working folder.
    fn files(&self) -> BTreeMap<PathBuf, (u32, String)> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.path("")]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into();
                files.insert(path.clone(), (path.symlink_metadata().unwrap().mode(), text));
                folders.extend(path.is_dir().then_some(path));
            }
        }
        files
    }

    /// Builds `source` as a shared library, for `LD_PRELOAD`.
    pub fn compile_library(&self, source: &str) -> PathBuf {
        self.mpi.compile(source, &["-shared", "-fPIC"], self.folder.path())
    }

    /// Starts a job and waits until it prints "ready". Returns the job and its hub.
    pub fn start_job(&self, options: &str, arguments: &str) -> (Child, Pid) {
        let mut job = self.job(options, arguments).stdout(Stdio::piped()).spawn().unwrap();
        assert_eq!(
            BufReader::new(job.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(),
            "ready"
        );
        let hub = descendants(Pid::from_raw(job.id() as i32))[0];
        (job, hub)
    }
}

/// The supervisor of a process in the job of `hub`, and the process.
pub fn supervised(hub: Pid, process: usize) -> (Pid, Pid) {
    let supervisor =
        descendants(hub).into_iter().find(|&pid| process_number(pid) == Some(process)).unwrap();
    (supervisor, descendants(supervisor)[0])
}

/// Polls `condition` for up to a minute, and fails with `description` if it never holds.
pub fn wait_until(description: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "timeout waiting until {description}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn await_end(pid: Pid) {
    let runs = || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|s| !s.contains(") Z"));
    wait_until(&format!("process {pid} has ended"), || !runs());
}

#[test]
fn input_reaches_all_and_output_appears_once_whoever_dies_and_when() {
    for mpi in Mpi::each() {
        let bench = Bench::new(mpi, "chores.c");
        for (replicas, fates) in [(2, ""), (2, "0@3"), (2, "2@2 1@6"), (3, "0@2 2@4")] {
            let mut job = bench.job(&format!("--replicas {replicas}"), &format!("sum {fates}"));
            let output = job.output().unwrap();
            let [text, errors] =
                [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
            assert_eq!((output.status.code(), text.as_str()), (Some(0), SUMS), "{errors}");
            assert_eq!(errors.matches("done with").count(), 3, "{errors}");
            assert_eq!(
                bench.summary()["deaths"].as_array().unwrap().len(),
                fates.matches('@').count()
            );
            assert_eq!(errors.contains("without being compared"), !fates.is_empty(), "{errors}");
        }
    }
}

#[test]
fn losing_every_replica_of_a_rank_fails_the_job_and_keeps_its_output() {
    for mpi in Mpi::each() {
        let output = Bench::new(mpi, "chores.c").job("", "sum 0@2 2@3").output().unwrap();
        assert_eq!(
            (output.status.code(), &output.stdout[..]),
            (Some(137), &b"1 gives 2\n2 gives "[..])
        );
        assert!(String::from_utf8_lossy(&output.stderr).contains("rank 0 is lost"));
    }
}

#[test]
fn death_before_mpi_is_initialised_starts_the_job_afresh_but_not_for_ever() {
    let bench = Bench::new(Mpi::Open, "chores.c");
    let mut job = bench.job("--direct once", "die-once once");
    fs::create_dir(bench.path("once")).unwrap();
    let text = succeeds(&mut job);
    assert!(text.ends_with(SUMS) && text.len() == SUMS.len() + 2 * "before MPI\n".len(), "{text}");
    assert_eq!(bench.summary()["restarts"], 1);
    assert!(fails(&mut bench.job("", "sum 3@0"), 1).contains("cannot be started again"));
}

#[test]
fn death_during_mpi_finalize_does_not_hang_the_others() {
    for mpi in Mpi::each() {
        let bench = Bench::new(mpi, "chores.c");
        for microseconds in [100, 1000, 4000, 16_000] {
            let text = succeeds(&mut bench.job("", &format!("die-at-end {microseconds}")));
            assert_eq!(
                (text.as_str(), &bench.summary()["uncompared_ranks"]),
                ("after MPI\nafter MPI\n", &json!([1]))
            );
        }
    }
}

#[test]
fn stopped_replica_is_evicted_in_the_middle_and_at_the_end() {
    let bench = Bench::new(Mpi::Open, "chores.c");
    assert_eq!(succeeds(&mut bench.job("--deadline 3", "sum 0@3! 3@6!")), SUMS);
    let deaths = bench.summary()["deaths"].as_array().unwrap().clone();
    assert!(
        deaths.len() == 2
            && deaths.iter().all(|d| d["cause"].as_str().unwrap().contains("evicted"))
    );
}

#[test]
fn exit_code_is_the_programs_own_and_an_abort_loses_no_words() {
    for mpi in Mpi::each() {
        let bench = Bench::new(mpi, "chores.c");
        fails(&mut bench.job("", "exit-5"), 5);
        let output = bench.job("", "abort").output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"no mesh\n"[..]));
        assert_eq!((bench.read("log").as_str(), bench.files().len()), ("no mesh", 3));
    }
}

#[test]
fn differing_line_fails_two_replicas_unless_exempt_and_is_outvoted_by_three() {
    let bench = Bench::new(Mpi::Open, "chores.c");
    let message = fails(&mut bench.job("", "stray-line"), 3);
    assert!(
        ["line 2", "energy 1.5", "energy 1.7"].iter().all(|part| message.contains(part)),
        "{message}"
    );
    assert_eq!(succeeds(&mut bench.job("--exempt ^energy", "stray-line")).lines().count(), 2);
    assert_eq!(succeeds(&mut bench.job("--replicas 3", "stray-line")), "same\nenergy 1.7\n");
    assert_eq!(bench.summary()["outvoted"][0]["replica"], 0);
}

#[test]
fn differing_file_is_kept_in_both_versions_by_two_replicas_and_corrected_by_three() {
    let bench = Bench::new(Mpi::Open, "chores.c");
    assert!(fails(&mut bench.job("", "stray-file"), 3).contains("result.replica-1"));
    assert_eq!(
        ["result", "result.replica-1"].map(|name| bench.read(name)),
        ["same\nenergy 1.5\n", "same\nenergy 1.7\n"]
    );
    succeeds(&mut bench.job("--exempt ^energy", "stray-file"));
    succeeds(&mut bench.job("--replicas 3", "stray-file"));
    assert_eq!((bench.read("result").as_str(), bench.files().len()), ("same\nenergy 1.7\n", 3));
}

#[test]
fn files_are_as_a_native_run_leaves_them_whoever_dies() {
    let calm = [("--replicas 3", ""), ("--only 1", "")];
    let deadly = [("", "0@3 3@6"), ("", "2@2 1@6"), ("--replicas 3", "1@3 3@7")];
    for mpi in Mpi::each() {
        for (source, deadly) in
            [("chores.c", &deadly[..]), ("streams.cpp", &[]), ("units.F90", &[])]
        {
            let bench = Bench::new(mpi, source);
            let native = (
                succeeds(bench.prepare(mpi.launcher(2), "files").stdin(Stdio::null())),
                bench.files(),
            );
            for (options, fates) in calm.iter().chain(deadly) {
                let text = succeeds(&mut bench.job(options, &format!("files {fates}")));
                assert_eq!((text, bench.files()), native, "{source} {options} {fates}");
                let summary = bench.summary();
                assert_eq!(summary["outvoted"], json!([]));
                assert_eq!(summary["deaths"].as_array().unwrap().len(), fates.matches('@').count());
            }
        }
    }
}

/// Runs a chore that must succeed, and leave `count` files.
fn after(words: &str, count: usize) -> Bench {
    let bench = Bench::new(Mpi::Open, "chores.c");
    succeeds(&mut bench.job("", words));
    assert_eq!(bench.files().len(), count);
    bench
}

#[test]
fn file_that_is_truncated_while_appended_to_loses_its_old_bytes() {
    assert_eq!(after("cut", 2).read("old"), "what is there now, and is longer");
}

#[test]
fn file_that_a_child_closes_by_ending_is_there_for_other_ranks() {
    assert_eq!(after("child", 3).read("mesh"), "mesh\n");
}

#[test]
fn child_that_nobody_waits_for_finishes_its_output() {
    assert_eq!(after("unwaited", 3).read("log"), "late\n");
}

#[test]
fn child_in_the_background_is_waited_for_and_fails_the_job_if_it_must_be_killed() {
    let bench = after("background", 3);
    assert_eq!(bench.read("log"), "late\n");
    assert!(fails(&mut bench.job("", "endless"), 1).contains("ended before its children"));
}

#[test]
fn file_that_is_renamed_while_open_is_written_by_the_replica_that_is_left() {
    assert_eq!(after("publish 0@2", 3).read("out"), "result");
}

#[test]
fn scratch_file_that_is_removed_while_open_is_no_difference() {
    assert_eq!(after("scratch", 2).summary()["difference_count"], 0);
}

#[test]
fn signal_handler_that_interrupts_mpi_appends_once() {
    assert_eq!(after("handler", 3).read("log"), "signal\n");
}

#[test]
fn files_that_replicas_close_in_different_orders_are_written_once() {
    assert_eq!(after("any-order", 5).read("a"), "once");
}

#[test]
fn files_are_written_under_the_locks_of_nfs_and_left_alone_without_locks() {
    let bench = Bench::new(Mpi::Open, "chores.c");
    let library = bench.compile_library("locks.c");
    succeeds(bench.job("", "files").env("LD_PRELOAD", &library).env("LOCKS", "nfs"));
    assert_eq!(bench.read("second"), "savedmore\n");
    let refusal = fails(bench.job("", "files").env("LD_PRELOAD", &library).env("LOCKS", "none"), 2);
    assert!(refusal.contains("cannot be locked"), "{refusal}");
    assert_eq!((bench.read("stale").as_str(), bench.files().len()), ("stale", 2));
}

#[test]
fn sigterm_lets_the_program_save_and_no_signal_leaves_a_process_behind() {
    let bench = Bench::new(Mpi::Open, "chores.c");
    for (signal, code) in
        [(Signal::SIGTERM, Some(0)), (Signal::SIGINT, Some(130)), (Signal::SIGKILL, None)]
    {
        let (mut job, hub) = bench.start_job("--deadline 16", "await-signal");
        let family = descendants(hub);
        kill(hub, signal).unwrap();
        assert_eq!(job.wait().unwrap().code(), code);
        family.into_iter().for_each(await_end);
        assert_eq!(bench.path("checkpoint").exists(), signal == Signal::SIGTERM);
        // Without a hub, what was written to an open file stays in its shadows.
        let is_log = |(path, (_, text)): (PathBuf, (u32, String))| {
            text == "begun" && (path.ends_with("log") || signal == Signal::SIGKILL)
        };
        assert!(bench.files().into_iter().any(is_log), "{signal}");
    }
}

#[test]
fn process_dies_with_a_supervisor_that_is_killed_or_stopped_and_the_job_goes_on() {
    let bench = Bench::new(Mpi::Open, "chores.c");
    let (mut job, hub) = bench.start_job("--deadline 16", "await-signal");
    for ((supervisor, process), signal) in
        [0, 3].map(|p| supervised(hub, p)).into_iter().zip([Signal::SIGKILL, Signal::SIGSTOP])
    {
        kill(supervisor, signal).unwrap();
        await_end(process);
    }
    kill(hub, Signal::SIGTERM).unwrap();
    assert!(job.wait().unwrap().success());
    assert_eq!(bench.summary()["uncompared_ranks"], json!([0, 1]));
    assert_eq!(
        (bench.read("log") + &bench.read("checkpoint"), bench.files().len()),
        ("begunsaved".into(), 4)
    );
}

#[test]
fn script_is_replicated_with_the_program_that_it_runs() {
    let mut bench = Bench::new(Mpi::Open, "chores.c");
    let script = bench.folder.path().join("script");
    fs::write(
        &script,
        format!("#!/bin/sh\n{} \"$@\" >> sums\necho code $?\n", bench.program.display()),
    )
    .unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    bench.program = script;
    assert_eq!(succeeds(&mut bench.job("", "sum 0@3")), "code 0\ncode 0\n");
    assert_eq!(bench.read("sums"), SUMS);
}

#[test]
fn programs_that_cannot_be_protected_are_refused_by_name() {
    let bench = Bench::new(Mpi::Mpich, "chores.c");
    let refusal = |options: &str, program: &Path| fails(Mpi::Open.mpirun(options).arg(program), 2);
    assert!(refusal("-n 2", &bench.program).contains("chores.mpich is built for MPICH"));

    let [source, program] = ["empty.c", "empty"].map(|name| bench.folder.path().join(name));
    fs::write(&source, "int main(void) { return 0; }").unwrap();
    succeeds(Command::new("cc").arg("-static").arg(&source).arg("-o").arg(&program));
    assert!(refusal("-n 2", &program).contains("empty is statically linked"));
    assert!(refusal("-n 2", "true".as_ref()).contains("nothing was protected"));
    assert!(refusal("-n 2", "absent".as_ref()).contains("absent is not an executable"));
    assert!(refusal("-n 2 --only 2", "true".as_ref()).contains("no rank 2"));
}

#[test]
fn our_own_binary_is_not_interposed_and_speaks_once() {
    let (folder, binary) = (tempdir().unwrap(), Mpi::Open.binary());
    let run = |command: &mut Command, output: &str| {
        command.args("--json run heat-2d --size 64 --steps 40 --threads 1 -o".split(' '));
        let text = succeeds(command.arg(output).current_dir(&folder));
        let summary: Value = serde_json::from_str(&text).unwrap();
        (summary["steps"].clone(), fs::read(folder.path().join(output)).unwrap())
    };
    let mut replicated = Mpi::Open.mpirun("-n 2 --replicas 3");
    replicated.arg(&binary).env("STENCILGUARD_LIBRARIES", "nowhere");
    assert!(run(&mut replicated, "many.npy") == run(&mut Command::new(&binary), "one.npy"));
}
