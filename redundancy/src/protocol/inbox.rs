//! The messages of one rank, verified in order against what its other replicas say of them.

use std::collections::VecDeque;

use recovery::Vote;

use super::sender_log::Want;
use super::subscription::Subscription;
use super::{Message, Mismatch, Peers, Replicas};
use crate::MOST_REPLICAS;
use crate::packet::{Kind, Packet};

/// The senders hear how far a receiver is each time it has verified this many bytes.
pub(super) const BYTES_PER_ACKNOWLEDGEMENT: usize = 1 << 19;
/// A copy that is spoilt this often is spoilt in the log.
const MOST_PULLS: u8 = 4;
/// After trouble, all senders are heard for at least this many messages.
const WARINESS: u64 = 32;

/// What the replicas of the sender have said of one message.
#[derive(Debug, Default)]
struct Testimony {
    heard: Replicas,
    digests: [[u64; 2]; MOST_REPLICAS],
    copies: [Option<Packet>; MOST_REPLICAS],
    /// Those whose last copy did not fit its own digest.
    spoilt: Replicas,
    pulls: u8,
}

impl Testimony {
    /// The largest set of `witnesses` that agree, and among such sets the one with the lowest.
    fn largest_party(&self, witnesses: Replicas) -> Replicas {
        let party = |one: usize| witnesses.filter(|other| self.digests[other] == self.digests[one]);
        witnesses.iter().rev().map(party).max_by_key(|party| party.len()).unwrap_or_default()
    }
}

#[derive(Debug)]
pub(super) struct Inbox {
    from: usize,
    all_to_all: bool,
    /// The stamp of the first message that is not verified.
    pub head: u64,
    pending: VecDeque<Testimony>,
    subscription: Subscription,
    /// The stamp of the last message that gave trouble.
    troubled: Option<u64>,
    unacknowledged: usize,
}

impl Inbox {
    /// An inbox that begins as the senders assume: as if no one had died.
    pub fn new(from: usize, all_to_all: bool, peers: &mut Peers) -> Self {
        let senders = Replicas::below(peers.layout.replicas(from));
        let subscription =
            Subscription::usual(peers.replica, peers.replica == 0, senders, all_to_all);
        let pending = VecDeque::new();
        let mut inbox = Self {
            from,
            all_to_all,
            head: 0,
            pending,
            subscription,
            troubled: None,
            unacknowledged: 0,
        };
        inbox.reset(peers);
        inbox
    }

    /// Goes back to the usual senders, among those that live.
    pub fn reset(&mut self, peers: &mut Peers) {
        self.troubled = None;
        self.subscribe(self.usual(peers), peers);
    }

    /// Tells a sender again what is wanted of it, from the first message that is not verified.
    pub fn pull(&self, sender: usize, peers: &mut Peers) {
        let kind = match self.subscription.want(sender) {
            Want::Nothing => Kind::PullNothing,
            Want::Digests => Kind::PullDigests,
            Want::Copies => Kind::PullCopies,
        };
        peers.signal(self.from, Replicas::one(sender), kind, self.head);
    }

    /// Takes in a copy or a digest.
    pub fn hear(&mut self, sender: usize, kind: Kind, packet: Packet) {
        let Some(index) = packet.header().stamp.checked_sub(self.head) else { return };
        let index = index as usize;
        if index >= self.pending.len() {
            self.pending.resize_with(index + 1, Testimony::default);
        }
        let testimony = &mut self.pending[index];
        testimony.heard = testimony.heard | Replicas::one(sender);
        testimony.digests[sender] = packet.header().digest;
        if kind == Kind::Copy {
            if testimony.pulls >= MOST_PULLS || packet.is_intact() {
                testimony.copies[sender] = Some(packet);
            } else {
                testimony.spoilt = testimony.spoilt | Replicas::one(sender);
            }
        }
    }

    /// The live senders that have not sent the first message, if another has.
    pub fn laggards(&self, peers: &Peers) -> Replicas {
        let live = peers.live(self.from);
        let heard = self.pending.front().map_or(Replicas::NONE, |first| first.heard & live);
        if heard.is_empty() { heard } else { live - heard }
    }

    /// Makes do with any two senders that agree.
    pub fn pass_over_laggards(&mut self, peers: &mut Peers) {
        let awaited = self.subscription.awaited - self.laggards(peers);
        self.widen(Subscription { awaited, ..self.subscription }, peers);
    }

    /// The next message, if enough senders have vouched for it. Otherwise asks for what is missing.
    pub fn verify(&mut self, peers: &mut Peers, found: &mut Vec<Mismatch>) -> Option<Message> {
        let (live, first) = (peers.live(self.from), self.pending.front_mut()?);
        // A dead replica may have acted on decisions that died with it, so its word is void.
        let heard = first.heard & live;
        if heard.is_empty() || !(self.subscription.awaited - heard).is_empty() {
            return None;
        }
        let party = first.largest_party(heard);
        let quorum = if party == heard { live.len().min(2) } else { live.len() / 2 + 1 };
        if party.len() < quorum && heard != live {
            self.widen(self.subscription, peers);
            return None;
        }
        let Some(packet) = party.iter().find_map(|sender| first.copies[sender].take()) else {
            self.fetch_copy(party, peers);
            return None;
        };
        let is_lost = first.pulls >= MOST_PULLS && !packet.is_intact();
        let vote = if is_lost || party.len() < quorum {
            found.push(Mismatch { rank: self.from, outvoted: None });
            Vote::Split
        } else {
            let outvoted = (heard - party).iter().map(Some);
            found.extend(outvoted.map(|outvoted| Mismatch { rank: self.from, outvoted }));
            if party == heard { Vote::Unanimous } else { Vote::Majority }
        };
        self.advance(packet.packet().len(), party, peers);
        Some(Message { source: self.from, vote, packet })
    }

    /// Lets the senders trim their logs, if that is due.
    pub fn acknowledge(&mut self, peers: &mut Peers) {
        if self.unacknowledged >= BYTES_PER_ACKNOWLEDGEMENT {
            self.unacknowledged = 0;
            peers.signal(self.from, peers.live(self.from), Kind::Verified, self.head);
        }
    }

    /// Makes sure that a copy of the first message is on its way from one of `party`.
    fn fetch_copy(&mut self, party: Replicas, peers: &mut Peers) {
        let (first, asked) = (&mut self.pending[0], self.subscription.copies);
        if !((asked & party) - first.spoilt).is_empty() {
            return;
        }
        let source = party.first_from(asked.lowest().map_or(0, |last| last + 1));
        first.spoilt = first.spoilt - Replicas::one(source);
        first.pulls = first.pulls.saturating_add(1);
        if asked.contains(source) {
            self.pull(source, peers);
        } else {
            self.widen(Subscription { copies: Replicas::one(source), ..self.subscription }, peers);
        }
    }

    /// Moves past a message of `bytes` on which `party` agreed.
    fn advance(&mut self, bytes: usize, party: Replicas, peers: &mut Peers) {
        self.pending.pop_front();
        self.head += 1;
        self.unacknowledged += bytes;
        let is_calm = self.troubled.is_some_and(|troubled| self.head > troubled + WARINESS);
        if is_calm && (self.usual(peers).awaited - party).is_empty() {
            self.reset(peers);
        }
    }

    fn usual(&self, peers: &Peers) -> Subscription {
        Subscription::usual(peers.replica, peers.leads(), peers.live(self.from), self.all_to_all)
    }

    fn widen(&mut self, subscription: Subscription, peers: &mut Peers) {
        self.troubled = Some(self.head);
        self.subscribe(Subscription { heard: peers.live(self.from), ..subscription }, peers);
    }

    fn subscribe(&mut self, new: Subscription, peers: &mut Peers) {
        let old = std::mem::replace(&mut self.subscription, new);
        let changed = peers.live(self.from).filter(|sender| old.want(sender) != new.want(sender));
        changed.iter().for_each(|sender| self.pull(sender, peers));
    }
}
