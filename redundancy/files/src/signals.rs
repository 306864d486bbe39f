//! A signal handler is the program's own code, whatever it has interrupted.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

/// Reasons of the unwinder, from the Itanium C++ ABI.
const GO_ON: c_int = 0;
const STOP: c_int = 4;

// From libgcc, which the standard library links.
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_int) -> c_int,
        state: *mut c_int,
    ) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: *mut c_int) -> usize;
}

/// Whether a signal has interrupted any frame of this thread's stack.
pub fn is_in_handler() -> bool {
    unsafe extern "C" fn visit(frame: *mut c_void, is_interrupted: *mut c_int) -> c_int {
        _Unwind_GetIPInfo(frame, is_interrupted);
        if *is_interrupted == 0 { GO_ON } else { STOP }
    }
    let mut is_interrupted = 0;
    // SAFETY: the unwinder only reads the stack, and hands our pointer to `visit`.
    unsafe { _Unwind_Backtrace(visit, &mut is_interrupted) };
    is_interrupted != 0
}

/// Has handlers wait until `work` is done.
pub fn deferred<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: zeros are a valid set, and the mask is this thread's own.
    unsafe {
        let (mut all, mut before) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}
