//! A stencil and its guard, as another language describes them.

use std::path::PathBuf;
use std::sync::Arc;

use fpdetect::Builder;
use stencils::{Boundary, Point, Real, Series, Stencil, Walls};

use crate::worker::{Caller, Worker};
use crate::{Array, Error, Options};

/// All that a guard needs but the state, which tells it the shape, the type and the order.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// The update of `u`, or `NAME = UPDATE` for each field, parted by semicolons.
    pub update: String,
    /// One rule, or one for each axis parted by commas. `low/high` gives an axis two.
    pub boundary: Option<String>,
    /// Numbers that the update names.
    pub constants: Vec<(String, f64)>,
    /// Its coefficients and sources. Every call of the guard uses them.
    pub data: Vec<Array>,
    /// For each point source: its field, its place in cells, and its value at each step.
    pub sources: Vec<(String, Vec<f64>, Arc<[f64]>)>,
    /// The other arrays of the state.
    pub roll_back: Vec<String>,
    /// The ghost cells before and after each axis. Axes that the arrays lack must have none.
    pub ghosts: Vec<[usize; 2]>,
    /// Where the arrays lie in a grid that several ranks share.
    pub placement: Option<Placement>,
    /// The file to which detections are appended.
    pub log: Option<PathBuf>,
    /// What is asked of the guard.
    pub options: Options,
}

/// The arguments of `fpdetect::Builder::part`.
#[derive(Clone, Debug)]
pub struct Placement {
    /// The shape of the whole grid.
    pub whole: Vec<usize>,
    /// The first own cell.
    pub offset: Vec<usize>,
}

impl Setup {
    /// The stencil without its walls and point sources, which need the grid.
    fn bare_stencil(&self) -> Result<Stencil, Error> {
        let updates = self.update.split(';').filter(|update| !update.trim().is_empty());
        let updates = updates.map(|update| update.split_once('=').unwrap_or(("u", update)));
        let updates: Vec<_> = updates.map(|(name, update)| (name.trim(), update.trim())).collect();
        let constants: Vec<_> = self.constants.iter().map(|(name, x)| (&**name, *x)).collect();
        Stencil::parse_fields(&updates, &constants)
            .map_err(|error| Error::bad_input(format!("`update`: {error}")))
    }

    /// Parsing folds constants, so it too is left to the guard's own threads.
    pub(crate) fn first_field(self, worker: &Worker) -> Result<String, Error> {
        worker.call(move |_| Ok(self.bare_stencil()?.fields.swap_remove(0).name))
    }

    /// The stencil on a grid of these `lengths`.
    pub(crate) fn stencil(&self, lengths: &[usize]) -> Result<Stencil, Error> {
        let mut stencil = self.bare_stencil()?;
        let axes = stencil.axes.unwrap_or(lengths.len().clamp(1, 3));
        if axes != lengths.len() {
            let name = &stencil.fields[0].name;
            return Err(Error::bad_input(format!(
                "`{name}` lies on a grid of shape {lengths:?}, but the update has {axes} axes"
            )));
        }
        if let Some(text) = &self.boundary {
            stencil = stencil.with_boundaries(&boundaries(text, axes)?);
        }
        for (field, at, series) in &self.sources {
            let refuse = |error| Error::bad_input(format!("a point source: {error}"));
            if !series.iter().all(|value| value.is_finite()) {
                return Err(Error::bad_input("a source's `series` holds an infinity or a NaN"));
            }
            let point = Point::new(at, lengths).map_err(refuse)?;
            let series = Series::from_columns(series, 1).swap_remove(0);
            stencil = stencil.with_point_series(field, &point, series).map_err(refuse)?;
        }
        Ok(stencil)
    }

    pub(crate) fn require_series(&self, steps: u64) -> Result<(), Error> {
        match self.sources.iter().map(|(.., series)| series.len() as u64).min() {
            Some(length) if length < steps => Err(Error::bad_input(format!(
                "a source's `series` has {length} values, too few for {steps} steps"
            ))),
            _ => Ok(()),
        }
    }

    /// On a part, it fails on all ranks or on none.
    pub(crate) fn builder<T: Real>(
        &self,
        field: &Array,
        caller: &Caller,
    ) -> Result<Builder<'static, T>, Error> {
        let own = self.own_builder(field, caller);
        if self.placement.is_some() { caller.share(own) } else { own }
    }

    fn own_builder<T: Real>(
        &self,
        field: &Array,
        caller: &Caller,
    ) -> Result<Builder<'static, T>, Error> {
        let (lengths, ghosts) = self.own_cells(field)?;
        let whole = self.placement.as_ref().map_or(&lengths, |placement| &placement.whole);
        let builder = fpdetect::Guard::builder(&self.stencil(whole)?, &lengths[..]);
        let mut builder = self.options.apply(builder.ghosts(&ghosts));
        for array in &self.data {
            array.require_precision(T::PRECISION)?;
            builder = builder.data_array(array.name(), array.to_data::<T>());
        }
        if field.is_column_major() {
            builder = builder.column_major();
        }
        if let Some(Placement { whole, offset }) = &self.placement {
            let caller = caller.clone();
            builder = builder.part(whole, offset, move |values, how| caller.reduce(values, how));
        }
        builder = self.roll_back.iter().fold(builder, |builder, name| builder.roll_back(name));
        Ok(self.log.iter().fold(builder, Builder::log))
    }

    /// The lengths of the grid within `field`, and the ghost cells around it.
    fn own_cells(&self, field: &Array) -> Result<(Vec<usize>, Vec<[usize; 2]>), Error> {
        let (shape, mut ghosts) = (field.shape(), self.ghosts.clone());
        let fits = ghosts.iter().skip(shape.len()).all(|ghosts| *ghosts == [0; 2]);
        ghosts.resize(shape.len(), [0; 2]);
        let own = |(length, [before, after]): (&usize, &[usize; 2])| {
            length.checked_sub(*before)?.checked_sub(*after).filter(|&own| own > 0 && fits)
        };
        match shape.iter().zip(&ghosts).map(own).collect() {
            Some(lengths) => Ok((lengths, ghosts)),
            None => Err(Error::bad_input(format!(
                "`ghosts` of {:?} do not fit `{}`, whose shape is {shape:?}",
                self.ghosts,
                field.name()
            ))),
        }
    }
}

fn boundaries(text: &str, axes: usize) -> Result<Vec<Walls>, Error> {
    let refuse = |fault: &str| Error::bad_input(format!("`boundary` is {text:?}; {fault}"));
    let rule = |word: &str| match word.trim().to_lowercase().as_str() {
        "zero" => Ok(Boundary::Zero),
        "fixed" => Ok(Boundary::Fixed),
        "mirror" => Ok(Boundary::Mirror),
        "odd" => Ok(Boundary::Odd),
        "periodic" => Ok(Boundary::Periodic),
        _ => Err(refuse("use zero, fixed, mirror, odd or periodic, as in \"periodic, odd/zero\"")),
    };
    let walls = |axis: &str| {
        let (low, high) = axis.split_once('/').unwrap_or((axis, axis));
        Walls::new(rule(low)?, rule(high)?).ok_or_else(|| refuse("periodic takes both sides"))
    };
    match text.split(',').map(walls).collect::<Result<Vec<_>, _>>()? {
        all if all.len() == 1 => Ok(vec![all[0]; axes]),
        each if each.len() == axes => Ok(each),
        _ => Err(refuse(&format!("give one rule, or one for each of {axes} axes"))),
    }
}
