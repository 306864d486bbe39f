//! A guard of the library whose log cannot be written.

use ndarray::Array1;
use stencilguard::{Error, Guard, Stencil, Verdict};

const CELL_COUNT: usize = 8;

fn build_guard(log_path: &str) -> Result<Guard<'static, f64>, Error> {
    let stencil = Stencil::parse("0.5*u").unwrap();
    Guard::builder(&stencil, CELL_COUNT).lookahead(1).log(log_path).build()
}

fn compute_expected_state(step: i32) -> Array1<f64> {
    Array1::from_elem(CELL_COUNT, 0.5_f64.powi(step))
}

#[test]
fn run_completes_before_it_reports_a_log_write_error() {
    let mut state = compute_expected_state(0);
    let mut fault_step = Some(20);
    let result = build_guard("/dev/full").unwrap().run(&mut state, 30, |state, steps| {
        for step in steps {
            *state *= 0.5;
            if fault_step.take_if(|fault_step| *fault_step == step).is_some() {
                state[3] *= 1.5;
            }
        }
    });
    assert_eq!(state, compute_expected_state(30));
    assert!(result.unwrap_err().to_string().contains("/dev/full"));
}

#[test]
fn check_returns_its_verdict_despite_a_log_write_error() {
    let mut guard = build_guard("/dev/full").unwrap();
    guard.arm(0, compute_expected_state(0)).unwrap();
    assert_eq!(guard.check(1, compute_expected_state(1)).unwrap(), Verdict::Clean);
    let mut state = compute_expected_state(2);
    state[3] *= 1.5;
    assert!(matches!(guard.check(2, &state), Ok(Verdict::Corrupt(_))));
}

#[test]
fn error_from_opening_the_log_names_its_path() {
    let error = build_guard("/dev/null/faults.jsonl").unwrap_err();
    assert!(error.to_string().contains("/dev/null/faults.jsonl"), "{error}");
}
