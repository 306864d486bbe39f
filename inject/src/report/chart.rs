//! Bars of outcomes, as SVG.

use maud::{Html, html};

use crate::{Outcome, Share};

const WIDTH: f64 = 900.0;
const LEFT: f64 = 46.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = 174.0;
const MOST_TICKS: usize = 16;

/// The number of trials with each outcome.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally([u64; Outcome::ALL.len()]);

impl Tally {
    pub fn add(&mut self, outcome: Outcome) {
        self.0[outcome as usize] += 1;
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn share(&self, outcome: Outcome) -> Share {
        Share { count: self.0[outcome as usize], total: self.total() }
    }

    /// Those that occur, in the order in which they are stacked.
    pub fn shares(&self) -> impl Iterator<Item = (Outcome, Share)> {
        use Outcome::*;
        let shares = [Detected, Crashed, Hung, Silent, Masked].map(|kind| (kind, self.share(kind)));
        shares.into_iter().filter(|(_, share)| share.count > 0)
    }
}

pub(super) struct Bar {
    /// What stands under it, and the range that its tooltip names.
    pub tick: String,
    pub range: String,
    pub tally: Tally,
}

pub(super) struct Chart {
    pub axis: String,
    pub bars: Vec<Bar>,
    /// Whether a tick names its bar's left edge, and not the bar.
    pub ticks_are_edges: bool,
    /// A line at so many bars from the left, and its label.
    pub mark: Option<(f64, String)>,
}

impl Chart {
    pub fn draw(&self) -> Html {
        let pitch = (RIGHT - LEFT) / self.bars.len() as f64;
        let x = |bars: f64| LEFT + pitch * bars;
        let stride = self.bars.len().div_ceil(MOST_TICKS).max(1);
        let shift = if self.ticks_are_edges { 0.0 } else { 0.5 };
        html! {
            svg viewBox={ "0 0 " (WIDTH) " " (BOTTOM + 42.0) } role="img" aria-label={ "Outcomes by " (self.axis) } {
                @for percent in [0, 25, 50, 75, 100] {
                    @let level = y(f64::from(percent) / 100.0);
                    line x1=(LEFT) x2=(RIGHT) y1=(level) y2=(level) {}
                    text x=(LEFT - 6.0) y=(level + 4.0) text-anchor="end" { (percent) "%" }
                }
                @for (index, bar) in self.bars.iter().enumerate() {
                    (stack(bar, x(index as f64 + 0.06), 0.88 * pitch))
                    @if index % stride == 0 {
                        text x=(rounded(x(index as f64 + shift))) y=(BOTTOM + 16.0) text-anchor="middle" { (bar.tick) }
                    }
                }
                text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 36.0) text-anchor="middle" { (self.axis) }
                @if let Some((bars, label)) = &self.mark {
                    @let at = rounded(x(*bars));
                    g.mark {
                        line x1=(at) x2=(at) y1=(TOP - 6.0) y2=(BOTTOM + 4.0) {}
                        text x=(at.clamp(LEFT + 60.0, RIGHT - 60.0)) y=(TOP - 10.0) text-anchor="middle" { (label) }
                    }
                }
            }
        }
    }
}

fn stack(bar: &Bar, left: f64, width: f64) -> Html {
    let mut below = 0.0;
    let parts = bar.tally.shares().map(|(outcome, share)| {
        below += share.value();
        (outcome, share, y(below), rounded((BOTTOM - TOP) * share.value()))
    });
    html! {
        @for (outcome, share, top, height) in parts {
            rect class=(outcome.name()) x=(rounded(left)) y=(top) width=(rounded(width)) height=(height) {
                title { (bar.range) ": " (share.count) " of " (share.total) " " (outcome) ", " (share) }
            }
        }
    }
}

fn y(share: f64) -> f64 {
    rounded(BOTTOM - (BOTTOM - TOP) * share)
}

fn rounded(length: f64) -> f64 {
    (length * 100.0).round() / 100.0
}
