//! Jobs on real MPI, on shared memory and loopback. `scripts/test` builds what they need.

mod calls;
mod durability;
mod error_codes;
mod family;
mod interposer;
mod job;
mod launcher;
mod lulesh;
mod newer_library;
mod signals;
mod stencils;
