//! A lattice of probes on a diffusion: its tables, and the threshold of each probe.

#[cfg(feature = "exact")]
mod certify;

use std::array::from_fn;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayView3, aview0};
use rayon::prelude::*;
use stencils::{Boundary, Real, Shape};

use super::bounds::{BASE_GROUP, Bounds};
use super::{Diffusion, indicator};
use crate::binades::Peaks;
use crate::bound::{Bound, Up, unit_roundoff};
use crate::layout::{Comb, Extent, Layout, Pattern, Regularity};
use crate::part::Part;
use crate::probes::{Distrust, Expectation, Forecast, Probes};
use crate::reading::{Total, Weighing, Weights, source_values, weigh_sources};
use crate::table::Table;

/// How many lengths of window keep their tables.
const KEPT_LENGTHS: usize = 4;

/// A choice of probes, with what follows from it before any table is built.
#[derive(Clone, Debug)]
pub(super) struct Design<'a> {
    pub model: &'a Diffusion,
    pub bounds: &'a Bounds<Up>,
    pub shape: Shape,
    pub pattern: Pattern,
    /// The group whose widths the tables have.
    pub table_group: usize,
    /// How many times over a path that the small grid gets wrong can count, once it is stretched.
    pub crowding: f64,
}

impl<'a> Design<'a> {
    /// Probes whose tables serve data that differ by `factor` from near to far.
    pub fn new(
        model: &'a Diffusion,
        bounds: &'a Bounds<Up>,
        shape: Shape,
        pattern: Pattern,
        factor: f64,
    ) -> Self {
        let mut design = Self { model, bounds, shape, pattern, table_group: 0, crowding: 1.0 };
        // Stretching copies a middle cell over the whole probe, and a mirror can send the paths
        // of all the small grid's cells to that one.
        for axis in 0..3 {
            let cone = bounds.groups[bounds.groups.len() - 1].widths[axis];
            design.crowding *= match model.regularities[axis] {
                _ if design.thickness(axis) == 1 => 1.0,
                Regularity::Constant if design.is_whole(axis) => 1.0,
                _ if model.field.boundaries[axis].has(Boundary::Mirror) => (2 * cone + 2) as f64,
                _ => 2.0,
            };
        }
        design.table_group = bounds.essential_group(factor.max(design.crowding));
        design
    }

    /// The most cells that a probe has along an axis.
    pub fn thickness(&self, axis: usize) -> usize {
        match self.pattern {
            Pattern::Sums(size) => size[axis].min(self.shape.lengths()[axis]),
            Pattern::Points(_) => 1,
        }
    }

    pub fn is_whole(&self, axis: usize) -> bool {
        self.thickness(axis) == self.shape.lengths()[axis]
    }

    pub fn margin(&self, axis: usize) -> usize {
        self.bounds.groups[self.table_group].widths[axis]
    }

    /// Sums always use their whole table, whose margin also keeps the stretching exact enough.
    pub fn narrowest_cut(&self) -> usize {
        match self.pattern {
            Pattern::Sums(_) => self.table_group,
            Pattern::Points(_) => BASE_GROUP,
        }
    }

    /// The largest threshold per cell of a probe, relative to the scale.
    ///
    /// No input exceeds the scale, and no term of a source does.
    pub fn relative_threshold<N: Bound>(&self, bounds: &Bounds<N>) -> N {
        let factors = bounds.factors(self.narrowest_cut(), self.table_group, self.crowding);
        let inputs = 1 + bounds.lookahead * self.model.source_terms();
        let floor = self.model.floor();
        N::total(factors) * (inputs as f64).into() + bounds.underflow.clone() * floor.recip().into()
    }

    /// A 128th of the threshold is rarely exceeded. Thin probes each see only part of a fault, so
    /// they go down to half that, but not below ten roundings. A flow carries the bias from probe to
    /// probe, and a point averages none of it away.
    fn drift(&self) -> f64 {
        let is_symmetric = |axis: usize| self.model.is_symmetric(axis);
        if matches!(self.pattern, Pattern::Points(_)) || !(0..3).all(is_symmetric) {
            return 1.0 / 16.0;
        }
        let least = if self.dilution() > 0 { 1.0 / 256.0 } else { 1.0 / 128.0 };
        (10.0 * unit_roundoff(self.model.precision) / self.bounds.rounding.0)
            .clamp(least, 1.0 / 128.0)
    }

    pub fn layout(&self) -> Layout {
        Layout(from_fn(|axis| {
            let length = self.shape.lengths()[axis];
            let (teeth, regularity) =
                (self.pattern.teeth(axis, length), self.model.regularities[axis]);
            Comb::new(length, self.model.is_periodic(axis), teeth, self.margin(axis), regularity)
        }))
    }

    pub fn probes(&self) -> DiffusionProbes {
        let cuts = 0..=self.table_group;
        DiffusionProbes {
            model: self.model.clone(),
            bounds: self.bounds.clone(),
            shape: self.shape,
            layout: Arc::new(self.layout()),
            cuts: self.narrowest_cut()..self.table_group + 1,
            factors: cuts
                .map(|cut| self.bounds.factors(cut, self.table_group, self.crowding))
                .collect(),
            tables: VecDeque::new(),
            source_peaks: None,
            part: None,
            drift: self.drift(),
            #[cfg(feature = "exact")]
            pattern: self.pattern,
        }
    }
}

/// The tables for one length of window.
#[derive(Clone, Debug)]
struct Tables {
    steps: u64,
    state: Arc<[Table]>,
    sources: Arc<[Table]>,
    /// What the sources add to each probe over the window.
    forcing: Option<Vec<f64>>,
}

#[derive(Clone, Debug)]
pub(crate) struct DiffusionProbes {
    model: Diffusion,
    bounds: Bounds<Up>,
    shape: Shape,
    layout: Arc<Layout>,
    /// The groups at which a table may be cut.
    cuts: Range<usize>,
    /// For each cut, the factor on each group's peak.
    factors: Vec<Vec<Up>>,
    /// The most recently used first.
    tables: VecDeque<Tables>,
    source_peaks: Option<Peaks>,
    /// If there is one, each rank reads its own part of the sources.
    part: Option<Arc<Part>>,
    /// The share of its threshold by which a probe's bias may change from one window to the next.
    drift: f64,
    #[cfg(feature = "exact")]
    pattern: Pattern,
}

impl DiffusionProbes {
    fn tables(&self, steps: u64) -> &Tables {
        self.tables.iter().find(|tables| tables.steps == steps).expect("a prepared window")
    }

    fn build_tables(&self, steps: u64) -> Tables {
        let with_sources = !self.model.sources.is_empty();
        let build = |extents: [Extent; 3]| {
            let shape = self.shape.resized(extents.map(Extent::len));
            let closing = indicator(shape.lengths(), extents.map(Extent::own_range));
            let mut adjoint = self.model.adjoint_engine(shape, closing.view(), with_sources);
            adjoint.advance(0..steps);
            // Of an axis that is folded in two, the first half serves for both.
            let kept = |axis: usize| 0..extents[axis].len().min(self.layout.0[axis].slots);
            let mut tables = adjoint.state().iter().map(|weights| {
                Table::new(weights.view().slice_each_axis(|axis| kept(axis.axis.0).into()))
            });
            (tables.next().expect("the state's table"), tables.next())
        };
        let (state, sources): (Vec<_>, Vec<_>) =
            self.layout.classes().into_par_iter().map(build).unzip();
        Tables {
            steps,
            state: state.into(),
            sources: sources.into_iter().flatten().collect(),
            forcing: None,
        }
    }

    fn forcing<T: Real>(&self, tables: &Arc<[Table]>, data: &[ArrayView3<'_, T>]) -> Vec<f64> {
        let mut forcing = vec![0.0; self.layout.probe_count()];
        let weighing = self.weighing(Weights::Tables(tables.clone(), 1.0), true);
        let grid = (self.shape, self.part.as_ref());
        weigh_sources(weighing, grid, self.model.sources.iter(), data, &mut forcing);
        forcing
    }

    fn weighing(&self, weights: Weights, looks_ahead: bool) -> Weighing {
        Weighing {
            layout: self.layout.clone(),
            weights: vec![weights],
            looks_ahead,
            cuts: Vec::new(),
        }
    }

    /// All that the sources can add in a window. Those of cells that a wall holds never count.
    fn source_peaks<T: Real>(&self, data: &[ArrayView3<'_, T>], block: [usize; 3]) -> Peaks {
        let (updated, one) = (self.model.field.updated_cells(self.shape), T::one());
        let (one, part) = (aview0(&one), self.part.as_deref());
        let offset = part.map_or([0; 3], |part| part.offset);
        let mut peaks = Peaks::zeros(self.shape.lengths(), block);
        for source in &self.model.sources {
            let factor =
                Up(self.bounds.lookahead as f64) * Up(self.model.rounding.magnitude(source));
            let values = source_values(source, (self.shape, part), data, &one);
            let mut own = Peaks::zeros(self.shape.lengths(), block).of(&values, offset, &updated);
            part.inspect(|part| part.team.complete_peaks(&mut own));
            peaks.add(factor, &own);
        }
        peaks
    }

    /// The peaks of the state, plus those of the sources.
    fn inputs(&self, state: &[Peaks]) -> Peaks {
        let mut peaks = state[0].clone();
        peaks.add(Up(1.0), self.source_peaks.as_ref().expect("a prepared window"));
        peaks
    }

    /// For each probe, the essential widths at the binade difference of the data around it.
    fn essential_widths(&self, inputs: &Peaks) -> Vec<[usize; 3]> {
        let groups = &self.bounds.groups;
        let [near, far] =
            [0, self.cuts.end - 1].map(|group| inputs.around(&self.layout, groups[group].widths));
        let widths = |(near, far): (f64, f64)| {
            let group = self.bounds.essential_group(if far > near { far / near } else { 1.0 });
            groups[group.clamp(self.cuts.start, self.cuts.end - 1)].widths
        };
        near.into_iter().zip(far).map(widths).collect()
    }
}

impl<T: Real> Probes<T> for DiffusionProbes {
    fn field(&self) -> usize {
        0
    }

    fn closing(&self) -> Weighing {
        self.weighing(Weights::Uniform(1.0), false)
    }

    fn share(&mut self, part: &Arc<Part>) {
        self.part = Some(part.clone());
    }

    fn prepare(&mut self, steps: u64, data: &[ArrayView3<'_, T>], block: [usize; 3]) {
        if self.source_peaks.is_none() {
            self.source_peaks = Some(self.source_peaks(data, block));
        }
        let known = self.tables.iter().position(|tables| tables.steps == steps);
        let known = known.and_then(|index| self.tables.remove(index));
        let mut tables = known.unwrap_or_else(|| self.build_tables(steps));
        tables.forcing.get_or_insert_with(|| self.forcing(&tables.sources, data));
        self.tables.truncate(KEPT_LENGTHS - 1);
        self.tables.push_front(tables);
    }

    fn opening(&self, steps: u64, recent: Option<&[Peaks]>) -> Weighing {
        let mut opening =
            self.weighing(Weights::Tables(self.tables(steps).state.clone(), 1.0), true);
        if let Some(recent) = recent.filter(|_| self.cuts.len() > 1) {
            opening.cuts = self.essential_widths(&self.inputs(recent));
        }
        opening
    }

    fn forecast(
        &self,
        steps: &Range<u64>,
        opening: &Weighing,
        totals: &[Total],
        peaks: &[Peaks],
    ) -> Forecast {
        let Bounds { growth, rounding, underflow, groups, .. } = &self.bounds;
        let inputs = self.inputs(peaks);
        // Waking other threads would take longer than a small grid's peaks.
        let shared = groups.par_iter().with_min_len((1 << 16) / inputs.block_count());
        let peaks: Vec<_> = shared.map(|group| inputs.around(&self.layout, group.widths)).collect();
        let forcing =
            self.tables(steps.end - steps.start).forcing.as_ref().expect("a prepared window");
        let expect = |(probe, teeth): (usize, [usize; 3])| {
            let is_cut_at = |&group: &usize| opening.cuts.get(probe) == Some(&groups[group].widths);
            let cut = self.cuts.clone().rfind(is_cut_at).unwrap_or(self.cuts.end - 1);
            let terms = self.factors[cut]
                .iter()
                .zip(&peaks)
                .map(|(&factor, peaks)| factor * Up(peaks[probe]));
            let cells: usize = self.layout.cells(teeth).iter().map(Range::len).product();
            let threshold = ((Up::total(terms) + *underflow) * Up(cells as f64)).0;
            let value = totals[probe].value() + forcing[probe];
            // Errors that do not add up to a bias average out over the cells and steps of a probe.
            let scatter = 0.3 / (cells as f64 * self.bounds.lookahead as f64).sqrt();
            Expectation { value, threshold, usual: threshold * scatter.max(self.drift) }
        };
        Forecast {
            probes: self
                .layout
                .probes()
                .collect::<Vec<_>>()
                .into_par_iter()
                .with_min_len(1024)
                .enumerate()
                .map(expect)
                .collect(),
            shares: Arc::new([1.0]),
            guess: None,
            peak: ((*growth + *rounding) * Up(inputs.largest()) + *underflow).0,
        }
    }

    fn forget_sources(&mut self) {
        self.source_peaks = None;
        self.tables.iter_mut().for_each(|tables| tables.forcing = None);
    }

    fn forget_tables(&mut self, which: Distrust) {
        Probes::<T>::forget_sources(self);
        self.tables.retain(|tables| {
            tables.state.iter().chain(&*tables.sources).all(|table| which.spares(table))
        });
    }

    fn tables_mut(&mut self) -> Vec<&mut [f64]> {
        let lists = self.tables.iter_mut().flat_map(|own| [&mut own.state, &mut own.sources]);
        lists.flat_map(Table::weights_mut).collect()
    }

    fn duplicate(&self) -> Box<dyn Probes<T>> {
        Box::new(self.clone())
    }

    fn table_bytes(&self) -> usize {
        let tables =
            self.tables.iter().flat_map(|tables| tables.state.iter().chain(&*tables.sources));
        tables.map(Table::bytes).sum()
    }

    #[cfg(feature = "exact")]
    fn certify(&self) -> Result<crate::Certificate, crate::Error> {
        Ok(self.certificate())
    }
}
