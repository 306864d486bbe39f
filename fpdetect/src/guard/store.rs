//! What a guard keeps of the user's arrays: the data, and one saved copy of the state.

use std::sync::Arc;

use ndarray::{ArrayBase, ArrayView3, ArrayViewMut3, Ix3, IxDyn, RawData};
use recovery::{Detection, Seal};
use stencils::{Cells, Grid, Real, Stencil};

use super::data::Data;
use super::frame::Frame;
use super::saved::{CheckedCopy, SavedState};
use crate::checksums::{Correction, is_bit_flip};
use crate::part::Part;
use crate::state::{copy, select};
use crate::{Arrays, Error, State};

#[derive(Clone, Debug)]
pub(super) struct Store<'a, T> {
    pub data: Data<'a, T>,
    frame: Frame,
    part: Option<Arc<Part>>,
    state_names: Vec<String>,
    carried_names: Vec<String>,
    pub saved: SavedState<T>,
}

impl<'a, T: Real> Store<'a, T> {
    pub fn new(
        stencil: &Stencil,
        frame: Frame,
        part: Option<Arc<Part>>,
        data: Data<'a, T>,
        carried_names: Vec<String>,
    ) -> Self {
        let (state_names, shape) = (stencil.state_names(), frame.order.turn_shape(frame.own));
        let fields = state_names.iter().map(|_| Grid::resident(shape)).collect();
        let saved = SavedState { step: 0, fields, ghosts: Vec::new(), carried: Vec::new() };
        Self { data, frame, part, state_names, carried_names, saved }
    }

    pub fn saved(&self) -> Vec<ArrayView3<'_, T>> {
        self.saved.fields.iter().map(Grid::view).collect()
    }

    /// The fields among `arrays`, in the stencil's order and without ghost cells.
    pub fn fields<'s>(&self, arrays: &'s impl Arrays<T>) -> Result<Vec<ArrayView3<'s, T>>, Error> {
        Ok(self.padded(arrays.arrays())?.into_iter().map(|array| self.frame.field(array)).collect())
    }

    /// The fields of `state` as in [`Self::fields`], for writing.
    pub fn get_fields_mut<'s>(
        &self,
        state: &'s mut impl State<T>,
    ) -> Result<Vec<ArrayViewMut3<'s, T>>, Error> {
        Ok(self
            .padded(state.arrays_mut())?
            .into_iter()
            .map(|array| self.frame.field(array))
            .collect())
    }

    /// Checks that `arrays` have the names and shapes that [`Self::save`] needs.
    pub fn validate_arrays(&self, arrays: &impl Arrays<T>) -> Result<(), Error> {
        select(arrays.arrays(), &self.carried_names, "")?;
        self.padded(arrays.arrays()).map(drop)
    }

    /// Keeps `arrays` as the state after `step` steps.
    pub fn save(&mut self, step: u64, arrays: &impl Arrays<T>) -> Result<(), Error> {
        let carried = select(arrays.arrays(), &self.carried_names, "")?;
        let (padded, boxes) = (self.padded(arrays.arrays())?, self.frame.ghosts());
        (self.saved.step, self.saved.ghosts) = (step, Vec::new());
        for (array, saved) in padded.into_iter().zip(&mut self.saved.fields) {
            let copy_box = |cells: &Cells| CheckedCopy::new(cells.cut(array).into_dyn());
            self.saved.ghosts.push(boxes.iter().map(copy_box).collect());
            copy(self.frame.field(array), saved.view_mut());
        }
        for (index, array) in carried.into_iter().enumerate() {
            match self.saved.carried.get_mut(index) {
                Some(saved) => saved.update(array),
                None => self.saved.carried.push(CheckedCopy::new(array)),
            }
        }
        Ok(())
    }

    /// Corrects each `roll_back` array of `state` in which one bit has flipped since it was saved.
    /// Any other change is the caller's own, such as a reset after output, and is saved.
    pub fn repair_carried(&mut self, state: &mut impl State<T>) -> Result<Vec<Detection>, Error> {
        let step = self.saved.step;
        let arrays = select(state.arrays_mut(), &self.carried_names, "")?;
        let mut repairs = Vec::new();
        for ((mut array, saved), name) in
            arrays.into_iter().zip(&mut self.saved.carried).zip(&self.carried_names)
        {
            match saved.checksum.correct_single_change(name, array.view_mut(), step, is_bit_flip) {
                Correction::Intact => {}
                Correction::Corrected(found) => repairs.push(found),
                Correction::Deliberate => saved.update(array.view()),
            }
        }
        Ok(repairs)
    }

    /// The seals of the saved state as it is now.
    pub fn seal(&self) -> Vec<Seal> {
        self.saved.fields.iter().map(|grid| Seal::of::<T>(grid)).collect()
    }

    /// Mends the saved state to fit its seals, and returns whether it does on all ranks.
    pub fn mend(&mut self, seals: &[Seal]) -> bool {
        let is_whole = self.saved.repair(seals);
        self.on_all_ranks(is_whole)
    }

    /// Mends and restores this rank's saved state, and returns whether it could. No other is asked.
    pub fn take_back(&mut self, seals: &[Seal], state: &mut impl State<T>) -> Result<bool, Error> {
        let is_whole = self.saved.repair(seals);
        if is_whole {
            self.restore(state)?;
        }
        Ok(is_whole)
    }

    /// Takes back the steps of a loop that has broken off, maybe on this rank alone.
    pub fn break_off(&mut self, seals: &[Seal], state: &mut impl State<T>) -> Error {
        match self.take_back(seals, state) {
            Ok(true) => Error::Interrupted { step: self.saved.step },
            Ok(false) => Error::SavedStateLost { step: self.saved.step },
            Err(error) => error,
        }
    }

    pub fn on_all_ranks(&self, holds: bool) -> bool {
        self.part.as_ref().map_or(holds, |part| part.team.all(holds))
    }

    /// Fails on all ranks if `outcome` has on one.
    pub fn share<V>(&self, outcome: Result<V, Error>) -> Result<V, Error> {
        Part::share(self.part.as_deref(), outcome)
    }

    /// Puts the saved state back into `state`.
    pub fn restore(&self, state: &mut impl State<T>) -> Result<(), Error> {
        state.rewind(self.saved.step);
        let padded = self.padded(state.arrays_mut())?;
        for ((mut array, saved), ghosts) in
            padded.into_iter().zip(&self.saved.fields).zip(&self.saved.ghosts)
        {
            for (cells, ghosts) in self.frame.ghosts().iter().zip(ghosts) {
                cells.cut(array.view_mut()).assign(&ghosts.values);
            }
            copy(saved.view(), self.frame.field(array));
        }
        let carried = select(state.arrays_mut(), &self.carried_names, "")?;
        for ((mut array, saved), name) in
            carried.into_iter().zip(&self.saved.carried).zip(&self.carried_names)
        {
            if array.shape() != saved.values.shape() {
                return Err(Error::Usage(format!("`{name}` changed its shape within a window")));
            }
            array.assign(&saved.values);
        }
        Ok(())
    }

    fn padded<S: RawData>(
        &self,
        arrays: Vec<(&str, ArrayBase<S, IxDyn>)>,
    ) -> Result<Vec<ArrayBase<S, Ix3>>, Error> {
        let is_known = |name: &str| {
            self.state_names.iter().chain(&self.carried_names).any(|known| known == name)
        };
        if let Some((name, _)) = arrays.iter().find(|(name, _)| !name.is_empty() && !is_known(name))
        {
            return Err(Error::Usage(format!(
                "the state holds `{name}`, but the stencil's arrays are {:?}; register any other \
                 with `roll_back`",
                self.state_names
            )));
        }
        let arrays = select(arrays, &self.state_names, &self.state_names[0])?.into_iter();
        arrays.zip(&self.state_names).map(|(array, name)| self.frame.padded(name, array)).collect()
    }
}
