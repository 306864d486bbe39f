//! What ranks and replicas cost, through the binary and Open MPI.
//!
//! Whole runs differ by more than these costs do. So the two sides of a comparison take turns, and
//! the figure is the median ratio of their time loops. Arguments pick the cases whose names hold them.

#[allow(dead_code)]
#[path = "../tests/mpi/job.rs"]
mod job;
#[allow(dead_code)]
mod pairs;
mod turns;

use std::thread;

use serde_json::Value;
use stencilguard::redundancy::supervision::REPLICAS;

use self::job::{Mpi, confined, succeeds};
use self::turns::{side_by_side, spread};

const HEAT: &str = "run heat-2d --size 4096 --steps 1000";

fn main() {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    println!("| Case | Speed of two ranks over two threads |\n|---|---|");
    for (label, words) in [
        ("ranks, heat 4096²", HEAT),
        ("ranks, heat 4096², unguarded", &format!("{HEAT} --guard off")),
        ("ranks, heat 256³", "run heat-3d --size 256 --steps 500"),
        ("ranks, waves 2048²", "run wave-2d --size 2048 --steps 1000"),
    ] {
        if pairs::is_wanted(label) {
            let turn = || seconds(&run(words, 1, 1, 2)) / seconds(&run(words, 2, 1, 1));
            println!("| {label} | {} |", spread(turn));
        }
    }

    println!(
        "\n| Case | Processes on {cores} cores | Time over that of independent copies | Protocol's share of the time | Packets | Bytes |"
    );
    println!("|---|---|---|---|---|---|");
    for (name, words, ranks) in [
        ("heat 4096²", HEAT, 1),
        ("heat 4096²", HEAT, 2),
        ("lulesh 30³", "lulesh -s 30 -i 300 --guard standard", 1),
        ("lulesh 30³", "lulesh -s 15 -i 300 --guard standard", 8),
    ] {
        for replicas in [2, 3] {
            let label = format!("replicas, {name}, {ranks} × {replicas}");
            if pairs::is_wanted(&label) {
                println!(
                    "| {label} | {} | {} |",
                    ranks * replicas,
                    against_copies(words, ranks, replicas)
                );
            }
        }
    }
}

/// The counts are those of the first process.
fn against_copies(words: &str, ranks: usize, replicas: usize) -> String {
    let mut last = Value::Null;
    let ratio = spread(|| {
        let copies = side_by_side(replicas, || seconds(&run(words, ranks, 1, 1)));
        last = run(words, ranks, replicas, 1);
        seconds(&last) / copies
    });
    let count = |key: &str| last["counts"][key].as_f64().unwrap();
    let share = 100.0 * count("protocol_seconds") / seconds(&last);
    let packets = count("copies") + count("digests") + count("controls");
    format!("{ratio} | {share:.2}% | {packets} | {}", count("packet_bytes"))
}

fn run(words: &str, ranks: usize, replicas: usize, threads: usize) -> Value {
    let mut command = match ranks * replicas {
        1 => confined("env"),
        processes => Mpi::Open.launcher(processes),
    };
    command.env(REPLICAS, replicas.to_string()).arg(Mpi::Open.binary()).args(words.split(' '));
    serde_json::from_str(&succeeds(command.args(["--json", "--threads", &threads.to_string()])))
        .unwrap()
}

fn seconds(result: &Value) -> f64 {
    result["seconds"].as_f64().unwrap()
}
