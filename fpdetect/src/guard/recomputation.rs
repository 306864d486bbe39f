//! The guard's own run of a suspect window, where it cannot have the caller's loop replay it.

use std::ops::Range;

use ndarray::Zip;
use stencils::{Engine, Grid, Operator, Real};

use super::Guard;
use crate::bound::{get_max_value, power_of_two, unit_roundoff};
use crate::state::to_grid;
use crate::{Arithmetic, Arrays, Error, Guarantee, Plan};

/// A window as the engine computes it from the saved state, on the whole grid.
pub(super) struct Recomputation<T> {
    state: Vec<Grid<T>>,
    /// The largest magnitude of each array in any step.
    peaks: Vec<f64>,
    step_count: u64,
}

impl<T> Recomputation<T> {
    /// Bounds the peaks of the caller's loop without a fault. It rounds differently from the engine,
    /// and a result whose peak rounding has doubled is wrong in its first digit.
    pub fn bound_peaks(&self) -> Vec<f64> {
        self.peaks.iter().map(|peak| 2.0 * peak).collect()
    }
}

impl<T: Real> Guard<'_, T> {
    /// Returns `None` on a part of a diffusion, whose ranks do not hold the data of the whole grid.
    pub(super) fn recompute(
        &mut self,
        window: &Range<u64>,
    ) -> Result<Option<Recomputation<T>>, Error> {
        if !self.store.data.covers_whole_grid() {
            return Ok(None);
        }
        self.repair_saved_state()?;
        let Plan { stencil, shape, part, .. } = self.plan();
        let expand = |own| match part {
            Some(part) => part.gather_grid(own),
            None => to_grid(own, *shape),
        };
        let state: Vec<_> = self.store.saved().into_iter().map(expand).collect();
        let data = self.store.data.views().into_iter().map(|array| to_grid(array, *shape));
        let mut peaks: Vec<_> = state.iter().map(Grid::peak).collect();
        let mut engine = Engine::new(Operator::new(stencil, *shape), state, data.collect());
        for step in window.clone() {
            engine.advance(step..step + 1);
            for (array, (peak, grid)) in peaks.iter_mut().zip(engine.state()).enumerate() {
                let reached = grid.peak();
                if reached > get_max_value(T::PRECISION) || reached.is_nan() {
                    let name = &stencil.state_names()[array];
                    return Err(Error::from_overflow(
                        name,
                        T::PRECISION,
                        step + 1,
                        [*peak, reached],
                    ));
                }
                *peak = peak.max(reached);
            }
        }
        Ok(Some(Recomputation {
            state: engine.into_state(),
            peaks,
            step_count: window.end - window.start,
        }))
    }

    /// Returns whether every cell of `state`, on all ranks, is within rounding of `recomputation`.
    ///
    /// The errors of a stable two-level scheme grow at most with the square of the steps. The limit
    /// never exceeds the guaranteed size, nor that of the least guarantee that is not weak.
    pub(super) fn matches_recomputation(
        &self,
        recomputation: &Recomputation<T>,
        state: &impl Arrays<T>,
    ) -> Result<bool, Error> {
        let Plan { stencil, request, part, .. } = self.plan();
        let Guarantee { bits, floor, .. } = self.guarantee();
        let constant_error = match request.arithmetic {
            Arithmetic::Any { tolerance } => tolerance,
            Arithmetic::Engine => 0.0,
        };
        let rounding_count = stencil.fields.iter().map(|field| field.roundings).fold(1, u32::max);
        let step_error = f64::from(rounding_count) * unit_roundoff(T::PRECISION) + constant_error;
        let relative_limit = (step_error * (recomputation.step_count as f64 + 1.0).powi(2))
            .min(power_of_two(-bits.max(Guarantee::WEAK_BELOW)));
        let fields = self.store.fields(state)?;
        let scales = self.detector.compute_scales(&recomputation.peaks);
        let mut arrays = fields.iter().zip(&recomputation.state).zip(scales);
        let is_within_limit = arrays.all(|((actual, expected), scale)| {
            let expected = part.as_ref().map_or(expected.view(), |part| part.own(expected.view()));
            let limit = relative_limit * scale.max(floor);
            Zip::from(actual).and(expected).all(|a, b| (a.widen() - b.widen()).abs() <= limit)
        });
        Ok(self.store.on_all_ranks(is_within_limit))
    }
}
