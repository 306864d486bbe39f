//! One cycle: each kernel over all blocks on all threads, with or without its checks.
//!
//! An array's digest is taken by the kernel that writes it, and compared by the last kernel that
//! reads it before it is written again. Both happen while the block is in the cache.
//!
//! Over ranks, a kernel whose results others need takes the rim first, and the core while they travel.

use std::ops::Range;

use failamp::{Addressing, Chain, Plain};
use rayon::prelude::*;
use recovery::Ranks;
use stencils::vectorize;

use crate::checksum::checksum_block;
use crate::clock::Limits;
use crate::finding::{Array, Finding};
use crate::halo::Halo;
use crate::kernels::{Pass, forces, kinematics, material, motion};
use crate::lanes::LANES;
use crate::mesh::Slabs;
use crate::probes::{Motion, balance};
use crate::records::{BLOCK, Records};
use crate::standing::Standing;
use crate::{Domain, Guard};

/// The four passes of a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// Stress and hourglass forces, and their assembly at the nodes.
    Forces,
    /// New velocities and positions.
    Motion,
    /// Volumes, lengths and the gradients of the velocity.
    Kinematics,
    /// Artificial viscosity, the equation of state, and the limits on the next step.
    Material,
}

impl Kernel {
    /// All, in their order.
    pub const ALL: [Self; 4] = [Self::Forces, Self::Motion, Self::Kinematics, Self::Material];
}

/// Does one block's `work` with the processor's vectors, on a checked chain of its own.
macro_rules! on_block {
    ($level:expr, $kernel:expr, |$simd:ident, $addressing:ident| $work:expr) => {
        vectorize!($level, $simd => A::checked(#[inline(always)] |$addressing| $work))
            .unwrap_or_else(|fault| Outcome { found: Some(Finding::Address($kernel, fault)), ..Outcome::default() })
    };
}

/// What some blocks have come to.
#[derive(Default)]
struct Outcome {
    found: Option<Finding>,
    limits: Limits,
}

impl From<Option<Finding>> for Outcome {
    fn from(found: Option<Finding>) -> Self {
        Self { found, ..Self::default() }
    }
}

impl Outcome {
    fn of_all(blocks: impl ParallelIterator<Item = Self>) -> Self {
        blocks.reduce(Self::default, |mut first, later| {
            first.add(later);
            first
        })
    }

    fn add(&mut self, later: Self) {
        self.found = Finding::gravest(self.found.take(), later.found);
        self.limits = self.limits.and(later.limits);
    }
}

/// What the kernels of a cycle run under.
#[derive(Clone, Copy)]
pub(crate) struct Conditions<'a> {
    pub guard: Guard,
    pub ranks: Option<&'a dyn Ranks>,
}

impl Domain {
    /// Takes a cycle, and calls `pause` after each kernel. `found` keeps the gravest finding, and of
    /// those the first.
    pub(crate) fn cycle(
        &mut self,
        Conditions { guard, ranks }: Conditions<'_>,
        found: &mut Option<Finding>,
        mut pause: impl FnMut(Kernel, &mut Self),
    ) -> Standing {
        let (checks, mut standing) = (guard.checks_values(), Standing::default());
        let neighbours = ranks.filter(|_| self.ranks() > 1);
        for kernel in Kernel::ALL {
            let had_changed = checks && self.state.clock.bits() != self.state.clock_copy;
            let outcome = match guard.chains_addresses() {
                true => self.apply::<Chain>(kernel, checks, neighbours),
                false => self.apply::<Plain>(kernel, checks, neighbours),
            };
            let changed = Finding::changed(had_changed, Array::Clock, 0);
            *found = Finding::gravest(found.take(), Finding::gravest(changed, outcome.found));
            if kernel == Kernel::Material {
                let has_stopped = self.state.clock.has_stopped();
                standing =
                    Standing::new(outcome.limits, has_stopped, found.is_some()).of_all(ranks);
                let garbled = Finding::changed(checks && !standing.is_intact(), Array::Halo, 0);
                *found = Finding::gravest(found.take(), garbled);
                self.state.clock.limits = standing.limits;
            }
            self.state.clock_copy = self.state.clock.bits();
            pause(kernel, self);
        }
        standing
    }

    fn apply<A: Addressing>(
        &mut self,
        kernel: Kernel,
        checks: bool,
        neighbours: Option<&dyn Ranks>,
    ) -> Outcome {
        match kernel {
            Kernel::Forces => self.assemble_forces::<A>(checks, neighbours),
            Kernel::Motion if checks => self.move_nodes::<A, true>(),
            Kernel::Motion => self.move_nodes::<A, false>(),
            Kernel::Kinematics => self.deform_elements::<A>(checks, neighbours),
            Kernel::Material => self.update_material::<A>(checks),
        }
    }

    fn assemble_forces<A: Addressing>(
        &mut self,
        checks: bool,
        ranks: Option<&dyn Ranks>,
    ) -> Outcome {
        let Self { part, mesh, state, forces, loads, buffers, level, .. } = self;
        state.clock.tick();
        let (nodes, Slabs { element_blocks, node_blocks, firsts }) = (&*state.nodes, &mesh.slabs);
        let elements = element_blocks * BLOCK;
        let mut assemble = |forces: &mut Records<4>, pass: Pass, which: Range<usize>| {
            let slabs = forces.par_runs_mut(*node_blocks, which.clone()).zip(&mut loads[which]);
            Outcome::of_all(slabs.map(|((index, (forces, digests)), load)| {
                let own = index * elements..state.material.len().min((index + 1) * elements);
                let (corners, material) =
                    (&mesh.corners[own.start / LANES..], &state.material[own.clone()]);
                let first_node = firsts[index].wrapping_mul(BLOCK as u32);
                let takes = pass.of(&mesh.border.rims[index * element_blocks..]);
                if pass != Pass::Core {
                    forces.fill([0.0; 4]);
                    *load = 0.0;
                }
                on_block!(*level, Kernel::Forces, |simd, addressing| {
                    let slab = forces::Slab { corners, material, first_node, forces };
                    let (added, trouble) =
                        forces::assemble(simd, addressing, nodes, slab, takes, checks);
                    *load += added;
                    let broken = Finding::broken(trouble, own.start);
                    let miss = match checks && pass != Pass::Rim {
                        true => balance(simd, (forces, digests), *load, elements),
                        false => None,
                    };
                    Finding::missed(miss, Array::Forces, own).or(broken).into()
                })
            }))
        };
        let Some(ranks) = ranks else { return assemble(forces, Pass::Whole, 0..firsts.len()) };
        let mut outcome = assemble(forces, Pass::Rim, 0..firsts.len());
        let exchanged = exchange::<A>(Kernel::Forces, checks, |addressing| {
            let halo = Halo { ranks, addressing, part: *part, border: &mesh.border, buffers };
            halo.sum_forces(forces, |forces, stage| {
                outcome.add(assemble(forces, Pass::Core, third(firsts.len(), stage)));
            })
        });
        outcome.add(exchanged);
        outcome
    }

    fn move_nodes<A: Addressing, const CHECKS: bool>(&mut self) -> Outcome {
        let Self { mesh, state, forces, level, .. } = self;
        let (dt, blocks) = (state.clock.dt, state.nodes.par_blocks_mut());
        let blocks = blocks.zip(mesh.mobilities.par_chunks(BLOCK)).enumerate();
        Outcome::of_all(blocks.map(|(block, ((nodes, own), mobilities))| {
            on_block!(*level, Kernel::Motion, |simd, addressing| {
                let (shares, mut probe) = (mesh.slabs.shares(block), Motion::new(simd));
                let loads = shares.clone().map(|share| forces.block(share));
                let dropped = motion::integrate(
                    simd,
                    addressing,
                    nodes,
                    mobilities,
                    loads,
                    dt,
                    #[inline(always)]
                    |before, after| {
                        probe.before.add(before);
                        probe.after.add(after);
                    },
                );
                if !CHECKS {
                    return Outcome::default();
                }
                let written = std::mem::replace(own, probe.after.digest());
                let mut changed =
                    Finding::changed(probe.before.digest() != written, Array::Nodes, block);
                for share in shares {
                    let read = probe.add_forces(simd, forces.block(share), mobilities);
                    let has_changed = read != forces.digests[share];
                    changed = changed.or(Finding::changed(has_changed, Array::Forces, block));
                }
                let indices = block * BLOCK..(block + 1) * BLOCK;
                changed.or(Finding::missed(probe.miss(dropped, dt), Array::Nodes, indices)).into()
            })
        }))
    }

    fn deform_elements<A: Addressing>(
        &mut self,
        checks: bool,
        ranks: Option<&dyn Ranks>,
    ) -> Outcome {
        let Self { part, mesh, state, strains, rates, buffers, level, .. } = self;
        let (nodes, dt, count) = (&*state.nodes, state.clock.dt, strains.digests.len());
        strains.digests.fill(0);
        rates.digests.fill(0);
        let mut deform = |rates: &mut Records<4>, pass: Pass, which: Range<usize>| {
            let blocks = strains.par_runs_mut(1, which.clone()).zip(rates.par_runs_mut(1, which));
            Outcome::of_all(blocks.map(|((index, strains), (_, rates))| {
                let first = index * BLOCK / LANES;
                let (corners, masses) = (&mesh.corners[first..], &mesh.masses[first..]);
                let takes = pass.of(&mesh.border.rims[index..]);
                on_block!(*level, Kernel::Kinematics, |simd, addressing| {
                    let block =
                        kinematics::Block { corners, masses, strains: strains.0, rates: rates.0 };
                    let (added, trouble) =
                        kinematics::deform(simd, addressing, nodes, block, dt, takes, checks);
                    strains.1[0] = strains.1[0].wrapping_add(added[0]);
                    rates.1[0] = rates.1[0].wrapping_add(added[1]);
                    Finding::broken(trouble, index * BLOCK).into()
                })
            }))
        };
        let Some(ranks) = ranks else { return deform(rates, Pass::Whole, 0..count) };
        let mut outcome = deform(rates, Pass::Rim, 0..count);
        let exchanged = exchange::<A>(Kernel::Kinematics, checks, |addressing| {
            let mut halo = Halo { ranks, addressing, part: *part, border: &mesh.border, buffers };
            halo.send_rates(rates);
            for stage in 0..3 {
                ranks.progress();
                outcome.add(deform(rates, Pass::Core, third(count, stage)));
            }
            halo.receive_rates(rates)
        });
        outcome.add(exchanged);
        outcome
    }

    fn update_material<A: Addressing>(&mut self, checks: bool) -> Outcome {
        let Self { mesh, state, strains, rates, level, .. } = self;
        let blocks = state.material.par_blocks_mut().enumerate();
        let mut outcome = Outcome::of_all(blocks.map(|(index, (material, own))| {
            let (batches, neighbours) = mesh.batches_of(index);
            on_block!(*level, Kernel::Material, |simd, addressing| {
                let had_changed = checks && checksum_block(material) != *own;
                let block = material::Block {
                    batches,
                    most_repeats: mesh.most_repeats,
                    neighbours,
                    strains: strains.block(index),
                    rates: rates.block(index),
                    material,
                };
                let (limits, trouble) = material::respond(simd, addressing, rates, block);
                let mut found = Finding::broken(trouble, index * BLOCK);
                if checks {
                    *own = checksum_block(material);
                    found = Finding::changed(had_changed, Array::Material, index)
                        .or(Finding::changed(!strains.is_intact(index), Array::Strains, index))
                        .or(Finding::changed(!rates.is_intact(index), Array::Rates, index))
                        .or(found);
                }
                Outcome { found, limits }
            })
        }));
        // The vacuum and the ghosts are read by many blocks.
        let stirred =
            |block| Finding::changed(checks && !rates.is_intact(block), Array::Rates, block);
        outcome.add((strains.len() / BLOCK..rates.digests.len()).find_map(stirred).into());
        outcome
    }
}

/// Does the `work` of a halo on a chain of its own.
fn exchange<A: Addressing>(
    kernel: Kernel,
    checks: bool,
    work: impl FnOnce(&A) -> Option<Finding>,
) -> Outcome {
    let found = A::checked(work).map(|found| found.filter(|_| checks));
    found.unwrap_or_else(|fault| Some(Finding::Address(kernel, fault))).into()
}

/// One of three `stage`s of `count` tasks, cut so that no thread idles.
fn third(count: usize, stage: usize) -> Range<usize> {
    let len = count.div_ceil(3).next_multiple_of(rayon::current_num_threads());
    count.min(stage * len)..count.min((stage + 1) * len)
}
