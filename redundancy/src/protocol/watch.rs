//! Telling a replica that has stopped from one that only waits, and evicting the first.
//!
//! A replica that is behind may itself be waiting for a stopped one. So it is pinged, and it answers
//! whenever it is inside a call. Time counts only while this process waits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Protocol, Replicas};
use crate::Process;
use crate::packet::Kind;

/// How long a slow replica is waited for where the job can do without it.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);
/// A sender that answers pings and still does not send may wait for a few evictions in a row.
const DEADLINES_TO_DIVERGE: u32 = 4;

#[derive(Debug, Default)]
pub(super) struct Watch {
    /// By sending rank, the first unverified stamp and how long it has been that.
    stuck: BTreeMap<usize, (u64, Duration)>,
    /// How long each process that holds this one up has said nothing.
    silent: BTreeMap<Process, Duration>,
    /// Those that wait for an answer.
    pub pingers: BTreeSet<Process>,
}

impl Watch {
    pub fn heard_from(&mut self, process: Process) {
        self.silent.remove(&process);
    }
}

/// What waiting has come to.
#[derive(Debug, Default)]
pub(crate) struct Overdue {
    pub stopped: Vec<Process>,
    /// A rank of which some replicas have sent a message, and others run on without sending it.
    pub diverged: Option<usize>,
}

impl Protocol {
    /// Returns whether there were any.
    pub fn answer_pings(&mut self) -> bool {
        let pingers = std::mem::take(&mut self.watch.pingers);
        for &process in &pingers {
            let (rank, replica) = self.peers.layout.role(process);
            self.peers.signal(rank, Replicas::one(replica), Kind::Pong, 0);
        }
        !pingers.is_empty()
    }

    /// Notes that this process has waited for another `interval`.
    pub fn waited(&mut self, interval: Duration, needs_decision: bool) -> Overdue {
        let mut overdue = Overdue::default();
        let mut laggards = self.slow_senders(interval, &mut overdue);
        if self.is_log_full() {
            let live = |rank| self.peers.live(rank);
            laggards.extend(self.logs.iter().map(|(&to, log)| (to, log.laggards(live(to)))));
        }
        if needs_decision {
            laggards.push((self.peers.rank, self.decisions.laggards(&self.peers)));
        }
        let earlier = std::mem::take(&mut self.watch.silent);
        for (rank, replicas) in laggards {
            for replica in replicas.iter() {
                let process = self.peers.layout.process(rank, replica);
                let before = earlier.get(&process).copied().unwrap_or_default();
                let silence = before + interval;
                let passes = |period: Duration| {
                    silence.as_nanos() / period.as_nanos() > before.as_nanos() / period.as_nanos()
                };
                if self.watch.silent.insert(process, silence).is_some() {
                    continue;
                }
                if passes(self.settings.deadline / 8) {
                    self.peers.signal(rank, Replicas::one(replica), Kind::Ping, 0);
                }
                overdue.stopped.extend(passes(self.settings.deadline).then_some(process));
            }
        }
        overdue
    }

    /// Passes over the senders that have kept a message waiting, and returns those still needed.
    fn slow_senders(
        &mut self,
        interval: Duration,
        overdue: &mut Overdue,
    ) -> Vec<(usize, Replicas)> {
        let earlier = std::mem::take(&mut self.watch.stuck);
        let mut slow = Vec::new();
        for (&rank, inbox) in &mut self.inboxes {
            let laggards = inbox.laggards(&self.peers);
            if laggards.is_empty() {
                continue;
            }
            let before = earlier.get(&rank).filter(|(head, _)| *head == inbox.head);
            let waited = before.map_or(Duration::ZERO, |(_, waited)| *waited + interval);
            self.watch.stuck.insert(rank, (inbox.head, waited));
            if waited >= PATIENCE && self.peers.live(rank).len() > 2 {
                inbox.pass_over_laggards(&mut self.peers);
            }
            if waited >= self.settings.deadline * DEADLINES_TO_DIVERGE {
                let is_answering = |replica| {
                    let silence = self.watch.silent.get(&self.peers.layout.process(rank, replica));
                    silence.is_none_or(|silence| *silence < self.settings.deadline / 2)
                };
                overdue.diverged =
                    overdue.diverged.or(laggards.iter().all(is_answering).then_some(rank));
            }
            slow.push((rank, laggards));
        }
        slow.iter().for_each(|&(rank, _)| self.verify(rank));
        slow
    }
}
