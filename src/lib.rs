//! Catches silent data corruption in stencil codes, repairs it, and says what it guarantees.
//!
//! Describe your update as a [`Stencil`], and hand your loop to a [`Guard`]:
//!
//! ```
#![doc = include_str!("../examples/heat.rs")]
//! ```
//!
//! # What is not guaranteed
//!
//! The [`Guarantee`] speaks of one changed value above a stated size. Smaller changes, several that
//! cancel, and faults that reach only some readers of a value within a step may pass. The update
//! must be linear.

pub mod campaign;
mod gather;
pub mod identity;

pub use fpdetect::{
    Arrays, Builder, Error, Guarantee, Guard, LookaheadTable, Mismatch, ProbeKind, Reduction,
    State, check_kernel,
};
pub use gather::{Gathered, gather};
pub use recovery::{Detection, Evidence, Report, Verdict, WidenedTripwire};
pub use stencils::{Boundary, Precision, Stencil};
pub use {failamp, fpdetect, inject, lulesh, ndarray, recovery, redundancy, stencils};
