//! Problems of the suite, and any number of different runs of each without a fault.

use std::f64::consts::TAU;
use std::path::Path;

use rand::prelude::*;
use stencilguard::fpdetect::{Arithmetic, Error, Plan, Request};
use stencilguard::inject::Stream;
use stencilguard::stencils::{Arrays, Engine, Grid, Operator, Overrides, Problem};

pub fn load(name: &str, overrides: Overrides) -> Problem {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/suite/{name}.toml"));
    Problem::load(file.to_str().unwrap(), overrides).unwrap()
}

pub fn plan(problem: &Problem, request: &Request) -> Result<Plan<f64>, Error> {
    let data = problem.arrays::<f64>().unwrap().data;
    let request =
        Request { steps: Some(problem.steps()), arithmetic: Arithmetic::Engine, ..request.clone() };
    Plan::new(
        problem.stencil(),
        problem.shape(),
        &data.iter().map(Grid::view).collect::<Vec<_>>(),
        request,
    )
}

pub fn engine(problem: &Problem, Arrays { state, data }: Arrays<f64>) -> Engine<f64> {
    Engine::new(Operator::new(problem.stencil(), problem.shape()), state, data)
}

/// The problem's arrays, with a long random wave of up to a tenth of its peak added to the state.
pub fn varied(problem: &Problem, seed: u64) -> Arrays<f64> {
    let (mut arrays, mut rng) = (problem.arrays::<f64>().unwrap(), Stream::seed_from_u64(seed));
    let peak = Some(arrays.state[0].peak()).filter(|&peak| peak > 0.0).unwrap_or(1.0);
    let (height, phase) = (peak * rng.random_range(0.0..0.1), rng.random_range(0.0..TAU));
    let [a, b, c] =
        problem.shape().lengths().map(|length| TAU * rng.random_range(0..3) as f64 / length as f64);
    for array in &mut arrays.state {
        for ((i, j, k), value) in array.view_mut().indexed_iter_mut() {
            *value += height * (a * i as f64 + b * j as f64 + c * k as f64 + phase).sin();
        }
    }
    arrays
}
