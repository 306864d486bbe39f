//! The C library. The comments on its types and functions become those of `stencilguard.h`.
//!
//! ```sh
//! cc -O2 bindings/examples/heat.c $(pkg-config --cflags --libs stencilguard) && ./a.out
//! ```
//!
//! # What is not guaranteed
//!
//! The guarantee speaks of one changed value above a stated size. Smaller changes, and several that
//! cancel, may pass. Of the pointers that are not valid, only a null one is refused.

#![allow(unsafe_code, non_camel_case_types)]
// The header states the contract on pointers once, for all functions.
#![allow(clippy::missing_safety_doc)]

mod arguments;

// The header has their functions in this order.
mod setup;

mod loops;

mod checks;

mod results;

mod handle;
