//! Verdicts, seals, checkpoints, and the one loop that rolls a run back.
//!
//! A [`Simulation`] says how to advance a window of steps and how to check it. [`Recovery::run`]
//! repeats a window until it passes, or until the same fault has come twice.
//!
//! ```
//! use std::ops::{ControlFlow, Range};
//! use recovery::{Detection, Evidence, Recovery, Simulation, Verdict};
//!
//! /// Counts its steps, and slips once.
//! struct Counter { count: u64, saved: u64, slip: u64 }
//!
//! impl Simulation for Counter {
//!     type Error = std::io::Error;
//!     fn window_end(&self, start: u64) -> u64 { start + 10 }
//!     fn attempt(&mut self, window: Range<u64>) -> std::io::Result<Verdict> {
//!         self.count += window.end - window.start + std::mem::take(&mut self.slip);
//!         let error = self.count.abs_diff(window.end) as f64;
//!         let found = Detection::new(Evidence::Probe, window, "count", vec![], error, 0.0);
//!         Ok(if error == 0.0 { Verdict::Clean } else { Verdict::Corrupt(found) })
//!     }
//!     fn fingerprint(&self) -> u64 { self.count }
//!     fn commit(&mut self, _: Range<u64>) -> std::io::Result<ControlFlow<()>> {
//!         self.saved = self.count;
//!         Ok(ControlFlow::Continue(()))
//!     }
//!     fn roll_back(&mut self) -> std::io::Result<bool> {
//!         self.count = self.saved;
//!         Ok(true)
//!     }
//! }
//!
//! let mut counter = Counter { count: 0, saved: 0, slip: 3 };
//! let report = Recovery::default().run(&mut counter, 0..25)?;
//! assert_eq!((counter.count, report.rollbacks), (25, 1));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! # What is not guaranteed
//!
//! This crate detects nothing by itself: a run is as safe as its checks. A fault that comes back on
//! replay is reported and not repaired. A [`Seal`] mends damage only within one block of 4 KiB, and
//! may miss several changes that cancel.

pub mod checkpoint;
mod log;
mod ranks;
mod rollback;
mod seal;
mod tripwire;
mod verdict;

pub use log::Log;
pub use ranks::{Combine, Ranks, Vote};
pub use rollback::{MAX_ATTEMPTS, Recovery, Report, Simulation};
pub use seal::Seal;
pub use tripwire::WidenedTripwire;
pub use verdict::{Detection, Evidence, Verdict};
