//! Flips one bit in each of 500 runs of a guarded heat loop, and counts what comes of it.

use std::ops::Range;

use stencilguard::campaign::{self, Campaign, Outcome, Setup};
use stencilguard::ndarray::{Array1, Zip, s};
use stencilguard::{Boundary, Guard, Stencil};

/// Your loop, as it was.
fn diffuse(u: &mut Array1<f64>, steps: Range<u64>) {
    let mut next = u.clone();
    for _ in steps {
        Zip::from(next.slice_mut(s![1..u.len() - 1]))
            .and(u.windows(3))
            .for_each(|new, w| *new = w[1] + 0.25 * (w[0] + w[2] - 2.0 * w[1]));
        std::mem::swap(u, &mut next);
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let u = Array1::from_shape_fn(500, |i| 2.0 + (i as f64 / 20.0).sin());
    let heat = Stencil::parse("u + 0.25*(u[-1] + u[1] - 2*u)")?.with_boundary(Boundary::Fixed);
    let guard = Guard::builder(&heat, u.dim()).bits(30).build()?;

    let experiment = campaign::on_loop(&guard, &u, 400, diffuse, Setup::default())?;
    let results = Campaign::new(500, 1).run(&*experiment)?;
    for outcome in [Outcome::Masked, Outcome::Detected, Outcome::Silent] {
        println!("{outcome:<9} {}", results.share(outcome));
    }
    Ok(())
}
