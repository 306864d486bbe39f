//! Which faults a lattice of point probes is sure to see.
//!
//! A fault `δ` in cell `c`, `k` steps before the probes close, moves probe `p` by `δ·wₚ[k](c)`.
//! One adjoint run from all probes at once gives `Σₚ wₚ`. At most `n(k)` probes are within reach of
//! a cell, so one of them has `wₚ ≥ Σ/n(k)`, and fails once `δ·wₚ` exceeds twice its threshold.

use std::array::from_fn;
use std::ops::Range;

use ndarray::Array3;
use stencils::{Boundary, Shape};

use super::probes::Design;
use crate::bound::{Up, binade, bits_above};
use crate::layout::Pattern;
use crate::map::{CertifiedMap, Fold};

impl Design<'_> {
    /// The certified bits of every cell, by steps before the probes close.
    ///
    /// Whole periods of the lattice are left out of the middle of each axis, where walls are out
    /// of reach, so the cost does not depend on the grid's size.
    pub fn certified_map(&self) -> CertifiedMap {
        let folds: [Fold; 3] = from_fn(|axis| {
            let (length, period) = (self.shape.lengths()[axis], self.pattern.spacing()[axis]);
            Fold::new(
                length,
                period,
                self.bounds.groups[self.narrowest_cut()].widths[axis] + period,
            )
        });
        let shape = self.shape.resized(folds.each_ref().map(Fold::kept));
        CertifiedMap { bits: self.certified_bits(shape), folds }
    }

    /// The same for one period of a lattice without walls: a quick upper estimate.
    pub fn certified_map_without_walls(&self) -> CertifiedMap {
        let mut model = self.model.clone();
        model.field.boundaries = [Boundary::Periodic.into(); 3];
        let lengths = from_fn(|axis| self.pattern.spacing()[axis].min(self.shape.lengths()[axis]));
        let bits =
            Design { model: &model, ..self.clone() }.certified_bits(self.shape.resized(lengths));
        CertifiedMap { bits, folds: lengths.map(|length| Fold::new(length, length, length)) }
    }

    fn certified_bits(&self, shape: Shape) -> Vec<Array3<i8>> {
        let Pattern::Points(spacing) = self.pattern else { unreachable!("sums leave no holes") };
        let teeth: [Vec<Range<usize>>; 3] =
            from_fn(|axis| self.pattern.teeth(axis, shape.lengths()[axis]));
        let is_probe =
            |axis: usize, cell: usize| teeth[axis].iter().any(|tooth| tooth.start == cell);
        let closing = Array3::from_shape_fn(shape.lengths(), |(z, y, x)| {
            f64::from(is_probe(0, z) && is_probe(1, y) && is_probe(2, x))
        });
        let mut adjoint = self.model.adjoint_engine(shape, closing.view(), false);
        let threshold = self.relative_threshold(self.bounds);
        let bits_after = |steps: u64| {
            // Across a periodic end two probes may be closer than their spacing.
            let within_reach = |axis: usize| {
                let reach = 2 * self.model.radius(axis) * steps as usize;
                let seam = usize::from(self.model.is_periodic(axis) && reach > 0);
                let teeth = self.shape.lengths()[axis].div_ceil(spacing[axis]);
                teeth.min(reach / spacing[axis] + 1 + seam) as f64
            };
            let probes: f64 = (0..3).map(within_reach).product();
            // Each weight is known to within θ, its far tail to within θ, and the fault's own
            // rounding can take another θ off. The fourth covers this subtraction.
            let doubt = (Up(4.0 * probes) * self.bounds.rounding).0;
            let needed = (Up(2.0 * probes) * threshold).0;
            let bits = adjoint.state()[0].view().mapv(|sum| match sum - doubt {
                weight if binade(weight) < -200 || weight <= 0.0 => i8::MIN,
                weight => bits_above((needed / weight).next_up()).clamp(-128, 127) as i8,
            });
            adjoint.advance(0..1);
            bits
        };
        (0..=self.bounds.lookahead).map(bits_after).collect()
    }
}
