//! A mesh and all that lies on it.

use fearless_simd::Level;
use rayon::prelude::*;
use recovery::Evidence;

use crate::finding::{Array, Finding};
use crate::halo::Buffers;
use crate::mesh::{ARRAYS, Mesh};
use crate::part::Part;
use crate::records::{BLOCK, Records};
use crate::{Clock, Sedov};

/// What one cycle hands to the next.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub nodes: Records<8>,
    pub material: Records<8>,
    pub clock: Clock,
    /// The clock as the last kernel left it.
    pub clock_copy: [u64; 5],
}

impl State {
    pub fn copy_from(&mut self, other: &Self) {
        self.nodes.copy_from(&other.nodes);
        self.material.copy_from(&other.material);
        (self.clock, self.clock_copy) = (other.clock, other.clock_copy);
    }

    pub fn renew_digests(&mut self) {
        self.nodes.renew_digests();
        self.material.renew_digests();
        self.clock_copy = self.clock.bits();
    }

    /// Whatever has changed since a kernel wrote it.
    pub fn damage(&self) -> Option<Finding> {
        let clock = (self.clock.bits() != self.clock_copy).then_some(0);
        let blocks = [clock, self.nodes.first_damaged_block(), self.material.first_damaged_block()];
        first_of(Evidence::Digest, blocks)
    }

    /// Whatever has other bits than in `other`.
    pub fn difference(&self, other: &Self) -> Option<Finding> {
        let blocks = [
            (self.clock.bits() != other.clock.bits()).then_some(0),
            self.nodes.first_block_unlike(&other.nodes),
            self.material.first_block_unlike(&other.material),
        ];
        first_of(Evidence::Duplicate, blocks)
    }
}

fn first_of(evidence: Evidence, [clock, nodes, material]: [Option<usize>; 3]) -> Option<Finding> {
    let blocks = [(Array::Nodes, nodes), (Array::Material, material), (Array::Clock, clock)];
    blocks.into_iter().find_map(|(array, block)| Some(Finding::differs(evidence, array, block?)))
}

/// One rank's mesh and all that lies on it.
#[derive(Clone, Debug)]
pub struct Domain {
    pub(crate) sedov: Sedov,
    pub(crate) part: Part,
    pub(crate) mesh: Mesh,
    /// The words in each of its arrays.
    pub(crate) mesh_words: [usize; ARRAYS],
    pub(crate) state: State,
    /// What lives from one kernel to another. The forces are listed slab by slab, and the rates
    /// end with those of the vacuum, and then the ghosts.
    pub(crate) forces: Records<4>,
    pub(crate) strains: Records<8>,
    pub(crate) rates: Records<4>,
    /// For each slab, what the rim has added to the load of its probe.
    pub(crate) loads: Vec<f64>,
    pub(crate) buffers: Buffers,
    pub(crate) level: Level,
}

/// How far the energies in the plane z = 0 are from being symmetric in x and y.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Asymmetry {
    /// The largest difference between two mirror images.
    pub max_abs: f64,
    /// The sum of the differences.
    pub total_abs: f64,
    /// The largest relative difference.
    pub max_rel: f64,
}

impl Domain {
    /// `sedov` must have been checked.
    pub(crate) fn new(sedov: Sedov, part: Part) -> Self {
        Self::with_energy(sedov, part, Sedov::blast_energy(&part))
    }

    /// Sets up a blast whose first element has that `energy` per mass.
    pub(crate) fn with_energy(sedov: Sedov, part: Part, energy: f64) -> Self {
        let mut nodes = Records::zeros(sedov.nodes());
        let place = |(node, record): (usize, &mut [f64; 8])| {
            record[..3].copy_from_slice(&part.position(node));
        };
        nodes.par_iter_mut().enumerate().for_each(place);
        let mut mesh = Mesh::new(&sedov, &part);
        let mesh_words = mesh.arrays().map(|words| words.len());
        let masses = mesh.masses.as_flattened();
        let mut material = Records::zeros(masses.len());
        material
            .par_iter_mut()
            .zip(masses)
            .for_each(|(record, &mass)| [record[4], record[5]] = [1.0, mass]);
        if part.rank == 0 {
            material[0][0] = energy;
        }
        // Half the time in which the blast's first speed crosses its element.
        let clock =
            Clock::new(0.5 * Part { rank: 0, ..part }.mass(0).cbrt() / (2.0 * energy).sqrt());
        let mut state = State { nodes, material, clock, clock_copy: [0; 5] };
        state.renew_digests();
        Self {
            sedov,
            part,
            mesh_words,
            state,
            forces: Records::zeros(mesh.slabs.firsts.len() * mesh.slabs.node_blocks * BLOCK),
            strains: Records::zeros(masses.len()),
            rates: Records::zeros(masses.len() + 1 + mesh.border.elements.len()),
            loads: vec![0.0; mesh.slabs.firsts.len()],
            buffers: Buffers::default(),
            mesh,
            level: Level::new(),
        }
    }

    /// The problem.
    pub fn sedov(&self) -> &Sedov {
        &self.sedov
    }

    /// Where the run stands.
    pub fn clock(&self) -> Clock {
        self.state.clock
    }

    /// Which rank's part of the cube this is.
    pub fn rank(&self) -> usize {
        self.part.rank
    }

    /// The number of such parts.
    pub fn ranks(&self) -> usize {
        self.part.ranks()
    }

    /// The rates of the vacuum are the only ones that no cycle writes.
    pub(crate) fn clear_vacuum(&mut self) {
        self.rates[self.strains.len()] = [0.0; 4];
    }

    /// Whether all that the next cycle reads is the same as in `other`.
    pub fn goes_on_like(&self, other: &Self) -> bool {
        self.sedov == other.sedov
            && self.state.difference(&other.state).is_none()
            && self.mesh == other.mesh
    }

    /// The energy of the first element. On rank 0 that is where the blast began.
    pub fn origin_energy(&self) -> f64 {
        self.state.material[0][0]
    }

    /// LULESH's own test of a result, which is meant for rank 0.
    pub fn asymmetry(&self) -> Asymmetry {
        let (size, mut found) = (self.sedov.size, Asymmetry::default());
        let energy = |x: usize, y: usize| self.state.material[y * size + x][0];
        for (y, x) in (0..size).flat_map(|y| (y + 1..size).map(move |x| (y, x))) {
            let difference = (energy(x, y) - energy(y, x)).abs();
            found.total_abs += difference;
            found.max_abs = found.max_abs.max(difference);
            // Ahead of the shock this is 0/0, which `max` passes over.
            found.max_rel = found.max_rel.max(difference / energy(y, x));
        }
        found
    }
}
