//! Places between cells, at which sources emit and receivers listen.

use itertools::iproduct;

use crate::{Emitter, Selection, Series, Shape, Stencil};

/// Why a point cannot be placed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PointError {
    /// It has the wrong number of coordinates, or one is out of range.
    #[error("{at:?} is outside the grid of shape {lengths:?}, whose cells count from 0")]
    Outside {
        /// The coordinates.
        at: Vec<f64>,
        /// The lengths of the grid's axes.
        lengths: Vec<usize>,
    },
    /// The stencil updates no field of this name.
    #[error("the stencil updates no field called `{0}`")]
    UnknownField(String),
}

/// A place in a grid, as the cells around it and their shares in a multilinear interpolation.
#[derive(Clone, Debug, PartialEq)]
pub struct Point(Vec<([usize; 3], f64)>);

impl Point {
    /// The point whose coordinates, in cells from 0, are `at`, on a grid with axes of `lengths`.
    pub fn new(at: &[f64], lengths: &[usize]) -> Result<Self, PointError> {
        let is_within = |(x, &length): (&f64, &usize)| (0.0..=length as f64 - 1.0).contains(x);
        let has_axes = at.len() == lengths.len() && (1..=3).contains(&at.len());
        if !has_axes || !at.iter().zip(lengths).all(is_within) {
            return Err(PointError::Outside { at: at.into(), lengths: lengths.into() });
        }
        let [planes, rows, columns] = Shape::embed(at, 0.0)
            .map(|x| [(x as usize, 1.0 - x.fract()), (x as usize + 1, x.fract())]);
        let corners =
            iproduct!(planes, rows, columns).map(|(z, y, x)| ([z.0, y.0, x.0], z.1 * y.1 * x.1));
        Ok(Self(corners.filter(|&(_, share)| share != 0.0).collect()))
    }

    /// Each cell that has a share, with that share, in row-major order.
    pub fn corners(&self) -> &[([usize; 3], f64)] {
        &self.0
    }

    /// The same point in the local grid of a selection that holds its corners.
    pub(crate) fn within(&self, held: &Selection) -> Self {
        let local = |&(cell, share)| (held.local(cell).expect("a corner that is held"), share);
        Self(self.0.iter().map(local).collect())
    }

    pub(crate) fn emitters(&self, series: usize) -> impl Iterator<Item = Emitter> {
        self.0.iter().map(move |&(cell, weight)| Emitter { cell, weight, series })
    }
}

/// Points at which a field is recorded after each step.
#[derive(Clone, Debug, PartialEq)]
pub struct Receiver {
    /// The name of its traces in the output.
    pub name: String,
    /// Which of [`Stencil::fields`] it records.
    pub field: usize,
    /// One for each column of its traces.
    pub points: Vec<Point>,
}

impl Stencil {
    /// The same stencil with `series(n)` added to `field` at `point`, after the update of step `n`.
    ///
    /// ```
    /// use stencils::{Point, Stencil};
    ///
    /// let string = Stencil::parse("2*u - prev.u + 0.25*(u[-1] + u[1] - 2*u)")?;
    /// let bow = Point::new(&[40.5], &[100])?;
    /// let bowed = string.with_point_source("u", &bow, |n| (0.1 * n as f64).sin())?;
    /// assert_eq!(bowed.fields[0].emitters.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_point_source(
        self,
        field: &str,
        point: &Point,
        series: impl Fn(u64) -> f64 + Send + Sync + 'static,
    ) -> Result<Self, PointError> {
        self.with_point_series(field, point, Series::from_fn(series))
    }

    /// Like [`Self::with_point_source`], for any [`Series`]. A guard can check the memory of a
    /// [tabulated](Series::from_columns) one, but not that of a closure.
    pub fn with_point_series(
        mut self,
        field: &str,
        point: &Point,
        series: Series,
    ) -> Result<Self, PointError> {
        let found = self.fields.iter_mut().find(|known| known.name == field);
        let found = found.ok_or_else(|| PointError::UnknownField(field.into()))?;
        found.emitters.extend(point.emitters(self.series.len()));
        self.series.push(series);
        Ok(self)
    }
}
