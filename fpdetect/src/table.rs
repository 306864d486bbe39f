//! The weights of one class of probes.

use std::sync::Arc;

use ndarray::{Array3, ArrayView3};
use recovery::Seal;

/// A box of weights, with a seal against faults of its own.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    lengths: [usize; 3],
    weights: Vec<f64>,
    seal: Seal,
}

impl Default for Table {
    fn default() -> Self {
        Self::new(Array3::zeros((0, 0, 0)).view())
    }
}

impl AsMut<[f64]> for Table {
    fn as_mut(&mut self) -> &mut [f64] {
        &mut self.weights
    }
}

impl Table {
    pub fn new(weights: ArrayView3<'_, f64>) -> Self {
        let lengths = weights.dim().into();
        let (weights, _) = weights.as_standard_layout().into_owned().into_raw_vec_and_offset();
        Self { lengths, seal: Seal::of(&weights), weights }
    }

    /// The weights from the entry `first` on, and the distance to the next plane or else row.
    #[inline(always)]
    pub fn rows(&self, first: [usize; 3], across_planes: bool) -> (&[f64], usize) {
        let [_, height, width] = self.lengths;
        let start = (first[0] * height + first[1]) * width + first[2];
        (&self.weights[start..], if across_planes { height * width } else { width })
    }

    /// The weights of tables that may be shared, in a copy of their own. Their seals stay as they are.
    pub fn weights_mut(tables: &mut Arc<[Self]>) -> impl Iterator<Item = &mut [f64]> {
        Arc::make_mut(tables).iter_mut().map(Self::as_mut)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.weights[..])
    }

    pub fn is_intact(&self) -> bool {
        Seal::of(&self.weights) == self.seal
    }
}
