//! The new state of the material, region by region, and the limits that it puts on the next step.

use std::hint::black_box;

use failamp::Addressing;
use fearless_simd::{f64x4, f64x8, prelude::*};
use stencils::Fused;

use super::Trouble;
use super::equation_of_state::{Compression, Gas};
use super::viscosity::Viscosity;
use crate::Breakdown;
use crate::clock::Limits;
use crate::error::VISCOSITY_LIMIT;
use crate::lanes::{Indices, LANES, Vector, cut, each, fetch, gather, prefetch, records, scatter};
use crate::mesh::Neighbours;
use crate::records::{BLOCK, Material, Rates, Strain};
use crate::regions::Batch;

/// A relative volume this near to one becomes one.
const VOLUME_CUTOFF: f64 = 1e-10;
/// How much a compression adds to the speed of signals, per length and rate.
const VISCOUS_SPEED: f64 = 16.0;
/// The largest relative change of a volume in one step.
const LARGEST_STRAIN: f64 = 0.1;

/// A block of elements.
pub(crate) struct Block<'a> {
    /// Its part of each region's list, and the most repeats that any asks for.
    pub batches: &'a [Batch],
    pub most_repeats: u32,
    pub neighbours: &'a [Neighbours],
    pub strains: &'a [Strain],
    pub rates: &'a [Rates],
    pub material: &'a mut [Material],
}

/// Updates the block's material. `rates` are those of all elements.
#[inline(always)]
pub(crate) fn respond<S: Simd>(
    simd: S,
    addressing: &impl Addressing,
    rates: &[Rates],
    block: Block<'_>,
) -> (Limits, Trouble) {
    let (zero, mut trouble) = (f64x8::splat(simd, 0.0), Trouble::default());
    let [mut courant, mut hydro] = [f64x8::splat(simd, Limits::NONE); 2];
    for (turn, (batch, neighbours)) in block.batches.iter().zip(block.neighbours).enumerate() {
        // The next block follows this one in memory.
        prefetch(block.material, BLOCK / LANES + turn);
        prefetch(block.strains, BLOCK / LANES + turn);
        let Batch { elements, repeats } = &addressing.load(batch);
        let [energy, pressure, viscosity, sound_speed, old_volume, mass, ..] =
            gather(simd, addressing, block.material, elements);
        let is_bounded = viscosity.simd_le(VISCOSITY_LIMIT);
        trouble.require(is_bounded, (Breakdown::RunawayViscosity, viscosity), |lane| {
            elements[lane] as usize
        });
        let old = Gas { energy, pressure, viscosity, sound_speed };
        let [new_volume, expansion, length, _, a, b, c, _] =
            gather(simd, addressing, block.strains, elements);
        let slopes = slopes(simd, addressing, (rates, block.rates), elements, neighbours);
        let viscosity = Viscosity::new(slopes, Vector([a, b, c]), new_volume.recip());
        let viscosity = viscosity.unless_expanding(expansion);
        let compression = Compression { new_volume, change: new_volume - old_volume, viscosity };

        let Gas { energy, pressure, viscosity, sound_speed } = old.after(&compression);
        // A costly material is stood for by doing the same again, which the compiler must not see.
        let inputs = (old, compression);
        for _ in 1..block.most_repeats.min(*repeats) {
            let (old, compression) = black_box(&inputs);
            black_box(old.after(compression));
        }

        let is_unmoved = cut(new_volume - 1.0, VOLUME_CUTOFF).simd_eq(0.0);
        let volume = is_unmoved.select(zero + 1.0, new_volume);
        let updated = records([energy, pressure, viscosity, sound_speed, volume, mass, zero, zero]);
        scatter(
            simd,
            addressing,
            block.material,
            elements,
            #[inline(always)]
            |lane, _| updated[lane],
        );

        let viscous = expansion.min(0.0) * length * VISCOUS_SPEED;
        let speed = sound_speed.fused(sound_speed, viscous * viscous).sqrt();
        let is_at_rest = expansion.simd_eq(0.0);
        courant = is_at_rest.select(courant, courant.min(length / speed));
        hydro = is_at_rest
            .select(hydro, hydro.min((zero + LARGEST_STRAIN) / (expansion.abs() + 1e-20)));
    }
    (Limits { courant: courant.reduce_min(), hydro: hydro.reduce_min() }, trouble)
}

/// The rates along each axis of the neighbours before `elements`, of those, and of the ones after.
#[inline(always)]
fn slopes<S: Simd>(
    simd: S,
    addressing: &impl Addressing,
    (all, own): (&[Rates], &[Rates]),
    elements: &Indices,
    neighbours: &Neighbours,
) -> [Vector<S>; 3] {
    let [before, after] = each!(side => Vector(each!(axis => {
        let indices = addressing.load(&neighbours[side][axis]);
        f64x8::load_array(simd, fetch(simd, addressing, all, &indices, #[inline(always)] |rates| rates[axis]))
    })));
    let own = fetch(
        simd,
        addressing,
        own,
        elements,
        #[inline(always)]
        |rates| f64x4::load_array(simd, rates),
    );
    [before, Vector::of_records(own), after]
}
