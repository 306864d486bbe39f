//! Attributes the threads that the real MPI starts to the MPI, and not to the program.
//!
//! Such a thread, like PMIx's progress thread, writes files of the runtime outside any MPI call. They
//! are shared between processes, so they must be neither shadowed nor compared.

use std::cell::Cell;

use libc::{pthread_attr_t, pthread_t};

use crate::c::*;
use crate::entry::inside;

/// `pthread_exit` and `pthread_cancel` unwind through a start routine.
type StartRoutine = unsafe extern "C-unwind" fn(Out) -> Out;

thread_local! {
    /// Whether the threads that this one creates belong to the MPI. It is not set during other MPI calls
    /// than `MPI_Init`, since they run the program's callbacks, which may start its thread pool.
    static CREATES_RUNTIME_THREADS: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` as part of the MPI runtime, together with every thread that it starts.
pub fn run_as_runtime<R>(work: impl FnOnce() -> R) -> R {
    CREATES_RUNTIME_THREADS.set(true);
    let result = inside(work);
    CREATES_RUNTIME_THREADS.set(false);
    result
}

unsafe extern "C-unwind" fn start_runtime_thread(boxed_start: Out) -> Out {
    let (routine, argument) = *Box::from_raw(boxed_start.cast::<(StartRoutine, Out)>());
    run_as_runtime(|| routine(argument))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: StartRoutine,
    argument: Out,
) -> Int {
    let create_thread = |routine: StartRoutine, argument: Out| {
        next!("pthread_create", self::pthread_create(thread, attributes, routine, argument))
    };
    if !CREATES_RUNTIME_THREADS.get() {
        return create_thread(routine, argument);
    }
    let boxed_start = Box::into_raw(Box::new((routine, argument)));
    let code = create_thread(start_runtime_thread, boxed_start.cast());
    if code != 0 {
        drop(Box::from_raw(boxed_start));
    }
    code
}
