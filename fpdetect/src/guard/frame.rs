//! Where the cells of the grid lie in a user's arrays.

use ndarray::{ArrayBase, Ix3, IxDyn, RawData};
use stencils::{Cells, Shape, Stencil};

use crate::Error;
use crate::state::{grid, require_shape, shape_of};

/// The order of a user's axes. The guard works with the contiguous one last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Order {
    #[default]
    RowMajor,
    /// Never that of a single axis, which would leave its place among the three.
    ColumnMajor,
}

impl Order {
    /// Takes values for each axis from the user's order to the guard's, or back.
    pub fn turn<V, A: AsMut<[V]>>(self, mut per_axis: A) -> A {
        if self == Self::ColumnMajor {
            per_axis.as_mut().reverse();
        }
        per_axis
    }

    pub fn turn_shape(self, shape: Shape) -> Shape {
        shape.resized(self.turn(shape.lengths()))
    }

    pub fn turn_array<S: RawData>(self, array: ArrayBase<S, Ix3>) -> ArrayBase<S, Ix3> {
        if self == Self::ColumnMajor { array.reversed_axes() } else { array }
    }

    pub fn turn_stencil(self, stencil: &Stencil) -> Stencil {
        let mut stencil = stencil.clone();
        for field in &mut stencil.fields {
            self.turn(&mut field.boundaries);
            self.turn(&mut field.reach);
            field.emitters.iter_mut().for_each(|emitter| emitter.cell = self.turn(emitter.cell));
            let taps = field.terms.iter_mut().flat_map(|term| &mut term.taps);
            taps.for_each(|tap| tap.offset = self.turn(tap.offset));
        }
        stencil
    }
}

/// The shapes of a user's arrays, in the user's order.
#[derive(Clone, Debug)]
pub(super) struct Frame {
    pub order: Order,
    /// The cells that the loop updates.
    pub own: Shape,
    /// With the ghost cells around them.
    padded: Shape,
    inside: Cells,
}

impl Frame {
    /// `ghosts` are the cells before and after each axis, or empty for none.
    pub fn new(lengths: &[usize], ghosts: &[[usize; 2]], order: Order) -> Result<Self, Error> {
        let own = shape_of(lengths)?;
        let none = vec![[0; 2]; lengths.len()];
        let ghosts = if ghosts.is_empty() { &none } else { ghosts };
        require_axes("ghosts", ghosts.len(), own)?;
        let pad = |(&length, ghosts): (&usize, &[usize; 2])| {
            ghosts.iter().copied().fold(length, usize::saturating_add)
        };
        let padded = shape_of(&lengths.iter().zip(ghosts).map(pad).collect::<Vec<_>>())?;
        let before = Shape::embed(ghosts, [0; 2]).map(|[before, _]| before.cast_signed());
        let order = if own.axes() == 1 { Order::RowMajor } else { order };
        Ok(Self { order, own, padded, inside: Cells::all(own).shifted(before) })
    }

    /// An array of the state with its ghost cells, as planes, rows and columns.
    pub fn padded<S: RawData>(
        &self,
        name: &str,
        array: ArrayBase<S, IxDyn>,
    ) -> Result<ArrayBase<S, Ix3>, Error> {
        grid(array, name, self.padded)
    }

    /// The own cells of such an array, in the guard's order.
    pub fn field<S: RawData>(&self, padded: ArrayBase<S, Ix3>) -> ArrayBase<S, Ix3> {
        self.order.turn_array(self.inside.cut(padded))
    }

    /// The boxes that hold its ghost cells.
    pub fn ghosts(&self) -> Vec<Cells> {
        Cells::all(self.padded).without(&self.inside)
    }

    /// The own cells of an array of data, which may have ghost cells or not.
    pub fn data<S: RawData>(
        &self,
        name: &str,
        mut array: ArrayBase<S, IxDyn>,
    ) -> Result<ArrayBase<S, IxDyn>, Error> {
        if array.shape() == self.padded.to_vec() {
            let inside = self.own.project(&self.inside.0);
            array.slice_each_axis_inplace(|axis| inside[axis.axis.0].clone().into());
        }
        require_shape(name, array.shape(), self.own).map(|()| array)
    }
}

pub(super) fn require_axes(name: &str, given: usize, shape: Shape) -> Result<(), Error> {
    match given == shape.axes() {
        true => Ok(()),
        false => Err(Error::Usage(format!("`{name}` has {given} axes, but the grid is {shape}"))),
    }
}
