//! What a process and the launcher tell each other, outside MPI.
//!
//! The launcher gives each process a connected Unix stream socket, and names its descriptor in
//! [`SOCKET`]. Each direction carries one JSON value per line. A process shuts its direction down when
//! it has left MPI.

use serde::{Deserialize, Serialize};

use crate::Process;

/// The variable that holds the descriptor of the socket. Without it, no death is survived.
pub const SOCKET: &str = "STENCILGUARD_SOCKET";
/// The variable that holds the number of replicas, by default 1.
pub const REPLICAS: &str = "STENCILGUARD_REPLICAS";
/// The variable that lists the replicated ranks, by default all.
pub const ONLY: &str = "STENCILGUARD_ONLY";
/// The variable that, set to 1, has every replica send whole messages to every replica.
pub const ALL_TO_ALL: &str = "STENCILGUARD_ALL_TO_ALL";
/// The variable that holds the seconds for which a replica may stay behind, by default 60.
pub const DEADLINE: &str = "STENCILGUARD_DEADLINE";
/// The variable that holds the MiB at which a sender's log is full, by default 256.
pub const LOG: &str = "STENCILGUARD_LOG_MIB";
/// The variable that, if set, leaves each replica of an interposed program its own clocks, except
/// for `MPI_Wtime`.
pub const OWN_CLOCKS: &str = "STENCILGUARD_OWN_CLOCKS";
/// The variable that lists bits to flip in messages, before they are logged or digested, as in
/// `rank=1,replica=0,message=20,bit=5;rank=…`. Messages that hold bytes count from 0, and the bit is
/// taken modulo the message's length.
pub const FLIPS: &str = "STENCILGUARD_FLIPS";

/// From a process to the launcher.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The real MPI is initialised, and every call from here on is replicated.
    Started,
    /// The replicas of `rank` sent different messages. Each process tells of a replica once.
    Mismatch {
        /// The sender.
        rank: usize,
        /// The replica that a majority overruled. If none, the program rolls back or aborts.
        outvoted: Option<usize>,
    },
    /// A process has stayed behind its siblings past the deadline. The launcher kills it, unless it
    /// is the last of its rank, and then sends [`Notice::Died`].
    Evict(Process),
    /// This process or a sibling has caught a signal. The process does not end the proposed call before
    /// [`Notice::SignalSchedule`].
    SignalProposal(SignalSchedule),
    /// This process needs no more messages, and serves its log until [`Notice::AllFinished`].
    Finished(Counts),
    /// The whole job must end with this exit code. The process waits to be killed.
    Abort {
        /// The job's exit code.
        code: i32,
        /// For the launcher to print once.
        message: String,
    },
}

/// From the launcher to every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// This process will never send again. It must be true: nothing takes it back.
    Died(Process),
    /// Every live process has sent [`Event::Finished`].
    AllFinished,
    /// A replica of this rank has sent [`Event::SignalProposal`]. Each that has not must do so.
    SignalProposalRequest,
    /// The merged proposals of all running replicas of this rank.
    SignalSchedule(SignalSchedule),
}

/// A count for each of the signals whose handlers the interposer defers.
pub type SignalCounts = [u32; 6];

/// When the replicas of a rank run their signal handlers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignalSchedule {
    /// The index of the program's MPI call at whose end they run.
    pub call_index: u64,
    /// How often each signal must have been delivered then, since the start of the job.
    pub counts: SignalCounts,
}

impl SignalSchedule {
    /// Takes the later call, and the greater count of each signal.
    pub fn merge(&mut self, other: &Self) {
        self.call_index = self.call_index.max(other.call_index);
        self.counts = std::array::from_fn(|index| self.counts[index].max(other.counts[index]));
    }
}

/// What one process has sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// Messages of the program and its collectives.
    pub messages: u64,
    /// The bytes in those.
    pub message_bytes: u64,
    /// Packets to other processes that held a whole message.
    pub copies: u64,
    /// Packets that held a digest.
    pub digests: u64,
    /// All other packets: decisions, acknowledgements and requests.
    pub controls: u64,
    /// The bytes in all packets.
    pub packet_bytes: u64,
    /// The most bytes that its log held.
    pub log_peak: u64,
    /// The time spent on copying, digesting and comparing, without waiting.
    pub protocol_seconds: f64,
}
