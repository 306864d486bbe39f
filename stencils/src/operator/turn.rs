//! The same operator with its axes in another order.

use super::Operator;
use crate::Cells;

/// For each new axis, the old one that it is.
pub(crate) type Axes = [usize; 3];

pub(crate) fn turn<V: Clone>(values: &[V; 3], axes: Axes) -> [V; 3] {
    axes.map(|axis| values[axis].clone())
}

/// What turns them back.
pub(crate) fn inverse(axes: Axes) -> Axes {
    let mut inverse = [0; 3];
    (0..3).for_each(|new| inverse[axes[new]] = new);
    inverse
}

impl Operator {
    /// The order of the reads stays, and with it every bit of the result.
    pub(crate) fn turned(&self, axes: Axes) -> Self {
        let mut turned = self.clone();
        turned.shape = self.shape.resized(turn(&self.shape.lengths(), axes));
        turned.periodic = turn(&self.periodic, axes);
        for stage in &mut turned.stages {
            stage.interior = Cells(turn(&stage.interior.0, axes));
            for wall in &mut stage.walls {
                wall.cells = Cells(turn(&wall.cells.0, axes));
            }
            let summed = stage.sums.iter_mut().flat_map(|sum| &mut sum.reads);
            for read in summed.chain(stage.walls.iter_mut().map(|wall| &mut wall.read)) {
                read.offset = turn(&read.offset, axes);
            }
            stage.emitters.iter_mut().for_each(|emitter| emitter.cell = turn(&emitter.cell, axes));
            stage.emitters.sort_by_key(|emitter| emitter.cell);
        }
        turned
    }
}
