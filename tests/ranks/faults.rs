//! Runs with a fault in a state or in a message.

use rand::prelude::*;
use stencilguard::Evidence;
use stencilguard::stencils::Problem;

use crate::problems::{HEAT, SHOT, problem};
use crate::trial::{Fault, Harm, Level, Outcome, Trial, expected};

/// Two ranks that are cut between rows 15 and 16, with halos of four rows.
fn halves(heat: &Problem, replicas: usize) -> Trial<'_> {
    let trial = Trial { window: Some(4), ..Trial::new(heat, 2, replicas) };
    assert_eq!(trial.partition().own(0).ranges(), [0..16, 0..1, 0..12]);
    trial
}

fn evidence(outcome: &Outcome) -> Vec<Evidence> {
    outcome.report.detections.iter().map(|found| found.evidence).collect()
}

#[test]
fn change_of_the_guaranteed_size_is_caught_in_every_row_and_step_around_a_cut() {
    let heat = problem(HEAT);
    let (mut trial, clean) = (halves(&heat, 1), expected(&heat));
    trial.request.tripwire = false;
    // The scale is at most 3. What a window leaves of a change is at least a tenth of it.
    let amount = 10.0 * 3.0 * trial.run().guarantee.unwrap().relative_size();
    for (rank, rows) in [(0, 11..20), (1, 12..21)] {
        for (row, step) in rows.flat_map(|row| (5..=8).map(move |step| (row, step))) {
            let fault = Fault::new(rank, step, Harm::Add { cell: vec![row, 5], amount });
            let Outcome { values, report, .. } = trial.with(fault.clone()).run();
            assert!(values == clean && report.rollbacks == 1, "{fault:?}: {report:?}");
            let found = &report.detections[0];
            assert_eq!((found.rank, &found.window), (Some(rank), &(4..8)));
            assert!(found.region[0].start <= row + 3 && row <= found.region[0].end + 2, "{found}");
        }
    }
}

#[test]
fn without_protection_faults_in_halos_and_messages_spoil_the_result() {
    let heat = problem(HEAT);
    let trial = Trial { level: Level::Off, ..halves(&heat, 1) };
    let flip = |row| Harm::Flip { array: 0, cell: vec![row, 5], bit: 50 };
    for harm in [flip(15), flip(16), Harm::Halo { bit: 64 * 40 + 50 }] {
        let outcome = trial.with(Fault::new(0, 5, harm)).run();
        assert!(outcome.values != expected(&heat) && outcome.report.detections.is_empty());
    }
}

#[test]
fn lowest_bit_of_a_halo_is_caught_on_its_way_without_replicas() {
    let heat = problem(HEAT);
    for (level, bit) in [(Level::Data, 64 * 9), (Level::Addresses, 64 * 30), (Level::Data, 3)] {
        let trial = Trial { level, ..halves(&heat, 1) };
        let outcome = trial.with(Fault::new(0, 6, Harm::Halo { bit })).run();
        assert!(outcome.values == expected(&heat));
        assert_eq!((evidence(&outcome), outcome.report.rollbacks), (vec![Evidence::Digest], 1));
        assert_eq!(outcome.report.detections[0].region, [12..16, 0..12]);
    }
}

#[test]
fn wrong_address_on_one_rank_rolls_all_back() {
    let heat = problem(HEAT);
    let trial = Trial { level: Level::Addresses, ..halves(&heat, 1) };
    let outcome = trial.with(Fault::new(1, 6, Harm::WrongAddress { cell: vec![16, 3] })).run();
    assert!(outcome.values == expected(&heat));
    assert_eq!((evidence(&outcome), outcome.report.rollbacks), (vec![Evidence::Address], 1));
}

/// A flip in any array or in a halo, on any process.
fn any_fault(trial: &Trial<'_>, bits: std::ops::Range<u32>, rng: &mut impl Rng) -> Fault {
    let (stencil, layout) = (trial.problem.stencil(), &trial.layout);
    let rank = rng.random_range(0..layout.ranks());
    let held = trial.partition().subdomain(rank).held;
    let cell = held.global(held.shape().lengths().map(|length| rng.random_range(0..length)));
    let harm = match rng.random_range(0..=stencil.state().len() + stencil.data.len()) {
        0 if layout.ranks() > 1 => Harm::Halo { bit: rng.random() },
        array => Harm::Flip {
            array: array.saturating_sub(1),
            cell: held.shape().project(&cell),
            bit: rng.random_range(bits),
        },
    };
    let step = rng.random_range(1..=trial.problem.steps());
    Fault { replica: rng.random_range(0..layout.replicas(rank)), ..Fault::new(rank, step, harm) }
}

/// Returns the outcomes in which a fault was noticed. The others were lost in rounding or in a halo.
fn assert_all_end_clean(replicas: usize, trials: usize) -> Vec<(Fault, Outcome)> {
    let (problems, mut rng) = ([HEAT, SHOT].map(problem), StdRng::seed_from_u64(replicas as u64));
    let clean = problems.each_ref().map(expected);
    let mut noticed = Vec::new();
    for number in 0..trials {
        let level = [Level::Data, Level::Addresses, Level::Addresses][number % 3];
        let trial = Trial::new(&problems[number % 2], rng.random_range(1..=4), replicas);
        let fault = any_fault(&trial, 0..64, &mut rng);
        let outcome = Trial { level, ..trial.with(fault.clone()) }.run();
        assert!(outcome.values == clean[number % 2], "{level:?}, {fault:?}: {:?}", outcome.report);
        assert_eq!(outcome.report.unrepaired(), None);
        if !outcome.report.detections.is_empty() {
            noticed.push((fault, outcome));
        }
    }
    println!("{} of {trials} faults were noticed", noticed.len());
    assert!(noticed.len() > trials * 2 / 3, "{} of {trials}", noticed.len());
    noticed
}

#[test]
fn two_replicas_repair_any_flip_by_rolling_back() {
    for (fault, outcome) in assert_all_end_clean(2, 150) {
        assert_eq!(outcome.report.rollbacks, 1, "{fault:?}: {:?}", outcome.report);
    }
}

#[test]
fn three_replicas_outvote_any_flip_and_name_the_process() {
    for (fault, Outcome { report, .. }) in assert_all_end_clean(3, 150) {
        let named: Vec<_> =
            report.detections.iter().map(|found| (found.rank, found.replica)).collect();
        assert_eq!(named, [(Some(fault.rank), Some(fault.replica))], "{fault:?}: {report:?}");
        assert_eq!(report.rollbacks, 0, "{fault:?}");
    }
}

#[test]
fn outvoted_replica_can_outvote_the_next() {
    let shot = problem(SHOT);
    let fault = |replica| {
        let harm = Harm::Add { cell: vec![11, 9], amount: 1e9 };
        Fault { replica, ..Fault::new(0, 1 + 4 * replica as u64, harm) }
    };
    for level in [Level::Data, Level::Addresses] {
        let faults = [0, 1, 2].map(fault).into();
        let outcome = Trial { level, faults, window: Some(3), ..Trial::new(&shot, 2, 3) }.run();
        assert!(outcome.values == expected(&shot));
        let outvoted = outcome.report.detections.iter().map(|found| found.replica.unwrap());
        assert_eq!((Vec::from_iter(outvoted), outcome.report.rollbacks), (vec![0, 1, 2], 0));
    }
}

#[test]
fn fault_that_comes_back_stops_all_ranks_at_the_last_good_window() {
    let shot = problem(SHOT);
    // The smaller ones are only suspect, and lead to a replay that one rank makes alone.
    for (replicas, amount) in [(1, 1e-10), (1, 1e-8), (1, 1.0), (2, 1e-8), (2, 1e300)] {
        let harm = Harm::Add { cell: vec![11, 9], amount };
        let fault = Fault { repeats: true, replica: replicas - 1, ..Fault::new(0, 6, harm) };
        let trial = Trial { window: Some(4), ..Trial::new(&shot, 2, replicas) };
        let Outcome { values, report, .. } = trial.with(fault).run();
        assert!(values.is_empty() && report.unrepaired().is_some(), "{amount}: {report:?}");
        assert!((1..6).contains(&report.steps));
    }
}

#[test]
fn part_of_the_result_that_is_damaged_on_its_way_is_sent_again() {
    let heat = problem(HEAT);
    for replicas in 1..=3 {
        let outcome =
            halves(&heat, replicas).with(Fault::new(1, 12, Harm::Result { bit: 640 })).run();
        assert!(outcome.values == expected(&heat));
        assert!(outcome.report.unrepaired().is_none() && !evidence(&outcome).is_empty());
    }
}

#[test]
fn result_on_which_two_replicas_differ_is_withheld_and_three_settle_it() {
    let heat = problem(HEAT);
    for (rank, row) in [(0, 3), (1, 30)] {
        let fault = Fault::new(rank, 12, Harm::Late { cell: vec![row, 3] });
        let [two, three] = [2, 3].map(|replicas| halves(&heat, replicas).with(fault.clone()).run());
        assert!(two.values.is_empty() && two.report.unrepaired().is_some());
        assert!(three.values == expected(&heat) && three.report.unrepaired().is_none());
    }
}
