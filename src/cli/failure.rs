//! Why a command fails, and with which exit code.

use std::fmt::Display;
use std::io::ErrorKind;

use stencilguard::campaign;
use stencils::ProblemError;

pub const EXIT_CODES: &str = "Exit codes:
  0  the result can be trusted as far as the guarantee goes
  1  another failure, such as an unstable scheme
  2  bad input
  3  corruption was detected and not repaired";

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Failure {
    pub code: u8,
    pub message: String,
}

impl Failure {
    pub fn other(message: impl Display) -> Self {
        Self { code: 1, message: message.to_string() }
    }

    pub fn bad_input(message: impl Display) -> Self {
        Self { code: 2, message: message.to_string() }
    }

    pub fn corrupt(message: impl Display) -> Self {
        Self { code: 3, message: message.to_string() }
    }
}

impl From<ProblemError> for Failure {
    fn from(error: ProblemError) -> Self {
        Self::bad_input(error)
    }
}

impl From<fpdetect::Error> for Failure {
    fn from(error: fpdetect::Error) -> Self {
        use fpdetect::Error::*;
        match &error {
            Unsupported(_) | Unattainable { .. } | Usage(_) => Self::bad_input(error),
            Io(cause) if cause.kind() == ErrorKind::InvalidInput => Self::bad_input(error),
            Unrepaired(_) | Observed(_) | SavedStateLost { .. } => Self::corrupt(error),
            _ => Self::other(error),
        }
    }
}

impl From<inject::Error> for Failure {
    fn from(error: inject::Error) -> Self {
        match error {
            inject::Error::Refused(_) => Self::bad_input(error),
            inject::Error::Unsound(_) | inject::Error::Io(_) => Self::other(error),
        }
    }
}

impl From<campaign::Error> for Failure {
    fn from(error: campaign::Error) -> Self {
        match error {
            campaign::Error::Problem(error) => error.into(),
            campaign::Error::Guard(error) => error.into(),
            campaign::Error::Campaign(error) => error.into(),
            campaign::Error::Lulesh(error) => error.into(),
        }
    }
}

impl From<lulesh::Error> for Failure {
    fn from(error: lulesh::Error) -> Self {
        match error {
            lulesh::Error::Refused(_) => Self::bad_input(error),
            _ => Self::other(error),
        }
    }
}
