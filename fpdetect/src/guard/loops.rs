//! A user's loop as a [`Stepper`].

use std::ops::{ControlFlow, Range};

use ndarray::ArrayView3;
use recovery::{Detection, Seal, Verdict};
use stencils::{Real, Visitor};

use super::store::Store;
use crate::checksums::is_bit_flip;
use crate::protect::{Advance, Stepper};
use crate::reading::show;
use crate::{Arrays, Error, State, StateChecksums};

/// `advance` as a loop that could break off, and never does.
pub(super) fn unbroken<S>(
    mut advance: impl FnMut(&mut S, Range<u64>),
) -> impl FnMut(&mut S, Range<u64>) -> ControlFlow<()> {
    move |state, steps| {
        advance(state, steps);
        ControlFlow::Continue(())
    }
}

/// A loop that the guard calls.
pub(super) struct Called<'g, 'a, T, S, A, H> {
    pub store: &'g mut Store<'a, T>,
    pub state: &'g mut S,
    /// The step that the state has reached.
    pub step: u64,
    /// Whether it has taken steps that have neither passed nor been taken back.
    pub is_unverified: bool,
    /// Whether the last rollback found the saved state beyond repair, and so left the state alone.
    pub is_lost: bool,
    /// The step at which the run ends.
    pub last_step: u64,
    /// The checksums of the state at `last_step`, taken before its check. No later window covers it.
    pub result_checksums: Option<StateChecksums>,
    /// The changes that were repaired between windows.
    pub repairs: Vec<Detection>,
    pub advance: A,
    pub hook: H,
}

impl<T: Real, S: State<T>, A: FnMut(&mut S, Range<u64>) -> ControlFlow<()>, H> Advance<T>
    for Called<'_, '_, T, S, A, H>
{
    fn advance<V: Visitor<T>>(
        &mut self,
        steps: Range<u64>,
        visitors: &mut [V],
    ) -> Result<(), Error> {
        (self.step, self.is_unverified) = (steps.end, true);
        if !steps.is_empty() && (self.advance)(self.state, steps).is_break() {
            return Err(Error::Interrupted { step: self.store.saved.step });
        }
        let is_result = self.step == self.last_step;
        self.result_checksums = is_result.then(|| StateChecksums::new(&*self.state));
        show(&self.store.fields(&*self.state)?, visitors);
        Ok(())
    }

    fn data(&self) -> Vec<ArrayView3<'_, T>> {
        self.store.data.views()
    }
}

impl<T: Real, S: State<T>, A, H> Stepper<T> for Called<'_, '_, T, S, A, H>
where
    A: FnMut(&mut S, Range<u64>) -> ControlFlow<()>,
    H: FnMut(&mut S, u64) -> ControlFlow<()>,
{
    fn state(&self) -> Result<Vec<ArrayView3<'_, T>>, Error> {
        self.store.fields(&*self.state)
    }

    fn save(&mut self) -> Result<(), Error> {
        self.store.save(self.step, &*self.state)
    }

    fn restore(&mut self, window: &Range<u64>, state: &[Seal]) -> Result<bool, Error> {
        // A change that cannot be repaired fails the replay, and is reported there.
        _ = self.store.data.repair(window);
        self.is_lost = !self.store.mend(state);
        if !self.is_lost {
            self.store.restore(self.state)?;
            (self.step, self.is_unverified) = (self.store.saved.step, false);
        }
        Ok(!self.is_lost)
    }

    fn review(&mut self, window: &Range<u64>, _: &[Seal], verdict: Verdict) -> Verdict {
        self.store.data.check(window).or(verdict)
    }

    fn is_reproducible(&self) -> bool {
        false
    }

    fn commit(
        &mut self,
        step: u64,
        _: &[Seal],
        is_verified: bool,
    ) -> Result<ControlFlow<()>, Error> {
        self.is_unverified = false;
        if !is_verified {
            return Ok(ControlFlow::Continue(()));
        }
        let result = self.result_checksums.take();
        self.repairs.extend(result.iter().flat_map(|checksums| checksums.repair(self.state, step)));
        let flow = (self.hook)(self.state, step);
        if flow.is_continue() {
            self.repairs.extend(match result {
                Some(checksums) => checksums.repair_if(self.state, step, is_bit_flip),
                None => self.store.repair_carried(self.state)?,
            });
        }
        Ok(flow)
    }
}

/// A loop that has taken its steps by the time it calls the guard.
pub(super) struct Finished<'g, 'a, T, S> {
    pub store: &'g Store<'a, T>,
    pub state: &'g S,
    /// Bounds on each array within those steps, if any are known.
    pub peaks: Option<Vec<f64>>,
}

impl<T: Real, S: Arrays<T>> Advance<T> for Finished<'_, '_, T, S> {
    fn advance<V: Visitor<T>>(&mut self, _: Range<u64>, visitors: &mut [V]) -> Result<(), Error> {
        show(&self.store.fields(self.state)?, visitors);
        Ok(())
    }

    fn get_known_peaks(&self) -> Option<Vec<f64>> {
        self.peaks.clone()
    }

    fn data(&self) -> Vec<ArrayView3<'_, T>> {
        self.store.data.views()
    }
}
