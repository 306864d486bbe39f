//! One rank's cube of elements within the cube of ranks: its geometry, and who lies next to it.

use std::array::from_fn;

use itertools::iproduct;

use crate::Error;

/// The side of the whole cube.
const SIDE: f64 = 1.125;

/// Nodes, elements and ranks are all numbered with x running fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    /// The elements along its side.
    pub size: usize,
    /// The ranks along a side.
    pub across: usize,
    pub rank: usize,
}

/// Where a part meets another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Face {
    pub axis: usize,
    /// 0 towards the origin, and 1 away from it.
    pub side: usize,
    /// The rank beyond it.
    pub rank: usize,
}

impl Part {
    pub fn new(size: usize, rank: usize, ranks: usize) -> Result<Self, Error> {
        let across = (1..).find(|across: &usize| across.pow(3) >= ranks).expect("a cube");
        if across.pow(3) != ranks {
            let [fewer, more] = [across - 1, across].map(|across| across.pow(3));
            return Err(Error::Refused(format!(
                "{ranks} ranks do not make a cube\nhelp: start {fewer} or {more}"
            )));
        }
        Ok(Self { size, across, rank })
    }

    pub fn ranks(&self) -> usize {
        self.across.pow(3)
    }

    pub fn elements(&self) -> usize {
        self.size.pow(3)
    }

    pub fn nodes(&self) -> usize {
        (self.size + 1).pow(3)
    }

    /// The elements along a side of the whole cube.
    pub fn whole_size(&self) -> usize {
        self.size.saturating_mul(self.across)
    }

    /// In the order of their axes.
    pub fn faces(self) -> impl Iterator<Item = Face> + Clone {
        let own = place(self.rank, self.across);
        iproduct!(0..3, 0..2).filter_map(move |(axis, side)| {
            let mut beyond = own;
            beyond[axis] = (own[axis] + 2 * side).checked_sub(1).filter(|&i| i < self.across)?;
            Some(Face { axis, side, rank: number(beyond, self.across) })
        })
    }

    /// The nodes on a `face`, in the order in which the other part lists them too.
    pub fn nodes_on(&self, face: Face) -> impl Iterator<Item = usize> + use<> {
        layer(face, self.size + 1)
    }

    /// The elements behind a `face`, likewise.
    pub fn elements_on(&self, face: Face) -> impl Iterator<Item = usize> + use<> {
        layer(face, self.size)
    }

    /// The first and the last element that a node belongs to.
    pub fn elements_around(&self, node: usize) -> [usize; 2] {
        let own = place(node, self.size + 1);
        [own.map(|index| index.saturating_sub(1)), own.map(|index| index.min(self.size - 1))]
            .map(|element| number(element, self.size))
    }

    /// The number of an element in the whole cube.
    pub fn in_whole(&self, element: usize) -> usize {
        number(self.whole_place(element, self.size), self.whole_size())
    }

    /// Where a node or an element lies in the whole cube, if this part has `len` along its side.
    fn whole_place(&self, index: usize, len: usize) -> [usize; 3] {
        let (own, part) = (place(index, len), place(self.rank, self.across));
        from_fn(|axis| own[axis] + part[axis] * self.size)
    }

    fn coordinate(&self, index: usize) -> f64 {
        SIDE * index as f64 / self.whole_size() as f64
    }

    pub fn position(&self, node: usize) -> [f64; 3] {
        self.whole_place(node, self.size + 1).map(|index| self.coordinate(index))
    }

    /// That of a layer of the whole cube, and zero outside it.
    fn width(&self, layer: usize) -> f64 {
        let is_inside = layer < self.whole_size();
        if is_inside { self.coordinate(layer + 1) - self.coordinate(layer) } else { 0.0 }
    }

    pub fn mass(&self, element: usize) -> f64 {
        mass(self.whole_place(element, self.size).map(|layer| self.width(layer)))
    }

    /// For each axis, the reciprocal of a node's mass, or zero if it cannot move that way.
    ///
    /// It counts the elements of other parts too, so all parts get the same bits with no message.
    pub fn mobility(&self, node: usize) -> [f64; 3] {
        let place = self.whole_place(node, self.size + 1);
        let [x, y, z] = place.map(|index| [index.wrapping_sub(1), index].map(|i| self.width(i)));
        let shares = (0..8).map(|c| mass([x[c % 2], y[c / 2 % 2], z[c / 4]]) / 8.0);
        let mobility = shares.sum::<f64>().recip();
        place.map(|index| if index == 0 { 0.0 } else { mobility })
    }

    /// The nodes of an element. Bits 0, 1 and 2 of a corner's number say whether it lies further
    /// along x, y and z.
    pub fn corners(&self, element: usize) -> [u32; 8] {
        let [x, y, z] = place(element, self.size);
        from_fn(|c| number([x + c % 2, y + c / 2 % 2, z + c / 4], self.size + 1) as u32)
    }

    /// The element before or after one. Across a plane of symmetry lies its own image, and across a
    /// free face lies `vacuum`. After that come the ghosts of other parts' elements, face by face.
    pub fn neighbour(&self, element: usize, axis: usize, side: usize, vacuum: usize) -> usize {
        let (own, stride) = (place(element, self.size), self.size.pow(axis as u32));
        if own[axis] != side * (self.size - 1) {
            return element + 2 * side * stride - stride;
        }
        match self.faces().position(|face| (face.axis, face.side) == (axis, side)) {
            Some(face) => {
                vacuum + 1 + number([own[(axis + 1) % 3], own[(axis + 2) % 3], face], self.size)
            }
            None => [element, vacuum][side],
        }
    }
}

/// That of a box of density one, rounded as the kernels round its volume.
fn mass([x, y, z]: [f64; 3]) -> f64 {
    x * (y * z)
}

fn place(number: usize, len: usize) -> [usize; 3] {
    [number % len, number / len % len, number / len / len]
}

fn number([x, y, z]: [usize; 3], len: usize) -> usize {
    x + len * (y + len * z)
}

fn layer(Face { axis, side, .. }: Face, len: usize) -> impl Iterator<Item = usize> {
    (0..len * len).map(move |index| {
        let mut place = [side * (len - 1), index % len, index / len];
        place.rotate_right(axis);
        number(place, len)
    })
}
