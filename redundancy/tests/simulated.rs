//! The protocol under seeded schedules and faults. `SEEDS=10000` runs a campaign.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use recovery::Vote;
use redundancy::supervision::Event;
use redundancy::{Communicator, Error, Fault, Flip, Layout, Outcome, Simulator};

const RANKS: usize = 3;
const ROUNDS: u64 = 4;

fn seeds() -> impl Iterator<Item = (u64, StdRng)> {
    let count = std::env::var("SEEDS").map_or(150, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, StdRng::seed_from_u64(seed)))
}

fn mix(a: u64, b: u64) -> u64 {
    (a ^ b.rotate_left(29)).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(7)
}

/// Halos, collectives and a split. Every bit of every message reaches the result.
fn steady(world: &Communicator) -> Result<u64, Error> {
    let (rank, size) = (world.rank(), world.size());
    let half = world.split(rank as u64 % 2, -(rank as i64))?;
    let mut state = [rank as u64 + 1];
    for round in 0..ROUNDS {
        let halo = world.start_receive((rank + size - 1) % size, 7);
        world.send((rank + 1) % size, 7, &[mix(state[0], round); 9]);
        let parts: Vec<_> = (0..size as u64).map(|to| [mix(state[0], to)]).collect();
        let heard = [
            halo.wait()?.values,
            world.all_reduce(&state, mix)?,
            half.all_gather(&state)?,
            world.all_to_all(&parts.iter().map(|part| &part[..]).collect::<Vec<_>>())?.concat(),
        ];
        state[0] = heard.concat().into_iter().fold(state[0], mix);
    }
    world.compare(&mut state)?;
    Ok(state[0])
}

/// Wildcards, tests and a private coin, each of which steers what is sent next. Returns the path that
/// it took, and a sum that is right only if every message came once.
fn racy(world: &Communicator) -> Result<(u64, u64), Error> {
    let (mut path, mut sum) = (0, 0);
    for round in 0..ROUNDS {
        let any: Vec<_> =
            (0..world.size()).map(|_| world.start_receive(None, round as i32)).collect();
        let behind = world.start_receive(0, round as i32);
        path = mix(path, world.decide(rand::random::<u64>));
        // Rank 0 sends more than the wildcards can take, so that one is left for `behind`.
        let copies = if world.rank() == 0 { RANKS + 1 } else { 1 };
        for to in (0..RANKS).cycle().take(copies * RANKS) {
            world.send(to, round as i32, &[path, world.rank() as u64 + 1]);
        }
        for receive in any {
            path = mix(path, receive.test().into());
            let message = receive.wait::<u64>()?;
            assert_eq!(message.values[1], message.source as u64 + 1);
            (path, sum) = (mix(path, message.values[0]), sum + message.values[1]);
        }
        sum += behind.wait::<u64>()?.values[1];
        for _ in 1..RANKS {
            sum += world.start_receive(None, round as i32).wait::<u64>()?.values[1];
        }
    }
    Ok((path, sum))
}

fn job(replicas: usize, seed: u64) -> Simulator {
    let mut job = Simulator { seed, ..Simulator::new(Layout::new(RANKS, replicas).unwrap()) };
    job.settings.deadline = Duration::from_secs(4);
    job.settings.all_to_all = seed % 5 == 4;
    job
}

fn clean() -> Vec<u64> {
    Communicator::on_threads(&Layout::new(RANKS, 1).unwrap(), |world| steady(&world).unwrap())
}

fn mismatches<R>(outcome: &Outcome<R>) -> Vec<(usize, Option<usize>)> {
    let found = outcome.events.iter().filter_map(|(_, event)| match *event {
        Event::Mismatch { rank, outvoted } => Some((rank, outvoted)),
        _ => None,
    });
    found.collect()
}

/// Runs both programs, requires right results and no alarm, and returns the processes that are gone.
fn survives(job: &Simulator, clean: &[u64]) -> Vec<usize> {
    let outcome = job.run(|world| (steady(&world).unwrap(), racy(&world).unwrap()));
    assert_eq!((&outcome.abort, mismatches(&outcome)), (&None, vec![]), "{job:?}");
    let mut paths = [None; RANKS];
    for (process, result) in outcome.results.iter().enumerate() {
        let (Some((state, (path, sum))), (rank, _)) = (*result, job.layout.role(process)) else {
            continue;
        };
        assert_eq!((state, sum), (clean[rank], ROUNDS * 9), "{job:?}");
        assert_eq!(*paths[rank].get_or_insert(path), path, "{job:?}");
    }
    (0..outcome.results.len()).filter(|&process| outcome.results[process].is_none()).collect()
}

fn random_flip(replicas: usize, rng: &mut StdRng) -> Flip {
    let (rank, replica) = (rng.random_range(0..RANKS), rng.random_range(0..replicas));
    Flip { rank, replica, message: rng.random_range(0..18), bit: rng.random() }
}

#[test]
fn replicas_agree_under_any_schedule() {
    let clean = clean();
    for (seed, _) in seeds() {
        let mut job = job(1 + seed as usize % 4, seed);
        if seed % 3 == 0 {
            job.layout = job.layout.only("0,2").unwrap();
        }
        assert!(survives(&job, &clean).is_empty());
    }
}

#[test]
fn flipped_message_spoils_the_result_of_one_replica() {
    let clean = clean();
    for (seed, mut rng) in seeds().take(20) {
        let mut job = job(1, seed);
        // The first two messages belong to the split, where not every bit matters.
        job.settings.flips =
            vec![Flip { message: rng.random_range(2..17), ..random_flip(1, &mut rng) }];
        let results = job.run(|world| steady(&world).unwrap()).results;
        assert_ne!(results.into_iter().flatten().collect::<Vec<_>>(), clean);
    }
}

#[test]
fn two_replicas_detect_a_flipped_message_before_the_program_sees_it() {
    for (seed, mut rng) in seeds() {
        let (mut job, flip) = (job(2, seed), random_flip(2, &mut rng));
        job.settings.flips = vec![flip];
        let outcome = job
            .run(|world| steady(&world).unwrap_or_else(|error| world.abort(3, &error.to_string())));
        assert_eq!(
            outcome.abort,
            Some((3, Error::Mismatch { rank: flip.rank }.to_string())),
            "{job:?}"
        );
    }
}

#[test]
fn three_replicas_correct_a_flipped_message_and_name_its_sender() {
    let clean = clean();
    for (seed, mut rng) in seeds() {
        let (mut job, flip) = (job(3, seed), random_flip(3, &mut rng));
        job.settings.flips = vec![flip];
        let outcome = job.run(|world| steady(&world).unwrap());
        let mut named = mismatches(&outcome);
        named.dedup();
        assert_eq!(named, [(flip.rank, Some(flip.replica))], "{job:?}");
        assert_eq!(outcome.results.into_iter().flatten().collect::<Vec<_>>(), clean.repeat(3));
    }
}

#[test]
fn comparison_overwrites_the_array_of_an_outvoted_replica() {
    for (replicas, wrong) in [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2)] {
        let results = Communicator::on_threads(&Layout::new(1, replicas).unwrap(), |world| {
            let mut array = vec![1.5; 600_000];
            array[550_000] += f64::from(world.replica() == wrong);
            world.compare(&mut array).map(|vote| (vote, array[550_000]))
        });
        let expected = if replicas == 2 {
            Err(Error::Mismatch { rank: 0 })
        } else {
            Ok((Vote::Majority, 1.5))
        };
        assert_eq!(results, vec![expected; replicas]);
    }
}

#[test]
fn ranks_agree_on_a_reduction_although_two_replicas_differ_in_it() {
    for (rank, message) in (0..4).flat_map(|rank| (0..3).map(move |message| (rank, message))) {
        let mut job = Simulator::new(Layout::new(4, 2).unwrap());
        job.settings.flips = vec![Flip { rank, replica: 0, message, bit: 1 }];
        let outcome = job.run(|world| world.ranks().reduce(&(world.rank() as u64), |a, b| a + b));
        assert_eq!(outcome.results, [Some(6); 8]);
    }
}

#[test]
fn packets_garbled_on_the_wire_are_pulled_again() {
    let clean = clean();
    for (seed, mut rng) in seeds() {
        let mut job = job(1 + seed as usize % 3, seed);
        let garble = |_| {
            let fault = Fault::Garble(rng.random_range(0..1000));
            (rng.random_range(0..job.layout.processes()), rng.random_range(0..100), fault)
        };
        job.faults = (0..6).map(garble).collect();
        assert!(survives(&job, &clean).is_empty());
    }
}

#[test]
fn job_goes_on_while_each_rank_has_a_replica() {
    let (clean, mut deaths) = (clean(), 0);
    for (seed, mut rng) in seeds() {
        let mut job = job(2 + seed as usize % 3, seed);
        for rank in 0..RANKS {
            let (replicas, instant) = (job.layout.replicas(rank), rng.random_range(0..140));
            let survivor = rng.random_range(0..replicas);
            // Siblings die close together, so that one dies while another's death is dealt with.
            for replica in (0..replicas).filter(|&replica| replica != survivor) {
                let when = instant + rng.random_range(0..30);
                job.faults.push((job.layout.process(rank, replica), when, Fault::Death));
            }
        }
        deaths += survives(&job, &clean).len();
    }
    assert!(deaths > 3 * seeds().count());
}

#[test]
fn only_the_replica_that_stays_stopped_is_evicted() {
    let clean = clean();
    for (seed, mut rng) in seeds() {
        let mut job = job(2 + seed as usize % 2, seed);
        let (process, is_long) = (rng.random_range(0..job.layout.processes()), rng.random());
        let stop = Fault::Stop(Duration::from_secs(if is_long { 30 } else { 2 }));
        job.faults = vec![(process, rng.random_range(0..60), stop)];
        assert_eq!(survives(&job, &clean), Vec::from_iter(is_long.then_some(process)), "{job:?}");
    }
}

#[test]
fn two_replicas_go_ahead_of_a_third_that_is_stopped() {
    for process in 0..6 {
        let mut job = Simulator::new(Layout::new(2, 3).unwrap());
        job.faults = vec![(process, 5, Fault::Stop(Duration::from_secs(30)))];
        let outcome = job.run(|world| {
            (0..50).try_fold(1, |sum, _| Ok::<_, Error>(world.all_reduce(&[sum], mix)?[0]))
        });
        let finishes =
            outcome.events.iter().filter(|(_, event)| matches!(event, Event::Finished(_)));
        assert_eq!(finishes.map(|(process, _)| *process).nth(5), Some(process));
        assert!(
            outcome.results.iter().all(|result| result.is_some() && *result == outcome.results[0])
        );
    }
}

#[test]
fn full_log_slows_the_sender_and_loses_nothing() {
    let mut job = Simulator::new(Layout::new(2, 3).unwrap());
    job.settings.log_bytes = 1 << 20;
    job.faults = vec![(job.layout.process(1, 2), 0, Fault::Stop(Duration::from_secs(20)))];
    let outcome = job.run(|world| {
        for number in 0..200 {
            match world.rank() {
                0 => world.send(1, 0, &[number; 1 << 14]),
                _ => assert_eq!(world.receive::<u32>(0, 0).unwrap(), [number; 1 << 14]),
            }
        }
    });
    assert_eq!(outcome.results, [Some(()); 6]);
    let peak = outcome.counts().map(|counts| counts.log_peak).max().unwrap();
    assert!((1 << 20..(1 << 20) + (1 << 17)).contains(&peak), "{peak}");
}

#[test]
fn message_behind_more_than_a_full_log_still_arrives() {
    let mut job = job(2, 0);
    job.settings.log_bytes = 1 << 20;
    let outcome = job.run(|world| match world.rank() {
        0 => (0..40).for_each(|tag| world.send(1, tag, &[tag; 1 << 16])),
        1 => {
            (0..40).rev().for_each(|tag| assert_eq!(world.receive::<i32>(0, tag).unwrap()[9], tag))
        }
        _ => {}
    });
    assert_eq!(outcome.results, [Some(()); 6]);
}

#[test]
fn replica_that_skips_a_message_ends_the_job() {
    let outcome = job(2, 0).run(|world| match (world.rank(), world.replica()) {
        (0, 0) => world.send(1, 0, &[1]),
        (1, _) => _ = world.receive::<i32>(0, 0),
        _ => {}
    });
    assert_eq!(
        outcome.abort.unwrap(),
        (3, "a replica of rank 0 sent a message that another never did".into())
    );
}

#[test]
fn packets_follow_the_cost_model() {
    for (ranks, replicas) in [(2, 1), (5, 2), (8, 3), (3, 4), (3, 8), (1000, 2)] {
        for all_to_all in [false, true] {
            let mut job = Simulator::new(Layout::new(ranks, replicas).unwrap());
            job.settings.all_to_all = all_to_all;
            let outcome = job.run(|world| {
                world.send((world.rank() + 1) % ranks, 0, &[0_u8; 1000]);
                world.receive::<u8>((world.rank() + ranks - 1) % ranks, 0).unwrap();
                world.all_reduce(&[0_u8; 1000], u8::max).unwrap();
            });
            let sums = outcome.counts().fold([0; 3], |[copies, digests, bytes], counts| {
                [copies + counts.copies, digests + counts.digests, bytes + counts.packet_bytes]
            });
            let (messages, m) = (3 * ranks as u64 - 2, replicas as u64);
            let [copies, digests] = if all_to_all { [m * m, 0] } else { [m, 2 * m - 2] };
            assert_eq!(
                sums,
                [copies, digests, 1048 * copies + 48 * digests].map(|each| messages * each)
            );
        }
    }
}

#[test]
fn collectives_keep_the_order_of_ranks() {
    for size in 1..=7 {
        Communicator::on_threads(&Layout::new(size, 2).unwrap(), |world| {
            // Writing digits one after the other is associative, and does not commute.
            let append = |left: u64, right: u64| left * 10_u64.pow(right.ilog10() + 1) + right;
            let number =
                |ranks: usize| (1..=ranks as u64).reduce(append).map(|number| vec![number]);
            let (rank, own) = (world.rank(), [world.rank() as u64 + 1]);
            let all: Vec<_> = (1..=size as u64).collect();
            assert_eq!(world.all_reduce(&own, append).ok(), number(size));
            assert_eq!(world.exclusive_scan(&own, append).unwrap(), number(rank));
            assert_eq!(world.all_gather(&own).unwrap(), all);
            for root in 0..size {
                assert_eq!(
                    world.reduce(root, &own, append).unwrap(),
                    number(size).filter(|_| rank == root)
                );
                assert_eq!(world.broadcast(root, &own).unwrap(), [root as u64 + 1]);
                assert_eq!(world.scatter(root, &all.chunks(1).collect::<Vec<_>>()).unwrap(), own);
                assert_eq!(
                    world.gather(root, &own).unwrap().concat(),
                    if rank == root { &all[..] } else { &[] }
                );
            }
            let reversed = world.split(0, -(rank as i64)).unwrap();
            assert_eq!(reversed.rank(), size - 1 - rank);
        });
    }
}

#[test]
fn processes_that_do_not_fit_the_replicas_are_refused() {
    assert_eq!(Layout::filling(10, 3, Some("0, 2-3")).unwrap().ranks(), 4);
    for (processes, replicas, only, cause) in [
        (7, 2, None, "7 processes do not make whole ranks of 2 replicas\nhelp: start 6"),
        (5, 2, Some("4"), "help: start 6"),
        (5, 2, Some("3-1"), "not a list of ranks"),
        (5, 0, None, "1 to 8 replicas"),
    ] {
        let refusal = Layout::filling(processes, replicas, only).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
