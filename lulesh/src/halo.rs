//! What a part exchanges with its neighbours in a cycle: two messages across each face.
//!
//! Every message ends with a digest of its values, and every access goes through `Addressing`, so
//! the guard reaches from the kernel that writes a value to the one that reads it on another rank.

use bytemuck::{cast_slice, cast_slice_mut};
use failamp::Addressing;
use recovery::Ranks;

use crate::checksum::checksum_record;
use crate::finding::{Array, Finding};
use crate::lanes::{pick, pick_mut};
use crate::mesh::Border;
use crate::part::{Face, Part};
use crate::probes::Ledger;
use crate::records::{BLOCK, Force, Records};

const FORCES: u16 = 0x4C00;
const RATES: u16 = 0x4C01;

/// The memory of an exchange. Nothing in it outlives a kernel.
#[derive(Clone, Debug, Default)]
pub(crate) struct Buffers {
    /// The force on each shared node.
    totals: Vec<Force>,
    message: Vec<f64>,
}

/// One exchange of one part.
pub(crate) struct Halo<'a, A> {
    pub ranks: &'a dyn Ranks,
    pub addressing: &'a A,
    pub part: Part,
    pub border: &'a Border,
    pub buffers: &'a mut Buffers,
}

impl<'a, A: Addressing> Halo<'a, A> {
    /// Gives each shared node the sum of all parts' forces. Those of this part must be complete
    /// there. It calls `meanwhile` with 0, 1 and 2 while messages are on their way.
    ///
    /// The sums are taken along x, then y, then z, which reaches edges and corners through the faces.
    /// Both sides of a face add the same two numbers, so all copies of a node keep the same bits.
    pub fn sum_forces(
        mut self,
        forces: &mut Records<4>,
        mut meanwhile: impl FnMut(&mut Records<4>, usize),
    ) -> Option<Finding> {
        let (mut entered, mut is_intact) = (self.collect(forces), true);
        let mut expected = self.checksum_totals();
        for axis in 0..3 {
            let faces = self.faces(&self.border.nodes, self.part.size + 1);
            let faces = faces.filter(|(face, _)| face.axis == axis);
            for (face, nodes) in faces.clone() {
                self.send(face, FORCES, nodes, |addressing, totals, node| {
                    let [x, y, z, _] = addressing.load(pick(totals, node));
                    [x, y, z]
                });
            }
            meanwhile(forces, axis);
            for (face, nodes) in faces {
                is_intact &=
                    self.receive(face, FORCES, nodes, |addressing, totals, node, theirs| {
                        let [x, y, z] = theirs;
                        entered.add([x, y, z, 0.0]);
                        let add = |total| sum(total, [x, y, z, 0.0]);
                        let total = pick_mut(totals, node);
                        replace(addressing, total, node as usize, &mut expected, add);
                    });
            }
        }
        let left = self.spread(forces);
        Finding::changed(!is_intact || self.checksum_totals() != expected, Array::Halo, 0)
            .or(Finding::missed(entered.miss(&left), Array::Halo, 0..0))
    }

    fn checksum_totals(&self) -> u64 {
        let terms = self.buffers.totals.iter().enumerate();
        terms.map(|(index, &total)| checksum_record(index, total)).fold(0, u64::wrapping_add)
    }

    /// Takes this part's forces on the shared nodes out of the slabs.
    fn collect(&mut self, forces: &[Force]) -> Ledger {
        let (addressing, mut entered) = (self.addressing, Ledger::default());
        self.buffers.totals.resize(self.border.shared.len(), [0.0; 4]);
        for (total, places) in self.buffers.totals.iter_mut().zip(&self.border.shared) {
            let [first, last] = addressing.load(places);
            let mut take = |place| {
                let force = addressing.load(pick(forces, place));
                entered.add(force);
                force
            };
            let force = if first == last { take(first) } else { sum(take(first), take(last)) };
            addressing.store(total, force);
        }
        entered
    }

    /// Leaves each total in one slab, and nothing in the other.
    fn spread(&self, forces: &mut Records<4>) -> Ledger {
        let (addressing, mut left) = (self.addressing, Ledger::default());
        for (total, places) in self.buffers.totals.iter().zip(&self.border.shared) {
            let (total, [first, last]) = (addressing.load(total), addressing.load(places));
            left.add(total);
            for (place, force) in [(last, [0.0; 4]), (first, total)] {
                let (record, covering) = forces.with_digest(place);
                replace(addressing, record, place as usize % BLOCK, covering, |_| force);
            }
        }
        left
    }

    /// Starts to send each neighbour the rates across its face, of the elements behind it.
    pub fn send_rates(&mut self, rates: &Records<4>) {
        for (face, elements) in self.faces(&self.border.elements, self.part.size) {
            self.send(face, RATES, elements, |addressing, _, element| {
                [addressing.load(&pick(rates, element)[face.axis])]
            });
        }
    }

    /// Fills the ghosts, which are the last of the `rates`, and adds them to the digests.
    pub fn receive_rates(&mut self, rates: &mut Records<4>) -> Option<Finding> {
        let (mut ghost, mut is_intact) = (rates.len() - self.border.elements.len(), true);
        for (face, elements) in self.faces(&self.border.elements, self.part.size) {
            is_intact &= self.receive(face, RATES, elements, |addressing, _, _, [rate]| {
                let (record, covering) = rates.with_digest(ghost as u32);
                addressing.store(record, [rate; 4]);
                *covering = covering.wrapping_add(checksum_record(ghost % BLOCK, [rate; 4]));
                ghost += 1;
            });
        }
        Finding::changed(!is_intact, Array::Halo, 0)
    }

    /// Each face, with its share of a `list` that has `len` by `len` entries for each.
    fn faces(
        &self,
        list: &'a [u32],
        len: usize,
    ) -> impl Iterator<Item = (Face, &'a [u32])> + Clone + use<'a, A> {
        self.part.faces().zip(list.chunks(len * len))
    }

    /// Sends `N` values for each index of a `list`. `read` is also shown the totals.
    fn send<const N: usize>(
        &mut self,
        face: Face,
        tag: u16,
        list: &[u32],
        read: impl Fn(&A, &[Force], u32) -> [f64; N],
    ) {
        let (addressing, Buffers { totals, message }) = (self.addressing, &mut *self.buffers);
        message.resize(N * list.len() + 1, 0.0);
        let mut sent = 0_u64;
        for (position, (place, index)) in message.as_chunks_mut().0.iter_mut().zip(list).enumerate()
        {
            let values = read(addressing, totals, addressing.load(index));
            sent = sent.wrapping_add(checksum_record(position, values));
            addressing.store(place, values);
        }
        message[N * list.len()] = f64::from_bits(sent);
        self.ranks.send(face.rank, tag, cast_slice(message));
    }

    /// The reverse. Returns whether the values were those that were sent.
    fn receive<const N: usize>(
        &mut self,
        face: Face,
        tag: u16,
        list: &[u32],
        mut write: impl FnMut(&A, &mut [Force], u32, [f64; N]),
    ) -> bool {
        let (addressing, Buffers { totals, message }) = (self.addressing, &mut *self.buffers);
        message.resize(N * list.len() + 1, 0.0);
        self.ranks.receive(face.rank, tag, cast_slice_mut(message));
        let mut received = 0_u64;
        for (position, (place, index)) in message.as_chunks().0.iter().zip(list).enumerate() {
            let values = addressing.load(place);
            received = received.wrapping_add(checksum_record(position, values));
            write(addressing, totals, addressing.load(index), values);
        }
        received == message[N * list.len()].to_bits()
    }
}

fn sum(a: Force, b: Force) -> Force {
    std::array::from_fn(|axis| a[axis] + b[axis])
}

/// Changes a `record`, and moves the `covering` checksum, in which it has that `index`, by as much.
/// So a fault that came before still shows.
fn replace(
    addressing: &impl Addressing,
    record: &mut Force,
    index: usize,
    covering: &mut u64,
    change: impl FnOnce(Force) -> Force,
) {
    addressing.update(record, |old| {
        let new = change(old);
        let difference = checksum_record(index, new).wrapping_sub(checksum_record(index, old));
        *covering = covering.wrapping_add(difference);
        new
    });
}
