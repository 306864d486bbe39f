//! LULESH 2.0's Sedov blast: Lagrangian shock hydrodynamics on an unstructured mesh of hexahedra.
//!
//! ```
//! use lulesh::{Guard, Run, Sedov};
//!
//! let mut run = Run::new(Sedov { size: 5, ..Sedov::default() }, Guard::default())?;
//! assert!(run.finish()?.unrepaired().is_none());
//! assert_eq!(run.domain().clock().cycle, 72);
//! assert!((run.domain().origin_energy() - 7853.665).abs() < 1e-3);
//! # Ok::<(), lulesh::Error>(())
//! ```
//!
//! # What is not guaranteed
//!
//! The default, [`Guard::Duplicate`], finds any fault that changes one of two executions. It misses a
//! processor that goes wrong in the same way twice.
//!
//! [`Guard::Standard`] finds any one value that changes in memory between two kernels or on its way
//! between ranks, and wrong addresses. It does not see a wrong result of the nonlinear arithmetic
//! within a kernel.

mod backup;
mod checkpoint;
mod checksum;
mod clock;
mod cycle;
mod domain;
mod error;
mod fields;
mod finding;
mod guard;
mod halo;
mod hexahedron;
mod kernels;
mod lanes;
mod mesh;
mod part;
mod plot;
mod probes;
mod records;
mod regions;
mod run;
mod sedov;
mod standing;
mod viscosity_limit;
mod window;

pub use clock::Clock;
pub use cycle::Kernel;
pub use domain::{Asymmetry, Domain};
pub use error::{Breakdown, Error};
pub use fields::{Field, Lifetime, Values};
pub use guard::Guard;
pub use plot::{PLOT_BYTES_PER_NODE, list_plot_paths};
pub use run::Run;
pub use sedov::{Sedov, require_memory};
pub use window::Pause;
