//! Kills a checkpointed run at random instants, resumes it, and compares its output with that of a
//! run that was left alone.
//!
//! `cargo bench --bench kills -- KILLS OUTPUT 'COMMAND' ['COMMAND THAT RESUMES']`

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use rand::prelude::*;
use tempfile::tempdir;

const EVERY_WINDOW: &str = "--checkpoint c --checkpoint-every 0";

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let (Some(Ok(kills)), 3 | 4) = (words.first().map(|n| n.parse::<u32>()), words.len()) else {
        println!("usage: KILLS OUTPUT 'COMMAND' ['COMMAND THAT RESUMES']");
        // A plain `cargo bench` runs every benchmark.
        return if words.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(2) };
    };
    let (output, start, resume) = (&words[1], &words[2], &words[words.len() - 1]);
    let command = |folder: &Path, words: &str, options: &str| {
        let words = format!("{words} --output {output} {options}");
        let binary = env!("CARGO_BIN_EXE_stencilguard");
        let mut words =
            words.split_whitespace().map(|w| if w == "stencilguard" { binary } else { w });
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(folder).stdin(Stdio::null());
        command
    };
    let result = |folder: &Path, words: &str, options: &str| {
        let run = command(folder, words, options).output().unwrap();
        let warnings = String::from_utf8_lossy(&run.stderr);
        assert!(run.status.success() && !warnings.contains("passed over"), "{run:?}");
        outputs(folder)
    };

    let expected = result(tempdir().unwrap().path(), start, "");
    assert!(!expected.is_empty(), "the command writes no output");
    let started = Instant::now();
    result(tempdir().unwrap().path(), start, EVERY_WINDOW);
    let (duration, mut rng) = (started.elapsed(), rand::rng());
    let (mut landed, mut resumed, mut torn, mut identical) = (0, 0, 0, 0);
    while landed < kills {
        let folder = tempdir().unwrap();
        let mut run = command(folder.path(), start, EVERY_WINDOW);
        let mut child = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(duration.mul_f64(rng.random()));
        let mut kill = Command::new("kill");
        kill.arg("-KILL").args(family(&child.id().to_string())).output().unwrap();
        if child.wait().unwrap().success() {
            continue;
        }
        let (whole, unfinished) = survey(&folder.path().join("c"));
        landed += 1;
        resumed += u32::from(whole);
        torn += u32::from(unfinished);
        identical += u32::from(result(folder.path(), resume, "--checkpoint c") == expected);
    }
    println!("| Kills | With a checkpoint | Amid its files | Same bits |\n|---|---|---|---|");
    println!("| {landed} | {resumed} | {torn} | {identical} |");
    if identical == kills { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The files in a folder, but for the hidden drafts that a kill leaves of them.
fn outputs(folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let names = names.filter(|name| name != "c" && !name.as_encoded_bytes().starts_with(b"."));
    names.map(|name| (name.clone(), fs::read(folder.join(name)).unwrap())).collect()
}

/// A process and all its descendants. A launcher puts its ranks in process groups of their own.
fn family(process: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
    let children: Vec<_> = lists.collect();
    let children = children.iter().flat_map(|list| list.split_whitespace());
    children.flat_map(family).chain([process.into()]).collect()
}

/// Whether the folder holds an index, and a file that has none, once no process is left in it.
fn survey(folder: &Path) -> (bool, bool) {
    let Ok(lock) = File::open(folder.join("stencilguard.lock")) else { return (false, false) };
    lock.lock().unwrap();
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|file| file.extension().is_some_and(|extension| extension != "lock"));
    let has_index: Vec<_> = files.map(|file| file.with_extension("index").exists()).collect();
    (has_index.contains(&true), has_index.contains(&false))
}
