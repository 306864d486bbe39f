//! Fault models, injection campaigns and their reports.
//!
//! A [`Campaign`] repeats an [`Experiment`], and gives each trial its own random stream. There are two
//! kinds: [`InProcess`] puts faults into the arrays of a [`Simulation`], and [`machine`] into the
//! registers of a program. You can also write your own:
//!
//! ```
//! use inject::{Campaign, Description, Error, Experiment, Fault, Outcome, Stream, Trial, Word};
//! use rand::RngExt;
//!
//! /// Flips a bit of π, with no detector.
//! struct Pi;
//!
//! impl Experiment for Pi {
//!     fn description(&self) -> Description {
//!         Description { subject: "π".into(), tolerance: 1e-6, ..Description::default() }
//!     }
//!
//!     fn trial(&self, stream: &mut Stream) -> Result<Trial, Error> {
//!         let (pi, bit) = (std::f64::consts::PI, stream.random_range(0..64));
//!         let is_masked = (pi.flipped(bit) - pi).abs() <= 1e-6;
//!         let outcome = if is_masked { Outcome::Masked } else { Outcome::Silent };
//!         Ok(Trial::new(outcome, vec![Fault { bit: Some(bit), ..Fault::default() }]))
//!     }
//! }
//!
//! let [low, high] = Campaign::new(1000, 0).run(&Pi)?.share(Outcome::Silent).interval();
//! assert!(0.4 < low && high < 0.6);
//! # Ok::<(), Error>(())
//! ```
//!
//! # What a campaign does not show
//!
//! Its shares hold for its model of faults, which are spread evenly. Real faults may not be. This
//! crate knows no detector: it only asks whether there was an alarm.

mod campaign;
mod error;
mod experiment;
mod identity;
pub mod machine;
mod process;
mod record;
mod report;
mod results;
mod share;
mod table;
mod trial;

pub use campaign::{Campaign, Shard};
pub use error::Error;
pub use experiment::{Description, Experiment, Stream};
pub use identity::Identity;
pub use process::{
    Due, InProcess, Injector, Model, Progress, Region, Setup, Simulation, Status, Target, Word,
    distance,
};
pub use record::read_format1_description;
pub use results::Results;
pub use share::Share;
pub use trial::{Fault, Magnitude, Outcome, Trial};
