//! The forces of the elements on their nodes: stress, and the damping of hourglass modes.

use failamp::Addressing;
use fearless_simd::{f64x4, f64x8, prelude::*};
use stencils::Fused;

use super::Trouble;
use crate::Breakdown;
use crate::hexahedron::{Corners, HOURGLASS_MODES, MODAL_SCALE, Modes};
use crate::lanes::{LANES, Vector, columns, each, prefetch, scatter};
use crate::records::{Force, Material, Node};

const HOURGLASS_DAMPING: f64 = 0.03;

/// The elements of a slab, and the nodes from `first_node` on, to which they add.
pub(crate) struct Slab<'a> {
    pub corners: &'a [Corners],
    pub material: &'a [Material],
    pub first_node: u32,
    pub forces: &'a mut [Force],
}

/// Adds the forces of the batches that it `takes`. If it `weighs`, it also returns the summed
/// magnitudes of their modes.
#[inline(always)]
pub(crate) fn assemble<S: Simd>(
    simd: S,
    addressing: &impl Addressing,
    nodes: &[Node],
    slab: Slab<'_>,
    takes: impl Fn(usize) -> bool,
    weighs: bool,
) -> (f64, Trouble) {
    let (mut load, mut trouble) = (Vector::zero(simd), Trouble::default());
    let batches = slab.corners.iter().zip(slab.material.as_chunks().0);
    for (batch, (corners, material)) in batches.enumerate() {
        if !takes(batch) {
            continue;
        }
        prefetch(slab.material, batch + 2);
        let [_, pressure, viscosity, sound_speed, relative_volume, mass, ..] =
            columns(simd, addressing, material);
        let [shape, velocity] = Modes::gather(simd, addressing, nodes, corners);
        let jacobian = shape[1].dot(shape.cofactor(0)) / MODAL_SCALE;
        trouble.require(jacobian.simd_gt(0.0), (Breakdown::NegativeVolume, jacobian), |lane| {
            batch * LANES + lane
        });
        // The material starts with a density of one.
        let volume = mass * relative_volume;
        let damping = sound_speed * mass * -HOURGLASS_DAMPING * reciprocal_cube_root(volume);
        let mut force = hourglass_force(&shape, &velocity, volume, damping);
        add_stress_force(&mut force, &shape, pressure + viscosity);
        if weighs {
            for mode in &force.0[1..] {
                load = load + Vector(each!(axis => mode.0[axis].abs()));
            }
        }
        for (force, indices) in force.at_corners().iter().zip(corners) {
            let (force, indices) = (force.records(), addressing.load(indices));
            scatter(
                simd,
                addressing,
                slab.forces,
                &each!(lane => indices[lane].wrapping_sub(slab.first_node)),
                #[inline(always)]
                |lane, total| (f64x4::load_array(simd, total) + force[lane]).to_array(),
            );
        }
    }
    ((load.0[0] + load.0[1] + load.0[2]).iter().sum(), trouble)
}

/// Each face gives a quarter of its load to each of its corners.
#[inline(always)]
fn add_stress_force<S: Simd>(force: &mut Modes<S>, shape: &Modes<S>, pressure: f64x8<S>) {
    let loads: [_; 3] = each!(axis => {
        (shape.cofactor(axis) + shape.warp(axis)).mul_add(pressure / MODAL_SCALE, force[1 << axis])
    });
    [force.0[1], force.0[2], force.0[4]] = loads;
}

/// Flanagan and Belytschko's force against the part of each hourglass mode of the velocity that a
/// linear flow does not explain.
#[inline(always)]
fn hourglass_force<S: Simd>(
    shape: &Modes<S>,
    velocity: &Modes<S>,
    volume: f64x8<S>,
    damping: f64x8<S>,
) -> Modes<S> {
    let (gradient, weight) = (shape.volume_gradient(), -(volume * MODAL_SCALE).recip());
    let flow = outer_sum([1, 2, 3, 4, 5, 6], &gradient, velocity, weight);
    let mut force = Modes([Vector::zero(volume.simd); 8]);
    for mode in HOURGLASS_MODES {
        force.0[mode] = add_image(velocity[mode], shape[mode], &flow) * damping;
    }
    // The same projection, transposed, keeps the force from doing work on a linear flow.
    let moments = outer_sum(HOURGLASS_MODES, shape, &force, weight);
    for mode in 1..7 {
        force.0[mode] = add_image(force[mode], gradient[mode], &moments);
    }
    force
}

/// The rows of `weight × Σ left[mode] ⊗ right[mode]`.
#[inline(always)]
fn outer_sum<S: Simd, const N: usize>(
    modes: [usize; N],
    left: &Modes<S>,
    right: &Modes<S>,
    weight: f64x8<S>,
) -> [Vector<S>; 3] {
    each!(row => {
        let mut sum = right[modes[0]] * left[modes[0]].0[row];
        for &mode in &modes[1..] {
            sum = right[mode].mul_add(left[mode].0[row], sum);
        }
        sum * weight
    })
}

/// `sum + vector · matrix`.
#[inline(always)]
fn add_image<S: Simd>(sum: Vector<S>, vector: Vector<S>, matrix: &[Vector<S>; 3]) -> Vector<S> {
    let [x, y, z] = vector.0;
    matrix[2].mul_add(z, matrix[1].mul_add(y, matrix[0].mul_add(x, sum)))
}

/// For positive, normal numbers, to within rounding.
#[inline(always)]
fn reciprocal_cube_root<S: Simd>(values: f64x8<S>) -> f64x8<S> {
    // The bits of a float are nearly its logarithm, so minus a third of them is within 4%.
    const OFFSET: u64 = 0x553E_F0FF_289D_D796;
    let mut third = values.to_bits() >> 2;
    for shift in [2, 4, 8, 16] {
        third += third >> shift;
    }
    let mut root = f64x8::from_bits(fearless_simd::u64x8::splat(values.simd, OFFSET) - third);
    // Each of Newton's steps squares the error and doubles it.
    for _ in 0..4 {
        let error = (root * root).fused(root * -values, 1.0);
        root = error.fused(root * (1.0 / 3.0), root);
    }
    root
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn reciprocal_cube_root_is_good_to_rounding() {
        for step in -20_000..20_000 {
            let value = 1.0137_f64.powi(step);
            let root =
                dispatch!(Level::new(), simd => reciprocal_cube_root(f64x8::splat(simd, value))[0]);
            assert!((root * value.cbrt() - 1.0).abs() < 4.0 * f64::EPSILON, "{value}");
        }
    }
}
