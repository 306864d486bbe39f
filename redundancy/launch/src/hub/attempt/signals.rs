//! Merges the proposals of a rank's replicas for the MPI call at which signal handlers run.

use std::collections::BTreeSet;

use redundancy::Process;
use redundancy::supervision::{Notice, SignalSchedule};

use super::Attempt;
use crate::wire::Down;

/// The proposals of one rank so far.
#[derive(Default)]
pub(super) struct SignalProposals {
    merged: SignalSchedule,
    proposers: BTreeSet<Process>,
}

impl Attempt<'_> {
    pub(super) fn add_signal_proposal(&mut self, process: Process, proposal: &SignalSchedule) {
        let (rank, _) = self.job.layout.role(process);
        if !self.signal_proposals.contains_key(&rank) {
            self.notify_rank(rank, Notice::SignalProposalRequest);
        }
        let proposals = self.signal_proposals.entry(rank).or_default();
        proposals.merged.merge(proposal);
        proposals.proposers.insert(process);
        self.schedule_signals(rank);
    }

    /// Sends the merged schedule of `rank`, once each of its running replicas has proposed one.
    pub(super) fn schedule_signals(&mut self, rank: usize) {
        if !self.job.layout.siblings(rank).any(|process| self.owes_signal_proposal(process))
            && let Some(proposals) = self.signal_proposals.remove(&rank)
        {
            self.notify_rank(rank, Notice::SignalSchedule(proposals.merged));
        }
    }

    /// Whether a sibling waits for the proposal of `process`.
    pub(super) fn owes_signal_proposal(&self, process: Process) -> bool {
        let proposals = self.signal_proposals.get(&self.job.layout.role(process).0);
        self.roster.is_running(process)
            && proposals.is_some_and(|proposals| !proposals.proposers.contains(&process))
    }

    fn notify_rank(&self, rank: usize, notice: Notice) {
        self.job.layout.siblings(rank).for_each(|process| self.send(process, Down::Notice(notice)));
    }
}
