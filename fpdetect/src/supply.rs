//! A stencil's data, from the arrays that its expressions name.

use std::ops::Range;

use ndarray::ArrayView3;
use recovery::{Detection, Evidence, Seal};
use stencils::{Boundaries, Data, Grid, Real, Shape, Stencil};

use crate::Error;
use crate::checksums::describe_change;
use crate::guard::Order;
use crate::input::{DataArray, InputArray};
use crate::state::{require_shape, to_grid};

/// The arrays that a user passed, as they came, and those formed from them.
#[derive(Clone, Debug)]
pub(crate) struct Supply<'a, T> {
    shape: Shape,
    /// That of the formed arrays, and of all views.
    order: Order,
    /// Those of the first field, which reads of the user's arrays follow too.
    boundaries: Boundaries,
    data: Vec<Data>,
    /// The places in `data` of the arrays that multiply a sum of taps.
    coefficients: Vec<usize>,
    pub given: Vec<InputArray<'a, T>>,
    /// For each of `data`, its values and their seal, unless it was passed itself.
    formed: Vec<Option<(Grid<T>, Seal)>>,
}

impl<'a, T: Real> Supply<'a, T> {
    /// Takes what the stencil needs from `arrays`, and ignores the rest.
    pub fn new(
        stencil: &Stencil,
        shape: Shape,
        mut arrays: Vec<InputArray<'a, T>>,
    ) -> Result<Self, Error> {
        let mut data = stencil.data.clone();
        let is_passed = |array: &&mut Data| arrays.iter().any(|input| input.name == array.name);
        data.iter_mut().filter(is_passed).for_each(|array| array.formula = None);
        let mut given = Vec::<InputArray<'a, T>>::new();
        for name in data.iter().flat_map(inputs) {
            if let Some(index) = arrays.iter().position(|input| input.name == name) {
                require_shape(name, arrays[index].array.values.shape(), shape)?;
                given.push(arrays.swap_remove(index));
            } else if !given.iter().any(|known| known.name == name) {
                return Err(Error::Usage(format!(
                    "the stencil reads `{name}`; pass it as `data` by that name, or to \
                     `check_kernel` among the initial arrays"
                )));
            }
        }
        let terms = stencil.fields.iter().flat_map(|field| &field.terms);
        let coefficients = terms.filter_map(|term| term.coefficient).collect();
        let boundaries = stencil.fields[0].boundaries;
        let (order, formed) = Default::default();
        let mut supply = Self { shape, order, boundaries, data, coefficients, given, formed };
        supply.formed = supply.data.iter().map(|array| supply.form(array)).collect();
        Ok(supply)
    }

    /// The same supply for a guard that turns the axes of this `order`.
    pub fn in_order(mut self, order: Order) -> Self {
        self.order = order;
        let formed = std::mem::take(&mut self.formed).into_iter();
        self.formed = formed.map(|grid| grid.map(|(grid, _)| self.turn_and_seal(grid))).collect();
        self
    }

    /// The arrays of [`Stencil::data`].
    pub fn views(&self) -> Vec<ArrayView3<'_, T>> {
        let arrays = self.data.iter().zip(&self.formed);
        arrays
            .map(|(array, formed)| {
                formed.as_ref().map_or_else(
                    || self.order.turn_array(self.view(&array.name)),
                    |(grid, _)| grid.view(),
                )
            })
            .collect()
    }

    /// The place of `name` among the arrays that were passed and are read.
    pub fn position(&self, name: &str) -> Result<usize, Error> {
        self.given.iter().position(|known| known.name == name).ok_or_else(|| {
            Error::Usage(format!("the stencil does not read an array called `{name}`"))
        })
    }

    /// Replaces a source, and forms again what is made from it.
    pub fn replace(&mut self, name: &str, array: DataArray<'a, T>) -> Result<(), Error> {
        let place = self.position(name)?;
        let fed = (0..self.data.len()).filter(|&index| inputs(&self.data[index]).contains(&name));
        let fed: Vec<_> = fed.collect();
        if fed.iter().any(|index| self.coefficients.contains(index)) {
            return Err(Error::Usage(format!(
                "`{name}` is part of a coefficient, on which the plan depends; build a new guard"
            )));
        }
        require_shape(name, array.values.shape(), self.shape)?;
        self.given[place] = InputArray::new(name, array);
        fed.into_iter().for_each(|index| self.formed[index] = self.form(&self.data[index]));
        Ok(())
    }

    /// Returns the first change in an array that was formed.
    pub fn find_formed_change(&self, window: &Range<u64>) -> Option<Detection> {
        let mut arrays = self.data.iter().zip(&self.formed);
        let (array, _) = arrays.find(|(_, formed)| {
            formed.as_ref().is_some_and(|(grid, seal)| !seal.matches(&Seal::of(grid)))
        })?;
        Some(describe_change(Evidence::Seal, window, &array.name, Vec::new()))
    }

    /// Repairs the arrays that were passed where that is possible, and forms the others again.
    pub fn repair(&mut self) {
        self.given.iter_mut().for_each(InputArray::repair);
        for index in 0..self.data.len() {
            self.formed[index] = self.form(&self.data[index]);
        }
    }

    fn form(&self, array: &Data) -> Option<(Grid<T>, Seal)> {
        let formula = array.formula.as_ref()?;
        let inputs: Vec<_> = formula.inputs().into_iter().map(|name| self.view(name)).collect();
        Some(self.turn_and_seal(formula.evaluate(self.shape, &inputs, self.boundaries)))
    }

    fn turn_and_seal(&self, mut grid: Grid<T>) -> (Grid<T>, Seal) {
        if self.order == Order::ColumnMajor {
            grid = to_grid(self.order.turn_array(grid.view()), self.order.turn_shape(self.shape));
        }
        let seal = Seal::of(&grid);
        (grid, seal)
    }

    fn view(&self, name: &str) -> ArrayView3<'_, T> {
        let input = &self.given[self.position(name).expect("an array that was passed")];
        Shape::embed_array(input.array.values.view())
    }
}

/// The names of the user's arrays behind `array`.
fn inputs(array: &Data) -> Vec<&str> {
    array.formula.as_ref().map_or_else(|| vec![&*array.name], |formula| formula.inputs())
}

#[cfg(test)]
mod tests {
    use ndarray::{CowArray, arr1};

    use super::*;

    #[test]
    fn new_source_is_formed_again_and_new_coefficient_is_refused() {
        let stencil = Stencil::parse("c*u + c*f^2").unwrap();
        let (old, new) = (arr1(&[2.0]).into_dyn(), arr1(&[3.0]).into_dyn());
        let arrays =
            ["c", "f"].map(|name| InputArray::new(name, CowArray::from(old.view()).into()));
        let mut supply = Supply::new(&stencil, Shape::new(&[1]).unwrap(), arrays.into()).unwrap();
        supply.replace("f", CowArray::from(new.view()).into()).unwrap();
        assert!(supply.replace("c", CowArray::from(new.view()).into()).is_err());
        assert_eq!(supply.views()[0].as_ptr(), old.as_ptr());
        assert_eq!(supply.views()[1].sum(), 18.0);
    }
}
