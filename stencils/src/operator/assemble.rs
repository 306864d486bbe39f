//! From a stencil to its operator: boundaries become wall terms.

use std::array::from_fn;
use std::ops::Range;

use itertools::iproduct;

use super::{Operator, Read, Stage, Sum, Value, WallTerm};
use crate::{Boundary, Cells, Field, Image, Input, Shape, Stencil, Tap, Walls};

impl Operator {
    /// One step of `stencil` on a grid of `shape`.
    ///
    /// # Panics
    /// If the stencil has another number of axes than the shape, or a source outside it.
    pub fn new(stencil: &Stencil, shape: Shape) -> Self {
        let axes = stencil.axes.unwrap_or(shape.axes());
        assert_eq!(axes, shape.axes(), "a stencil of {axes} axes on a grid of {shape}");
        let is_periodic =
            |field: &Field, axis: usize| field.boundaries[axis].has(Boundary::Periodic);
        let periodic = from_fn(|axis| stencil.fields.iter().any(|field| is_periodic(field, axis)));
        let assembly = Assembly { stencil, shape, periodic, state: stencil.state() };
        let results = assembly.state.iter().map(|&array| match array {
            Input::Current(field) => Value::Stage(field),
            Input::Previous(field) => Value::State(field),
            _ => unreachable!("the state holds current and previous levels"),
        });
        Self {
            shape,
            periodic,
            stages: (0..stencil.fields.len()).map(|field| assembly.stage(field)).collect(),
            results: results.collect(),
            series: stencil.series.clone(),
        }
    }
}

struct Assembly<'a> {
    stencil: &'a Stencil,
    shape: Shape,
    periodic: [bool; 3],
    state: Vec<Input>,
}

/// The cells along one axis from which a tap reads at one and the same distance.
#[derive(Clone)]
struct Stretch {
    cells: Range<isize>,
    offset: isize,
    is_negated: bool,
    /// Whether the plain read, on the operator's own kind of axis, already does this.
    plain: bool,
}

impl Assembly<'_> {
    fn stage(&self, index: usize) -> Stage {
        let field = &self.stencil.fields[index];
        let interior = field.updated_cells(self.shape);
        let held = Cells::all(self.shape).without(&interior).into_iter().map(|cells| WallTerm {
            cells,
            coefficient: None,
            read: Read::unchanged(Value::State(index)),
        });
        let mut emitters = field.emitters.clone();
        emitters.sort_by_key(|emitter| emitter.cell);
        for cell in emitters.iter().map(|emitter| emitter.cell.map(usize::cast_signed)) {
            assert!(Cells::all(self.shape).contains(cell), "a source outside {}", self.shape);
        }
        let mut stage = Stage { walls: held.collect(), interior, sums: Vec::new(), emitters };
        for term in &field.terms {
            let mut sum = Sum::new(term.coefficient, Vec::new());
            for tap in term.taps.iter().filter(|tap| tap.weight != 0.0) {
                self.place(tap, &mut sum, &mut stage);
            }
            sum.arrange();
            stage.sums.push(sum);
        }
        stage
    }

    /// Adds `tap` to the sum, and to the wall terms wherever a wall redirects it.
    fn place(&self, tap: &Tap, sum: &mut Sum, stage: &mut Stage) {
        let [planes, rows, columns] = from_fn(|axis| self.stretches(tap, axis));
        for (z, y, x) in iproduct!(planes, rows, columns) {
            let read = Read {
                value: self.value(tap.input),
                offset: [z.offset, y.offset, x.offset],
                weight: if z.is_negated ^ y.is_negated ^ x.is_negated {
                    -tap.weight
                } else {
                    tap.weight
                },
                series: tap.series,
            };
            let cells = Cells([z.cells, y.cells, x.cells]).intersection(&stage.interior);
            if z.plain && y.plain && x.plain {
                sum.reads.push(read);
            } else if !cells.is_empty() {
                stage.walls.push(WallTerm { cells, coefficient: sum.coefficient, read });
            }
        }
    }

    fn stretches(&self, tap: &Tap, axis: usize) -> Vec<Stretch> {
        let (length, offset) = (self.shape.lengths()[axis] as isize, tap.offset[axis]);
        let walls = match tap.input {
            Input::Current(field) | Input::Previous(field) | Input::Next(field) => {
                self.stencil.fields[field].boundaries[axis]
            }
            Input::Data(_) | Input::One => Walls::default(),
        };
        if offset == 0 || walls.has(Boundary::Periodic) {
            return vec![Stretch { cells: 0..length, offset, is_negated: false, plain: true }];
        }
        let inside = (-offset).clamp(0, length)..(length - offset).clamp(0, length);
        let redirected = (0..inside.start).chain(inside.end..length).filter_map(|cell| {
            let Image { index, is_negated } = walls.resolve(cell + offset, length as usize)?;
            Some(Stretch {
                cells: cell..cell + 1,
                offset: index as isize - cell,
                is_negated,
                plain: false,
            })
        });
        let direct =
            Stretch { cells: inside, offset, is_negated: false, plain: !self.periodic[axis] };
        std::iter::once(direct).chain(redirected).collect()
    }

    fn value(&self, input: Input) -> Value {
        match input {
            Input::Next(field) => Value::Stage(field),
            Input::Data(array) => Value::Data(array),
            Input::One => Value::One,
            level => {
                let array = self.state.iter().position(|&array| array == level);
                Value::State(array.expect("a level that is read is in the state"))
            }
        }
    }
}

impl Field {
    /// The cells that a step changes: all but those that a fixed wall holds.
    pub fn updated_cells(&self, shape: Shape) -> Cells {
        Cells(from_fn(|axis| {
            let is_fixed = self.boundaries[axis].sides().map(|side| side == Boundary::Fixed);
            let [below, above] =
                [0, 1].map(|side| if is_fixed[side] { self.reach[axis][side] } else { 0 });
            below as isize..shape.lengths()[axis] as isize - above as isize
        }))
    }
}
