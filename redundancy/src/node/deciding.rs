//! What is not deterministic, and so is left to the leader.

use super::{CORRUPT, Node};
use crate::mailbox::Ticket;
use crate::packet::{Envelope, Packet};

impl Node {
    /// Withdraws a receive, unless the leader has matched it. Returns whether it did.
    pub fn cancel(&mut self, ticket: Ticket) -> bool {
        let is_open = self.decide("cancel", |node| vec![u8::from(node.matched(ticket).is_none())]);
        if is_open == [1] {
            self.mailbox.cancel(ticket);
            self.settle();
        }
        is_open == [1]
    }

    /// Has the leader `choose`, and gives its choice to all replicas. They must all come here about
    /// the same `subject`, or else one has gone astray and the job ends.
    pub fn decide<V: bytemuck::Pod>(
        &mut self,
        subject: &str,
        choose: impl FnOnce(&mut Self) -> Vec<V>,
    ) -> Vec<V> {
        if let Some(choice) = self.await_decision(subject) {
            return choice.values();
        }
        let choice = choose(self);
        self.publish(subject, bytemuck::cast_slice(&choice));
        choice
    }

    /// Waits for the leader's decision. `None` means that this replica must [publish](Self::publish).
    pub(crate) fn await_decision(&mut self, subject: &str) -> Option<Packet> {
        self.needs_decision = true;
        self.wait_until(|node| !node.decisions.is_empty() || node.protocol.may_decide());
        self.needs_decision = false;
        let decision = self.decisions.pop_front()?;
        if decision.header().envelope != envelope_of(subject) {
            let rank = self.rank();
            let problem = format!("the replicas of rank {rank} took different paths, at {subject}");
            self.abort(CORRUPT, &problem);
        }
        Some(decision)
    }

    pub(crate) fn publish(&mut self, subject: &str, choice: &[u8]) {
        self.protocol.publish(envelope_of(subject), choice.into());
        self.settle();
        self.keep_up(self.transport.now());
        self.wait_until(|node| node.is_flushed(node.rank()));
    }
}

fn envelope_of(subject: &str) -> Envelope {
    let tag = twox_hash::XxHash3_64::oneshot(subject.as_bytes()) as i32;
    Envelope { tag, ..Envelope::default() }
}
