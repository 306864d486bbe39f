//! Which replicas of a sender a process listens to.

use super::Replicas;
use super::sender_log::Want;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Subscription {
    /// Those that send whole messages.
    pub copies: Replicas,
    /// Those that send copies or digests.
    pub heard: Replicas,
    /// Those that a message waits for.
    pub awaited: Replicas,
}

impl Subscription {
    /// A copy from the process's own team, and a digest from the next. The leader hears all
    /// `senders`, so that it knows of every mismatch and none of them goes uncompared.
    pub fn usual(replica: usize, leads: bool, senders: Replicas, all_to_all: bool) -> Self {
        let source = senders.first_from(replica);
        let pair = Replicas::one(source) | Replicas::one(senders.first_from(source + 1));
        let heard = if leads || all_to_all { senders } else { pair };
        let copies = if all_to_all { senders } else { Replicas::one(source) };
        Self { copies, heard, awaited: heard }
    }

    pub fn want(&self, sender: usize) -> Want {
        match (self.copies.contains(sender), self.heard.contains(sender)) {
            (true, _) => Want::Copies,
            (false, true) => Want::Digests,
            (false, false) => Want::Nothing,
        }
    }
}
