//! A lattice of probes on one field of any stencil.
//!
//! With weights `w[n]` from the adjoint run, a probe misses its prediction by at most
//!
//! ```text
//! Σₙ ‖w[n]‖ · rounding  +  3 Σₙ ‖w[n] next to a cut‖ · peak after a step  +  2γ maxₙ ‖w[n]‖ · peak
//! ```
//!
//! summed over the arrays, for the steps, the cut-off grid and the two readings. Each term is a
//! multiple of the field's scale, and every operation rounds up.

use std::array::from_fn;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use ndarray::ArrayView3;
use rayon::prelude::*;
use stencils::{Grid, Input, Precision, Real, Tap};

use super::closing::{Closing, Profile};
use super::sweep::{Surroundings, Sweep, Swept};
use super::traces::TraceGroup;
use super::{Scheme, UnitCosts};
use crate::Arithmetic;
use crate::binades::Peaks;
use crate::bound::{Bound, Up, bits_above, overflow_limit, power_of_two, unit_roundoff};
use crate::gains::{Gains, Size};
use crate::layout::{Comb, Layout, Pattern, Regularity};
use crate::map::Census;
use crate::probes::{Distrust, Expectation, Forecast, Guess, Probes, scale_of};
use crate::reading::{READING_DEPTH, Total, Weighing, Weights, weigh_sources};
use crate::table::Table;

/// A window whose values grow more than this is replayed. That bounds what a fault can leave.
pub(super) const USUAL_GROWTH: f64 = 63.0;

/// The lookahead, the cells of each probe along each axis, and the margins of their tables.
type Design = (u64, [Vec<Range<usize>>; 3], [usize; 3]);

/// The tables for one length of window.
#[derive(Clone, Debug)]
struct Tables {
    steps: u64,
    /// For each array of the state, and for each field with a constant source.
    state: Vec<Arc<[Table]>>,
    sources: Vec<Arc<[Table]>>,
    /// For each probe: some series, and a row of responses to each.
    responses: Vec<(Vec<usize>, Table)>,
    forcing: Option<Vec<f64>>,
}

impl Tables {
    fn all(&self) -> impl Iterator<Item = &Table> {
        let dense = self.state.iter().chain(&self.sources).flat_map(|tables| tables.iter());
        dense.chain(self.responses.iter().map(|(_, table)| table))
    }
}

/// What the sweeps of a full window have shown.
#[derive(Clone, Debug, Default)]
pub(super) struct Findings {
    /// For each probe, its threshold relative to the scale.
    pub thresholds: Arc<[f64]>,
    /// For each probe, the tripwire's width relative to the scale, and its weights' largest norm.
    scatters: Vec<f64>,
    norms: Vec<f64>,
    /// For each probe, the bias that the weights' rounding may cause, as a share of its value.
    drifts: Vec<f64>,
    pub census: Census,
    pub growth: f64,
    /// The largest share of a threshold that comes from the cuts.
    pub cut_share: f64,
}

#[derive(Clone, Debug)]
pub(super) struct GeneralProbes {
    scheme: Scheme,
    field: usize,
    lookahead: u64,
    layout: Arc<Layout>,
    closing: Closing,
    /// For each probe, the samples that it sums. Empty if the probes sum cells of the state.
    trace_groups: Arc<[TraceGroup]>,
    /// The closing profile on each probe, unless it is flat. Empty while it has to be built.
    profiles: Arc<[Table]>,
    /// For each array, the share of its size that counts towards the field's scale.
    shares: Arc<[f64]>,
    pub findings: Findings,
    /// The most recently used first.
    tables: VecDeque<Tables>,
    sources_are_known: bool,
}

impl GeneralProbes {
    pub fn new<T: Real>(
        scheme: &Scheme,
        field: usize,
        (lookahead, pattern, margins): (u64, Pattern, [usize; 3]),
        data: &[ArrayView3<'_, T>],
    ) -> Self {
        let teeth = from_fn(|axis| pattern.teeth(axis, scheme.shape.lengths()[axis]));
        let closing = Closing::new(scheme, field, lookahead, data);
        Self::build(scheme, field, (lookahead, teeth, margins), closing, Vec::new(), data)
    }

    /// Builds one probe for each of `groups`, whose points lie in the cells of the `design`.
    pub fn for_traces<T: Real>(
        scheme: &Scheme,
        field: usize,
        design: Design,
        groups: Vec<TraceGroup>,
        data: &[ArrayView3<'_, T>],
    ) -> Self {
        let closing = Closing { profile: Profile::Flat, factors: vec![0.0; scheme.owners().len()] };
        Self::build(scheme, field, design, closing, groups, data)
    }

    /// Returns the bits that `lattices` certify if no weight is negative.
    ///
    /// What is left of a fault has one sign. A sum that passes holds at most 1¼ thresholds of it,
    /// each run's own rounding adds one, and a quarter covers the fault's own share.
    pub fn certify_sums(lattices: &[Self]) -> i32 {
        let thresholds =
            lattices.iter().flat_map(|probes| probes.findings.thresholds.iter().copied());
        bits_above((Up(3.5) * Up(thresholds.fold(0.0, Real::louder))).0)
    }

    fn build<T: Real>(
        scheme: &Scheme,
        field: usize,
        (lookahead, teeth, margins): Design,
        closing: Closing,
        trace_groups: Vec<TraceGroup>,
        data: &[ArrayView3<'_, T>],
    ) -> Self {
        let layout = Layout(from_fn(|axis| {
            let (length, periodic) =
                (scheme.shape.lengths()[axis], scheme.is_periodic(axis) == Some(true));
            let margin = if scheme.is_periodic(axis).is_some() { margins[axis] } else { length };
            Comb::new(length, periodic, teeth[axis].clone(), margin, Regularity::None)
        }));
        let shares = scheme.shares(field);
        let mut probes = Self {
            scheme: scheme.clone(),
            field,
            lookahead,
            layout: Arc::new(layout),
            closing,
            trace_groups: trace_groups.into(),
            profiles: Arc::new([]),
            shares: scheme.owners().into_iter().map(|owner| shares[owner]).collect(),
            findings: Findings::default(),
            tables: VecDeque::new(),
            sources_are_known: true,
        };
        let swept = probes.sweep(lookahead, data);
        probes.findings = probes.analyse(&swept);
        probes.tables.push_front(tables(lookahead, swept));
        probes
    }

    fn sweep<T: Real>(&self, steps: u64, data: &[ArrayView3<'_, T>]) -> Vec<Swept> {
        let threads = (rayon::current_num_threads() / self.layout.probe_count()).max(1);
        let sweep = |sweeper: &mut _, teeth| {
            let around = Surroundings::new(&self.scheme, &self.layout, teeth);
            let profile = self.closing.profile_on(&self.layout.cells(teeth), data);
            let group = self.trace_groups.get(self.layout.probe(teeth));
            Sweep::run(
                (&self.scheme, &around, &self.closing),
                &profile,
                group,
                steps,
                data,
                (sweeper, threads),
            )
        };
        self.layout.probes().collect_vec().into_par_iter().map_init(|| None, sweep).collect()
    }

    /// A shorter window's weights are those of a full one's last steps, so these findings hold for
    /// it too.
    fn analyse(&self, swept: &[Swept]) -> Findings {
        let UnitCosts { peaks, roundings, after_a_step } =
            self.scheme.unit_costs(self.field, self.lookahead);
        let weighted = |norms: &[Up], costs: &[Up]| {
            Up::total(norms.iter().zip(costs).map(|(&norm, &cost)| norm * cost))
        };
        let mut findings = Findings::default();
        let mut thresholds = Vec::new();
        for (probe, swept) in swept.iter().enumerate() {
            let cuts = Up(3.0) * weighted(&swept.cuts, &after_a_step);
            let readings = Up::gamma(2 * (READING_DEPTH + 4), Precision::F64)
                * weighted(&swept.largest, &peaks);
            let readings = self.trace_groups.get(probe).map_or(readings, |group| {
                let norm = swept.steps[self.field];
                readings + group.bound_rounding(self.scheme.precision, self.lookahead, norm)
            });
            let threshold = (weighted(&swept.steps, &roundings) + cuts + readings).0;
            let squares: f64 = swept
                .squares
                .iter()
                .zip(&peaks)
                .map(|(squares, peak)| squares * peak.0 * peak.0)
                .sum();
            findings.scatters.push(
                8.0 * unit_roundoff(self.scheme.precision) * squares.sqrt()
                    + (readings.0 + cuts.0) / 16.0,
            );
            findings.norms.push(weighted(&swept.largest, &peaks).0);
            findings
                .drifts
                .push(self.scheme.drifts[self.field] * swept.steps[self.field].0 / swept.mass);
            findings.growth = findings.growth.louder(swept.growth);
            findings.cut_share = findings.cut_share.max(cuts.0 / threshold);
            for (weight, count) in swept.levels.counts() {
                findings.census.add(self.certified_bits(weight, threshold), count as f64);
            }
            thresholds.push(threshold);
        }
        Findings { thresholds: thresholds.into(), ..findings }
    }

    /// The bits that a weight certifies.
    ///
    /// A probe passes within a quarter of its threshold, and rounding can hide another whole one.
    /// Both grow with the fault, which a stable scheme magnifies at most `T + 1` times.
    fn certified_bits(&self, weight: f64, threshold: f64) -> i8 {
        let needed = Up(threshold) * Up(1.0 + Guess::PASS);
        match (weight - (needed * Up(self.lookahead as f64 + 1.0)).0).next_down() {
            weight if weight > 0.0 => {
                bits_above((needed.0 / weight).next_up()).clamp(-127, 127) as i8
            }
            _ => i8::MIN,
        }
    }

    fn tables(&self, steps: u64) -> &Tables {
        self.tables.iter().find(|tables| tables.steps == steps).expect("a prepared window")
    }

    fn weighing(&self, weights: impl Iterator<Item = Weights>, looks_ahead: bool) -> Weighing {
        Weighing {
            layout: self.layout.clone(),
            weights: weights.collect(),
            looks_ahead,
            cuts: Vec::new(),
        }
    }

    fn forcing<T: Real>(&self, tables: &Tables, data: &[ArrayView3<'_, T>]) -> Vec<f64> {
        let mut forcing = vec![0.0; self.layout.probe_count()];
        for (field, tables) in
            tables.sources.iter().enumerate().filter(|(_, tables)| !tables.is_empty())
        {
            let weighing = self.weighing([Weights::Tables(tables.clone(), 1.0)].into_iter(), true);
            let constant = self.scheme.sources(field).filter(|tap| tap.series.is_none());
            weigh_sources(weighing, (self.scheme.shape, None), constant, data, &mut forcing);
        }
        forcing
    }

    /// The field's scale, from the sizes of all arrays.
    fn scale(&self, sizes: impl Iterator<Item = f64>) -> f64 {
        scale_of(&self.shares, sizes).max(self.scheme.floor())
    }

    /// A bound on the scale through `steps`. For waves it is far too large, or even infinite.
    fn largest_scale(&self, steps: &Range<u64>, peaks: &[Peaks]) -> f64 {
        let mut sizes: Vec<_> = peaks.iter().map(|peaks| Size::exact(peaks.largest())).collect();
        let mut scale = self.scale(peaks.iter().map(Peaks::largest));
        for step in steps.clone() {
            sizes = self
                .scheme
                .gains
                .propagate(&sizes, |field| self.scheme.gains.source_total(field, step));
            scale = self.scale(sizes.iter().map(|size| size.peak.0)).max(scale);
        }
        let has_room = sizes.iter().all(|size| size.peak.0 < overflow_limit(self.scheme.precision));
        if has_room { scale.next_up() } else { f64::INFINITY }
    }
}

fn tables(steps: u64, swept: Vec<Swept>) -> Tables {
    let mut state: Vec<Vec<Table>> = swept[0].tables.iter().map(|_| Vec::new()).collect();
    let mut sources: Vec<Vec<Table>> = swept[0].source_tables.iter().map(|_| Vec::new()).collect();
    let mut responses = Vec::new();
    for swept in swept {
        state.iter_mut().zip(swept.tables).for_each(|(all, table)| all.push(table));
        sources.iter_mut().zip(swept.source_tables).for_each(|(all, table)| all.extend(table));
        responses.push((swept.series, swept.responses));
    }
    let [state, sources] = [state, sources].map(|lists| lists.into_iter().map(Arc::from).collect());
    Tables { steps, state, sources, responses, forcing: None }
}

impl<T: Real> Probes<T> for GeneralProbes {
    fn field(&self) -> usize {
        self.field
    }

    fn closing(&self) -> Weighing {
        let weights = self.closing.factors.iter().map(|&factor| match self.closing.profile {
            _ if factor == 0.0 => Weights::Nothing,
            Profile::Flat => Weights::Uniform(factor),
            _ => Weights::Tables(self.profiles.clone(), factor),
        });
        self.weighing(weights, false)
    }

    fn is_on_traces(&self) -> bool {
        !self.trace_groups.is_empty()
    }

    fn sum_traces(&self, traces: &[Grid<T>], steps: &Range<u64>) -> Vec<Total> {
        self.trace_groups.iter().map(|group| group.sum_samples(traces, steps)).collect()
    }

    fn prepare(&mut self, steps: u64, data: &[ArrayView3<'_, T>], _: [usize; 3]) {
        if !std::mem::replace(&mut self.sources_are_known, true) {
            self.scheme.gains =
                Gains::new(&self.scheme.stencil, self.scheme.shape, data, self.scheme.arithmetic);
        }
        if self.profiles.is_empty() && self.closing.profile != Profile::Flat {
            let profile =
                |teeth| Table::new(self.closing.profile_on(&self.layout.cells(teeth), data).view());
            self.profiles = self.layout.probes().map(profile).collect();
        }
        let known = self.tables.iter().position(|tables| tables.steps == steps);
        let known = known.and_then(|index| self.tables.remove(index));
        // Tables are as large as several states, so only those of one other length are kept.
        self.tables.truncate(1);
        let mut tables = known.unwrap_or_else(|| tables(steps, self.sweep(steps, data)));
        if tables.forcing.is_none() {
            tables.forcing = Some(self.forcing(&tables, data));
        }
        self.tables.push_front(tables);
    }

    fn opening(&self, steps: u64, _: Option<&[Peaks]>) -> Weighing {
        let weights =
            self.tables(steps).state.iter().zip(&*self.shares).map(
                |(tables, &share)| match share {
                    0.0 => Weights::Nothing,
                    _ => Weights::Tables(tables.clone(), 1.0),
                },
            );
        self.weighing(weights, true)
    }

    fn forecast(
        &self,
        steps: &Range<u64>,
        _: &Weighing,
        totals: &[Total],
        peaks: &[Peaks],
    ) -> Forecast {
        let Scheme { gains, stencil, .. } = &self.scheme;
        let Tables { responses, forcing, .. } = self.tables(steps.end - steps.start);
        let scale_sources = |size: fn(&Gains, usize, u64) -> f64| {
            let largest =
                |field| steps.clone().map(|step| size(gains, field, step)).fold(0.0, f64::max);
            self.scale((0..stencil.fields.len()).map(largest))
        };
        let sources = scale_sources(Gains::largest_source);
        let source_magnitudes = match self.scheme.arithmetic {
            Arithmetic::Engine => sources,
            Arithmetic::Any { .. } => scale_sources(Gains::find_largest_source_magnitude),
        };
        let opening = self.scale(peaks.iter().map(Peaks::largest));
        let (scale, largest_scale) = (opening.max(sources), self.largest_scale(steps, peaks));
        let series: Vec<Vec<f64>> = stencil
            .series
            .iter()
            .map(|series| steps.clone().map(|step| series.evaluate(step)).collect())
            .collect();
        // Waves round without bias, unless they ride on a constant, which rounds alike everywhere.
        let is_monotone = self.scheme.is_monotone();
        let bias = power_of_two(if is_monotone { -7 } else { -11 });
        let expect =
            |(probe, (&total, (heard, responses))): (usize, (&Total, &(Vec<usize>, Table)))| {
                let mut total = total;
                total.add(forcing.as_ref().expect("a prepared window")[probe]);
                for (row, &index) in heard.iter().enumerate() {
                    let (responses, _) = responses.rows([row, 0, 0], false);
                    series[index]
                        .iter()
                        .zip(responses)
                        .for_each(|(value, response)| total.add(value * response));
                }
                let (value, threshold) = (total.value(), self.findings.thresholds[probe]);
                let mean = (value.abs() / self.findings.norms[probe] / scale).min(1.0);
                let drift = if is_monotone {
                    0.0
                } else {
                    self.findings.drifts[probe] * value.abs() / scale
                };
                let usual = self.findings.scatters[probe] + bias * mean * threshold + drift;
                Expectation { value, threshold: (Up(threshold) * Up(largest_scale)).0, usual }
            };
        let has_sources = gains.sources.iter().any(|sources| sources.terms() > 0.0);
        let peak = USUAL_GROWTH
            * (opening + if has_sources { self.lookahead as f64 * sources } else { 0.0 });
        let (shares, thresholds) = (self.shares.clone(), self.findings.thresholds.clone());
        Forecast {
            probes: totals.iter().zip(responses).enumerate().map(expect).collect(),
            peak: largest_scale,
            shares,
            guess: Some(Guess { scale, sources, source_magnitudes, peak, thresholds, is_monotone }),
        }
    }

    fn forget_sources(&mut self) {
        self.sources_are_known = false;
        self.tables.iter_mut().for_each(|tables| tables.forcing = None);
        let enters_responses =
            |tap: &Tap| tap.series.is_some() && matches!(tap.input, Input::Data(_));
        if self.scheme.stencil.taps().any(enters_responses) {
            self.tables.clear();
        }
    }

    fn forget_tables(&mut self, which: Distrust) {
        self.tables.retain(|tables| tables.all().par_bridge().all(|table| which.spares(table)));
        self.tables.iter_mut().for_each(|tables| tables.forcing = None);
        if !self.profiles.iter().all(|table| which.spares(table)) {
            self.profiles = Arc::new([]);
        }
    }

    fn tables_mut(&mut self) -> Vec<&mut [f64]> {
        let tables =
            self.tables.iter_mut().flat_map(|Tables { state, sources, responses, .. }| {
                let dense = state.iter_mut().chain(sources).flat_map(Table::weights_mut);
                dense.chain(responses.iter_mut().map(|(_, table)| table.as_mut()))
            });
        tables.chain(Table::weights_mut(&mut self.profiles)).collect()
    }

    fn duplicate(&self) -> Box<dyn Probes<T>> {
        Box::new(self.clone())
    }

    fn table_bytes(&self) -> usize {
        self.tables.iter().flat_map(Tables::all).chain(&*self.profiles).map(Table::bytes).sum()
    }
}
