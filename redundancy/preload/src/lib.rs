//! Replicates an unmodified MPI program. `stencilguard mpirun` preloads it.
//!
//! ```sh
//! scripts/build-mpi --release
//! stencilguard mpirun -n 8 --replicas 3 -- ./app
//! ```
//!
//! It exports each call under its `MPI_` name and its `PMPI_` name, since the Fortran bindings call
//! either. Messages, matching and collectives are those of `redundancy`. The real MPI carries
//! packets, packs datatypes, applies operations, and makes the handles that the program holds.
//!
//! # What is not guaranteed
//!
//! Whatever varies between two runs of the program, other than its clocks and the timing of its
//! messages, looks like corruption. A call that cannot be replicated stops the job when it is made.
//!
//! # Safety
//!
//! Every pointer is taken to be what the MPI standard requires of that argument. That is the reason
//! for each `unsafe` here that gives no other.

#![allow(unsafe_code, unsafe_op_in_unsafe_fn)] // Nearly every line passes on a C pointer.

#[macro_use]
mod entry;

mod attributes;
#[path = "../calls.rs"]
mod calls;
mod cartesian;
mod clocks;
mod collectives;
mod communicators;
mod completion;
mod datatype;
mod errors;
mod heap;
mod job;
mod point_to_point;
mod reductions;
mod requests;
mod runtime_threads;
mod signals;
mod unknown_calls;

/// The C types, by names that keep a signature on a line.
mod c {
    pub use std::ffi::{c_int as Int, c_void};

    pub use redundancy::raw::ffi::{
        self, MPI_Comm as Comm, MPI_Datatype as Type, MPI_Op as Op, MPI_Request as Request,
        MPI_Status as Status,
    };

    pub type In = *const c_void;
    pub type Out = *mut c_void;
    pub type Ints = *const Int;

    unsafe extern "C" {
        pub static stencilguard_in_place: In;
        pub static stencilguard_combiner_named: Int;
        pub static stencilguard_op_null: Op;
    }

    /// An array of the program's, which may be null if it is empty.
    pub unsafe fn array<'a, T>(start: *const T, len: usize) -> &'a [T] {
        if len == 0 { &[] } else { std::slice::from_raw_parts(start, len) }
    }

    /// The same, for writing.
    pub unsafe fn array_mut<'a, T>(start: *mut T, len: usize) -> &'a mut [T] {
        if len == 0 { &mut [] } else { std::slice::from_raw_parts_mut(start, len) }
    }
}
