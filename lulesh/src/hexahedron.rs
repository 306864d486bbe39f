//! The geometry of a trilinear hexahedron, in terms of its modes.
//!
//! Corner `c` lies at ξ, η, ζ = ∓1 as bits 0, 1 and 2 of `c` are 0 or 1. Mode `k` of a field is the
//! sum of its corner values, each times the product of the coordinates that the bits of `k` name.
//! That is eight times the field's coefficient of that product. Modes 1, 2 and 4 are the linear
//! ones, and 3, 5, 6 and 7 the hourglass modes. All that LULESH needs of an element is a few
//! products of modes, in place of sums over faces and corners.

use std::ops::Index;

use failamp::Addressing;
use fearless_simd::{f64x8, prelude::*};
use stencils::Fused;

use crate::lanes::{Indices, Vector, each, gather};
use crate::records::Node;

/// For each corner, its node in each of eight elements.
pub(crate) type Corners = [Indices; 8];

pub(crate) const HOURGLASS_MODES: [usize; 4] = [3, 5, 6, 7];
/// A product of three modes, or of two, is this many times the volume, or its derivative.
pub(crate) const MODAL_SCALE: f64 = 64.0;

/// The linear mode of `axis`, and those of the next two axes.
#[inline(always)]
pub(crate) fn linear_modes(axis: usize) -> [usize; 3] {
    [1 << axis, 1 << ((axis + 1) % 3), 1 << ((axis + 2) % 3)]
}

#[derive(Clone, Copy)]
pub(crate) struct Modes<S: Simd>(pub [Vector<S>; 8]);

impl<S: Simd> Modes<S> {
    /// Those of the positions and of the velocities.
    #[inline(always)]
    pub fn gather(
        simd: S,
        addressing: &impl Addressing,
        nodes: &[Node],
        corners: &Corners,
    ) -> [Self; 2] {
        let corners: [_; 8] = each!(corner => {
            let [x, y, z, _, u, v, w, _] = gather(simd, addressing, nodes, &addressing.load(&corners[corner]));
            [Vector([x, y, z]), Vector([u, v, w])]
        });
        each!(field => Self::of_corners(each!(corner => corners[corner][field])))
    }

    #[inline(always)]
    fn of_corners(corners: [Vector<S>; 8]) -> Self {
        Self(butterflies::<S, false>(corners))
    }

    /// The sum of all modes at each corner, with three roundings.
    #[inline(always)]
    pub fn at_corners(self) -> [Vector<S>; 8] {
        butterflies::<S, true>(self.0)
    }

    /// The cross product of the tangents along the other two axes, at the centre.
    #[inline(always)]
    pub fn cofactor(&self, axis: usize) -> Vector<S> {
        let [_, b, c] = linear_modes(axis);
        self[b].cross(self[c])
    }

    /// What the two faces across `axis` have in area beyond the [cofactor](Self::cofactor).
    #[inline(always)]
    pub fn warp(&self, axis: usize) -> Vector<S> {
        let [a, b, c] = linear_modes(axis);
        self[a | b].cross(self[a | c])
    }

    #[inline(always)]
    pub fn volume(&self) -> f64x8<S> {
        let warps: [_; 3] = each!(axis => self[1 << axis].dot(self.warp(axis)));
        let centre = self[1].dot(self.cofactor(0));
        (warps[0] + warps[1] + warps[2]).fused(1.0 / 3.0, centre) / MODAL_SCALE
    }

    /// The derivative of the volume by each mode, times [`MODAL_SCALE`].
    #[inline(always)]
    pub fn volume_gradient(&self) -> Self {
        let by_linear: [_; 3] =
            each!(axis => self.warp(axis).mul_add(1.0 / 3.0, self.cofactor(axis)));
        let by_others: [_; 3] = each!(axis => {
            let [a, b, c] = linear_modes(axis);
            (self[a | b].cross(self[b]) + self[c].cross(self[a | c])) * (1.0 / 3.0)
        });
        let zero = Vector::zero(self[0].0[0].simd);
        let ([a, b, c], [bc, ac, ab]) = (by_linear, by_others);
        Self([zero, a, b, ab, c, ac, bc, zero])
    }

    /// The area of the largest face, projected onto its mean plane.
    #[inline(always)]
    pub fn largest_face(&self) -> f64x8<S> {
        let squares: [_; 3] = each!(axis => {
            let [a, b, c] = linear_modes(axis);
            let low = (self[b] - self[a | b]).cross(self[c] - self[a | c]);
            let high = (self[b] + self[a | b]).cross(self[c] + self[a | c]);
            low.dot(low).max(high.dot(high))
        });
        squares[0].max(squares[1]).max(squares[2]).sqrt() / 16.0
    }
}

impl<S: Simd> Index<usize> for Modes<S> {
    type Output = Vector<S>;

    #[inline(always)]
    fn index(&self, mode: usize) -> &Vector<S> {
        &self.0[mode]
    }
}

/// A Walsh–Hadamard transform, from corners to modes or `BACK`.
#[inline(always)]
fn butterflies<S: Simd, const BACK: bool>(values: [Vector<S>; 8]) -> [Vector<S>; 8] {
    #[inline(always)]
    fn along<S: Simd, const BACK: bool>(bit: usize, values: [Vector<S>; 8]) -> [Vector<S>; 8] {
        each!(index => match (values[index & !bit], values[index | bit], index & bit != 0) {
            (low, high, false) if BACK => low - high,
            (low, high, true) if !BACK => high - low,
            (low, high, _) => low + high,
        })
    }
    along::<S, BACK>(4, along::<S, BACK>(2, along::<S, BACK>(1, values)))
}
