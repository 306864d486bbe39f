//! Replicas of MPI ranks that compare their messages, vote, and survive deaths.
//!
//! A program is written for ranks, and each rank runs as several processes. Two replicas detect a
//! corrupt message before the program sees it, and three correct it:
//!
//! ```
//! use redundancy::{Communicator, Layout};
//!
//! // Under mpirun, this is `Communicator::from_env()` and `finish()`.
//! let sums = Communicator::on_threads(&Layout::new(4, 3)?, |world| {
//!     if (world.rank(), world.replica()) == (1, 0) {
//!         world.flip(0, 62);
//!     }
//!     world.all_reduce(&[world.rank() as f64], |a, b| a + b)
//! });
//! assert_eq!(sums, vec![Ok(vec![6.0]); 12]);
//! # Ok::<(), redundancy::Error>(())
//! ```
//!
//! # What is not guaranteed
//!
//! Only what goes into a message or into [`Communicator::compare`] is checked. A fault that strikes
//! most replicas alike passes, and so does any fault in a rank with one live replica.

mod communicator;
mod error;
mod group;
mod layout;
mod mailbox;
mod memory;
mod node;
mod packet;
mod protocol;
mod ranks;
mod settings;
mod start;
pub mod supervision;
mod transport;

pub use communicator::{Communicator, Received, Receiving, Sending};
pub use error::Error;
pub use layout::{Layout, MOST_REPLICAS, Process};
pub use protocol::Mismatch;
pub use settings::{Flip, Settings};
pub use start::{is_alone, is_first_process};
pub use transport::{Fault, Outcome, Simulator};

use node::Node;
use protocol::Message;

/// The layer of bytes and tickets under [`Communicator`], on which the MPI interposer is built.
#[doc(hidden)]
pub mod raw {
    pub use crate::group::{Exchange, Fold, Group};
    pub use crate::mailbox::{Pattern, Ticket};
    pub use crate::node::{Node, PULSE, Sent};
    pub use crate::packet::{Buffer, LONGEST_MESSAGE};
    pub use crate::protocol::Message;
    #[cfg(feature = "mpi")]
    pub use crate::transport::mpi::{Api, ffi, initialize_with};
}
