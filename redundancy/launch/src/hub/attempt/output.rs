//! Passes text and rulings between the processes and their ranks' ballots and clerks.

use std::time::Instant;

use redundancy::Process;

use super::{Attempt, Stop};
use crate::report::Finding;
use crate::wire::{Down, Stream};

impl Attempt<'_> {
    pub(super) fn take_text(&mut self, process: Process, stream: Stream, bytes: &[u8]) {
        let (rank, replica) = self.job.layout.role(process);
        self.peers[process].is_closed[stream as usize] = bytes.is_empty();
        if stream == Stream::Errors {
            let text = self.streams.echoes[rank].push(replica, bytes);
            self.streams.print(stream, text);
        } else {
            self.peers[process].behind_since = None;
            self.streams.ballots[rank].push(replica, bytes);
            self.close_ballot(process);
        }
        self.show(rank);
    }

    /// A dead process loses its vote at once, and one that has completed keeps it to its last line.
    pub(super) fn close_ballot(&mut self, process: Process) {
        let (rank, replica) = self.job.layout.role(process);
        let has_completed = self.roster.code(process).is_some();
        let is_closed = self.peers[process].is_closed[Stream::Output as usize];
        if !self.roster.is_running(process) && (is_closed || !has_completed) {
            self.streams.ballots[rank].close(replica, has_completed);
            self.show(rank);
        }
    }

    /// Prints what is settled, and lets the rank's replicas print more.
    pub(super) fn show(&mut self, rank: usize) {
        let text = self.streams.ballots[rank].take_text();
        self.streams.print(Stream::Output, text);
        for finding in self.streams.ballots[rank].take_findings() {
            self.find(rank, finding);
        }
        if self.streams.is_congested() {
            return;
        }
        for (replica, process) in self.job.layout.siblings(rank).enumerate() {
            let output = (Stream::Output, self.streams.ballots[rank].take_freed(replica));
            let errors = (Stream::Errors, self.streams.echoes[rank].take_freed(replica));
            for (stream, bytes) in [output, errors].into_iter().filter(|&(_, bytes)| bytes > 0) {
                self.send(process, Down::Credit(stream, bytes));
            }
        }
    }

    /// Passes on what the rank's clerk has ruled and found.
    pub(super) fn file(&mut self, rank: usize) {
        let may_salvage = !matches!(self.stop, Some((_, Stop::AtStart(_))));
        for (replica, ruling) in self.filing.take_rulings(rank, may_salvage) {
            self.send(self.job.layout.process(rank, replica), Down::Files(ruling));
        }
        for finding in std::mem::take(&mut self.filing.clerks[rank].findings) {
            self.find(rank, finding);
        }
    }

    pub(super) fn find(&mut self, rank: usize, finding: Finding) {
        if let Some(note) = self.record.find(rank, finding) {
            self.notes.push_back((Instant::now(), note));
        }
    }

    pub(super) fn feed(&mut self) {
        if !self.is_under_way {
            return;
        }
        for (replica, process) in self.job.layout.siblings(0).enumerate() {
            if let Some(chunk) = self.streams.feed.next(replica) {
                self.send(process, Down::Input(chunk));
            }
        }
        self.streams.read_on();
    }
}
