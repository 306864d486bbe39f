//! A wave loop of one's own that builds up an image as it goes.
//!
//! A replay would add the same steps to the image twice. So the image is part of the state, and is
//! rolled back with the wave; and what is printed is printed only for windows that have passed.

use std::ops::{ControlFlow, Range};

use stencilguard::ndarray::{Array2, Zip, s};
use stencilguard::{Boundary, Error, Guard, Stencil};

const SHAPE: (usize, usize) = (160, 200);
type State = [(&'static str, Array2<f64>); 3];

fn propagate([(_, u), (_, prev), (_, image)]: &mut State, c: &Array2<f64>, steps: Range<u64>) {
    for _ in steps {
        let inner = s![1..SHAPE.0 - 1, 1..SHAPE.1 - 1];
        Zip::from(prev.slice_mut(inner)).and(u.windows((3, 3))).and(c.slice(inner)).for_each(
            |new, w, c| {
                let laplacian = w[[0, 1]] + w[[2, 1]] + w[[1, 0]] + w[[1, 2]] - 4.0 * w[[1, 1]];
                *new = 2.0 * w[[1, 1]] - *new + c * c * laplacian;
            },
        );
        std::mem::swap(u, prev);
        image.zip_mut_with(u, |energy, u| *energy += u * u);
    }
}

fn image(wave: &Stencil, mut fault: Option<f64>) -> Result<Array2<f64>, Error> {
    let c = Array2::from_shape_fn(SHAPE, |(i, _)| if i < 90 { 0.3 } else { 0.5 });
    let pulse = Array2::from_shape_fn(SHAPE, |(i, j)| {
        (-((i as f64 - 40.0).powi(2) + (j as f64 - 100.0).powi(2)) / 30.0).exp()
    });
    let mut state = [("u", pulse.clone()), ("prev.u", pulse), ("image", Array2::zeros(SHAPE))];

    let mut guard = Guard::builder(wave, SHAPE)
        .data("c", c.view())
        .roll_back("image")
        .window_ends_every(100)
        .build()?;
    println!("{}", guard.guarantee());
    let advance = |state: &mut State, steps: Range<u64>| {
        state[0].1[[70, 80]] += fault.take_if(|_| steps.contains(&250)).unwrap_or(0.0);
        propagate(state, &c, steps);
    };
    let verified = |state: &State, step: u64| {
        if step.is_multiple_of(100) {
            println!("step {step}: the image holds {:.6}", state[2].1.sum());
        }
        ControlFlow::Continue(())
    };
    let report = guard.run_with(&mut state, 0..400, advance, verified)?;
    report.detections.iter().for_each(|found| println!("repaired: {found}"));
    let [.., (_, image)] = state;
    Ok(image)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let wave = Stencil::parse("2*u - prev.u + c^2 * (u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)")?;
    let wave = wave.with_boundary(Boundary::Fixed);
    assert_eq!(image(&wave, Some(0.01))?, image(&wave, None)?);
    println!("with the fault and without it, the image is the same");
    Ok(())
}
