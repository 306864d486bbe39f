//! One step of a stencil on a grid of a given shape, with the boundaries spelled out.
//!
//! An operator knows two kinds of axis only: periodic ones, and ones with zeros outside. Mirror
//! and fixed walls are *wall terms*, reads that apply to a box of cells. The transpose of such a
//! read is another one, so the adjoint of an operator is an operator.

mod assemble;
mod order;
mod transpose;
mod turn;

pub(crate) use self::order::{folded_radius, line_radius};
pub(crate) use self::turn::{Axes, inverse, turn};
use crate::{Cells, Emitter, Offset, Series, Shape, Stencil};

/// An array that a stage can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value {
    /// An array of the state at the start of the step.
    State(usize),
    /// An array that never changes.
    Data(usize),
    /// What an earlier stage of this step computed.
    Stage(usize),
    /// The number 1 in every cell.
    One,
}

/// `weight × series(step) × value[cell + offset]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Read {
    pub value: Value,
    pub offset: Offset,
    pub weight: f64,
    pub series: Option<usize>,
}

impl Read {
    fn unchanged(value: Value) -> Self {
        Self { value, offset: [0; 3], weight: 1.0, series: None }
    }
}

/// A sum of reads, times an array of [`Value::Data`] if there is a coefficient.
#[derive(Clone, Debug)]
pub(crate) struct Sum {
    pub coefficient: Option<usize>,
    pub reads: Vec<Read>,
    /// Whether the reads after the first are pairs, whose values are added before they are weighed.
    pub is_folded: bool,
}

impl Sum {
    pub fn new(coefficient: Option<usize>, reads: Vec<Read>) -> Self {
        Self { coefficient, reads, is_folded: false }
    }

    /// The reads behind each multiplication, in order.
    pub fn products(&self) -> impl Iterator<Item = &[Read]> {
        let (single, paired) =
            self.reads.split_at(if self.is_folded { 1 } else { self.reads.len() });
        single.chunks(1).chain(paired.chunks(2))
    }
}

/// A read that is added to some cells only.
///
/// It leaves the grid only across a periodic end. One with a coefficient lies inside its stage's
/// interior.
#[derive(Clone, Debug)]
pub(crate) struct WallTerm {
    pub cells: Cells,
    pub coefficient: Option<usize>,
    pub read: Read,
}

/// One array computed from earlier ones: the sums inside `interior`, then the wall terms, then
/// the emitters.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub interior: Cells,
    pub sums: Vec<Sum>,
    pub walls: Vec<WallTerm>,
    /// Sorted by cell. Those of one cell keep their order, which alone affects the result.
    pub emitters: Vec<Emitter>,
}

impl Stage {
    /// The reads of a first sum so short that it can be taken with the scaled one after it, as in a
    /// leapfrog; and the other sums.
    pub fn terms_and_sums(&self) -> (&[Read], &[Sum]) {
        match &self.sums[..] {
            [Sum { coefficient: None, reads, .. }, Sum { coefficient: Some(_), .. }, ..]
                if reads.len() <= 2 =>
            {
                (reads, &self.sums[1..])
            }
            sums => (&[], sums),
        }
    }

    /// Every value that the stage reads, and where.
    pub fn inputs(&self) -> impl Iterator<Item = (Value, Offset)> {
        let sums = self.sums.iter().map(|sum| (sum.coefficient, &sum.reads[..]));
        let walls = self.walls.iter().map(|w| (w.coefficient, std::slice::from_ref(&w.read)));
        sums.chain(walls).flat_map(|(coefficient, reads)| {
            let coefficient = coefficient.map(|array| (Value::Data(array), [0; 3]));
            reads.iter().map(|read| (read.value, read.offset)).chain(coefficient)
        })
    }
}

/// One step of a [`Stencil`](crate::Stencil) on one grid.
#[derive(Clone, Debug)]
pub struct Operator {
    pub(crate) shape: Shape,
    pub(crate) periodic: [bool; 3],
    pub(crate) stages: Vec<Stage>,
    /// What each array of the state holds after the step.
    pub(crate) results: Vec<Value>,
    series: Vec<Series>,
}

impl Operator {
    /// The shape of every array.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The grid, and the cells beyond it that some step reads. A fixed wall has none behind it.
    pub(crate) fn padded(&self) -> Cells {
        let all = Cells::all(self.shape);
        let read = self.stages.iter().flat_map(|Stage { interior, sums, walls, .. }| {
            let summed = sums.iter().flat_map(|sum| &sum.reads).map(move |read| (interior, read));
            summed.chain(walls.iter().map(|wall| (&wall.cells, &wall.read)))
        });
        let read = read.filter(|(cells, _)| !cells.is_empty());
        read.fold(all, |all, (cells, read)| all.hull(&cells.shifted(read.offset)))
    }

    /// How far along each axis the new value of a cell can depend on the old ones, or on where the
    /// walls are. `stencil` is the one that the operator was made of.
    pub(crate) fn radius(&self, stencil: &Stencil) -> [usize; 3] {
        std::array::from_fn(|axis| {
            let mut radii: Vec<usize> = Vec::new();
            for (stage, field) in self.stages.iter().zip(&stencil.fields) {
                let reads = stage.inputs().map(|(value, offset)| match value {
                    Value::Stage(earlier) => offset[axis].unsigned_abs() + radii[earlier],
                    _ => offset[axis].unsigned_abs(),
                });
                radii.push(reads.chain(field.reach[axis]).fold(0, usize::max));
            }
            radii.into_iter().fold(0, usize::max)
        })
    }

    /// Whether every read has the same weight in every step.
    pub(crate) fn has_steady_weights(&self) -> bool {
        self.stages.iter().all(|stage| {
            let summed = stage.sums.iter().flat_map(|sum| &sum.reads);
            summed
                .chain(stage.walls.iter().map(|wall| &wall.read))
                .all(|read| read.series.is_none())
        })
    }

    /// The weight of `read` in the step that follows `step` earlier ones.
    pub(crate) fn weight(&self, read: &Read, step: u64) -> f64 {
        read.series.map_or(read.weight, |series| read.weight * self.signal(series, step))
    }

    /// The value of a series in that step.
    pub(crate) fn signal(&self, series: usize, step: u64) -> f64 {
        self.series[series].evaluate(step)
    }
}
