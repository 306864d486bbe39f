//! Agreement on the call at whose end the replicas of a rank run their signal handlers.
//!
//! It takes no messages until a signal is caught. Then each replica proposes the call that it is in, or
//! will make next, and does not end that call before the launcher has answered with the latest of all
//! proposals. So no replica has passed the agreed call.

use std::collections::VecDeque;

use super::Node;
use crate::supervision::{Event, SignalCounts, SignalSchedule};

#[derive(Default)]
pub(super) struct SignalState {
    /// The index of the call that is in progress, or else of the next.
    call_index: u64,
    is_awaiting_schedule: bool,
    /// The counts of the latest schedule.
    scheduled_counts: SignalCounts,
    /// The schedules whose calls have not ended, in the order of those calls.
    schedules: VecDeque<SignalSchedule>,
}

impl SignalState {
    pub fn add_schedule(&mut self, schedule: SignalSchedule) {
        self.is_awaiting_schedule = false;
        self.scheduled_counts = schedule.counts;
        self.schedules.push_back(schedule);
    }
}

impl Node {
    /// Ends a call of the program, in a process that has caught each signal `caught_counts` times.
    /// If handlers must run now, returns how often each signal must have been delivered afterwards.
    pub fn end_call(&mut self, caught_counts: SignalCounts) -> Option<SignalCounts> {
        let mut counts = caught_counts.iter().zip(self.signals.scheduled_counts);
        if counts.any(|(&caught, scheduled)| caught > scheduled) {
            self.propose_signal_schedule(caught_counts);
        }
        self.wait_until(|node| !node.signals.is_awaiting_schedule);
        let SignalState { call_index, schedules, .. } = &mut self.signals;
        let mut due_counts = None;
        while let Some(schedule) = schedules.pop_front_if(|next| next.call_index <= *call_index) {
            due_counts = Some(schedule.counts);
        }
        *call_index += 1;
        due_counts
    }

    pub(super) fn propose_signal_schedule(&mut self, counts: SignalCounts) {
        if !std::mem::replace(&mut self.signals.is_awaiting_schedule, true) {
            let mut proposal = SignalSchedule { call_index: self.signals.call_index, counts };
            proposal
                .merge(&SignalSchedule { call_index: 0, counts: self.signals.scheduled_counts });
            self.transport.tell(Event::SignalProposal(proposal));
        }
    }
}
