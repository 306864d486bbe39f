//! Detects soft errors in linear stencil codes, with a threshold that rounding cannot cross.
//!
//! A linear stencil unrolled `T` steps is a dot product, so the guard predicts now what sums of
//! cells will be then. It compares once per window, and has the window run again if they differ by
//! more than any order of evaluation can explain.
//!
//! ```
//! use fpdetect::Guard;
//! use ndarray::Array1;
//! use stencils::{Boundary, Stencil};
//!
//! let heat = Stencil::parse("u + 0.25*(u[-1] + u[1] - 2*u)")?.with_boundary(Boundary::Fixed);
//! let mut u = Array1::from_shape_fn(1000, |i| (i as f64 / 50.0).sin());
//! let mut guard = Guard::builder(&heat, u.dim()).bits(30).build()?;
//!
//! let mut fault = Some(1e-8);
//! let report = guard.run(&mut u, 500, |u, steps| {
//!     for step in steps {
//!         let old = u.clone();
//!         for i in 1..999 {
//!             u[i] += 0.25 * (old[i - 1] + old[i + 1] - 2.0 * old[i]);
//!         }
//!         u[123] += fault.take_if(|_| step == 300).unwrap_or(0.0);
//!     }
//! })?;
//! assert_eq!(report.rollbacks, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What is not guaranteed
//!
//! [`Guarantee`] speaks of one changed value above a stated size. Smaller changes, several that
//! cancel, and faults that reach only some readers of a value within a step may pass. So may a
//! kernel bug that keeps every sum: [`check_kernel`] compares every cell.

mod arithmetic;
mod binades;
pub mod bound;
mod checksums;
mod cost;
mod detector;
mod diffusion;
mod driver;
mod error;
#[cfg(feature = "exact")]
mod exact;
mod formula_errors;
mod gains;
mod general;
mod guard;
mod input;
mod judge;
mod kernel_check;
mod layout;
mod map;
mod noise;
mod part;
mod plan;
mod probes;
mod protect;
mod ranks;
mod reading;
mod request;
mod schedule;
mod sealed;
mod stability;
mod state;
mod summary;
mod supply;
mod table;
mod tracking;
mod tripwire;

pub use arithmetic::Arithmetic;
pub use checksums::{Checksums, StateChecksums};
pub use diffusion::LookaheadTable;
pub use driver::{Driver, Sentry};
pub use error::Error;
#[cfg(feature = "exact")]
pub use exact::Certificate;
pub use guard::{Builder, Guard};
pub use input::{DataArray, WriteValue};
pub use kernel_check::{Mismatch, check_kernel};
pub use part::Reduction;
pub use plan::{Guarantee, Plan, ProbeLattice};
pub use ranks::Share;
pub use request::{ProbeKind, Request};
pub use sealed::run_without_probes;
pub use state::{Arrays, State};
pub use summary::PlanSummary;
