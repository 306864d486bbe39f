//! One pass over a state, which takes all that the guard needs from it: the sums that close some
//! windows and open others, the peak of each block, and the seal.

mod reader;
mod slots;
mod sums;

use std::array::from_fn;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use itertools::iproduct;
use ndarray::{ArrayView0, ArrayView3, aview0};
use rayon::prelude::*;
use recovery::Seal;
use stencils::{Cells, Grid, Input, Patch, Real, Shape, Tap, Visitor};

use self::reader::Reader;
pub(crate) use self::sums::{PIECE_COLUMNS, PIECE_ROWS, READING_DEPTH, Total, dot, norms};
use crate::binades::Peaks;
use crate::layout::Layout;
use crate::part::Part;
use crate::table::Table;

/// The weights that probes put on one array.
#[derive(Clone, Debug)]
pub(crate) enum Weights {
    Nothing,
    Uniform(f64),
    /// One table for each class of the layout, and a factor on them all.
    Tables(Arc<[Table]>, f64),
}

/// One weighted sum for each probe of a layout.
#[derive(Clone, Debug)]
pub(crate) struct Weighing {
    pub layout: Arc<Layout>,
    /// For each array that is read.
    pub weights: Vec<Weights>,
    /// Whether the weights cover a probe's surroundings too, or only its own cells.
    pub looks_ahead: bool,
    /// For each probe, the widths beyond which its table is ignored. Empty if none is cut.
    pub cuts: Vec<[usize; 3]>,
}

/// What a pass found.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    /// For each array.
    pub seals: Vec<Seal>,
    pub peaks: Vec<Peaks>,
    /// For each weighing, and each of its probes.
    pub totals: Vec<Vec<Total>>,
}

/// What a pass found at the end of a window.
#[derive(Debug)]
pub(crate) struct Readings {
    /// Of the state that the steps have made.
    pub closing: Reading,
    /// Of the state with its halo replaced, if it has one.
    pub renewed: Option<Reading>,
}

impl Readings {
    /// That of the state from which the run goes on.
    pub fn latest(self) -> Reading {
        self.renewed.unwrap_or(self.closing)
    }
}

impl From<Reading> for Readings {
    fn from(closing: Reading) -> Self {
        Self { closing, renewed: None }
    }
}

/// What to take from a pass.
#[derive(Debug)]
pub(crate) struct Survey {
    pub shape: Shape,
    pub arrays: usize,
    /// The size of a block of [`Peaks`].
    pub block: [usize; 3],
    pub weighings: Vec<Weighing>,
    /// The cells that the arrays hold, if other ranks read the rest.
    pub part: Option<Arc<Part>>,
}

impl Survey {
    /// A pass that takes only the seals of some arrays, and their overall peaks.
    pub fn of_seals(shape: Shape, arrays: usize) -> Self {
        Self { shape, arrays, block: shape.lengths(), weighings: Vec::new(), part: None }
    }

    /// Makes the pass by lending one reader per thread to `show`, which must show them every cell.
    pub fn take<T: Real, E>(
        &self,
        show: impl FnOnce(&mut [Reader<'_, T>]) -> Result<(), E>,
    ) -> Result<Reading, E> {
        let mut readers: Vec<_> =
            (0..rayon::current_num_threads()).map(|_| Reader::new(self)).collect();
        show(&mut readers)?;
        let readings = readers.into_iter().map(Reader::finish);
        let mut reading = readings.reduce(Reading::merged).expect("at least one thread");
        if let Some(part) = &self.part {
            part.team.complete(&mut reading);
        }
        Ok(reading)
    }

    /// Makes the pass over `arrays`.
    pub fn read<T: Real>(&self, arrays: &[ArrayView3<'_, T>]) -> Reading {
        self.take_surely(|readers| show(arrays, readers))
    }

    /// Makes a part of the pass, to be [merged](Reading::merged) with the rest.
    pub fn read_boxes<T: Real>(&self, arrays: &[Grid<T>], boxes: &[Cells]) -> Reading {
        self.take_surely(|readers| show_boxes(arrays, boxes, readers))
    }

    /// [`Self::take`] for a `show` that cannot fail.
    pub fn take_surely<T: Real>(&self, show: impl FnOnce(&mut [Reader<'_, T>])) -> Reading {
        let Ok(reading) = self.take::<T, std::convert::Infallible>(|readers| {
            show(readers);
            Ok(())
        });
        reading
    }
}

impl Reading {
    pub fn merged(mut self, other: Self) -> Self {
        self.seals.iter_mut().zip(&other.seals).for_each(|(own, other)| own.merge(other));
        self.peaks.iter_mut().zip(&other.peaks).for_each(|(own, other)| own.merge(other));
        let totals = self.totals.iter_mut().flatten().zip(other.totals.iter().flatten());
        totals.for_each(|(own, &other)| own.merge(other));
        self
    }
}

/// The largest magnitude in each of `arrays`, or NaN.
pub(crate) fn peaks<T: Real>(shape: Shape, arrays: &[ArrayView3<'_, T>]) -> Vec<f64> {
    Survey::of_seals(shape, arrays.len()).read(arrays).peaks.iter().map(Peaks::largest).collect()
}

/// Adds to each probe's `forcing` what `weighing` makes of the constant `sources`.
pub(crate) fn weigh_sources<'s, T: Real>(
    weighing: Weighing,
    (shape, part): (Shape, Option<&Arc<Part>>),
    sources: impl Iterator<Item = &'s Tap>,
    data: &[ArrayView3<'_, T>],
    forcing: &mut [f64],
) {
    let survey =
        Survey { weighings: vec![weighing], part: part.cloned(), ..Survey::of_seals(shape, 1) };
    for source in sources {
        let (one, part) = (T::one(), part.map(Arc::as_ref));
        let reading = survey.read(&[source_values(source, (shape, part), data, &aview0(&one))]);
        forcing
            .iter_mut()
            .zip(&reading.totals[0])
            .for_each(|(sum, total)| *sum += source.weight * total.value());
    }
}

/// The array that a source reads: one of `data`, or `one` in every cell. A rank gets its own part.
pub(crate) fn source_values<'v, T>(
    source: &Tap,
    (shape, part): (Shape, Option<&Part>),
    data: &'v [ArrayView3<'_, T>],
    one: &'v ArrayView0<'_, T>,
) -> ArrayView3<'v, T> {
    let values = match source.input {
        Input::Data(array) => data[array].view(),
        _ => one.broadcast(shape.lengths()).expect("a scalar fits any shape"),
    };
    part.map_or(values, |part| part.own(values))
}

/// Shows every cell of `arrays`, which may have any layout, to one of the `visitors`.
pub(crate) fn show<T: Real>(arrays: &[ArrayView3<'_, T>], visitors: &mut [impl Visitor<T>]) {
    let Some(first) = arrays.first() else { return };
    show_box(arrays, <[usize; 3]>::from(first.dim()).map(|length| 0..length), visitors);
}

/// The same for the cells in some `boxes`.
pub(crate) fn show_boxes<T: Real>(
    arrays: &[Grid<T>],
    boxes: &[Cells],
    visitors: &mut [impl Visitor<T>],
) {
    let arrays: Vec<_> = arrays.iter().map(Grid::view).collect();
    boxes.iter().for_each(|cells| show_box(&arrays, cells.ranges(), visitors));
}

fn show_box<T: Real>(
    arrays: &[ArrayView3<'_, T>],
    cells: [Range<usize>; 3],
    visitors: &mut [impl Visitor<T>],
) {
    const PATCH_CELLS: usize = 1 << 16;
    let lengths = cells.each_ref().map(Range::len);
    let columns = lengths[2].min(PATCH_CELLS / lengths[0].min(PIECE_ROWS));
    let rows = lengths[1].min((PATCH_CELLS / columns).next_multiple_of(PIECE_ROWS));
    let size = [(PATCH_CELLS / columns / rows).max(1).next_power_of_two(), rows, columns];
    let [planes, rows, columns] = from_fn(|axis| chunks(cells[axis].clone(), size[axis]));
    let patches = Mutex::new(iproduct!(0..arrays.len(), planes, rows, columns));
    let next_patch = || patches.lock().expect("no thread panics with the lock").next();
    visitors.par_iter_mut().for_each(|visitor| {
        while let Some((array, planes, rows, columns)) = next_patch() {
            let cells = [planes, rows, columns];
            let view = arrays[array].slice_each_axis(|axis| cells[axis.axis.0].clone().into());
            let gathered = (view.strides()[2] != 1).then(|| view.as_standard_layout());
            let view = gathered.as_ref().map_or(view.view(), |values| values.view());
            visitor.visit(Patch { array, origin: cells.map(|range| range.start), values: view });
        }
    });
}

/// `cells` cut at every `size`-th cell from its start.
fn chunks(cells: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    cells.clone().step_by(size).map(move |start| start..cells.end.min(start + size))
}
