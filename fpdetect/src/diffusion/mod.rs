//! Stencils of one field with constant weights, none of them negative.
//!
//! Such a stencil is a random walk. That gives a maximum principle, tables that can be built on a
//! small grid and stretched, and bounds that need no look at the tables.

mod bounds;
mod coverage;
mod lookahead;
mod planner;
mod probes;

use ndarray::{Array3, ArrayView3};
use stencils::{
    Boundary, Cells, Engine, Field, Grid, Input, Operator, Precision, Shape, Stencil, Tap, Term,
};

pub use self::lookahead::LookaheadTable;
pub(crate) use self::planner::plan;
use crate::arithmetic::{Arithmetic, Rounding};
use crate::bound::{Bound, Up, underflow_floor};
use crate::layout::Regularity;

/// `u ← Σ weight·u[offset] + sources`, with every weight at least zero.
#[derive(Clone, Debug)]
pub(crate) struct Diffusion {
    /// The update without its sources.
    field: Field,
    /// For each of its taps, the negative weight within rounding of zero that was raised to zero.
    raised: Vec<f64>,
    sources: Vec<Tap>,
    rounding: Rounding,
    precision: Precision,
    /// Along each axis.
    regularities: [Regularity; 3],
}

impl Diffusion {
    /// The stencil as a diffusion, or what makes it none.
    pub fn new(
        stencil: &Stencil,
        arithmetic: Arithmetic,
        precision: Precision,
    ) -> Result<Self, &'static str> {
        let [field] = &stencil.fields[..] else { return Err("it updates several fields") };
        if field.terms.iter().any(|term| term.coefficient.is_some()) {
            return Err("its coefficients vary in space");
        }
        if !field.emitters.is_empty() {
            return Err("it has point sources");
        }
        if field.boundaries.iter().any(|walls| walls.has(Boundary::Odd)) {
            return Err("an odd wall makes some of its weights negative");
        }
        let as_written = Rounding::new(field, Arithmetic::Any { tolerance: 0.0 }, Precision::F64);
        let (mut taps, mut raised, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for tap in stencil.taps() {
            match tap.input {
                _ if tap.series.is_some() => return Err("its sources vary in time"),
                Input::Data(_) | Input::One => sources.push(tap.clone()),
                Input::Previous(_) | Input::Next(_) => return Err("it has two time levels"),
                // `1 - 6*(1/6)` may come out just below zero.
                Input::Current(_) if tap.weight < -as_written.slack::<Up>(tap).0 => {
                    return Err("it has a negative weight, so it is unstable or of high order");
                }
                Input::Current(_) => {
                    raised.push((-tap.weight).max(0.0));
                    taps.push(Tap { weight: tap.weight.max(0.0), ..tap.clone() });
                }
            }
        }
        let rounding = Rounding::new(field, arithmetic, precision);
        let field = Field { terms: vec![Term { coefficient: None, taps }], ..field.clone() };
        let regularities = [Regularity::None; 3];
        let model = Self { field, raised, sources, rounding, precision, regularities };
        Ok(Self { regularities: [0, 1, 2].map(|axis| model.regularity(axis)), ..model })
    }

    fn taps(&self) -> &[Tap] {
        &self.field.terms[0].taps
    }

    /// The most by which each tap's effective weight may differ from its own.
    fn slacks<N: Bound>(&self) -> impl Iterator<Item = N> {
        let slack =
            |(tap, &raised): (&Tap, &f64)| self.rounding.slack::<N>(tap) + (2.0 * raised).into();
        self.taps().iter().zip(&self.raised).map(slack)
    }

    /// A bound on the number of source terms in the multiplied-out update: the additions that
    /// `roundings` counts, less those of the field's own terms.
    fn source_terms(&self) -> u64 {
        let terms = (u64::from(self.field.roundings) + 1).saturating_sub(self.taps().len() as u64);
        if self.sources.is_empty() { 0 } else { terms.max(self.sources.len() as u64) }
    }

    fn floor(&self) -> f64 {
        underflow_floor(self.rounding.underflow(), self.precision)
    }

    fn radius(&self, axis: usize) -> usize {
        let [below, above] = self.field.reach[axis];
        below.max(above)
    }

    fn is_periodic(&self, axis: usize) -> bool {
        self.field.boundaries[axis].has(Boundary::Periodic)
    }

    /// Whether the weights read the same in both directions of an axis.
    fn is_symmetric(&self, axis: usize) -> bool {
        let has_mirror_image = |tap: &Tap| {
            let mut image = tap.offset;
            image[axis] = -image[axis];
            self.taps().iter().any(|other| other.offset == image && other.weight == tap.weight)
        };
        self.taps().iter().all(has_mirror_image)
    }

    fn regularity(&self, axis: usize) -> Regularity {
        let [below, above] = self.field.reach[axis];
        let [low, high] = self.field.boundaries[axis].sides();
        let is_symmetric = below == above && low == high && self.is_symmetric(axis);
        match low {
            _ if self.radius(axis) == 0 => Regularity::Constant,
            Boundary::Periodic => Regularity::Constant,
            Boundary::Mirror if is_symmetric => Regularity::Constant,
            _ if is_symmetric => Regularity::Reflection,
            _ => Regularity::Translation,
        }
    }

    /// The most products that one cell of the adjoint adds up. A mirror sends two cells' reads to
    /// the same cell, and a fixed wall adds a cell's own weight.
    fn adjoint_depth(&self) -> u64 {
        let walls = self.field.boundaries;
        let folds = |tap: &Tap| {
            (0..3).filter(|&a| walls[a].has(Boundary::Mirror) && tap.offset[a] != 0).count()
        };
        let products: u64 = self.taps().iter().map(|tap| 1 << folds(tap)).sum();
        products + u64::from(walls.iter().any(|walls| walls.has(Boundary::Fixed)))
    }

    /// The adjoint on a grid of `shape`. With sources it has a second array, which adds up the
    /// weights of every step on the cells that are updated: it is the table of the sources.
    fn adjoint(&self, shape: Shape, with_sources: bool) -> Operator {
        let mut fields = vec![self.field.clone()];
        if with_sources {
            let input = Input::Current(1);
            let source = Tap { input, offset: [0; 3], weight: 1.0, magnitude: 1.0, series: None };
            fields[0].terms[0].taps.push(source.clone());
            let terms = vec![Term { coefficient: None, taps: vec![source] }];
            fields.push(Field { terms, reach: [[0; 2]; 3], ..self.field.clone() });
        }
        let stencil = Stencil { axes: None, fields, data: Vec::new(), series: Vec::new() };
        Operator::new(&stencil, shape).transposed()
    }

    /// An engine that takes the `closing` weights backwards in time.
    fn adjoint_engine(
        &self,
        shape: Shape,
        closing: ArrayView3<'_, f64>,
        with_sources: bool,
    ) -> Engine<f64> {
        let mut weights = vec![Grid::zeros(shape); 1 + usize::from(with_sources)];
        weights[0].view_mut().assign(&closing);
        Engine::new(self.adjoint(shape, with_sources), weights, Vec::new())
    }
}

/// Ones on the cells of the box `own`, in a grid of `lengths`.
fn indicator(lengths: [usize; 3], own: [std::ops::Range<usize>; 3]) -> Array3<f64> {
    let mut weights = Array3::zeros(lengths);
    Cells::of(own).cut(weights.view_mut()).fill(1.0);
    weights
}
