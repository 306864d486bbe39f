//! Who is alive, and the packets that wait to go to them.

use std::collections::{BTreeMap, VecDeque};

use super::Replicas;
use crate::packet::{Buffer, Envelope, Header, Kind, Packet};
use crate::{Layout, Process};

#[derive(Debug)]
pub(crate) struct Peers {
    pub layout: Layout,
    /// Those of this process.
    pub rank: usize,
    pub replica: usize,
    dead: BTreeMap<usize, Replicas>,
    pub outgoing: VecDeque<(Process, Packet)>,
}

impl Peers {
    pub fn new(layout: Layout, process: Process) -> Self {
        let (rank, replica) = layout.role(process);
        Self { layout, rank, replica, dead: BTreeMap::new(), outgoing: VecDeque::new() }
    }

    pub fn live(&self, rank: usize) -> Replicas {
        Replicas::below(self.layout.replicas(rank)) - self.dead(rank)
    }

    fn dead(&self, rank: usize) -> Replicas {
        self.dead.get(&rank).copied().unwrap_or_default()
    }

    pub fn bury(&mut self, rank: usize, replicas: Replicas) {
        self.dead.insert(rank, self.dead(rank) | replicas);
    }

    /// Whether this is the lowest live replica of its rank.
    pub fn leads(&self) -> bool {
        self.earlier().is_empty()
    }

    /// The live siblings below this one.
    pub fn earlier(&self) -> Replicas {
        self.live(self.rank) & Replicas::below(self.replica)
    }

    /// The live siblings above this one.
    pub fn later(&self) -> Replicas {
        self.live(self.rank) - Replicas::below(self.replica + 1)
    }

    pub fn post(&mut self, rank: usize, replica: usize, packet: Packet) {
        self.outgoing.push_back((self.layout.process(rank, replica), packet));
    }

    /// Sends a bare header to some replicas of `rank`.
    pub fn signal(&mut self, rank: usize, replicas: Replicas, kind: Kind, stamp: u64) {
        for replica in replicas.iter() {
            self.post(rank, replica, Buffer::new(0).seal(kind, self.header(stamp)));
        }
    }

    /// Digests `buffer`, and makes a packet of it.
    pub fn seal(&self, kind: Kind, stamp: u64, envelope: Envelope, buffer: Buffer) -> Packet {
        let header = Header { digest: buffer.digest(&envelope), envelope, ..self.header(stamp) };
        buffer.seal(kind, header)
    }

    fn header(&self, stamp: u64) -> Header {
        Header { stamp, dead: self.dead(self.rank).0, ..Header::default() }
    }
}
