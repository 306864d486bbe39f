//! The coefficients and sources of a user's loop.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayD, ArrayView3, CowArray, ShapeBuilder};
use recovery::{Report, Verdict};
use stencils::{Real, Stencil};

use super::frame::{Frame, Order};
use crate::checksums::SeriesChecksums;
use crate::diffusion::Diffusion;
use crate::formula_errors::add_formula_errors;
use crate::input::{DataArray, InputArray};
use crate::part::Part;
use crate::supply::Supply;
use crate::{Arithmetic, Error};

pub(super) type Named<'a, T> = (String, DataArray<'a, T>);

/// Beyond diffusions with plain sources, each rank holds the data and the tables of the whole grid.
const MOST_GATHERED_CELLS: usize = 1 << 28;

#[derive(Clone, Debug)]
pub(super) struct Data<'a, T> {
    frame: Frame,
    part: Option<Arc<Part>>,
    /// Whether the supply holds only a part's own cells, and not the whole grid.
    is_local: bool,
    supply: Supply<'a, T>,
    /// The arrays that the loop reads, if the supply holds copies of the whole grid in their place.
    originals: Vec<InputArray<'a, T>>,
    series: SeriesChecksums,
}

impl<'a, T: Real> Data<'a, T> {
    /// `stencil` and `arrays` are in the user's order, and have no ghost cells. The bounds of
    /// `stencil` are extended to a loop that evaluates its formulas in `arithmetic`.
    pub fn new(
        stencil: &mut Stencil,
        arithmetic: Arithmetic,
        frame: Frame,
        part: Option<Arc<Part>>,
        arrays: Vec<Named<'a, T>>,
    ) -> Result<Self, Error> {
        let series = SeriesChecksums::new(&stencil.series);
        let (order, mut shape, mut originals) = (frame.order, frame.own, Vec::new());
        let names: Vec<_> = arrays.iter().map(|(name, _)| name.clone()).collect();
        let mut arrays: Vec<_> =
            arrays.into_iter().map(|(name, array)| InputArray::new(&name, array)).collect();
        let is_local = Diffusion::new(stencil, Arithmetic::Engine, T::PRECISION).is_ok()
            && stencil.data.iter().all(|array| array.formula.is_none());
        if let Some(part) = part.as_ref().filter(|_| !is_local) {
            shape = order.turn_shape(part.whole);
            if shape.cells() > MOST_GATHERED_CELLS {
                return Err(Error::Unsupported(format!(
                    "every rank would hold data and tables for all {shape} cells, and the limit is \
                     {MOST_GATHERED_CELLS}; run the program with replicas"
                )));
            }
            let gathered =
                arrays.iter().map(|own| InputArray::new(&own.name, gather(part, order, own)));
            (arrays, originals) = (gathered.collect(), arrays);
        }
        add_formula_errors(stencil, shape, &arrays, arithmetic);
        let supply = Supply::new(stencil, shape, arrays)?.in_order(order);
        names.iter().try_for_each(|name| supply.position(name).map(drop))?;
        Ok(Self { frame, part, is_local, supply, originals, series })
    }

    /// The arrays of [`Stencil::data`], in the guard's order.
    pub fn views(&self) -> Vec<ArrayView3<'_, T>> {
        self.supply.views()
    }

    /// Returns whether [`views`](Self::views) are of the whole grid, and not of one rank's part.
    pub fn covers_whole_grid(&self) -> bool {
        self.part.is_none() || !self.is_local
    }

    /// Replaces an array that feeds only sources.
    pub fn replace(&mut self, name: &str, array: DataArray<'a, T>) -> Result<(), Error> {
        let array = self.frame.data(name, array.values).and_then(|values| {
            let is_finite = values.iter().all(|value| value.is_finite());
            is_finite
                .then_some(DataArray { values, ..array })
                .ok_or_else(|| Error::not_finite(name))
        });
        let array = Part::share(self.part.as_deref(), array)?;
        let Some(part) = self.part.as_ref().filter(|_| !self.is_local) else {
            return self.supply.replace(name, array);
        };
        let original = InputArray::new(name, array);
        self.supply.replace(name, gather(part, self.frame.order, &original))?;
        self.originals.retain(|known| known.name != name);
        self.originals.push(original);
        Ok(())
    }

    /// Checks, on all ranks, the arrays that the loop reads and the series in `window`.
    ///
    /// A change in the guard's own arrays cannot reach the state, so those wait for a rollback.
    pub fn check(&self, window: &Range<u64>) -> Verdict {
        let inputs = if self.originals.is_empty() { &self.supply.given } else { &self.originals };
        let mut change = inputs.iter().find_map(|input| input.find_change(window));
        if let Some((found, part)) = change.as_mut().zip(self.part.as_ref()) {
            let offsets = self.frame.order.turn(part.whole.project(&part.offset));
            for (cells, offset) in found.region.iter_mut().zip(offsets) {
                *cells = cells.start + offset..cells.end + offset;
            }
        }
        let change = change.or_else(|| self.series.find_change(window));
        let verdict = change.map_or(Verdict::Clean, Verdict::Corrupt);
        match self.part.as_ref().filter(|_| !inputs.is_empty() || !self.series.is_empty()) {
            Some(part) => part.team.agree(verdict, window),
            None => verdict,
        }
    }

    /// Like [`check`](Self::check), and also checks the guard's own arrays, on which a plan or a
    /// self-check has relied.
    pub fn check_all(&self, window: &Range<u64>) -> Verdict {
        let formed =
            self.supply.find_formed_change(window).map_or(Verdict::Clean, Verdict::Corrupt);
        let formed = match &self.part {
            Some(part) => part.team.agree(formed, window),
            None => formed,
        };
        self.check(window).or(formed)
    }

    /// Repairs all that can be, and forms the guard's own arrays again.
    ///
    /// # Errors
    /// On all ranks, if [`check`](Self::check) still fails.
    pub fn repair(&mut self, window: &Range<u64>) -> Result<(), Error> {
        self.originals.iter_mut().for_each(InputArray::repair);
        self.supply.repair();
        self.series.repair(window);
        let Verdict::Corrupt(found) = self.check(window) else { return Ok(()) };
        let report = Report { steps: window.start, detections: vec![found], ..Report::default() };
        Err(Error::Unrepaired(report))
    }
}

/// The array on the whole grid, from each rank's `own` cells.
fn gather<'a, T: Real>(part: &Part, order: Order, own: &InputArray<'_, T>) -> DataArray<'a, T> {
    let lengths = order.turn(part.whole.to_vec());
    let cells = order.turn(part.whole.project(&part.cells()));
    let mut whole = ArrayD::zeros(lengths.set_f(order == Order::ColumnMajor));
    whole.slice_each_axis_mut(|axis| cells[axis.axis.0].clone().into()).assign(&own.array.values);
    part.team.gather(whole.as_slice_memory_order_mut().expect("a new array"));
    CowArray::from(whole).into()
}
