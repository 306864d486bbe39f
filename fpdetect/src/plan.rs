//! The probes for one problem, and what they guarantee.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use ndarray::ArrayView3;
use stencils::{Real, Shape, Stencil};

use crate::bound::power_of_two;
use crate::cost::CostModel;
use crate::diffusion::{self, Diffusion};
use crate::general::{self, Scheme};
use crate::layout::Pattern;
use crate::map::CertifiedMap;
use crate::part::Part;
use crate::probes::Probes;
use crate::reading::{Survey, Weighing, peaks};
use crate::schedule::{Schedule, Stacking, Watch, Window};
use crate::{Error, Request};

/// What a guard promises.
///
/// A field's *scale* is the largest magnitude that it, or any term of its multiplied-out update,
/// reaches in a window without a fault, and at least the [`floor`](Self::floor). It is also at
/// least the scale of any field that it reads, times the largest weight of those reads.
///
/// If one stored value changes between two steps by more than 2⁻ᵇ × scale, at a covered cell and step, then the
/// window's check fails, or what remains of the change at the window's end is below 2⁻ᵇ × scale in
/// every cell, as is its effect on every trace. A run without a fault is never reported corrupt, though it may replay a window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guarantee {
    /// The `b` above. It is small or even negative where rounding is as large as the values.
    pub bits: i32,
    /// The share of cells and steps that is covered.
    pub coverage: f64,
    /// The smallest scale: below it, underflow hides small changes.
    pub floor: f64,
}

impl Guarantee {
    /// With fewer bits than this, a fault that spoils the third digit may pass.
    pub(crate) const WEAK_BELOW: i32 = 10;

    /// 2⁻ᵇ: the size of the smallest guaranteed fault, relative to the scale.
    pub fn relative_size(&self) -> f64 {
        power_of_two(-self.bits)
    }

    /// Whether the guarantee is too coarse to vouch for a result by itself.
    pub fn is_weak(&self) -> bool {
        self.bits < Self::WEAK_BELOW
    }
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bits, size) = (self.bits, self.relative_size());
        let cells = match self.coverage {
            1.0 => "every cell and step".into(),
            share => format!("{:.1}% of cells and steps", (share * 1000.0).floor() / 10.0),
        };
        match bits {
            ..=0 => write!(
                f,
                "weak, no bits on {cells}: only a change above {size:.0} × the field's scale is sure to be caught"
            ),
            1..Self::WEAK_BELOW => write!(
                f,
                "weak, {bits} bits on {cells}: a change below {size:.1e} × the field's scale may pass"
            ),
            _ => write!(
                f,
                "{bits} bits on {cells}: no change above {size:.1e} × the field's scale survives"
            ),
        }
    }
}

/// Probes of one shape on one field.
#[derive(Clone, Debug)]
pub(crate) struct Lattice<T> {
    pub pattern: Pattern,
    /// How far beyond a probe its table reaches where all data are of one size.
    pub widths: [usize; 3],
    pub probes: Box<dyn Probes<T>>,
}

/// What a planner settles.
#[derive(Clone, Debug)]
pub(crate) struct Choice<T> {
    pub lattices: Vec<Lattice<T>>,
    pub schedule: Schedule,
    pub bits: i32,
    pub coverage: f64,
    pub floor: f64,
    pub overhead: f64,
    /// The entries of all tables, by the cost model.
    pub table_entry_count: f64,
    /// Where the guarantee rests on point probes: those of the first lattice.
    pub map: Option<CertifiedMap>,
}

/// A lattice of probes as a user sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeLattice {
    /// Whether the probes are single cells, and not sums.
    pub points: bool,
    /// The distance from one probe to the next along each axis.
    pub spacing: Vec<usize>,
    /// The cells of each probe along each axis.
    pub cells: Vec<Vec<Range<usize>>>,
    /// The essential width along each axis, where all data are of one size.
    pub widths: Vec<usize>,
    /// The steps at which the probes open and close, within a full window.
    pub watches: Vec<Range<u64>>,
}

/// The probes, tables and schedule that guard one stencil on one grid.
#[derive(Clone, Debug)]
pub struct Plan<T> {
    pub(crate) stencil: Stencil,
    pub(crate) shape: Shape,
    pub(crate) request: Request,
    pub(crate) choice: Choice<T>,
    /// The cells that this rank reads, if it shares the grid.
    pub(crate) part: Option<Arc<Part>>,
}

impl<T: Real> Plan<T> {
    /// Picks probes for `request` and builds their tables. `data` are the arrays of
    /// [`Stencil::data`].
    ///
    /// # Errors
    /// If the guard cannot take the stencil, or cannot give the guarantee.
    pub fn new(
        stencil: &Stencil,
        shape: Shape,
        data: &[ArrayView3<'_, T>],
        request: Request,
    ) -> Result<Self, Error> {
        Self::for_part(stencil, shape, data, request, None)
    }

    /// The same for a rank that reads only a `part`. A diffusion's data may be only that part too.
    pub(crate) fn for_part(
        stencil: &Stencil,
        shape: Shape,
        data: &[ArrayView3<'_, T>],
        request: Request,
        part: Option<Arc<Part>>,
    ) -> Result<Self, Error> {
        request.validate()?;
        check_axes(stencil, shape)?;
        let names = stencil.data.iter().map(|array| &array.name);
        let held = data.first().map_or(shape, |array| shape.resized(array.dim().into()));
        Part::share(part.as_deref(), Error::require_finite(names, peaks(held, data)))?;
        let choice = choose_probes(stencil, shape, shape, data, &request)?;
        let mut plan = Self { stencil: stencil.clone(), shape, request, choice, part };
        if let Some(part) = plan.part.clone() {
            part.team.require_same("their plans", &(plan.window(), plan.lattices()))?;
            plan.choice.lattices.iter_mut().for_each(|lattice| lattice.probes.share(&part));
        }
        plan.prepare_first_and_last_windows(data);
        Ok(plan)
    }

    pub(crate) fn prepare_first_and_last_windows(&mut self, data: &[ArrayView3<'_, T>]) {
        for window in self.first_and_last_windows() {
            for watch in self.choice.schedule.watches(&window) {
                self.prepare(&watch, data);
            }
        }
    }

    /// What the plan promises.
    pub fn guarantee(&self) -> Guarantee {
        let Choice { bits, coverage, floor, .. } = self.choice;
        Guarantee { bits, coverage, floor }
    }

    /// The grid.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The steps that a probe looks ahead.
    pub fn lookahead(&self) -> u64 {
        self.choice.schedule.lookahead
    }

    /// The most steps from one saved state to the next. It is the lookahead, unless watches overlap.
    pub fn window(&self) -> u64 {
        self.choice.schedule.window
    }

    /// The time that guarding should add, as a share of the run's. It comes from a model.
    pub fn estimated_overhead(&self) -> f64 {
        self.choice.overhead
    }

    /// The bytes of the tables.
    pub fn table_bytes(&self) -> usize {
        self.choice.lattices.iter().map(|lattice| lattice.probes.table_bytes()).sum()
    }

    /// The memory that guarding adds: the tables and one copy of the state.
    pub fn memory_bytes(&self) -> usize {
        self.table_bytes() + self.stencil.state().len() * self.shape.cells() * size_of::<T>()
    }

    /// The lattices that watch the state in a full window.
    pub fn lattices(&self) -> Vec<ProbeLattice> {
        let Choice { lattices, schedule, .. } = &self.choice;
        let watches = self.full_watches();
        let describe = |(index, lattice): (usize, &Lattice<T>)| {
            let teeth =
                [0, 1, 2].map(|axis| lattice.pattern.teeth(axis, self.shape.lengths()[axis]));
            let own = watches.iter().filter(|watch| watch.lattice == index);
            ProbeLattice {
                points: matches!(lattice.pattern, Pattern::Points(_)),
                spacing: self.shape.project(&lattice.pattern.spacing()),
                cells: self.shape.project(&teeth),
                widths: self.shape.project(&lattice.widths),
                watches: own.map(|watch| watch.steps.clone()).collect(),
            }
        };
        let routine = |(index, lattice): &(usize, &Lattice<T>)| {
            schedule.stackings[*index] != Stacking::Closing && !lattice.probes.is_on_traces()
        };
        // Each field has a lattice of its own, and they are all alike.
        lattices.iter().enumerate().filter(routine).map(describe).dedup().collect()
    }

    /// Whether [`Self::certified_bits`] knows each cell. Beyond diffusions, a plan counts its holes
    /// but does not keep them, since they move at every step.
    pub fn has_map(&self) -> bool {
        self.choice.map.is_some() || self.choice.coverage == 1.0
    }

    /// The bits certified for a fault in `cell` after `step` steps of a full window, counted from 1.
    /// `None` is a hole in which no fault is sure to be seen.
    pub fn certified_bits(&self, step: u64, cell: &[usize]) -> Option<i32> {
        let Some(map) = &self.choice.map else {
            return self.has_map().then_some(self.choice.bits);
        };
        map.at(&self.full_watches(), step, Shape::embed(cell, 0))
    }

    pub(crate) fn tables_mut(&mut self) -> Vec<&mut [f64]> {
        self.choice.lattices.iter_mut().flat_map(|lattice| lattice.probes.tables_mut()).collect()
    }

    pub(crate) fn prepare(&mut self, watch: &Watch, data: &[ArrayView3<'_, T>]) {
        let (steps, block) = (watch.steps.end - watch.steps.start, self.block());
        self.choice.lattices[watch.lattice].probes.prepare(steps, data, block);
    }

    /// A pass over the state.
    pub(crate) fn survey(&self, weighings: Vec<Weighing>) -> Survey {
        let (arrays, part) = (self.stencil.state().len(), self.part.clone());
        Survey { shape: self.shape, arrays, block: self.block(), weighings, part }
    }

    /// The size of a block of peaks: no finer than the probes, nor than the pieces that are read.
    pub(crate) fn block(&self) -> [usize; 3] {
        std::array::from_fn(|axis| {
            let spacings =
                self.choice.lattices.iter().map(|lattice| lattice.pattern.spacing()[axis]);
            spacings.min().unwrap_or(1).max([8, 16, 32][axis])
        })
    }

    fn full_watches(&self) -> Vec<Watch> {
        self.choice.schedule.watches(&Window { steps: 0..self.window(), is_last: false })
    }

    /// Windows that between them have most of the lengths that the run will need.
    fn first_and_last_windows(&self) -> Vec<Window> {
        let Schedule { window, every, .. } = self.choice.schedule;
        let last_start = |end: u64| {
            let pause = every.map_or(0, |every| (end - 1) / every * every);
            pause + (end - 1 - pause) / window * window
        };
        let Request { steps, .. } = self.request;
        let ends = [every, steps].into_iter().flatten().filter(|&end| end <= steps.unwrap_or(end));
        let starts = ends.filter(|&end| end > 0).map(last_start).chain([0]);
        starts.map(|start| self.choice.schedule.window(start, steps)).collect()
    }
}

/// Picks the probes for a grid of `shape`. `data_shape` is `shape` too, unless `data` is only a
/// sample of the grid, which makes the result an estimate.
pub(crate) fn choose_probes<T: Real>(
    stencil: &Stencil,
    shape: Shape,
    data_shape: Shape,
    data: &[ArrayView3<'_, T>],
    request: &Request,
) -> Result<Choice<T>, Error> {
    let cost = CostModel::new(stencil, shape, T::PRECISION, request);
    match Diffusion::new(stencil, request.arithmetic, T::PRECISION) {
        Ok(model) => diffusion::plan(&model, shape, request, cost),
        Err(_) => {
            let scheme = Scheme::new(stencil, data_shape, data, request.arithmetic);
            general::plan(
                &scheme,
                shape,
                data,
                request,
                cost.with_dense_tables(shape, T::PRECISION),
            )
        }
    }
}

pub(crate) fn check_axes(stencil: &Stencil, shape: Shape) -> Result<(), Error> {
    match stencil.axes {
        Some(axes) if axes != shape.axes() => Err(Error::Usage(format!(
            "the stencil has {axes} offsets in each read, but the grid is {shape}"
        ))),
        _ => Ok(()),
    }
}
