//! Starts a replicated MPI job, and makes it look like one native run.
//!
//! The *hub* ([`Job::run`]) has the real launcher start a *supervisor* ([`supervise`]) in the place
//! of each process. A supervisor is its process's parent, and tells the hub over TCP what the process
//! says and prints and how it ends. The hub announces deaths, and compares the replicas' output.
//!
//! ```no_run
//! use launch::{Console, Job, Launcher};
//!
//! let launcher = Launcher::find("mpirun".as_ref())?;
//! let supervisor = vec!["stencilguard".into(), "supervise".into()];
//! let job = Job::new(redundancy::Layout::new(4, 3)?, vec!["./app".into()], launcher, supervisor);
//! let report = job.run(Console {
//!     input: Box::new(std::io::stdin()),
//!     output: Box::new(std::io::stdout()),
//!     errors: Box::new(std::io::stderr()),
//! })?;
//! println!("{} deaths", report.deaths.len());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What is not guaranteed
//!
//! The hub is not replicated, and the job ends with it. Standard error is not compared, and nor is
//! anything of a rank that has one replica left.

#![cfg(target_os = "linux")]

mod console;
mod files;
mod hub;
mod job;
mod launcher;
mod os;
mod placement;
mod program;
mod report;
mod roster;
mod supervisor;
mod tally;
mod wire;

pub use console::Console;
pub use job::Job;
pub use launcher::{Launcher, Mpi};
pub use placement::{Separation, parse_hosts};
pub use program::Program;
pub use report::{Death, Difference, Outvoted, Replica, Report, StaleFile};
pub use supervisor::supervise;

/// Why a job could not be started.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The job was asked for in a way that cannot work.
    #[error("{0}")]
    Refused(String),
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<nix::Error> for Error {
    fn from(error: nix::Error) -> Self {
        Self::Io(error.into())
    }
}
