//! Comparisons of whole jobs, whose two sides take turns.

use std::thread;

const TURNS: usize = 7;

/// The median of some turns, and their range.
pub fn spread(turn: impl FnMut() -> f64) -> String {
    let mut ratios: Vec<_> = std::iter::repeat_with(turn).take(TURNS).collect();
    ratios.sort_by(f64::total_cmp);
    format!("{:.3} ({:.3} to {:.3})", ratios[TURNS / 2], ratios[0], ratios[TURNS - 1])
}

/// The seconds of the slowest of some `copies` of a job that run at once.
pub fn side_by_side(copies: usize, seconds: impl Fn() -> f64 + Sync) -> f64 {
    thread::scope(|scope| {
        let copies: Vec<_> = (0..copies).map(|_| scope.spawn(&seconds)).collect();
        copies.into_iter().map(|copy| copy.join().unwrap()).fold(0.0, f64::max)
    })
}
