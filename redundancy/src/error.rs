//! What can go wrong.

/// Why a job cannot start, or a result cannot be trusted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The job was asked for in a way that cannot work. Every process gets the same refusal.
    #[error("{0}")]
    Refused(String),
    /// The replicas of a rank differed, and no majority settles which is right.
    #[error("the replicas of rank {rank} differ, and no majority settles it")]
    Mismatch {
        /// The rank that sent or held the differing bytes.
        rank: usize,
    },
}
