//! The self-check finds a wrong loop from any initial state, and passes every correct one.

use std::ops::Range;

use fpdetect::{Error, Guard};
use ndarray::{Array1, s};
use stencils::{Boundary, Point, Stencil};

const CELLS: usize = 101;
const HEAT: &str = "u + 0.2*(u[-1] + u[1] - 2*u)";
const WAVE: &str = "2*u - prev.u + 0.25*(u[-1] + u[1] - 2*u)";

type Levels = [(&'static str, Array1<f64>); 2];

fn create_levels() -> Levels {
    ["u", "prev.u"].map(|name| (name, Array1::zeros(CELLS)))
}

fn emit(step: u64) -> f64 {
    (0.3 * step as f64).sin()
}

fn parse_shot(update: &str, boundary: Boundary) -> Stencil {
    let stencil = Stencil::parse(update).unwrap().with_boundary(boundary);
    stencil.with_point_source("u", &Point::new(&[50.0], &[CELLS]).unwrap(), emit).unwrap()
}

/// Steps [`WAVE`] on `cells`, with zeros outside the grid.
fn advance_wave([(_, u), (_, prev)]: &mut Levels, steps: Range<u64>, cells: Range<usize>) {
    for step in steps {
        let read = |index: usize| u.get(index).copied().unwrap_or(0.0);
        for i in cells.clone() {
            prev[i] =
                2.0 * u[i] - prev[i] + 0.25 * (read(i.wrapping_sub(1)) + read(i + 1) - 2.0 * u[i]);
        }
        prev[50] += emit(step);
        std::mem::swap(u, prev);
    }
}

#[test]
fn wrong_boundary_is_found_from_a_state_of_zeros() {
    let loops = [(Boundary::Fixed, 1..CELLS - 1), (Boundary::Zero, 0..CELLS)];
    for declared in
        [Boundary::Zero, Boundary::Fixed, Boundary::Mirror, Boundary::Periodic, Boundary::Odd]
    {
        for (actual, cells) in loops.clone() {
            let mut guard = Guard::builder(&parse_shot(WAVE, declared), CELLS).build().unwrap();
            let mut state = create_levels();
            let outcome = guard.self_check(&mut state, 0..100, |state, steps| {
                advance_wave(state, steps, cells.clone());
            });
            // Outermost cells that stay zero are a correct odd boundary for a radius of 1.
            let is_correct =
                declared == actual || (declared, actual) == (Boundary::Odd, Boundary::Fixed);
            match outcome {
                Ok(()) => assert!(is_correct, "{declared:?} passes for {actual:?}"),
                Err(Error::WrongKernel(_)) if !is_correct => {}
                Err(error) => panic!("{declared:?} for {actual:?}: {error}"),
            }
            assert_eq!(state, create_levels());
        }
    }
}

#[test]
fn stale_value_is_found_in_single_precision_on_smooth_values_with_an_offset() {
    let stencil = Stencil::parse("u + 0.03*(u[-1] + u[1] - 2*u)").unwrap();
    let mut guard = Guard::builder(&stencil.with_boundary(Boundary::Fixed), CELLS).build().unwrap();
    let initial = Array1::from_shape_fn(CELLS, |i| 332.5 + 12.5 * (i as f32 / 30.0).sin());
    let mut u = initial.clone();
    let outcome = guard.run(&mut u, 8, |u, steps| {
        for _ in steps {
            (1..CELLS - 1).for_each(|i| u[i] += 0.03 * (u[i - 1] + u[i + 1] - 2.0 * u[i]));
        }
    });
    assert!(matches!(outcome, Err(Error::WrongKernel(_))), "{outcome:?}");
    assert_eq!(u, initial);
}

#[test]
fn state_that_is_not_finite_is_not_blamed_on_the_loop() {
    let mut guard = Guard::builder(&parse_shot(WAVE, Boundary::Zero), CELLS).build().unwrap();
    let mut state = create_levels();
    state[1].1[7] = f64::NAN;
    let outcome = guard.run(&mut state, 8, |state, steps| advance_wave(state, steps, 0..CELLS));
    let is_named = matches!(&outcome, Err(Error::Usage(text)) if text.contains("`prev.u` holds"));
    assert!(is_named, "{outcome:?}");
}

#[test]
fn loop_that_refreshes_its_ghost_cells_last_passes_and_keeps_its_arrays() {
    let stencil = Stencil::parse(HEAT).unwrap().with_boundary(Boundary::Periodic);
    for step_count in 1..=5 {
        let builder = Guard::builder(&stencil, CELLS).ghosts(&[[1, 1]]).roll_back("total");
        let initial = [("u", Array1::from_elem(CELLS + 2, 3.0)), ("total", Array1::ones(1))];
        let mut state = initial.clone();
        let outcome = builder.build().unwrap().self_check(
            &mut state,
            0..step_count,
            |[(_, u), (_, total)], steps| {
                for _ in steps {
                    let change = Array1::from_shape_fn(CELLS, |i| u[i] + u[i + 2] - 2.0 * u[i + 1]);
                    u.slice_mut(s![1..=CELLS]).scaled_add(0.2, &change);
                    (u[0], u[CELLS + 1]) = (u[CELLS], u[1]);
                    total[0] += u.sum();
                }
            },
        );
        outcome.unwrap();
        assert_eq!(state, initial);
    }
}

#[test]
fn loop_that_never_writes_boundary_and_masked_cells_passes_with_a_second_buffer() {
    let stencil = Stencil::parse(&format!("mask*({HEAT})")).unwrap().with_boundary(Boundary::Fixed);
    let mask = Array1::from_shape_fn(CELLS, |i| f64::from(!(40..45).contains(&i)));
    let run = |is_guarded: bool| {
        let (mut u, mut next) = (mask.clone(), mask.clone());
        let mut advance = |u: &mut Array1<f64>, steps: Range<u64>| {
            for _ in steps {
                for i in (1..CELLS - 1).filter(|&i| mask[i] != 0.0) {
                    next[i] = u[i] + 0.2 * (u[i - 1] + u[i + 1] - 2.0 * u[i]);
                }
                std::mem::swap(u, &mut next);
            }
        };
        if is_guarded {
            let mut guard =
                Guard::builder(&stencil, CELLS).data("mask", mask.view()).build().unwrap();
            assert_eq!(guard.run(&mut u, 31, advance).unwrap().detections, []);
        } else {
            advance(&mut u, 0..31);
        }
        u
    };
    assert_eq!(run(true), run(false));
}

#[test]
fn widened_tripwire_is_reported_with_the_size_of_the_faults_that_pass_it() {
    // The loop subtracts `bias` in step 75 each time, and `fault` in step 135 once.
    let run = |bias: f64, fault: f64| {
        let stencil = Stencil::parse(HEAT).unwrap().with_boundary(Boundary::Periodic);
        let mut guard = Guard::<f64>::builder(&stencil, CELLS).lookahead(20).build().unwrap();
        let mut fault = Some(fault);
        let outcome = guard.run(&mut Array1::ones(CELLS), 140, |u, steps| {
            for step in steps {
                let read = |i: usize| u[i % CELLS];
                *u = Array1::from_shape_fn(CELLS, |i| {
                    read(i) + 0.2 * (read(i + CELLS - 1) + read(i + 1) - 2.0 * read(i))
                });
                u[9] -= if step == 75 { bias } else { 0.0 };
                u[60] -= fault.take_if(|_| step == 135).unwrap_or(0.0);
            }
        });
        outcome.unwrap()
    };
    assert_eq!(run(0.0, 0.0).widened_tripwire, None);
    let bias = 4e-13;
    let widened = run(bias, 0.0).widened_tripwire.unwrap();
    assert!(widened.field == "u" && widened.factor > 3.0, "{widened}");
    assert_eq!(run(0.0, widened.sensitivity / 2.0).rollbacks, 1);
    assert_eq!(run(bias, widened.sensitivity / 2.0).rollbacks, 0);
    assert_eq!(run(bias, widened.sensitivity * 2.0).rollbacks, 1);
}
