//! The weights with which a window closes. Any would do; these keep the adjoint away from zero.

use std::ops::Range;

use itertools::Itertools;
use ndarray::{Array3, ArrayView3};
use stencils::{Input, Real};

use super::Scheme;

/// A coefficient that varies more than this would cost more bits as a weight than it gains.
const WIDEST_CONTRAST: f64 = 1024.0;

/// The closing weights of one field's probes: a profile over the cells, times a factor per array.
#[derive(Clone, Debug)]
pub(super) struct Closing {
    pub profile: Profile,
    pub factors: Vec<f64>,
}

/// Each is at least one in every cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Profile {
    Flat,
    /// `largest / |coefficient|`. For `∂²u/∂t² = c² ∇²u`, weights of `1/c²` start no waves at a layer.
    Reciprocal {
        array: usize,
        largest: f64,
    },
    /// Noise. Flat weights on a first-order system cancel their own reflections over wide regions.
    Rough,
}

impl Closing {
    pub fn new<T: Real>(
        scheme: &Scheme,
        field: usize,
        lookahead: u64,
        data: &[ArrayView3<'_, T>],
    ) -> Self {
        let state = scheme.stencil.state();
        let has_previous = state.contains(&Input::Previous(field));
        // Nearly `u − prev.u`, the momentum. Its adjoint grows inside the probe, where that of `u`
        // alone would move out and leave zeros behind.
        let previous =
            if scheme.is_monotone() { 1.0 } else { (4.0 / lookahead as f64).min(0.25) - 1.0 };
        let factor = |array: Input| match array {
            Input::Current(own) if own == field => 1.0,
            Input::Previous(own) if own == field => previous,
            _ => 0.0,
        };
        let profile = match reciprocal(scheme, field, data) {
            _ if scheme.is_monotone() => Profile::Flat,
            None if !has_previous && scheme.stencil.fields.len() > 1 => Profile::Rough,
            profile => profile.unwrap_or(Profile::Flat),
        };
        Self { profile, factors: state.into_iter().map(factor).collect() }
    }

    pub fn profile_on<T: Real>(
        &self,
        cells: &[Range<usize>; 3],
        data: &[ArrayView3<'_, T>],
    ) -> Array3<f64> {
        let lengths = cells.each_ref().map(Range::len);
        match self.profile {
            Profile::Flat => Array3::ones(lengths),
            Profile::Reciprocal { array, largest } => {
                let coefficients =
                    data[array].slice_each_axis(|axis| cells[axis.axis.0].clone().into());
                coefficients.mapv(|coefficient| largest / coefficient.widen().abs())
            }
            Profile::Rough => Array3::from_shape_fn(lengths, |(z, y, x)| {
                let index = ((z * lengths[1] + y) * lengths[2] + x) as u64;
                let scrambled = index.wrapping_mul(index).wrapping_mul(0x9E37_79B9_7F4A_7C15);
                1.0 + (scrambled >> 56) as f64 / 256.0
            }),
        }
    }
}

/// The profile for a field that reads its neighbours, all its own, through one coefficient.
fn reciprocal<T: Real>(
    scheme: &Scheme,
    field: usize,
    data: &[ArrayView3<'_, T>],
) -> Option<Profile> {
    let terms = scheme.stencil.fields[field].terms.iter();
    let term =
        terms.filter(|term| term.taps.iter().any(|tap| tap.offset != [0; 3])).exactly_one().ok()?;
    let array = term
        .coefficient
        .filter(|_| term.taps.iter().all(|tap| tap.input == Input::Current(field)))?;
    let largest = scheme.gains.data_peaks[array];
    let is_moderate = data[array]
        .fold(largest > 0.0, |all, c| all & (c.widen().abs() * WIDEST_CONTRAST > largest));
    is_moderate.then_some(Profile::Reciprocal { array, largest })
}
