//! Tells a loop that is not the stencil from a soft error.

use std::ops::{ControlFlow, Range};

use ndarray::ArrayView3;
use recovery::Seal;
use stencils::{Boundary, Real, Shape};

use super::Guard;
use super::loops::unbroken;
use super::test_data::fill_with_noise;
use crate::kernel_check::Reference;
use crate::reading::peaks;
use crate::{Arrays, Error, Mismatch, Plan, State};

/// The steps that the loop takes on test data before any are compared. In them it brings ghost cells
/// and other derived values into agreement with the data. Two steps rewrite both time levels.
const WARM_UP_STEPS: u64 = 2;

impl<T: Real> Guard<'_, T> {
    /// Compares the first few of `steps` with the stencil on every cell, and leaves `state` as it
    /// was. [`run`](Self::run) does this by itself. Do it before the first [`arm`](Self::arm).
    ///
    /// The steps are taken from `state`, and again from pseudo-random values that the guard writes
    /// into its arrays. During the second comparison the guard holds a second copy of the state.
    ///
    /// On a [part](super::Builder::part), cells within four steps' reach of a cut are left out.
    ///
    /// # Errors
    /// [`Error::WrongKernel`], if the loop differs from the stencil twice in a row, and
    /// [`Error::SavedStateLost`] if the steps cannot be taken back.
    pub fn self_check<S: State<T>>(
        &mut self,
        state: &mut S,
        steps: Range<u64>,
        advance: impl FnMut(&mut S, Range<u64>),
    ) -> Result<(), Error> {
        self.try_self_check(state, steps, unbroken(advance))
    }

    /// Like [`self_check`](Self::self_check), for a loop that can break off as in
    /// [`try_run`](Self::try_run).
    ///
    /// # Errors
    /// Also [`Error::Interrupted`].
    pub fn try_self_check<S: State<T>>(
        &mut self,
        state: &mut S,
        steps: Range<u64>,
        advance: impl FnMut(&mut S, Range<u64>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        self.compare_first_steps(state, steps, advance)?
    }

    /// Runs the self-check. The inner result is its verdict, which is an error on all ranks or on none.
    pub(super) fn compare_first_steps<S: State<T>>(
        &mut self,
        state: &mut S,
        steps: Range<u64>,
        advance: impl FnMut(&mut S, Range<u64>) -> ControlFlow<()>,
    ) -> Result<Result<(), Error>, Error> {
        self.detector.disarm();
        let saved = self.store.save(steps.start, &*state).and_then(|()| {
            Error::require_finite(
                self.plan().stencil.state_names(),
                measure_peaks(self.plan(), &self.store.saved()),
            )
        });
        self.store.share(saved)?;
        let seals = self.store.seal();
        let mut trial = Trial { guard: self, state, advance, seals, peaks: Vec::new() };
        let mut verdict = trial.run_comparisons(&steps)?;
        // A change in the data makes a correct loop differ too.
        if verdict.is_err() && trial.guard.repair_data(&steps)? {
            verdict = trial.run_comparisons(&steps)?;
        }
        self.loop_is_proven = verdict.is_ok();
        Ok(verdict)
    }

    /// A loop that has never passed, and errs over more cells than one fault can reach, is wrong.
    pub(super) fn rule_out_wrong_kernel(
        &self,
        window: Range<u64>,
        state: &impl Arrays<T>,
    ) -> Result<(), Error> {
        if self.loop_is_proven {
            return Ok(());
        }
        let fields = &self.plan().stencil.fields;
        let is_too_wide = |(cells, &axis): (&Range<usize>, &usize)| {
            let spread: usize = fields.iter().flat_map(|field| field.reach[axis]).sum();
            let wraps = fields.iter().any(|field| field.boundaries[axis].has(Boundary::Periodic));
            !wraps && cells.len() > spread * (window.end - window.start) as usize + 1
        };
        let is_beyond_one_fault = |Mismatch { region, .. }: &Mismatch| {
            region.iter().zip(Shape::positions(region.len())).any(is_too_wide)
        };
        self.blame_loop(
            self.compare(window.clone(), &self.store.saved(), state)?.filter(is_beyond_one_fault),
        )
    }

    /// Fails if any rank has found a mismatch.
    fn blame_loop(&self, mismatch: Option<Mismatch>) -> Result<(), Error> {
        let order = self.detector.order;
        self.store.share(mismatch.map_or(Ok(()), |found| {
            let (cell, region) = (order.turn(found.cell), order.turn(found.region));
            Err(Error::WrongKernel(Box::new(Mismatch { cell, region, ..found })))
        }))
    }

    /// The first difference between `state` and what `steps` make of the fields in `start`.
    fn compare(
        &self,
        steps: Range<u64>,
        start: &[ArrayView3<'_, T>],
        state: &impl Arrays<T>,
    ) -> Result<Option<Mismatch>, Error> {
        let Plan { stencil, shape, request, part, .. } = self.plan();
        let start: Vec<_> = start.iter().map(|array| array.view()).collect();
        let data = self.store.data.views();
        let found = self.store.fields(state)?;
        let Some(part) = part else {
            let reference = Reference::new(stencil, *shape, &start, &data, request.arithmetic);
            return Ok(reference.compare(steps, &found));
        };
        let (stencil, exact) = part.isolate(stencil, steps.end - steps.start);
        let data: Vec<_> = data.into_iter().map(|array| part.own(array)).collect();
        let reference = Reference::new(&stencil, part.shape, &start, &data, request.arithmetic);
        Ok(reference.within(exact).compare(steps, &found).map(|mut found| {
            for (axis, offset) in shape.project(&part.offset).into_iter().enumerate() {
                found.cell[axis] += offset;
                let Range { start, end } = found.region[axis];
                found.region[axis] = start + offset..end + offset;
            }
            found
        }))
    }
}

/// A self-check in progress. The guard has saved the user's state.
struct Trial<'g, 'a, T, S, A> {
    guard: &'g mut Guard<'a, T>,
    state: &'g mut S,
    advance: A,
    /// The checksums of the saved state.
    seals: Vec<Seal>,
    /// The largest magnitude in each array after the first steps from the user's state.
    peaks: Vec<f64>,
}

impl<T: Real, S: State<T>, A: FnMut(&mut S, Range<u64>) -> ControlFlow<()>> Trial<'_, '_, T, S, A> {
    /// Makes both comparisons within the `steps` of the run, and returns the verdict.
    fn run_comparisons(&mut self, steps: &Range<u64>) -> Result<Result<(), Error>, Error> {
        let steps = steps.start..steps.end.min(steps.start + Reference::<T>::STREAMED_STEPS);
        let verdict = self.require_match(steps.clone(), Self::compare_on_user_state)?;
        if verdict.is_err()
            || !self.guard.uses_test_data
            || steps.end <= steps.start + WARM_UP_STEPS
        {
            return Ok(verdict);
        }
        self.require_match(steps, Self::compare_on_test_data)
    }

    /// The verdict is an error if `compare` finds a mismatch in `steps` twice in a row. The user's
    /// state is restored after each call.
    fn require_match(
        &mut self,
        steps: Range<u64>,
        compare: impl Fn(&mut Self, Range<u64>) -> Result<Option<Mismatch>, Error>,
    ) -> Result<Result<(), Error>, Error> {
        let is_odd = steps.end.saturating_sub(steps.start) % 2 == 1;
        let mut attempt = || {
            let mismatch = compare(self, steps.clone())?;
            let is_whole = self.guard.store.take_back(&self.seals, self.state)?;
            if self.guard.store.on_all_ranks(is_whole) {
                Ok(self.guard.blame_loop(mismatch))
            } else {
                Err(Error::SavedStateLost { step: steps.start })
            }
        };
        let first = attempt()?;
        // One mismatch may be a soft error. And an odd number of steps would leave a loop that
        // swaps two buffers in the other one.
        Ok(if first.is_err() || is_odd { first.or(attempt()?) } else { first })
    }

    fn compare_on_user_state(&mut self, steps: Range<u64>) -> Result<Option<Mismatch>, Error> {
        self.advance_state(steps.clone())?;
        let Guard { store, .. } = &*self.guard;
        self.peaks = measure_peaks(self.guard.plan(), &store.fields(&*self.state)?);
        self.guard.compare(steps, &store.saved(), &*self.state)
    }

    /// The steps are consecutive, since a loop may count them in a `roll_back` array.
    fn compare_on_test_data(&mut self, steps: Range<u64>) -> Result<Option<Mismatch>, Error> {
        let compared = steps.start + WARM_UP_STEPS..steps.end;
        let Guard { store, .. } = &*self.guard;
        let arrays = store.get_fields_mut(self.state)?;
        fill_with_noise(self.guard.plan(), &store.data.views(), arrays, &self.peaks);
        self.advance_state(steps.start..compared.start)?;
        let fields = self.guard.store.fields(&*self.state)?;
        let test_data: Vec<_> = fields.iter().map(|field| field.to_owned()).collect();
        self.advance_state(compared.clone())?;
        let test_data: Vec<_> = test_data.iter().map(|field| field.view()).collect();
        let mismatch = self.guard.compare(compared, &test_data, &*self.state)?;
        Ok(mismatch.map(|found| Mismatch { is_on_test_data: true, ..found }))
    }

    /// Takes the state through `steps`, and restores the user's state if the loop breaks off.
    fn advance_state(&mut self, steps: Range<u64>) -> Result<(), Error> {
        match (self.advance)(self.state, steps) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(self.guard.store.break_off(&self.seals, self.state)),
        }
    }
}

/// The largest magnitude in each of this rank's `fields`.
fn measure_peaks<T: Real>(plan: &Plan<T>, fields: &[ArrayView3<'_, T>]) -> Vec<f64> {
    peaks(plan.part.as_ref().map_or(plan.shape, |part| part.shape), fields)
}
