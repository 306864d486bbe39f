//! The physics. Each kernel works on one block, knows nothing of threads or checks, and takes its
//! operations in one order on every processor.

mod equation_of_state;
pub(crate) mod forces;
pub(crate) mod kinematics;
pub(crate) mod material;
pub(crate) mod motion;
mod viscosity;

use fearless_simd::{f64x8, mask64x8, prelude::*};

use crate::Breakdown;
use crate::lanes::LANES;
use crate::records::BLOCK;

/// Which batches of elements a kernel takes. Those of the rim are all that other ranks wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    Whole,
    Rim,
    Core,
}

impl Pass {
    /// Whether it takes a batch, counted from the first of the blocks with these `rims`.
    #[inline(always)]
    pub fn of(self, rims: &[u32]) -> impl Fn(usize) -> bool {
        const BATCHES: usize = BLOCK / LANES;
        const { assert!(BATCHES == u32::BITS as usize) };
        let is_rim = |batch: usize| rims[batch / BATCHES] >> (batch % BATCHES) & 1 == 1;
        move |batch| self == Self::Whole || is_rim(batch) == (self == Self::Rim)
    }
}

/// The first element at which the scheme has broken down, counted from the start of a block.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Trouble(pub Option<(usize, Breakdown, f64)>);

impl Trouble {
    /// Notes the first of `values` that is not sound. A NaN must not count as sound.
    #[inline(always)]
    fn require<S: Simd>(
        &mut self,
        is_sound: mask64x8<S>,
        (breakdown, values): (Breakdown, f64x8<S>),
        element: impl Fn(usize) -> usize,
    ) {
        if is_sound.any_false() && self.0.is_none() {
            let lane = is_sound.to_bitmask().trailing_ones() as usize;
            self.0 = Some((element(lane), breakdown, values[lane]));
        }
    }
}
