//! The time of a trial that starts near its fault and stops when it is settled, against a whole run.

use std::time::Instant;

use stencilguard::campaign::{Campaign, Setup, on_problem};
use stencilguard::fpdetect::Request;
use stencilguard::stencils::{Overrides, Problem};

const EXTENT: Overrides = Overrides { size: Some(128), steps: Some(10_000) };
/// Whole runs all take about as long, so a few of them do.
const TRIALS: u64 = 200;
const WHOLE_TRIALS: u64 = 10;

fn main() {
    println!("| Problem | Guard | Whole run | With the shortcut | Speed-up | Set-up, once |");
    println!("|---|---|---|---|---|---|");
    for (name, is_guarded) in
        [("heat-2d", true), ("convection-2d", true), ("wave-2d", true), ("heat-2d", false)]
    {
        let problem = Problem::load(name, EXTENT).unwrap();
        let milliseconds = |setup, trials| {
            let started = Instant::now();
            let experiment =
                on_problem(&problem, is_guarded.then(Request::default), setup).unwrap();
            let set_up = started.elapsed();
            for number in 0..trials {
                Campaign::new(trials, 0).replay(&*experiment, number).unwrap();
            }
            [set_up, (started.elapsed() - set_up) / trials as u32]
                .map(|time| 1e3 * time.as_secs_f64())
        };
        let [_, whole] = milliseconds(Setup { memory: 0, ..Setup::default() }, WHOLE_TRIALS);
        let [set_up, short] = milliseconds(Setup::default(), TRIALS);
        let (guard, speed_up) = (if is_guarded { "on" } else { "off" }, whole / short);
        println!(
            "| {name} | {guard} | {whole:.1} ms | {short:.1} ms | {speed_up:.1}× | {set_up:.0} ms |"
        );
    }
}
