//! The way into the interposer, and the way past it to the real library.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::{Mutex, PoisonError};

use crate::c::{Comm, Int, ffi};
use crate::errors::describe_error;
use crate::job::Job;
use crate::signals;

/// Calls the next definition of a C function: that of the library which this one stands before.
macro_rules! next {
    ($symbol:expr, $library:ident::$name:ident($($argument:expr),*)) => {{
        static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let find = || $crate::entry::find(std::ffi::CStr::from_bytes_until_nul(concat!($symbol, "\0").as_bytes()).expect("a NUL")) as usize;
        let declared: unsafe extern "C" fn($(next!(@infer $argument)),*) -> _ = $library::$name;
        $crate::entry::typed_as(declared, *ADDRESS.get_or_init(find))($($argument),*)
    }};
    (@infer $argument:expr) => { _ };
}

/// Calls the real MPI.
macro_rules! real {
    ($name:ident($($argument:expr),*)) => { next!(concat!("P", stringify!($name)), ffi::$name($($argument),*)) };
}

/// Calls the real MPI with arguments that are known to be valid, and terminates the process on error.
macro_rules! require {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::errors::require_success(stringify!($name), real!($name($($argument),*)))
    };
}

/// Exports functions under their names and their profiling names.
macro_rules! export {
    ($($(#[$_doc:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {$(
        const _: () = {
            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C" fn plain($($argument: $type),*) -> $result {
                profiling($($argument),*)
            }

            #[unsafe(export_name = concat!("P", stringify!($name)))]
            unsafe extern "C" fn profiling($($argument: $type),*) -> $result $body
        };
    )*};
}

/// Exports calls whose bodies have the job to themselves, and may fail with `?`.
macro_rules! interpose {
    ($($(#[$_doc:meta])* fn $name:ident($job:ident: &mut Job, $($argument:ident: $type:ty),* $(,)?) $body:block)*) => {
        export!($(fn $name($($argument: $type),*) -> Int {
            let replicated = $crate::entry::call(stringify!($name), |$job: &mut Job| {
                $body;
                Ok(())
            });
            replicated.unwrap_or_else(|| real!($name($($argument),*)))
        })*);
    };
}

macro_rules! refuse {
    ($($name:ident)*) => {
        export!($(fn $name() -> ! { refuse(concat!(stringify!($name), " cannot be replicated")) })*);
    };
}

include!(concat!(env!("OUT_DIR"), "/refused.rs"));

/// An invalid call, by its error class or the real MPI's error code.
#[derive(Clone, Copy, Debug)]
pub struct Misuse(pub u32);

pub type Outcome<T = ()> = Result<T, Misuse>;

/// Between `MPI_Init` and `MPI_Finalize`.
pub static JOB: Mutex<Option<Job>> = Mutex::new(None);

thread_local! {
    /// Calls that the interposer and the real MPI make are not the program's, and go straight on.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

pub fn find(symbol: &CStr) -> *mut c_void {
    // SAFETY: a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_NEXT, symbol.as_ptr()) };
    assert!(!address.is_null(), "no later library has {symbol:?}");
    address
}

/// The function at `address`, which has the type of the one that was declared.
pub unsafe fn typed_as<F>(_declared: F, address: usize) -> F {
    std::mem::transmute_copy(&address)
}

/// Whether this thread is within an MPI call, for the library that shadows the program's files.
#[unsafe(no_mangle)]
pub extern "C" fn stencilguard_inside_mpi() -> bool {
    IS_INSIDE.get()
}

/// Does `work` as the interposer's own.
pub fn inside<R>(work: impl FnOnce() -> R) -> R {
    let was_inside = IS_INSIDE.replace(true);
    let result = work();
    IS_INSIDE.set(was_inside);
    result
}

/// Does `work` on the job, unless there is none or the caller is not the program.
pub fn with_job<R>(work: impl FnOnce(&mut Job) -> R) -> Option<R> {
    if IS_INSIDE.get() {
        return None;
    }
    inside(|| JOB.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work))
}

/// Runs `work` as one MPI call of the program, like [`with_job`], and then the signal handlers that the
/// replicas have scheduled for the end of this call.
pub unsafe fn run_call<R>(work: impl FnOnce(&mut Job) -> R) -> Option<R> {
    let (result, due_counts) =
        with_job(|job| (work(job), job.node.end_call(signals::get_caught_counts())))?;
    if let Some(counts) = due_counts {
        signals::deliver_signals(counts);
    }
    Some(result)
}

/// Runs an MPI call that may fail. Returns its code, after the program's error handler has run.
pub unsafe fn call(name: &str, work: impl FnOnce(&mut Job) -> Outcome) -> Option<Int> {
    let outcome = run_call(|job| {
        job.concerned = ffi::RSMPI_COMM_WORLD;
        let outcome = work(job);
        job.deliver_freed_receives();
        outcome.map_err(|Misuse(code)| {
            if has_fatal_error_handler(job.concerned) {
                let text = describe_error(code as Int);
                job.abort(1, &format!("{name} on rank {}: {text}", job.node.rank()));
            }
            (job.concerned, code as Int)
        })
    })?;
    Some(outcome.err().map_or(0, |(comm, code)| {
        require!(MPI_Comm_call_errhandler(comm, code));
        code
    }))
}

unsafe fn has_fatal_error_handler(comm: Comm) -> bool {
    let mut handler = ffi::RSMPI_ERRORS_RETURN;
    require!(MPI_Comm_get_errhandler(comm, &mut handler));
    let is_fatal = handler == ffi::RSMPI_ERRORS_ARE_FATAL;
    require!(MPI_Errhandler_free(&mut handler));
    is_fatal
}

/// Stops the job, as bad input.
pub fn refuse(message: &str) -> ! {
    with_job(|job| job.abort(2, message));
    if redundancy::is_first_process() {
        eprintln!("error: {message}");
    }
    std::process::exit(2)
}
