//! One process of a replicated job: the protocol and the mailbox, driven over a transport.
//!
//! The Rust communicator and the MPI interposer are both built on this. Ranks are those of the world.

mod deciding;
mod signals;
mod waiting;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use recovery::Vote;

use self::signals::SignalState;
pub use self::waiting::PULSE;
use crate::group::{FIRST_FREE_CONTEXT, Group};
use crate::mailbox::{Mailbox, Pattern, Ticket};
use crate::packet::{Buffer, Envelope, Kind, LONGEST_MESSAGE, Packet};
use crate::protocol::Protocol;
use crate::supervision::{Counts, Event};
use crate::transport::Transport;
use crate::{Error, Flip, Layout, Message, Mismatch, Process, Settings};

/// The subject of the leader's choice of a source.
const SOURCE: Envelope = Envelope { context: 1, tag: 0, synchronous: 0 };
/// The exit code for corruption that was not repaired.
pub(crate) const CORRUPT: i32 = 3;

/// A message that has been sent.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    to: usize,
    stamp: u64,
}

/// One process. Its replicas must make the same calls, except those that only look or wait.
pub struct Node {
    protocol: Protocol,
    mailbox: Mailbox,
    transport: Box<dyn Transport>,
    process: Process,
    /// Made by another, and yet to be reached by this replica's program.
    decisions: VecDeque<Packet>,
    needs_decision: bool,
    last_tick: Duration,
    /// The bytes of unexpected messages, and for how long they had been just as many.
    queue_at_last_tick: (usize, Duration),
    have_all_finished: bool,
    /// Whether a mismatch without a majority ends the job at once.
    pub halts_on_mismatch: bool,
    /// Those that have been met since this was last emptied.
    pub(crate) mismatches: BTreeSet<Mismatch>,
    told: BTreeSet<Mismatch>,
    /// The first context that no communicator of this process uses.
    pub(crate) free_context: u32,
    /// Faults to inject, with the number of messages that have held bytes.
    flips: (Vec<Flip>, u64),
    counts: Counts,
    signals: SignalState,
}

impl Node {
    /// Joins a job as `process`.
    pub(crate) fn new(
        transport: Box<dyn Transport>,
        layout: Layout,
        process: Process,
        settings: Settings,
    ) -> Self {
        let mut flips = settings.flips.clone();
        flips.retain(|flip| (flip.rank, flip.replica) == layout.role(process));
        let mut node = Self {
            protocol: Protocol::new(layout, process, settings),
            mailbox: Mailbox::default(),
            last_tick: transport.now(),
            transport,
            process,
            decisions: VecDeque::new(),
            needs_decision: false,
            queue_at_last_tick: (0, Duration::ZERO),
            have_all_finished: false,
            halts_on_mismatch: false,
            mismatches: BTreeSet::new(),
            told: BTreeSet::new(),
            free_context: FIRST_FREE_CONTEXT,
            flips: (flips, 0),
            counts: Counts::default(),
            signals: SignalState::default(),
        };
        node.transport.tell(Event::Started);
        node.settle();
        node
    }

    /// This process's rank.
    pub fn rank(&self) -> usize {
        self.protocol.peers.rank
    }

    /// Which replica of its rank it is.
    pub(crate) fn replica(&self) -> usize {
        self.protocol.peers.replica
    }

    /// The ranks and replicas of the job.
    pub(crate) fn layout(&self) -> &Layout {
        &self.protocol.peers.layout
    }

    /// Whether this process's rank was started with more than one replica.
    pub fn has_siblings(&self) -> bool {
        self.layout().replicas(self.rank()) > 1
    }

    /// How long a replica may hold up others without answering.
    pub fn get_deadline(&self) -> Duration {
        self.protocol.settings.deadline
    }

    /// The machine on which a replica of a rank runs.
    pub fn host(&self, rank: usize, replica: usize) -> &str {
        self.transport.host(self.layout().process(rank, replica))
    }

    /// What it has sent so far.
    pub(crate) fn counts(&self) -> Counts {
        self.counts
    }

    /// Flips a bit in a message, after as many `others` that hold bytes.
    pub(crate) fn flip(&mut self, others: u64, bit: u64) {
        self.flips.0.push(Flip { message: self.flips.1 + others, bit, ..Flip::default() });
    }

    /// Logs a message and starts it on its way, without waiting.
    pub(crate) fn send(&mut self, to: usize, envelope: Envelope, mut buffer: Buffer) -> Sent {
        if buffer.len() > LONGEST_MESSAGE {
            let problem = format!("a message of {} bytes is over the limit of 2 GiB", buffer.len());
            self.abort(1, &problem);
        }
        self.inject(&mut buffer);
        self.counts.messages += 1;
        self.counts.message_bytes += buffer.len() as u64;
        let started = self.transport.now();
        let stamp = self.protocol.send(to, envelope, buffer);
        self.counts.log_peak = self.counts.log_peak.max(self.protocol.backlog as u64);
        self.settle();
        self.counts.protocol_seconds += (self.transport.now() - started).as_secs_f64();
        self.keep_up(started);
        Sent { to, stamp }
    }

    /// Whether the log has room for more.
    pub fn has_room(&self) -> bool {
        !self.protocol.is_log_full()
    }

    /// Whether the sender is done with a message, so that it may go and compute.
    pub fn is_sent(&self, sent: Sent) -> bool {
        self.protocol.is_matched(sent.to, sent.stamp) && self.has_room() && self.is_flushed(sent.to)
    }

    /// Whether all that was sent to `rank` gets there without further calls.
    pub(crate) fn is_flushed(&self, rank: usize) -> bool {
        self.layout().siblings(rank).all(|process| self.transport.is_flushed(process))
    }

    /// Posts a receive.
    pub fn post(&mut self, pattern: Pattern) -> Ticket {
        let ticket = self.mailbox.post(pattern);
        self.settle();
        ticket
    }

    /// The message that a receive has matched, if it has.
    pub fn matched(&self, ticket: Ticket) -> Option<&Message> {
        self.mailbox.matched(ticket)
    }

    /// Waits for the message of a receive.
    pub fn take(&mut self, ticket: Ticket) -> Message {
        self.wait_until(|node| node.matched(ticket).is_some());
        let message = self.mailbox.take(ticket).expect("a matched receive");
        // Replicas verify a message at different points of the program, and take it at the same.
        if message.vote == Vote::Split {
            self.mismatches.insert(Mismatch { rank: message.source, outvoted: None });
        }
        message
    }

    /// The message that a receive with `pattern` would take now.
    pub fn peek(&self, pattern: &Pattern) -> Option<&Message> {
        self.mailbox.peek(pattern)
    }

    /// Serves the log until every live process has come here, and shuts the transport down.
    pub fn finish(&mut self) {
        self.transport.tell(Event::Finished(self.counts));
        self.wait_until(|node| node.have_all_finished);
        self.transport.close();
    }

    /// Ends the whole job.
    pub fn abort(&mut self, code: i32, message: &str) -> ! {
        self.transport.tell(Event::Abort { code, message: message.into() });
        unreachable!("the job has ended")
    }

    fn inject(&mut self, buffer: &mut Buffer) {
        let ((flips, sent), bits) = (&mut self.flips, 8 * buffer.len() as u64);
        for flip in flips.iter().filter(|flip| flip.message == *sent && bits > 0) {
            buffer[(flip.bit % bits / 8) as usize] ^= 1 << (flip.bit % 8);
        }
        *sent += u64::from(bits > 0);
    }

    /// Passes all that is ready between the protocol, the mailbox and the transport.
    fn settle(&mut self) {
        loop {
            self.halt_on_mismatch();
            self.sort_mail();
            let Some((to, packet)) = self.protocol.peers.outgoing.pop_front() else { break };
            if to == self.process {
                self.protocol.receive(to, packet);
                continue;
            }
            self.counts.packet_bytes += packet.packet().len() as u64;
            match packet.header().kind {
                kind if kind == Kind::Copy as u8 => self.counts.copies += 1,
                kind if kind == Kind::Digest as u8 => self.counts.digests += 1,
                _ => self.counts.controls += 1,
            }
            self.transport.send(to, packet);
        }
        self.protocol.buried.drain(..).for_each(|dead| self.transport.forget(dead));
        while let Some(mismatch) = self.protocol.mismatches.pop() {
            self.report(mismatch);
        }
    }

    fn halt_on_mismatch(&mut self) {
        let is_split = |message: &&Message| message.vote == Vote::Split && self.halts_on_mismatch;
        let Some(message) = self.protocol.delivered.iter().find(is_split) else { return };
        let (rank, envelope) = (message.source, message.envelope());
        let origin = if Group::is_collective(envelope) {
            "of a collective".into()
        } else {
            format!("with tag {}", envelope.tag)
        };
        let problem = format!(
            "{}: {} bytes {origin}, its message {} to rank {}\nhelp: if this comes again, the \
             program sends something that varies from run to run, or was never initialised",
            Error::Mismatch { rank },
            message.len(),
            message.stamp(),
            self.rank()
        );
        self.report(Mismatch { rank, outvoted: None });
        self.abort(CORRUPT, &problem);
    }

    fn sort_mail(&mut self) {
        let Self { protocol, mailbox, decisions, .. } = self;
        while let Some(decision) = protocol.next_decision() {
            if decision.header().envelope == SOURCE {
                let [ticket, source]: [u64; 2] = bytemuck::pod_read_unaligned(&decision);
                mailbox.resolve(Ticket(ticket), source as usize);
            } else {
                decisions.push_back(decision);
            }
        }
        if protocol.peers.leads() {
            mailbox.lead();
        }
        protocol.delivered.drain(..).for_each(|message| mailbox.arrive(message));
        protocol.set_congested(mailbox.unexpected_bytes > protocol.settings.log_bytes / 4);
        for (ticket, source) in mailbox.choices.drain(..) {
            protocol.publish(SOURCE, bytemuck::bytes_of(&[ticket.0, source as u64]).into());
        }
        for (source, stamp) in mailbox.synchronized.drain(..) {
            protocol.tell_matched(source, stamp);
        }
    }

    fn report(&mut self, mismatch: Mismatch) {
        let Mismatch { rank, outvoted } = mismatch;
        self.mismatches.extend(outvoted.map(|_| mismatch));
        if self.told.insert(mismatch) {
            self.transport.tell(Event::Mismatch { rank, outvoted });
        }
    }
}
