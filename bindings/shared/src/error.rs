//! One error for all languages: a kind to branch on, and a message.

use std::any::Any;
use std::fmt::Display;
use std::io::ErrorKind;

/// What a caller can tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An argument is wrong, or a call came out of order.
    BadInput,
    /// The loop does not compute the stencil.
    WrongKernel,
    /// A fault was detected and not repaired.
    Corrupt,
    /// Anything else, such as an unstable scheme.
    Failed,
}

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What a caller can tell apart.
    pub kind: Kind,
    /// The value, the limit and the remedy.
    pub message: String,
}

impl Error {
    /// An error of the kind [`Kind::BadInput`].
    pub fn bad_input(message: impl Display) -> Self {
        Self { kind: Kind::BadInput, message: message.to_string() }
    }

    /// An error of the kind [`Kind::Failed`].
    pub fn failed(message: impl Display) -> Self {
        Self { kind: Kind::Failed, message: message.to_string() }
    }

    /// The error for a panic that was caught.
    pub fn panicked(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::failed(format!("the guard cannot go on: {}", text.unwrap_or("it has panicked")))
    }
}

impl From<fpdetect::Error> for Error {
    fn from(error: fpdetect::Error) -> Self {
        use fpdetect::Error::*;
        let kind = match &error {
            Unsupported(_) | Unattainable { .. } | Usage(_) => Kind::BadInput,
            Io(cause) if cause.kind() == ErrorKind::InvalidInput => Kind::BadInput,
            WrongKernel(_) => Kind::WrongKernel,
            Unrepaired(_)
            | Observed(_)
            | NotRestored(_)
            | OpenSuspicion(_)
            | SavedStateLost { .. } => Kind::Corrupt,
            _ => Kind::Failed,
        };
        Self { kind, message: error.to_string() }
    }
}
