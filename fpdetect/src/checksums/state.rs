//! Checksums of a caller's state, for the time in which no window covers it.

use ndarray::ArrayViewD;
use recovery::{Detection, Evidence};
use stencils::Real;

use super::{ArrayChecksum, Correction, describe_change, is_bit_flip};
use crate::{Arrays, DataArray, State};

/// The checksums of all arrays of a state, such as the initial one while a guard is planned.
#[derive(Clone, Debug, Default)]
pub struct StateChecksums(Vec<(String, ArrayChecksum)>);

impl StateChecksums {
    /// Computes a checksum of each of `arrays`.
    pub fn new<T: Real>(arrays: &impl Arrays<T>) -> Self {
        let arrays = arrays.arrays().into_iter();
        Self(arrays.map(|(name, array)| (name.into(), ArrayChecksum::new(array))).collect())
    }

    /// Adds or replaces the checksum of one array. It runs on the calling thread, so a binding can
    /// call it before it hands the array to the guard's threads.
    pub fn insert<T: Real>(&mut self, name: &str, array: ArrayViewD<'_, T>) {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.into(), ArrayChecksum::new_serial(array)));
    }

    /// Gives `name` to the array that has none.
    pub fn name_unnamed_array(&mut self, name: &str) {
        let unnamed = self.0.iter_mut().filter(|(known, _)| known.is_empty());
        unnamed.for_each(|(known, _)| *known = name.into());
    }

    /// Finds one flipped bit in the borrowed array of data `name`, and repairs it if it is writable.
    pub fn repair_data<T: Real>(&self, name: &str, array: &DataArray<'_, T>) -> Option<Detection> {
        let (_, checksum) = self.0.iter().find(|(known, _)| known == name)?;
        let region = checksum.locate_change(array.values.view())?;
        let (index, original) = checksum.find_single_correction(array.values.view())?;
        let address =
            array.values.get_ptr(&index).filter(|_| is_bit_flip(original, array.values[&index]))?;
        let repaired = array.write_value.is_some_and(|write_value| write_value(address, original));
        Some(Detection { repaired, ..describe_change(Evidence::Seal, &(0..0), name, region) })
    }

    /// Corrects each array of `state` in which exactly one value has changed, and returns a
    /// detection at `step` for each. The caller's own code must not have written to it meanwhile.
    pub fn repair<T: Real>(&self, state: &mut impl State<T>, step: u64) -> Vec<Detection> {
        self.repair_if(state, step, |_, _| true)
    }

    /// Like [`repair`](Self::repair), for only the changes for which `is_fault(original, changed)`.
    pub(crate) fn repair_if<T: Real>(
        &self,
        state: &mut impl State<T>,
        step: u64,
        is_fault: impl Fn(T, T) -> bool,
    ) -> Vec<Detection> {
        let mut repairs = Vec::new();
        for (name, array) in state.arrays_mut() {
            let Some((_, checksum)) = self.0.iter().find(|(known, _)| known == name) else {
                continue;
            };
            let name = if name.is_empty() { "state" } else { name };
            if let Correction::Corrected(found) =
                checksum.correct_single_change(name, array, step, &is_fault)
            {
                repairs.push(found);
            }
        }
        repairs
    }
}
