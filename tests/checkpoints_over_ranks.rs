//! Checkpoints of ranks and replicas, which are threads here.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use recovery::Report;
use recovery::checkpoint::{Array, Checkpoints, Due, Error, Identity, Place};
use redundancy::{Communicator, Layout};
use tempfile::tempdir;

const ROWS: usize = 12;

fn on<R: Send>(
    [ranks, replicas]: [usize; 2],
    folder: &Path,
    program: impl Fn(&Communicator, Checkpoints) -> R + Sync,
) -> Vec<R> {
    Communicator::on_threads(&Layout::new(ranks, replicas).unwrap(), |world| {
        let checkpoints = Checkpoints::open(folder, Identity::default(), Some(world.ranks()));
        program(&world, checkpoints.unwrap())
    })
}

fn rows(world: &Communicator) -> Range<usize> {
    ROWS * world.rank() / world.size()..ROWS * (world.rank() + 1) / world.size()
}

fn values(world: &Communicator, step: u64) -> Vec<u64> {
    rows(world).flat_map(|row| [0, 1].map(|column| 100 * step + 2 * row as u64 + column)).collect()
}

fn save(
    world: &Communicator,
    checkpoints: &mut Checkpoints,
    steps: u64,
    values: &[u64],
) -> Result<(), Error> {
    let array = Array::new("u", Place::of(&[rows(world), 0..2]), values);
    checkpoints.save(&Report { steps, ..Report::default() }, &(), &[array], || true)
}

/// Saves steps 1 and 2.
fn fill(job: [usize; 2], folder: &Path) {
    on(job, folder, |world, mut checkpoints| {
        for step in [1, 2] {
            save(world, &mut checkpoints, step, &values(world, step)).unwrap();
        }
    });
}

/// The step from which each process resumes, with the right values.
fn resumed_steps(job: [usize; 2], folder: &Path) -> Vec<u64> {
    on(job, folder, |world, mut checkpoints| {
        let (place, mut found) = (Place::of(&[rows(world), 0..2]), values(world, 0));
        let resumed = checkpoints.resume(9, |saved| saved.fetch("u", &place, &mut found));
        let step = resumed.unwrap().report.unwrap().steps;
        assert_eq!(found, values(world, step));
        step
    })
}

#[test]
fn any_number_of_ranks_and_replicas_resumes() {
    let folder = tempdir().unwrap();
    fill([3, 2], folder.path());
    for job in [[1, 1], [2, 3], [5, 1]] {
        assert_eq!(resumed_steps(job, folder.path()), vec![2; job[0] * job[1]]);
    }
}

#[test]
fn damage_to_one_part_sends_all_ranks_to_the_older_checkpoint() {
    let folder = tempdir().unwrap();
    fill([3, 1], folder.path());
    fs::write(folder.path().join("stencilguard-000002.part2"), [0; 64]).unwrap();
    assert_eq!(resumed_steps([3, 2], folder.path()), [1; 6]);
}

#[test]
fn checkpoint_that_cannot_be_written_fails_on_all_processes() {
    let folder = tempdir().unwrap();
    let outcomes = on([3, 2], folder.path(), |world, mut checkpoints| {
        save(world, &mut checkpoints, 1, &values(world, 1)).unwrap();
        let take_folder_away = || {
            if (world.rank(), world.replica()) == (0, 0) {
                fs::rename(folder.path(), folder.path().with_extension("moved")).unwrap();
            }
            true
        };
        let values = values(world, 2);
        let array = Array::new("u", Place::of(&[rows(world), 0..2]), &values);
        checkpoints.save(&Report::default(), &(), &[array], take_folder_away)
    });
    fs::rename(folder.path().with_extension("moved"), folder.path()).unwrap();
    assert!(matches!(outcomes[0], Err(Error::File(_))), "{outcomes:?}");
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
    assert_eq!(resumed_steps([3, 1], folder.path()), [1; 3]);
}

#[test]
fn flip_in_one_replica_is_never_saved() {
    for (replicas, struck, step) in [(2, 0, 2), (2, 1, 2), (3, 0, 2), (3, 1, 3)] {
        let folder = tempdir().unwrap();
        fill([2, replicas], folder.path());
        let outcomes = on([2, replicas], folder.path(), |world, mut checkpoints| {
            let mut values = values(world, 3);
            values[5] ^= u64::from((world.rank(), world.replica()) == (1, struck));
            let outcome = save(world, &mut checkpoints, 3, &values);
            world.ranks().take_mismatches(&(0..3));
            outcome
        });
        let expected = if step == 3 { Ok(()) } else { Err(Error::Changed) };
        assert!(outcomes.iter().all(|outcome| *outcome == expected), "{outcomes:?}");
        assert_eq!(resumed_steps([1, 1], folder.path()), [step]);
    }
}

#[test]
fn signal_or_clock_of_one_rank_counts_for_all() {
    let folder = tempdir().unwrap();
    let dues = on([3, 2], folder.path(), |world, checkpoints| {
        let is_odd_one = world.rank() == 1;
        let interval = if is_odd_one { Duration::ZERO } else { Duration::MAX };
        [(Duration::MAX, false), (interval, false), (Duration::MAX, is_odd_one)]
            .map(|(interval, must_stop)| checkpoints.due(interval, must_stop))
    });
    assert_eq!(dues, [[Due::No, Due::Yes, Due::Stop]; 6]);
}
