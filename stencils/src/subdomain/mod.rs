//! A rank's part of a problem. There is geometry and packing here, and no communication.
//!
//! A rank holds its own box and a *halo* as deep as a window of steps reaches, and steps the two as
//! an ordinary smaller problem with the same boundaries. Where the halo ends, those boundaries give
//! wrong values. They spread inwards by one radius a step, so that at the window's end they fill the
//! halo and have not touched the box. Then the halo is replaced by the neighbours' cells.

mod parcel;
mod partition;

pub use self::parcel::Parcel;
pub use self::partition::{Partition, TooThin};
use crate::{Cells, Emitter, Point, Receiver, Selection, Stencil};

/// What one rank holds. Its boxes lie in the local grid of `held`.
#[derive(Clone, Debug)]
pub struct Subdomain {
    /// Its own cells and its halo.
    pub held: Selection,
    /// The cells whose values count.
    pub own: Cells,
    /// Those of them that are in no other rank's halo. There may be none.
    pub core: Cells,
    /// The parts of other ranks' halos.
    pub sends: Vec<Border>,
    /// The parts of its halo. Those from one rank are in the order in which that sends them.
    pub receives: Vec<Border>,
}

/// Cells that are exchanged with one rank.
#[derive(Clone, Debug)]
pub struct Border {
    /// That rank.
    pub rank: usize,
    /// The cells, in this rank's grid.
    pub cells: Cells,
}

impl Subdomain {
    /// The stencil of the `whole`, with the point sources that are held.
    pub fn stencil(&self, whole: &Stencil) -> Stencil {
        let mut stencil = whole.clone();
        for field in &mut stencil.fields {
            let local = |one: &Emitter| Some(Emitter { cell: self.held.local(one.cell)?, ..*one });
            field.emitters = field.emitters.iter().filter_map(local).collect();
        }
        stencil
    }

    /// Which points of `receiver` this rank records: those whose first corner it owns.
    pub fn columns(&self, receiver: &Receiver) -> Vec<usize> {
        let is_own = |point: &Point| {
            let cell = self.held.local(point.corners()[0].0);
            cell.is_some_and(|cell| self.own.contains(cell.map(usize::cast_signed)))
        };
        (0..receiver.points.len()).filter(|&column| is_own(&receiver.points[column])).collect()
    }

    /// The receivers of the `whole` with those points, but for any that has none.
    pub fn receivers(&self, whole: &[Receiver]) -> Vec<Receiver> {
        let local = |receiver: &Receiver| {
            let columns = self.columns(receiver).into_iter();
            let points = columns.map(|column| receiver.points[column].within(&self.held)).collect();
            Receiver { name: receiver.name.clone(), field: receiver.field, points }
        };
        whole.iter().map(local).filter(|receiver| !receiver.points.is_empty()).collect()
    }
}
