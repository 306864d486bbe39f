//! The lookahead table of a single cell, far from any wall.

use ndarray::ArrayD;
use stencils::{Boundary, Precision, Shape, Stencil};

use super::bounds::Bounds;
use super::{Diffusion, indicator};
use crate::bound::{Bound, Up, bits_above, power_of_two};
use crate::{Arithmetic, Error, Request};

/// A stencil unrolled some steps into one dot product, and the analysis of its rounding.
///
/// The *binade difference* says by how many powers of two the largest input that can reach a cell
/// exceeds those near it. The larger it is, the farther out do inputs matter. A guard holds these
/// bounds, and looks each probe's width and threshold up from the binades that it finds.
///
/// ```
/// use fpdetect::LookaheadTable;
/// use stencils::{Precision, Stencil};
///
/// let heat = Stencil::parse("u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)")?;
/// let table = LookaheadTable::new(&heat, 64, Precision::F64)?;
/// assert!(table.essential_width(0)[0] < table.essential_width(32)[0]);
/// assert!(table.shared_bits(0) >= 40);
/// assert!((table.coefficients(0).sum() - 1.0).abs() < 1e-13);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct LookaheadTable {
    model: Diffusion,
    bounds: Bounds<Up>,
    shape: Shape,
}

impl LookaheadTable {
    /// The table for `lookahead` steps of any code that evaluates `stencil` in `precision`.
    ///
    /// # Errors
    /// Unless the stencil updates one field with constant weights, none of them negative.
    pub fn new(stencil: &Stencil, lookahead: u64, precision: Precision) -> Result<Self, Error> {
        Request { lookahead: Some(lookahead), ..Request::default() }.validate()?;
        let unbounded = stencil.clone().with_boundary(Boundary::Periodic);
        let model = Diffusion::new(&unbounded, Arithmetic::Any { tolerance: 0.0 }, precision)
            .map_err(|reason| Error::Unsupported(reason.into()))?;
        let shape = Shape::new(&vec![1; stencil.axes.unwrap_or(1)]).expect("one to three axes");
        Ok(Self { bounds: Bounds::new(&model, lookahead), model, shape })
    }

    /// How far from the cell, along each axis, inputs can change the shared bits.
    pub fn essential_width(&self, binade_difference: u32) -> Vec<usize> {
        self.shape.project(&self.bounds.groups[self.group(binade_difference)].widths)
    }

    /// The `b` such that prediction and iteration differ by less than 2⁻ᵇ of the largest input
    /// near the cell, sources and underflow aside.
    pub fn shared_bits(&self, binade_difference: u32) -> i32 {
        let group = self.group(binade_difference);
        let factors = self.bounds.factors(group, group, 1.0).into_iter();
        let peaks = std::iter::once(1.0).chain(std::iter::repeat(factor(binade_difference)));
        bits_above(Up::total(factors.zip(peaks).map(|(factor, peak)| factor * Up(peak))).0)
    }

    /// How far from the cell the inputs that count as near it reach.
    pub fn near_width(&self) -> Vec<usize> {
        self.shape.project(&self.bounds.groups[0].widths)
    }

    /// The weight of each input within the essential width. The cell itself is in the middle.
    pub fn coefficients(&self, binade_difference: u32) -> ArrayD<f64> {
        let widths = self.bounds.groups[self.group(binade_difference)].widths;
        let shape = self.shape.resized(widths.map(|width| 2 * width + 1));
        let cell = indicator(shape.lengths(), widths.map(|width| width..width + 1));
        let mut adjoint = self.model.adjoint_engine(shape, cell.view(), false);
        adjoint.advance(0..self.bounds.lookahead);
        adjoint.state()[0].array().to_owned()
    }

    fn group(&self, binade_difference: u32) -> usize {
        self.bounds.essential_group(factor(binade_difference))
    }
}

fn factor(binade_difference: u32) -> f64 {
    power_of_two(binade_difference.min(1023) as i32)
}
