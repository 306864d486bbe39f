//! A plain heat loop under guard. A bit flips in it once, and the guard repairs that.

use std::ops::Range;

use stencilguard::ndarray::{Array2, Zip, s};
use stencilguard::{Boundary, Guard, Stencil};

/// Your loop, as it was.
fn diffuse(u: &mut Array2<f64>, next: &mut Array2<f64>, steps: Range<u64>) {
    let inside = s![1..u.nrows() - 1, 1..u.ncols() - 1];
    for _ in steps {
        Zip::from(next.slice_mut(inside)).and(u.windows((3, 3))).for_each(|new, w| {
            *new =
                w[[1, 1]] + 0.2 * (w[[0, 1]] + w[[2, 1]] + w[[1, 0]] + w[[1, 2]] - 4.0 * w[[1, 1]]);
        });
        std::mem::swap(u, next);
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut u = Array2::from_shape_fn((128, 128), |(i, j)| 1.0 + (0.01 * (i * j) as f64).sin());
    let mut next = u.clone();

    let heat = Stencil::parse("u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)")?;
    let mut guard =
        Guard::builder(&heat.with_boundary(Boundary::Fixed), u.dim()).bits(24).build()?;
    println!("{}", guard.guarantee());

    let mut flip = Some(1 << 40);
    let report = guard.run(&mut u, 500, |u, steps| {
        if let Some(mask) = flip.take_if(|_| steps.contains(&300)) {
            u[[12, 7]] = f64::from_bits(u[[12, 7]].to_bits() ^ mask);
        }
        diffuse(u, &mut next, steps);
    })?;
    println!("repaired: {}", report.detections[0]);
    Ok(())
}
