//! An ideal gas with γ = 5/3, whose energy follows the work done on it by Simpson's rule.

use fearless_simd::{f64x8, prelude::*};
use stencils::Fused;

use super::viscosity::Viscosity;
use crate::lanes::cut;

const GAMMA_MINUS_ONE: f64 = 2.0 / 3.0;
/// An energy, pressure or viscosity below this becomes zero.
const CUTOFF: f64 = 1e-7;
const LEAST_ENERGY: f64 = -1e15;
/// The relative volumes that the gas can have. At the largest it has no pressure.
const LEAST_VOLUME: f64 = 1e-9;
const VACUUM: f64 = 1e9;
/// The sound speed where its square is at most the second of these.
const LEAST_SOUND_SPEED: (f64, f64) = (0.3333333e-18, 0.1111111e-36);

#[derive(Clone, Copy)]
pub(super) struct Gas<S: Simd> {
    pub energy: f64x8<S>,
    pub pressure: f64x8<S>,
    pub viscosity: f64x8<S>,
    pub sound_speed: f64x8<S>,
}

/// What happens to a gas in one step. Volumes are relative to the first.
#[derive(Clone, Copy)]
pub(super) struct Compression<S: Simd> {
    pub new_volume: f64x8<S>,
    pub change: f64x8<S>,
    pub viscosity: Viscosity<S>,
}

impl<S: Simd> Gas<S> {
    /// The gas after a step: an estimate at its middle, one at its end, and a correction.
    #[inline(always)]
    pub fn after(&self, compression: &Compression<S>) -> Self {
        let Compression { new_volume, change, viscosity } = *compression;
        let viscosity = viscosity.unless_expanding(change);
        let end = new_volume.max(LEAST_VOLUME).min(VACUUM);
        let middle = end.simd_le(LEAST_VOLUME).select(end, end - change * 0.5);
        let matter =
            end.simd_lt(VACUUM).select(f64x8::splat(end.simd, 1.0), f64x8::splat(end.simd, 0.0));
        let [middle, end] = [Isochore::new(middle, matter), Isochore::new(end, matter)];

        let first = self.pressure * matter + self.viscosity;
        let energy = (first * -0.5).fused(change, self.energy).max(LEAST_ENERGY);
        let second = middle.gas(energy, viscosity).stress();
        let energy = settled((first * 1.5 - second * 2.0).fused(change, energy));
        let third = end.gas(energy, viscosity).stress();
        let correction = (second * 8.0 - first * 7.0 - third) * (1.0 / 6.0);
        let gas = end.gas(settled(correction.fused(change, energy)), viscosity);
        Self { viscosity: cut(gas.viscosity, CUTOFF), ..gas }
    }

    #[inline(always)]
    fn stress(&self) -> f64x8<S> {
        self.pressure + self.viscosity
    }
}

#[inline(always)]
fn settled<S: Simd>(energy: f64x8<S>) -> f64x8<S> {
    cut(energy, CUTOFF).max(LEAST_ENERGY)
}

/// The gas at one volume.
struct Isochore<S: Simd> {
    volume: f64x8<S>,
    pressure_per_energy: f64x8<S>,
}

impl<S: Simd> Isochore<S> {
    /// `matter` is one, or zero in a vacuum.
    #[inline(always)]
    fn new(volume: f64x8<S>, matter: f64x8<S>) -> Self {
        Self { volume, pressure_per_energy: matter * GAMMA_MINUS_ONE / volume }
    }

    #[inline(always)]
    fn gas(&self, energy: f64x8<S>, viscosity: Viscosity<S>) -> Gas<S> {
        let pressure = cut(self.pressure_per_energy * energy, CUTOFF).max(0.0);
        let square = self.volume.fused(pressure, energy) * GAMMA_MINUS_ONE;
        let (least, threshold) = LEAST_SOUND_SPEED;
        let sound_speed =
            square.simd_le(threshold).select(f64x8::splat(energy.simd, least), square.sqrt());
        Gas { energy, pressure, viscosity: viscosity.at(sound_speed), sound_speed }
    }
}
