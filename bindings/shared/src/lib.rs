//! What the C library and the Python package share: the guard, without generics or callbacks.
//!
//! A [`Guard`] works on threads of its own, and hands each [`Turn`] back to its caller. So a user's
//! loop stays a loop, on the thread that MPI and Python expect, and the guard's arithmetic is safe
//! from a thread that flushes subnormals or traps overflows.
//!
//! Programs in Rust use `stencilguard::Guard`, and have no need of this crate.
//!
//! ```
//! use bindings::{Array, Guard, Precision, Setup, Task, Turn};
//!
//! let (update, boundary) = ("0.5*u + 0.25*(u[-1] + u[1])".into(), Some("periodic".into()));
//! let mut guard = Guard::new(Setup { update, boundary, ..Setup::default() })?;
//! let mut u: [f64; 64] = std::array::from_fn(|i| 2.0 + (i as f64).sin());
//! guard.start(Task::Run(0..100))?;
//! loop {
//!     // SAFETY: nothing else touches `u` during the call.
//!     let array = unsafe { Array::new("u", u.as_mut_ptr().cast(), Precision::F64, &[64], None) }?;
//!     match guard.next(Ok(vec![array]))? {
//!         Some(Turn::Advance(steps)) => steps.for_each(|_| {
//!             u = std::array::from_fn(|i| 0.5 * u[i] + 0.25 * (u[(i + 63) % 64] + u[(i + 1) % 64]));
//!         }),
//!         Some(Turn::Rewind(_) | Turn::Verified(_)) => {}
//!         None => break,
//!     }
//! }
//! guard.finish()?;
//! # Ok::<(), bindings::Error>(())
//! ```
//!
//! # What is not guaranteed
//!
//! The guarantee speaks of one changed value above a stated size. Smaller changes, and several that
//! cancel, may pass. A loop that has effects outside its state repeats them in a replay.

mod array;
mod error;
mod guard;
mod options;
mod problem;
mod setup;
mod typed;
mod worker;

pub use array::Array;
pub use error::{Error, Kind};
pub use fpdetect::{Guarantee, ProbeKind, Reduction};
pub use guard::{Findings, Guard, Promise, Task};
pub use options::Options;
pub use problem::{Solution, Values, solve};
pub use recovery::{Detection, Report, Verdict};
pub use setup::{Placement, Setup};
pub use stencils::{Overrides, Precision};
pub use worker::{AllReduce, Turn};
