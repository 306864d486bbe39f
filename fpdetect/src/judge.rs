//! Compares a reading with what was expected of it.

use std::ops::Range;

use recovery::{Detection, Evidence, Verdict};
use stencils::Real;

use crate::Plan;
use crate::binades::Peaks;
use crate::bound::{Up, get_max_value, overflow_limit};
use crate::probes::{Forecast, Guess};
use crate::reading::{Reading, Total, Weighing};
use crate::schedule::Watch;
use crate::tripwire::Tripwire;

/// Gives the verdicts of one window.
pub(crate) struct Judge<'a, T> {
    pub plan: &'a Plan<T>,
    pub window: &'a Range<u64>,
    /// The largest magnitude of each array within the window, if it was measured.
    pub tracked: Option<&'a [f64]>,
}

/// A watch as it closes.
pub(crate) struct Closing<'a> {
    pub watch: &'a Watch,
    pub forecast: &'a Forecast,
    pub weighing: &'a Weighing,
    pub totals: &'a [Total],
}

impl Closing<'_> {
    fn residuals(&self) -> impl Iterator<Item = f64> {
        self.forecast
            .probes
            .iter()
            .zip(self.totals)
            .map(|(probe, total)| total.value() - probe.value)
    }
}

impl<T: Real> Judge<'_, T> {
    pub fn watch(
        &self,
        closing: &Closing<'_>,
        reading: &Reading,
        tripwire: &mut Tripwire,
    ) -> Verdict {
        let forecast = closing.forecast;
        let scale = forecast.scale(reading.peaks.iter().map(Peaks::largest));
        // Only a replay that measures every step can tell a real overflow from a fault.
        let may_overflow = forecast.peak >= overflow_limit(T::PRECISION);
        let overflow = may_overflow.then(|| self.find_overflow(reading)).flatten();
        if let (Some(found), None) = (&overflow, &forecast.guess) {
            return Verdict::Suspect(found.clone());
        }
        let proven = self.probes(closing, |probe| forecast.probes[probe].threshold);
        if let Some(found) = proven.or_else(|| self.peak(closing, reading, forecast.peak)) {
            // A wave's proven limit allows for any growth, and says nothing about its values.
            let at_opening_scale = forecast.guess.as_ref().and_then(|guess| {
                let found = self.probes(closing, |probe| guess.thresholds[probe] * guess.scale);
                found.or_else(|| self.peak(closing, reading, guess.peak))
            });
            return Verdict::Corrupt(at_opening_scale.unwrap_or(found));
        }
        let Some(guess) = &forecast.guess else { return self.tripwire(closing, scale, tripwire) };
        if let Some(tracked) = self.tracked {
            let scale = forecast.scale(tracked.iter().copied()).next_up();
            let scale = Up(scale.max(guess.scale).max(guess.source_magnitudes));
            let found = self.probes(closing, |probe| (Up(guess.thresholds[probe]) * scale).0);
            return found.map_or(Verdict::Clean, Verdict::Corrupt);
        }
        // A fault widens its own limit by a share that is too small to hide it.
        let scale = guess.scale.max(scale.min(guess.peak));
        let magnitude = scale.max(guess.source_magnitudes);
        let found = self.probes(closing, |probe| Guess::PASS * guess.thresholds[probe] * magnitude);
        match found.or_else(|| self.peak(closing, reading, guess.peak)).or(overflow) {
            Some(found) => Verdict::Suspect(found),
            None => self.tripwire(closing, scale, tripwire),
        }
    }

    fn probes(&self, closing: &Closing<'_>, limit: impl Fn(usize) -> f64) -> Option<Detection> {
        let misses =
            closing.residuals().enumerate().map(|(probe, residual)| (residual.abs(), limit(probe)));
        self.worst(Evidence::Probe, closing, misses)
    }

    fn tripwire(&self, closing: &Closing<'_>, scale: f64, tripwire: &mut Tripwire) -> Verdict {
        if !self.plan.request.tripwire {
            return Verdict::Clean;
        }
        let Closing { watch, forecast, weighing, .. } = closing;
        let factor = if forecast.guess.is_some() { scale } else { 1.0 };
        let units = || forecast.probes.iter().map(|probe| probe.usual * factor);
        tripwire.relative_unit = units().fold(0.0, f64::max) / scale.max(self.plan.choice.floor);
        let scaled: Vec<_> =
            closing.residuals().zip(units()).map(|(residual, unit)| residual / unit).collect();
        let (steps, reach) =
            (watch.steps.end - watch.steps.start, self.plan.choice.lattices[watch.lattice].widths);
        let is_biased = forecast.guess.as_ref().is_none_or(|guess| guess.is_monotone);
        let (deviations, allowed) =
            tripwire.judge(&scaled, steps, &weighing.layout, is_biased.then_some(reach));
        let misses = deviations
            .iter()
            .zip(units())
            .map(|(deviation, unit)| (deviation * unit, allowed * unit));
        self.worst(Evidence::Tripwire, closing, misses).map_or(Verdict::Clean, Verdict::Suspect)
    }

    /// Finds a wild value even in a hole between probes, before it can widen the next thresholds.
    fn peak(&self, closing: &Closing<'_>, reading: &Reading, limit: f64) -> Option<Detection> {
        let too_large = |(array, (peaks, &share)): (usize, (&Peaks, &f64))| {
            let (peak, limit) = (peaks.largest().min(f64::MAX), limit / share);
            (share > 0.0 && peak > limit).then(|| {
                self.detection(Evidence::Magnitude, array, &peaks.loudest_block(), (peak, limit))
            })
        };
        reading.peaks.iter().zip(&*closing.forecast.shares).enumerate().find_map(too_large)
    }

    /// Finds a value that is not finite, or too large for the guard's sums.
    fn find_overflow(&self, reading: &Reading) -> Option<Detection> {
        let limit = get_max_value(T::PRECISION);
        reading.peaks.iter().enumerate().find_map(|(array, peaks)| {
            let peak = peaks.largest().min(f64::MAX);
            let detect = || {
                self.detection(Evidence::Magnitude, array, &peaks.loudest_block(), (peak, limit))
            };
            (peak > limit).then(detect)
        })
    }

    /// The detection for the probes whose error is beyond its limit, if there are any.
    fn worst(
        &self,
        evidence: Evidence,
        closing: &Closing<'_>,
        misses: impl Iterator<Item = (f64, f64)>,
    ) -> Option<Detection> {
        // `min` turns a NaN into the largest error, so that it fails.
        let misses = misses.map(|(error, limit)| (error.min(f64::MAX), limit)).enumerate();
        let failed: Vec<_> =
            misses.filter(|(_, (error, limit))| error > limit || limit.is_nan()).collect();
        let &(_, worst) = failed.iter().max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0))?;
        // A large fault fails every probe that it reaches, but is best placed by the worst.
        let near_worst =
            failed.iter().filter(|(_, miss)| miss.0 >= worst.0 / 16.0).map(|(probe, _)| *probe);
        let array = self.plan.choice.lattices[closing.watch.lattice].probes.field();
        Some(self.detection(evidence, array, &closing.weighing.layout.hull(near_worst), worst))
    }

    fn detection(
        &self,
        evidence: Evidence,
        array: usize,
        cells: &[Range<usize>; 3],
        (error, limit): (f64, f64),
    ) -> Detection {
        let field = &self.plan.stencil.state_names()[array];
        Detection::new(
            evidence,
            self.window.clone(),
            field,
            self.plan.shape.project(cells),
            error,
            limit,
        )
    }
}
