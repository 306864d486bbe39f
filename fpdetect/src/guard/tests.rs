//! Faults in the guard's own copy of the state, which no caller can reach.

use ndarray::Array1;
use stencils::Stencil;

use super::*;

/// Three blocks of a seal.
const CELLS: usize = 1500;
const IN_ONE_BLOCK: &[usize] = &[7];
const IN_TWO_BLOCKS: &[usize] = &[7, 700];

fn after(steps: i32) -> Array1<f64> {
    Array1::linspace(1.0, 2.0, CELLS) * 0.5_f64.powi(steps)
}

/// Halves the state 20 times. In step `when`, once, `cells` of the saved copy are changed and
/// `fault` is added to the state.
#[allow(unsafe_code)]
fn run(when: u64, cells: &[usize], fault: f64) -> (Result<Report, Error>, Array1<f64>) {
    let stencil = Stencil::from_taps([([0], 0.5)]).unwrap();
    let mut guard = Guard::<f64>::builder(&stencil, CELLS).lookahead(10).build().unwrap();
    let saved = guard.store.saved()[0].as_ptr().cast_mut();
    let (mut u, mut when) = (after(0), Some(when));
    let outcome = guard.run(&mut u, 20, |u, steps| {
        for step in steps {
            *u *= 0.5;
            if when.take_if(|when| *when == step).is_some() {
                // SAFETY: the copy never moves, and nothing uses it while the loop steps.
                cells.iter().for_each(|&cell| unsafe { saved.add(cell).write_volatile(1.75) });
                u[99] += fault;
            }
        }
    });
    (outcome, u)
}

#[test]
fn damage_to_the_saved_state_is_mended_in_the_self_check_and_in_a_window() {
    for (when, fault) in [(1, 0.0), (15, 1.0)] {
        let (outcome, u) = run(when, IN_ONE_BLOCK, fault);
        assert!(outcome.is_ok() && u == after(20), "step {when}: {outcome:?}");
    }
}

#[test]
#[allow(unsafe_code)]
fn damage_to_a_formed_coefficient_is_not_blamed_on_the_loop() {
    let stencil = Stencil::parse("c^2*u").unwrap();
    let c = Array1::from_elem(CELLS, 0.5);
    let mut guard = Guard::<f64>::builder(&stencil, CELLS).data("c", c.view()).build().unwrap();
    // SAFETY: the guard owns the array, and nothing else uses it.
    unsafe { guard.store.data.views()[0].as_ptr().cast_mut().add(7).write_volatile(0.75) };
    let mut u = after(0);
    let report = guard.run(&mut u, 8, |u, steps| steps.for_each(|_| *u *= 0.25)).unwrap();
    assert!(report.detections.len() == 1 && u == after(16), "{report:?}");
}

#[test]
fn change_in_the_initial_state_since_its_checksums_is_repaired_in_both_forms() {
    let stencil = Stencil::from_taps([([0], 0.5)]).unwrap();
    let mut guard = Guard::<f64>::builder(&stencil, CELLS).build().unwrap();
    let (checksums, mut changed) = (StateChecksums::new(&after(0)), after(0));
    changed[7] = 9.0;

    let mut u = changed.clone();
    guard.expect_state(checksums.clone());
    let report = guard.run(&mut u, 8, |u, steps| steps.for_each(|_| *u *= 0.5)).unwrap();
    assert!(report.detections.len() == 1 && u == after(8), "{report:?}");

    guard.arm_with_checksums(0, &mut changed, &checksums).unwrap();
    assert_eq!(guard.check(1, changed * 0.5).unwrap(), Verdict::Clean);
    assert_eq!(guard.restore(&mut u).unwrap(), 1);
    assert_eq!(u, after(1));
}

#[test]
fn damage_to_saved_ghost_cells_and_roll_back_arrays_is_repaired() {
    let stencil = Stencil::from_taps([([0], 0.5)]).unwrap();
    let builder = Guard::<f64>::builder(&stencil, CELLS - 2).ghosts(&[[1, 1]]).roll_back("image");
    let mut guard = builder.build().unwrap();
    let mut state = [("u", after(0)), ("image", after(1))];
    guard.arm(0, &state).unwrap();
    guard.store.saved.ghosts[0][1].values.fill(7.0);
    guard.store.saved.carried[0].values[[9]] = 7.0;
    guard.restore(&mut state).unwrap();
    assert_eq!(state, [("u", after(0)), ("image", after(1))]);
}

#[test]
fn saved_state_beyond_repair_is_reported_lost_and_never_restored() {
    for (when, fault, saved_at, reached) in [(1, 0.0, 0, 4), (15, 1.0, 10, 20)] {
        let (outcome, u) = run(when, IN_TWO_BLOCKS, fault);
        let is_lost = matches!(outcome, Err(Error::SavedStateLost { step }) if step == saved_at);
        assert!(is_lost, "step {when}: {outcome:?}");
        assert_eq!(u[7], after(reached)[7]);
    }
}
