//! The leader's decisions, passed along the chain of a rank's live replicas.
//!
//! Each replica holds a prefix of what the one before it holds, so whoever leads next knows all
//! that any survivor knows. A follower acts on a decision only once all after it hold it too. A
//! message needs the word of two replicas, so none is delivered that depends on a decision which
//! deaths could undo.

use std::collections::VecDeque;

use super::sender_log::{SenderLog, Want};
use super::{Peers, Replicas};
use crate::packet::{Buffer, Envelope, Kind, Packet};

/// How many decisions the leader may be ahead.
const LEAD: usize = 1024;

#[derive(Debug)]
pub(super) struct Decisions {
    log: SenderLog,
    /// Held, and not yet given out.
    unused: VecDeque<Packet>,
}

impl Decisions {
    pub fn new(peers: &Peers) -> Self {
        let want =
            |replica| if replica == peers.replica + 1 { Want::Copies } else { Want::Nothing };
        Self { log: SenderLog::new(peers.rank, want), unused: VecDeque::new() }
    }

    pub fn publish(&mut self, subject: Envelope, choice: Buffer, peers: &mut Peers) {
        if !peers.later().is_empty() {
            self.log.append(peers.seal(Kind::Decision, self.log.end(), subject, choice));
            self.log.serve(peers.later(), peers);
        }
    }

    pub fn is_full(&self) -> bool {
        self.log.len() >= LEAD
    }

    /// The next decision that another has made, once it is safe to act on.
    pub fn next(&mut self, peers: &Peers) -> Option<Packet> {
        let safe = if peers.leads() { u64::MAX } else { self.log.acknowledged(peers.later()) };
        self.unused.front().filter(|first| first.header().stamp < safe)?;
        self.unused.pop_front()
    }

    /// The siblings that keep this one from its next decision.
    pub fn laggards(&self, peers: &Peers) -> Replicas {
        let has_all = |replica| self.log.acknowledged(Replicas::one(replica)) >= self.log.end();
        match peers.earlier().iter().next_back() {
            Some(predecessor) if self.unused.is_empty() => Replicas::one(predecessor),
            None if !self.is_full() => Replicas::NONE,
            // Those further on wait for the first that lacks one.
            _ => peers.later().iter().find(|&r| !has_all(r)).map_or(Replicas::NONE, Replicas::one),
        }
    }

    pub fn hear(&mut self, sibling: usize, kind: Kind, packet: Packet, peers: &mut Peers) {
        let stamp = packet.header().stamp;
        match kind {
            Kind::Held => self.log.acknowledge(sibling, stamp),
            Kind::PullDecisions => self.log.pull(sibling, stamp, Want::Copies),
            _ if stamp != self.log.end() => {}
            _ if packet.is_intact() => self.hold(packet, peers),
            _ => self.pull(peers),
        }
        self.log.serve(peers.later(), peers);
    }

    /// Tells the earlier siblings what is held, and asks the nearest for the rest.
    pub fn pull(&mut self, peers: &mut Peers) {
        let (rank, earlier, held) = (peers.rank, peers.earlier(), self.log.end());
        let predecessor = earlier.iter().next_back().map_or(Replicas::NONE, Replicas::one);
        peers.signal(rank, earlier - predecessor, Kind::Held, held);
        peers.signal(rank, predecessor, Kind::PullDecisions, held);
        self.log.serve(peers.later(), peers);
    }

    fn hold(&mut self, decision: Packet, peers: &mut Peers) {
        self.log.append(decision.clone());
        self.unused.push_back(decision);
        // The leader waits for no one, and needs to hear only in time to trim its log.
        let (earlier, held) = (peers.earlier(), self.log.end());
        let is_due = held.is_multiple_of(LEAD as u64 / 4);
        let told = earlier.filter(|replica| is_due || Some(replica) != earlier.lowest());
        peers.signal(peers.rank, told, Kind::Held, held);
    }
}
