//! A tight, unproven threshold whose excess leads to a replay, never to an alarm.
//!
//! Most of a clean residual is bias: with a weight such as 0.2, roundings do not average to zero.
//! The bias follows the data, which change little from one window to the next and from one probe
//! to the next. So the tripwire looks at how far a residual lies outside those that the probe and
//! its neighbours had last time, or in the first window from its neighbours' median.

use stencils::Precision;

use crate::layout::Layout;

/// By how much the tripwire clears a deviation that a replay has shown to be harmless.
const WIDENING: f64 = 3.0;
/// How much wider it is while there is nothing to compare a residual with.
const WITHOUT_BASELINE: f64 = 12.0;

/// The tripwire of one lattice. Residuals are given in units of each probe's usual deviation.
#[derive(Clone, Debug)]
pub(crate) struct Tripwire {
    width: f64,
    /// The largest usual deviation of any probe in the last window, relative to the field's scale.
    pub relative_unit: f64,
    /// Each probe's last residual, per step.
    bias: Option<Vec<f64>>,
    /// Whether the bias may still change by its own size. In `f32`, values that move by less than
    /// their last place stop moving, and that takes the first window to set in.
    is_settling: bool,
}

impl Tripwire {
    pub fn new(precision: Precision) -> Self {
        Self {
            width: 1.0,
            relative_unit: 0.0,
            bias: None,
            is_settling: precision == Precision::F32,
        }
    }

    /// Returns the factor by which the tripwire has widened, if it has, and the largest change of a
    /// probe that now passes it, relative to the field's scale. Both are finite.
    pub fn get_widening(&self) -> Option<(f64, f64)> {
        let sensitivity = self.width * self.relative_unit;
        (self.width > 1.0).then_some((self.width.min(f64::MAX), sensitivity.min(f64::MAX)))
    }

    /// Returns each probe's deviation and the most that is allowed, and learns from them. Keep what
    /// it has learnt only if the window is accepted.
    ///
    /// `reach` is how far a fault spreads along each axis, or `None` if the residuals have no bias.
    pub fn judge(
        &mut self,
        residuals: &[f64],
        steps: u64,
        layout: &Layout,
        reach: Option<[usize; 3]>,
    ) -> (Vec<f64>, f64) {
        let steps = steps as f64;
        let last = self.bias.replace(residuals.iter().map(|residual| residual / steps).collect());
        let around_zero = || vec![[0.0; 2]; residuals.len()];
        let (usual, allowed) = match (&last, reach.map(|reach| Neighbours::new(layout, reach))) {
            (_, None) => (around_zero(), self.width),
            (Some(bias), Some(neighbours)) => {
                // Where the bias differs between neighbours, as at a front, it also moves.
                let range = |[least, .., most]: [f64; 5]| {
                    [2.0 * least - most, 2.0 * most - least].map(|end| end * steps)
                };
                let ranges: Vec<_> =
                    layout.probes().map(|probe| range(neighbours.of(probe, bias))).collect();
                let settling =
                    if std::mem::take(&mut self.is_settling) { largest_end(&ranges) } else { 0.0 };
                (ranges, self.width.max(settling))
            }
            (None, Some(neighbours)) if neighbours.are_many => {
                let ranges: Vec<_> =
                    layout.probes().map(|probe| neighbours.first_range(probe, residuals)).collect();
                let bias = largest_end(&ranges);
                (ranges, self.width.max(bias / 2.0))
            }
            (None, Some(_)) => (around_zero(), WITHOUT_BASELINE * self.width),
        };
        let outside =
            |(&found, [low, high]): (&f64, [f64; 2])| (low - found).max(found - high).max(0.0);
        let deviations: Vec<_> = residuals.iter().zip(usual).map(outside).collect();
        let largest = deviations.iter().copied().fold(0.0, f64::max);
        if largest > allowed && (last.is_some() || reach.is_none()) {
            self.width = WIDENING * largest;
        }
        (deviations, allowed)
    }
}

fn largest_end(ranges: &[[f64; 2]]) -> f64 {
    ranges.iter().flatten().fold(0.0, |largest, end| end.abs().max(largest))
}

/// For each probe, itself and four others along the axis with the most probes. They are far
/// enough apart for one fault to move at most two of them.
struct Neighbours<'a> {
    layout: &'a Layout,
    axis: usize,
    stride: isize,
    /// Whether most probes have four such others.
    are_many: bool,
}

impl<'a> Neighbours<'a> {
    fn new(layout: &'a Layout, reach: [usize; 3]) -> Self {
        let axis = (0..3).max_by_key(|&axis| layout.0[axis].teeth.len()).expect("three axes");
        let (teeth, length) = (layout.0[axis].teeth.len(), layout.0[axis].length);
        let stride = (reach[axis] * teeth).div_ceil(3 * length).max(1);
        Self { layout, axis, stride: stride as isize, are_many: teeth >= 8 * stride }
    }

    /// The median of their `values`. Towards a wall, which absorbs errors, the bias may fade to zero.
    fn first_range(&self, probe: [usize; 3], values: &[f64]) -> [f64; 2] {
        let (tooth, teeth) = (probe[self.axis], self.layout.0[self.axis].teeth.len());
        let median = self.of(probe, values)[2];
        match tooth.min(teeth - 1 - tooth) < 2 * self.stride as usize {
            true => [median.min(0.0), median.max(0.0)],
            false => [median; 2],
        }
    }

    /// Their `values`, in ascending order.
    fn of(&self, probe: [usize; 3], values: &[f64]) -> [f64; 5] {
        let last = self.layout.0[self.axis].teeth.len() - 1;
        let mut five = [-2, -1, 0, 1, 2].map(|index| {
            let mut other = probe;
            // Reflected at the ends, so that a probe there does not outvote its neighbours.
            let tooth = (probe[self.axis] as isize + index * self.stride).unsigned_abs();
            other[self.axis] = tooth.min((2 * last).saturating_sub(tooth));
            values[self.layout.probe(other)]
        });
        five.sort_unstable_by(f64::total_cmp);
        five
    }
}
