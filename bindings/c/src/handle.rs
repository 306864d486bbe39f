//! The handle, and the one way in which a call fails.

use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bindings::{Error, Guard, Kind};

/// How a call went. The first four are also the exit codes of the command line.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum sg_status {
    /// All is well, repaired faults included.
    SG_OK = 0,
    /// Another failure, such as an unstable scheme.
    SG_FAILED = 1,
    /// An argument is wrong, or a call came out of order.
    SG_BAD_INPUT = 2,
    /// A fault was detected and not repaired.
    SG_CORRUPT = 3,
    /// The loop does not compute the update.
    SG_WRONG_KERNEL = 4,
}

/// A guard. One thread at a time may use it.
pub struct sg_guard {
    /// `None` if it could not be made.
    pub(crate) guard: Option<Guard>,
    /// The first error.
    failure: Option<(sg_status, CString)>,
    /// The last text that was handed out.
    text: CString,
}

impl sg_guard {
    pub(crate) fn create(make: impl FnOnce() -> Result<Guard, Error>) -> *mut Self {
        let mut handle = Self { guard: None, failure: None, text: CString::default() };
        handle.guard = handle.note(caught(make));
        Box::into_raw(Box::new(handle))
    }

    pub(crate) fn lend(&mut self, text: impl Display) -> *const c_char {
        self.text = c_string(text);
        self.text.as_ptr()
    }

    fn note<R>(&mut self, outcome: Result<R, Error>) -> Option<R> {
        let note = |Error { kind, message }| {
            let status = match kind {
                Kind::BadInput => sg_status::SG_BAD_INPUT,
                Kind::WrongKernel => sg_status::SG_WRONG_KERNEL,
                Kind::Corrupt => sg_status::SG_CORRUPT,
                Kind::Failed => sg_status::SG_FAILED,
            };
            self.failure = Some((status, c_string(message)));
        };
        outcome.map_err(note).ok()
    }
}

/// Makes `call` unless the guard has failed, and returns the guard's status.
///
/// # Safety
/// `guard` is null or a live handle.
pub unsafe fn attempt(
    guard: *mut sg_guard,
    call: impl FnOnce(&mut Guard) -> Result<(), Error>,
) -> sg_status {
    // SAFETY: the caller's.
    let Some(handle) = (unsafe { guard.as_mut() }) else { return sg_status::SG_BAD_INPUT };
    if let (Some(guard), None) = (&mut handle.guard, &handle.failure) {
        let outcome = caught(|| call(guard));
        handle.note(outcome);
    }
    handle.failure.as_ref().map_or(sg_status::SG_OK, |(status, _)| *status)
}

fn caught<R>(call: impl FnOnce() -> Result<R, Error>) -> Result<R, Error> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| Err(Error::panicked(&*payload)))
}

fn c_string(text: impl Display) -> CString {
    CString::new(text.to_string().replace('\0', " ")).unwrap_or_default()
}

/// The message of the guard's error, or "" if it has none. It lives as long as the guard.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_message(guard: *const sg_guard) -> *const c_char {
    // SAFETY: the header's contract.
    match unsafe { guard.as_ref() } {
        None => c"`guard` is a null pointer".as_ptr(),
        Some(handle) => handle.failure.as_ref().map_or(c"".as_ptr(), |(_, text)| text.as_ptr()),
    }
}

/// Frees the guard, which may be null. It touches none of the caller's arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_destroy(guard: *mut sg_guard) {
    if !guard.is_null() {
        // SAFETY: it came from `sg_guard::create`, and by the header's contract is not used again.
        let handle = unsafe { Box::from_raw(guard) };
        drop(catch_unwind(AssertUnwindSafe(|| drop(handle))));
    }
}
