//! Sums that the linear parts of a cycle must keep, to within bounds on their rounding.
//!
//! Each is a sum of terms that cancel exactly, computed with at most `k` roundings on the way from
//! any term. It is then within `γₖ × Σ|term|` of zero. Every limit takes `γ₂ₖ`, which also covers
//! the rounding of `Σ|term|` itself, whose terms take no more than `k` roundings either.

use std::array::from_fn;

use fearless_simd::{f64x4, f64x8, prelude::*};
use fpdetect::bound::{Bound, Up};
use stencils::Precision;

use crate::checksum::ChecksumAccumulator;
use crate::kernels::motion::VELOCITY_CUTOFF;
use crate::lanes::LANES;
use crate::records::{BLOCK, Force};

/// How far off a probe is, and how far it may be.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Miss {
    pub error: f64,
    pub limit: f64,
}

/// The first of some sums, each a residual and the magnitude of its terms, that is off.
///
/// A NaN passes. It reaches a volume in the same cycle, and that is checked.
#[inline(always)]
fn miss(sums: impl Iterator<Item = (f64, f64)>, roundings: usize) -> Option<Miss> {
    let gamma = Up::gamma(2 * roundings as u64, Precision::F64);
    sums.map(|(residual, magnitude)| Miss {
        error: residual.abs(),
        limit: (gamma * Up(magnitude)).0,
    })
    .find(|miss| miss.error > miss.limit)
}

/// Of the vectors of one block, in order: their sum, the sum of their magnitudes, and their digest.
#[derive(Clone, Copy)]
pub(crate) struct Tally<S: Simd> {
    values: f64x8<S>,
    magnitudes: f64x8<S>,
    checksum: ChecksumAccumulator<S>,
    vector_count: usize,
}

impl<S: Simd> Tally<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zero = f64x8::splat(simd, 0.0);
        Self {
            values: zero,
            magnitudes: zero,
            checksum: ChecksumAccumulator::new(simd),
            vector_count: 0,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, values: f64x8<S>) {
        self.values += values;
        self.magnitudes += values.abs();
        self.checksum.add_vector(self.vector_count, values);
        self.vector_count += 1;
    }

    /// Equals the [`checksum_block`](crate::checksum::checksum_block) of those vectors.
    #[inline(always)]
    pub fn digest(&self) -> u64 {
        self.checksum.get_checksum()
    }
}

/// Two records of four to a vector. Forces and mobilities come in whole blocks.
#[inline(always)]
fn pairs(records: &[[f64; 4]]) -> &[[f64; 8]] {
    records.as_flattened().as_chunks().0
}

/// An element's forces on its corners cancel, since they have no constant mode. So do a slab's,
/// once they are assembled at its nodes.
///
/// The terms are each mode at each of 8 corners, and `load` is the sum of the modes' magnitudes.
/// A term takes 3 roundings to reach its corner, 8 at a node, and one for each record that is
/// summed here. In `load` it takes 7 for each batch of the slab's `elements`, and 11.
///
/// The same pass takes the digest of each block.
#[inline(always)]
pub(crate) fn balance<S: Simd>(
    simd: S,
    (forces, digests): (&[Force], &mut [u64]),
    load: f64,
    elements: usize,
) -> Option<Miss> {
    let mut total = f64x4::splat(simd, 0.0);
    for (block, digest) in forces.chunks(BLOCK).zip(digests) {
        let mut tally = Tally::new(simd);
        for pair in pairs(block) {
            tally.add(f64x8::load_array_ref(simd, pair));
        }
        let (even, odd) = tally.values.split();
        (total, *digest) = (total + (even + odd), tally.digest());
    }
    let load = Up(8.0 * load)
        * (Up(1.0) + Up::gamma((2 * (7 * elements / LANES + 11)) as u64, Precision::F64));
    miss(total.iter().map(|&sum| (sum, load.0)), 11 + BLOCK + forces.len() / BLOCK)
}

/// Of the forces that enter the sums at the shared nodes, or of those sums.
#[derive(Default)]
pub(crate) struct Ledger {
    values: Force,
    magnitudes: Force,
    count: usize,
}

impl Ledger {
    #[inline(always)]
    pub fn add(&mut self, force: Force) {
        self.values = from_fn(|axis| self.values[axis] + force[axis]);
        self.magnitudes = from_fn(|axis| self.magnitudes[axis] + force[axis].abs());
        self.count += 1;
    }

    /// What has entered is in the `sums`.
    ///
    /// Each force is a term twice. It takes at most 4 roundings at its node, one for each that is
    /// added to either ledger, and one here.
    pub fn miss(&self, sums: &Self) -> Option<Miss> {
        let residual = |axis: usize| sums.values[axis] - self.values[axis];
        miss((0..4).map(|axis| (residual(axis), 2.0 * self.magnitudes[axis])), self.count + 5)
    }
}

/// One block of nodes through a step.
#[derive(Clone, Copy)]
pub(crate) struct Motion<S: Simd> {
    pub before: Tally<S>,
    pub after: Tally<S>,
    /// Those of even nodes and of odd ones, from so many slabs.
    accelerations: Tally<S>,
    slabs: usize,
}

impl<S: Simd> Motion<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let none = Tally::new(simd);
        Self { before: none, after: none, accelerations: none, slabs: 0 }
    }

    /// Takes in one slab's share of the `forces`, and returns its digest.
    #[inline(always)]
    pub fn add_forces(&mut self, simd: S, forces: &[Force], mobilities: &[[f64; 4]]) -> u64 {
        let (mut read, mut accelerations) = (Tally::new(simd), Tally::new(simd));
        for (forces, mobilities) in pairs(forces).iter().zip(pairs(mobilities)) {
            let forces = f64x8::load_array_ref(simd, forces);
            read.add(forces);
            accelerations.add(forces * f64x8::load_array_ref(simd, mobilities));
        }
        self.accelerations.values += accelerations.values;
        self.accelerations.magnitudes += accelerations.magnitudes;
        self.slabs += 1;
        read.digest()
    }

    /// The velocities change by `dt` times the accelerations, less what was cut off, and the
    /// positions by `dt` times the new velocities.
    ///
    /// A term takes a rounding for each slab, one for each node of the block, and at most 8 more.
    /// Each velocity that was cut off is below the cutoff, whose share of a limit is also far above
    /// all that underflow can lose.
    #[inline(always)]
    pub fn miss(&self, dropped: f64x4<S>, dt: f64) -> Option<Miss> {
        // Beside positions stand velocities, and beside those accelerations.
        let rates = |after: f64x8<S>, accelerations: f64x8<S>| {
            let (even, odd) = accelerations.split();
            after.split().1.combine(even + odd)
        };
        let Self { before, after, accelerations, slabs } = self;
        let dropped = f64x4::splat(dropped.simd, 0.0).combine(dropped);
        let residuals =
            after.values + dropped - before.values - rates(after.values, accelerations.values) * dt;
        let magnitudes = before.magnitudes
            + after.magnitudes
            + rates(after.magnitudes, accelerations.magnitudes) * dt.abs()
            + BLOCK as f64 * VELOCITY_CUTOFF;
        miss((0..8).map(|column| (residuals[column], magnitudes[column])), slabs + BLOCK + 8)
    }
}

#[cfg(test)]
mod tests {
    use failamp::Plain;
    use fearless_simd::Level;
    use stencils::vectorize;

    use super::*;
    use crate::kernels::{Pass, forces, motion};
    use crate::{Guard, Run, Sedov};

    /// A blast under way, whose nodes fit in one block.
    fn blast() -> crate::Domain {
        let mut run =
            Run::new(Sedov { size: 5, max_cycles: 40, ..Sedov::default() }, Guard::Off).unwrap();
        run.finish().unwrap();
        run.domain().clone()
    }

    fn peak<const N: usize>(records: &[[f64; N]], column: usize) -> f64 {
        records.iter().fold(0.0, |peak, record| record[column].abs().max(peak))
    }

    #[test]
    fn wrong_force_upsets_the_balance() {
        let crate::Domain { mesh, state, mut forces, .. } = blast();
        vectorize!(Level::new(), simd => {
            let slab = forces::Slab { corners: &mesh.corners, material: &state.material, first_node: 0, forces: &mut forces };
            slab.forces.fill([0.0; 4]);
            let (load, _) = forces::assemble(simd, &Plain, &state.nodes, slab, Pass::Whole.of(&[]), true);
            assert!(balance(simd, (&forces, &mut [0]), load, BLOCK).is_none());
            for (node, axis) in itertools::iproduct!(0..BLOCK, 0..3) {
                let mut wrong = forces.to_vec();
                wrong[node][axis] += 2e-9 * peak(&forces, axis);
                assert!(balance(simd, (&wrong, &mut [0]), load, BLOCK).is_some());
            }
        });
    }

    #[test]
    fn wrong_sum_at_a_shared_node_upsets_the_ledger() {
        let forces = blast().forces;
        let miss = |error: f64| {
            let [mut entered, mut sums] = [(); 2].map(|()| Ledger::default());
            for [a, b] in forces.as_chunks().0 {
                [*a, *b].into_iter().for_each(|force| entered.add(force));
                let error = if sums.count == 7 { error } else { 0.0 };
                sums.add(from_fn(|axis| a[axis] + b[axis] + [0.0, error, 0.0, 0.0][axis]));
            }
            entered.miss(&sums)
        };
        assert!(miss(0.0).is_none() && miss(1e-10 * peak(&forces, 1)).is_some());
    }

    #[test]
    fn wrong_position_or_velocity_upsets_the_motion() {
        let crate::Domain { mesh, state, forces, .. } = blast();
        let dt = state.clock.dt;
        vectorize!(Level::new(), simd => {
            let miss = |wrong: usize, error: [f64; 8]| {
                let (mut motion, mut node) = (Motion::new(simd), 0);
                motion.add_forces(simd, &forces, &mesh.mobilities);
                let watch = |before, after: f64x8<_>| {
                    motion.before.add(before);
                    motion.after.add(if node == wrong { after + f64x8::load_array(simd, error) } else { after });
                    node += 1;
                };
                let (nodes, loads) = (&mut state.nodes.to_vec(), [&forces[..]].into_iter());
                let dropped = motion::integrate(simd, &Plain, nodes, &mesh.mobilities, loads, dt, watch);
                motion.miss(dropped, dt)
            };
            assert!(miss(0, [0.0; 8]).is_none());
            for (node, column) in itertools::iproduct!(0..state.nodes.len(), [0, 1, 2, 4, 5, 6]) {
                let mut error = [0.0; 8];
                error[column] = 1e-10 * peak(&state.nodes, column);
                assert!(miss(node, error).is_some());
            }
        });
    }
}
