//! Return codes of the calls that the interposer makes into the real MPI.
//!
//! The program's arguments are validated with [`capture_error`] before any message is sent, so that
//! every rank of a collective returns the error. All other calls go through `require!`.

use std::ffi::CStr;

use crate::c::*;
use crate::entry::{Misuse, Outcome};

/// Makes a `call` of the real MPI and returns its error code, without running an error handler.
///
/// The real MPI would pick the handler of `MPI_COMM_WORLD` or `MPI_COMM_SELF`, but the error belongs to
/// the communicator of the program's call.
pub unsafe fn capture_error(call: impl FnOnce() -> Int) -> Outcome {
    let handlers = [ffi::RSMPI_COMM_WORLD, ffi::RSMPI_COMM_SELF].map(|comm| {
        let mut handler = ffi::RSMPI_ERRORS_RETURN;
        require!(MPI_Comm_get_errhandler(comm, &mut handler));
        require!(MPI_Comm_set_errhandler(comm, ffi::RSMPI_ERRORS_RETURN));
        (comm, handler)
    });
    let code = call();
    for (comm, mut handler) in handlers {
        require!(MPI_Comm_set_errhandler(comm, handler));
        require!(MPI_Errhandler_free(&mut handler));
    }
    if code == 0 { Ok(()) } else { Err(Misuse(code as u32)) }
}

/// Terminates the process unless `code`, returned by the MPI `function`, is `MPI_SUCCESS`.
pub fn require_success(function: &str, code: Int) {
    if code != 0 {
        terminate(&format!("{function} failed in the interposer: {}", describe_error(code)));
    }
}

/// Ends this replica with exit code 1. The launcher continues with its siblings, if they do not fail too.
pub fn terminate(message: &str) -> ! {
    eprintln!("error: {message}");
    // SAFETY: it skips the program's exit handlers, which could call MPI while the job is locked.
    unsafe { libc::_exit(1) }
}

/// Returns the real MPI's text for an error `code`.
pub fn describe_error(code: Int) -> String {
    let (mut text, mut length) = ([0; ffi::MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: `text` has the size that the standard requires, and MPI terminates it with NUL.
    unsafe {
        match ffi::MPI_Error_string(code, text.as_mut_ptr(), &mut length) {
            0 => CStr::from_ptr(text.as_ptr()).to_string_lossy().into(),
            _ => format!("error code {code}"),
        }
    }
}
