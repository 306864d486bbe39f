//! Why a campaign cannot start, or cannot go on.

/// A failure of the campaign itself. Whatever a fault does is an [`Outcome`](crate::Outcome).
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input is wrong. The text says how, and what to do.
    #[error("{0}")]
    Refused(String),
    /// The run goes wrong without any fault, as an unstable scheme does.
    #[error("without any fault, the run {0}")]
    Unsound(String),
    /// The system let the campaign down.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
