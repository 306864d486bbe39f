//! Fetches the rows that a sweep will load or store next, while it computes.
//!
//! Left to the processor, memory would idle during the steps and the steps would wait for memory.

use std::collections::VecDeque;

use crate::grid::LINE;
use crate::prefetch;

/// Cache lines to fetch, a few at a time. It holds addresses, and never reads through them.
#[derive(Debug, Default)]
pub(super) struct Prefetcher {
    rows: VecDeque<(usize, usize)>,
    /// How many lines to fetch per turn.
    pace: usize,
}

impl Prefetcher {
    pub fn clear(&mut self) {
        self.rows.clear();
    }

    pub fn add<T>(&mut self, row: &[T]) {
        let start = row.as_ptr().addr();
        self.rows.push_back((start / LINE, (start + size_of_val(row)).div_ceil(LINE)));
    }

    /// Spreads the lines that were added over so many turns.
    pub fn spread_over(&mut self, turns: usize) {
        self.pace =
            self.rows.iter().map(|(first, end)| end - first).sum::<usize>().div_ceil(turns.max(1));
    }

    #[inline(always)]
    pub fn take_turn(&mut self) {
        let mut left = self.pace;
        while let Some((first, end)) = self.rows.front_mut() {
            let count = left.min(*end - *first);
            (*first..*first + count).for_each(|line| prefetch(line * LINE));
            (*first, left) = (*first + count, left - count);
            if first < end {
                break;
            }
            self.rows.pop_front();
        }
    }
}
