//! Any linear stencil: two time levels, coefficients that vary, coupled fields, negative weights.
//!
//! Nothing is known in advance, so each probe gets a table of its own, from an adjoint run on the
//! cells around it, and the bound is read off that run. `docs/guarantee.md` has the derivation.

mod closing;
mod planner;
mod probes;
mod spread;
mod sweep;
mod traces;

use std::array::from_fn;
use std::collections::VecDeque;

use ndarray::ArrayView3;
use stencils::{Boundary, Field, Input, Precision, Real, Shape, Stencil, Tap, Term};

pub(crate) use self::planner::plan;
use crate::Arithmetic;
use crate::bound::{Bound, Up, underflow_floor};
use crate::gains::{Gains, Size};
use crate::reading::READING_DEPTH;

/// A stencil on its grid, with what the analysis needs of its data.
#[derive(Clone, Debug)]
pub(crate) struct Scheme {
    /// With the weights that the run really uses, where those are known.
    stencil: Stencil,
    shape: Shape,
    precision: Precision,
    arithmetic: Arithmetic,
    gains: Gains,
    /// For each field, by how much rounding the weights has changed what a step makes of a constant.
    /// A weight like 0.2 acts as if it had not been rounded: the sum's own rounding takes that back.
    drifts: Vec<f64>,
}

/// What a weight of one on a cell of each array costs in a bound, where a field's scale is one.
#[derive(Clone, Debug)]
struct UnitCosts {
    /// The largest value.
    peaks: Vec<Up>,
    /// One step's rounding, in the run and in the adjoint.
    roundings: Vec<Up>,
    /// The largest value after one step of any grid, however it is cut off.
    after_a_step: Vec<Up>,
}

impl Scheme {
    pub fn new<T: Real>(
        stencil: &Stencil,
        shape: Shape,
        data: &[ArrayView3<'_, T>],
        arithmetic: Arithmetic,
    ) -> Self {
        let gains = Gains::new(stencil, shape, data, arithmetic);
        let drift = |term: &Term| {
            let taps = term.taps.iter().filter(|tap| field_of(tap.input).is_some());
            let change: f64 = taps.map(|tap| T::nearest(tap.weight).widen() - tap.weight).sum();
            change.abs() * term.coefficient.map_or(1.0, |array| gains.data_peaks[array])
        };
        let drifts =
            stencil.fields.iter().map(|field| field.terms.iter().map(drift).sum()).collect();
        let mut stencil = stencil.clone();
        if arithmetic == Arithmetic::Engine {
            let taps = stencil
                .fields
                .iter_mut()
                .flat_map(|field| &mut field.terms)
                .flat_map(|term| &mut term.taps);
            taps.filter(|tap| tap.series.is_none())
                .for_each(|tap| tap.weight = T::nearest(tap.weight).widen());
        }
        Self { stencil, shape, precision: T::PRECISION, arithmetic, gains, drifts }
    }

    /// Whether no cell has a negative weight, so that what is left of a fault has one sign.
    fn is_monotone(&self) -> bool {
        let is_odd = |field: &Field| field.boundaries.iter().any(|walls| walls.has(Boundary::Odd));
        self.gains.links.iter().flatten().all(|link| link.is_monotone)
            && !self.stencil.fields.iter().any(is_odd)
    }

    fn floor(&self) -> f64 {
        underflow_floor(Up::total(self.gains.underflows.iter().copied()), self.precision)
    }

    /// How far one step carries a value along each axis.
    fn radius(&self) -> [usize; 3] {
        let is_chained = self.stencil.taps().any(|tap| matches!(tap.input, Input::Next(_)));
        from_fn(|axis| {
            let radii = self
                .stencil
                .fields
                .iter()
                .map(|field| field.reach[axis][0].max(field.reach[axis][1]));
            if is_chained { radii.sum() } else { radii.max().unwrap_or(0) }
        })
    }

    /// Whether an axis is periodic, or `None` if it is for only some fields. Then it is never cut.
    fn is_periodic(&self, axis: usize) -> Option<bool> {
        let mut periodic =
            self.stencil.fields.iter().map(|field| field.boundaries[axis].has(Boundary::Periodic));
        let first = periodic.next()?;
        periodic.all(|other| other == first).then_some(first)
    }

    /// The field of each array of the state.
    fn owners(&self) -> Vec<usize> {
        self.stencil.state().into_iter().filter_map(field_of).collect()
    }

    /// For each field, the share of its size that counts towards the scale of `field`: the product
    /// of the largest weights along the shortest chain of reads, or zero if there is none.
    fn shares(&self, field: usize) -> Vec<f64> {
        let mut shares = vec![0.0; self.stencil.fields.len()];
        shares[field] = 1.0;
        let mut readers = VecDeque::from([field]);
        while let Some(reader) = readers.pop_front() {
            let is_new: Vec<_> = shares.iter().map(|&share| share == 0.0).collect();
            for link in &self.gains.links[reader] {
                let read = field_of(link.input).expect("a link to the state");
                if is_new[read] && link.largest_weight > 0.0 {
                    shares[read] = (shares[reader] * link.largest_weight)
                        .max(shares[read])
                        .max(f64::MIN_POSITIVE);
                }
            }
            readers.extend((0..shares.len()).filter(|&read| is_new[read] && shares[read] > 0.0));
        }
        shares
    }

    fn unit_costs(&self, field: usize, lookahead: u64) -> UnitCosts {
        let peak_of = |share: f64| Up(if share == 0.0 { 0.0 } else { share.recip().next_up() });
        let field_peaks: Vec<_> = self.shares(field).into_iter().map(peak_of).collect();
        let peaks: Vec<_> = self.owners().into_iter().map(|owner| field_peaks[owner]).collect();
        let floor = Up(self.floor().recip());
        let adjoint = Up::gamma(self.adjoint_depth(), Precision::F64);
        let predicted = Up::gamma(READING_DEPTH + lookahead + 4, Precision::F64);
        let mut roundings: Vec<_> = peaks.iter().map(|&peak| adjoint * peak).collect();
        for (field, links) in self.gains.links.iter().enumerate() {
            let read = |input| field_peaks[field_of(input).expect("a link to the state")];
            let reads =
                links.iter().map(|link| (link.slack + adjoint * link.unmerged) * read(link.input));
            let sources = &self.gains.sources[field];
            let terms = Up(sources.terms()) * (sources.rounding + Up::gamma(8, Precision::F64))
                + Up(sources.arrays() as f64) * predicted;
            let underflow = self.gains.underflows[field] * floor;
            roundings[field] =
                roundings[field] + Up::total(reads) + terms * field_peaks[field] + underflow;
        }
        let sizes: Vec<_> = peaks.iter().map(|peak| Size::exact(peak.0)).collect();
        let after = self
            .gains
            .propagate(&sizes, |field| Up(self.gains.sources[field].terms()) * field_peaks[field]);
        UnitCosts {
            peaks,
            roundings,
            after_a_step: after.into_iter().map(|size| size.peak).collect(),
        }
    }

    /// The most roundings behind one weight of the adjoint: a product with a coefficient, and a sum
    /// over every read of its field. A reflecting wall sends two cells' reads to the same cell.
    fn adjoint_depth(&self) -> u64 {
        let mut depths = vec![3; self.stencil.fields.len()];
        for tap in self.stencil.taps() {
            let Some(field) = field_of(tap.input) else { continue };
            let walls = self.stencil.fields[field].boundaries;
            let images = |axis: usize| match tap.offset[axis] {
                0 => 1,
                // An odd wall folds a short axis onto itself more than once.
                _ if walls[axis].has(Boundary::Odd)
                    && self.shape.lengths()[axis] <= 2 * self.radius()[axis] =>
                {
                    4
                }
                _ => {
                    1 + u64::from(
                        walls[axis].has(Boundary::Mirror) || walls[axis].has(Boundary::Odd),
                    )
                }
            };
            depths[field] += (0..3).map(images).product::<u64>();
        }
        depths.into_iter().max().unwrap_or(0)
    }

    /// The taps of `field` on data and on ones.
    fn sources(&self, field: usize) -> impl Iterator<Item = &Tap> {
        let taps = self.stencil.fields[field].taps();
        taps.filter(|tap| field_of(tap.input).is_none())
    }
}

pub(crate) fn field_of(input: Input) -> Option<usize> {
    match input {
        Input::Current(field) | Input::Previous(field) | Input::Next(field) => Some(field),
        Input::Data(_) | Input::One => None,
    }
}
