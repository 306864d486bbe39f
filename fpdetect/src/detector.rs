//! Opens and closes the watches of a plan.

use std::sync::Arc;

use itertools::Itertools;
use ndarray::ArrayView3;
use recovery::{Seal, Verdict, WidenedTripwire};
use stencils::Real;

use crate::binades::Peaks;
use crate::bound::get_max_value;
use crate::general::field_of;
use crate::guard::Order;
use crate::judge::{Closing, Judge};
use crate::probes::{Distrust, Forecast};
use crate::protect::Advance;
use crate::reading::{Reading, Total, Weighing};
use crate::schedule::{Watch, Window};
use crate::stability::{EXPONENTIAL_GROWTH, is_numerically_unstable};
use crate::tracking::track;
use crate::tripwire::Tripwire;
use crate::{Error, Plan};

/// How an attempt goes through its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    Full,
    /// A step at a time, measuring the largest values.
    Tracking,
}

/// A state that has been read, and the watches that are open there.
#[derive(Clone, Debug)]
struct Station {
    step: u64,
    reading: Arc<Reading>,
    open: Vec<(Watch, Forecast)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Detector<T> {
    pub plan: Plan<T>,
    /// That of the axes in a detection.
    pub order: Order,
    /// The saved state, and the window that starts there.
    armed: Option<(Station, Option<Window>)>,
    /// The same for the state that the last attempt left.
    reached: Option<(Station, Option<Window>)>,
    /// For each lattice, and the same as the last attempt left them.
    tripwires: Vec<Tripwire>,
    tried: Vec<Tripwire>,
    /// The step at which the run was armed, and each field's scale then or of any source since.
    origin: Option<(u64, Vec<f64>)>,
}

impl<T: Real> Detector<T> {
    pub fn new(plan: Plan<T>) -> Self {
        let tripwires = vec![Tripwire::new(T::PRECISION); plan.choice.lattices.len()];
        Self {
            plan,
            order: Order::RowMajor,
            armed: None,
            reached: None,
            origin: None,
            tried: tripwires.clone(),
            tripwires,
        }
    }

    /// The window that is armed.
    pub fn window(&self) -> Option<&Window> {
        self.armed.as_ref().and_then(|(_, window)| window.as_ref())
    }

    /// The seals of the armed state.
    pub fn seals(&self) -> &[Seal] {
        self.armed.as_ref().map_or(&[], |(station, _)| &station.reading.seals)
    }

    /// Those of the state that the last attempt left.
    pub fn reached_seals(&self) -> &[Seal] {
        self.reached.as_ref().map_or(&[], |(station, _)| &station.reading.seals)
    }

    pub fn fingerprint(&self) -> u64 {
        let own = Seal::fingerprint(self.reached_seals());
        self.plan.part.as_ref().map_or(own, |part| part.fingerprint(own))
    }

    pub fn disarm(&mut self) {
        (self.armed, self.origin) = (None, None);
    }

    /// Drops all that was worked out from the data, whose sources have been replaced.
    pub fn forget_sources(&mut self) {
        self.plan.choice.lattices.iter_mut().for_each(|lattice| lattice.probes.forget_sources());
    }

    /// Drops whatever of the guard's own a fault may have changed. The next arming rebuilds it.
    pub fn distrust_tables(&mut self, which: Distrust) {
        for lattice in &mut self.plan.choice.lattices {
            lattice.probes.forget_tables(which);
        }
    }

    /// Trusts `state`, and opens the watches that start with `window`.
    pub fn arm(
        &mut self,
        window: Window,
        state: &[ArrayView3<'_, T>],
        data: &[ArrayView3<'_, T>],
    ) -> Result<(), Error> {
        let station = self.station(window.steps.start, Some(&window), state, data);
        let peaks = station.reading.peaks.iter().map(Peaks::largest);
        Error::require_finite(self.plan.stencil.state_names(), peaks)?;
        self.armed = Some((station, Some(window)));
        Ok(())
    }

    /// Takes `state` for the one that the last attempt left, and forgets what that has taught it.
    pub fn adopt(&mut self, state: &[ArrayView3<'_, T>], data: &[ArrayView3<'_, T>]) {
        let Some((Station { step, .. }, next)) = self.reached.take() else { return };
        self.distrust_tables(Distrust::Damaged);
        self.tried.clone_from(&self.tripwires);
        self.reached = Some((self.station(step, next.as_ref(), state, data), next));
    }

    /// Reads the `state` at `step`, and opens the watches that start there with `window`.
    fn station(
        &mut self,
        step: u64,
        window: Option<&Window>,
        state: &[ArrayView3<'_, T>],
        data: &[ArrayView3<'_, T>],
    ) -> Station {
        let schedule = &self.plan.choice.schedule;
        let mut watches = window.map_or(Vec::new(), |window| schedule.watches(window));
        watches.retain(|watch| watch.steps.start == step);
        let openings = self.openings(&watches, None, data);
        let survey = self.plan.survey(openings);
        let reading = survey.read(state);
        let open = self.forecasts(watches, &survey.weighings, &reading.totals, &reading);
        Station { step, reading: Arc::new(reading), open }
    }

    /// Takes `stepper` through the armed window, and opens the `next` one from the last reading.
    pub fn attempt(
        &mut self,
        stepper: &mut impl Advance<T>,
        next: Option<Window>,
        pace: Pace,
    ) -> Result<Verdict, Error> {
        let Some((mut station, Some(window))) = self.armed.clone() else {
            return Err(Error::Usage("no window is armed; call `arm` before `check`".into()));
        };
        self.tried.clone_from(&self.tripwires);
        let schedule = &self.plan.choice.schedule;
        let watches =
            [Some(&window), next.as_ref()].into_iter().flatten().flat_map(|w| schedule.watches(w));
        let watches: Vec<_> = watches.collect();
        let stops = watches.iter().flat_map(|watch| [watch.steps.start, watch.steps.end]);
        let stops = stops.filter(|&step| window.steps.start < step && step <= window.steps.end);
        let mut verdict = Verdict::Clean;
        for stop in stops.sorted().dedup() {
            let opening =
                watches.iter().filter(|watch| watch.steps.start == stop).cloned().collect();
            verdict =
                verdict.or(self.proceed(stepper, &mut station, stop, opening, &window, pace)?);
        }
        self.reached = Some((station, next));
        verdict.edit(|found| _ = self.order.turn(&mut found.region));
        // The ranks judge the same sums, but a fault may have struck one's forecasts.
        if let Some(part) = &self.plan.part {
            verdict = part.team.agree(verdict, &window.steps);
        }
        Ok(verdict)
    }

    /// Returns the scale of each array's field in the armed window, given the arrays' `peaks` in it.
    pub fn compute_scales(&self, peaks: &[f64]) -> Vec<f64> {
        let mut scales = vec![0.0_f64; self.plan.stencil.fields.len()];
        for (watch, forecast) in self.armed.iter().flat_map(|(station, _)| &station.open) {
            let guess = forecast.guess.as_ref();
            let sources = guess.map_or(0.0, |guess| guess.scale.max(guess.source_magnitudes));
            let field = self.plan.choice.lattices[watch.lattice].probes.field();
            scales[field] = forecast.scale(peaks.iter().copied()).max(sources);
        }
        self.plan
            .stencil
            .state()
            .into_iter()
            .filter_map(field_of)
            .map(|field| scales[field])
            .collect()
    }

    pub fn has_reached_finite_values(&self) -> bool {
        let mut peaks = self.reached.iter().flat_map(|(station, _)| &station.reading.peaks);
        peaks.all(|peaks| peaks.largest().is_finite())
    }

    /// Trusts the state that the last attempt left.
    pub fn commit(&mut self) {
        self.armed = self.reached.take();
        self.tripwires.clone_from(&self.tried);
    }

    /// Advances from `station` to `stop`, where one reading closes some watches and opens others.
    fn proceed(
        &mut self,
        stepper: &mut impl Advance<T>,
        station: &mut Station,
        stop: u64,
        opening: Vec<Watch>,
        window: &Window,
        pace: Pace,
    ) -> Result<Verdict, Error> {
        let closing: Vec<_> =
            station.open.extract_if(.., |(watch, _)| watch.steps.end == stop).collect();
        let lattices = &self.plan.choice.lattices;
        let mut weighings: Vec<_> =
            closing.iter().map(|(watch, _)| lattices[watch.lattice].probes.closing()).collect();
        weighings.extend(self.openings(&opening, Some(&station.reading), &stepper.data()));
        let survey = self.plan.survey(weighings);
        let (steps, tracked) = match pace {
            Pace::Full => (station.step..stop, stepper.get_known_peaks().map(Ok)),
            Pace::Tracking => (
                stop..stop,
                Some(track(&self.plan, stepper, station.step..stop, &station.reading.peaks)?),
            ),
        };
        let readings = match stop == window.steps.end {
            true => stepper.conclude(steps, &survey, pace)?,
            false => survey.take(|readers| stepper.advance(steps, readers))?.into(),
        };
        let reading = &readings.closing;
        let (tracked, mut verdict) = match tracked.transpose() {
            Ok(tracked) => (tracked, Verdict::Clean),
            Err(found) => (None, Verdict::Corrupt(found)),
        };
        let judge = Judge { plan: &self.plan, window: &window.steps, tracked: tracked.as_deref() };
        for ((watch, forecast), (weighing, totals)) in
            closing.iter().zip(survey.weighings.iter().zip(&reading.totals))
        {
            let probes = &self.plan.choice.lattices[watch.lattice].probes;
            let trace_sums = probes
                .is_on_traces()
                .then(|| probes.sum_traces(stepper.get_traces(), &watch.steps));
            let totals = trace_sums.as_ref().unwrap_or(totals);
            let closing = Closing { watch, forecast, weighing, totals };
            verdict = verdict.or(judge.watch(&closing, reading, &mut self.tried[watch.lattice]));
        }
        let (first, reading) = (closing.len(), readings.latest());
        station.open.extend(self.forecasts(
            opening,
            &survey.weighings[first..],
            &reading.totals[first..],
            &reading,
        ));
        (station.step, station.reading) = (stop, Arc::new(reading));
        Ok(verdict)
    }

    fn openings(
        &mut self,
        watches: &[Watch],
        recent: Option<&Reading>,
        data: &[ArrayView3<'_, T>],
    ) -> Vec<Weighing> {
        let opening = |watch: &Watch| {
            self.plan.prepare(watch, data);
            let probes = &self.plan.choice.lattices[watch.lattice].probes;
            probes.opening(
                watch.steps.end - watch.steps.start,
                recent.map(|reading| &reading.peaks[..]),
            )
        };
        watches.iter().map(opening).collect()
    }

    fn forecasts(
        &self,
        watches: Vec<Watch>,
        openings: &[Weighing],
        totals: &[Vec<Total>],
        reading: &Reading,
    ) -> Vec<(Watch, Forecast)> {
        let forecast = |(watch, (opening, totals)): (Watch, (&Weighing, &Vec<Total>))| {
            let probes = &self.plan.choice.lattices[watch.lattice].probes;
            let forecast = probes.forecast(&watch.steps, opening, totals, &reading.peaks);
            (watch, forecast)
        };
        watches.into_iter().zip(openings.iter().zip(totals)).map(forecast).collect()
    }

    /// What growth is measured from: each field's scale when the run was armed, or that of any
    /// source up to the armed window. A rank raises it to that of the whole, since a wave may come
    /// to it from elsewhere.
    pub fn first_scales(&mut self) -> &mut [f64] {
        let Some((station, _)) = &self.armed else { return &mut [] };
        let fields = self.plan.stencil.fields.len();
        let (_, scales) = self.origin.get_or_insert_with(|| (station.step, vec![0.0; fields]));
        for (watch, forecast) in &station.open {
            let Some(guess) = &forecast.guess else { continue };
            let scale = &mut scales[self.plan.choice.lattices[watch.lattice].probes.field()];
            *scale = if *scale == 0.0 { guess.scale } else { scale.max(guess.sources) };
        }
        scales
    }

    /// Fails if the armed state is too large to check, or has grown by a numerical instability.
    ///
    /// A stable scheme grows by no more than a low power of the time. Faster growth only prompts a
    /// test of the scheme, since it may be physical.
    pub fn require_stability(&mut self, data: &[ArrayView3<'_, T>]) -> Result<(), Error> {
        self.first_scales();
        let (Some((station, _)), Some((start, scales))) = (&self.armed, &self.origin) else {
            return Ok(());
        };
        let Plan { stencil, shape, choice, .. } = &self.plan;
        let Station { step, reading, open } = station;
        let get_peak = |array: usize| reading.peaks[array].largest();
        if let Some(array) =
            (0..reading.peaks.len()).find(|&array| get_peak(array) > get_max_value(T::PRECISION))
        {
            let name = &stencil.state_names()[array];
            return Err(Error::from_overflow(name, T::PRECISION, *step, [get_peak(array); 2]));
        }
        let step_count = step - start;
        let max_growth = EXPONENTIAL_GROWTH * (step_count as f64 + 1.0).powi(3);
        let grown_field = open.iter().find_map(|(watch, forecast)| {
            let field = choice.lattices[watch.lattice].probes.field();
            let guess = forecast.guess.as_ref().filter(|guess| !guess.is_monotone)?;
            (guess.scale > max_growth * scales[field]).then_some(field)
        });
        let Some(field) = grown_field else { return Ok(()) };
        if is_numerically_unstable(stencil, *shape, data, step_count) {
            let peak = get_peak(field);
            return Err(Error::Unstable {
                field: stencil.state_names().swap_remove(field),
                symptom: format!("has grown to {peak:.1e} by step {step}, with alternating sign"),
            });
        }
        self.origin = None;
        Ok(())
    }

    /// Returns the least sensitive of the tripwires that the committed windows have widened.
    pub fn find_widened_tripwire(&self) -> Option<WidenedTripwire> {
        let lattices = self.tripwires.iter().zip(&self.plan.choice.lattices);
        let widened = lattices.filter_map(|(tripwire, lattice)| {
            let (factor, sensitivity) = tripwire.get_widening()?;
            let field = self.plan.stencil.fields[lattice.probes.field()].name.clone();
            Some(WidenedTripwire { field, factor, sensitivity })
        });
        widened.reduce(WidenedTripwire::select_least_sensitive)
    }
}
