//! LULESH over ranks and replicas, with each process on a thread.

use stencilguard::Evidence;
use stencilguard::campaign::{Campaign, Outcome, Results, Victim, on_lulesh_ranks};
use stencilguard::lulesh::{Error, Guard, Kernel, Pause, Run, Sedov, Values};
use stencilguard::recovery::Recovery;
use stencilguard::redundancy::{Communicator, Layout};

fn sedov(size: usize, max_cycles: u64) -> Sedov {
    Sedov { size, max_cycles, ..Sedov::default() }
}

/// How each process ends, if `fault` is shown every pause of every one.
fn job(
    (ranks, replicas, threads): (usize, usize, usize),
    (sedov, guard): (Sedov, Guard),
    fault: impl Fn(&Communicator, Pause<'_>) + Sync,
) -> Vec<Result<Run, Error>> {
    Communicator::on_threads(&Layout::new(ranks, replicas).unwrap(), |world| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let mut run = Run::over(sedov, guard, Some(world.ranks()), replicas > 1)?;
            let recovery = Recovery { ranks: Some(world.ranks()), ..Recovery::default() };
            while !run.is_over() {
                run.advance(&recovery, |pause| fault(&world, pause))?;
            }
            Ok(run)
        })
    })
}

fn clean(shape: (usize, usize, usize), sedov: Sedov, guard: Guard) -> Vec<Run> {
    let runs =
        Vec::from_iter(job(shape, (sedov, guard), |_, _| {}).into_iter().map(Result::unwrap));
    assert!(runs.iter().all(|run| run.report().detections.is_empty()), "{shape:?}, {sedov:?}");
    runs
}

/// Changes an array of one process, the first time that a kernel of a cycle ends.
fn once(
    process: (usize, usize),
    (cycle, after): (u64, Kernel),
    name: &str,
    change: impl Fn(&mut stencilguard::ndarray::ArrayViewMut1<'_, f64>) + Sync,
) -> impl Fn(&Communicator, Pause<'_>) + Sync {
    let once = std::sync::Once::new();
    move |world, pause| {
        if ((world.rank(), world.replica()), pause.cycle, pause.after) == (process, cycle, after) {
            let field = pause.domain.field(name).unwrap();
            let Values::Reals(mut values) = pause.domain.values_mut(field) else {
                panic!("{name}")
            };
            once.call_once(|| change(&mut values));
        }
    }
}

fn assert_same(runs: &[Result<Run, Error>], clean: &[Run]) {
    for (run, clean) in runs.iter().zip(clean.iter().cycle()) {
        assert!(run.as_ref().unwrap().domain().goes_on_like(clean.domain()));
    }
}

/// From LLNL's LULESH 2.0 on 8 ranks, and for 27 from its one rank of size 15.
#[test]
fn cycles_and_energies_are_the_references() {
    for (ranks, size, cycles, energy) in [
        (8, 5, 231, 2.720_531_168_470_344_3e4),
        (8, 10, 575, 9.668_855_981_577_835e4),
        (27, 5, 400, 5.702_893_793_328_396e4),
    ] {
        let runs = clean((ranks, 1, 1), Sedov { size, ..Sedov::default() }, Guard::Standard);
        assert!(runs.iter().all(|run| run.domain().clock().cycle == cycles), "{ranks} of {size}");
        let error = (runs[0].domain().origin_energy() / energy - 1.0).abs();
        assert!(error < 1e-12, "{ranks} of {size}: {error:e}");
    }
}

#[test]
fn all_copies_of_a_node_keep_the_same_bits() {
    let (size, mut nodes) = (2, std::collections::HashMap::new());
    for run in clean((27, 1, 1), sedov(size, 60), Guard::Standard) {
        let (domain, place) =
            (run.domain(), |n: usize, len: usize| [n % len, n / len % len, n / len / len]);
        for node in 0..domain.sedov().nodes() {
            let (own, part) = (place(node, size + 1), place(domain.rank(), 3));
            let values =
                [domain.positions(), domain.velocities()].map(|all| all.row(node).to_vec());
            let whole = [0, 1, 2].map(|axis| own[axis] + size * part[axis]);
            assert_eq!(*nodes.entry(whole).or_insert_with(|| values.clone()), values);
        }
    }
    assert!(nodes[&[2, 2, 2]][1][0] > 0.0, "the blast has reached a node of eight ranks");
}

#[test]
fn threads_guards_and_replicas_change_no_bit() {
    // The smallest part, and one with several slabs.
    for sedov in [sedov(1, 20), sedov(13, 6)] {
        let expected = clean((8, 1, 1), sedov, Guard::Off);
        for (shape, guard) in [((8, 1, 3), Guard::Duplicate), ((8, 2, 1), Guard::Data)] {
            let runs = clean(shape, sedov, guard).into_iter().map(Ok);
            assert_same(&Vec::from_iter(runs), &expected);
        }
    }
}

#[test]
fn cycle_takes_two_messages_across_each_face_and_one_reduction() {
    let messages = |cycles| -> u64 {
        let count = |world: Communicator| {
            let run = Run::over(sedov(2, cycles), Guard::Standard, Some(world.ranks()), false);
            run.unwrap().finish().unwrap();
            world.counts().messages
        };
        Communicator::on_threads(&Layout::new(8, 1).unwrap(), count).into_iter().sum()
    };
    // The reduction goes up a tree and down again, and its root votes.
    assert_eq!(messages(4) - messages(3), 8 * 3 * 2 + 2 * 7 + 1);
}

#[test]
fn ranks_that_make_no_cube_are_all_refused() {
    for run in job((12, 2, 1), (sedov(2, 1), Guard::Off), |_, _| {}) {
        assert_eq!(
            run.unwrap_err().to_string(),
            "12 ranks do not make a cube\nhelp: start 8 or 27"
        );
    }
}

#[test]
fn flip_in_a_ghost_takes_all_ranks_back() {
    let problem = (sedov(3, 20), Guard::Standard);
    let flip = once((5, 0), (9, Kernel::Kinematics), "delv_zeta", |rates| {
        let ghost = rates.last_mut().unwrap();
        *ghost = f64::from_bits(ghost.to_bits() ^ 1);
    });
    let runs = job((8, 1, 1), problem, flip);
    assert_same(&runs, &clean((8, 1, 1), problem.0, problem.1));
    for report in runs.iter().flatten().map(Run::report) {
        let found = &report.detections[0];
        assert_eq!((report.rollbacks, found.rank, found.window.end), (1, Some(5), 9));
    }
}

#[test]
fn breakdown_on_one_rank_is_the_error_of_all() {
    let runaway = once((7, 0), (5, Kernel::Kinematics), "q", |q| q[26] = 2e12);
    for run in job((8, 1, 1), (sedov(3, 20), Guard::Off), runaway) {
        let message = "cycle 5, element 215: runaway viscosity (2.000e12)";
        assert_eq!(run.unwrap_err().to_string(), message);
    }
}

#[test]
fn two_replicas_roll_back_and_three_adopt_after_a_change_that_reaches_no_message() {
    for (ranks, guard) in [(1, Guard::Off), (8, Guard::Off), (8, Guard::Duplicate)] {
        let expected = clean((ranks, 1, 1), sedov(3, 10), guard);
        for (replicas, rollbacks, outvoted) in [(2, 1, None), (3, 0, Some(0))] {
            // After the last kernel, so that no message differs.
            let swap = once((0, 0), (10, Kernel::Material), "e", |e| e.swap(0, 1));
            let runs = job((ranks, replicas, 1), (sedov(3, 10), guard), swap);
            assert_same(&runs, &expected);
            let report = runs[0].as_ref().unwrap().report();
            assert_eq!(report.rollbacks, rollbacks);
            let found = &report.detections[0];
            assert!(found.replica == outvoted || rollbacks == 1, "{found}");
            assert!(found.evidence == Evidence::Replica || guard == Guard::Duplicate, "{found}");
        }
    }
}

fn campaign(trials: u64, replicas: usize, guard: Guard, victim: Victim) -> Results {
    let layout = Layout::new(8, replicas).unwrap();
    Campaign::new(trials, 2)
        .run(&on_lulesh_ranks(sedov(2, 12), guard, layout, victim).unwrap())
        .unwrap()
}

#[test]
fn random_flips_are_silent_only_without_replicas_or_a_guard() {
    for victim in [Victim::Memory, Victim::Message] {
        // About a fifth of the flips in messages are silent.
        assert!(campaign(100, 1, Guard::Off, victim).count(Outcome::Silent) > 5);
        for (replicas, guard) in [(1, Guard::Standard), (2, Guard::Off), (3, Guard::Off)] {
            let results = campaign(40, replicas, guard, victim);
            assert!(results.count(Outcome::Detected) > 25);
            for trial in results.trials.values().filter(|trial| trial.outcome != Outcome::Masked) {
                let case = format!("{replicas} under {guard}: {trial:?}");
                assert_eq!(trial.outcome, Outcome::Detected, "{case}");
                // Two replicas cannot repair a flip in the last verdict.
                let may_stay = replicas == 2 && trial.note.as_deref() == Some("rollbacks: 0");
                assert!(trial.repaired == Some(true) || may_stay, "{case}");
            }
        }
    }
}
