//! A run's verified state on disk. The mesh is not saved, since it is quickly made again.

use std::slice;

use recovery::checkpoint::{Array, Checkpoint, Checkpoints, Error, Identity, Place};
use serde::Serialize;

use crate::{Run, Sedov};

impl Run {
    /// All that a resumed run must have in common with this one. It may take more cycles.
    pub fn identity(&self) -> Identity {
        let Sedov { size, regions, balance, cost, max_cycles: _ } = self.domain.sedov;
        Identity::default()
            .with("command", "lulesh")
            .with("size", size)
            .with("ranks", self.domain.ranks())
            .with("regions", regions)
            .with("balance", balance)
            .with("cost", cost)
            .with("guard", self.guard.get_name())
    }

    /// Saves the state after the last window, with the report and the caller's `extras`.
    ///
    /// # Errors
    /// If it has changed since it was verified, or cannot be written.
    pub fn save(
        &self,
        checkpoints: &mut Checkpoints,
        extras: &impl Serialize,
    ) -> Result<(), Error> {
        let state = &self.domain.state;
        let clock: &[f64] = bytemuck::cast_slice(slice::from_ref(&state.clock));
        let values = [state.nodes.as_flattened(), state.material.as_flattened(), clock];
        let array =
            |(name, values)| Array::new(name, Place::whole(&[<[f64]>::len(values)]), values);
        let arrays: Vec<_> = self.array_names().into_iter().zip(values).map(array).collect();
        checkpoints.save(&self.report, extras, &arrays, || self.is_state_intact())
    }

    /// Goes on from a checkpoint of a run with this [identity](Self::identity).
    ///
    /// # Errors
    /// If it is damaged. The run must then not go on, unless from another.
    pub fn resume(&mut self, saved: &Checkpoint<'_>) -> Result<(), Error> {
        // The state is fetched again after its checksums are taken. Otherwise a fault between the
        // check of the file and those checksums would be accepted.
        self.fetch_state(saved)?;
        self.domain.state.renew_digests();
        self.fetch_state(saved)?;
        if self.domain.state.damage().is_some() {
            return Err(Error::Changed);
        }
        if let Some(backup) = &mut self.backup {
            backup.save(&mut self.domain);
        }
        self.report = saved.report().clone();
        self.is_finished =
            self.domain.clock().has_stopped() || self.report.steps >= self.domain.sedov.max_cycles;
        Ok(())
    }

    fn fetch_state(&mut self, saved: &Checkpoint<'_>) -> Result<(), Error> {
        for (name, words) in self.array_names().iter().zip(self.domain.state.arrays()) {
            let values: &mut [f64] = bytemuck::cast_slice_mut(words);
            saved.fetch(name, &Place::whole(&[values.len()]), values)?;
        }
        Ok(())
    }

    /// In the order of the state's arrays.
    fn array_names(&self) -> [String; 3] {
        ["nodes", "material", "clock"].map(|name| format!("{name} of rank {}", self.domain.rank()))
    }
}
