//! The standard streams of a job, which its replicas share.

mod ballot;
mod echo;
mod feed;
mod lines;

use std::io::{Read, Write};

pub use ballot::{Ballot, is_exempt};
pub use echo::Echo;
pub use feed::Feed;
pub use lines::Lines;

/// What stands for the standard streams of a native run.
pub struct Console {
    /// Reaches every replica of rank 0.
    pub input: Box<dyn Read + Send>,
    /// Gets each rank's standard output once, compared between its replicas.
    pub output: Box<dyn Write + Send>,
    /// Gets each rank's standard error once, and news of deaths.
    pub errors: Box<dyn Write + Send>,
}
