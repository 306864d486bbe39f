//! The results against LULESH 2.0's, and against each other.

use fearless_simd::Level;
use lulesh::{Error, Guard, Run, Sedov};
use recovery::Recovery;

fn finished(sedov: Sedov, guard: Guard) -> Run {
    let mut run = Run::new(sedov, guard).unwrap();
    let report = run.finish().unwrap();
    assert_eq!((&report.detections[..], report.replays), (&[][..], 0), "{sedov:?}");
    run
}

fn on_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// From LLNL's LULESH 2.0, commit 3e01c40, built without fused multiply-add.
#[test]
fn cycles_and_energies_are_the_references() {
    for (size, max_cycles, cycles, energy) in [
        (5, 9_999_999, 72, 7.853_665_102_145_845e3),
        (8, 9_999_999, 163, 1.788_182_072_589_548_6e4),
        (10, 9_999_999, 231, 2.720_531_168_470_347e4),
        (15, 9_999_999, 400, 5.702_893_793_328_396e4),
        (20, 9_999_999, 575, 9.668_855_981_577_835e4),
        (30, 9_999_999, 932, 2.025_074_785_071_993_8e5),
        (45, 100, 100, 4.464_017_765_887_952e6),
        (96, 10, 10, 2.297_450_767_316_299_4e8),
    ] {
        let run = finished(Sedov { size, max_cycles, ..Sedov::default() }, Guard::Standard);
        let domain = run.domain();
        assert_eq!((domain.clock().cycle, run.report().steps), (cycles, cycles), "size {size}");
        assert!((domain.origin_energy() / energy - 1.0).abs() < 1e-12, "size {size}");
        assert!(domain.asymmetry().max_rel < 1e-8, "size {size}");
    }
}

#[test]
fn no_size_raises_an_alarm() {
    // Among them are sizes whose elements or nodes fill their last batch or block exactly.
    for size in 1..=16 {
        finished(Sedov { size, ..Sedov::default() }, Guard::Standard);
    }
}

#[test]
fn threads_guards_regions_and_instructions_change_no_bit() {
    let sedov = Sedov { size: 13, max_cycles: 60, ..Sedov::default() };
    let expected = on_threads(1, || finished(sedov, Guard::Off));
    let assert_same = |run: Run| {
        let (own, expected) = (run.domain(), expected.domain());
        assert_eq!((own.clock(), own.positions()), (expected.clock(), expected.positions()));
        assert!(own.element_fields().eq(expected.element_fields()));
    };
    for (threads, guard) in [
        (2, Guard::Off),
        (2, Guard::Addresses),
        (1, Guard::Data),
        (3, Guard::Standard),
        (7, Guard::Duplicate),
    ] {
        assert_same(on_threads(threads, || finished(sedov, guard)));
    }
    for (regions, balance, cost) in [(1, 1, 1), (2, 10, 0), (300, 0, 3)] {
        assert_same(finished(Sedov { regions, balance, cost, ..sedov }, Guard::Standard));
    }
    let mut levels = vec![Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx2().map(Level::Avx2));
    for level in levels {
        let mut run = Run::new(sedov, Guard::Standard).unwrap();
        run.use_instructions(level);
        assert_eq!(run.finish().unwrap().detections, []);
        assert_same(run);
    }
}

#[test]
fn cycles_allocate_nothing() {
    for guard in [Guard::Off, Guard::Standard, Guard::Duplicate] {
        let allocations = [5, 45].map(|max_cycles| {
            on_threads(1, || {
                let mut run =
                    Run::new(Sedov { size: 9, max_cycles, ..Sedov::default() }, guard).unwrap();
                let window = || _ = run.advance(&Recovery::default(), |_| {}).unwrap();
                allocation_counter::measure(window).count_total
            })
        });
        assert_eq!(allocations[0], allocations[1], "{guard:?}");
    }
}

#[test]
fn parameters_out_of_range_are_refused() {
    let usual = Sedov::default();
    for (sedov, words) in [
        (Sedov { size: 0, ..usual }, "the size is 0"),
        (Sedov { size: usize::MAX, ..usual }, "from 1 to 1400"),
        (Sedov { size: 1400, ..usual }, "GB are available"),
        (Sedov { regions: 0, ..usual }, "regions is 0"),
        (Sedov { balance: 9, ..usual }, "pass 2^31"),
        (Sedov { cost: u32::MAX, ..usual }, "the cost is"),
    ] {
        let Err(Error::Refused(message)) = Run::new(sedov, Guard::Off) else { panic!("{sedov:?}") };
        assert!(message.contains(words), "{message}");
    }
}
