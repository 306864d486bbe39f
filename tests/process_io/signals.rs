//! Signals that stop a run, and the files that a killed run leaves behind.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::tempdir;

use crate::binary::{command, success};

const ENDLESS_RUN: &str = "--json run heat-2d --size 16 --lookahead 8 --steps 1000000000";

fn list_file_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().map(Result::unwrap);
    entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

/// Starts a run with `env SIGNAL_OPTION`, and waits until it has saved a checkpoint.
fn start_checkpointed_run(directory: &Path, signal_option: &str) -> Child {
    let mut command = Command::new("env");
    command.current_dir(directory).args([signal_option, env!("CARGO_BIN_EXE_stencilguard")]);
    command.args(ENDLESS_RUN.split(' ')).args(["--checkpoint", "c", "--checkpoint-every", "50ms"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    while !list_file_names(&directory.join("c")).iter().any(|name| name.ends_with(".index")) {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(1));
    }
    child
}

fn send_signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

#[track_caller]
fn assert_saved_and_stopped(child: Child, signal: Signal) {
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{signal}: {output:?}");
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(json["error"].as_str().unwrap().contains(signal.as_str()), "{json}");
    assert_eq!(json["checkpoints"]["stopped_at"], json["checkpoints"]["newest"]);
}

#[test]
fn termination_signals_save_a_checkpoint_and_stop_the_run() {
    use Signal::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    for signal in [SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU] {
        let directory = tempdir().unwrap();
        let child = start_checkpointed_run(directory.path(), "--default-signal");
        send_signal(&child, signal);
        assert_saved_and_stopped(child, signal);
    }
}

#[test]
fn sighup_stays_ignored_under_nohup() {
    let directory = tempdir().unwrap();
    let mut child = start_checkpointed_run(directory.path(), "--ignore-signal=HUP");
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    let ignored_signals = u64::from_str_radix(mask.trim(), 16).unwrap();
    assert_ne!(ignored_signals & 1 << (Signal::SIGHUP as u32 - 1), 0);
}

#[test]
fn next_run_removes_the_temporary_file_of_a_killed_run() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let has_temporary_file =
        || list_file_names(directory).iter().any(|name| name.starts_with(".u.0"));
    // The kill can come just after the rename, and then it leaves no temporary file.
    while !has_temporary_file() {
        let arguments = "run heat-2d --size 256 --guard off -o u.npy --snapshot-every 1";
        let mut child = command(directory, arguments).stdout(Stdio::null()).spawn().unwrap();
        while !has_temporary_file() && child.try_wait().unwrap().is_none() {}
        child.kill().unwrap();
        child.wait().unwrap();
    }
    fs::write(directory.join(".u.npy.backup"), "a file of the user").unwrap();
    success(&mut command(directory, "run heat-2d --size 16 --steps 1 -o u.npy"));
    let mut hidden_files = list_file_names(directory);
    hidden_files.retain(|name| name.starts_with('.'));
    assert_eq!(hidden_files, [".u.npy.backup"]);
}
