//! One probe's adjoint run: its tables, the norms behind its bound, and the weights it certifies.

use std::array::from_fn;
use std::ops::Range;

use itertools::Itertools;
use ndarray::{Array3, ArrayBase, ArrayView3, Ix3, RawData, Zip, aview0};
use stencils::{Cells, Engine, Grid, Input, Real, Sweeper};

use super::Scheme;
use super::closing::Closing;
use super::traces::TraceGroup;
use crate::bound::Up;
use crate::layout::Layout;
use crate::reading::{Total, dot, norms};
use crate::table::Table;

/// What a sweep leaves. The norms are sums of magnitudes, for each array of the state.
#[derive(Debug)]
pub(super) struct Swept {
    /// For each array of the state.
    pub tables: Vec<Table>,
    /// For each field with a constant source: the weights on its new values, summed over the steps.
    pub source_tables: Vec<Option<Table>>,
    /// A row for each of `series`: what a value of one in each step adds to the probe.
    pub responses: Table,
    pub series: Vec<usize>,
    /// The largest of any step.
    pub largest: Vec<Up>,
    /// Over all steps: in every cell, and in those next to a cut.
    pub steps: Vec<Up>,
    pub cuts: Vec<Up>,
    pub squares: Vec<f64>,
    /// The sum of the closing weights.
    pub mass: f64,
    /// By how much the weights have grown at the end.
    pub growth: f64,
    pub levels: Levels,
}

/// How many cell-steps have a weight of each size, to a quarter of a binade. Neighbours are often
/// alike, so they take turns at four counters, and need not wait for each other.
#[derive(Debug)]
pub(super) struct Levels(Vec<[u64; 4]>);

impl Levels {
    /// Weights count up to this size, which most reach, and down to so many levels below it.
    const TOP: f64 = 0.75;
    const COUNT: usize = 160;
    const SHIFT: u32 = 50;

    fn add_row(&mut self, weights: &[f64]) {
        for part in weights.chunks(32) {
            if part.iter().fold(true, |all, weight| all & (weight.abs() >= Self::TOP)) {
                self.0[0][0] += part.len() as u64;
                continue;
            }
            for (cell, weight) in part.iter().enumerate() {
                let below = (Self::TOP.to_bits() >> Self::SHIFT)
                    .saturating_sub(weight.abs().to_bits() >> Self::SHIFT);
                self.0[(below as usize).min(Self::COUNT)][cell % 4] += 1;
            }
        }
    }

    /// The least weight of each level, and its count.
    pub fn counts(&self) -> impl Iterator<Item = (f64, u64)> {
        let least = |level: usize| match level {
            Self::COUNT => 0.0,
            _ => f64::from_bits(Self::TOP.to_bits() - ((level as u64) << Self::SHIFT)),
        };
        self.0.iter().enumerate().map(move |(level, counts)| (least(level), counts.iter().sum()))
    }
}

/// The cells around a probe, as a grid of their own.
pub(super) struct Surroundings {
    /// The grid's cell behind each of these, along each axis.
    cells: [Vec<usize>; 3],
    /// The probe itself, and the cells whose faults it is to see.
    own: Cells,
    watched: Cells,
    /// The cells whose step does not feel that the grid is cut off.
    inner: Cells,
}

impl Surroundings {
    pub fn new(scheme: &Scheme, layout: &Layout, teeth: [usize; 3]) -> Self {
        let extents: [_; 3] = from_fn(|axis| layout.0[axis].extent(teeth[axis]));
        let first = |axis: usize| {
            layout.0[axis].teeth[teeth[axis]].start as isize - extents[axis].below as isize
        };
        let cells = from_fn(|axis| {
            let wrap = |index: usize| {
                (first(axis) + index as isize).rem_euclid(layout.0[axis].length as isize) as usize
            };
            (0..extents[axis].len()).map(wrap).collect()
        });
        let inner = from_fn(|axis| {
            let (comb, len) = (&layout.0[axis], extents[axis].len() as isize);
            let is_cut = match comb.periodic {
                true => [len < comb.length as isize; 2],
                false => [first(axis) > 0, first(axis) + len < comb.length as isize],
            };
            let [below, above] =
                is_cut.map(|is_cut| if is_cut { scheme.radius()[axis] as isize } else { 0 });
            below..len - above
        });
        // Each cell is watched by the nearest probe.
        let watched = from_fn(|axis| {
            let (comb, tooth) = (&layout.0[axis], teeth[axis]);
            let border = |above: usize| match above {
                0 => 0,
                _ => comb
                    .teeth
                    .get(above)
                    .map_or(comb.length, |next| comb.teeth[above - 1].end.midpoint(next.start)),
            };
            border(tooth) as isize - first(axis)..border(tooth + 1) as isize - first(axis)
        });
        Self {
            cells,
            own: Cells::of(extents.map(|extent| extent.own_range())),
            watched: Cells(watched),
            inner: Cells(inner),
        }
    }

    fn lengths(&self) -> [usize; 3] {
        self.cells.each_ref().map(Vec::len)
    }

    /// The place of one of the grid's cells, if it is among these.
    fn place(&self, cell: [usize; 3], lengths: [usize; 3]) -> Option<[usize; 3]> {
        let place: [_; 3] =
            from_fn(|axis| (cell[axis] + lengths[axis] - self.cells[axis][0]) % lengths[axis]);
        (0..3).all(|axis| place[axis] < self.cells[axis].len()).then_some(place)
    }

    fn gather<T: Real>(&self, scheme: &Scheme, array: &ArrayView3<'_, T>) -> Grid<f64> {
        let [planes, rows, columns] = &self.cells;
        Grid::from_fn(scheme.shape.resized(self.lengths()), |[z, y, x]| {
            array[[planes[z], rows[y], columns[x]]].widen()
        })
    }
}

/// A sweep under way.
pub(super) struct Sweep<'a> {
    scheme: &'a Scheme,
    around: &'a Surroundings,
    closing: &'a Closing,
    /// The fields that later ones read through `next.`. Their weights follow those of the state.
    shown: Vec<usize>,
    /// For each field, the cells that its update changes.
    updated: Vec<Cells>,
    source_sums: Vec<Option<Array3<f64>>>,
    responses: Array3<Total>,
    swept: Swept,
}

impl<'a> Sweep<'a> {
    /// Takes the `profile` on the probe's cells back through `steps`, and adds the weights of a
    /// `trace_group` after each step. `sweeper` is kept from one
    /// probe to the next, since most have surroundings of the same shape, and has so many `threads`.
    pub fn run<T: Real>(
        (scheme, around, closing): (&'a Scheme, &'a Surroundings, &'a Closing),
        profile: &Array3<f64>,
        trace_group: Option<&TraceGroup>,
        steps: u64,
        data: &[ArrayView3<'_, T>],
        (sweeper, threads): (&mut Option<Sweeper<f64>>, usize),
    ) -> Swept {
        let mut sweep = Self::new(scheme, around, closing, steps);
        let shape = scheme.shape.resized(around.lengths());
        let mut state: Vec<_> =
            (0..closing.factors.len() + sweep.shown.len()).map(|_| Grid::zeros(shape)).collect();
        for (weights, &factor) in state.iter_mut().zip(&closing.factors) {
            around.own.cut(weights.view_mut()).scaled_add(factor, profile);
        }
        let known = sweeper.take().filter(|sweeper| sweeper.shape() == shape);
        let known = known.unwrap_or_else(|| {
            Sweeper::for_single_steps(scheme.adjoint(shape, None, &sweep.shown), threads)
        });
        let mut adjoint = Engine::with_sweeper(
            known,
            state,
            data.iter().map(|array| around.gather(scheme, array)).collect(),
        );
        sweep.swept.mass = profile.sum() * closing.factors.iter().sum::<f64>();
        let at_closing = sweep.own_norm(adjoint.state());
        for step in (0..steps as usize).rev() {
            if let Some(group) = trace_group {
                let mut weights = adjoint.state_mut()[group.field].view_mut();
                for &(cell, weight) in &group.weights {
                    let index = around.place(cell, scheme.shape.lengths());
                    weights[index.expect("a cell within the margins of its probe")] += weight;
                    sweep.swept.mass += weight;
                }
            }
            sweep.note_weights(adjoint.state());
            for field in (0..scheme.stencil.fields.len())
                .filter(|field| !sweep.shown.contains(field))
                .collect_vec()
            {
                sweep.note_sources(field, step, &adjoint.state()[field], &adjoint.data);
            }
            adjoint.advance(0..1);
            for (field, weights) in
                sweep.shown.clone().into_iter().zip(&adjoint.state()[closing.factors.len()..])
            {
                sweep.note_norms(field, weights);
                sweep.note_sources(field, step, weights, &adjoint.data);
            }
        }
        for (array, weights) in adjoint.state()[..closing.factors.len()].iter().enumerate() {
            sweep.note_norms(array, weights);
        }
        sweep.swept.growth = sweep.own_norm(adjoint.state()) / at_closing;
        let swept = sweep.finish(adjoint.state());
        *sweeper = Some(adjoint.sweeper);
        swept
    }

    fn new(scheme: &'a Scheme, around: &'a Surroundings, closing: &'a Closing, steps: u64) -> Self {
        let (fields, arrays) = (&scheme.stencil.fields, closing.factors.len());
        let shape = scheme.shape.resized(around.lengths());
        let is_shown =
            |&field: &usize| scheme.stencil.taps().any(|tap| tap.input == Input::Next(field));
        let emitters = fields.iter().flat_map(|field| &field.emitters);
        let near =
            emitters.filter(|emitter| around.place(emitter.cell, scheme.shape.lengths()).is_some());
        let series = scheme
            .stencil
            .taps()
            .filter_map(|tap| tap.series)
            .chain(near.map(|emitter| emitter.series));
        let series = series.sorted().dedup().collect_vec();
        let sums = |field| {
            scheme
                .sources(field)
                .any(|tap| tap.series.is_none())
                .then(|| Array3::zeros(shape.lengths()))
        };
        Self {
            scheme,
            around,
            closing,
            shown: (0..fields.len()).filter(is_shown).collect(),
            updated: fields
                .iter()
                .map(|field| field.updated_cells(shape).intersection(&Cells::all(shape)))
                .collect(),
            source_sums: (0..fields.len()).map(sums).collect(),
            responses: Array3::default((series.len(), 1, steps as usize)),
            swept: Swept {
                tables: Vec::new(),
                source_tables: Vec::new(),
                responses: Table::default(),
                series,
                largest: vec![Up(0.0); arrays],
                steps: vec![Up(0.0); arrays],
                cuts: vec![Up(0.0); arrays],
                squares: vec![0.0; arrays],
                mass: 0.0,
                growth: 0.0,
                levels: Levels(vec![[0; 4]; Levels::COUNT + 1]),
            },
        }
    }

    /// The norm of the probed field's own weights.
    fn own_norm(&self, state: &[Grid<f64>]) -> f64 {
        let own = state.iter().zip(&self.closing.factors).filter(|(_, factor)| **factor != 0.0);
        own.map(|(weights, _)| norms(weights).0.0).sum()
    }

    fn note_norms(&mut self, array: usize, weights: &Grid<f64>) {
        let (Swept { largest, steps, squares, .. }, (norm, square)) =
            (&mut self.swept, norms(weights));
        (largest[array], steps[array]) = (Up(largest[array].0.louder(norm.0)), steps[array] + norm);
        squares[array] += square;
    }

    fn note_weights(&mut self, state: &[Grid<f64>]) {
        for (array, weights) in state[..self.closing.factors.len()].iter().enumerate() {
            self.note_norms(array, weights);
            let all = Cells::all(weights.shape());
            for outer in all.without(&self.around.inner) {
                let norm = part(weights.view(), &outer).fold(0.0, |sum, weight| sum + weight.abs());
                self.swept.cuts[array] = self.swept.cuts[array] + Up(norm) * Up(1.001);
            }
            if self.closing.factors[array] != 0.0 {
                self.note_levels(array, weights);
            }
        }
    }

    fn note_levels(&mut self, array: usize, weights: &Grid<f64>) {
        let count = |cells: &Cells| cells.0.iter().map(Range::len).product::<usize>() as u64;
        let within = self.around.watched.intersection(&Cells::all(weights.shape()));
        let mut live = within.clone();
        // Where a wall holds a cell, nothing reads its previous level, so a fault there is gone.
        if let level @ Input::Previous(field) = self.scheme.stencil.state()[array] {
            let reads = self
                .scheme
                .stencil
                .fields
                .iter()
                .enumerate()
                .flat_map(|(reader, own)| own.taps().map(move |tap| (reader, tap)));
            if reads
                .filter(|(_, tap)| tap.input == level)
                .all(|(reader, tap)| reader == field && tap.offset == [0; 3])
            {
                live = live.intersection(&self.updated[field]);
            }
        }
        let levels = &mut self.swept.levels;
        levels.0[0][0] += count(&within) - count(&live);
        levels.0[Levels::COUNT][0] += count(&self.around.watched) - count(&within);
        for row in part(weights.view(), &live).rows() {
            levels.add_row(row.to_slice().expect("a grid's rows are contiguous"));
        }
    }

    /// Takes in the `weights` on the values that `field` gets in `step`.
    fn note_sources(&mut self, field: usize, step: usize, weights: &Grid<f64>, data: &[Grid<f64>]) {
        let updated = &self.updated[field];
        let applied = part(weights.view(), updated);
        if let Some(sums) = &mut self.source_sums[field] {
            Zip::from(part(sums.view_mut(), updated))
                .and(&applied)
                .for_each(|sum, weight| *sum += weight);
        }
        let mut respond = |series: usize, response: f64| {
            let row = self.swept.series.binary_search(&series).expect("a series that was listed");
            self.responses[[row, 0, step]].add(response);
        };
        for tap in self.scheme.sources(field) {
            let Some(series) = tap.series else { continue };
            let one = aview0(&1.0);
            let source = match tap.input {
                Input::Data(array) => part(data[array].view(), updated),
                _ => one.broadcast(applied.dim()).expect("a scalar fits any shape"),
            };
            respond(series, tap.weight * dot(&applied, &source));
        }
        let view = weights.view();
        for emitter in &self.scheme.stencil.fields[field].emitters {
            if let Some(place) = self.around.place(emitter.cell, self.scheme.shape.lengths()) {
                respond(emitter.series, emitter.weight * view[place]);
            }
        }
    }

    fn finish(self, state: &[Grid<f64>]) -> Swept {
        let table = |sums: &Option<Array3<f64>>| sums.as_ref().map(|sums| Table::new(sums.view()));
        Swept {
            tables: state[..self.closing.factors.len()]
                .iter()
                .map(|weights| Table::new(weights.view()))
                .collect(),
            source_tables: self.source_sums.iter().map(table).collect(),
            responses: Table::new(self.responses.map(|total| total.value()).view()),
            ..self.swept
        }
    }
}

/// The `cells` of an array, which may be none.
fn part<S: RawData>(array: ArrayBase<S, Ix3>, cells: &Cells) -> ArrayBase<S, Ix3> {
    if cells.is_empty() { Cells([0..0, 0..0, 0..0]).cut(array) } else { cells.cut(array) }
}
