//! What a guard promises, and what it has found.

use std::ffi::{c_char, c_int};

use bindings::Promise;

use crate::arguments::{arrays, output, sg_array};
use crate::handle::{attempt, sg_guard, sg_status};

/// What a guard promises: one value that changes by more than 2^-bits of its field's scale, at a
/// covered cell and step, is caught or fades below that size.
#[repr(C)]
pub struct sg_guarantee {
    /// The guaranteed bits. Below 10 they do not vouch for a result by themselves.
    pub bits: c_int,
    /// The share of cells and steps that is covered.
    pub coverage: f64,
    /// The most steps between two checks.
    pub lookahead: i64,
}

/// What the last run has found.
#[repr(C)]
#[derive(Default)]
pub struct sg_report {
    /// The step of the last state that passed.
    pub steps: i64,
    /// The windows that passed.
    pub windows: i64,
    /// The faults.
    pub detections: i64,
    /// How often a window was run again because of one.
    pub rollbacks: i64,
    /// How often a window was run again only to settle a suspicion.
    pub replays: i64,
}

/// Plans for a state of this shape, type and order, unless the guard has, and sets `guarantee`.
/// `sg_next` and `sg_arm` plan by themselves.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_plan(
    guard: *mut sg_guard,
    state: *const sg_array,
    count: usize,
    guarantee: *mut sg_guarantee,
) -> sg_status {
    // SAFETY: the header's contract.
    unsafe {
        attempt(guard, |guard| {
            let out = output("guarantee", guarantee)?;
            let Promise { guarantee, lookahead } = guard.plan(arrays(state, count))?;
            let (bits, coverage) = (guarantee.bits, guarantee.coverage);
            out.write(sg_guarantee { bits, coverage, lookahead: lookahead.cast_signed() });
            Ok(())
        })
    }
}

/// The counts of the last run, also after an error. They are zero for a null guard.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_get_report(guard: *const sg_guard) -> sg_report {
    // SAFETY: the header's contract.
    let guard = unsafe { guard.as_ref() }.and_then(|handle| handle.guard.as_ref());
    guard.map(|guard| &guard.findings().report).map_or_else(sg_report::default, |report| {
        sg_report {
            steps: report.steps.cast_signed(),
            windows: report.windows.cast_signed(),
            detections: report.detections.len() as i64,
            rollbacks: report.rollbacks.cast_signed(),
            replays: report.replays.cast_signed(),
        }
    })
}

/// The guarantee in words, a line for each detection of the last run or check, and one with the
/// sensitivity of a tripwire that has widened. The text lasts until the next call of this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_summary(guard: *mut sg_guard) -> *const c_char {
    // SAFETY: the header's contract.
    let Some(handle) = (unsafe { guard.as_mut() }) else { return c"".as_ptr() };
    let summary = handle.guard.as_ref().map(bindings::Guard::summary);
    handle.lend(summary.unwrap_or_default())
}
