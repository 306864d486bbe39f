//! Taking in packets, while the program waits and while it computes.

use std::time::Duration;

use super::{CORRUPT, Node};
use crate::protocol::PATIENCE;
use crate::supervision::{Event, Notice};

/// How often a waiting process looks at who holds it up.
const TICK: Duration = Duration::from_millis(20);
/// How often a thread [serves](Node::serve) for a process that computes.
pub const PULSE: Duration = Duration::from_millis(50);

impl Node {
    /// Takes in one packet, if one has come. Returns whether anything happened.
    pub(crate) fn poll(&mut self) -> bool {
        let now = self.transport.now();
        let has_come = self.take_in(now);
        if self.protocol.answer_pings() {
            self.settle();
        }
        if !has_come {
            self.watch(now);
        }
        has_come
    }

    /// Moves packets along for a program that is computing, so that others need not wait for its next
    /// call. Pings go unanswered, since they ask whether the program itself still makes calls.
    pub fn serve(&mut self) {
        while !self.have_all_finished && self.take_in(self.transport.now()) {}
    }

    /// Takes in what has come until `is_done` holds. If it still does not, lets others run once.
    pub fn test(&mut self, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        while !is_done(self) {
            if !self.poll() {
                self.transport.idle(Duration::ZERO);
                return is_done(self);
            }
        }
        true
    }

    /// Serves other processes until `is_done` holds.
    pub fn wait_until(&mut self, mut is_done: impl FnMut(&Self) -> bool) {
        // Most waits are shorter than a call into the scheduler.
        const POLLS_PER_IDLE: u32 = 8;
        let (mut idle_since, mut empty_polls) = (None, 0_u32);
        while !is_done(self) {
            if self.poll() {
                (idle_since, empty_polls) = (None, 0);
                continue;
            }
            empty_polls = empty_polls.wrapping_add(1);
            if empty_polls.is_multiple_of(POLLS_PER_IDLE) && !is_done(self) {
                let now = self.transport.now();
                self.transport.idle(now - *idle_since.get_or_insert(now));
            }
        }
    }

    /// A call that does not wait must still read acknowledgements and pings now and then.
    pub(super) fn keep_up(&mut self, now: Duration) {
        let is_due = now.saturating_sub(self.last_tick) >= TICK;
        while (is_due || self.protocol.backlog > 0) && self.poll() {}
    }

    fn take_in(&mut self, started: Duration) -> bool {
        match self.transport.notice() {
            Some(Notice::Died(process)) => self.protocol.died(process),
            Some(Notice::AllFinished) => self.have_all_finished = true,
            Some(Notice::SignalProposalRequest) => self.propose_signal_schedule(Default::default()),
            Some(Notice::SignalSchedule(schedule)) => self.signals.add_schedule(schedule),
            None => {
                let Some((from, packet)) = self.transport.receive() else { return false };
                self.protocol.receive(from, packet);
            }
        }
        self.settle();
        self.counts.protocol_seconds += (self.transport.now() - started).as_secs_f64();
        true
    }

    fn watch(&mut self, now: Duration) {
        if now - self.last_tick < TICK {
            return;
        }
        // A longer gap was spent computing, or stopped, and not on waiting.
        let waited = (now - std::mem::replace(&mut self.last_tick, now)).min(5 * TICK);
        self.relieve_congestion(waited);
        let needs_decision = self.needs_decision || self.mailbox.awaits_choice();
        let overdue = self.protocol.waited(waited, needs_decision);
        overdue.stopped.into_iter().for_each(|process| self.transport.tell(Event::Evict(process)));
        if let Some(rank) = overdue.diverged {
            let problem = format!("a replica of rank {rank} sent a message that another never did");
            self.abort(CORRUPT, &problem);
        }
        self.settle();
    }

    /// If the program takes nothing from its queue, what it wants may be stuck in a full log.
    fn relieve_congestion(&mut self, waited: Duration) {
        let (bytes, (earlier, unmoved)) = (self.mailbox.unexpected_bytes, self.queue_at_last_tick);
        let unmoved = if bytes == earlier { unmoved + waited } else { Duration::ZERO };
        self.queue_at_last_tick = (bytes, unmoved);
        if unmoved >= PATIENCE {
            self.protocol.set_congested(false);
        }
    }
}
