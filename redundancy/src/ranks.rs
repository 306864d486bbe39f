//! A communicator as the ranks of a run that rolls back.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};

use recovery::{Combine, Detection, Ranks, Vote};

use crate::communicator::decide_vote;
use crate::node::{CORRUPT, PULSE};
use crate::packet::Buffer;
use crate::{Communicator, Mismatch};

/// Longer messages go in parts.
const PART: usize = 1 << 26;

impl Communicator {
    /// These ranks, for [`recovery::Recovery`] and the codes that run on it.
    pub fn ranks(&self) -> Arc<dyn Ranks> {
        Arc::new(self.clone())
    }

    pub(crate) fn decide_bytes(&self, choose: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
        if self.layout().replicas(self.group.members()[self.rank()]) == 1 {
            return choose();
        }
        let decided = self.node().await_decision("a choice");
        if let Some(choice) = decided {
            return choice.to_vec();
        }
        // The choice may be to write a large file, and a leader that falls silent is evicted.
        let choice = std::thread::scope(|scope| {
            let (_choosing, chosen) = channel::<()>();
            scope.spawn(move || {
                while chosen.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) {
                    self.progress();
                }
            });
            choose()
        });
        self.node().publish("a choice", &choice);
        choice
    }
}

impl Ranks for Communicator {
    fn rank(&self) -> usize {
        self.rank()
    }

    fn size(&self) -> usize {
        self.size()
    }

    fn replica(&self) -> usize {
        self.replica()
    }

    fn send(&self, to: usize, tag: u16, bytes: &[u8]) {
        let mut node = self.node();
        for part in parts(bytes.len()) {
            node.wait_until(|node| node.has_room());
            self.group.send(&mut node, to, tag.into(), false, bytes[part].into());
        }
    }

    fn receive(&self, from: usize, tag: u16, into: &mut [u8]) {
        let mut node = self.node();
        for part in parts(into.len()) {
            let ticket = node.post(self.group.pattern(Some(from), Some(tag.into())));
            let message = node.take(ticket);
            if message.len() == part.len() {
                into[part].copy_from_slice(&message);
            } else {
                assert_eq!(
                    message.vote,
                    Vote::Split,
                    "a message of another length than its receive"
                );
            }
        }
        node.wait_until(|node| node.is_flushed(self.group.members()[from]));
    }

    fn progress(&self) {
        let mut node = self.node();
        while node.poll() {}
    }

    fn all_reduce(&self, bytes: Vec<u8>, combine: Combine<'_>) -> Vec<u8> {
        let mut node = self.node();
        let sum = self.group.reduce(&mut node, 0, thrice(&bytes), &mut |left, right| {
            *right = thrice(&combine(&majority(left), &majority(right)));
        });
        // Rank 0's replicas have each folded for themselves.
        let sum = sum.map(|sum| self.group.vote(&mut node, sum).into_buffer());
        majority(&self.group.broadcast(&mut node, 0, sum))
    }

    fn vote(&self, bytes: &mut Vec<u8>) -> Vote {
        let mut node = self.node();
        let verified = self.group.vote(&mut node, bytes[..].into());
        *bytes = verified.to_vec();
        decide_vote(&mut node, verified.vote)
    }

    fn decide(&self, choose: &mut dyn FnMut() -> Vec<u8>) -> Vec<u8> {
        self.decide_bytes(choose)
    }

    fn take_mismatches(&self, window: &Range<u64>) -> Vec<Detection> {
        const NO_ONE: usize = usize::MAX;
        let met = self.take_mismatches();
        let mut node = self.node();
        let pair = |found: &Mismatch| [found.rank, found.outvoted.unwrap_or(NO_ONE)];
        let met = node.decide("mismatches", |_| met.iter().map(pair).collect());
        let detection = |[rank, replica]: [usize; 2]| {
            let outvoted = (replica != NO_ONE).then_some(replica);
            Detection::mismatch(
                window.clone(),
                rank,
                outvoted,
                node.host(rank, outvoted.unwrap_or(0)),
            )
        };
        met.into_iter().map(detection).collect()
    }

    fn host(&self, replica: usize) -> String {
        let node = self.node();
        node.host(node.rank(), replica).into()
    }

    fn abort(&self, message: &str) -> ! {
        self.abort(CORRUPT, message)
    }
}

/// An all-reduce steers the run, so all ranks must get the same result even when two replicas
/// disagree on one of its messages. Three copies in each message undo a flip without asking anyone.
fn thrice(bytes: &[u8]) -> Buffer {
    bytes.repeat(3)[..].into()
}

fn majority(copies: &[u8]) -> Vec<u8> {
    let len = copies.len() / 3;
    let byte = |index| [0, 1, 2].map(|copy| copies[copy * len + index]);
    (0..len).map(byte).map(|[a, b, c]| a & b | b & c | c & a).collect()
}

/// At least one range, and together `0..len`.
fn parts(len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.max(1)).step_by(PART).map(move |start| start..len.min(start + PART))
}
