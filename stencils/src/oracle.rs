//! The plain stepper: one cell at a time, in the order of operations that defines every result.

use std::array::from_fn;
use std::ops::Range;

use itertools::iproduct;
use ndarray::{Array3, ArrayView3};

use crate::operator::{Read, Stage, Sum, Value};
use crate::{Offset, Operator, Real};

/// The arithmetic that a step needs.
pub trait Scalar: Clone {
    /// A weight of the stencil, or zero, in this type.
    fn constant(value: f64) -> Self;

    /// `self + a × b`, rounded once.
    #[must_use]
    fn plus_product(self, a: &Self, b: &Self) -> Self;
}

impl<T: Real> Scalar for T {
    fn constant(value: f64) -> Self {
        T::nearest(value)
    }

    fn plus_product(self, a: &Self, b: &Self) -> Self {
        a.mul_add(*b, self)
    }
}

/// Takes `state` through `steps`, slowly. [`Engine`](crate::Engine) gives the same bits.
pub fn advance<T: Scalar>(
    operator: &Operator,
    state: &mut Vec<Array3<T>>,
    data: &[ArrayView3<'_, T>],
    steps: Range<u64>,
) {
    for step in steps {
        let ones = Array3::from_elem(operator.shape.lengths(), T::constant(1.0));
        let mut values = Values { operator, step, state, data, ones, stages: Vec::new() };
        for stage in &operator.stages {
            values.stages.push(values.compute(stage));
        }
        *state = operator.results.iter().map(|&result| values.array(result).to_owned()).collect();
    }
}

/// Everything that a stage of one step can read.
struct Values<'a, 'd, T> {
    operator: &'a Operator,
    step: u64,
    state: &'a [Array3<T>],
    data: &'a [ArrayView3<'d, T>],
    ones: Array3<T>,
    stages: Vec<Array3<T>>,
}

impl<T: Scalar> Values<'_, '_, T> {
    fn compute(&self, stage: &Stage) -> Array3<T> {
        let mut result = Array3::from_elem(self.ones.dim(), T::constant(0.0));
        let mut add = |cells: &crate::Cells, sum: &Sum| {
            let [planes, rows, columns] = cells.0.clone();
            for (z, y, x) in iproduct!(planes, rows, columns) {
                let total = &mut result[[z, y, x].map(isize::cast_unsigned)];
                *total = self.add(total.clone(), sum, [z, y, x]);
            }
        };
        for sum in &stage.sums {
            add(&stage.interior, sum);
        }
        for wall in &stage.walls {
            add(&wall.cells, &Sum::new(wall.coefficient, vec![wall.read]));
        }
        for emitter in &stage.emitters {
            let amount = emitter.weight * self.operator.signal(emitter.series, self.step);
            let total = &mut result[emitter.cell];
            *total = total.clone().plus_product(&T::constant(amount), &T::constant(1.0));
        }
        result
    }

    fn add(&self, total: T, sum: &Sum, cell: Offset) -> T {
        let value =
            |read: &Read| self.at(read.value, from_fn(|axis| cell[axis] + read.offset[axis]));
        let add_reads = |sum: T, reads: &[Read]| {
            let values = reads.iter().map(value);
            let value = values.reduce(|a, b| a.plus_product(&b, &T::constant(1.0)));
            let weight = T::constant(self.operator.weight(&reads[0], self.step));
            sum.plus_product(&weight, &value.expect("a read or a pair"))
        };
        match sum.coefficient {
            None => sum.products().fold(total, add_reads),
            Some(array) => {
                let sum = sum.products().fold(T::constant(0.0), add_reads);
                total.plus_product(&self.at(Value::Data(array), cell), &sum)
            }
        }
    }

    fn at(&self, value: Value, mut cell: Offset) -> T {
        for axis in (0..3).filter(|&axis| self.operator.periodic[axis]) {
            cell[axis] = cell[axis].rem_euclid(self.operator.shape.lengths()[axis] as isize);
        }
        let inside = self.array(value).get(cell.map(isize::cast_unsigned)).cloned();
        inside.unwrap_or_else(|| T::constant(0.0))
    }

    fn array(&self, value: Value) -> ArrayView3<'_, T> {
        match value {
            Value::State(array) => self.state[array].view(),
            Value::Data(array) => self.data[array].view(),
            Value::Stage(stage) => self.stages[stage].view(),
            Value::One => self.ones.view(),
        }
    }
}
