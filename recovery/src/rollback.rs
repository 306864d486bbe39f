//! The loop that runs windows, and runs them again.

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Detection, Log, Ranks, Verdict, WidenedTripwire};

/// How often a window is tried when it goes wrong in a new way each time. An attempt that gets
/// further than all before it does not count: it has met another fault.
pub const MAX_ATTEMPTS: usize = 4;

/// A computation that can be checked and taken back, one window of steps at a time.
pub trait Simulation {
    /// Why it may be unable to go on, faults aside.
    type Error;

    /// The step at which a window that starts at `start` must end, at the latest.
    fn window_end(&self, start: u64) -> u64;

    /// Advances through `window`, and checks the result.
    fn attempt(&mut self, window: Range<u64>) -> Result<Verdict, Self::Error>;

    /// A digest of the state that the last attempt left.
    fn fingerprint(&self) -> u64;

    /// Whether a replay is known to give the same bits. If not, one that differs from a suspect
    /// attempt proves a fault only once it has itself been repeated.
    fn is_reproducible(&self) -> bool {
        true
    }

    /// Has `overwrite` fill each array of that state, and each that is constant, with what most
    /// replicas hold there, and then renews what was derived from them. Without this, a replica that
    /// was outvoted stays so.
    fn adopt(&mut self, _overwrite: &mut dyn FnMut(&mut [u8])) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Makes that state the one to roll back to. `Break` ends the run here.
    fn commit(&mut self, window: Range<u64>) -> Result<ControlFlow<()>, Self::Error>;

    /// May save that state on disk, with the `report` of this call's steps. `Break` ends the run here.
    fn checkpoint(&mut self, _report: &Report) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Goes back to the last committed state. Returns `false` if that is itself lost.
    fn roll_back(&mut self) -> Result<bool, Self::Error>;
}

/// What happened in a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The step at which the last committed window ends.
    pub steps: u64,
    /// The number of committed windows.
    pub windows: u64,
    /// Every fault found, in order.
    pub detections: Vec<Detection>,
    /// How often a window was run again because of a fault.
    pub rollbacks: u64,
    /// How often a window was run again only to settle a suspicion.
    pub replays: u64,
    /// The least sensitive tripwire, if any has widened.
    #[serde(default)]
    pub widened_tripwire: Option<WidenedTripwire>,
    /// Whether the run has stopped at a window that failed twice with identical bits.
    #[serde(skip)]
    pub is_failure_deterministic: bool,
}

impl Report {
    /// Takes in the report of the steps that followed.
    pub fn append(&mut self, later: Self) {
        self.steps = later.steps;
        self.windows += later.windows;
        self.rollbacks += later.rollbacks;
        self.replays += later.replays;
        self.detections.extend(later.detections);
        self.widened_tripwire = later.widened_tripwire.or(self.widened_tripwire.take());
        self.is_failure_deterministic = later.is_failure_deterministic;
    }

    /// Adds faults that were found outside the windows, in the order of their steps.
    pub fn insert_detections(&mut self, detections: Vec<Detection>) {
        for found in detections {
            let is_later = |known: &Detection| known.window.end > found.window.end;
            let index = self.detections.iter().position(is_later).unwrap_or(self.detections.len());
            self.detections.insert(index, found);
        }
    }

    /// The last fault that was found and not repaired. With one, the result cannot be trusted.
    pub fn unrepaired(&self) -> Option<&Detection> {
        self.detections.iter().rfind(|detection| !detection.repaired)
    }
}

/// What to do about faults.
#[derive(Debug, Default)]
pub struct Recovery {
    /// Report faults and carry on, in place of rolling back. A window that is only suspect is still
    /// replayed, since only that can tell whether there is a fault to report.
    pub observe: bool,
    /// Where each detection goes as a line of JSON, once its window is settled.
    pub log: Option<Log>,
    /// The processes that pass or repeat each window together, if there are several.
    pub ranks: Option<Arc<dyn Ranks>>,
}

impl Recovery {
    /// Observes if the variable `STENCILGUARD` is `observe`, and repairs if it is unset or `repair`.
    ///
    /// # Errors
    /// If it holds anything else, since a mistyped wish should not be ignored.
    pub fn from_env() -> io::Result<Self> {
        let mode = std::env::var_os("STENCILGUARD").unwrap_or_default();
        match mode.to_string_lossy().to_lowercase().as_str() {
            "" | "repair" => Ok(Self::default()),
            "observe" => Ok(Self { observe: true, ..Self::default() }),
            other => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("STENCILGUARD is `{other}`; set it to `observe` or `repair`, or unset it"),
            )),
        }
    }

    /// Takes `simulation`, whose present state is committed, through `steps`.
    ///
    /// A fault that cannot be repaired ends the run at the last committed state, and is
    /// [in the report](Report::unrepaired).
    pub fn run<S: Simulation>(
        &self,
        simulation: &mut S,
        steps: Range<u64>,
    ) -> Result<Report, S::Error> {
        let mut report = Report { steps: steps.start, ..Report::default() };
        while report.steps < steps.end {
            let window = report.steps..simulation.window_end(report.steps).min(steps.end);
            let known = report.detections.len();
            let passed = self.settle(simulation, window.clone(), &mut report)?;
            report.detections[known..].iter().for_each(|found| self.record(found));
            if !passed && !self.observe {
                break;
            }
            (report.steps, report.windows) = (window.end, report.windows + 1);
            if simulation.commit(window)?.is_break() || simulation.checkpoint(&report).is_break() {
                break;
            }
        }
        Ok(report)
    }

    /// Tries `window` once, and returns the verdict and the fingerprint of all ranks.
    fn attempt<S: Simulation>(
        &self,
        simulation: &mut S,
        window: &Range<u64>,
        report: &mut Report,
    ) -> Result<(Verdict, u64), S::Error> {
        let verdict = simulation.attempt(window.clone())?;
        let Some(ranks) = &self.ranks else { return Ok((verdict, simulation.fingerprint())) };
        let agreement = ranks.agree(simulation, window, verdict)?;
        report.detections.extend(agreement.repaired);
        Ok((agreement.verdict, agreement.fingerprint))
    }

    fn roll_back<S: Simulation>(&self, simulation: &mut S) -> Result<bool, S::Error> {
        let is_whole = simulation.roll_back()?;
        Ok(self.ranks.as_ref().map_or(is_whole, |ranks| ranks.all(is_whole)))
    }

    /// Tries `window` until it is settled, and returns whether it passed.
    fn settle<S: Simulation>(
        &self,
        simulation: &mut S,
        window: Range<u64>,
        report: &mut Report,
    ) -> Result<bool, S::Error> {
        let mut attempts: Vec<(Verdict, u64)> = Vec::new();
        let (mut setbacks, mut furthest) = (0, None);
        let (passed, is_confirmed) = loop {
            let (verdict, bits) = self.attempt(simulation, &window, report)?;
            let repeats = attempts.iter().any(|(_, earlier)| *earlier == bits);
            let has_doubt =
                attempts.iter().any(|(earlier, _)| matches!(earlier, Verdict::Suspect(_)));
            let is_confirmed = repeats
                || verdict == Verdict::Clean && (simulation.is_reproducible() || !has_doubt);
            let is_corrupt = matches!(verdict, Verdict::Corrupt(_));
            let only_observes = self.observe && is_corrupt;
            let reached = verdict.detection().map_or(window.end, |found| found.window.end);
            setbacks += usize::from(furthest.is_none_or(|furthest| reached <= furthest));
            furthest = furthest.max(Some(reached));
            let is_final = is_confirmed || only_observes || setbacks == MAX_ATTEMPTS;
            // Code that should repeat its bits, and never does, runs on broken hardware.
            let is_erratic = !is_confirmed && !only_observes && simulation.is_reproducible();
            let passed = is_final && !is_corrupt && !is_erratic;
            attempts.push((verdict, bits));
            if passed || only_observes || !self.roll_back(simulation)? || is_final {
                break (passed, is_confirmed);
            }
        };
        let last = attempts.len() - 1;
        let final_bits = attempts[last].1;
        report.is_failure_deterministic = !passed && is_confirmed;
        for (index, (verdict, bits)) in attempts.into_iter().enumerate() {
            let was_repeated = u64::from(index < last);
            let is_disproved = !passed || is_confirmed && bits != final_bits;
            match verdict {
                Verdict::Suspect(_) if !is_disproved => report.replays += was_repeated,
                Verdict::Clean => report.replays += was_repeated,
                Verdict::Suspect(found) | Verdict::Corrupt(found) => {
                    report.rollbacks += was_repeated;
                    report.detections.push(Detection { repaired: passed, ..found });
                }
            }
        }
        Ok(passed)
    }
}
