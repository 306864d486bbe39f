//! The rollback loop, on scripted verdicts.

use std::collections::VecDeque;
use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use recovery::{
    Combine, Detection, Evidence, Log, Ranks, Recovery, Report, Simulation, Verdict, Vote,
};

/// Gives the scripted verdicts and fingerprints in turn, and then clean ones.
#[derive(Default)]
struct Script {
    attempts: VecDeque<(Verdict, u64)>,
    bits: u64,
    saved_state_is_lost: bool,
    may_vary: bool,
    committed: Vec<Range<u64>>,
}

impl Simulation for Script {
    type Error = io::Error;

    fn window_end(&self, start: u64) -> u64 {
        start + 10
    }

    fn attempt(&mut self, _: Range<u64>) -> io::Result<Verdict> {
        let verdict;
        (verdict, self.bits) = self.attempts.pop_front().unwrap_or((Verdict::Clean, 0));
        Ok(verdict)
    }

    fn fingerprint(&self) -> u64 {
        self.bits
    }

    fn is_reproducible(&self) -> bool {
        !self.may_vary
    }

    fn commit(&mut self, window: Range<u64>) -> io::Result<ControlFlow<()>> {
        self.committed.push(window);
        Ok(ControlFlow::Continue(()))
    }

    fn roll_back(&mut self) -> io::Result<bool> {
        Ok(!self.saved_state_is_lost)
    }
}

fn found() -> Detection {
    Detection::new(Evidence::Probe, 0..10, "u", vec![1..2, 3..4], f64::NAN, 0.5)
}

fn corrupt(bits: u64) -> (Verdict, u64) {
    (Verdict::Corrupt(found()), bits)
}

fn suspect(bits: u64) -> (Verdict, u64) {
    (Verdict::Suspect(found()), bits)
}

fn run(recovery: &Recovery, attempts: &[(Verdict, u64)]) -> Report {
    let mut script = Script { attempts: attempts.to_vec().into(), ..Script::default() };
    let report = recovery.run(&mut script, 0..15).unwrap();
    assert_eq!(script.committed, [0..10, 10..15][..report.windows as usize]);
    report
}

/// Steps done, detections, rollbacks, replays, and whether the result can be trusted.
fn outcome(attempts: &[(Verdict, u64)]) -> (u64, usize, u64, u64, bool) {
    let report = run(&Recovery::default(), attempts);
    let trusted = report.unrepaired().is_none();
    (report.steps, report.detections.len(), report.rollbacks, report.replays, trusted)
}

#[test]
fn passing_faults_are_repaired() {
    assert_eq!(outcome(&[corrupt(1)]), (15, 1, 1, 0, true));
    assert_eq!(outcome(&[corrupt(1), corrupt(2)]), (15, 2, 2, 0, true));
}

#[test]
fn fault_that_returns_ends_the_run() {
    assert_eq!(outcome(&[corrupt(1), corrupt(1)]), (0, 2, 1, 0, false));
    assert_eq!(outcome(&[1, 2, 3, 4].map(corrupt)), (0, 4, 3, 0, false));
}

#[test]
fn suspicion_with_an_identical_replay_is_no_detection() {
    assert_eq!(outcome(&[suspect(1), suspect(1)]), (15, 0, 0, 1, true));
}

#[test]
fn suspicion_with_a_different_replay_is_a_detection() {
    assert_eq!(outcome(&[suspect(1)]), (15, 1, 1, 0, true));
    assert_eq!(outcome(&[suspect(1), suspect(2), suspect(2)]), (15, 1, 1, 1, true));
}

#[test]
fn loop_that_never_repeats_its_bits_raises_no_alarm() {
    let detections = |replays: [u64; 3]| {
        let attempts =
            [suspect(1)].into_iter().chain(replays.map(|bits| (Verdict::Clean, bits))).collect();
        let mut script = Script { attempts, may_vary: true, ..Script::default() };
        Recovery::default().run(&mut script, 0..15).unwrap().detections.len()
    };
    assert_eq!((detections([2, 3, 4]), detections([2, 2, 2])), (0, 1));
}

#[test]
fn reproducible_code_that_never_repeats_its_bits_ends_the_run() {
    assert_eq!(outcome(&[1, 2, 3, 4].map(suspect)), (0, 4, 3, 0, false));
}

#[test]
fn tripwire_does_not_hide_a_doubt() {
    let tripped = Verdict::Suspect(Detection { evidence: Evidence::Tripwire, ..found() });
    assert!(!tripped.is_in_doubt() && tripped.or(suspect(1).0).is_in_doubt());
}

#[test]
fn observer_reports_a_doubt_that_replays_confirm() {
    let mut script = Script { attempts: [suspect(1)].into(), may_vary: true, ..Script::default() };
    let report = Recovery { observe: true, ..Recovery::default() }.run(&mut script, 0..15).unwrap();
    assert_eq!((report.steps, report.detections.len()), (15, 1));
}

#[test]
fn lost_saved_state_ends_the_run() {
    let attempts = [corrupt(1)].into();
    let mut script = Script { attempts, saved_state_is_lost: true, ..Script::default() };
    let report = Recovery::default().run(&mut script, 0..15).unwrap();
    assert_eq!((report.steps, report.unrepaired()), (0, Some(&found())));
}

#[test]
fn observer_logs_and_carries_on() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let recovery =
        Recovery { observe: true, log: Some(Log::open(log.path()).unwrap()), ranks: None };
    let report = run(&recovery, &[corrupt(1)]);
    assert_eq!((report.steps, report.rollbacks, &report.detections[..]), (15, 0, &[found()][..]));
    let line: serde_json::Value = serde_json::from_reader(log).unwrap();
    assert_eq!(line["region"], serde_json::json!([[1, 2], [3, 4]]));
    assert_eq!(line["error"], f64::MAX);
}

#[test]
fn observer_replays_a_tripped_window_and_reports_its_fault() {
    let tripped = Verdict::Suspect(Detection { evidence: Evidence::Tripwire, ..found() });
    let report = run(&Recovery { observe: true, ..Recovery::default() }, &[(tripped, 1)]);
    assert_eq!(report.detections.len(), 1);
}

/// A single rank on which one kind of message loses its content.
#[derive(Debug)]
enum DamagingRanks {
    Votes,
    Reductions,
}

impl Ranks for DamagingRanks {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn replica(&self) -> usize {
        0
    }

    fn send(&self, _: usize, _: u16, _: &[u8]) {}

    fn receive(&self, _: usize, _: u16, _: &mut [u8]) {}

    fn progress(&self) {}

    fn all_reduce(&self, bytes: Vec<u8>, _: Combine<'_>) -> Vec<u8> {
        if let Self::Reductions = self { vec![0x7f; bytes.len()] } else { bytes }
    }

    fn vote(&self, bytes: &mut Vec<u8>) -> Vote {
        // The votes on a rollback have one byte.
        if matches!(self, Self::Votes) && bytes.len() > 1 {
            bytes.fill(0x7f);
        }
        Vote::Unanimous
    }

    fn decide(&self, choose: &mut dyn FnMut() -> Vec<u8>) -> Vec<u8> {
        choose()
    }

    fn take_mismatches(&self, _: &Range<u64>) -> Vec<Detection> {
        Vec::new()
    }

    fn host(&self, _: usize) -> String {
        "host".into()
    }
}

#[test]
fn undecodable_verdict_fails_its_window() {
    let recovery = Recovery { ranks: Some(Arc::new(DamagingRanks::Votes)), ..Recovery::default() };
    let report = run(&recovery, &[corrupt(1)]);
    assert!(report.steps == 0 && report.unrepaired().is_some(), "{report:?}");
}

#[test]
#[should_panic = "cannot decode a control message"]
fn undecodable_agreement_aborts_the_job() {
    let ranks: Arc<dyn Ranks> = Arc::new(DamagingRanks::Reductions);
    run(&Recovery { ranks: Some(ranks), ..Recovery::default() }, &[corrupt(1)]);
}
