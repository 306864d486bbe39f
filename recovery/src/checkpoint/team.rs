//! The processes that share a checkpoint, be they one or many.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Error;
use crate::ranks::{decode, encode};
use crate::{Ranks, Vote};

/// What can be sent.
pub(super) trait Value: Serialize + DeserializeOwned {}

impl<V: Serialize + DeserializeOwned> Value for V {}

#[derive(Debug)]
pub(super) struct Team(pub Option<Arc<dyn Ranks>>);

impl Team {
    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |ranks| ranks.rank())
    }

    /// Has one replica of this rank do `work`, and gives the outcome to all of them.
    pub fn once<V: Value + Default>(&self, mut work: impl FnMut() -> V) -> V {
        match &self.0 {
            Some(ranks) => ranks.once(work),
            None => work(),
        }
    }

    pub fn reduce<V: Value + Default>(&self, value: V, combine: impl Fn(V, V) -> V) -> V {
        match &self.0 {
            Some(ranks) => ranks.reduce(&value, combine),
            None => value,
        }
    }

    /// What most replicas of this rank hold, if there is a majority.
    pub fn vote<V: Value>(&self, value: V) -> Option<V> {
        let Some(ranks) = &self.0 else { return Some(value) };
        let mut bytes = encode(&Some(value));
        (ranks.vote(&mut bytes) != Vote::Split).then(|| decode(&bytes)?).flatten()
    }

    /// Has one process of all do `work`, and gives the outcome to all of them.
    pub fn on_first<V: Value>(
        &self,
        mut work: impl FnMut() -> Result<V, Error>,
    ) -> Result<V, Error> {
        let own = if self.rank() == 0 { self.once(|| Some(work())) } else { None };
        self.reduce(own, Option::or).unwrap_or(Err(Error::Changed))
    }

    /// This process's `outcome` if that of every process is good, or else the first error.
    pub fn agree<V>(&self, outcome: Result<V, Error>) -> Result<V, Error> {
        let Some(ranks) = &self.0 else { return outcome };
        let mut bytes = encode(&outcome.as_ref().err());
        let is_unanimous = ranks.vote(&mut bytes) == Vote::Unanimous;
        let unlike = || Error::File(format!("the replicas of rank {} differ on it", ranks.rank()));
        let error = decode::<Option<Error>>(&bytes).unwrap_or(Some(Error::Changed));
        let own = error.or_else(|| (!is_unanimous).then(unlike));
        ranks.reduce(&own, Option::or).map_or(outcome, Err)
    }
}
