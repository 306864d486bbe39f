//! The identity of a checkpoint of `run`.

use recovery::checkpoint::{Array, Identity};
use stencilguard::identity::{encode_problem, encode_shape};
use stencils::{Engine, Grid, Real};

use super::{format1, own_place};
use crate::part::Part;

/// Returns all that decides the result, with the `guard` options, whose guarantee must hold for
/// every step. The `engine` is at step 0. Time series are compared on resuming, up to the saved step.
pub fn compute_identity<T: Real>(part: &Part<'_>, engine: &Engine<T>, guard: &str) -> Identity {
    let problem = part.problem;
    let compute_fingerprint = |grid: &Grid<T>| {
        let local = Array::new("", own_place(part), grid).fingerprint(&problem.shape().to_vec());
        part.share.ranks.reduce(&local, u64::wrapping_add).to_le_bytes()
    };
    let state: Vec<_> = engine.state().iter().map(compute_fingerprint).collect();
    let coefficients: Vec<_> = engine.data.iter().map(compute_fingerprint).collect();

    let mut identity = Identity::default()
        .with("command", "run")
        .with("shape", encode_shape(problem.shape()))
        .with("precision", format_args!("f{}", 8 * size_of::<T>()))
        .with("guard", guard)
        .with_digest("coefficients", coefficients.as_flattened());
    for (key, bytes) in encode_problem(problem) {
        identity = identity.with_digest(key, bytes);
    }
    for (name, fingerprint) in problem.stencil().state_names().iter().zip(&state) {
        identity = identity.with_digest(format!("initial.{name}"), fingerprint);
    }
    identity.with_format1(format1::encode_identity(problem, guard, &[state, coefficients].concat()))
}
