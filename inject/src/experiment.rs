//! What a campaign repeats.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, Identity, Trial};

/// The random numbers of one trial. They depend on the seed and the trial's number alone.
pub type Stream = rand_chacha::ChaCha8Rng;

/// A run into which faults can be put, again and again.
pub trait Experiment: Sync {
    /// What sets it apart from other experiments.
    fn description(&self) -> Description;

    /// Runs one trial, and draws every choice from `stream`. It stays on the calling thread.
    ///
    /// # Errors
    /// Only if the campaign cannot go on.
    fn trial(&self, stream: &mut Stream) -> Result<Trial, Error>;
}

/// All that decides an experiment's results.
///
/// Records are merged or resumed only if their `identity`, `tolerance` and `guaranteed_size` are
/// equal, so these hold no time, host or temporary path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The problem or the command line.
    pub subject: String,
    /// Everything else by name, such as `model` and a digest of the clean result.
    pub settings: BTreeMap<String, String>,
    /// The stored encoding of the subject and the settings, which leaves their text free to change.
    /// If it is empty, that text is compared instead.
    #[serde(default)]
    pub identity: Identity,
    /// The largest final [error](Trial::error) that counts as masked.
    pub tolerance: f64,
    /// The [size](crate::Fault::size) above which the detector promises to catch a fault.
    pub guaranteed_size: Option<f64>,
}

impl Description {
    /// Returns `identity`, or the subject and the settings if it is empty.
    pub(crate) fn get_identity(&self) -> Identity {
        if !self.identity.is_empty() {
            return self.identity.clone();
        }
        let identity = Identity::default().with("subject", &self.subject);
        self.settings.iter().fold(identity, |identity, (name, text)| identity.with(name, text))
    }
}
