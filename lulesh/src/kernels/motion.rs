//! The leapfrog step of the nodes.

use failamp::Addressing;
use fearless_simd::{f64x4, f64x8, prelude::*};
use stencils::Fused;

use crate::lanes::cut;
use crate::records::{BLOCK, Force, Node};

/// A component of the velocity below this becomes zero.
pub(crate) const VELOCITY_CUTOFF: f64 = 1e-7;

/// Moves a block of `nodes` under the sum of each slab's share of the `forces`, and shows each
/// to `visit`, before and after. Returns the sum of the velocities that were cut off.
#[inline(always)]
pub(crate) fn integrate<'a, S: Simd>(
    simd: S,
    addressing: &impl Addressing,
    nodes: &mut [Node],
    mobilities: &[[f64; 4]],
    forces: impl Iterator<Item = &'a [Force]>,
    dt: f64,
    mut visit: impl FnMut(f64x8<S>, f64x8<S>),
) -> f64x4<S> {
    let zero = f64x4::splat(simd, 0.0);
    let (mut totals, mut dropped) = ([zero; BLOCK], zero);
    for share in forces {
        let mut share = addressing.reader(&share[..BLOCK]);
        for totals in totals.as_chunks_mut::<8>().0 {
            for (total, force) in totals.iter_mut().zip(share.next_block::<8>()) {
                *total += f64x4::load_array(simd, force);
            }
        }
    }
    let count = nodes.len();
    let (mut nodes, mut mobilities) =
        (addressing.writer(nodes), addressing.reader(&mobilities[..count]));
    for force in &totals[..count] {
        let acceleration = *force * f64x4::load_array(simd, mobilities.next_block::<1>()[0]);
        nodes.with_next(
            1,
            #[inline(always)]
            |node| {
                let before = f64x8::load_array(simd, node[0]);
                let (position, velocity) = before.split();
                let uncut = acceleration.fused(dt, velocity);
                let velocity = cut(uncut, VELOCITY_CUTOFF);
                dropped += uncut - velocity;
                let after = velocity.fused(dt, position).combine(velocity);
                node[0] = after.to_array();
                visit(before, after);
            },
        );
    }
    dropped
}
