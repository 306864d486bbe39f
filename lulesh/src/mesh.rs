//! The arrays that never change. Kernels know the mesh only through these.

use std::array::from_fn;

use itertools::Itertools;
use rayon::prelude::*;

use crate::Sedov;
use crate::hexahedron::Corners;
use crate::lanes::{Indices, LANES};
use crate::part::Part;
use crate::records::BLOCK;
use crate::regions::Batch;

/// For each side and axis, the neighbours of a batch of elements.
pub(crate) type Neighbours = [[Indices; 3]; 2];

/// The elements are padded to whole batches with copies of the last, which hold no gas.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mesh {
    pub corners: Vec<Corners>,
    pub masses: Vec<[f64; LANES]>,
    /// For each node, its [mobility](Part::mobility) and a zero. They are padded to whole blocks.
    pub mobilities: Vec<[f64; 4]>,
    pub batches: Vec<Batch>,
    /// Those of each of the `batches`.
    pub neighbours: Vec<Neighbours>,
    /// For each block, its first batch, and then their number.
    pub batch_starts: Vec<u32>,
    pub most_repeats: u32,
    pub slabs: Slabs,
    pub border: Border,
}

/// The elements in fixed groups, each of which adds its forces into memory of its own. So threads
/// never write to the same node, and the order of each sum does not depend on their number.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slabs {
    /// The blocks of elements in each, and the blocks of nodes that it has room for.
    pub element_blocks: usize,
    pub node_blocks: usize,
    /// The first of each one's node blocks.
    pub firsts: Vec<u32>,
}

/// What lies on the faces to other parts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Border {
    /// For each block, a bit for each eight elements of which one is behind a face.
    pub rims: Vec<u32>,
    /// For each shared node, where its forces are in the first and the last slab that has any. No
    /// slab is thin enough to lie between.
    pub shared: Vec<[u32; 2]>,
    /// Face by face: the nodes, as indices of `shared`, and the elements.
    pub nodes: Vec<u32>,
    pub elements: Vec<u32>,
}

impl Mesh {
    /// The names of the [arrays](Self::arrays).
    pub const NAMES: [&str; ARRAYS] = [
        "corners",
        "neighbours",
        "masses",
        "mobilities",
        "regions",
        "region-starts",
        "slabs",
        "rims",
        "shared-nodes",
        "face-nodes",
        "face-elements",
    ];

    pub fn new(sedov: &Sedov, part: &Part) -> Self {
        let (elements, padded) = (part.elements(), part.elements().next_multiple_of(LANES));
        let lanes = |batch: usize| from_fn(|lane| (batch * LANES + lane).min(elements - 1));
        let of_batch = |batch: usize| -> (Corners, [f64; LANES]) {
            let corners = lanes(batch).map(|element| part.corners(element));
            let masses = lanes(batch).map(|element| part.mass(element));
            (from_fn(|corner| corners.map(|nodes| nodes[corner])), masses)
        };
        let (corners, masses): (Vec<_>, _) =
            (0..padded / LANES).into_par_iter().map(of_batch).unzip();
        let mut mobilities = vec![[0.0; 4]; part.nodes().next_multiple_of(BLOCK)];
        let nodes = mobilities[..part.nodes()].par_iter_mut().enumerate();
        nodes.for_each(|(node, record)| record[..3].copy_from_slice(&part.mobility(node)));
        let (batches, batch_starts) = sedov.batches(part.rank);
        let around = |(index, batch): (usize, &Batch)| -> Neighbours {
            let block = batch_starts.partition_point(|&start| start as usize <= index) - 1;
            let elements = batch.elements.map(|element| block * BLOCK + element as usize);
            from_fn(|side| {
                from_fn(|axis| elements.map(|own| part.neighbour(own, axis, side, padded) as u32))
            })
        };
        // Two layers of elements touch three of nodes, which keeps the slabs' memory small.
        let slabs = Slabs::new(&corners, (2 * part.size.pow(2)).div_ceil(BLOCK));
        Self {
            neighbours: batches.par_iter().enumerate().map(around).collect(),
            most_repeats: sedov.repeats(sedov.regions - 1),
            border: Border::new(part, &slabs),
            corners,
            masses,
            mobilities,
            batches,
            batch_starts,
            slabs,
        }
    }

    /// None if the block's range is damaged.
    pub fn batches_of(&self, block: usize) -> (&[Batch], &[Neighbours]) {
        let range = self.batch_starts[block] as usize..self.batch_starts[block + 1] as usize;
        self.batches.get(range.clone()).zip(self.neighbours.get(range)).unwrap_or_default()
    }

    /// The words of every array, to be sealed and mended.
    pub fn arrays(&mut self) -> [&mut [u32]; ARRAYS] {
        use bytemuck::cast_slice_mut as words;
        [
            words(&mut self.corners),
            words(&mut self.neighbours),
            words(&mut self.masses),
            words(&mut self.mobilities),
            words(&mut self.batches),
            &mut self.batch_starts,
            &mut self.slabs.firsts,
            &mut self.border.rims,
            words(&mut self.border.shared),
            &mut self.border.nodes,
            &mut self.border.elements,
        ]
    }
}

/// The number of a mesh's arrays.
pub(crate) const ARRAYS: usize = 11;

impl Slabs {
    fn new(corners: &[Corners], element_blocks: usize) -> Self {
        let span = |slab: &[Corners]| {
            let nodes = slab.as_flattened().as_flattened().iter().map(|node| node / BLOCK as u32);
            nodes.minmax().into_option().expect("a slab has an element")
        };
        let spans: Vec<_> = corners.par_chunks(element_blocks * BLOCK / LANES).map(span).collect();
        let widest = spans.iter().map(|(first, last)| last - first).fold(0, u32::max);
        let latest = spans.iter().map(|(_, last)| *last).fold(0, u32::max) - widest;
        Self {
            element_blocks,
            node_blocks: widest as usize + 1,
            firsts: spans.iter().map(|(first, _)| latest.min(*first)).collect(),
        }
    }

    /// The blocks of the slabs' forces that belong to one block of nodes.
    #[inline(always)]
    pub fn shares(&self, node_block: usize) -> impl Iterator<Item = usize> + Clone {
        self.firsts.iter().enumerate().filter_map(move |(slab, &first)| {
            let place = node_block.wrapping_sub(first as usize);
            (place < self.node_blocks).then(|| slab * self.node_blocks + place)
        })
    }

    /// Where an `element` adds its force on a `node`.
    fn place(&self, element: usize, node: usize) -> usize {
        let slab = element / (self.element_blocks * BLOCK);
        slab * self.node_blocks * BLOCK + node - self.firsts[slab] as usize * BLOCK
    }
}

impl Border {
    fn new(part: &Part, slabs: &Slabs) -> Self {
        let nodes = part.faces().flat_map(|face| part.nodes_on(face)).collect_vec();
        let elements = part.faces().flat_map(|face| part.elements_on(face)).collect_vec();
        let mut rims = vec![0; part.elements().div_ceil(BLOCK)];
        elements.iter().for_each(|element| rims[element / BLOCK] |= 1 << (element % BLOCK / LANES));
        let shared = nodes.iter().copied().sorted().dedup().collect_vec();
        let index = |&node: &usize| shared.partition_point(|&other| other < node) as u32;
        let places = |&node| part.elements_around(node).map(|e| slabs.place(e, node) as u32);
        Self {
            rims,
            nodes: nodes.iter().map(index).collect(),
            shared: shared.iter().map(places).collect(),
            elements: elements.into_iter().map(|element| element as u32).collect(),
        }
    }
}
