//! What was sent to one rank, kept until each of its live replicas is past it.

use std::collections::VecDeque;

use super::{Peers, Replicas};
use crate::MOST_REPLICAS;
use crate::packet::{Buffer, Kind, Packet};

/// How much of each message a receiver wants from a sender.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Want {
    #[default]
    Nothing,
    Digests,
    Copies,
}

#[derive(Clone, Copy, Debug, Default)]
struct Reader {
    want: Want,
    /// The stamp of the next entry to send it.
    next: u64,
    /// It will never ask for a stamp below this.
    acknowledged: u64,
}

#[derive(Debug)]
pub(super) struct SenderLog {
    to: usize,
    /// The stamp of the first entry.
    start: u64,
    entries: VecDeque<Packet>,
    pub bytes: usize,
    readers: [Reader; MOST_REPLICAS],
}

impl SenderLog {
    /// A log for rank `to`, with what each of its replicas wants until it says otherwise.
    pub fn new(to: usize, want: impl Fn(usize) -> Want) -> Self {
        let reader = |replica| Reader { want: want(replica), ..Reader::default() };
        Self {
            to,
            start: 0,
            entries: VecDeque::new(),
            bytes: 0,
            readers: std::array::from_fn(reader),
        }
    }

    /// The stamp of the next entry.
    pub fn end(&self) -> u64 {
        self.start + self.entries.len() as u64
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn append(&mut self, packet: Packet) {
        self.bytes += packet.packet().len();
        self.entries.push_back(packet);
    }

    /// Starts a reader afresh from `stamp`.
    pub fn pull(&mut self, replica: usize, stamp: u64, want: Want) {
        self.readers[replica] = Reader { want, next: stamp, acknowledged: stamp };
    }

    pub fn acknowledge(&mut self, replica: usize, stamp: u64) {
        self.readers[replica].acknowledged = stamp;
    }

    /// The stamp below which all of `readers` have acknowledged everything.
    pub fn acknowledged(&self, readers: Replicas) -> u64 {
        readers.iter().map(|replica| self.readers[replica].acknowledged).min().unwrap_or(u64::MAX)
    }

    /// Those of `readers` that have acknowledged less than another.
    pub fn laggards(&self, readers: Replicas) -> Replicas {
        let acknowledged = |replica: usize| self.readers[replica].acknowledged;
        let most = readers.iter().map(acknowledged).max().unwrap_or_default();
        readers.filter(|replica| acknowledged(replica) < most)
    }

    /// Sends `readers` what they lack, and drops what none of them can ask for again.
    pub fn serve(&mut self, readers: Replicas, peers: &mut Peers) {
        let end = self.end();
        for replica in readers.iter() {
            let reader = &mut self.readers[replica];
            for stamp in reader.next.max(reader.acknowledged)..end {
                let entry = &self.entries[(stamp - self.start) as usize];
                let packet = match reader.want {
                    Want::Nothing => break,
                    Want::Digests => Buffer::new(0).seal(Kind::Digest, *entry.header()),
                    Want::Copies => entry.clone(),
                };
                peers.post(self.to, replica, packet);
            }
            reader.next = reader.next.max(end);
        }
        let needless = self.acknowledged(readers).min(end) - self.start;
        self.start += needless;
        for entry in self.entries.drain(..needless as usize) {
            self.bytes -= entry.packet().len();
        }
    }
}
