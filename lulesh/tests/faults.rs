//! Faults between kernels, which the guard does not see coming.

use lulesh::{Error, Field, Guard, Kernel, Lifetime, Pause, Run, Sedov, Values};
use ndarray::ArrayViewMut1;
use rand::prelude::*;
use recovery::{Evidence, Recovery};

/// Two windows, several blocks and slabs, and a last batch that is not full.
const SEDOV: Sedov = Sedov { size: 7, max_cycles: 54, regions: 11, balance: 1, cost: 1 };

fn flip(values: Values<'_>, index: usize, bit: u32) {
    match values {
        Values::Reals(mut values) => {
            values[index] = f64::from_bits(values[index].to_bits() ^ 1 << bit)
        }
        Values::Words(words) => words[index] ^= 1 << bit,
    }
}

/// Goes on from `start`, and lets `fault` strike each time that a kernel of a cycle ends.
fn with_fault(
    start: &Run,
    (cycle, after): (u64, Kernel),
    mut fault: impl FnMut(Pause<'_>),
) -> Result<Run, Error> {
    let mut run = start.clone();
    while !run.is_over() {
        run.advance(&Recovery::default(), |pause| {
            if (pause.cycle, pause.after) == (cycle, after) {
                fault(pause);
            }
        })?;
    }
    Ok(run)
}

fn once(fault: impl FnOnce(Pause<'_>)) -> impl FnMut(Pause<'_>) {
    let mut fault = Some(fault);
    move |pause| {
        if let Some(fault) = fault.take() {
            fault(pause);
        }
    }
}

/// A run after its first window, and at its end.
fn clean(guard: Guard) -> (Run, Run) {
    let mut start = Run::new(SEDOV, guard).unwrap();
    start.advance(&Recovery::default(), |_| {}).unwrap();
    let mut end = start.clone();
    end.finish().unwrap();
    (start, end)
}

fn named<'a>(pause: Pause<'a>, name: &str) -> Values<'a> {
    let field = pause.domain.field(name).unwrap();
    pause.domain.values_mut(field)
}

fn on_one_thread(work: impl FnOnce() + Send) {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(work);
}

#[test]
fn every_bit_of_every_live_array_is_repaired_at_every_boundary() {
    on_one_thread(|| {
        let ((start, end), mut rng) = (clean(Guard::Standard), StdRng::seed_from_u64(5));
        let is_live = |(field, after): &(Field, Kernel)| {
            field.lifetime() != Lifetime::Scratch || field.last_live_after() == *after
        };
        for (field, after) in
            itertools::iproduct!(start.domain().fields().collect::<Vec<_>>(), Kernel::ALL)
                .filter(is_live)
        {
            for bit in 0..field.bits() {
                let cycle = rng.random_range(51..=54);
                let index = rng.random_range(0..start.domain().count(field));
                let fault = once(|pause| flip(pause.domain.values_mut(field), index, bit));
                let case =
                    format!("{}[{index}], bit {bit}, after {after:?} of cycle {cycle}", field.name);
                let run = with_fault(&start, (cycle, after), fault).expect(&case);
                assert_eq!(
                    (run.report().rollbacks, run.report().unrepaired()),
                    (1, None),
                    "{case}"
                );
                assert!(run.domain().goes_on_like(end.domain()), "{case}");
            }
        }
    });
}

#[test]
fn without_the_guard_a_flip_silently_spoils_the_result() {
    let (start, end) = clean(Guard::Off);
    let fault = once(|pause| flip(named(pause, "e"), 0, 50));
    let run = with_fault(&start, (52, Kernel::Motion), fault).unwrap();
    assert_eq!(run.report().detections, []);
    assert!((run.domain().origin_energy() / end.domain().origin_energy() - 1.0).abs() > 0.01);
}

#[test]
fn damaged_saved_state_is_mended_before_it_is_used() {
    for guard in [Guard::Standard, Guard::Duplicate] {
        let (start, end) = clean(guard);
        let fault = once(|mut pause| {
            flip(pause.saved_mut(pause.domain.field("xd").unwrap()).unwrap(), 9, 55);
            // Only `duplicate` reads the saved state without a rollback.
            if guard == Guard::Standard {
                flip(named(pause, "p"), 3, 1);
            }
        });
        let run = with_fault(&start, (52, Kernel::Forces), fault).unwrap();
        assert_eq!((run.report().rollbacks, run.report().unrepaired()), (1, None));
        assert!(run.domain().goes_on_like(end.domain()));
    }
}

#[test]
fn changes_that_cancel_in_a_plain_sum_are_repaired() {
    let (start, end) = clean(Guard::Standard);
    let changes: [fn(ArrayViewMut1<'_, f64>); 3] = [
        |mut values| [1, 10].into_iter().for_each(|index| values[index] *= -1.0),
        |mut values| values.swap(1, 10),
        |mut values| {
            values[1] = f64::from_bits(values[1].to_bits().wrapping_add(1 << 20));
            values[10] = f64::from_bits(values[10].to_bits().wrapping_sub(1 << 20));
        },
    ];
    for (name, change) in itertools::iproduct!(["e", "xd", "fx", "vdov", "delv_xi"], changes) {
        let kernel = start.domain().field(name).unwrap().last_live_after();
        let fault = once(|pause| match named(pause, name) {
            Values::Reals(values) => change(values),
            Values::Words(_) => unreachable!(),
        });
        let run = with_fault(&start, (52, kernel), fault).unwrap();
        let evidence = run.report().detections.first().map(|found| found.evidence);
        assert_eq!(evidence, Some(Evidence::Digest), "{name}");
        assert!(run.domain().goes_on_like(end.domain()), "{name}");
    }
}

#[test]
fn fault_that_comes_back_stops_the_run_at_the_last_verified_state() {
    let (start, _) = clean(Guard::Standard);
    let fault = |pause: Pause<'_>| flip(named(pause, "z"), 300, 20);
    let run = with_fault(&start, (53, Kernel::Kinematics), fault).unwrap();
    let found = run.report().unrepaired().unwrap();
    assert!(found.field == "nodes" && found.region[0].contains(&300), "{found}");
    assert!(run.domain().goes_on_like(start.domain()));
}

#[test]
fn runaway_viscosity_is_reported_with_its_cycle_and_element() {
    let fault = |pause: Pause<'_>| {
        let Values::Reals(mut values) = named(pause, "q") else { unreachable!() };
        values[290] = 2e12;
    };
    let error = with_fault(&clean(Guard::Off).0, (53, Kernel::Kinematics), fault).unwrap_err();
    assert_eq!(error.to_string(), "cycle 53, element 290: runaway viscosity (2.000e12)");
}
