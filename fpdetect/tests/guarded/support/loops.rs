use std::ops::Range;

use stencils::{Grid, Input, Real, Tap};

use super::problems::Case;

/// One of the ways in which a compiler or a person may evaluate an update.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub reversed: bool,
    pub fused: bool,
    /// Whether a coefficient multiplies each tap, and not their sum.
    pub distributed: bool,
    /// Whether terms that cancel are kept apart, as they were written.
    pub unmerged: bool,
    pub flushes_subnormals: bool,
}

impl Style {
    pub fn from_bits(bits: u32) -> Self {
        let [reversed, fused, distributed, unmerged, flushes_subnormals] =
            [1, 2, 4, 8, 16].map(|bit| bits & bit != 0);
        Self { reversed, fused, distributed, unmerged, flushes_subnormals }
    }

    /// Steps `state` cell by cell, and returns the largest magnitude of any value or term, by field.
    pub fn advance<T: Real>(
        self,
        case: &Case<T>,
        state: &mut Vec<Grid<T>>,
        steps: Range<u64>,
    ) -> Vec<f64> {
        let (levels, fields) = (case.stencil.state(), case.stencil.fields.len());
        let mut scales: Vec<_> = state[..fields].iter().map(Grid::peak).collect();
        for (level, array) in levels.iter().zip(state.iter()) {
            if let Input::Previous(field) = *level {
                scales[field] = scales[field].max(array.peak());
            }
        }
        for step in steps {
            let mut next: Vec<Grid<T>> = Vec::new();
            for (field, scale) in scales.iter_mut().enumerate() {
                let step = Step { style: self, case, levels: &levels, state, next: &next, step };
                let updated = case.stencil.fields[field].updated_cells(case.shape);
                let mut new = Grid::from_fn(case.shape, |cell| {
                    match updated.contains(cell.map(usize::cast_signed)) {
                        true => step.update(field, cell, scale),
                        false => *step.at(&state[field], cell),
                    }
                });
                for emitter in &case.stencil.fields[field].emitters {
                    let emission =
                        emitter.weight * case.stencil.series[emitter.series].evaluate(step.step);
                    let value = &mut new.view_mut()[emitter.cell];
                    (*value, *scale) = (*value + T::nearest(emission), scale.max(emission.abs()));
                }
                *scale = scale.max(new.peak());
                next.push(new);
            }
            for level in &levels[fields..] {
                let Input::Previous(field) = *level else { unreachable!() };
                next.push(state[field].clone());
            }
            *state = next;
        }
        scales
    }

    fn add_product<T: Real>(self, sum: T, a: T, b: T) -> T {
        let flush = |value: T| {
            if self.flushes_subnormals && value.is_subnormal() { T::zero() } else { value }
        };
        let (sum, a, b) = (flush(sum), flush(a), flush(b));
        flush(if self.fused { a.mul_add(b, sum) } else { sum + flush(a * b) })
    }
}

struct Step<'a, T: Real> {
    style: Style,
    case: &'a Case<T>,
    levels: &'a [Input],
    state: &'a [Grid<T>],
    next: &'a [Grid<T>],
    step: u64,
}

impl<T: Real> Step<'_, T> {
    fn update(&self, field: usize, cell: [usize; 3], scale: &mut f64) -> T {
        let mut total = T::zero();
        for term in &self.case.stencil.fields[field].terms {
            let coefficient =
                term.coefficient.map_or(T::one(), |array| *self.at(&self.case.data[array], cell));
            let mut sum = T::zero();
            for index in 0..term.taps.len() {
                let tap = &term.taps
                    [if self.style.reversed { term.taps.len() - 1 - index } else { index }];
                let value = self.read(tap, cell);
                let factor = tap
                    .series
                    .map_or(1.0, |series| self.case.stencil.series[series].evaluate(self.step));
                *scale =
                    scale.max((tap.weight * factor * coefficient.widen() * value.widen()).abs());
                let cancelled = if self.style.unmerged {
                    (tap.magnitude - tap.weight.abs()) / 2.0
                } else {
                    0.0
                };
                for weight in
                    [tap.weight + cancelled, -cancelled].map(|weight| T::nearest(weight * factor))
                {
                    match self.style.distributed {
                        _ if weight == T::zero() => {}
                        true => total = self.style.add_product(total, coefficient * weight, value),
                        false => sum = self.style.add_product(sum, weight, value),
                    }
                }
            }
            total = self.style.add_product(total, coefficient, sum);
        }
        total
    }

    fn read(&self, tap: &Tap, cell: [usize; 3]) -> T {
        let (array, owner) = match tap.input {
            Input::One => return T::one(),
            Input::Data(array) => return *self.at(&self.case.data[array], cell),
            Input::Next(owner) => (&self.next[owner], owner),
            Input::Current(owner) | Input::Previous(owner) => (
                &self.state[self.levels.iter().position(|&level| level == tap.input).unwrap()],
                owner,
            ),
        };
        let (walls, lengths) =
            (self.case.stencil.fields[owner].boundaries, self.case.shape.lengths());
        match [0, 1, 2]
            .map(|axis| walls[axis].resolve(cell[axis] as isize + tap.offset[axis], lengths[axis]))
        {
            [Some(z), Some(y), Some(x)] => {
                let value = *self.at(array, [z.index, y.index, x.index]);
                if z.is_negated ^ y.is_negated ^ x.is_negated { -value } else { value }
            }
            _ => T::zero(),
        }
    }

    fn at<'g>(&self, array: &'g Grid<T>, [z, y, x]: [usize; 3]) -> &'g T {
        let [_, rows, columns] = self.case.shape.lengths();
        &array[(z * rows + y) * columns + x]
    }
}
