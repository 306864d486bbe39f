//! A user's arrays, by name.

use ndarray::{
    ArrayBase, ArrayView3, ArrayViewD, ArrayViewMut3, ArrayViewMutD, Axis, Data, DataMut,
    Dimension, Zip,
};
use rayon::prelude::*;
use stencils::{Cells, Grid, Real, Shape, Stencil};

use crate::Error;

/// Arrays of any layout, under the names that the stencil gives them: `u`, `prev.u` and so on.
///
/// One array or view is such a set, and so is a list of names and arrays. Implement it for a
/// struct of your own to hand that to the guard.
pub trait Arrays<T> {
    /// Each array with its name. The empty name stands for the stencil's first field.
    fn arrays(&self) -> Vec<(&str, ArrayViewD<'_, T>)>;
}

/// [`Arrays`] that the guard can roll back.
pub trait State<T>: Arrays<T> {
    /// The same arrays, for writing.
    fn arrays_mut(&mut self) -> Vec<(&str, ArrayViewMutD<'_, T>)>;

    /// Called before the state after `step` steps is put back. A loop that picks its buffers by the
    /// step number, as in `u[step % 2]`, turns to those of that step here.
    fn rewind(&mut self, _step: u64) {}
}

impl<T, S: Data<Elem = T>, D: Dimension> Arrays<T> for ArrayBase<S, D> {
    fn arrays(&self) -> Vec<(&str, ArrayViewD<'_, T>)> {
        vec![("", self.view().into_dyn())]
    }
}

impl<T, S: DataMut<Elem = T>, D: Dimension> State<T> for ArrayBase<S, D> {
    fn arrays_mut(&mut self) -> Vec<(&str, ArrayViewMutD<'_, T>)> {
        vec![("", self.view_mut().into_dyn())]
    }
}

impl<T, S: Data<Elem = T>, D: Dimension, const N: usize> Arrays<T>
    for [(&str, ArrayBase<S, D>); N]
{
    fn arrays(&self) -> Vec<(&str, ArrayViewD<'_, T>)> {
        self.iter().map(|(name, array)| (*name, array.view().into_dyn())).collect()
    }
}

impl<T, S: DataMut<Elem = T>, D: Dimension, const N: usize> State<T>
    for [(&str, ArrayBase<S, D>); N]
{
    fn arrays_mut(&mut self) -> Vec<(&str, ArrayViewMutD<'_, T>)> {
        self.iter_mut().map(|(name, array)| (*name, array.view_mut().into_dyn())).collect()
    }
}

impl<T, A: Arrays<T>> Arrays<T> for &A {
    fn arrays(&self) -> Vec<(&str, ArrayViewD<'_, T>)> {
        A::arrays(self)
    }
}

/// The arrays called `names`, in that order. The empty name is that of `first_field`.
pub(crate) fn select<A>(
    mut arrays: Vec<(&str, A)>,
    names: &[String],
    first_field: &str,
) -> Result<Vec<A>, Error> {
    let take = |name: &String| {
        let is_it = |(own, _): &(&str, A)| own == name || own.is_empty() && name == first_field;
        let index = arrays.iter().position(is_it).ok_or_else(|| {
            Error::Usage(format!(
                "the array `{name}` is missing; pass it by that name in the state"
            ))
        })?;
        Ok(arrays.swap_remove(index).1)
    };
    names.iter().map(take).collect()
}

/// The arrays called `names`, as planes, rows and columns of a grid of `shape`.
pub(crate) fn grids<S: ndarray::RawData>(
    arrays: Vec<(&str, ArrayBase<S, ndarray::IxDyn>)>,
    names: &[String],
    first_field: &str,
    shape: Shape,
) -> Result<Vec<ArrayBase<S, ndarray::Ix3>>, Error> {
    let arrays = select(arrays, names, first_field)?;
    arrays.into_iter().zip(names).map(|(array, name)| grid(array, name, shape)).collect()
}

pub(crate) fn grid<S: ndarray::RawData>(
    array: ArrayBase<S, ndarray::IxDyn>,
    name: &str,
    shape: Shape,
) -> Result<ArrayBase<S, ndarray::Ix3>, Error> {
    require_shape(name, array.shape(), shape).map(|()| Shape::embed_array(array))
}

pub(crate) fn require_shape(name: &str, lengths: &[usize], shape: Shape) -> Result<(), Error> {
    match lengths == shape.to_vec() {
        true => Ok(()),
        false => {
            Err(Error::Usage(format!("`{name}` has shape {lengths:?}, but the grid is {shape}")))
        }
    }
}

pub(crate) fn shape_of(lengths: &[usize]) -> Result<Shape, Error> {
    Shape::new(lengths).ok_or_else(|| {
        Error::Usage(format!(
            "a grid has one to three axes, none of them empty; this one has shape {lengths:?}"
        ))
    })
}

/// Refuses point sources that were placed on a larger grid.
pub(crate) fn check_sources(stencil: &Stencil, shape: Shape) -> Result<(), Error> {
    for field in &stencil.fields {
        let mut cells = field.emitters.iter().map(|emitter| emitter.cell.map(usize::cast_signed));
        if !cells.all(|cell| Cells::all(shape).contains(cell)) {
            let name = &field.name;
            return Err(Error::Usage(format!(
                "a source of `{name}` is outside the grid of {shape}"
            )));
        }
    }
    Ok(())
}

/// A copy of an `array` of any layout, which has that `shape`.
pub(crate) fn to_grid<T: Real>(array: ArrayView3<'_, T>, shape: Shape) -> Grid<T> {
    let mut grid = Grid::zeros(shape);
    copy(array, grid.view_mut());
    grid
}

/// Copies an array of any layout into another, on all threads.
pub(crate) fn copy<T: Real>(from: ArrayView3<'_, T>, mut to: ArrayViewMut3<'_, T>) {
    const SMALL: usize = 1 << 16;
    let share = from.len().div_ceil(rayon::current_num_threads()).max(SMALL);
    if let (Some(from), Some(to)) = (from.as_slice(), to.as_slice_mut()) {
        return to
            .par_chunks_mut(share)
            .zip(from.par_chunks(share))
            .for_each(|(to, from)| to.copy_from_slice(from));
    }
    // Several planes at a time, so that a column-major array is read in whole cache lines.
    let slabs = to
        .axis_chunks_iter_mut(Axis(0), 32)
        .into_par_iter()
        .zip(from.axis_chunks_iter(Axis(0), 32));
    slabs.for_each(|(to, from)| Zip::from(to).and(from).for_each(|to, &from| *to = from));
}
