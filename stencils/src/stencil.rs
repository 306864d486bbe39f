//! An update rule with its constants folded and its like terms merged, for a grid of any shape.

use crate::{Boundaries, Boundary, Formula, Offset, Series, Shape, Walls};

/// What a tap reads. The numbers index [`Stencil::fields`] and [`Stencil::data`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Input {
    /// A field at the start of the step.
    Current(usize),
    /// A field one step older.
    Previous(usize),
    /// This step's new value of an earlier field.
    Next(usize),
    /// An array that never changes. It is read at offset zero only.
    Data(usize),
    /// The number 1, at offset zero.
    One,
}

/// One weighted read.
#[derive(Clone, Debug, PartialEq)]
pub struct Tap {
    /// What is read.
    pub input: Input,
    /// Where it is read, from the cell being updated.
    pub offset: Offset,
    /// The sum of the weights that the multiplied-out update gives this read.
    pub weight: f64,
    /// The sum of their magnitudes, rounded up. In `u + 0.2*(… - 4*u)` it is 1.8 for `u`.
    pub magnitude: f64,
    /// Which of [`Stencil::series`] multiplies the weight, if any.
    pub series: Option<usize>,
}

/// A sum of taps, times a coefficient that varies in space.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// Which of [`Stencil::data`] multiplies the sum, if any.
    pub coefficient: Option<usize>,
    /// The taps, in the order in which they are summed.
    pub taps: Vec<Tap>,
}

/// `weight × series(step)`, added to one cell after its update, even if a wall holds that cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Emitter {
    /// The plane, row and column.
    pub cell: [usize; 3],
    /// The source's scale there, times the cell's share of the point.
    pub weight: f64,
    /// Which of [`Stencil::series`] it emits.
    pub series: usize,
}

/// A field that each step updates.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// The name that expressions use.
    pub name: String,
    /// What reads of this field find outside the grid.
    pub boundaries: Boundaries,
    /// The new value is the sum of these, in this order.
    pub terms: Vec<Term>,
    /// The cells of its point sources, in the order in which they are added.
    pub emitters: Vec<Emitter>,
    /// How far below and above the cell the update reads along each axis, as written.
    pub reach: [[usize; 2]; 3],
    /// A count `k` such that every way to evaluate the update (as written or multiplied out, in
    /// any order, fused or not, with constants folded) is within `γₖ Σ magnitude·|value|` of
    /// `Σ weight·value`, underflow aside. Here `γₖ = ku / (1 − ku)`, and `u` is the unit roundoff.
    /// A formula of the cell or of the step counts with its [excess](Formula::derive_excess).
    pub roundings: u32,
    /// The most by which later constant factors amplify the loss when an intermediate result
    /// underflows, summed over the multiplied-out terms, with the factors in their written order.
    /// For `dt*u/dx` it is `1/dx`, or 1 if that is larger.
    pub underflow_amplification: f64,
}

impl Field {
    /// Every tap of its update.
    pub fn taps(&self) -> impl Iterator<Item = &Tap> + Clone {
        self.terms.iter().flat_map(|term| &term.taps)
    }
}

/// An array that the update reads and never changes: a coefficient or a source.
#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    /// The field's name, or the text of the expression that the array holds.
    pub name: String,
    /// How to form it from the arrays that a user passes. `None` if it is passed itself.
    pub formula: Option<Formula>,
}

/// An affine update of one or more fields.
#[derive(Clone, Debug)]
pub struct Stencil {
    /// The number of axes, unless the update has no offset to tell it by.
    pub axes: Option<usize>,
    /// The updated fields, in the order of their updates.
    pub fields: Vec<Field>,
    /// The arrays that the updates read.
    pub data: Vec<Data>,
    /// The functions of time that the updates read.
    pub series: Vec<Series>,
}

impl Stencil {
    /// The farthest that an update may read along an axis.
    pub const MAX_RADIUS: usize = 16;

    /// The same stencil with `boundary` on every wall of every field.
    #[must_use]
    pub fn with_boundary(mut self, boundary: Boundary) -> Self {
        self.fields.iter_mut().for_each(|field| field.boundaries = [boundary.into(); 3]);
        self
    }

    /// The same stencil with a [`Boundary`] or two [`Walls`] for each axis, on every field.
    ///
    /// # Panics
    /// Unless there is one for each axis of the stencil.
    #[must_use]
    pub fn with_boundaries(mut self, per_axis: &[impl Into<Walls> + Copy]) -> Self {
        let axes = *self.axes.get_or_insert(per_axis.len());
        assert_eq!(per_axis.len(), axes, "boundaries for a stencil of {axes} axes");
        let walls: Vec<_> = per_axis.iter().map(|&walls| walls.into()).collect();
        self.fields
            .iter_mut()
            .for_each(|field| field.boundaries = Shape::embed(&walls, Walls::default()));
        self
    }

    /// Every tap of every update.
    pub fn taps(&self) -> impl Iterator<Item = &Tap> {
        self.fields.iter().flat_map(Field::taps)
    }

    /// The arrays that make up the state, in order: every field, then each previous level in use.
    pub fn state(&self) -> Vec<Input> {
        let fields = 0..self.fields.len();
        let previous = fields.clone().map(Input::Previous);
        let in_use = previous.filter(|&level| self.taps().any(|tap| tap.input == level));
        fields.map(Input::Current).chain(in_use).collect()
    }

    /// The names of the arrays of [`Self::state`], such as `u` and `prev.u`.
    pub fn state_names(&self) -> Vec<String> {
        self.state().iter().map(|&input| self.name(input)).collect()
    }

    /// How an expression writes `input`.
    pub fn name(&self, input: Input) -> String {
        match input {
            Input::Current(field) => self.fields[field].name.clone(),
            Input::Previous(field) => format!("prev.{}", self.fields[field].name),
            Input::Next(field) => format!("next.{}", self.fields[field].name),
            Input::Data(array) => self.data[array].name.clone(),
            Input::One => "1".into(),
        }
    }
}
