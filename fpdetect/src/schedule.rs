//! When probes open and close.

use std::ops::Range;

/// The steps from one saved state to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub steps: Range<u64>,
    /// Whether the run ends with it.
    pub is_last: bool,
}

/// One prediction by a lattice of probes, from the step at which it opens to that at which it closes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Watch {
    pub lattice: usize,
    pub steps: Range<u64>,
}

/// How a lattice of probes is stacked in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stacking {
    /// Each watch opens as the one before closes.
    EndToEnd,
    /// Each opens halfway through the one before, and so covers the holes that it leaves.
    Overlapping,
    /// End to end, but only in the last window and in short ones, whose holes nothing else covers.
    Closing,
}

#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    pub lookahead: u64,
    /// The steps of a full window.
    pub window: u64,
    /// Windows end at each multiple of this.
    pub every: Option<u64>,
    /// For each lattice.
    pub stackings: Vec<Stacking>,
}

impl Schedule {
    /// The window that starts at `start`, in a run that ends at `last` if that is known.
    pub fn window(&self, start: u64, last: Option<u64>) -> Window {
        let pause = self.every.map(|every| (start / every + 1).saturating_mul(every));
        let end =
            [pause, last].into_iter().flatten().fold(start.saturating_add(self.window), u64::min);
        Window { steps: start..end, is_last: Some(end) == last }
    }

    pub fn watches(&self, window: &Window) -> Vec<Watch> {
        let Range { start, end } = window.steps;
        let is_closing = window.is_last || end - start < self.window;
        let mut watches = Vec::new();
        for (lattice, &stacking) in self.stackings.iter().enumerate() {
            let stride = match stacking {
                Stacking::Closing if !is_closing => continue,
                Stacking::Overlapping => self.lookahead.div_ceil(2),
                _ => self.lookahead,
            };
            let mut reached = start;
            for opens in (start..end).step_by(stride as usize) {
                if reached < end {
                    reached = end.min(opens + self.lookahead);
                    watches.push(Watch { lattice, steps: opens..reached });
                }
            }
        }
        watches
    }
}
