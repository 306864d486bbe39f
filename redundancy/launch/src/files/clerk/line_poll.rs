//! Finds the new lines of open files that all running replicas of a rank have written.

use std::collections::{BTreeMap, BTreeSet};

use crate::files::{LineOffer, Ruling};

/// A replica that offers any lines serves no requests until it gets [`Ruling::WriteLines`].
#[derive(Default)]
pub struct LinePoll {
    pending_replicas: BTreeSet<usize>,
    offers: BTreeMap<usize, Vec<LineOffer>>,
}

/// Each with the replica that it goes to.
type Rulings = Vec<(usize, Ruling)>;

impl LinePoll {
    /// Asks `replicas` for their offers, unless a poll is in progress.
    pub fn start(&mut self, replicas: impl Iterator<Item = usize>) -> Rulings {
        if !self.pending_replicas.is_empty() {
            return Vec::new();
        }
        self.pending_replicas = replicas.collect();
        self.pending_replicas.iter().map(|&replica| (replica, Ruling::OfferLines)).collect()
    }

    pub fn add_offers(&mut self, replica: usize, offers: Vec<LineOffer>) -> Rulings {
        if !self.pending_replicas.remove(&replica) {
            return Vec::from_iter(reject_offers(replica, &offers));
        }
        self.offers.insert(replica, offers);
        self.finish_if_complete()
    }

    /// Continues the poll without a `replica` that has died.
    pub fn remove_replica(&mut self, replica: usize) -> Rulings {
        self.pending_replicas.remove(&replica);
        let rejection = reject_offers(replica, &self.offers.remove(&replica).unwrap_or_default());
        rejection.into_iter().chain(self.finish_if_complete()).collect()
    }

    fn finish_if_complete(&mut self) -> Rulings {
        if !self.pending_replicas.is_empty() {
            return Vec::new();
        }
        let offers = std::mem::take(&mut self.offers);
        let count_common_lines = |file: &LineOffer| {
            let count_in = |others: &Vec<LineOffer>| {
                others.iter().map(|other| file.count_common_lines(other)).max().unwrap_or(0)
            };
            let line_count = offers.values().map(count_in).min().filter(|&count| count > 0)?;
            Some((file.path.clone(), line_count))
        };
        let files = offers.values().next().into_iter().flatten();
        let ruling = Ruling::WriteLines(files.filter_map(count_common_lines).collect());
        let waiting_replicas = offers.iter().filter(|(_, files)| !files.is_empty());
        waiting_replicas.map(|(&replica, _)| (replica, ruling.clone())).collect()
    }
}

fn reject_offers(replica: usize, offers: &[LineOffer]) -> Option<(usize, Ruling)> {
    (!offers.is_empty()).then(|| (replica, Ruling::WriteLines(Vec::new())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer_lines(line_hashes: &[u64]) -> Vec<LineOffer> {
        vec![LineOffer { path: "/log".into(), position: (0, 0), line_hashes: line_hashes.into() }]
    }

    #[test]
    fn common_prefix_of_the_running_replicas_is_written() {
        let mut poll = LinePoll::default();
        assert_eq!(poll.start(0..3).len(), 3);
        assert_eq!(poll.add_offers(0, offer_lines(&[1, 2, 3, 4])), []);
        assert_eq!(poll.add_offers(1, offer_lines(&[1, 2, 9])), []);
        let ruling = Ruling::WriteLines(vec![("/log".into(), 2)]);
        assert_eq!(poll.remove_replica(2), [(0, ruling.clone()), (1, ruling)]);
        assert_eq!(poll.add_offers(2, offer_lines(&[1])), [(2, Ruling::WriteLines(Vec::new()))]);
    }

    #[test]
    fn replica_without_an_offer_blocks_all_lines_and_gets_no_ruling() {
        let mut poll = LinePoll::default();
        poll.start(0..2);
        poll.add_offers(0, offer_lines(&[1]));
        assert_eq!(poll.add_offers(1, Vec::new()), [(0, Ruling::WriteLines(Vec::new()))]);
    }
}
