//! The global allocator, which exits with code 2 and a message when an allocation fails.
//!
//! Commands estimate their memory before they start, but no estimate covers every allocation, and
//! Rust's default response to a failed one is to abort.

#![expect(unsafe_code, reason = "`GlobalAlloc` and `mallopt` have no safe interface")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Stdout, Write};
use std::sync::{Mutex, OnceLock};

use crate::summary::print_diagnostic;

#[global_allocator]
static ALLOCATOR: ExitOnFailure = ExitOnFailure;

/// Where the JSON object goes. It is set in advance, because the first call of `io::stdout` allocates.
static JSON_OUTPUT: OnceLock<Stdout> = OnceLock::new();

/// Makes a failed allocation also print a JSON object with the key `error`.
pub fn enable_json_error() {
    JSON_OUTPUT.get_or_init(io::stdout);
}

/// Limits glibc's arenas to an eighth of `RLIMIT_AS`. Call it before any thread starts.
///
/// Each thread otherwise gets an arena that reserves 64 MiB of address space, so that a few threads
/// can exhaust the limit before the first grid is allocated.
pub fn limit_malloc_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const ARENA_BYTES: libc::rlim_t = 64 << 20;
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: `limit` is valid for writes.
        let has_limit = unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) } == 0
            && limit.rlim_cur != libc::RLIM_INFINITY;
        if has_limit && let Ok(arena_count) = (limit.rlim_cur / 8 / ARENA_BYTES).max(1).try_into() {
            // SAFETY: it only sets a tuning parameter. On failure the default stays in effect.
            unsafe { libc::mallopt(libc::M_ARENA_MAX, arena_count) };
        }
    }
}

struct ExitOnFailure;

// SAFETY: every method passes its arguments on to `System` and returns its result, and none unwinds.
unsafe impl GlobalAlloc for ExitOnFailure {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        exit_if_null(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        exit_if_null(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller upholds the same contract, and `System` allocated `pointer`.
        exit_if_null(unsafe { System.realloc(pointer, layout, new_size) }, new_size)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the same contract, and `System` allocated `pointer`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[inline]
fn exit_if_null(pointer: *mut u8, byte_count: usize) -> *mut u8 {
    if pointer.is_null() { exit_out_of_memory(byte_count) } else { pointer }
}

/// Must not allocate.
#[cold]
fn exit_out_of_memory(byte_count: usize) -> ! {
    // Other threads that fail meanwhile wait here, so the message is printed once.
    static EXIT_LOCK: Mutex<()> = Mutex::new(());
    let _exit_guard = EXIT_LOCK.lock();
    let message = format_args!("out of memory: the command needs at least {byte_count} bytes more");
    print_diagnostic(format_args!(
        "error: {message}\nhelp: raise the memory limit (ulimit -v, ulimit -d), or use a smaller \
         problem or fewer --threads"
    ));
    if let Some(mut stdout) = JSON_OUTPUT.get() {
        // The exit code reports the failure whether or not this is written.
        let _ = writeln!(stdout, r#"{{"error":"{message}"}}"#);
    }
    std::process::exit(2)
}
