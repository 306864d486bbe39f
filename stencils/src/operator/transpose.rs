//! The adjoint of an operator, by running its stages backwards.

use std::collections::BTreeMap;

use itertools::iproduct;

use super::{Operator, Read, Stage, Sum, Value, WallTerm};
use crate::Cells;

impl Operator {
    /// `Sᵀ`, where this operator is `x ↦ S x + f`. It takes the same arrays of data.
    #[must_use]
    pub fn transposed(&self) -> Self {
        self.transposed_showing(&[])
    }

    /// `Sᵀ`, with one more array of state for each of `fields`. A step leaves there the weights on
    /// that field's new value, those included that later fields pass back through `next.`.
    #[must_use]
    pub fn transposed_showing(&self, fields: &[usize]) -> Self {
        let mut adjoint =
            Adjoint { all: Cells::all(self.shape), stages: Vec::new(), owed: BTreeMap::new() };
        for (array, &result) in self.results.iter().enumerate() {
            adjoint.owed_to(result).sums[0].reads.push(Read::unchanged(Value::State(array)));
        }
        let mut on_stages = vec![Value::One; self.stages.len()];
        for (index, stage) in self.stages.iter().enumerate().rev() {
            let weights = adjoint.settle(Value::Stage(index));
            adjoint.pass_back(stage, weights);
            on_stages[index] = weights;
        }
        let arrays = 0..self.results.len();
        let on_state = arrays.map(|array| adjoint.settle(Value::State(array)));
        let results = on_state.chain(fields.iter().map(|&field| on_stages[field])).collect();
        Self { stages: adjoint.stages, results, series: Vec::new(), ..*self }
    }
}

struct Adjoint {
    all: Cells,
    stages: Vec<Stage>,
    /// For each value of the forward step, what its readers have passed back so far.
    owed: BTreeMap<Value, Stage>,
}

impl Adjoint {
    fn owed_to(&mut self, value: Value) -> &mut Stage {
        self.owed.entry(value).or_insert_with(|| Stage {
            interior: self.all.clone(),
            sums: vec![Sum::new(None, Vec::new())],
            walls: Vec::new(),
            emitters: Vec::new(),
        })
    }

    /// The weights on `value`, once all its readers have been passed back.
    fn settle(&mut self, value: Value) -> Value {
        let stage = self.owed_to(value).clone();
        self.emit(stage)
    }

    /// Appends `stage`, unless it would only copy another value.
    fn emit(&mut self, mut stage: Stage) -> Value {
        if let [Sum { coefficient: None, reads, .. }] = &stage.sums[..]
            && let [Read { value, offset: [0, 0, 0], weight: 1.0, .. }] = reads[..]
            && stage.walls.is_empty()
            && stage.interior == self.all
        {
            return value;
        }
        stage.sums.iter_mut().for_each(Sum::arrange);
        self.stages.push(stage);
        Value::Stage(self.stages.len() - 1)
    }

    /// Hands the `weights` on a stage's result to the values that it read.
    fn pass_back(&mut self, stage: &Stage, weights: Value) {
        let mut scaled_by = BTreeMap::new();
        for sum in &stage.sums {
            let scaled = self.emit(Stage {
                interior: stage.interior.clone(),
                sums: vec![Sum::new(sum.coefficient, vec![Read::unchanged(weights)])],
                walls: Vec::new(),
                emitters: Vec::new(),
            });
            scaled_by.insert(sum.coefficient, scaled);
            for read in sum.reads.iter().filter(|read| read.weight != 0.0) {
                self.owed_to(read.value).sums[0].reads.push(reversed(read, scaled));
            }
        }
        for wall in &stage.walls {
            let scaled = wall.coefficient.map_or(weights, |array| scaled_by[&Some(array)]);
            for cells in self.wrapped(wall.cells.shifted(wall.read.offset)) {
                let term =
                    WallTerm { cells, coefficient: None, read: reversed(&wall.read, scaled) };
                self.owed_to(wall.read.value).walls.push(term);
            }
        }
    }

    /// A box that may reach across periodic ends, as boxes inside the grid.
    fn wrapped(&self, cells: Cells) -> Vec<Cells> {
        let [planes, rows, columns] = [0, 1, 2].map(|axis| {
            let (range, length) = (&cells.0[axis], self.all.0[axis].end);
            let start =
                if range.len() as isize == length { 0 } else { range.start.rem_euclid(length) };
            let end = start + range.len() as isize;
            [start..end.min(length), 0..end - length]
        });
        let boxes = iproduct!(planes, rows, columns).map(|ranges| Cells(ranges.into()));
        boxes.filter(|cells| !cells.is_empty()).collect()
    }
}

fn reversed(read: &Read, value: Value) -> Read {
    Read { value, offset: read.offset.map(|distance| -distance), weight: read.weight, series: None }
}
