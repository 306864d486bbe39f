//! What a user asks of the guard.

use itertools::Itertools;

use crate::{Arithmetic, Error};

/// The shape of the probes' weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProbeKind {
    /// Sums over rows, slabs or blocks, which leave no cell and no step out.
    #[default]
    Summed,
    /// Single cells. They also see errors that keep every sum, but leave holes between them.
    Point,
    /// Both, with the guarantee of the sums.
    Both,
}

/// What to guarantee, and what is known about the run. The planner picks whatever is `None`.
#[derive(Clone, Debug)]
pub struct Request {
    /// The least number of guaranteed bits.
    pub bits: Option<i32>,
    /// The least share of cells and steps on which they hold.
    pub coverage: Option<f64>,
    /// The steps that a probe looks ahead.
    pub lookahead: Option<u64>,
    /// The shape of the probes.
    pub probes: ProbeKind,
    /// Whether the windows of point probes overlap in time.
    pub overlap: Option<bool>,
    /// The length of the run, so that a short one gets a plan that it can afford.
    pub steps: Option<u64>,
    /// Windows end at each multiple of this many steps.
    pub every: Option<u64>,
    /// The most steps in a window, unless the lookahead is given and is longer.
    pub window: Option<u64>,
    /// Whether unusual rounding leads to a replay, which finds faults far below the guarantee.
    pub tripwire: bool,
    /// The most bytes that tables may take, while they are built too.
    pub table_memory: Option<u64>,
    /// What is known about the code that does the stepping.
    pub arithmetic: Arithmetic,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            bits: None,
            coverage: None,
            lookahead: None,
            probes: ProbeKind::Summed,
            overlap: None,
            steps: None,
            every: None,
            window: None,
            tripwire: true,
            table_memory: None,
            arithmetic: Arithmetic::Any { tolerance: 0.0 },
        }
    }
}

impl Request {
    /// The longest lookahead.
    pub const MAX_LOOKAHEAD: u64 = 1024;

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let most = Self::MAX_LOOKAHEAD;
        let fault = match *self {
            Self { lookahead: Some(steps), .. } if !(1..=most).contains(&steps) => {
                format!("the lookahead is {steps}; it must be from 1 to {most} steps")
            }
            Self { coverage: Some(share), .. } if !(share > 0.0 && share <= 1.0) => {
                format!("the coverage is {share}; it must be a share above 0 and at most 1")
            }
            Self { every: Some(0), .. } => {
                "windows cannot end every 0 steps; give 1 or more".into()
            }
            Self { arithmetic: Arithmetic::Any { tolerance }, .. }
                if !(0.0..=1e-3).contains(&tolerance) =>
            {
                format!("the tolerance is {tolerance}; it must be from 0 to 0.001")
            }
            _ => return Ok(()),
        };
        Err(Error::Usage(fault))
    }

    /// The longest window that the run can have.
    pub(crate) fn longest_window(&self) -> u64 {
        [self.steps, self.every, self.window].into_iter().flatten().min().unwrap_or(u64::MAX).max(1)
    }

    /// Whether all windows of the run can have this many steps.
    pub(crate) fn divides_run(&self, steps: u64) -> bool {
        [self.steps, self.every].into_iter().flatten().all(|total| total.is_multiple_of(steps))
    }

    /// The lookaheads that the planner may pick from, up to `most`, for an update that reads `radius` cells far.
    pub(crate) fn lookaheads(&self, radius: usize, most: u64) -> Vec<u64> {
        if let Some(lookahead) = self.lookahead {
            return vec![lookahead];
        }
        let longest = self.longest_window().min(1024 / radius.max(1) as u64);
        let ladder = [1, 2, 4, 8, 16, 24, 32, 48, 64, 80, 100, 128, 160, 200, 256, 512];
        // One that divides the run needs no second set of tables for a short last window.
        let nearest = |most: u64| {
            (most * 3 / 4..=most).rfind(|&steps| self.divides_run(steps)).unwrap_or(most)
        };
        let ladder = ladder.into_iter().take_while(|&steps| steps <= most);
        ladder.map(|steps: u64| nearest(steps.min(longest))).dedup().collect()
    }
}
