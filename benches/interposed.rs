//! Times an unmodified MPI program under two replicas, against two native copies side by side.
//!
//! `cargo bench --features mpi --bench interposed -- RANKS LABEL PROGRAM [ARGS]`
//!
//! The time is the last word of the first line that the program prints with `LABEL` in it.

#[allow(dead_code)]
#[path = "../tests/mpi/job.rs"]
mod job;
mod turns;

use serde_json::Value;

use self::job::{Mpi, succeeds};
use self::turns::{side_by_side, spread};

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let [ranks, label, program @ ..] = &words[..] else {
        return println!("usage: RANKS LABEL PROGRAM [ARGS]");
    };
    let ranks: usize = ranks.parse().expect("a number of ranks");
    let seconds = |output: String| -> f64 {
        let line = output.lines().find(|line| line.contains(label)).expect("the label");
        line.split_whitespace().next_back().and_then(|word| word.parse().ok()).expect("a time")
    };
    let folder = tempfile::tempdir().unwrap();
    let (summary, mut time) = (folder.path().join("summary"), 0.0);
    let ratio = spread(|| {
        let native = side_by_side(2, || {
            let folder = tempfile::tempdir().unwrap();
            seconds(succeeds(Mpi::Open.launcher(ranks).args(program).current_dir(&folder)))
        });
        let mut command = Mpi::Open.mpirun(&format!("-n {ranks} --replicas 2 --summary summary"));
        time = seconds(succeeds(command.args(program).current_dir(&folder)));
        time / native
    });
    let summary: Value = serde_json::from_slice(&std::fs::read(summary).unwrap()).unwrap();
    let count = |key: &str| summary["counts"][key].as_f64().unwrap();
    let packets = count("copies") + count("digests") + count("controls");
    let (megabytes, own) = (count("packet_bytes") / 1e6, count("protocol_seconds"));
    println!(
        "| Program | Time | Over native copies | Messages | Packets | MB | Protocol, per process |"
    );
    println!(
        "| {} | {time:.2} s | {ratio} | {} | {packets} | {megabytes:.0} | {:.3} s |",
        program.join(" "),
        count("messages"),
        own / (2 * ranks) as f64
    );
}
