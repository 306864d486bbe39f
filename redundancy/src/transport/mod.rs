//! All that a process does to the world outside it.

mod alone;
#[cfg(feature = "mpi")]
pub mod mpi;
mod simulated;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub(crate) use self::alone::Alone;
pub use self::simulated::{Fault, Outcome, Simulator};
use crate::Process;
use crate::packet::Packet;
use crate::supervision::{Event, Notice};

/// Carries packets between processes, in order for each pair, and speaks with the launcher.
/// No call but [`idle`](Self::idle) and [`close`](Self::close) waits for another process.
pub trait Transport: Send {
    /// Starts a packet on its way.
    fn send(&mut self, to: Process, packet: Packet);

    /// Moves packets along, and returns one that has come.
    fn receive(&mut self) -> Option<(Process, Packet)>;

    /// Whether what was sent to a process gets there without further calls, or has waited too long.
    fn is_flushed(&self, _to: Process) -> bool {
        true
    }

    /// Gives up on all that is on its way to or from a dead process.
    fn forget(&mut self, _dead: Process) {}

    /// Lets others run. Nothing has come for the time `waited`.
    fn idle(&mut self, waited: Duration);

    /// The time since some instant.
    fn now(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }

    /// Tells the launcher. After [`Event::Abort`] it does not return.
    fn tell(&mut self, event: Event);

    /// The launcher's next notice, if one has come.
    fn notice(&mut self) -> Option<Notice>;

    /// The machine on which a process runs.
    fn host(&self, process: Process) -> &str;

    /// Shuts down, after [`Notice::AllFinished`].
    fn close(&mut self) {}
}
