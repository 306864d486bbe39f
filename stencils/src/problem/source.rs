//! The text of a problem file, and the way back to it from the strings inside.

use std::path::{Path, PathBuf};

use super::ProblemError;
use crate::expression::{Refusal, Span};

#[derive(Clone, Debug)]
pub(super) struct Source {
    pub text: String,
    pub path: PathBuf,
}

impl Source {
    pub fn new(text: &str, path: &Path) -> Self {
        Self { text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n"), path: path.into() }
    }

    pub fn error(&self, refusal: Refusal) -> ProblemError {
        let newlines = self.text.bytes().take(refusal.span.start).filter(|&byte| byte == b'\n');
        ProblemError::at(&self.path, 1 + newlines.count(), &self.text, refusal)
    }

    /// Makes a refusal that points into the value of the string at `literal` point into the file.
    pub fn relocate(&self, literal: &Span, refusal: Refusal) -> Refusal {
        let locate =
            |offset| literal.start + offset_in_literal(&self.text[literal.clone()], offset);
        Refusal { span: locate(refusal.span.start)..locate(refusal.span.end), ..refusal }
    }
}

/// Where the byte `offset` of a string's value stands in its literal, quotes and escapes included.
fn offset_in_literal(literal: &str, offset: usize) -> usize {
    let openings = ["\"\"\"\n", "'''\n", "\"\"\"", "'''", "\"", "'"];
    let Some(mut rest) = openings.iter().find_map(|opening| literal.strip_prefix(opening)) else {
        return offset.min(literal.len());
    };
    let mut decoded = 0;
    while let Some(next) = rest.chars().next() {
        let escape = rest.strip_prefix('\\').filter(|_| literal.starts_with('"'));
        let (written, meant) = escape.map_or((next.len_utf8(), next.len_utf8()), escape_lengths);
        decoded += meant;
        if decoded > offset {
            break;
        }
        rest = rest.get(written..).unwrap_or_default();
    }
    literal.len() - rest.len()
}

/// The bytes that an escape takes in the literal and in the value, given what follows its backslash.
fn escape_lengths(escape: &str) -> (usize, usize) {
    let continued = escape.len() - escape.trim_ascii_start().len();
    let digits = match escape.chars().next() {
        Some('x') => 2,
        Some('u') => 4,
        Some('U') => 8,
        _ if continued > 0 => return (1 + continued, 0),
        _ => return (2, 1),
    };
    let code = escape.get(1..=digits).and_then(|hex| u32::from_str_radix(hex, 16).ok());
    (2 + digits, code.and_then(char::from_u32).map_or(1, char::len_utf8))
}
