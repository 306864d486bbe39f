//! How each element has been deformed, and how fast.

use failamp::Addressing;
use fearless_simd::{f64x8, prelude::*};

use super::Trouble;
use super::viscosity::TINY;
use crate::Breakdown;
use crate::checksum::ChecksumAccumulator;
use crate::hexahedron::{Corners, Modes};
use crate::lanes::{LANES, Vector, each, records};
use crate::records::{Node, Rates, Strain};

/// A block of elements.
pub(crate) struct Block<'a> {
    pub corners: &'a [Corners],
    pub masses: &'a [[f64; LANES]],
    pub strains: &'a mut [Strain],
    pub rates: &'a mut [Rates],
}

/// Fills the strains and rates of the batches that it `takes`, after a step of `dt`. If it `digests`,
/// it also returns the digests of what it has put into either.
#[inline(always)]
pub(crate) fn deform<S: Simd>(
    simd: S,
    addressing: &impl Addressing,
    nodes: &[Node],
    block: Block<'_>,
    dt: f64,
    takes: impl Fn(usize) -> bool,
    digests: bool,
) -> ([u64; 2], Trouble) {
    let (zero, mut trouble) = (f64x8::splat(simd, 0.0), Trouble::default());
    let [mut strain_checksum, mut rate_checksum] = [ChecksumAccumulator::new(simd); 2];
    let inputs = block.corners.iter().zip(block.masses);
    let outputs =
        block.strains.as_chunks_mut().0.iter_mut().zip(block.rates.as_chunks_mut::<LANES>().0);
    for (batch, ((corners, masses), (strains, rates))) in inputs.zip(outputs).enumerate() {
        if !takes(batch) {
            continue;
        }
        let [shape, velocity] = Modes::gather(simd, addressing, nodes, corners);
        let volume = shape.volume();
        let relative_volume = volume / f64x8::load_array(simd, addressing.load(masses));
        trouble.require(volume.simd_gt(0.0), (Breakdown::NegativeVolume, volume), |lane| {
            batch * LANES + lane
        });
        let length = volume / shape.largest_face();
        let (slopes, Vector([a, b, c])) = velocity_jumps(&shape, &velocity, volume);
        let expansion = expansion_rate(&shape, &velocity, dt);
        let strain = records([relative_volume, expansion, length, zero, a, b, c, zero]);
        let slopes = slopes.records();
        if digests {
            for (lane, &record) in strain.iter().enumerate() {
                strain_checksum.add_vector(batch * LANES + lane, f64x8::load_array(simd, record));
            }
            for (pair, &[even, odd]) in slopes.as_chunks().0.iter().enumerate() {
                rate_checksum.add_vector(batch * LANES / 2 + pair, even.combine(odd));
            }
        }
        addressing.store(strains, strain);
        addressing.store(rates, each!(lane => slopes[lane].to_array()));
    }
    ([strain_checksum.get_checksum(), rate_checksum.get_checksum()], trouble)
}

/// The divergence of the velocity, at the centre of the element and the middle of the step.
#[inline(always)]
fn expansion_rate<S: Simd>(shape: &Modes<S>, velocity: &Modes<S>, dt: f64) -> f64x8<S> {
    let midway = Modes(each!(mode => velocity[mode].mul_add(-0.5 * dt, shape[mode])));
    let parts: [_; 3] = each!(axis => velocity[1 << axis].dot(midway.cofactor(axis)));
    (parts[0] + parts[1] + parts[2]) / midway[1].dot(midway.cofactor(0))
}

/// Along each of the element's axes: the slope of the velocity, and its change across the element.
#[inline(always)]
fn velocity_jumps<S: Simd>(
    shape: &Modes<S>,
    velocity: &Modes<S>,
    volume: f64x8<S>,
) -> (Vector<S>, Vector<S>) {
    let areas: [_; 3] = each!(axis => shape.cofactor(axis) * (1.0 / 16.0));
    let fluxes = Vector(each!(axis => areas[axis].dot(velocity[1 << axis]) * 0.25));
    let jumps = each!(axis => fluxes.0[axis] / (areas[axis].dot(areas[axis]) + TINY).sqrt());
    (fluxes * (volume + TINY).recip(), Vector(jumps))
}
