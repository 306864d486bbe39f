//! Tells a numerical instability from growth that the scheme is meant to compute.
//!
//! Both are exponential. But a time step beyond the stability limit of an explicit scheme excites a
//! mode whose amplification factor has a negative real part, so that it changes sign from one step
//! to the next. No solution that the time step resolves does that.

use ndarray::ArrayView3;
use stencils::{Engine, Grid, Operator, Real, Shape, Stencil};

use crate::noise::generate_noise;

/// A factor of growth that is taken to be exponential: 2³⁰.
pub(crate) const EXPONENTIAL_GROWTH: f64 = (1 << 30) as f64;

/// Whether the dominant mode of `stencil` grows by [`EXPONENTIAL_GROWTH`] within `2 × step_count`
/// steps, and changes sign in each.
///
/// This is a power iteration on the adjoint, which has the same eigenvalues and no sources. It takes
/// as long as that many steps, so call it only once growth has been observed.
pub(crate) fn is_numerically_unstable<T: Real>(
    stencil: &Stencil,
    shape: Shape,
    data: &[ArrayView3<'_, T>],
    step_count: u64,
) -> bool {
    let mut stencil = stencil.clone();
    stencil.fields.iter_mut().for_each(|field| field.emitters.clear());
    let array_count = stencil.state().len();
    let noise = (0..array_count)
        .map(|array| Grid::from_fn(shape, |cell| generate_noise(array, cell) - 0.5));
    let data = data.iter().map(|array| Grid::from_fn(shape, |cell| array[cell].widen()));
    let operator = Operator::new(&stencil, shape).transposed();
    let mut adjoint = Engine::new(operator, noise.collect(), data.collect());
    let get_peak =
        |adjoint: &Engine<f64>| adjoint.state().iter().map(Grid::peak).fold(0.0, f64::max);

    // Fields in different units first take their relative sizes, which is not growth.
    adjoint.advance(0..array_count as u64);
    let limit = EXPONENTIAL_GROWTH * get_peak(&adjoint);
    let has_grown = (0..2 * step_count).any(|_| {
        adjoint.advance(0..1);
        get_peak(&adjoint) > limit
    });
    has_grown && {
        let before = adjoint.state().to_vec();
        adjoint.advance(0..1);
        let pairs =
            before.iter().zip(adjoint.state()).flat_map(|(old, new)| old.iter().zip(&**new));
        pairs.map(|(old, new)| (old / limit) * (new / limit)).sum::<f64>() < 0.0
    }
}
