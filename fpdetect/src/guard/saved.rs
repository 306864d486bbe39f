//! The copy of a caller's state that a rollback restores.

use ndarray::{ArrayD, ArrayViewD};
use recovery::Seal;
use stencils::{Grid, Real};

use crate::checksums::ArrayChecksum;

#[derive(Clone, Debug)]
pub(super) struct SavedState<T> {
    pub step: u64,
    /// The arrays of the stencil without their ghost cells. The detector holds their seals.
    pub fields: Vec<Grid<T>>,
    /// For each of `fields`, each box of its ghost cells.
    pub ghosts: Vec<Vec<CheckedCopy<T>>>,
    /// The arrays that were registered with `roll_back`.
    pub carried: Vec<CheckedCopy<T>>,
}

impl<T: Real> SavedState<T> {
    /// Repairs every array, given the `seals` of the fields, and returns whether all are intact.
    #[must_use]
    pub fn repair(&mut self, seals: &[Seal]) -> bool {
        let mut copies = self.ghosts.iter_mut().flatten().chain(&mut self.carried);
        Seal::mend_all(seals, &mut self.fields)
            && copies.all(|copy| copy.checksum.repair(copy.values.view_mut()))
    }
}

/// A copy of an array, with the checksum of the original.
#[derive(Clone, Debug)]
pub(super) struct CheckedCopy<T> {
    pub values: ArrayD<T>,
    pub checksum: ArrayChecksum,
}

impl<T: Real> CheckedCopy<T> {
    pub fn new(array: ArrayViewD<'_, T>) -> Self {
        Self { checksum: ArrayChecksum::new(array.view()), values: array.to_owned() }
    }

    /// Copies `array`, without allocating if its shape is unchanged.
    pub fn update(&mut self, array: ArrayViewD<'_, T>) {
        if self.values.shape() == array.shape() {
            self.checksum = ArrayChecksum::new(array.view());
            self.values.assign(&array);
        } else {
            *self = Self::new(array);
        }
    }
}
