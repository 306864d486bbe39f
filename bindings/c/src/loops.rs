//! A loop that the guard steers.

use bindings::{Error, Guard, Task, Turn};

use crate::arguments::{arrays, output, sg_array, steps};
use crate::handle::{attempt, sg_guard, sg_status};

/// The steps that the loop is to take next: from `start` up to, but without, `end`.
///
/// They may be none. Then `end` is the step of the state that the arrays hold, or are about to get
/// back, so a loop that picks its buffers by the step can pass `u[window.end % 2]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct sg_window {
    /// The first step, counted from 0.
    pub start: i64,
    /// The one after the last.
    pub end: i64,
    /// Whether the state after `end` steps has just passed. That is said once for each window, and
    /// with no steps to take. It is the place for output, and to leave the loop early.
    pub verified: bool,
}

/// Begins a run through the steps from `start` up to, but without, `end`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_start(guard: *mut sg_guard, start: i64, end: i64) -> sg_status {
    let task = || Ok::<_, Error>(Task::Run(steps("start", start)?..steps("end", end)?));
    // SAFETY: the header's contract.
    unsafe { attempt(guard, |guard| guard.start(task()?)) }
}

/// Checks the `count` arrays of `state` as the last window has left them, rolls them back if need
/// be, and sets `window`. Returns false at the end of the run, or on an error.
///
/// The same steps may come again, so the loop must have no effect outside the state. The arrays are
/// used only during this call, and may be other buffers each time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_next(
    guard: *mut sg_guard,
    state: *const sg_array,
    count: usize,
    window: *mut sg_window,
) -> bool {
    let mut goes_on = false;
    // SAFETY: the header's contract.
    unsafe {
        attempt(guard, |guard| {
            let window = output("window", window)?;
            let Some(turn) = guard.next(arrays(state, count))? else { return Ok(()) };
            let [start, end] = match turn {
                Turn::Advance(ref steps) => [steps.start, steps.end],
                Turn::Rewind(step) | Turn::Verified(step) => [step; 2],
            }
            .map(u64::cast_signed);
            window.write(sg_window { start, end, verified: matches!(turn, Turn::Verified(_)) });
            goes_on = true;
            Ok(())
        });
    }
    goes_on
}

/// Ends the run, and returns `SG_OK` only if the state can be trusted as far as the guarantee goes.
/// After `SG_CORRUPT` it is the last one that passed, unless the message says that that is
/// corrupt too, or that a corrupt or suspect state was not rolled back: by an observer, or after
/// `sg_check`.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn sg_finish(guard: *mut sg_guard) -> sg_status {
    // SAFETY: the header's contract.
    unsafe { attempt(guard, Guard::finish) }
}
