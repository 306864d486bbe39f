//! The identity of a run: the values that a checkpoint and the run that resumes it must share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::index::hex;

/// The first character of a value that is a digest.
const DIGEST_PREFIX: char = '#';

/// The keys and values that must be equal for a run to resume a checkpoint.
///
/// Both are stored and compared byte for byte, so encode them explicitly. `Debug` output and
/// messages change when code is edited, and would make existing checkpoints unusable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Identity {
    entries: BTreeMap<String, String>,
    #[serde(skip)]
    format1_entries: Option<BTreeMap<String, String>>,
}

impl Identity {
    /// Adds a value that an error message can quote.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl Display) -> Self {
        self.entries.insert(key.into(), value.to_string());
        self
    }

    /// Adds the digest of `bytes`.
    #[must_use]
    pub fn with_digest(self, key: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        let digest = hex(XxHash3_128::oneshot(bytes.as_ref()));
        self.with(key, format_args!("{DIGEST_PREFIX}{digest}"))
    }

    /// Compares checkpoints of format 1 with `format1`, for a program that encoded the same run
    /// differently in that format.
    #[must_use]
    pub fn with_format1(self, format1: Self) -> Self {
        Self { format1_entries: Some(format1.entries), ..self }
    }

    /// Returns the value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries.get(key).map(String::as_str)
    }

    /// Adds the byte order of this machine to every encoding.
    pub(super) fn with_byte_order(mut self) -> Self {
        let order = if cfg!(target_endian = "little") { "little-endian" } else { "big-endian" };
        for entries in self.format1_entries.iter_mut().chain([&mut self.entries]) {
            entries.insert("byte order".into(), order.into());
        }
        self
    }

    /// Returns one line for each key that has another value in `saved`, a checkpoint's identity in
    /// that `format`.
    pub(super) fn list_differences(&self, saved: &Self, format: u32) -> Vec<String> {
        let current = match &self.format1_entries {
            Some(entries) if format == 1 => entries,
            _ => &self.entries,
        };
        let keys: BTreeSet<_> = saved.entries.keys().chain(current.keys()).collect();
        let describe = |key: &String| match (saved.entries.get(key), current.get(key)) {
            (there, here) if there == here => None,
            (Some(there), Some(here)) if !here.starts_with(DIGEST_PREFIX) => {
                Some((false, format!("{key}: {there} there, {here} here")))
            }
            (Some(_), Some(_)) => Some((true, format!("{key}: not the same"))),
            (Some(_), None) => Some((true, format!("{key}: only there"))),
            (None, _) => Some((true, format!("{key}: only here"))),
        };
        let mut lines: Vec<_> = keys.into_iter().filter_map(describe).collect();
        // Lines that quote values come first, since they often explain the others.
        lines.sort();
        lines.into_iter().map(|(_, line)| line).collect()
    }
}
