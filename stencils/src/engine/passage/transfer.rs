//! A tile's traffic with the arrays: rows are fetched ahead, loaded, shown and stored.

use std::ops::Range;

use failamp::Addressing;
use itertools::Either;
use ndarray::{ArrayView3, ArrayViewMut3, Axis, ShapeBuilder};

use super::{Passage, Sweep};
use crate::engine::addresses::Manner;
use crate::engine::copy;
use crate::engine::pipeline::Work;
use crate::engine::rings::Seat;
use crate::engine::sweep::{Patch, Visitor};
use crate::engine::task::Task;
use crate::operator::{Value, inverse, turn};
use crate::{Cells, Real};

/// Larger planes would push others out of the cache if they were fetched a round early.
pub const PREFETCHED_PLANE_BYTES: usize = 32 << 10;

/// A larger result would leave the caches before the next sweep reads it.
const CACHED_RESULT_BYTES: usize = 16 << 20;

/// So much stays in the first cache from the visitor to the copy.
const SHOWN_BYTES: usize = 16 << 10;

impl<T> Sweep<'_, '_, T> {
    /// The array behind `value`, or `None` for ones.
    fn array(&self, value: Value) -> Option<ArrayView3<'_, T>> {
        match value {
            Value::State(array) => Some(self.state[array].view()),
            Value::Data(array) => Some(self.data[array].view()),
            Value::Stage(_) | Value::One => None,
        }
    }
}

impl<T: Real, M: Manner> Passage<'_, '_, '_, T, M> {
    /// Queues the rows that this round will store, and those that the next will load.
    pub(super) fn look_ahead(&mut self, tasks: &[Task<T>], front: isize) {
        let Sweep { operator, course, tiling, .. } = *self.sweep;
        let (batch, mut turns) = (self.batch.cast_signed(), 0);
        self.prefetcher.clear();
        for (node, task) in course.pipeline.nodes.iter().zip(tasks).rev() {
            let (array, origin, first) = match node.work {
                Work::Load(value) => (self.sweep.array(value), [0; 3], front + node.lead() + batch),
                Work::Store { array, .. } => {
                    let origin = self.tile.cells.0.each_ref().map(|range| -range.start);
                    (self.tile.results.get(array).map(|result| result.view()), origin, front)
                }
                Work::Compute { .. } => {
                    turns += (self.batch * task.run.len()).div_ceil(tiling.run);
                    continue;
                }
            };
            let cells = task.cells.with(0, first..first + batch).intersection(&task.cells);
            let cells = cells.intersection(&Cells::all(operator.shape)).shifted(origin);
            if let Some(array) = array.filter(|_| !cells.is_empty()) {
                let part = cells.cut(array);
                part.rows()
                    .into_iter()
                    .filter_map(|row| row.to_slice())
                    .for_each(|row| self.prefetcher.add(row));
            }
        }
        self.prefetcher.spread_over(turns);
    }

    pub(super) fn load(&mut self, value: Value, task: &Task<T>, plane: isize, target: usize) {
        let Some(array) = self.sweep.array(value) else {
            self.trail.sign([target, task.run.start, task.run.end]);
            return self.scratch[target..][task.run.clone()].fill(T::one());
        };
        let (planes, height, width) = array.dim();
        let wrap = |index: isize, length: usize| match usize::try_from(index) {
            Ok(index) if index < length => index,
            _ => index.rem_euclid(length as isize) as usize,
        };
        let plane = wrap(plane, planes);
        let source = array.index_axis(Axis(0), plane);
        let (pitch, [_, mut rows, columns]) = (self.frame.pitch, task.cells.0.clone());
        // Along a periodic axis, each turn is a piece of its own.
        while !rows.is_empty() {
            let (top, mut columns) = (wrap(rows.start, height), columns.clone());
            let tall = rows.len().min(height - top);
            while !columns.is_empty() {
                let left = wrap(columns.start, width);
                let wide = columns.len().min(width - left);
                let start = target + self.frame.place(rows.start, columns.start);
                self.trail.sign([plane, 3 * top, 5 * left, 7 * tall, 9 * wide, start, pitch]);
                let mut piece = source.slice_axis(Axis(0), (top..top + tall).into());
                piece.slice_axis_inplace(Axis(1), (left..left + wide).into());
                let pairs = piece.outer_iter().zip(self.scratch[start..].chunks_mut(pitch));
                self.trail.work(|| match piece.strides()[1] {
                    1 => copy::forwards::<T, M::Addressing>(
                        self.sweep.level,
                        pairs.map(|(from, to)| (from.to_slice().expect("a contiguous row"), to)),
                    ),
                    _ => M::Addressing::checked(|addressing| {
                        for (from, to) in pairs {
                            for (column, value) in to[..wide].iter_mut().enumerate() {
                                addressing.store(value, addressing.load(&from[column]));
                            }
                        }
                    }),
                });
                columns.start += wide.cast_signed();
            }
            rows.start += tall.cast_signed();
        }
    }

    /// Shows and stores `planes` of the node on `seat`, as many at once as stay in the cache.
    pub(super) fn store(
        &mut self,
        array: usize,
        seat: Seat,
        mut planes: Range<isize>,
        visitor: &mut dyn Visitor<T>,
    ) {
        let [own_planes, rows, columns] = self.tile.cells.0.clone();
        let (pitch, back) = (self.frame.pitch, inverse(self.sweep.tiling.axes));
        let is_large = self.sweep.operator.shape.cells() * size_of::<T>() > CACHED_RESULT_BYTES;
        let is_streamed = is_large && self.frame.len * size_of::<T>() > PREFETCHED_PLANE_BYTES;
        let most = (SHOWN_BYTES / size_of::<T>() / self.frame.len).max(1);
        while !planes.is_empty() {
            let (start, count) = self.rings.stretch(seat, planes.start);
            let count = count.cast_unsigned().min(planes.len()).min(most);
            let first = start + self.frame.place(rows.start, columns.start);
            let index = (planes.start - own_planes.start) as usize;
            let plane_len = self.frame.len;
            self.trail.sign([
                array,
                index,
                count,
                first,
                plane_len,
                pitch,
                rows.len(),
                columns.len(),
            ]);
            let layout = (count, rows.len(), columns.len()).strides((plane_len, pitch, 1));
            let finished = ArrayView3::from_shape(layout, &self.scratch[first..]);
            let finished = finished.expect("a plane holds its tile").permuted_axes(back);
            let finished =
                if back[2] == 2 { finished.into() } else { finished.as_standard_layout() };
            let origin = turn(&[planes.start, rows.start, columns.start], back);
            let origin = origin.map(isize::cast_unsigned);
            visitor.visit(Patch { array, origin, values: finished.view() });
            planes.start += count.cast_signed();

            let Some(result) = self.tile.results.get_mut(array) else { continue };
            let target = result.slice_axis_mut(Axis(0), (index..index + count).into());
            let (mut target, level) = (target.permuted_axes(back), self.sweep.level);
            let finished = finished.view();
            let rows = stretches(&finished, &mut target);
            self.trail.work(|| match is_streamed {
                true => M::Addressing::checked(
                    #[inline(always)]
                    |addressing| copy::past_the_caches(addressing, rows),
                ),
                false => copy::forwards::<T, M::Addressing>(level, rows),
            });
        }
    }
}

/// The rows of two arrays of one shape, or all their values as one if both are contiguous.
fn stretches<'a, T>(
    from: &'a ArrayView3<'_, T>,
    to: &'a mut ArrayViewMut3<'_, T>,
) -> impl Iterator<Item = (&'a [T], &'a mut [T])> {
    if let Some(from) = from.as_slice().filter(|_| to.is_standard_layout()) {
        return Either::Left(to.as_slice_mut().map(|to| (from, to)).into_iter());
    }
    Either::Right(from.rows().into_iter().zip(to.rows_mut()).map(|(from, to)| {
        from.to_slice().zip(to.into_slice()).expect("the rows of a result are contiguous")
    }))
}
