//! An engine on the shared rollback loop, with seals and no probes.

use std::ops::{ControlFlow, Range};

use recovery::{Recovery, Report, Seal, Simulation, Verdict};
use stencils::Real;

use crate::checksums::seal_grids;
use crate::detector::Pace;
use crate::driver::Driven;
use crate::protect::{Advance, Stepper, is_handed_out};
use crate::reading::Survey;
use crate::{Driver, Error};

/// The most steps from one saved state to the next.
const WINDOW: u64 = 512;

/// Takes an engine through `steps`, and repeats each window in which a
/// [chained address](stencils::Sweeper::chain_addresses) was wrong, a halo was damaged on its way, or
/// replicas have differed. Windows also end at each multiple of `every`.
///
/// A wrong store may land anywhere, so the saved state and the data are sealed, and mended before
/// they are used. Without replicas, a value that changes for any other reason is not noticed.
///
/// # Errors
/// If the log cannot be written.
pub fn run_without_probes<T: Real>(
    driver: &mut impl Driver<T>,
    steps: Range<u64>,
    every: Option<u64>,
    recovery: &Recovery,
) -> Result<Report, Error> {
    let engine = driver.engine_mut();
    engine.save();
    let (saved, data) = (seal_grids(engine.state()), seal_grids(&engine.data));
    let survey = Survey::of_seals(engine.sweeper.shape(), saved.len());
    let driven = Driven::new(driver, None, recovery)?;
    let (last, reached) = (steps.end, Vec::new());
    let (has_failed, is_corrupt) = (false, false);
    recovery.run(
        &mut Sealed { driven, survey, last, every, saved, data, reached, has_failed, is_corrupt },
        steps,
    )
}

struct Sealed<'a, T, D> {
    driven: Driven<'a, T, D>,
    survey: Survey,
    last: u64,
    every: Option<u64>,
    saved: Vec<Seal>,
    reached: Vec<Seal>,
    data: Vec<Seal>,
    /// Whether the last attempt was corrupt, and whether an observer has gone on from such a one.
    has_failed: bool,
    is_corrupt: bool,
}

impl<T: Real, D: Driver<T>> Simulation for Sealed<'_, T, D> {
    type Error = Error;

    fn window_end(&self, start: u64) -> u64 {
        let output = self.every.map_or(u64::MAX, |every| (start + 1).next_multiple_of(every));
        output.min(start + WINDOW.min(self.driven.longest_window()))
    }

    fn attempt(&mut self, window: Range<u64>) -> Result<Verdict, Error> {
        self.reached =
            self.driven.conclude(window.clone(), &self.survey, Pace::Full)?.latest().seals;
        let verdict = match is_handed_out(window.end, self.last, self.every) {
            true => self.driven.confirm(&window, &self.reached),
            false => Verdict::Clean,
        };
        let verdict = self.driven.review(&window, &self.saved, verdict);
        self.has_failed = verdict != Verdict::Clean;
        Ok(verdict)
    }

    fn fingerprint(&self) -> u64 {
        Seal::fingerprint(&self.reached)
    }

    fn adopt(&mut self, overwrite: &mut dyn FnMut(&mut [u8])) -> Result<(), Error> {
        self.driven.overwrite(overwrite);
        self.reached = self.survey.read(&self.driven.state()?).seals;
        self.has_failed = false;
        Ok(())
    }

    fn commit(&mut self, window: Range<u64>) -> Result<ControlFlow<()>, Error> {
        self.driven.save()?;
        std::mem::swap(&mut self.saved, &mut self.reached);
        self.is_corrupt |= self.has_failed;
        self.driven.commit(window.end, &self.saved, !self.is_corrupt)
    }

    fn checkpoint(&mut self, report: &Report) -> ControlFlow<()> {
        self.driven.checkpoint(report, &self.saved)
    }

    fn roll_back(&mut self) -> Result<bool, Error> {
        let engine = self.driven.get_engine_mut();
        Ok(Seal::mend_all(&self.saved, engine.restore())
            & Seal::mend_all(&self.data, &mut engine.data))
    }
}
