//! Times plain and protected builds of a program in pairs.
//!
//! `cargo bench --bench binaries -- PAIRS PLAIN PROTECTED [PLAIN PROTECTED …] [-- ARGS]`

use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let mut groups = words.splitn(2, |word| word == "--");
    let (own, arguments) = (groups.next().unwrap_or_default(), groups.next().unwrap_or_default());
    let (Some(Ok(pairs @ 1..)), 1, 3..) =
        (own.first().map(|n| n.parse()), own.len() % 2, own.len())
    else {
        println!("usage: PAIRS PLAIN PROTECTED [PLAIN PROTECTED …] [-- ARGS]");
        // A plain `cargo bench` runs every benchmark.
        return if words.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(2) };
    };

    println!("| Program | Plain | Overhead (quartiles) |\n|---|---|---|");
    let mut logarithms = Vec::new();
    for programs in own[1..].chunks(2) {
        let (mut plain, mut ratios) = (Vec::new(), Vec::new());
        for pair in 0..pairs {
            let mut times = [0.0; 2];
            // Each goes first in every other pair.
            for which in [pair % 2, 1 - pair % 2] {
                times[which] = seconds(&programs[which], arguments);
            }
            plain.push(times[0]);
            ratios.push(times[1] / times[0]);
        }
        let [low, median, high] = quartiles(ratios);
        logarithms.push(median.ln());
        let [low, median, high] = [low, median, high].map(percent);
        let plain = quartiles(plain)[1];
        println!("| {} | {plain:.4} s | {median:.1}% ({low:.1} to {high:.1}) |", programs[1]);
    }
    let mean = logarithms.iter().sum::<f64>() / logarithms.len() as f64;
    println!("| Geometric mean | | {:.1}% |", percent(mean.exp()));
    ExitCode::SUCCESS
}

/// The time that a program prints, if it prints one number and nothing else, or else its whole time.
fn seconds(program: &str, arguments: &[String]) -> f64 {
    let started = Instant::now();
    let output = Command::new(program).args(arguments).stderr(Stdio::inherit()).output();
    let elapsed = started.elapsed().as_secs_f64();
    let output = output.unwrap_or_else(|cause| panic!("{program}: {cause}"));
    assert!(output.status.success(), "{program}: {}", output.status);
    String::from_utf8_lossy(&output.stdout).trim().parse().unwrap_or(elapsed)
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|which| values[values.len() * which / 4])
}

fn percent(ratio: f64) -> f64 {
    100.0 * (ratio - 1.0)
}
