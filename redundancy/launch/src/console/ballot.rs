//! Merges the standard output of one rank's replicas, line by line, by vote.

use std::collections::VecDeque;

use regex::bytes::RegexSet;
use twox_hash::XxHash3_64;

use super::lines::Lines;
use crate::report::Finding;
use crate::tally::{Tally, tally};
use crate::wire::WINDOW;

/// The lines by which a majority may be ahead of the last replica.
const LONGEST_LEAD: usize = 1 << 18;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Open,
    /// The replica has completed, so the end of its output is a vote too.
    Complete,
    /// The replica has died. It has a say only once all have, and none after its last whole line.
    Cut,
}

#[derive(Clone, Default)]
struct Voter {
    lines: Lines,
    state: State,
    /// The compared lines that it has passed, and the exempt ones since the last of those.
    position: (u64, u64),
    is_outvoted: bool,
}

impl Voter {
    /// Its next line, which is empty at the end of its output.
    fn vote(&self) -> Option<&[u8]> {
        self.lines.first(b"\n").or((self.state == State::Complete).then(|| self.lines.rest()))
    }
}

/// Lets nothing through twice: neither the start of a line, nor the lines before a fresh start.
#[derive(Default)]
struct Screen {
    line: u64,
    /// The line and the column that have been reached.
    shown: (u64, usize),
    text: Vec<u8>,
}

impl Screen {
    fn show_start(&mut self, start: &[u8]) {
        if (self.line, start.len()) > self.shown {
            let column = if self.line == self.shown.0 { self.shown.1 } else { 0 };
            self.text.extend_from_slice(&start[column..]);
            self.shown = (self.line, start.len());
        }
    }

    fn show(&mut self, line: &[u8]) {
        if (self.line, line.len()) < self.shown && self.line == self.shown.0 {
            self.text.push(b'\n');
        }
        self.show_start(line);
        self.line += 1;
        self.shown = self.shown.max((self.line, 0));
    }
}

pub struct Ballot {
    voters: Vec<Voter>,
    exempt: RegexSet,
    /// As a voter's, for what has been shown.
    position: (u64, u64),
    /// The digests of the last settled lines, for replicas that have yet to print them.
    settled: VecDeque<u64>,
    screen: Screen,
    findings: Vec<Finding>,
}

impl Ballot {
    pub fn new(replicas: usize, exempt: &RegexSet) -> Self {
        Self {
            voters: vec![Voter::default(); replicas],
            exempt: exempt.clone(),
            position: (0, 0),
            settled: VecDeque::new(),
            screen: Screen::default(),
            findings: Vec::new(),
        }
    }

    /// Expects all output again, and shows only what goes beyond what has been shown.
    pub fn restart(&mut self) {
        let shown = self.screen.shown;
        *self = Self::new(self.voters.len(), &self.exempt);
        self.screen.shown = shown;
    }

    pub fn push(&mut self, replica: usize, bytes: &[u8]) {
        self.voters[replica].lines.push(bytes);
        self.advance();
    }

    pub fn close(&mut self, replica: usize, has_completed: bool) {
        self.voters[replica].state = if has_completed { State::Complete } else { State::Cut };
        self.advance();
    }

    /// Shows an unfinished line that a majority has, such as a prompt.
    pub fn show_prompt(&mut self) {
        let is_current = |voter: &Voter| voter.position == self.position && voter.vote().is_none();
        let live = self.voters.iter().enumerate().filter(|(_, voter)| voter.state != State::Cut);
        let ready = live.clone().filter(|(_, voter)| is_current(voter));
        let cast: Vec<_> = ready.map(|(replica, voter)| (replica, voter.lines.rest())).collect();
        if let Tally::Majority(replica) = tally(&cast, live.count() - cast.len()) {
            self.screen.show_start(self.voters[replica].lines.rest());
        }
    }

    pub fn take_text(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.screen.text)
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    pub fn take_freed(&mut self, replica: usize) -> usize {
        self.voters[replica].lines.take_freed()
    }

    /// Whether a sibling cannot print on until this replica does.
    pub fn is_holding_up(&self, replica: usize) -> bool {
        let is_full =
            |voter: &Voter| voter.state == State::Open && voter.lines.rest().len() >= WINDOW;
        self.is_awaited(&self.voters[replica]) && self.voters.iter().any(is_full)
    }

    fn is_awaited(&self, voter: &Voter) -> bool {
        voter.state == State::Open && voter.vote().is_none()
    }

    fn advance(&mut self) {
        loop {
            (0..self.voters.len()).for_each(|replica| self.catch_up(replica));
            let open = self.voters.iter().filter(|voter| voter.state == State::Open);
            let lead = open.map(|voter| self.position.0 - voter.position.0).max().unwrap_or(0);
            self.settled.drain(..self.settled.len() - lead as usize);
            if self.settled.len() >= LONGEST_LEAD || !self.settle() {
                break;
            }
        }
        if self.are_all_cut() {
            let current = self.voters.iter().filter(|voter| voter.position == self.position);
            let last_words = current.map(|voter| voter.lines.rest()).max_by_key(|rest| rest.len());
            self.screen.show_start(last_words.unwrap_or_default());
        } else if self.voters.iter().any(|voter| voter.state == State::Complete) {
            let dead = self.voters.iter_mut().filter(|voter| voter.state == State::Cut);
            dead.for_each(|voter| voter.lines.discard(voter.lines.rest().len()));
        }
    }

    fn are_all_cut(&self) -> bool {
        self.voters.iter().all(|voter| voter.state == State::Cut)
    }

    /// Takes a replica past its exempt lines, and past those that are settled.
    fn catch_up(&mut self, replica: usize) {
        let voter = &mut self.voters[replica];
        while let Some(line) = voter.vote() {
            let (length, lag) = (line.len(), (self.position.0 - voter.position.0) as usize);
            if length > 0 && is_exempt(&self.exempt, line) {
                // Whoever comes first shows it.
                if voter.position == self.position {
                    self.screen.show(line);
                    self.position.1 += 1;
                }
                voter.position.1 += 1;
            } else if lag > 0 {
                // No digests are kept for the dead.
                let differs = voter.state != State::Cut
                    && self.settled[self.settled.len() - lag] != XxHash3_64::oneshot(line);
                voter.position = (voter.position.0 + 1, 0);
                if differs && !std::mem::replace(&mut voter.is_outvoted, true) {
                    self.findings
                        .push(Finding::Outvoted { replica, about: "standard output".into() });
                }
            } else {
                return;
            }
            voter.lines.discard(length);
        }
    }

    /// Shows the next line, if the votes allow it.
    fn settle(&mut self) -> bool {
        let has_say = |voter: &Voter| voter.state != State::Cut || self.are_all_cut();
        let votes = self.voters.iter().enumerate().filter(|(_, voter)| has_say(voter));
        let cast: Vec<_> =
            votes.filter_map(|(replica, voter)| Some((replica, voter.vote()?))).collect();
        let awaited = self.voters.iter().filter(|voter| self.is_awaited(voter)).count();
        let Some(&(_, fallback)) = cast.iter().find(|(_, line)| !line.is_empty()) else {
            return false;
        };
        let outcome = tally(&cast, awaited);
        let line = match outcome {
            Tally::Open => return false,
            Tally::Majority(replica) => self.voters[replica].vote().expect("a vote"),
            // Replicas that are killed as a job fails have different last words.
            Tally::Split if self.are_all_cut() => fallback,
            Tally::Split => {
                let about = format!("line {} of standard output", self.screen.line + 1);
                let versions = cast.iter().map(|&(replica, line)| (replica, quote(line))).collect();
                self.findings.push(Finding::Split { about, versions });
                fallback
            }
        };
        self.screen.show(line);
        self.settled.push_back(XxHash3_64::oneshot(line));
        self.position = (self.position.0 + 1, 0);
        if outcome == Tally::Split {
            // Nobody is outvoted, so all pass this line unchecked.
            for voter in &mut self.voters {
                let Some(length) = voter.vote().map(<[u8]>::len) else { continue };
                voter.lines.discard(length);
                voter.position = self.position;
            }
        }
        true
    }
}

pub fn is_exempt(patterns: &RegexSet, line: &[u8]) -> bool {
    !patterns.is_empty() && patterns.is_match(line.strip_suffix(b"\n").unwrap_or(line))
}

fn quote(line: &[u8]) -> String {
    match line.len() {
        0 => "(the end of its output)".into(),
        length => format!("{:?}", String::from_utf8_lossy(&line[..length.min(400)])),
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// Delivers the replicas' texts in random pieces. One that ends in `†` is of a replica that dies.
    fn merge(texts: &[&str], seed: u64) -> (String, Vec<Finding>) {
        let mut random = StdRng::seed_from_u64(seed);
        let mut ballot = Ballot::new(texts.len(), &RegexSet::new(["^time"]).unwrap());
        let mut open: Vec<_> =
            texts.iter().map(|t| t.trim_end_matches('†').as_bytes()).enumerate().collect();
        while !open.is_empty() {
            let index = random.random_range(..open.len());
            let (replica, rest) = open[index];
            if rest.is_empty() {
                ballot.close(replica, !texts[replica].ends_with('†'));
                open.remove(index);
            } else {
                let (piece, rest) = rest.split_at(random.random_range(1..=rest.len().min(5)));
                ballot.push(replica, piece);
                open[index].1 = rest;
            }
            ballot.show_prompt();
        }
        (String::from_utf8(ballot.take_text()).unwrap(), ballot.take_findings())
    }

    #[test]
    fn output_appears_once_wherever_replicas_die() {
        let text = "one\n\ntime 1\nthree\nno end";
        for (seed, cut) in (0..2000).zip((0..=text.len()).cycle()) {
            let [early, late] = [cut / 2, cut].map(|cut| format!("{}†", &text[..cut]));
            assert_eq!(merge(&[&late, text, &early], seed), (text.into(), vec![]));
            assert_eq!(merge(&[&early, &late], seed), (text[..cut].into(), vec![]));
        }
    }

    #[test]
    fn a_majority_corrects_a_changed_missing_or_added_line_and_names_the_replica() {
        for (seed, wrong) in (0..600).zip(["a\nX\nc\n", "a\nb\n", "a\nb\nc\nd\n"].iter().cycle()) {
            let outvoted = Finding::Outvoted { replica: 0, about: "standard output".into() };
            assert_eq!(
                merge(&[wrong, "a\nb\nc\n", "a\nb\nc\n"], seed),
                ("a\nb\nc\n".into(), vec![outvoted])
            );
        }
    }

    #[test]
    fn two_replicas_that_differ_are_both_quoted() {
        let versions = vec![(0, r#""1.5\n""#.into()), (1, r#""1.7\n""#.into())];
        let split = [Finding::Split { about: "line 2 of standard output".into(), versions }];
        for seed in 0..200 {
            let (text, findings) = merge(&["a\n1.5\nz\n", "a\n1.7\nz\n"], seed);
            assert_eq!((text.as_str(), &findings[..]), ("a\n1.5\nz\n", &split[..]));
            assert_eq!(merge(&["a\n", "a\nb\n"], seed).1.len(), 1);
        }
    }

    #[test]
    fn exempt_lines_may_differ_in_text_and_number() {
        for seed in 0..200 {
            let (text, findings) = merge(&["a\ntime 1\nb\n", "a\ntime 2\nb\ntime 3\n"], seed);
            assert!(["a\ntime 1\nb\ntime 3\n", "a\ntime 2\nb\ntime 3\n"].contains(&text.as_str()));
            assert_eq!(findings, []);
        }
    }

    #[test]
    fn what_arrives_of_a_dead_replica_has_no_say() {
        let mut ballot = Ballot::new(2, &RegexSet::empty());
        ballot.close(0, false);
        ballot.push(1, b"a\nb\n");
        ballot.push(0, b"a\nKilled\nc\n");
        ballot.close(1, true);
        assert_eq!((ballot.take_text(), ballot.take_findings()), (b"a\nb\n".into(), vec![]));
    }

    #[test]
    fn a_prompt_is_shown_at_once_and_not_again_after_a_fresh_start() {
        let mut ballot = Ballot::new(2, &RegexSet::empty());
        (0..2).for_each(|replica| ballot.push(replica, b"hello\nsize? "));
        ballot.show_prompt();
        assert_eq!(ballot.take_text(), b"hello\nsize? ");
        ballot.restart();
        (0..2).for_each(|replica| ballot.push(replica, b"hello\nsize? 4\n"));
        assert_eq!(ballot.take_text(), b"4\n");
    }

    #[test]
    fn a_silent_replica_is_found_to_hold_up_the_others_before_memory_grows() {
        for replicas in [2, 3] {
            let mut ballot = Ballot::new(replicas, &RegexSet::empty());
            let text = b"line\n".repeat(LONGEST_LEAD + WINDOW / 4);
            (1..replicas).for_each(|replica| ballot.push(replica, &text));
            assert!(ballot.is_holding_up(0) && !ballot.is_holding_up(1));
            ballot.close(0, false);
            assert!(ballot.take_text() == text);
        }
    }
}
