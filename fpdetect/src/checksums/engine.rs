//! Checksums of an engine's state, data, series and traces.

use std::marker::PhantomData;
use std::ops::Range;

use recovery::{Detection, Evidence, MAX_ATTEMPTS, Report, Seal};
use stencils::{Arrays, Engine, Grid, Real, Stencil};

use super::{SeriesChecksums, describe_change, locate_change};
use crate::{Error, Share};

/// The checksums of everything that a run on an engine reads and produces.
///
/// Create them as soon as the arrays are loaded, and [lend](crate::Driver::split_mut) them to
/// [`Plan::run`](crate::Plan::run), which keeps them up to date. Check the arrays after each use
/// outside a window, such as planning or writing a file: a fault in memory persists, so if nothing
/// has changed, that use has seen the right values.
#[derive(Clone, Debug)]
pub struct Checksums<T> {
    /// The last verified state.
    pub(crate) state: GridSeals<T>,
    pub(crate) data: GridSeals<T>,
    pub(crate) series: SeriesChecksums,
    /// The traces up to the last verified state, and up to the last step that was taken.
    verified_traces: TraceSeals,
    recorded_traces: TraceSeals,
}

impl<T: Real> Checksums<T> {
    /// Computes the checksums of the series of `stencil`, and of its `state` and `data` at step 0.
    pub fn new(stencil: &Stencil, state: &[Grid<T>], data: &[Grid<T>]) -> Self {
        let data_names = stencil.data.iter().map(|array| array.name.clone()).collect();
        Self {
            state: GridSeals::new(Evidence::Digest, stencil.state_names(), state),
            data: GridSeals::new(Evidence::Seal, data_names, data),
            series: SeriesChecksums::new(&stencil.series),
            verified_traces: TraceSeals::default(),
            recorded_traces: TraceSeals::default(),
        }
    }

    /// Trusts the state and traces of `engine` as those after `step` steps, such as a checkpoint's.
    pub fn restart(&mut self, engine: &Engine<T>, step: u64) {
        self.recorded_traces = TraceSeals::default();
        self.record_traces(engine, step);
        self.commit(&seal_grids(engine.state()));
    }

    /// Calls `work`, such as planning, until `arrays` and the series are intact after it. Returns its
    /// last result, and the changes that were repaired on all ranks, if there is a `share`. All
    /// processes must call it.
    ///
    /// # Errors
    /// If a change cannot be repaired, or the inputs keep changing.
    pub fn use_inputs<R>(
        &self,
        arrays: &mut Arrays<T>,
        share: Option<&Share>,
        mut work: impl FnMut(&Arrays<T>) -> R,
    ) -> Result<(R, Vec<Detection>), Error> {
        let mut report = Report::default();
        for _ in 0..MAX_ATTEMPTS {
            let result = work(arrays);
            let changes = self.repair_inputs(arrays, share);
            if changes.is_empty() {
                return Ok((result, report.detections));
            }
            report.detections.extend(changes);
            if report.unrepaired().is_some() {
                break;
            }
        }
        Err(Error::Unrepaired(report))
    }

    fn repair_inputs(&self, arrays: &mut Arrays<T>, share: Option<&Share>) -> Vec<Detection> {
        let mut changes = Vec::new();
        for (seals, grids) in [(&self.state, &mut arrays.state), (&self.data, &mut arrays.data)] {
            if let Some(found) = seals.find_change(grids, &(0..0)) {
                changes.push(Detection {
                    repaired: seals.repair(grids),
                    ..locate_in_grid(share, found)
                });
            }
        }
        let all_steps = 0..u64::MAX;
        if let Some(found) = self.series.find_change(&all_steps) {
            let repaired = self.series.repair(&all_steps);
            changes.push(Detection { window: 0..0, repaired, ..found });
        }
        gather_detections(share, changes)
    }

    /// Repairs the last verified state in `engine`, and its traces if `includes_traces`. Returns the
    /// changes on all ranks, if there is a `share`, each marked as repaired or not. All processes must
    /// call it.
    pub fn repair_results(
        &self,
        engine: &mut Engine<T>,
        includes_traces: bool,
        share: Option<&Share>,
    ) -> Vec<Detection> {
        let TraceSeals { seals, row_count } = &self.verified_traces;
        let window = *row_count..*row_count;
        let mut changes = Vec::new();
        if let Some(found) = self.state.find_change(engine.state(), &window) {
            let repaired = self.state.repair(engine.state_mut());
            changes.push(Detection { repaired, ..locate_in_grid(share, found) });
        }
        for (index, seal) in seals.iter().enumerate().filter(|_| includes_traces) {
            let receiver = &engine.sweeper.get_receivers()[index];
            let name = receiver.name.clone();
            let lengths = [*row_count as usize, receiver.points.len()];
            let rows = &mut engine.sweeper.traces_mut()[index][..lengths[0] * lengths[1]];
            if let Some(region) = locate_change::<T>(seal, &Seal::of(rows), &lengths) {
                let found = describe_change(Evidence::Digest, &window, &name, region);
                changes.push(Detection { repaired: seal.mend(rows), ..found });
            }
        }
        gather_detections(share, changes)
    }

    /// Returns whether `engine` still holds the last verified state and its traces.
    pub fn are_results_intact(&self, engine: &Engine<T>) -> bool {
        let mut traces = TraceSeals::default();
        traces.extend(engine, self.verified_traces.row_count);
        let actual = seal_grids(engine.state()).into_iter().chain(traces.seals);
        actual
            .zip(self.state.seals.iter().chain(&self.verified_traces.seals))
            .all(|(actual, expected)| expected.matches(&actual))
    }

    /// Adds the rows that `engine` has recorded since the last call, up to `step`.
    pub(crate) fn record_traces(&mut self, engine: &Engine<T>, step: u64) {
        self.recorded_traces.extend(engine, step);
    }

    /// Adds the rows since the last verified state again, after they have been overwritten.
    pub(crate) fn record_traces_again(&mut self, engine: &Engine<T>) {
        let step = self.recorded_traces.row_count;
        self.discard_unverified_traces();
        self.record_traces(engine, step);
    }

    pub(crate) fn discard_unverified_traces(&mut self) {
        self.recorded_traces.clone_from(&self.verified_traces);
    }

    pub(crate) fn hash_traces(&self) -> u64 {
        Seal::fingerprint(&self.recorded_traces.seals)
    }

    /// Trusts the state with these `seals`, and the traces that were recorded up to it.
    pub(crate) fn commit(&mut self, seals: &[Seal]) {
        self.state.seals = seals.to_vec();
        self.verified_traces.clone_from(&self.recorded_traces);
    }
}

/// The seals of some named grids of one shape.
#[derive(Clone, Debug)]
pub(crate) struct GridSeals<T> {
    /// The kind of detection that a change is.
    evidence: Evidence,
    names: Vec<String>,
    lengths: Vec<usize>,
    pub seals: Vec<Seal>,
    values: PhantomData<T>,
}

impl<T: Real> GridSeals<T> {
    pub fn new(evidence: Evidence, names: Vec<String>, grids: &[Grid<T>]) -> Self {
        let lengths = grids.first().map(|grid| grid.shape().to_vec()).unwrap_or_default();
        Self { evidence, names, lengths, seals: seal_grids(grids), values: PhantomData }
    }

    pub fn find_change(&self, grids: &[Grid<T>], window: &Range<u64>) -> Option<Detection> {
        self.compare(&seal_grids(grids), window)
    }

    /// Returns the first difference between these seals and `other`, which are of the same grids.
    pub fn compare(&self, other: &[Seal], window: &Range<u64>) -> Option<Detection> {
        self.names.iter().zip(&self.seals).zip(other).find_map(|((name, own), other)| {
            let region = locate_change::<T>(own, other, &self.lengths)?;
            Some(describe_change(self.evidence, window, name, region))
        })
    }

    #[must_use]
    pub fn repair(&self, grids: &mut [Grid<T>]) -> bool {
        Seal::mend_all(&self.seals, grids)
    }
}

/// One seal per receiver, of its first `row_count` rows.
#[derive(Clone, Debug, Default)]
struct TraceSeals {
    seals: Vec<Seal>,
    row_count: u64,
}

impl TraceSeals {
    fn extend<T: Real>(&mut self, engine: &Engine<T>, row_count: u64) {
        let all_traces = engine.sweeper.traces();
        self.seals.resize_with(all_traces.len(), || Seal::blank::<T>(0));
        for (seal, traces) in self.seals.iter_mut().zip(all_traces) {
            let column_count = traces.shape().lengths()[2];
            let [start, end] = [self.row_count, row_count]
                .map(|rows| traces.len().min(rows as usize * column_count));
            seal.append(start, &traces[start..end]);
        }
        self.row_count = row_count;
    }
}

pub(crate) fn seal_grids<T: Real>(grids: &[Grid<T>]) -> Vec<Seal> {
    grids.iter().map(|grid| Seal::of(grid)).collect()
}

/// Moves the region of `detection` from the cells that this rank holds to the whole grid.
fn locate_in_grid(share: Option<&Share>, detection: Detection) -> Detection {
    let Some(share) = share else { return detection };
    Detection { region: share.subdomain.held.enclosing(&detection.region), ..detection }
}

/// Returns the detections of all ranks, given this process's `own`. Those of a rank are its leader's.
fn gather_detections(share: Option<&Share>, mut own: Vec<Detection>) -> Vec<Detection> {
    let Some(share @ Share { ranks, .. }) = share else { return own };
    own.iter_mut().for_each(|found| found.rank = share.is_part().then(|| ranks.rank()));
    ranks.reduce(&ranks.once(|| own.clone()), |low, high| [low, high].concat())
}
