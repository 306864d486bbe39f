//! An estimate of how far weights spread. Too small a one costs bits, but no bound rests on it.

use stencils::{Boundary, Engine, Grid, Operator, Shape};

use super::Scheme;
use super::probes::GeneralProbes;
use crate::bound::unit_roundoff;

impl Scheme {
    /// For each number of steps up to `lookahead`, the width along `axis` beyond which weights are
    /// lost in the rounding. It comes from a line on which each coefficient has its largest value.
    pub(super) fn widths_by_steps(&self, axis: usize, lookahead: u64) -> Vec<usize> {
        let (radius, length) = (self.radius()[axis], self.shape.lengths()[axis]);
        let middle = (radius * lookahead as usize).min(length) + radius;
        let mut lengths = [1; 3];
        lengths[axis] = 2 * middle + 1;
        let line = self.shape.resized(lengths);
        let impulse = Grid::from_fn(line, |cell| f64::from(cell[axis] == middle));
        let data = self.gains.data_peaks.iter().map(|&peak| Grid::from_fn(line, |_| peak));
        let state = vec![impulse; self.owners().len()];
        let mut adjoint =
            Engine::new(self.adjoint(line, Some(Boundary::Periodic), &[]), state, data.collect());
        let mut widest = 0;
        let width_after_a_step = |steps: usize| {
            adjoint.advance(0..1);
            for weights in adjoint.state() {
                let negligible = 4.0
                    * unit_roundoff(self.precision)
                    * weights.iter().map(|w| w.abs()).sum::<f64>();
                let significant =
                    (0..weights.len()).filter(|&cell| weights[cell].abs() > negligible);
                widest = significant.map(|cell| cell.abs_diff(middle)).fold(widest, usize::max);
            }
            widest.min(radius * steps) + radius
        };
        std::iter::once(0).chain((1..=lookahead as usize).map(width_after_a_step)).collect()
    }

    /// Calls `create` with wider and wider margins until the cuts are a minor part of each threshold,
    /// or the margins hold all that `lookahead` steps reach. Returns the last probes and margins.
    pub(super) fn build_with_sufficient_margins(
        &self,
        lookahead: u64,
        mut margins: [usize; 3],
        create: impl Fn([usize; 3]) -> Vec<GeneralProbes>,
    ) -> (Vec<GeneralProbes>, [usize; 3]) {
        let cone = self.radius().map(|radius| radius * (lookahead as usize + 1));
        loop {
            let probes = create(margins);
            let widen = |axis: usize| {
                (margins[axis] + margins[axis].div_ceil(2)).min(cone[axis]).max(margins[axis])
            };
            let wider = std::array::from_fn(widen);
            if wider == margins || probes.iter().all(|probes| probes.findings.cut_share < 0.75) {
                return (probes, margins);
            }
            margins = wider;
        }
    }

    /// The adjoint on a grid of `shape`, which also shows the weights on the new values of `fields`.
    pub(super) fn adjoint(
        &self,
        shape: Shape,
        boundary: Option<Boundary>,
        fields: &[usize],
    ) -> Operator {
        let mut stencil = self.stencil.clone();
        stencil.fields.iter_mut().for_each(|field| field.emitters.clear());
        if let Some(boundary) = boundary {
            stencil = stencil.with_boundary(boundary);
        }
        Operator::new(&stencil, shape).transposed_showing(fields)
    }
}
