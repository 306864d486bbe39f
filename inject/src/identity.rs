//! The identity of an experiment: the values that records must share to be resumed or merged.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// The keys and values that decide the trials of an experiment.
///
/// Both are stored and compared byte for byte, so encode them explicitly. `Debug` output and
/// messages change when code is edited, and would make existing records unusable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Identity(BTreeMap<String, Option<String>>);

impl Identity {
    /// Adds or replaces the value of `key`.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl Display) -> Self {
        self.0.insert(key.into(), Some(value.to_string()));
        self
    }

    /// Adds the value of `key` if there is one.
    #[must_use]
    pub fn with_optional(self, key: impl Into<String>, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// Returns the value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_deref()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a `key` that an older format did not store. It matches any value.
    pub(crate) fn with_unknown(mut self, key: &str) -> Self {
        self.0.insert(key.into(), None);
        self
    }

    /// Returns the first key that has different values in the two identities.
    pub(crate) fn find_difference<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let differs = |key: &&String| match (self.0.get(*key), other.0.get(*key)) {
            (Some(None), _) | (_, Some(None)) => false,
            (left, right) => left != right,
        };
        self.0.keys().chain(other.0.keys()).find(differs).map(String::as_str)
    }

    /// Takes the values that are unknown here from `other`, so that later comparisons cover them.
    pub(crate) fn fill_unknown(&mut self, other: &Self) {
        for (key, value) in self.0.iter_mut().filter(|(_, value)| value.is_none()) {
            *value = other.get(key).map(String::from);
        }
    }
}
