//! Two calls, for a loop that cannot be steered.

use bindings::Verdict;

use crate::arguments::{arrays, output, sg_array, steps};
use crate::handle::{attempt, sg_guard, sg_status};

/// The result of a check.
#[repr(C)]
pub enum sg_verdict {
    /// It has passed, and the next window is armed.
    SG_VERDICT_CLEAN,
    /// Only a replay can tell whether there is a fault: call `sg_restore`, and repeat the steps.
    /// Otherwise `sg_finish` fails, unless the guard's own recomputation agrees with the state.
    SG_VERDICT_SUSPECT,
    /// Call `sg_restore` and repeat the steps, or stop.
    SG_VERDICT_CORRUPT,
}

/// Trusts `state` as it is after `step` steps, and saves it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_arm(
    guard: *mut sg_guard,
    step: i64,
    state: *const sg_array,
    count: usize,
) -> sg_status {
    // SAFETY: the header's contract.
    unsafe { attempt(guard, |guard| guard.arm(steps("step", step)?, arrays(state, count))) }
}

/// Judges `state` as it is after `step` steps, at most a lookahead after the last check. On an
/// error the verdict is `SG_VERDICT_CORRUPT`.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn sg_check(
    guard: *mut sg_guard,
    step: i64,
    state: *const sg_array,
    count: usize,
    verdict: *mut sg_verdict,
) -> sg_status {
    // SAFETY: the header's contract.
    unsafe {
        let verdict =
            output("verdict", verdict).map(|out| out.write(sg_verdict::SG_VERDICT_CORRUPT));
        attempt(guard, |guard| {
            let verdict = verdict?;
            *verdict = match guard.check(steps("step", step)?, arrays(state, count)?)? {
                Verdict::Clean => sg_verdict::SG_VERDICT_CLEAN,
                Verdict::Suspect(_) => sg_verdict::SG_VERDICT_SUSPECT,
                Verdict::Corrupt(_) => sg_verdict::SG_VERDICT_CORRUPT,
            };
            Ok(())
        })
    }
}

/// Puts the last trusted state back into `state`, and sets `step` to the one to resume from.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn sg_restore(
    guard: *mut sg_guard,
    state: *const sg_array,
    count: usize,
    step: *mut i64,
) -> sg_status {
    // SAFETY: the header's contract.
    unsafe {
        attempt(guard, |guard| {
            output("step", step)?.write(guard.restore(arrays(state, count)?)?.cast_signed());
            Ok(())
        })
    }
}
