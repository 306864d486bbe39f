//! What the guard costs, on the engine and around a plain loop.
//!
//! Whole runs differ by more than the overhead does. So on the engine each window is run twice in a
//! row on the same buffers, unguarded and guarded, and around a loop a timer tells the two apart.
//! Arguments pick the cases whose names hold them.

mod pairs;

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use stencilguard::fpdetect::Request;
use stencilguard::ndarray::ArrayD;
use stencilguard::stencils::{Overrides, Precision, Problem, catalogue};
use stencilguard::{Guard, ProbeKind};

const STEPS: u64 = 1000;
const PAIRS: usize = 20;

fn main() {
    let default = Request::default;
    let points =
        Request { probes: ProbeKind::Point, bits: Some(20), coverage: Some(0.85), ..default() };
    println!(
        "| Case | Threads | Bits | Coverage | Lookahead | Planning | Tables | Overhead |\n|---|---|---|---|---|---|---|---|"
    );
    let (single, wave) = ("precision = 'f32'\n", include_str!("layers-2d.toml"));
    let [heat_2d, heat_3d, acoustic] =
        ["heat-2d", "heat-3d", "acoustic-3d"].map(|name| catalogue::find(name).unwrap().text);
    // A size of zero keeps the shape in the text.
    for (label, text, size, request) in [
        ("engine, heat 4096²", heat_2d, 4096, default()),
        ("engine, heat 256³", heat_3d, 256, default()),
        ("engine, heat 512²", heat_2d, 512, default()),
        ("engine, heat 256²", heat_2d, 256, default()),
        ("engine, heat 100000 × 5", &heat_2d.replace("[2048, 2048]", "[100000, 5]"), 0, default()),
        ("loop, heat 4096²", heat_2d, 4096, default()),
        ("loop, heat 256³", heat_3d, 256, default()),
        ("loop, undeclared column-major heat 4096²", heat_2d, 4096, default()),
        ("loop, undeclared column-major heat 256³", heat_3d, 256, default()),
        ("engine, heat 4096², 30 bits", heat_2d, 4096, Request { bits: Some(30), ..default() }),
        ("engine, heat 4096², points", heat_2d, 4096, points),
        ("engine, layered waves 2048²", wave, 2048, default()),
        ("engine, layered waves 256³", acoustic, 256, default()),
        ("engine, f32 heat 4096²", &format!("{single}{heat_2d}"), 4096, default()),
        ("engine, f32 layered waves 2048²", &format!("{single}{wave}"), 2048, default()),
    ] {
        for threads in
            [1, 2].into_iter().filter(|threads| pairs::is_wanted(&format!("{label} on {threads}")))
        {
            let overrides = Overrides { size: (size > 0).then_some(size), steps: Some(STEPS) };
            let problem = Problem::from_toml(text, Path::new(label), overrides).unwrap();
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let cost = pool.install(|| match problem.precision() {
                _ if label.starts_with("loop") => around_a_loop(&problem, label.contains("column")),
                Precision::F32 => pairs::measure::<f32>(&problem, &request, PAIRS).unwrap(),
                Precision::F64 => pairs::measure::<f64>(&problem, &request, PAIRS).unwrap(),
            });
            println!("| {label} | {threads} | {cost} |");
        }
    }
}

/// The self-check and all saving of state are counted as overhead.
fn around_a_loop(problem: &Problem, is_column_major: bool) -> pairs::Cost {
    let mut u = problem.arrays::<f64>().unwrap().state[0].array().to_owned();
    if is_column_major {
        u.reverse_axes();
    }
    let (mut next, mut stepping, mut taken) = (u.clone(), Duration::ZERO, 0);
    let started = Instant::now();
    let mut guard = Guard::builder(problem.stencil(), u.raw_dim()).steps(STEPS).build().unwrap();
    let planning = started.elapsed();
    let advance = |u: &mut ArrayD<f64>, steps: Range<u64>| {
        let started = Instant::now();
        taken += steps.end - steps.start;
        steps.for_each(|_| heat_step(u, &mut next));
        stepping += started.elapsed();
    };
    guard.run(&mut u, STEPS, advance).unwrap();
    let unguarded = stepping.as_secs_f64() * STEPS as f64 / taken as f64;
    let overhead = (started.elapsed() - planning).as_secs_f64() / unguarded - 1.0;
    pairs::Cost::new(guard.plan(), planning, vec![overhead])
}

/// One step with fixed walls, a row at a time, in a form that the compiler vectorises.
fn heat_step(u: &mut ArrayD<f64>, next: &mut ArrayD<f64>) {
    let (n, is_3d) = (u.shape()[0], u.ndim() == 3);
    let (old, is_wall) =
        (u.as_slice_memory_order().unwrap(), |index: usize| index == 0 || index == n - 1);
    next.as_slice_memory_order_mut().unwrap().par_chunks_mut(n).enumerate().for_each(
        |(row, new)| {
            if is_wall(row % n) || is_3d && is_wall(row / n) {
                return;
            }
            let line = |offset: isize| &old[(row * n + 1).wrapping_add_signed(offset)..][..n - 2];
            let [centre, west, east, north, south] =
                [0, -1, 1, -(n as isize), n as isize].map(line);
            let new = &mut new[1..n - 1];
            if is_3d {
                let [above, below] = [-((n * n) as isize), (n * n) as isize].map(line);
                for x in 0..n - 2 {
                    new[x] = centre[x]
                        + 0.1
                            * (above[x] + below[x] + north[x] + south[x] + west[x] + east[x]
                                - 6.0 * centre[x]);
                }
            } else {
                for x in 0..n - 2 {
                    new[x] = centre[x]
                        + 0.2 * (north[x] + south[x] + west[x] + east[x] - 4.0 * centre[x]);
                }
            }
        },
    );
    std::mem::swap(u, next);
}
