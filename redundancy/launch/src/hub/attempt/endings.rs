//! What follows when a process finishes, ends or is lost.

use std::time::{Duration, Instant};

use redundancy::Process;
use redundancy::supervision::Notice;

use super::{Attempt, GRACE, Stop};
use crate::roster::{Consequence, Ending};
use crate::wire::Stream;

impl Attempt<'_> {
    pub(super) fn release(&mut self) {
        if self.stop.is_none() && self.roster.have_all_just_finished() {
            self.announce(Notice::AllFinished);
        }
    }

    pub(super) fn lose(&mut self, process: Process) {
        let (rank, replica) = self.job.layout.role(process);
        self.peers[process].link = None;
        self.filing.lose(rank, replica);
        if self.roster.is_running(process) {
            self.bury(process, Ending::Lost);
        }
        if !std::mem::replace(&mut self.peers[process].is_closed, [true; 2])
            [Stream::Output as usize]
        {
            self.streams.ballots[rank].close(replica, false);
            self.show(rank);
        }
        self.file(rank);
    }

    pub(super) fn bury(&mut self, process: Process, ending: Ending) {
        let (rank, replica) = self.job.layout.role(process);
        let consequence = self.roster.end(process, ending.clone());

        if rank == 0 {
            self.streams.feed.close(replica);
            self.feed();
        }
        self.close_ballot(process);
        self.schedule_signals(rank);
        if self.stop.is_none() {
            self.draw(consequence, process, &ending);
        }
        self.filing.end(rank, replica, consequence == Consequence::Completed);
        self.file(rank);
    }

    fn draw(&mut self, consequence: Consequence, process: Process, ending: &Ending) {
        let who = self.record.replica(process);
        let (rank, code) = (who.rank, ending.failure_code());
        match consequence {
            Consequence::Completed => {}
            Consequence::NeverStarted => self.stop(GRACE, Stop::NeverStarted(who, ending.clone())),
            Consequence::DiedAtStart => {
                self.record.death(process, ending.to_string());
                self.stop(
                    Duration::ZERO,
                    Stop::AtStart(format!("{who} {ending} before MPI was initialised")),
                );
            }
            Consequence::Died { left } => {
                let cause = match self.roster.is_evicted(process) {
                    true => format!("was evicted, {:?} behind", self.job.deadline),
                    false if ending.chosen_code().is_some() => {
                        format!("{ending} without finalising MPI")
                    }
                    false => ending.to_string(),
                };
                self.record.death(process, cause.clone());
                if left == 0 {
                    return self.stop(
                        GRACE,
                        Stop::Failed(code, format!("rank {rank} is lost: {who} {cause}")),
                    );
                }
                let sequel = if left == 1 { "is no longer being compared" } else { "goes on" };
                self.notes
                    .push_back((Instant::now(), format!("{who} {cause}; rank {rank} {sequel}")));
                self.announce(Notice::Died(process));
                self.release();
            }
        }
    }
}
