//! The trials of a campaign, and what is counted from them.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Description, Identity, Outcome, Share, Trial};

/// The trials of a campaign, or of some of its shards.
#[derive(Clone, Debug, PartialEq)]
pub struct Results {
    /// The experiment.
    pub description: Description,
    /// The campaign's seed.
    pub seed: u64,
    /// The number of trials in the whole campaign.
    pub planned: u64,
    /// Those at hand, by number.
    pub trials: BTreeMap<u64, Trial>,
    /// Those that were recorded twice with different outcomes. The first of them counts.
    pub disputed: BTreeSet<u64>,
}

impl Results {
    pub(crate) fn new(description: Description, seed: u64, planned: u64) -> Self {
        Self { description, seed, planned, trials: BTreeMap::new(), disputed: BTreeSet::new() }
    }

    /// The number of trials with this outcome.
    pub fn count(&self, outcome: Outcome) -> u64 {
        self.trials.values().filter(|trial| trial.outcome == outcome).count() as u64
    }

    /// The share of this outcome among the trials whose fault landed. That of
    /// [`NotLanded`](Outcome::NotLanded) is among all.
    pub fn share(&self, outcome: Outcome) -> Share {
        let counts = |trial: &&Trial| outcome == Outcome::NotLanded || trial.has_landed();
        Share::of(self.trials.values().filter(counts), |trial| trial.outcome == outcome)
    }

    /// The share of the detected trials that were repaired, among those for which that is known.
    pub fn repaired(&self) -> Share {
        Share::of(self.trials.values().filter_map(|trial| trial.repaired), |&repaired| repaired)
    }

    /// The least, the median and the largest latency of a detection.
    pub fn latencies(&self) -> Option<[u64; 3]> {
        spread(self.trials.values().filter_map(|trial| trial.latency), u64::cmp)
    }

    /// The least, the median and the largest final error of a silent trial.
    pub fn silent_errors(&self) -> Option<[f64; 3]> {
        let silent = self.trials.values().filter(|trial| trial.outcome == Outcome::Silent);
        spread(silent.filter_map(|trial| trial.error), f64::total_cmp)
    }

    /// The numbers of the planned trials that are not at hand.
    pub fn missing(&self) -> impl Iterator<Item = u64> {
        (0..self.planned).filter(|number| !self.trials.contains_key(number))
    }

    pub(crate) fn add(&mut self, number: u64, trial: Trial) {
        let outcome = trial.outcome;
        if self.trials.entry(number).or_insert(trial).outcome != outcome {
            self.disputed.insert(number);
        }
    }

    /// Takes in more of the same campaign, or says how `other` is of another.
    pub(crate) fn absorb(&mut self, other: Self) -> Result<(), String> {
        let identities = [&*self, &other].map(Self::get_identity);
        if let Some(key) = identities[0].find_difference(&identities[1]) {
            let [expected, found] =
                identities.each_ref().map(|all| all.get(key).unwrap_or("unset"));
            return Err(format!(
                "it is of another campaign, whose {key} is `{found}` and not `{expected}`; keep \
                 each campaign in records of its own"
            ));
        }
        self.description.identity.fill_unknown(&other.description.identity);
        self.planned = self.planned.max(other.planned);
        self.disputed.extend(other.disputed);
        other.trials.into_iter().for_each(|(number, trial)| self.add(number, trial));
        Ok(())
    }

    /// Returns all that decides the trials.
    fn get_identity(&self) -> Identity {
        let Description { identity, tolerance, guaranteed_size, .. } = &self.description;
        identity
            .clone()
            .with("seed", self.seed)
            .with("tolerance", format_args!("{tolerance:e}"))
            .with_optional("guaranteed_size", guaranteed_size.map(|size| format!("{size:e}")))
    }
}

fn spread<T: Copy>(
    values: impl Iterator<Item = T>,
    order: impl Fn(&T, &T) -> std::cmp::Ordering,
) -> Option<[T; 3]> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(order);
    Some([*values.first()?, values[values.len() / 2], *values.last()?])
}
