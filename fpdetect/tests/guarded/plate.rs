//! Heat on a plate with fixed edges, stepped as a user would write it.

use std::ops::Range;

use ndarray::{Array2, ArrayRef2};
use stencils::{Boundary, Stencil};

pub const UPDATE: &str = "u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)";

pub fn heat() -> Stencil {
    Stencil::parse(UPDATE).unwrap().with_boundary(Boundary::Fixed)
}

/// Rough values from 1 to 2, so that the scale is just below 2.
pub fn rough(shape: [usize; 2]) -> Array2<f64> {
    Array2::from_shape_fn(shape, |(y, x)| {
        1.5 + 0.5 * ((31 * y * y + 7 * x * x + x * y) as f64).sin()
    })
}

pub fn step_at_rate(u: &mut ArrayRef2<f64>, rate: f64) {
    let old = u.to_owned();
    for y in 1..old.nrows() - 1 {
        for x in 1..old.ncols() - 1 {
            let around = old[[y - 1, x]] + old[[y + 1, x]] + old[[y, x - 1]] + old[[y, x + 1]];
            u[[y, x]] += rate * (around - 4.0 * old[[y, x]]);
        }
    }
}

pub fn advance(u: &mut ArrayRef2<f64>, steps: Range<u64>) {
    steps.for_each(|_| step_at_rate(u, 0.2));
}

pub fn after(mut u: Array2<f64>, steps: u64) -> Array2<f64> {
    advance(&mut u, 0..steps);
    u
}

/// A loop that calls `fault` once, after `step` steps.
pub fn faulty(
    step: u64,
    fault: impl FnOnce(&mut Array2<f64>),
) -> impl FnMut(&mut Array2<f64>, Range<u64>) {
    let mut fault = Some(fault);
    move |u, steps| {
        for now in steps {
            step_at_rate(u, 0.2);
            if let Some(fault) = fault.take_if(|_| now + 1 == step) {
                fault(u);
            }
        }
    }
}
