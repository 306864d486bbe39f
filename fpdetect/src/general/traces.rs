//! Probes that predict the sum of receivers' traces over a window.
//!
//! A fault can pass a receiver and leave the grid, or fade, before the window ends. The probes on
//! the state then see nothing. With the receivers' interpolation weights `g`, and the adjoint run
//! `w[T] = g`, `w[n] = Sᵀ w[n+1] + g`, `w[0] = Sᵀ w[1]`, the identity of those probes becomes
//!
//! ```text
//! Σₙ ⟨g, x[n+1]⟩ = ⟨w[0], x[0]⟩ + Σₙ ⟨w[n+1], f[n]⟩ + Σₙ ⟨w[n+1], e[n]⟩
//! ```
//!
//! whose left side is the sum of the recorded samples. So it has the same bound, plus the rounding
//! of the samples.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use ndarray::ArrayView3;
use stencils::{Grid, Point, Precision, Real, Receiver};

use super::Scheme;
use super::probes::GeneralProbes;
use crate::bound::{Bound, Up};
use crate::layout::Pattern;
use crate::plan::Lattice;
use crate::reading::Total;
use crate::schedule::Stacking;
use crate::{Error, Plan, Request};

/// The most probes between which the receivers of one field are divided, to meet requested bits.
const MAX_GROUP_COUNT: usize = 256;

/// The points of one field's receivers whose samples one probe sums.
#[derive(Clone, Debug)]
pub(super) struct TraceGroup {
    pub field: usize,
    /// The index of each point's receiver, and its column in that receiver's traces.
    columns: Vec<(usize, usize)>,
    /// The points' interpolation weights, merged by cell.
    pub weights: Vec<([usize; 3], f64)>,
}

impl TraceGroup {
    fn new(field: usize, points: &[TracePoint<'_>]) -> Self {
        let mut weights = BTreeMap::new();
        for &(cell, share) in points.iter().flat_map(|point| point.point.corners()) {
            *weights.entry(cell).or_insert(0.0) += share;
        }
        let columns = points.iter().map(|point| (point.receiver, point.column)).collect();
        Self { field, columns, weights: weights.into_iter().collect() }
    }

    /// Sums the samples of `steps`.
    pub fn sum_samples<T: Real>(&self, traces: &[Grid<T>], steps: &Range<u64>) -> Total {
        let mut total = Total::default();
        for step in steps.clone() {
            for &(receiver, column) in &self.columns {
                let column_count = traces[receiver].shape().lengths()[2];
                total.add(traces[receiver][step as usize * column_count + column].widen());
            }
        }
        total
    }

    /// Bounds, relative to the scale and rounded up, what recording adds to a residual.
    ///
    /// A point's weights sum to one. Its sample rounds at most 16 times in `f64` with the sum of all
    /// samples, and once to `precision`, which may underflow. Merging the weights rounds once per
    /// point, and adding them to the adjoint once per cell and step, on weights of `adjoint_norm`.
    pub fn bound_rounding(&self, precision: Precision, step_count: u64, adjoint_norm: Up) -> Up {
        let point_count = self.columns.len() as u64;
        let per_sample = Up::gamma(2, precision) + Up::gamma(16 + point_count, Precision::F64);
        per_sample * Up((step_count * point_count) as f64)
            + Up::gamma(1, Precision::F64) * adjoint_norm
    }
}

#[derive(Clone, Copy)]
struct TracePoint<'a> {
    receiver: usize,
    column: usize,
    point: &'a Point,
}

impl TracePoint<'_> {
    /// Returns the lowest of the cells around the point. The others are at most one cell above it.
    fn get_cell(&self) -> [usize; 3] {
        self.point.corners()[0].0
    }
}

impl<T: Real> Plan<T> {
    /// Extends the guarantee to the traces of `receivers`, which the engine must record in this order.
    ///
    /// # Errors
    /// If the traces cannot get the requested bits.
    pub fn with_receivers(
        mut self,
        receivers: &[Receiver],
        data: &[ArrayView3<'_, T>],
    ) -> Result<Self, Error> {
        if receivers.is_empty() {
            return Ok(self);
        }
        let scheme = Scheme::new(&self.stencil, self.shape, data, self.request.arithmetic);
        let lookahead = self.lookahead();
        let margins =
            from_fn(|axis| scheme.widths_by_steps(axis, lookahead)[lookahead as usize] + 1);
        for field in receivers.iter().map(|receiver| receiver.field).unique() {
            let points = list_points(receivers, field);
            let build = |group_count| {
                let (teeth, groups) = group_points(field, points.clone(), group_count);
                let create = |margins| {
                    let design = (lookahead, teeth.clone(), margins);
                    vec![GeneralProbes::for_traces(&scheme, field, design, groups.clone(), data)]
                };
                scheme.build_with_sufficient_margins(lookahead, margins, create)
            };
            // Beyond monotone schemes, the bits are those of a change in a stored sample. A weak
            // guarantee there rests on the growth of the state alone.
            let has_bits = scheme.is_monotone() || !self.guarantee().is_weak();
            let certify = |probes: &[GeneralProbes]| {
                if has_bits { GeneralProbes::certify_sums(probes) } else { i32::MAX }
            };
            let (mut probes, mut widths) = build(1);
            let required_bits = self.request.bits.unwrap_or(i32::MIN);
            if let shortfall @ 1.. = required_bits.saturating_sub(certify(&probes)) {
                (probes, widths) = build((2 << shortfall.min(16)).min(MAX_GROUP_COUNT));
            }
            let choice = &mut self.choice;
            choice.bits = choice.bits.min(certify(&probes));
            choice.floor = choice.floor.max(scheme.floor());
            if choice.bits < required_bits && self.request.lookahead.is_none() && lookahead > 1 {
                let request = Request { window: Some(lookahead / 2), ..self.request };
                return Self::new(&self.stencil, self.shape, data, request)?
                    .with_receivers(receivers, data);
            }
            if choice.bits < required_bits {
                return Err(Error::Unattainable {
                    bits: required_bits,
                    coverage: choice.coverage,
                    best_bits: choice.bits,
                    best_coverage: choice.coverage,
                });
            }
            let pattern = Pattern::Sums(self.shape.lengths());
            choice.lattices.push(Lattice { pattern, widths, probes: Box::new(probes.remove(0)) });
            choice.schedule.stackings.push(Stacking::EndToEnd);
        }
        self.prepare_first_and_last_windows(data);
        Ok(self)
    }
}

fn list_points(receivers: &[Receiver], field: usize) -> Vec<TracePoint<'_>> {
    let of_field = receivers.iter().enumerate().filter(|(_, receiver)| receiver.field == field);
    let points = of_field.flat_map(|(receiver, Receiver { points, .. })| {
        points.iter().enumerate().map(move |(column, point)| TracePoint { receiver, column, point })
    });
    points.collect()
}

/// Divides `points` into at most `group_count` slabs across the longest axis of their bounding box.
/// Returns the cells of the slabs along each axis, and the points in each slab.
fn group_points(
    field: usize,
    mut points: Vec<TracePoint<'_>>,
    group_count: usize,
) -> ([Vec<Range<usize>>; 3], Vec<TraceGroup>) {
    let span = |points: &[TracePoint<'_>], axis: usize| {
        let cells = points.iter().map(|point| point.get_cell()[axis]);
        let (first, last) = cells.minmax().into_option().expect("a receiver has a point");
        first..last + 1
    };
    let bounding_box: [_; 3] = from_fn(|axis| span(&points, axis));
    let axis = (0..3).max_by_key(|&axis| bounding_box[axis].len()).expect("three axes");
    let thickness = bounding_box[axis].len().div_ceil(group_count);
    let get_slab =
        |point: &TracePoint<'_>| (point.get_cell()[axis] - bounding_box[axis].start) / thickness;
    points.sort_by_key(get_slab);
    let slabs = points.chunk_by(|a, b| get_slab(a) == get_slab(b));
    let mut teeth = bounding_box.clone().map(|cells| vec![cells]);
    teeth[axis] = slabs.clone().map(|slab| span(slab, axis)).collect();
    (teeth, slabs.map(|slab| TraceGroup::new(field, slab)).collect())
}
