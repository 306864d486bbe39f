//! Stands before the C library's calls that open, close, sync, rename and remove files, and takes them to
//! the supervisor of `stencilguard mpirun`, which makes each change once for all replicas of a rank.
//!
//! ```sh
//! stencilguard mpirun -n 8 --replicas 2 -- ./app    # preloads it
//! ```
//!
//! It keeps no state, so it holds through `fork`, `exec` and `dup`. Reads and writes go to a
//! shadow of the file.
//!
//! # What is not guaranteed
//!
//! A program that makes system calls itself goes unseen. What is written, other than lines of text,
//! reaches the real file only when it is closed, synced or renamed.

#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
// Every function here is called from C, or calls it, with the caller's own arguments.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod calls;
mod client;
mod redirect;
#[path = "../../launch/src/files/request.rs"]
mod request;
mod signals;
mod sync;
