//! The one place where the generic guard is compiled, for `f32` and for `f64`.

use std::ops::Range;

use fpdetect::{Arrays, Error, Guard, StateChecksums};
use ndarray::{ArrayViewD, ArrayViewMutD};
use recovery::{Detection, Report, Verdict};
use stencils::{Precision, Real, Stencil};

use crate::array::State;
use crate::worker::Caller;
use crate::{Array, Promise, Setup, Turn};

/// `fpdetect::Guard` of either type.
pub(crate) trait Typed: Send {
    fn promise(&self) -> Promise;
    fn validate_state(&self, state: &State) -> Result<(), Error>;
    fn run(&mut self, state: Lent<'_>, steps: Range<u64>) -> Result<Report, Error>;
    fn self_check(&mut self, state: Lent<'_>, steps: Range<u64>) -> Result<(), Error>;
    fn expect_state(&mut self, checksums: StateChecksums);
    fn arm(
        &mut self,
        step: u64,
        state: State,
        checksums: Option<StateChecksums>,
    ) -> Result<(), Error>;
    fn check(&mut self, step: u64, state: &State) -> Result<Verdict, Error>;
    fn restore(&mut self, state: State) -> Result<u64, Error>;
    fn set_source(&mut self, array: &Array) -> Result<(), Error>;
    fn finish(&mut self) -> Result<(), Error>;
    fn take_repairs(&mut self) -> Vec<Detection>;
}

/// The checksums that were taken on the caller's thread, as soon as it passed the arrays.
#[derive(Clone, Default)]
pub(crate) struct EarlyChecksums {
    pub state: StateChecksums,
    pub data: StateChecksums,
}

/// Plans a guard for the first `field` of `state`, and repairs a change since the `checksums`.
pub(crate) fn build(
    setup: &Setup,
    field: &Array,
    state: State,
    checksums: &EarlyChecksums,
    caller: &Caller,
) -> Result<Box<dyn Typed>, crate::Error> {
    match field.precision() {
        Precision::F32 => build_in::<f32>(setup, field, state, checksums, caller),
        Precision::F64 => build_in::<f64>(setup, field, state, checksums, caller),
    }
}

fn build_in<T: Real>(
    setup: &Setup,
    field: &Array,
    mut state: State,
    checksums: &EarlyChecksums,
    caller: &Caller,
) -> Result<Box<dyn Typed>, crate::Error> {
    let share = |outcome| if setup.placement.is_some() { caller.share(outcome) } else { outcome };
    let mut guard = setup.builder::<T>(field, caller)?.build();
    let repair = |array: &Array| checksums.data.repair_data(array.name(), &array.to_data::<T>());
    let report =
        Report { detections: setup.data.iter().filter_map(repair).collect(), ..Report::default() };
    let is_intact = report.detections.is_empty();
    if share(is_intact.ok_or_else(|| crate::Error::failed("the data have changed"))).is_err() {
        share(
            report.unrepaired().is_none().ok_or_else(|| Error::Unrepaired(report.clone()).into()),
        )?;
        guard = setup.builder::<T>(field, caller)?.build();
    }
    let mut guard = guard?;
    let repairs = report.detections.into_iter().chain(checksums.state.repair::<T>(&mut state, 0));
    repairs.for_each(|found| guard.record_repair(found));
    Ok(Box::new(guard))
}

pub(crate) fn check_kernel(
    precision: Precision,
    stencil: &Stencil,
    initial: &State,
    steps: u64,
    caller: &Caller,
) -> Result<f64, Error> {
    let kernel = |state: &mut State, steps| _ = caller.ask(Turn::Advance(steps), state);
    match precision {
        Precision::F32 => fpdetect::check_kernel::<f32, _>(stencil, initial, steps, kernel),
        Precision::F64 => fpdetect::check_kernel::<f64, _>(stencil, initial, steps, kernel),
    }
}

/// The state as the caller last passed it.
pub(crate) struct Lent<'a> {
    pub state: State,
    pub caller: &'a Caller,
}

impl<T: Real> Arrays<T> for Lent<'_> {
    fn arrays(&self) -> Vec<(&str, ArrayViewD<'_, T>)> {
        self.state.arrays()
    }
}

impl<T: Real> fpdetect::State<T> for Lent<'_> {
    fn arrays_mut(&mut self) -> Vec<(&str, ArrayViewMutD<'_, T>)> {
        self.state.arrays_mut()
    }

    fn rewind(&mut self, step: u64) {
        _ = self.caller.ask(Turn::Rewind(step), &mut self.state);
    }
}

impl<T: Real> Typed for Guard<'static, T> {
    fn promise(&self) -> Promise {
        let (guarantee, lookahead) = (self.guarantee(), self.lookahead());
        Promise { guarantee, lookahead }
    }

    fn validate_state(&self, state: &State) -> Result<(), Error> {
        Guard::validate_state(self, state)
    }

    fn run(&mut self, mut lent: Lent<'_>, steps: Range<u64>) -> Result<Report, Error> {
        let advance =
            |lent: &mut Lent<'_>, steps| lent.caller.ask(Turn::Advance(steps), &mut lent.state);
        let verified =
            |lent: &mut Lent<'_>, step| lent.caller.ask(Turn::Verified(step), &mut lent.state);
        self.try_run_mut(&mut lent, steps, advance, verified)
    }

    fn self_check(&mut self, mut lent: Lent<'_>, steps: Range<u64>) -> Result<(), Error> {
        self.try_self_check(&mut lent, steps, |lent, steps| {
            lent.caller.ask(Turn::Advance(steps), &mut lent.state)
        })
    }

    fn expect_state(&mut self, checksums: StateChecksums) {
        Guard::expect_state(self, checksums);
    }

    fn arm(
        &mut self,
        step: u64,
        mut state: State,
        checksums: Option<StateChecksums>,
    ) -> Result<(), Error> {
        match checksums {
            Some(checksums) => self.arm_with_checksums(step, &mut state, &checksums),
            None => Guard::arm(self, step, &state),
        }
    }

    fn check(&mut self, step: u64, state: &State) -> Result<Verdict, Error> {
        Guard::check(self, step, state)
    }

    fn restore(&mut self, mut state: State) -> Result<u64, Error> {
        Guard::restore(self, &mut state)
    }

    fn set_source(&mut self, array: &Array) -> Result<(), Error> {
        self.set_source_array(array.name(), array.to_data())
    }

    fn finish(&mut self) -> Result<(), Error> {
        Guard::finish(self)
    }

    fn take_repairs(&mut self) -> Vec<Detection> {
        Guard::take_repairs(self)
    }
}
