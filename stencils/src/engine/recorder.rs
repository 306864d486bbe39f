//! Records receivers from inside a sweep.
//!
//! The corners of a point may lie in different tiles. So each tile only notes the values of its own
//! cells, and they are interpolated after the sweep, in an order that no tiling can change.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::frame::in_plane;
use crate::operator::{Axes, inverse, turn};
use crate::{Cells, Grid, Real, Receiver, Shape};

/// A cell that is recorded, and its place among the samples of one step.
type Corner = ([usize; 3], usize);

#[derive(Debug)]
pub(super) struct Recorder<T> {
    pub receivers: Vec<Receiver>,
    /// For each stage, sorted by cell.
    corners: Vec<Vec<Corner>>,
    /// The order of the axes in those cells.
    axes: Axes,
    per_step: usize,
    /// The bits of an `f64` for each step of the sweep and each corner. One tile writes each.
    samples: Vec<AtomicU64>,
    pub traces: Vec<Grid<T>>,
}

impl<T: Real> Recorder<T> {
    pub fn new(receivers: &[Receiver], steps: u64, stages: usize, shape: Shape) -> Self {
        let (mut corners, mut per_step) = (vec![Vec::new(); stages], 0);
        for Receiver { name, field, points } in receivers {
            for &(cell, _) in points.iter().flat_map(|point| point.corners()) {
                let is_inside = Cells::all(shape).contains(cell.map(usize::cast_signed));
                assert!(is_inside, "the receiver `{name}` is outside {shape}");
                corners[*field].push((cell, per_step));
                per_step += 1;
            }
        }
        corners.iter_mut().for_each(|corners| corners.sort_unstable());
        let shapes = receivers.iter().map(|r| Shape::new(&[steps as usize, r.points.len()]));
        let traces = shapes.map(|shape| Grid::resident(shape.expect("steps and points"))).collect();
        Self {
            receivers: receivers.into(),
            corners,
            axes: [0, 1, 2],
            per_step,
            samples: Vec::new(),
            traces,
        }
    }

    /// Makes room for a sweep of `depth` steps along these `axes`.
    pub fn prepare(&mut self, depth: usize, axes: Axes) {
        if axes != self.axes {
            let change = axes.map(|axis| inverse(self.axes)[axis]);
            for corners in &mut self.corners {
                corners.iter_mut().for_each(|(cell, _)| *cell = turn(cell, change));
                corners.sort_unstable();
            }
            self.axes = axes;
        }
        self.samples.resize_with(depth * self.per_step, AtomicU64::default);
    }

    /// Whether there is nothing to record.
    pub fn is_idle(&self) -> bool {
        self.per_step == 0
    }

    /// Notes the corners in one plane of a `tile`, given the `value` at each row and column.
    #[inline(always)]
    pub fn sample(
        &self,
        (stage, step): (usize, usize),
        tile: &Cells,
        plane: isize,
        value: impl Fn(isize, isize) -> T,
    ) {
        for &(cell, slot) in in_plane(&self.corners[stage], plane, |corner| corner.0) {
            let cell = cell.map(usize::cast_signed);
            if tile.contains(cell) {
                let bits = value(cell[1], cell[2]).widen().to_bits();
                self.samples[step * self.per_step + slot].store(bits, Relaxed);
            }
        }
    }

    /// Fills the rows of a finished sweep. Steps beyond the last row are dropped.
    pub fn interpolate(&mut self, steps: Range<u64>) {
        for (step, samples) in steps.zip(self.samples.chunks(self.per_step.max(1))) {
            let mut samples = samples.iter().map(|bits| f64::from_bits(bits.load(Relaxed)));
            for (Receiver { points, .. }, traces) in self.receivers.iter().zip(&mut self.traces) {
                let Some(row) = traces.chunks_mut(points.len()).nth(step as usize) else { return };
                for (point, slot) in points.iter().zip(row) {
                    let shares = point.corners().iter().zip(&mut samples);
                    *slot = T::nearest(shares.map(|((_, share), value)| share * value).sum());
                }
            }
        }
    }
}
