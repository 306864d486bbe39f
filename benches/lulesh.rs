//! The mini-app beside LLNL's LULESH, and what its guard costs.
//!
//! `cargo bench --bench lulesh -- PATH [PATH]` takes the reference's binary, built with OpenMP, and
//! if you like a serial build too, of which the faster counts on one thread. Without a path, only
//! the guard is timed. A number among the arguments picks that size.

use std::process::Command;
use std::time::Instant;

use stencilguard::lulesh::{Guard, Run, Sedov};
use stencilguard::recovery::Recovery;

const TURNS: usize = 5;
const PAIRS: usize = 24;

fn main() {
    let words = std::env::args().skip(1).filter(|word| !word.starts_with('-'));
    let (sizes, references): (Vec<_>, Vec<_>) =
        words.partition(|word| word.parse::<usize>().is_ok());
    let is_wanted = |size: usize| sizes.is_empty() || sizes.contains(&size.to_string());
    if !references.is_empty() {
        println!(
            "| Size | Threads | Reference | Unguarded | Ratio | Duplicate | Ratio |\n|---|---|---|---|---|---|---|"
        );
        for (size, cycles) in
            [(30, 100), (48, 50), (96, 10)].into_iter().filter(|case| is_wanted(case.0))
        {
            (1..=2).for_each(|threads| compare(&references, size, cycles, threads));
        }
    }
    println!(
        "\n| Size | Threads | `addresses` | `data` | `standard` | `duplicate` |\n|---|---|---|---|---|---|"
    );
    for (size, pairs) in
        [(30, PAIRS), (48, PAIRS), (96, PAIRS / 8)].into_iter().filter(|case| is_wanted(case.0))
    {
        for threads in 1..=2 {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let columns = pool.install(|| overheads(size, pairs)).map(|all| spread(all, 1, "%"));
            println!("| {size}³ | {threads} | {} |", columns.join(" | "));
        }
    }
}

fn compare(references: &[String], size: usize, cycles: u64, threads: usize) {
    let grind = |command: &mut Command| {
        let output =
            command.args(["-s", &size.to_string(), "-i", &cycles.to_string()]).output().unwrap();
        assert!(output.status.success(), "{command:?} failed");
        let text = String::from_utf8(output.stdout).unwrap();
        let line = text.lines().find(|line| line.starts_with("Grind time")).expect("a grind time");
        line.split_whitespace().nth(4).unwrap().parse::<f64>().unwrap()
    };
    // Unless it keeps its heap, the reference spends a third of its time in the kernel.
    let heap = [("MALLOC_TRIM_THRESHOLD_", "4000000000"), ("MALLOC_MMAP_MAX_", "0")];
    let reference =
        |path| grind(Command::new(path).envs(heap).env("OMP_NUM_THREADS", threads.to_string()));
    let ours = |guard| {
        let options = ["lulesh", "--guard", guard, "--threads", &threads.to_string()];
        grind(Command::new(env!("CARGO_BIN_EXE_stencilguard")).args(options))
    };
    let builds = &references[..if threads == 1 { references.len() } else { 1 }];
    let fastest = || builds.iter().map(reference).fold(f64::INFINITY, f64::min);
    let turns = [(); TURNS].map(|()| [fastest(), ours("off"), ours("duplicate")]);
    let [theirs, off, twice] = [0, 1, 2].map(|column| {
        let mut times = turns.map(|turn| turn[column]);
        times.sort_by(f64::total_cmp);
        times[TURNS / 2]
    });
    let [gain, gain_twice] = [1, 2]
        .map(|column| spread(turns.iter().map(|turn| turn[0] / turn[column]).collect(), 2, ""));
    println!(
        "| {size}³ | {threads} | {theirs:.3} | {off:.3} | {gain} | {twice:.3} | {gain_twice} |"
    );
}

/// In percent: each window of a guarded run, saving included, against the same window unguarded.
fn overheads(size: usize, pairs: usize) -> [Vec<f64>; 4] {
    let start = || {
        [Guard::Off, Guard::Addresses, Guard::Data, Guard::Standard, Guard::Duplicate]
            .map(|guard| Run::new(Sedov { size, ..Sedov::default() }, guard).unwrap())
    };
    let mut runs = start();
    let pair = |_| {
        // The last window is short, and saves nothing.
        if runs[0].report().windows == 12 {
            runs = start();
        }
        let [off, guarded @ ..] = runs.each_mut().map(|run| {
            let started = Instant::now();
            run.advance(&Recovery::default(), |_| {}).unwrap();
            started.elapsed().as_secs_f64()
        });
        guarded.map(|seconds| 100.0 * (seconds / off - 1.0))
    };
    let pairs: Vec<_> = (0..pairs).map(pair).collect();
    [0, 1, 2, 3].map(|guard| pairs.iter().map(|pair| pair[guard]).collect())
}

/// The median, and the quartiles of many values or the range of few.
fn spread(mut values: Vec<f64>, digits: usize, unit: &str) -> String {
    values.sort_by(f64::total_cmp);
    let (count, outliers) = (values.len(), if values.len() > 8 { values.len() / 4 } else { 0 });
    let [low, median, high] =
        [outliers, count / 2, count - 1 - outliers].map(|index| values[index]);
    format!("{median:.digits$}{unit} ({low:.digits$} to {high:.digits$})")
}
