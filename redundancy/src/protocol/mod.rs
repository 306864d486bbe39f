//! The replica protocol of one process: a state machine without I/O or clocks.
//!
//! The replicas of a rank send the same messages in the same order, so a message is known by its two
//! ranks and a logical time stamp. Each sender logs it, and each receiver takes a copy from one
//! sender and a digest from another. After a mismatch, a death or a delay, it pulls from other logs.

mod decisions;
mod inbox;
mod peers;
mod replicas;
mod sender_log;
mod subscription;
mod watch;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Deref;

use recovery::Vote;

use self::decisions::Decisions;
use self::inbox::{BYTES_PER_ACKNOWLEDGEMENT, Inbox};
pub(crate) use self::peers::Peers;
use self::replicas::Replicas;
use self::sender_log::{SenderLog, Want};
use self::subscription::Subscription;
pub(crate) use self::watch::PATIENCE;
use self::watch::Watch;
use crate::packet::{Buffer, Envelope, Kind, Packet};
use crate::{Layout, Process, Settings};

/// A message that has been compared between the replicas of its sender.
#[derive(Debug)]
pub struct Message {
    /// The sender's rank in the world.
    pub source: usize,
    /// How the comparison came out.
    pub vote: Vote,
    packet: Packet,
}

impl Message {
    /// Its context and tag.
    pub fn envelope(&self) -> Envelope {
        self.packet.header().envelope
    }

    /// Its bytes.
    pub fn into_buffer(self) -> Buffer {
        Packet::unwrap_or_clone(self.packet)
    }

    pub(crate) fn stamp(&self) -> u64 {
        self.packet.header().stamp
    }
}

impl Deref for Message {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.packet
    }
}

/// The replicas of a rank have differed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mismatch {
    /// The rank.
    pub rank: usize,
    /// The replica that a majority overruled, or none if there was no majority.
    pub outvoted: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Protocol {
    pub peers: Peers,
    pub settings: Settings,
    logs: BTreeMap<usize, SenderLog>,
    /// The bytes in all logs, beyond what receivers may leave unacknowledged.
    pub backlog: usize,
    inboxes: BTreeMap<usize, Inbox>,
    is_congested: bool,
    decisions: Decisions,
    watch: Watch,
    /// Receiver and stamp of each synchronous message that is either sent or matched, not both.
    half_synchronized: BTreeSet<(usize, u64)>,
    /// Source and stamp of the last synchronous messages that were matched here.
    matched: VecDeque<(usize, u64)>,
    pub delivered: VecDeque<Message>,
    pub mismatches: Vec<Mismatch>,
    /// Those that have died since this was last emptied.
    pub buried: Vec<Process>,
}

impl Protocol {
    pub fn new(layout: Layout, process: Process, settings: Settings) -> Self {
        let peers = Peers::new(layout, process);
        Self {
            decisions: Decisions::new(&peers),
            peers,
            settings,
            logs: BTreeMap::new(),
            backlog: 0,
            inboxes: BTreeMap::new(),
            is_congested: false,
            watch: Watch::default(),
            half_synchronized: BTreeSet::new(),
            matched: VecDeque::new(),
            delivered: VecDeque::new(),
            mismatches: Vec::new(),
            buried: Vec::new(),
        }
    }

    /// Logs a message and sends it off. Returns its stamp.
    pub fn send(&mut self, to: usize, envelope: Envelope, buffer: Buffer) -> u64 {
        let stamp = self.logs.get(&to).map_or(0, SenderLog::end);
        if envelope.synchronous == 1 && !self.half_synchronized.remove(&(to, stamp)) {
            self.half_synchronized.insert((to, stamp));
        }
        let packet = self.peers.seal(Kind::Copy, stamp, envelope, buffer);
        self.change_log(to, |log| log.append(packet));
        stamp
    }

    pub fn is_log_full(&self) -> bool {
        self.backlog > self.settings.log_bytes
    }

    /// While the program is far behind with its receives, nothing is acknowledged. The senders' logs
    /// then fill, and slow them.
    pub fn set_congested(&mut self, is_congested: bool) {
        if std::mem::replace(&mut self.is_congested, is_congested) && !is_congested {
            self.inboxes.values_mut().for_each(|inbox| inbox.acknowledge(&mut self.peers));
        }
    }

    /// Whether a synchronous message that was sent has been matched. For others, always.
    pub fn is_matched(&self, to: usize, stamp: u64) -> bool {
        !self.half_synchronized.contains(&(to, stamp))
    }

    pub fn tell_matched(&mut self, source: usize, stamp: u64) {
        const REMEMBERED: usize = 1024;
        self.matched.truncate(REMEMBERED);
        self.matched.push_front((source, stamp));
        self.peers.signal(source, self.peers.live(source), Kind::Matched, stamp);
    }

    pub fn publish(&mut self, subject: Envelope, choice: Buffer) {
        self.decisions.publish(subject, choice, &mut self.peers);
    }

    pub fn may_decide(&self) -> bool {
        self.peers.leads() && !self.decisions.is_full()
    }

    pub fn next_decision(&mut self) -> Option<Packet> {
        self.decisions.next(&self.peers)
    }

    pub fn receive(&mut self, from: Process, packet: Packet) {
        let (rank, replica) = self.peers.layout.role(from);
        if !self.peers.live(rank).contains(replica) {
            return;
        }
        let Some(kind) = packet.kind() else {
            self.peers.signal(rank, Replicas::one(replica), Kind::Again, 0);
            return self.repeat_requests(rank, replica);
        };
        let stamp = packet.header().stamp;
        self.bury(rank, Replicas(packet.header().dead));
        let pull = |want| move |log: &mut SenderLog| log.pull(replica, stamp, want);
        match kind {
            Kind::Copy | Kind::Digest => {
                self.watch.heard_from(from);
                self.inbox(rank).0.hear(replica, kind, packet);
                self.verify(rank);
            }
            Kind::Verified => self.change_log(rank, |log| log.acknowledge(replica, stamp)),
            Kind::PullCopies => self.change_log(rank, pull(Want::Copies)),
            Kind::PullDigests => self.change_log(rank, pull(Want::Digests)),
            Kind::PullNothing => self.change_log(rank, pull(Want::Nothing)),
            Kind::Matched if stamp < self.logs.get(&rank).map_or(0, SenderLog::end) => {
                self.half_synchronized.remove(&(rank, stamp));
            }
            Kind::Matched => _ = self.half_synchronized.insert((rank, stamp)),
            Kind::Decision | Kind::Held | Kind::PullDecisions => {
                self.decisions.hear(replica, kind, packet, &mut self.peers);
            }
            Kind::Ping => _ = self.watch.pingers.insert(from),
            Kind::Pong => self.watch.heard_from(from),
            Kind::Again => self.repeat_requests(rank, replica),
        }
    }

    pub fn died(&mut self, process: Process) {
        let (rank, replica) = self.peers.layout.role(process);
        self.bury(rank, Replicas::one(replica));
    }

    fn bury(&mut self, rank: usize, replicas: Replicas) {
        let dead = replicas & self.peers.live(rank);
        if dead.is_empty() {
            return;
        }
        self.peers.bury(rank, dead);
        self.buried.extend(dead.iter().map(|replica| self.peers.layout.process(rank, replica)));
        self.change_log(rank, |_| {});
        let mut affected = vec![rank];
        if rank == self.peers.rank {
            self.decisions.pull(&mut self.peers);
            affected.extend(self.inboxes.keys());
        }
        for rank in affected {
            let (inbox, peers) = self.inbox(rank);
            inbox.reset(peers);
            self.verify(rank);
        }
    }

    fn repeat_requests(&mut self, rank: usize, replica: usize) {
        let (inbox, peers) = self.inbox(rank);
        inbox.pull(replica, peers);
        for &(_, stamp) in self.matched.iter().filter(|(source, _)| *source == rank) {
            self.peers.signal(rank, Replicas::one(replica), Kind::Matched, stamp);
        }
        if rank == self.peers.rank {
            self.decisions.pull(&mut self.peers);
        }
    }

    fn verify(&mut self, rank: usize) {
        let Some(inbox) = self.inboxes.get_mut(&rank) else { return };
        while let Some(message) = inbox.verify(&mut self.peers, &mut self.mismatches) {
            self.delivered.push_back(message);
        }
        if !self.is_congested {
            inbox.acknowledge(&mut self.peers);
        }
    }

    fn inbox(&mut self, from: usize) -> (&mut Inbox, &mut Peers) {
        let Self { inboxes, peers, settings, .. } = self;
        (inboxes.entry(from).or_insert_with(|| Inbox::new(from, settings.all_to_all, peers)), peers)
    }

    fn change_log(&mut self, to: usize, change: impl FnOnce(&mut SenderLog)) {
        let Self { logs, peers, settings, backlog, .. } = self;
        let senders = Replicas::below(peers.layout.replicas(peers.rank));
        let usual =
            |replica| Subscription::usual(replica, replica == 0, senders, settings.all_to_all);
        let new = || SenderLog::new(to, |replica| usual(replica).want(peers.replica));
        let log = logs.entry(to).or_insert_with(new);
        let excess = |log: &SenderLog| log.bytes.saturating_sub(BYTES_PER_ACKNOWLEDGEMENT);
        *backlog -= excess(log);
        change(log);
        log.serve(peers.live(to), peers);
        *backlog += excess(log);
    }
}
