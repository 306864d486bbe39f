//! The packets on their way to and from one process.

use std::collections::VecDeque;
use std::time::Instant;

use super::wire::{Transfer, Wire};
use crate::Process;
use crate::packet::Packet;
use crate::protocol::PATIENCE;

/// The most packets that MPI holds for one process. Its buffers are shared by all, so a process that
/// has stopped or died could otherwise use them up.
const WINDOW: usize = 64;
/// A packet up to this size is handed over at once by every MPI. A larger may need the sender again.
const EAGER: usize = 2048;

#[derive(Default)]
pub(super) struct Lane {
    queued: VecDeque<Packet>,
    sending: VecDeque<Transfer>,
    started: usize,
    /// Since when packets have waited for the process without any getting through.
    blocked_since: Option<Instant>,
    pub receiving: VecDeque<Transfer>,
    /// Whether each packet is to be confirmed, as the last must be.
    pub is_closing: bool,
}

impl Lane {
    pub fn push(&mut self, packet: Packet) {
        self.queued.push_back(packet);
    }

    /// Retires the sends that are done, and starts as many as the window allows.
    pub fn advance(&mut self, wire: &Wire, to: Process) {
        while self.sending.front_mut().is_some_and(|first| wire.test(first)) {
            self.sending.pop_front();
            self.blocked_since = None;
        }
        while self.sending.len() < WINDOW {
            let Some(packet) = self.queued.pop_front() else { break };
            self.started += 1;
            // Only a synchronous send proves that those before it have left MPI's buffers.
            let is_synchronous = self.is_closing || self.started.is_multiple_of(WINDOW / 2);
            self.sending.push_back(wire.send(to, packet, is_synchronous));
        }
        let needs_sender = |transfer: &mut Transfer| transfer.len() > EAGER && !wire.test(transfer);
        if !self.queued.is_empty() || self.sending.iter_mut().any(needs_sender) {
            self.blocked_since.get_or_insert_with(Instant::now);
        } else {
            self.blocked_since = None;
        }
    }

    /// The oldest incoming packet, once it is whole.
    pub fn take(&mut self, wire: &Wire) -> Option<Packet> {
        wire.test(self.receiving.front_mut()?).then(|| self.receiving.pop_front()?.into_packet())?
    }

    pub fn is_flushed(&self) -> bool {
        self.blocked_since.is_none_or(|since| since.elapsed() > PATIENCE)
    }

    /// Whether it has to be looked at again even if nothing more is sent.
    pub fn is_busy(&self) -> bool {
        let is_confirming = self.is_closing && !self.sending.is_empty();
        self.blocked_since.is_some() || !self.receiving.is_empty() || is_confirming
    }

    pub fn has_failed(&self) -> bool {
        self.sending.front().into_iter().chain(self.receiving.front()).any(Transfer::has_failed)
    }
}
