//! Point probes, their holes, and the binade groups. The tripwire is off throughout.

use std::ops::ControlFlow;

use crate::plate::{advance, after, faulty, heat, rough};
use fpdetect::{Builder, Error, Guard, LookaheadTable, ProbeKind};
use itertools::iproduct;
use ndarray::{Array2, s};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use stencils::Precision;

const SHAPE: [usize; 2] = [48, 48];
const LOOKAHEAD: u64 = 16;
const BITS: i32 = 20;
/// Just above 2⁻ᵇ × the scale of [`rough`].
const FAULT: f64 = 2.1 / (1 << BITS) as f64;

fn builder(kind: ProbeKind, shape: [usize; 2]) -> Builder<'static, f64> {
    Guard::builder(&heat(), shape).probes(kind).lookahead(LOOKAHEAD).tripwire(false)
}

fn points(coverage: f64, overlap: bool) -> Guard<'static, f64> {
    let builder = builder(ProbeKind::Point, SHAPE).bits(BITS).coverage(coverage).overlap(overlap);
    let mut guard = builder.window_ends_every(2 * LOOKAHEAD).build().unwrap();
    // Or else the self-check would take the first fault, in steps that it then undoes.
    guard.self_check(&mut rough(SHAPE), 0..1, |u, steps| advance(u, steps)).unwrap();
    guard
}

/// Whether the first window catches `fault`. More would follow, so no sums check this one.
fn catches(
    guard: &mut Guard<'_, f64>,
    mut u: Array2<f64>,
    step: u64,
    fault: impl FnOnce(&mut Array2<f64>),
) -> bool {
    let report =
        guard.run_with(&mut u, 0..10_000, faulty(step, fault), |_, _| ControlFlow::Break(()));
    report.unwrap().rollbacks == 1
}

fn cell_steps(guard: &Guard<'_, f64>) -> Vec<(u64, [usize; 2])> {
    let all = iproduct!(1..=guard.plan().window(), 0..SHAPE[0], 0..SHAPE[1]);
    all.map(|(step, y, x)| (step, [y, x])).collect()
}

#[test]
fn injections_confirm_the_certified_cells_and_the_holes() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for overlap in [false, true] {
        let mut guard = points(0.6, overlap);
        let mut places = cell_steps(&guard);
        places.shuffle(rng);
        let bits: Vec<_> =
            places.iter().map(|(step, cell)| guard.plan().certified_bits(*step, cell)).collect();
        let covered = bits.iter().filter(|&&bits| bits >= Some(BITS)).count() as f64;
        assert!((covered / places.len() as f64 - guard.guarantee().coverage).abs() < 1e-9);
        let (mut certified, mut holes) = (0, 0);
        for ((step, cell), bits) in places.into_iter().zip(bits).take(1000) {
            let size = bits.map_or(FAULT, |bits| 2.1 * f64::from(-bits).exp2());
            // Downwards, since a raised value may break the bound on growth even in a hole.
            let caught = catches(&mut guard, rough(SHAPE), step, |u| u[cell] -= size);
            assert_eq!(caught, bits.is_some(), "{cell:?} after step {step}, {bits:?} bits");
            *if caught { &mut certified } else { &mut holes } += 1;
        }
        println!("overlap {overlap}: {certified} certified, {holes} holes");
        assert!(certified >= 600 && holes >= 20, "{certified}, {holes}");
    }
}

#[test]
fn overlapping_windows_cover_holes_that_the_same_probes_leave_end_to_end() {
    let spacing = |guard: &Guard<'_, f64>| guard.plan().lattices()[0].spacing.clone();
    let mut plain = points(0.6, false);
    let mut stacked = (12..19)
        .map(|twentieths| points(f64::from(twentieths) / 20.0, true))
        .find(|stacked| spacing(stacked) == spacing(&plain))
        .expect("a plan with the same spacing");
    let [before, now] = [&plain, &stacked].map(|guard| guard.guarantee().coverage);
    println!("{:?} apart: coverage {before} end to end, {now} overlapping", spacing(&plain));
    assert!(now > before + 0.05, "{before}, {now}");
    let is_mended = |(step, cell): &(u64, [usize; 2])| {
        plain.plan().certified_bits(*step, cell).is_none()
            && stacked.plan().certified_bits(*step, cell) >= Some(BITS)
    };
    let (step, cell) = cell_steps(&plain).into_iter().rfind(is_mended).expect("a covered hole");
    assert!(!catches(&mut plain, rough(SHAPE), step, |u| u[cell] -= FAULT));
    assert!(catches(&mut stacked, rough(SHAPE), step, |u| u[cell] -= FAULT));
}

#[test]
fn cells_on_every_wall_are_certified_and_checked() {
    let (mut guard, last) = (points(0.6, false), SHAPE[0] - 1);
    for (axis, wall) in iproduct!(0..2, [0, last]) {
        let is_covered = |(step, cell): &(u64, [usize; 2])| {
            cell[axis] == wall && guard.plan().certified_bits(*step, cell) >= Some(BITS)
        };
        let (step, cell) = cell_steps(&guard).into_iter().rfind(is_covered).expect("a wall cell");
        assert!(catches(&mut guard, rough(SHAPE), step, |u| u[cell] -= FAULT), "{cell:?}");
    }
}

#[test]
fn last_step_of_a_run_has_no_holes() {
    let mut guard = points(0.6, false);
    for (steps, cell) in iproduct!([2 * LOOKAHEAD, LOOKAHEAD + 5], [[0, 0], [47, 20], [24, 24]]) {
        assert_eq!(guard.plan().certified_bits(LOOKAHEAD, &cell), None);
        let mut u = rough(SHAPE);
        let report = guard.run(&mut u, steps, faulty(steps, |u| u[cell] -= FAULT)).unwrap();
        assert_eq!((report.rollbacks, u), (1, after(rough(SHAPE), steps)), "{cell:?}");
    }
}

#[test]
fn points_beside_sums_catch_a_change_that_keeps_every_sum() {
    let [mut sums, mut both] =
        [ProbeKind::Summed, ProbeKind::Both].map(|kind| builder(kind, SHAPE).build().unwrap());
    let [summed, points] = &both.plan().lattices()[..] else { panic!("two lattices") };
    let [y, x] = [0, 1].map(|axis| points.cells[axis][points.cells[axis].len() / 2].start);
    let neighbour = if (x + 1) % summed.spacing[1] == 0 { x - 1 } else { x + 1 };
    let swap = |u: &mut Array2<f64>| u.swap([y, x], [y, neighbour]);
    assert!(!catches(&mut sums, rough(SHAPE), LOOKAHEAD, swap));
    assert!(catches(&mut both, rough(SHAPE), LOOKAHEAD, swap));
}

#[test]
fn essential_width_grows_with_the_binade_difference() {
    let table = LookaheadTable::new(&heat(), 128, Precision::F64).unwrap();
    let widths = [0, 16, 32, 48, 64].map(|binades| table.essential_width(binades)[0]);
    println!("{widths:?}");
    assert!(widths.is_sorted_by(|a, b| a < b) && widths[4] < 128, "{widths:?}");
    assert_eq!(table.coefficients(32).shape(), [2 * widths[2] + 1; 2]);
}

#[test]
fn coefficients_predict_the_iterated_value_to_the_shared_bits() {
    let (steps, middle) = (64, 70);
    let table = LookaheadTable::new(&heat(), steps, Precision::F64).unwrap();
    let error = |u: &Array2<f64>, binades| {
        let width = table.essential_width(binades)[0];
        let inputs = u.slice(s![middle - width..=middle + width, middle - width..=middle + width]);
        let predicted = (&table.coefficients(binades) * &inputs).sum();
        (predicted - after(u.clone(), steps)[[middle, middle]]).abs()
    };
    let loud_beyond = |width: usize, binades: u32| {
        let mut u = rough([2 * middle + 1; 2]);
        u.slice_mut(s![.., middle + width + 1..]).mapv_inplace(|v| v * f64::from(binades).exp2());
        u
    };
    let allowed = |binades| 2.0 * f64::from(-table.shared_bits(binades)).exp2();
    for (binades, width) in
        iproduct!([0, 8, 20, 40], [table.near_width()[1], table.essential_width(0)[1]])
    {
        assert!(error(&loud_beyond(width, binades), binades) < allowed(binades), "{binades}");
    }
    // The table for data of one size leaves out too much of those.
    let u = loud_beyond(table.essential_width(0)[1], 40);
    assert!(error(&u, 0) > allowed(0) && error(&u, 40) < allowed(0));
}

#[test]
fn fault_in_the_quiet_part_is_caught_far_below_the_threshold_of_the_loud_part() {
    let shape = [24, 512];
    let mut field = rough(shape);
    field.slice_mut(s![.., 256..]).mapv_inplace(|value| value * 60.0_f64.exp2());
    for (kind, bits) in [(ProbeKind::Point, BITS), (ProbeKind::Summed, 34)] {
        let mut guard = builder(kind, shape).bits(bits).overlap(false).build().unwrap();
        let [quiet, loud] = [100, 400].map(|x| {
            let is_caught = |&binade: &i32| {
                catches(&mut guard, field.clone(), 6, |u| u[[12, x]] -= f64::from(binade).exp2())
            };
            (-60..60).find(is_caught).expect("a fault as large as the values is caught")
        });
        println!(
            "{kind:?} {:?}: caught from 2^{quiet} and 2^{loud}",
            guard.plan().lattices()[0].spacing
        );
        assert!(loud - quiet >= 55, "{kind:?}: {quiet}, {loud}");
    }
}

#[test]
fn refusal_names_a_guarantee_that_is_then_granted() {
    // On the larger grid no points that can be afforded cover every cell.
    let wishes = [(60, 1.0), (48, 0.9)];
    let kinds = [ProbeKind::Summed, ProbeKind::Point, ProbeKind::Both];
    for (kind, (bits, coverage), shape) in iproduct!(kinds, wishes, [SHAPE, [2000, 2000]]) {
        let ask = |bits, coverage| builder(kind, shape).bits(bits).coverage(coverage).build();
        let Err(Error::Unattainable { best_bits, best_coverage, .. }) = ask(bits, coverage) else {
            panic!("{kind:?} gives {bits} bits");
        };
        let granted =
            ask(best_bits, best_coverage).unwrap_or_else(|error| panic!("{kind:?}: {error}"));
        assert!(
            granted.guarantee().bits >= best_bits && granted.guarantee().coverage >= best_coverage
        );
    }
}
