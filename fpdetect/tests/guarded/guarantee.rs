//! The guarantee, word for word, on random problems. The tripwire is off unless a test says so.

use crate::support::loops::Style;
use crate::support::problems::Case;
use crate::support::trials::{Fault, Outcome, Trial, same_bits};
use fpdetect::{Error, ProbeKind, Request};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use stencils::{Input, Real};

#[derive(Debug, Default)]
struct Tally {
    windows: u64,
    caught: usize,
    /// Faults that lasted, under plans whose holes are only counted, and how many fell in those.
    missed: usize,
    expected_in_holes: f64,
}

impl Tally {
    fn plus(self, other: Self) -> Self {
        Self {
            windows: self.windows + other.windows,
            caught: self.caught + other.caught,
            missed: self.missed + other.missed,
            expected_in_holes: self.expected_in_holes + other.expected_in_holes,
        }
    }
}

type Generator<T> = fn(&mut ChaCha8Rng) -> Case<T>;

/// Runs `test` on random problems, steppers and requests, and adds up what it returns.
fn for_random_trials<T: Real>(
    generate: Generator<T>,
    probes: ProbeKind,
    cases: u64,
    test: impl Fn(&mut Trial<'_, T>, &mut ChaCha8Rng, &str) -> Tally + Sync,
) -> Tally {
    let one = |seed| {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let case = generate(rng);
        let style = rng.random_bool(0.5).then(|| Style::from_bits(rng.random()));
        let lookahead = [1, 2, 3, 5, 8, 13].choose(rng).copied().filter(|_| rng.random_bool(0.8));
        let coverage = (probes == ProbeKind::Point).then_some(0.5);
        let overlap = (probes == ProbeKind::Point && case.is_diffusion && rng.random_bool(0.5))
            .then_some(true);
        let request =
            Request { lookahead, probes, coverage, overlap, tripwire: false, ..Request::default() };
        let mut trial = Trial::new(&case, style, request);
        // More bits than come by default force the planner to cut the grid into many probes.
        let more = match trial.plan() {
            Ok(plan) => plan.guarantee().bits + rng.random_range(0..8),
            // A pure shift passes between any points that can be afforded.
            Err(Error::Unattainable { .. }) if probes != ProbeKind::Summed => {
                return Tally::default();
            }
            Err(error) => panic!("{error}\n{}", case.text),
        };
        let greedy =
            Trial { request: Request { bits: Some(more), ..trial.request.clone() }, ..trial };
        if greedy.plan().is_ok() {
            trial = greedy;
        }
        let label = format!(
            "seed {seed}, {style:?}, {:?}\n{}\n{:?}",
            trial.request, case.text, case.stencil.fields[0].boundaries
        );
        test(&mut trial, rng, &label)
    };
    (0..cases).into_par_iter().map(one).reduce(Tally::default, Tally::plus)
}

fn raises_no_alarm<T: Real>(trial: &mut Trial<'_, T>, rng: &mut ChaCha8Rng, label: &str) -> Tally {
    trial.request.tripwire = rng.random();
    let report = trial.run(None).report;
    assert_eq!((report.steps, &report.detections[..]), (trial.case.steps, &[][..]), "{label}");
    Tally { windows: report.windows, ..Tally::default() }
}

/// Injects faults above the guaranteed size.
fn keeps_its_word<T: Real>(trial: &mut Trial<'_, T>, rng: &mut ChaCha8Rng, label: &str) -> Tally {
    let (clean, plan) = (trial.run(None), trial.plan().unwrap());
    let mut tally = Tally::default();
    for round in 0..6 {
        let window = rng.random_range(0..clean.states.len());
        let (start, end) = (
            window.checked_sub(1).map_or(0, |before| clean.states[before].0),
            clean.states[window].0,
        );
        let first = if window == 0 { 0 } else { start + 1 };
        let step = [first, end, rng.random_range(first..=end)][round % 3];
        let cell = trial
            .case
            .shape
            .lengths()
            .map(|n| *[0, n - 1, rng.random_range(0..n)].choose(rng).unwrap());
        // Where the plan does not say which cells are holes, all are equally likely.
        let cell = if plan.has_map() {
            cell
        } else {
            trial.case.shape.lengths().map(|n| rng.random_range(0..n))
        };
        let array = rng.random_range(0..trial.case.state.len());
        let certified =
            plan.certified_bits((step - start).max(1), &trial.case.shape.project(&cell));
        let is_full = end - start == plan.window() && end < trial.case.steps;
        let is_hole = is_full
            && clean.guarantee.coverage < 1.0
            && (step == 0 || certified < Some(clean.guarantee.bits));
        if plan.has_map() && is_hole {
            continue;
        }
        let sizes = guaranteed_sizes(trial, &clean, window);
        // Adding to a stored value rounds, so the smallest fault is asked for a little too large.
        let factor =
            *[1.1, -1.1, 1.1, -3.0, 1e6, -1e30, f64::INFINITY, f64::NAN].choose(rng).unwrap();
        let fault = Fault { step, array, cell, change: factor * sizes[array] };
        tally.expected_in_holes +=
            if plan.has_map() { 0.0 } else { 1.0 - clean.guarantee.coverage };
        let faulty = trial.run(Some(fault));
        let label = format!("{fault:?}, {}, {label}", clean.guarantee);
        if let [found] = &faulty.report.detections[..] {
            assert!(found.repaired && found.window == (start..end), "{found}: {label}");
            assert!(
                same_bits(&faulty.states.last().unwrap().1, &clean.states.last().unwrap().1),
                "{label}"
            );
            tally.caught += 1;
            continue;
        }
        assert_eq!(faulty.report.detections, [], "{label}");
        let mut is_missed = false;
        for ((faulty, clean), size) in
            faulty.states[window].1.iter().zip(&clean.states[window].1).zip(sizes)
        {
            let has_faded =
                faulty.iter().zip(clean.iter()).all(|(a, b)| (a.widen() - b.widen()).abs() < size);
            assert!(has_faded || !plan.has_map(), "neither caught nor faded: {label}");
            is_missed |= !has_faded;
        }
        tally.missed += usize::from(is_missed);
    }
    tally
}

/// 2⁻ᵇ × scale for each array, in one window of a clean run.
fn guaranteed_sizes<T: Real>(trial: &Trial<'_, T>, clean: &Outcome<T>, window: usize) -> Vec<f64> {
    let (start, mut state) = match window.checked_sub(1) {
        Some(before) => clean.states[before].clone(),
        None => (0, trial.case.state.clone()),
    };
    let scales = Style::from_bits(0).advance(trial.case, &mut state, start..clean.states[window].0);
    // A field that reads another shares in its scale, by the largest weight with which it does.
    let coupled = |field: usize| {
        let reads = trial.case.stencil.fields[field].terms.iter().flat_map(|term| {
            let coefficient = term.coefficient.map_or(1.0, |array| trial.case.data[array].peak());
            term.taps.iter().map(move |tap| (tap.input, coefficient * tap.weight.abs()))
        });
        let share = |(input, weight): (Input, f64)| match input {
            Input::Current(other) | Input::Next(other) if other != field => weight * scales[other],
            _ => 0.0,
        };
        reads.map(share).fold(scales[field], f64::max)
    };
    let size = |level: Input| {
        let (Input::Current(field) | Input::Previous(field)) = level else { unreachable!() };
        clean.guarantee.relative_size() * coupled(field).max(clean.guarantee.floor)
    };
    trial.case.stencil.state().into_iter().map(size).collect()
}

#[test]
fn clean_diffusions_raise_no_alarm() {
    let double =
        for_random_trials::<f64>(Case::diffusion, ProbeKind::Summed, 1000, raises_no_alarm);
    let single = for_random_trials::<f32>(Case::diffusion, ProbeKind::Summed, 300, raises_no_alarm);
    assert!(double.windows > 3500 && single.windows > 1000, "{double:?} {single:?}");
}

#[test]
fn fault_in_a_diffusion_above_the_guaranteed_size_is_repaired_or_has_faded() {
    let double = for_random_trials::<f64>(Case::diffusion, ProbeKind::Summed, 500, keeps_its_word);
    let single = for_random_trials::<f32>(Case::diffusion, ProbeKind::Summed, 100, keeps_its_word);
    assert!(double.caught > 2000 && single.caught > 400, "{double:?} {single:?}");
}

#[test]
fn clean_waves_media_and_coupled_fields_raise_no_alarm() {
    let double = for_random_trials::<f64>(Case::general, ProbeKind::Summed, 400, raises_no_alarm);
    let single = for_random_trials::<f32>(Case::general, ProbeKind::Summed, 150, raises_no_alarm);
    assert!(double.windows > 1500 && single.windows > 500, "{double:?} {single:?}");
}

#[test]
fn fault_in_waves_media_and_coupled_fields_is_repaired_on_the_covered_share() {
    let double = for_random_trials::<f64>(Case::general, ProbeKind::Summed, 200, keeps_its_word);
    let single = for_random_trials::<f32>(Case::general, ProbeKind::Summed, 60, keeps_its_word);
    assert!(double.caught > 900 && single.caught > 250, "{double:?} {single:?}");
    let both = double.plus(single);
    assert!(both.missed as f64 <= both.expected_in_holes, "{both:?}");
}

#[test]
fn point_probes_raise_no_alarm() {
    let points = for_random_trials::<f64>(Case::diffusion, ProbeKind::Point, 100, raises_no_alarm);
    let both = for_random_trials::<f64>(Case::diffusion, ProbeKind::Both, 40, raises_no_alarm);
    let general = for_random_trials::<f64>(Case::general, ProbeKind::Point, 12, raises_no_alarm);
    assert!(
        points.windows > 300 && both.windows > 100 && general.windows > 20,
        "{points:?} {both:?} {general:?}"
    );
}

#[test]
fn fault_in_a_cell_that_point_probes_certify_is_repaired() {
    let tally = for_random_trials::<f64>(Case::diffusion, ProbeKind::Point, 80, keeps_its_word);
    assert!(tally.caught > 250, "{tally:?}");
}
