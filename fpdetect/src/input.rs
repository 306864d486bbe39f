//! An array of data that a caller has passed, with its checksum.

use std::ops::Range;

use ndarray::{CowArray, IxDyn};
use recovery::{Detection, Evidence};
use stencils::Real;

use crate::checksums::{ArrayChecksum, describe_change};

/// Stores a value at an address in a borrowed array, and returns `false` if that is read-only.
pub type WriteValue<T> = fn(*const T, T) -> bool;

/// A coefficient or source, as it is passed to a guard.
#[derive(Clone, Debug)]
pub struct DataArray<'a, T> {
    /// The values, borrowed or owned.
    pub values: CowArray<'a, T, IxDyn>,
    /// How the guard can repair borrowed values, for memory that another language owns.
    pub write_value: Option<WriteValue<T>>,
}

impl<'a, T> From<CowArray<'a, T, IxDyn>> for DataArray<'a, T> {
    /// Wraps `values`, which the guard can repair only if they are owned.
    fn from(values: CowArray<'a, T, IxDyn>) -> Self {
        Self { values, write_value: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct InputArray<'a, T> {
    pub name: String,
    pub array: DataArray<'a, T>,
    checksum: ArrayChecksum,
}

impl<'a, T: Real> InputArray<'a, T> {
    pub fn new(name: &str, array: DataArray<'a, T>) -> Self {
        Self { name: name.into(), checksum: ArrayChecksum::new(array.values.view()), array }
    }

    pub fn find_change(&self, window: &Range<u64>) -> Option<Detection> {
        let region = self.checksum.locate_change(self.array.values.view())?;
        Some(describe_change(Evidence::Seal, window, &self.name, region))
    }

    /// Restores the original values where that is possible.
    pub fn repair(&mut self) {
        let DataArray { values, write_value } = &mut self.array;
        if values.is_owned() {
            _ = self.checksum.repair(values.view_mut());
        } else if let Some(write_value) = write_value
            && let Some((index, original)) = self.checksum.find_single_correction(values.view())
        {
            write_value(values.get_ptr(index).expect("an index within the array"), original);
        }
    }
}
