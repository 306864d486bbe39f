//! `arm`, `check` and `restore` around a wave, where most faults are only suspect at first.

use std::ops::Range;

use fpdetect::{Error, Guard};
use inject::Word;
use ndarray::Array1;
use recovery::Verdict;
use stencils::{Real, Stencil};

const CELL_COUNT: usize = 200;
const LOOKAHEAD: u64 = 50;
const STEP_COUNT: u64 = 150;

type Wave<T> = [(&'static str, Array1<T>); 2];

fn build_guard<T: Real>() -> Guard<'static, T> {
    let stencil = Stencil::parse("2*u - prev.u + 0.75*(u[-1] + u[1] - 2*u)").unwrap();
    Guard::builder(&stencil, CELL_COUNT).lookahead(LOOKAHEAD).build().unwrap()
}

fn create_wave<T: Real>() -> Wave<T> {
    let phase = |index| std::f64::consts::PI * (index + 1) as f64 / (CELL_COUNT + 1) as f64;
    let u = Array1::from_shape_fn(CELL_COUNT, |index| T::nearest(50.0 * phase(index).sin()));
    [("u", u.clone()), ("prev.u", u)]
}

/// Returns a loop that applies `fault` to one cell after step `fault_step`, `fault_count` times.
fn create_loop<T: Real>(
    fault_step: u64,
    mut fault_count: u32,
    fault: impl Fn(T) -> T,
) -> impl FnMut(&mut Wave<T>, Range<u64>) {
    move |[(_, u), (_, previous)], steps| {
        for step in steps {
            let read = |index: usize| u.get(index).copied().unwrap_or(T::zero());
            for (index, value) in previous.iter_mut().enumerate() {
                let doubled = u[index] + u[index];
                let laplacian = read(index.wrapping_sub(1)) + read(index + 1) - doubled;
                *value = doubled - *value + T::nearest(0.75) * laplacian;
            }
            std::mem::swap(u, previous);
            if step + 1 == fault_step && fault_count > 0 {
                fault_count -= 1;
                u[100] = fault(u[100]);
            }
        }
    }
}

fn compute_clean_wave<T: Real>(step_count: u64) -> Wave<T> {
    let mut wave = create_wave();
    create_loop(0, 0, |value| value)(&mut wave, 0..step_count);
    wave
}

/// Runs all steps, and restores after each verdict that `should_restore` accepts.
fn run_with_checks<T: Real>(
    guard: &mut Guard<'_, T>,
    mut advance: impl FnMut(&mut Wave<T>, Range<u64>),
    should_restore: impl Fn(&Verdict) -> bool,
) -> Result<Wave<T>, Error> {
    let (mut wave, mut step) = (create_wave(), 0);
    guard.arm(0, &wave)?;
    for _ in 0..100 {
        advance(&mut wave, step..step + LOOKAHEAD);
        step += LOOKAHEAD;
        if should_restore(&guard.check(step, &wave)?) {
            step = guard.restore(&mut wave)?;
        }
        if step == STEP_COUNT {
            return Ok(wave);
        }
    }
    panic!("the guard keeps requesting step {step}");
}

fn is_failed(verdict: &Verdict) -> bool {
    *verdict != Verdict::Clean
}

fn is_corrupt(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Corrupt(_))
}

fn assert_every_flip_ends_as_in_run<T: Real>() {
    let (guard, clean) = (build_guard::<T>(), compute_clean_wave(STEP_COUNT));
    let mut repaired_count = 0;
    for (fault_step, bit) in itertools::iproduct!([30, 75, 140], 0..T::WIDTH) {
        let create_faulty_loop = || create_loop(fault_step, 1, move |value: T| value.flipped(bit));
        let mut expected = create_wave();
        guard.fork().run(&mut expected, STEP_COUNT, create_faulty_loop()).unwrap();
        let actual = run_with_checks(&mut guard.fork(), create_faulty_loop(), is_failed);
        assert!(actual.unwrap() == expected, "bit {bit} after step {fault_step}");
        repaired_count += u32::from(expected == clean);
    }
    assert!(repaired_count > 3 * T::WIDTH / 2, "{repaired_count} flips were repaired");
}

#[test]
fn loop_that_restores_after_each_failed_check_repairs_every_flip_that_run_repairs() {
    assert_every_flip_ends_as_in_run::<f32>();
    assert_every_flip_ends_as_in_run::<f64>();
}

#[test]
fn loop_that_restores_only_when_corrupt_repairs_large_faults() {
    for (fault_step, change) in itertools::iproduct!([75, 140], [1e-2, 1e6, 1e20]) {
        let advance = create_loop(fault_step, 1, |value: f64| value + change);
        let wave = run_with_checks(&mut build_guard(), advance, is_corrupt);
        assert!(wave.unwrap() == compute_clean_wave(STEP_COUNT), "{change} in step {fault_step}");
    }
}

#[test]
fn suspect_state_never_replaces_the_verified_state() {
    let (mut guard, mut wave) = (build_guard(), create_wave());
    let mut advance = create_loop(75, 1, |value: f32| value + 1.0);
    guard.arm(0, &wave).unwrap();
    let verdicts = [50, 100, 130].map(|step| {
        advance(&mut wave, (step - 1) / LOOKAHEAD * LOOKAHEAD..step);
        guard.check(step, &wave).unwrap()
    });
    assert!(matches!(verdicts, [Verdict::Clean, Verdict::Suspect(_), Verdict::Suspect(_)]));
    assert!(matches!(guard.finish(), Err(Error::OpenSuspicion(_))));
    assert_eq!(guard.restore(&mut wave).unwrap(), 50);
    assert!(wave == compute_clean_wave(50) && guard.finish().is_ok());
}

#[test]
fn arming_again_does_not_hide_a_suspicion_from_the_next_finish() {
    let (mut guard, mut wave) = (build_guard(), create_wave());
    guard.arm(0, &wave).unwrap();
    create_loop(25, 1, |value: f32| value + 1.0)(&mut wave, 0..50);
    assert!(matches!(guard.check(50, &wave).unwrap(), Verdict::Suspect(_)));
    guard.arm(50, &wave).unwrap();
    guard.arm(0, create_wave()).unwrap();
    assert!(matches!(guard.finish(), Err(Error::OpenSuspicion(_))));
    assert!(guard.finish().is_ok());
}

/// Growth by more than 63 times within a window is suspect, and no fault.
#[test]
fn suspicion_without_a_fault_ends_as_a_success_whether_or_not_the_loop_repeats_steps() {
    let stencil = Stencil::parse("1.25*u + 0.01*(u[1] - u[-1])").unwrap();
    let advance = |u: &mut Array1<f64>| {
        for _ in 0..20 {
            let read = |index: usize| u.get(index).copied().unwrap_or(0.0);
            *u = Array1::from_shape_fn(64, |i| {
                1.25 * u[i] + 0.01 * (read(i + 1) - read(i.wrapping_sub(1)))
            });
        }
    };
    for repeats_steps in [false, true] {
        let mut guard = Guard::builder(&stencil, 64).lookahead(20).build().unwrap();
        let mut u = Array1::linspace(1.0, 2.0, 64);
        guard.arm(0, &u).unwrap();
        for step in [20, 40] {
            advance(&mut u);
            assert!(matches!(guard.check(step, &u).unwrap(), Verdict::Suspect(_)));
            if repeats_steps {
                assert_eq!(guard.restore(&mut u).unwrap(), step - 20);
                advance(&mut u);
                assert_eq!(guard.check(step, &u).unwrap(), Verdict::Clean);
            }
        }
        assert!(guard.finish().is_ok() && guard.take_repairs().is_empty());
    }
}

#[test]
fn fault_that_recurs_in_every_replay_ends_in_an_error() {
    let advance = create_loop(75, u32::MAX, |value: f64| value + 1e-2);
    let outcome = run_with_checks(&mut build_guard(), advance, is_failed);
    let Err(error @ Error::Unrepaired(_)) = outcome else { panic!("{outcome:?}") };
    assert!(error.to_string().contains("identical bits"), "{error}");
}

#[test]
fn mismatch_that_repeats_bit_for_bit_is_not_blamed_on_hardware() {
    let advance = create_loop(75, u32::MAX, |value: f64| value + 1e-2);
    let message =
        build_guard().run(&mut create_wave(), STEP_COUNT, advance).unwrap_err().to_string();
    assert!(message.contains("identical bits") && !message.contains("hardware"), "{message}");
}
