//! The guard around a user's own loop.

use std::fmt::Debug;
use std::ops::{ControlFlow, Range};

use crate::plate::{UPDATE, advance, after, faulty, heat, rough, step_at_rate};
use fpdetect::{Builder, Error, Guard, ProbeKind};
use ndarray::{Array1, Array2, ArrayRef2, ShapeBuilder, s};
use recovery::Verdict;
use stencils::{Boundary, Stencil};

const SHAPE: [usize; 2] = [40, 53];
const CELL: [usize; 2] = [17, 30];

fn builder<'a>(stencil: &Stencil) -> Builder<'a, f64> {
    Guard::builder(stencil, SHAPE).lookahead(10)
}

fn guard<'a>() -> Guard<'a, f64> {
    builder(&heat()).build().unwrap()
}

fn nudge(u: &mut Array2<f64>) {
    u[CELL] += 1e-4;
}

#[track_caller]
fn assert_misuse<V: Debug>(outcome: Result<V, Error>, words: &str) {
    assert!(matches!(&outcome, Err(Error::Usage(text)) if text.contains(words)), "{outcome:?}");
}

#[test]
fn run_repairs_a_fault_in_any_step_and_says_where() {
    for step in 5..=25 {
        let mut u = rough(SHAPE);
        let report = guard().run(&mut u, 25, faulty(step, nudge)).unwrap();
        let [found] = &report.detections[..] else { panic!("step {step}: {report:?}") };
        assert!(found.repaired && found.window.contains(&(step - 1)) && found.field == "u");
        assert!(found.region[0].contains(&CELL[0]) && found.region[1].contains(&CELL[1]));
        assert_eq!((report.steps, report.windows, u), (25, 3, after(rough(SHAPE), 25)));
    }
}

#[test]
fn fault_during_the_self_check_is_not_blamed_on_the_loop() {
    let mut u = rough(SHAPE);
    guard().run(&mut u, 25, faulty(1, nudge)).unwrap();
    assert_eq!(u, after(rough(SHAPE), 25));
}

#[test]
fn two_calls_catch_a_fault_in_windows_of_any_length() {
    let (mut guard, mut u, mut advance) = (guard(), rough(SHAPE), faulty(12, nudge));
    let (mut step, mut corrupt) = (0, Vec::new());
    guard.arm(0, u.view()).unwrap();
    for length in [10, 1, 3, 3, 7, 10] {
        advance(&mut u, step..step + length);
        step += length;
        if let Verdict::Corrupt(found) = guard.check(step, u.view()).unwrap() {
            corrupt.push((found.window.start, found.window.end));
            step = guard.restore(&mut u).unwrap();
        }
    }
    assert_eq!((corrupt, step, u), (vec![(11, 14)], 31, after(rough(SHAPE), 31)));
}

#[test]
fn change_between_windows_is_a_fault_unless_the_guard_is_armed_again() {
    for arms_again in [false, true] {
        let (mut guard, mut u) = (guard(), after(rough(SHAPE), 10));
        guard.arm(0, rough(SHAPE)).unwrap();
        assert_eq!(guard.check(10, &u).unwrap(), Verdict::Clean);
        nudge(&mut u);
        if arms_again {
            guard.arm(10, &u).unwrap();
        }
        assert_eq!(guard.check(20, after(u, 10)).unwrap() == Verdict::Clean, arms_again);
    }
}

/// Arrays, and the steps between their cells, that hold the grid in different layouts.
fn layouts() -> [(Array2<f64>, [isize; 2]); 4] {
    let [rows, columns] = SHAPE;
    [
        (Array2::zeros(SHAPE), [1, 1]),
        (Array2::zeros(SHAPE.f()), [1, 1]),
        (Array2::zeros([2 * rows, 3 * columns]), [2, 3]),
        (Array2::zeros(SHAPE), [-1, -1]),
    ]
}

#[test]
fn each_check_may_get_another_buffer_of_another_layout() {
    let (mut guard, mut u) = (guard(), rough(SHAPE));
    guard.arm(0, &u).unwrap();
    for (window, (mut buffer, [down, across])) in (1..).zip(layouts()) {
        let mut view = buffer.slice_mut(s![..;down, ..;across]);
        u = after(u, 10);
        view.assign(&u);
        view[CELL] += 1e-4;
        assert!(matches!(guard.check(10 * window, &view).unwrap(), Verdict::Corrupt(_)));
        guard.restore(&mut view).unwrap();
        advance(&mut view, 0..10);
        assert_eq!(guard.check(10 * window, &view).unwrap(), Verdict::Clean);
        assert_eq!(view, u);
    }
}

#[test]
fn stencil_from_taps_guards_a_loop_that_swaps_its_buffers() {
    let stencil = Stencil::from_taps([([-2], 0.125), ([0], 0.5), ([1], 0.375)]).unwrap();
    let mut guard =
        Guard::builder(&stencil.with_boundary(Boundary::Periodic), 101).build().unwrap();
    let [clean, repaired] = [None, Some(1e-5)].map(|mut fault| {
        let (mut u, mut next) = (Array1::linspace(0.0, 1.0, 101), Array1::zeros(101));
        let rollbacks = u64::from(fault.is_some());
        let report = guard.run(&mut u, 41, |u: &mut Array1<f64>, steps| {
            for step in steps {
                (0..101).for_each(|i| {
                    next[i] = 0.125 * u[(i + 99) % 101] + 0.5 * u[i] + 0.375 * u[(i + 1) % 101]
                });
                std::mem::swap(u, &mut next);
                u[0] += fault.take_if(|_| step == 20).unwrap_or(0.0);
            }
        });
        assert_eq!(report.unwrap().rollbacks, rollbacks);
        u
    });
    assert_eq!(clean, repaired);
}

#[test]
fn self_check_leaves_a_loop_that_swaps_two_buffers_in_the_one_that_it_expects() {
    for length in [1, 2, 3, 4, 5, 20] {
        let (mut u, mut next) = (rough(SHAPE), rough(SHAPE));
        let buffers = [u.as_ptr(), next.as_ptr()];
        let report = guard().run(&mut u, length, |u: &mut Array2<f64>, steps| {
            for _ in steps {
                next.assign(u);
                step_at_rate(&mut next, 0.2);
                std::mem::swap(u, &mut next);
            }
        });
        assert_eq!(report.unwrap().replays, 0);
        assert_eq!(u.as_ptr(), buffers[length as usize % 2], "{length} steps");
        assert_eq!(u, after(rough(SHAPE), length));
    }
}

fn heated() -> Stencil {
    Stencil::parse(&format!("{UPDATE} + 0.01*f")).unwrap().with_boundary(Boundary::Fixed)
}

fn advance_heated(u: &mut ArrayRef2<f64>, f: &Array2<f64>, steps: Range<u64>) {
    let inside = s![1..SHAPE[0] - 1, 1..SHAPE[1] - 1];
    for _ in steps {
        step_at_rate(u, 0.2);
        u.slice_mut(inside).scaled_add(0.01, &f.slice(inside));
    }
}

#[test]
fn source_may_change_between_windows_if_the_guard_is_told() {
    let (first, second) = (rough(SHAPE), -3.0 * rough(SHAPE));
    for is_told in [false, true] {
        let (mut guard, mut u) =
            (builder(&heated()).data("f", first.view()).build().unwrap(), rough(SHAPE));
        guard.arm(0, &u).unwrap();
        advance_heated(&mut u, &first, 0..10);
        assert_eq!(guard.check(10, &u).unwrap(), Verdict::Clean);
        if is_told {
            guard.set_source("f", second.view()).unwrap();
        }
        advance_heated(&mut u, &second, 10..20);
        assert_eq!(guard.check(20, &u).unwrap() == Verdict::Clean, is_told);
    }
}

#[test]
fn replay_does_not_add_twice_to_an_array_that_rolls_back() {
    let [clean, repaired] = [None, Some(15)].map(|fault| {
        let mut state = [("u", rough(SHAPE)), ("total", Array2::zeros([1, 2]))];
        let mut advance = faulty(fault.unwrap_or(0), nudge);
        let mut guard = builder(&heat()).roll_back("total").build().unwrap();
        let report = guard.run(&mut state, 30, |[(_, u), (_, total)], steps| {
            for step in steps {
                advance(u, step..step + 1);
                *total += &ndarray::arr2(&[[1.0, u[CELL]]]);
            }
        });
        assert_eq!(report.unwrap().rollbacks, u64::from(fault.is_some()));
        state
    });
    assert_eq!(repaired[1].1[[0, 0]], 30.0);
    assert_eq!(clean, repaired);
}

/// The steps at which the hook is called, in a run with a fault, until it stops that at `stop`.
fn verified_steps(mut guard: Guard<'_, f64>, steps: Range<u64>, stop: u64) -> Vec<u64> {
    let (mut u, mut seen) = (rough(SHAPE), Vec::new());
    let report = guard.run_with(&mut u, steps.clone(), faulty(15, nudge), |u, step| {
        assert_eq!(u, after(rough(SHAPE), step - steps.start));
        seen.push(step);
        if step == stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let report = report.unwrap();
    assert_eq!((report.rollbacks, Some(&report.steps)), (1, seen.last()));
    assert_eq!(u, after(rough(SHAPE), report.steps - steps.start));
    seen
}

#[test]
fn hook_sees_each_verified_window_once_and_can_stop_the_run() {
    assert_eq!(verified_steps(guard(), 0..35, 0), [10, 20, 30, 35]);
    assert_eq!(verified_steps(guard(), 0..35, 20), [10, 20]);
}

#[test]
fn windows_end_at_each_multiple_that_is_asked_for() {
    let guard = builder(&heat()).window_ends_every(14).build().unwrap();
    assert_eq!(verified_steps(guard, 3..45, 0), [13, 14, 24, 28, 38, 42, 45]);
}

#[test]
fn weights_rounded_to_nine_digits_need_a_tolerance_that_costs_bits() {
    let stencil =
        Stencil::parse(&UPDATE.replace("0.2", "1/7")).unwrap().with_boundary(Boundary::Fixed);
    let rounded =
        |u: &mut Array2<f64>, steps: Range<u64>| steps.for_each(|_| step_at_rate(u, 0.142857143));
    let mut strict = builder(&stencil).build().unwrap();
    let mut tolerant = builder(&stencil).tolerance(5e-9).build().unwrap();
    assert!(matches!(strict.run(&mut rough(SHAPE), 50, rounded), Err(Error::WrongKernel(_))));
    assert_eq!(tolerant.run(&mut rough(SHAPE), 50, rounded).unwrap().detections, []);
    assert!(tolerant.guarantee().bits < strict.guarantee().bits);
}

#[test]
fn wrong_loop_is_no_soft_error_in_either_form() {
    let wrong = |u: &mut Array2<f64>, steps: Range<u64>| steps.for_each(|_| step_at_rate(u, 0.21));
    let (mut u, log) = (rough(SHAPE), tempfile::NamedTempFile::new().unwrap());
    let mut guard = builder(&heat()).log(log.path()).build().unwrap();
    assert!(matches!(guard.run(&mut u, 30, wrong), Err(Error::WrongKernel(_))));
    assert_eq!(u, rough(SHAPE));
    assert!(matches!(guard.self_check(&mut u, 0..30, wrong), Err(Error::WrongKernel(_))));
    guard.arm(0, &u).unwrap();
    wrong(&mut u, 0..10);
    assert!(matches!(guard.check(10, &u), Err(Error::WrongKernel(_))));
    assert_eq!(std::fs::read_to_string(log.path()).unwrap(), "");
}

#[test]
fn fault_that_returns_stops_the_run_at_the_last_verified_state() {
    let mut u = rough(SHAPE);
    let outcome = guard().run(&mut u, 50, |u, steps| faulty(25, nudge)(u, steps));
    let Err(Error::Unrepaired(report)) = outcome else { panic!("{outcome:?}") };
    assert_eq!((report.steps, &report.unrepaired().unwrap().window), (20, &(20..30)));
    assert_eq!(u, after(rough(SHAPE), 20));
}

#[test]
fn log_gains_a_line_for_each_detection() {
    let log = tempfile::NamedTempFile::new().unwrap();
    for step in [15, 25] {
        let mut guard = builder(&heat()).log(log.path()).build().unwrap();
        guard.run(&mut rough(SHAPE), 30, faulty(step, nudge)).unwrap();
    }
    let text = std::fs::read_to_string(log.path()).unwrap();
    assert_eq!(text.lines().count(), 2);
    for (line, window) in text.lines().zip([r#""window":[10,20]"#, r#""window":[20,30]"#]) {
        assert!(line.contains(window) && line.contains(r#""repaired":true"#), "{line}");
    }
}

#[test]
fn call_out_of_order_says_what_to_do() {
    let (mut guard, mut u) = (guard(), rough(SHAPE));
    assert_misuse(guard.check(10, &u), "call `arm`");
    assert_misuse(guard.restore(&mut u), "call `arm`");
    guard.arm(5, &u).unwrap();
    assert_misuse(guard.check(5, &u), "6 to 15, not 5");
    assert_misuse(guard.check(16, &u), "6 to 15, not 16");
    assert_eq!(guard.check(15, after(u.clone(), 10)).unwrap(), Verdict::Clean);
    let mut overlapping = builder(&heat()).probes(ProbeKind::Point).overlap(true).build().unwrap();
    assert_misuse(overlapping.arm(0, &u), "overlap(false)");
}

#[test]
fn wrong_argument_is_named() {
    let (u, small) = (rough(SHAPE), rough([4, 5]));
    assert_misuse(guard().arm(0, &small), "`u` has shape [4, 5]");
    assert_misuse(guard().arm(0, [("v", u.view())]), "`v`");
    assert_misuse(guard().arm(0, &u * f64::NAN), "`u` holds an infinity or a NaN");
    assert_misuse(guard().set_source("f", u.view()), "`f`");
    assert_misuse(builder(&heated()).build(), "`f`");
    assert_misuse(builder(&heated()).data("f", small.view()).build(), "`f` has shape [4, 5]");
    assert_misuse(builder(&heat()).data("g", u.view()).build(), "`g`");
    assert_misuse(builder(&heat()).roll_back("total").build().unwrap().arm(0, &u), "`total`");
    assert_misuse(builder(&heat()).lookahead(0).build(), "lookahead is 0");
    assert_misuse(builder(&heat()).coverage(1.5).build(), "coverage is 1.5");
    assert_misuse(builder(&heat()).tolerance(-1.0).build(), "tolerance is -1");
    assert_misuse(Guard::<f64>::builder(&heat(), 40).build(), "2 offsets");
    assert_misuse(Guard::<f64>::builder(&heat(), [0, 4]).build(), "[0, 4]");
}

#[test]
fn growth_to_overflow_is_unstable_and_no_soft_error() {
    let mut guard = builder(&Stencil::from_taps([([0, 0], 3.0)]).unwrap()).build().unwrap();
    let mut u = rough(SHAPE);
    let outcome = guard.run(&mut u, 1000, |u, steps| steps.for_each(|_| *u *= 3.0));
    assert!(matches!(outcome, Err(Error::Unstable { .. })), "{outcome:?}");
    assert!(u.iter().any(|value| value.abs() > 3.0_f64.powi(500)));
    assert!(u.iter().all(|value| value.is_finite()));
}
