//! Monotonic artificial viscosity, which spreads a shock over a few elements.

use fearless_simd::{f64x8, prelude::*};
use stencils::Fused;

use crate::lanes::{Vector, each};

/// Keeps a division from being one by zero.
pub(super) const TINY: f64 = 1e-36;
const LINEAR_COEFFICIENT: f64 = 0.5;
const QUADRATIC_COEFFICIENT: f64 = 2.0 / 3.0;

/// The viscosity is `sound speed × linear + quadratic`.
#[derive(Clone, Copy)]
pub(super) struct Viscosity<S: Simd> {
    linear: f64x8<S>,
    quadratic: f64x8<S>,
}

impl<S: Simd> Viscosity<S> {
    /// From the velocity's `slopes` along each axis, in the elements before, in these and in those
    /// after, and from its `jumps` across these. Where the slopes agree there is no shock.
    #[inline(always)]
    pub fn new(slopes: [Vector<S>; 3], jumps: Vector<S>, density: f64x8<S>) -> Self {
        let [before, own, after] = slopes;
        let smoothness: [_; 3] = each!(axis => limiter(before.0[axis], own.0[axis], after.0[axis]));
        let squeeze = Vector(each!(axis => jumps.0[axis].min(0.0)));
        let roughness = Vector(each!(axis => -smoothness[axis] + 1.0));
        let squares = Vector(each!(axis => squeeze.0[axis] * squeeze.0[axis]));
        let shares = Vector(each!(axis => smoothness[axis].fused(-smoothness[axis], 1.0)));
        Self {
            linear: squeeze.dot(roughness) * density * -LINEAR_COEFFICIENT,
            quadratic: squares.dot(shares) * density * QUADRATIC_COEFFICIENT,
        }
    }

    /// None where the element has a positive `growth`.
    #[inline(always)]
    pub fn unless_expanding(self, growth: f64x8<S>) -> Self {
        let (expands, zero) = (growth.simd_gt(0.0), f64x8::splat(growth.simd, 0.0));
        Self {
            linear: expands.select(zero, self.linear),
            quadratic: expands.select(zero, self.quadratic),
        }
    }

    #[inline(always)]
    pub fn at(self, sound_speed: f64x8<S>) -> f64x8<S> {
        sound_speed.fused(self.linear, self.quadratic)
    }
}

/// The monotonised central limiter, from 0 at a shock to 1 in a smooth flow.
#[inline(always)]
fn limiter<S: Simd>(before: f64x8<S>, own: f64x8<S>, after: f64x8<S>) -> f64x8<S> {
    let scale = (own + TINY).recip();
    let (before, after) = (before * scale, after * scale);
    ((before + after) * 0.5).min(before.min(after) * 2.0).max(0.0).min(1.0)
}
