//! Where the replicas of one rank meet before each change to the file system. It does no I/O.
//!
//! A change waits for every live replica, so that none finds a file changed that it has yet to read.
//! Replicas may still want different changes: a temporary file of a random name, or a folder that
//! only one found missing. Once all wait, each change is made alone, and remembered for the others.

mod line_poll;

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use self::line_poll::LinePoll;
use super::volumes::Instances;
use super::{Kind, Plea, Proposal, Ruling};
use crate::report::Finding;
use crate::tally::{Tally, tally};

/// How long a new folder waits for siblings, who may have seen another rank make it.
const FOLDER_PATIENCE: Duration = Duration::from_secs(2);
const MOST_REMEMBERED: usize = 4096;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Live,
    /// It has completed, and has no more to write.
    Flushed,
    Dead,
}

#[derive(Clone, Default)]
struct Member {
    state: State,
    /// What it waits to do, and since when.
    proposal: Option<(Proposal, Instant)>,
    may_go_alone: bool,
    is_lost: bool,
}

/// A change that is being made.
struct Round {
    /// Those whose version stands.
    winners: Vec<(usize, Proposal)>,
    /// The others, and whether their versions are to be saved.
    losers: (Vec<usize>, bool),
    /// Those who have yet to say whose probe they see.
    lookers: Vec<usize>,
    /// By replica, the first winner that sees the same disk.
    volumes: Vec<usize>,
    /// One for each volume, once those are known.
    performers: Option<Vec<usize>>,
    /// If it has been made before, from which source. It is then made only on a disk that lacks it.
    made_from: Option<OsString>,
    code: i32,
}

impl Round {
    /// Those who are known to see the disk of `first`.
    fn beside(&self, first: usize) -> Vec<usize> {
        (0..self.volumes.len()).filter(|&replica| self.volumes[replica] == first).collect()
    }

    /// The winners that are not lost, by the disk that they see.
    fn disks(&self, members: &[Member]) -> Vec<Vec<usize>> {
        let mut disks = BTreeMap::<_, Vec<_>>::new();
        for &(replica, _) in self.winners.iter().filter(|(r, _)| !members[*r].is_lost) {
            disks.entry(self.volumes[replica]).or_default().push(replica);
        }
        disks.into_values().collect()
    }
}

/// A change that some replicas have not asked for.
struct Precedent {
    proposal: Proposal,
    authors: Vec<usize>,
    owed_to: Vec<usize>,
    code: i32,
}

#[derive(Default)]
pub struct Clerk {
    members: Vec<Member>,
    round: Option<Round>,
    precedents: VecDeque<Precedent>,
    /// Files that only a minority wrote, with one who did.
    strays: BTreeMap<OsString, usize>,
    instances: Instances,
    line_poll: LinePoll,
    /// The dead who have missed no change, in the order of their deaths.
    heirs: Vec<usize>,
    has_failed: bool,
    pub rulings: Vec<(usize, Ruling)>,
    pub findings: Vec<Finding>,
    /// The first file that could not be written, with the error number.
    pub failure: Option<(OsString, i32)>,
}

impl Clerk {
    pub fn new(replicas: usize) -> Self {
        Self { members: vec![Member::default(); replicas], ..Self::default() }
    }

    pub fn hear(&mut self, replica: usize, plea: Plea, now: Instant) {
        match plea {
            Plea::Propose(_) if self.members[replica].state == State::Dead => {
                self.rulings.push((replica, Ruling::Dropped));
            }
            Plea::Propose(proposal) => self.members[replica].proposal = Some((proposal, now)),
            Plea::Sees(first) => {
                if let Some(round) = &mut self.round {
                    round.lookers.retain(|&other| other != replica);
                    round.volumes[replica] = first;
                }
            }
            Plea::Performed(code) => {
                if let Some(round) = &mut self.round {
                    round.performers.iter_mut().for_each(|all| all.retain(|&r| r != replica));
                    round.code = round.code.max(code);
                }
            }
            Plea::Flushed(code) => {
                self.members[replica].state = State::Flushed;
                self.has_failed |= code != 0;
            }
            Plea::HasNewLines => self.start_line_poll(),
            Plea::OfferLines(offers) => {
                self.rulings.extend(self.line_poll.add_offers(replica, offers))
            }
        }
        self.advance(now);
    }

    /// Takes note that a process has died. Its supervisor still finishes what it is doing.
    pub fn bury(&mut self, replica: usize, now: Instant) {
        self.rulings.extend(self.line_poll.remove_replica(replica));
        if self.members[replica].state == State::Live {
            self.members[replica].state = State::Dead;
            self.heirs.push(replica);
            let dropped = self.members[replica].proposal.take();
            self.rulings.extend(dropped.map(|_| (replica, Ruling::Dropped)));
        }
        self.advance(now);
    }

    /// Takes note that a supervisor is lost too.
    pub fn lose(&mut self, replica: usize, now: Instant) {
        self.members[replica].is_lost = true;
        if let Some(round) = &mut self.round {
            if round.made_from.is_some() && round.lookers.contains(&replica) {
                // As without a probe, it is taken to share the disk.
                round.volumes[replica] = round.winners[0].0;
            }
            round.lookers.retain(|&other| other != replica);
            let is_beside = |disk: &Vec<usize>| round.volumes[disk[0]] == round.volumes[replica];
            let next = round.disks(&self.members).into_iter().find(is_beside).map(|disk| disk[0]);
            if let Some(performers) = round.performers.as_mut().filter(|p| p.contains(&replica)) {
                performers.retain(|&other| other != replica);
                performers.extend(next);
                self.rulings.extend(next.map(|next| (next, Ruling::Perform { again: true })));
            }
        }
        self.bury(replica, now);
    }

    /// Once all are dead, the one whose open files are the latest: `preferred`, or the last to die.
    pub fn heir(&self, preferred: Option<usize>) -> Option<usize> {
        let mut able = self.heirs.iter().copied().filter(|&heir| !self.members[heir].is_lost);
        let heir = able.clone().find(|&heir| Some(heir) == preferred).or(able.next_back());
        heir.filter(|_| self.round.is_none() && self.members.iter().all(|m| m.state == State::Dead))
    }

    pub fn is_busy(&self) -> bool {
        self.round.is_some()
    }

    /// Whether all that the rank wrote has reached its files.
    pub fn is_settled(&self) -> bool {
        !self.has_failed && self.members.iter().any(|member| member.state == State::Flushed)
    }

    /// Whether a sibling waits for this replica.
    pub fn is_holding_up(&self, replica: usize) -> bool {
        let member = &self.members[replica];
        let is_awaited = member.state == State::Live && member.proposal.is_none();
        is_awaited
            && self.round.is_none()
            && self.members.iter().any(|other| other.proposal.is_some())
    }

    /// Finds the files that are left, and that only a minority wrote.
    pub fn conclude(&mut self) {
        let stale = self.instances.stale().into_iter();
        self.findings.extend(stale.map(|(replica, path)| Finding::Stale {
            replica,
            path: Path::new(path).display().to_string(),
        }));
        self.forget(0);
        for (path, author) in std::mem::take(&mut self.strays) {
            if self.members[author].state == State::Flushed {
                let versions = vec![(author, "wrote it, and no majority did".into())];
                self.findings.push(Finding::Split { about: about(&path), versions });
            }
        }
    }

    pub fn advance(&mut self, now: Instant) {
        loop {
            self.appoint();
            let is_over = |round: &mut Round| round.performers.as_ref().is_some_and(Vec::is_empty);
            if let Some(round) = self.round.take_if(is_over) {
                self.close(round);
            }
            if self.round.is_some() {
                return;
            }
            if (0..self.members.len()).any(|replica| self.follow_precedent(replica)) {
                continue;
            }
            let Some(first) = self.next_to_go(now) else { return };
            self.open(first);
        }
    }

    /// Polls the live replicas, unless one is changing a file, or has completed and so has no lines.
    fn start_line_poll(&mut self) {
        let is_idle = |member: &Member| member.proposal.is_none() && member.state != State::Flushed;
        if self.round.is_none() && self.members.iter().all(is_idle) {
            let live = (0..self.members.len()).filter(|&r| self.members[r].state == State::Live);
            self.rulings.extend(self.line_poll.start(live));
        }
    }

    /// Has the change made once on each disk, as soon as those are known.
    fn appoint(&mut self) {
        let is_ready = |round: &&mut Round| round.lookers.is_empty() && round.performers.is_none();
        let Some(round) = self.round.as_mut().filter(is_ready) else { return };
        let mut firsts: Vec<_> = round.disks(&self.members).iter().map(|disk| disk[0]).collect();
        if round.made_from.is_some() && round.beside(round.winners[0].0).len() > 1 {
            firsts.clear();
        }
        self.rulings.extend(firsts.iter().map(|&first| (first, Ruling::Perform { again: false })));
        round.performers = Some(firsts);
    }

    /// Whether what a replica wants has been done before, and is now seen to.
    fn follow_precedent(&mut self, replica: usize) -> bool {
        let Some((proposal, _)) = self.members[replica].proposal.clone() else { return false };
        let applies =
            |p: &&mut Precedent| p.owed_to.contains(&replica) && is_same(&p.proposal, &proposal);
        let Some(precedent) = self.precedents.iter_mut().find(applies) else { return false };
        self.members[replica].proposal = None;
        self.members[replica].may_go_alone = false;
        let mut lookers = precedent.authors.clone();
        lookers.retain(|&author| !self.members[author].is_lost);
        precedent.owed_to.retain(|&other| other != replica);
        precedent.authors.push(replica);
        let (code, source) = (precedent.code, precedent.proposal.source.clone());
        if !agree(&precedent.proposal, &proposal) {
            self.findings.push(split(&proposal.path, precedent.authors[0], &[replica]));
            self.rulings.push((replica, Ruling::SetAside));
        } else if let Some(probe) = &proposal.probe
            && code == 0
            && !lookers.is_empty()
        {
            let look = Ruling::Look(vec![(replica, probe.clone())]);
            self.rulings.extend(lookers.iter().map(|&looker| (looker, look.clone())));
            self.round = Some(Round {
                winners: vec![(replica, proposal)],
                losers: Default::default(),
                lookers,
                volumes: (0..self.members.len()).collect(),
                performers: None,
                made_from: Some(source),
                code,
            });
        } else {
            self.rulings.push((replica, Ruling::Done { code, source }));
        }
        true
    }

    /// A replica whose change is to be made now.
    fn next_to_go(&mut self, now: Instant) -> Option<usize> {
        let kind = |member: &Member| member.proposal.as_ref().map(|(proposal, _)| proposal.kind);
        let live = self.members.iter().filter(|member| member.state == State::Live);
        // `None` is the least, so this is a kind only if all wait.
        let first_kind = live.map(kind).min().flatten();
        for member in &mut self.members {
            let Some((proposal, since)) = &member.proposal else {
                member.may_go_alone = false;
                continue;
            };
            member.may_go_alone |= Some(proposal.kind) == first_kind
                || proposal.kind == Kind::MakeFolder && now - *since > FOLDER_PATIENCE;
        }
        self.members.iter().position(|member| member.may_go_alone)
    }

    fn open(&mut self, first: usize) {
        let (wanted, _) = self.members[first].proposal.clone().expect("a proposal");
        let take = |(replica, member): (usize, &mut Member)| {
            let (proposal, _) = member.proposal.take_if(|(other, _)| is_same(other, &wanted))?;
            member.may_go_alone = false;
            Some((replica, proposal))
        };
        let group: Vec<_> = self.members.iter_mut().enumerate().filter_map(take).collect();
        // Each votes for the first that it agrees with.
        let vote = |own| group.iter().position(|(_, other)| agree(other, own));
        let cast: Vec<_> =
            group.iter().enumerate().map(|(index, (_, own))| (index, vote(own))).collect();
        let outcome = tally(&cast, 0);
        let (author, standing) =
            group[if let Tally::Majority(index) = outcome { index } else { 0 }].clone();
        let (winners, losers): (Vec<_>, Vec<_>) =
            group.into_iter().partition(|(_, p)| agree(p, &standing));
        let losers: Vec<_> = losers.into_iter().map(|(replica, _)| replica).collect();
        if outcome == Tally::Split {
            self.findings.push(split(&wanted.path, author, &losers));
        } else {
            let outvoted = |&replica| Finding::Outvoted { replica, about: about(&wanted.path) };
            self.findings.extend(losers.iter().map(outvoted));
        }

        // Without a probe from each, they are taken to share a disk, so that nothing is done twice.
        let probes: Option<Vec<_>> =
            winners.iter().map(|(replica, p)| Some((*replica, p.probe.clone()?))).collect();
        let probes = probes.unwrap_or_default();
        let lookers: Vec<_> = probes.iter().skip(1).map(|&(replica, _)| replica).collect();
        self.rulings.extend(lookers.iter().map(|&looker| (looker, Ruling::Look(probes.clone()))));
        self.heirs.clear();
        self.round = Some(Round {
            volumes: vec![winners[0].0; self.members.len()],
            winners,
            losers: (losers, outcome == Tally::Split),
            lookers,
            performers: None,
            made_from: None,
            code: 0,
        });
    }

    fn close(&mut self, round: Round) {
        let (first, proposal) = round.winners[0].clone();
        let is_late = round.made_from.is_some();
        let disks = if is_late { vec![round.beside(first)] } else { round.disks(&self.members) };
        let Round { winners, losers: (losers, are_saved), made_from, code, .. } = round;
        if code == 0 && is_late && proposal.kind == Kind::Write {
            self.instances.mend(&proposal.path, first);
        } else if code == 0 && proposal.probe.is_some() {
            // Each may have renamed a file of its own.
            let mut changes: Vec<_> = winners.iter().map(|(_, change)| change).collect();
            changes.dedup_by_key(|change| change.source.clone());
            changes.into_iter().for_each(|change| self.instances.follow(change, &disks));
        }
        let done = Ruling::Done { code, source: made_from.unwrap_or(proposal.source.clone()) };
        let overruled = if are_saved { Ruling::SetAside } else { done.clone() };
        self.rulings.extend(winners.iter().map(|(replica, _)| (*replica, done.clone())));
        self.rulings.extend(losers.iter().map(|&replica| (replica, overruled.clone())));
        if proposal.kind == Kind::Write && code != 0 {
            self.has_failed = true;
            self.failure.get_or_insert((proposal.path.clone(), code));
        }

        let sources = winners.iter().map(|(_, winner)| &winner.source);
        for gone in sources.chain((proposal.kind == Kind::Remove).then_some(&proposal.path)) {
            self.strays.remove(gone);
            self.precedents.retain(|p| p.proposal.path != *gone);
        }
        if is_late {
            return;
        }
        let authors: Vec<_> = winners.iter().map(|(replica, _)| *replica).chain(losers).collect();
        let is_absent = |r: &usize| !authors.contains(r) && self.members[*r].state != State::Dead;
        let owed_to: Vec<_> = (0..self.members.len()).filter(is_absent).collect();
        if owed_to.is_empty() {
            // A sibling may have found no need for the other kinds. These it cannot skip, though
            // its threads may come to them in another order.
            let is_due =
                |kind| matches!(kind, Kind::Open | Kind::Sync | Kind::Write | Kind::Rename);
            self.precedents.retain(|p| is_due(p.proposal.kind) && !p.owed_to.is_empty());
        } else {
            self.precedents.push_back(Precedent { proposal, authors, owed_to, code });
            self.forget(MOST_REMEMBERED);
        }
    }

    fn forget(&mut self, kept: usize) {
        for precedent in self.precedents.drain(..self.precedents.len().saturating_sub(kept)) {
            let absent =
                precedent.owed_to.iter().filter(|&&r| self.members[r].state != State::Dead);
            if precedent.proposal.kind == Kind::Write && precedent.authors.len() <= absent.count() {
                self.strays.insert(precedent.proposal.path, precedent.authors[0]);
            }
        }
    }
}

fn is_same(one: &Proposal, other: &Proposal) -> bool {
    (one.kind, &one.path) == (other.kind, &other.path)
}

/// A file that all rename was compared when it was written.
fn agree(one: &Proposal, other: &Proposal) -> bool {
    one.digest == other.digest || one.kind == Kind::Rename && one.source == other.source
}

fn about(path: &OsString) -> String {
    format!("the file {}", Path::new(path).display())
}

fn split(path: &OsString, author: usize, others: &[usize]) -> Finding {
    let saved = |&replica| {
        (replica, format!("is in {}", super::shadow::aside(path.as_ref(), replica).display()))
    };
    let versions = [(author, "is in the file".into())].into_iter().chain(others.iter().map(saved));
    Finding::Split { about: about(path), versions: versions.collect() }
}

#[cfg(test)]
mod tests;
