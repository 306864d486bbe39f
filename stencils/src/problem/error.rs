//! The one error of problem files and their data.

use std::fmt::Display;
use std::path::Path;

use crate::expression::{Refusal, excerpt, legible};

/// Bad input. It displays as `FILE:LINE: what is wrong`, that line with a caret, and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {message}\n{excerpt}help: {remedy}")]
pub struct ProblemError {
    place: String,
    message: String,
    excerpt: String,
    remedy: String,
}

impl ProblemError {
    /// An error with no line to show.
    pub(super) fn new(
        place: impl Display,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            place: place.to_string(),
            message: legible(&message.into()),
            excerpt: String::new(),
            remedy: legible(&remedy.into()),
        }
    }

    /// An error on `line` of a file. The refusal points into `text`, which holds that line.
    pub(super) fn at(path: &Path, line: usize, text: &str, refusal: Refusal) -> Self {
        let Refusal { span, message, remedy } = refusal;
        let place = format!("{}:{line}", path.display());
        Self { excerpt: excerpt(text, &span) + "\n", ..Self::new(place, message, remedy) }
    }

    /// An error at the same location, with another `message` and `help`.
    pub(super) fn with_message(self, message: String, help: String) -> Self {
        Self { excerpt: self.excerpt, ..Self::new(self.place, message, help) }
    }
}

/// What stops the reading of a problem.
pub(super) enum Mistake {
    InProblem(Refusal),
    /// One that already has its file and line.
    Placed(ProblemError),
}

impl From<Refusal> for Mistake {
    fn from(refusal: Refusal) -> Self {
        Self::InProblem(refusal)
    }
}

impl From<ProblemError> for Mistake {
    fn from(error: ProblemError) -> Self {
        Self::Placed(error)
    }
}
