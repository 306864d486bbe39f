//! Kills replicas at random instants, and checks each run's output and file against a native run's.
//!
//! `cargo bench --bench deaths -- [openmpi|mpich] [RUNS] [FIRST SEED]`, after `scripts/build-mpi
//! --release`. Each run has 3 ranks, and its seed decides who is killed and when.

#[path = "../../tests/mpi/family.rs"]
mod family;
#[allow(dead_code)]
#[path = "../../tests/mpi/job.rs"]
mod job;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::prelude::*;

use crate::family::{descendants, process_number};
use crate::job::{Mpi, succeeds};

const RANKS: usize = 3;

/// The name of a scenario, its replicas, and its victims. Process p is of rank p modulo [`RANKS`].
fn scenario(seed: u64, random: &mut StdRng) -> (&'static str, usize, Vec<usize>) {
    let rank = random.random_range(..RANKS);
    let mut of_two = |rank| rank + RANKS * random.random_range(..2_usize);
    match seed % 5 {
        0 => ("the leader of rank 0", 2, vec![0]),
        1 => ("any process", 2, vec![of_two(rank)]),
        2 => {
            ("two processes of different ranks", 2, vec![of_two(rank), of_two((rank + 1) % RANKS)])
        }
        3 => ("a leader and its successor", 3, vec![rank, rank + RANKS]),
        _ => ("two leaders at once", 2, vec![rank, (rank + 1) % RANKS]),
    }
}

/// What a process is doing, if it is the program.
fn doing(pid: Pid) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim().strip_prefix('@')?.into())
}

/// The program's processes in the job under `root`, by their numbers.
fn processes(root: Pid) -> BTreeMap<usize, Pid> {
    let programs = descendants(root).into_iter().filter(|&pid| doing(pid).is_some());
    programs.filter_map(|pid| Some((process_number(pid)?, pid))).collect()
}

/// Runs a job. Each victim is killed once rank 0 has come a random part of its way, and then after
/// a random delay. Returns what they were doing, and the time from the last death to the end.
fn run(
    mut command: Command,
    folder: &Path,
    victims: &[(usize, f64)],
    random: &mut StdRng,
) -> (Output, Vec<String>, Duration) {
    let _ = fs::remove_file(folder.join("log"));
    command.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut job = command.spawn().unwrap();
    let root = Pid::from_raw(job.id() as i32);
    // The log ends with 30 lines.
    let progress =
        || fs::read_to_string(folder.join("log")).unwrap_or_default().lines().count() as f64 / 30.0;
    let (mut struck, mut last) = (Vec::new(), (f64::NAN, Instant::now()));
    let mut known = BTreeMap::new();
    for &(number, part) in victims {
        while job.try_wait().unwrap().is_none() {
            // A job that has been started afresh has other processes.
            if known.get(&number).and_then(|&pid| doing(pid)).is_none() {
                known = processes(root);
            } else if progress() >= part {
                break;
            }
            thread::sleep(Duration::from_micros(500));
        }
        if part != last.0 {
            thread::sleep(Duration::from_micros(random.random_range(..5000)));
        }
        let strike = |&pid| doing(pid).filter(|_| kill(pid, Signal::SIGKILL).is_ok());
        struck.extend(known.get(&number).and_then(strike));
        last = (part, Instant::now());
    }
    (job.wait_with_output().unwrap(), struck, last.1.elapsed())
}

fn main() {
    let words: Vec<String> = env::args().skip(1).filter(|word| word != "--bench").collect();
    let mpi =
        if words.first().is_some_and(|word| word == "mpich") { Mpi::Mpich } else { Mpi::Open };
    let number =
        |index: usize, default| words.get(index).map_or(default, |word| word.parse().unwrap());
    let (runs, first) = (number(1, 200), number(2, 0));

    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let program = mpi.compile("../../../benches/deaths/victim.c", &["-O2"], folder);
    let log = || fs::read_to_string(folder.join("log")).unwrap_or_default();
    let native =
        (succeeds(mpi.launcher(RANKS).arg(&program).current_dir(folder)).into_bytes(), log());
    let job = |replicas: usize| {
        let mut command = mpi.mpirun(&format!("-n {RANKS} --replicas {replicas}"));
        command.arg(&program);
        command
    };

    let (mut outcomes, mut phases) = (BTreeMap::<_, u32>::new(), BTreeMap::<_, u32>::new());
    for seed in first..first + runs {
        let random = &mut StdRng::seed_from_u64(seed);
        let (name, replicas, numbers) = scenario(seed, random);
        let mut parts: [f64; 2] = [(); 2].map(|()| random.random_range(-0.05..1.0));
        parts.sort_by(f64::total_cmp);
        if name.ends_with("at once") {
            parts[1] = parts[0];
        }
        let victims: Vec<_> = numbers.into_iter().zip(parts).collect();
        let (output, struck, _) = run(job(replicas), folder, &victims, random);
        let outcome = match output.status.code() {
            Some(0) if (&output.stdout, &log()) != (&native.0, &native.1) => "WRONG",
            Some(0) if struck.is_empty() => "right, but ended before the kill",
            Some(0) => "right",
            Some(124) => "HUNG",
            _ => "FAILED",
        };
        eprintln!("seed {seed}: {outcome}, with {victims:.2?} in {struck:?}");
        if !outcome.starts_with("right") {
            eprint!("{}", String::from_utf8_lossy(&output.stderr));
        }
        *outcomes.entry((name, outcome)).or_default() += 1;
        struck.into_iter().for_each(|phase| *phases.entry(phase).or_default() += 1);
    }
    outcomes.iter().for_each(|((name, outcome), count)| println!("{name:<34}{count:>4} {outcome}"));
    println!("the victims were in {phases:?}");

    let (output, _, time) =
        run(job(2), folder, &[(1, 0.2), (1 + RANKS, 0.4)], &mut StdRng::seed_from_u64(first));
    println!("a whole rank: {} after {time:.1?}", output.status);
    assert!(
        !output.status.success()
            && outcomes.keys().all(|(_, outcome)| outcome.starts_with("right"))
    );
}
