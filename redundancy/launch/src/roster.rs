//! Who has started, finished and ended, and what that means for the job. It does no I/O.

use std::fmt;

use nix::sys::signal::Signal;
use redundancy::{Layout, Process};
use serde::{Deserialize, Serialize};

/// How a process ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exit(u8),
    Signal(i32),
    /// Its supervisor fell silent or hung up.
    Lost,
    /// The program could not be started, for this reason.
    Unable(String),
}

impl Ending {
    /// The code with which the program chose to end. A shell passes on a signal as 128 more.
    pub fn chosen_code(&self) -> Option<u8> {
        match *self {
            Self::Exit(code) if !(129..=192).contains(&code) => Some(code),
            _ => None,
        }
    }

    /// The exit code of a job that fails by this.
    pub fn failure_code(&self) -> u8 {
        match *self {
            Self::Exit(0) | Self::Lost => 1,
            Self::Exit(code) => code,
            Self::Signal(signal) => 128 + signal as u8,
            Self::Unable(_) => 2,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exit(code) => write!(formatter, "exited with code {code}"),
            Self::Signal(number) => match Signal::try_from(*number) {
                Ok(signal) => write!(formatter, "was killed by {signal}"),
                Err(_) => write!(formatter, "was killed by signal {number}"),
            },
            Self::Lost => write!(formatter, "was lost with its supervisor or host"),
            Self::Unable(reason) => write!(formatter, "could not be started: {reason}"),
        }
    }
}

/// What the end of a process means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consequence {
    /// It ran to the program's end.
    Completed,
    /// It died, and its rank has this many replicas left.
    Died { left: usize },
    /// It died while others may be waiting for it in `MPI_Init`.
    DiedAtStart,
    /// The program ended by its own choice, or could not begin, without initialising MPI.
    NeverStarted,
}

#[derive(Clone, Default)]
struct Member {
    has_started: bool,
    has_finished: bool,
    is_evicted: bool,
    /// With whether it completed.
    end: Option<(Ending, bool)>,
}

impl Member {
    fn is_dead(&self) -> bool {
        matches!(self.end, Some((_, false)))
    }

    /// How far it is known to have come.
    fn stage(&self) -> u8 {
        if self.is_dead() { 0 } else { u8::from(self.has_finished) + u8::from(self.end.is_some()) }
    }
}

pub struct Roster {
    layout: Layout,
    members: Vec<Member>,
    have_all_finished: bool,
}

impl Roster {
    pub fn new(layout: &Layout) -> Self {
        let members = vec![Member::default(); layout.processes()];
        Self { layout: layout.clone(), members, have_all_finished: false }
    }

    pub fn start(&mut self, process: Process) {
        self.members[process].has_started = true;
    }

    pub fn finish(&mut self, process: Process) {
        self.members[process].has_finished = true;
    }

    pub fn end(&mut self, process: Process, ending: Ending) -> Consequence {
        let is_chosen = ending.chosen_code().is_some();
        let is_unable = matches!(ending, Ending::Unable(_));
        let has_completed = is_chosen && self.have_all_finished;
        self.members[process].end = Some((ending, has_completed));
        match () {
            () if has_completed => Consequence::Completed,
            () if is_unable || is_chosen && !self.members[process].has_started => {
                Consequence::NeverStarted
            }
            () if !is_chosen && !self.have_all_started() => Consequence::DiedAtStart,
            () => Consequence::Died { left: self.survivors(self.layout.role(process).0).count() },
        }
    }

    /// Whether the process is to be killed now. The last of a rank is spared.
    pub fn evict(&mut self, process: Process) -> bool {
        let stays = |&other: &Process| other != process && !self.members[other].is_evicted;
        let has_heir = self.survivors(self.layout.role(process).0).any(|other| stays(&other));
        let is_due = has_heir && self.is_running(process) && !self.is_evicted(process);
        self.members[process].is_evicted |= is_due;
        is_due
    }

    /// True once, when the last process that runs has finished.
    pub fn have_all_just_finished(&mut self) -> bool {
        let is_news = !self.have_all_finished
            && self.members.iter().all(|member| member.has_finished || member.end.is_some());
        self.have_all_finished |= is_news;
        is_news
    }

    pub fn have_all_started(&self) -> bool {
        self.members.iter().all(|member| member.has_started)
    }

    pub fn is_running(&self, process: Process) -> bool {
        self.members[process].end.is_none()
    }

    pub fn is_evicted(&self, process: Process) -> bool {
        self.members[process].is_evicted
    }

    /// The exit code of a process that has completed.
    pub fn code(&self, process: Process) -> Option<u8> {
        let (ending, has_completed) = self.members[process].end.as_ref()?;
        ending.chosen_code().filter(|_| *has_completed)
    }

    /// The replicas of `rank` that run or have completed.
    pub fn survivors(&self, rank: usize) -> impl Iterator<Item = Process> {
        self.layout.siblings(rank).filter(|&process| !self.members[process].is_dead())
    }

    /// Whether the process runs, and a sibling has finished or exited before it.
    pub fn is_behind(&self, process: Process) -> bool {
        let is_ahead = |other: Process| self.members[other].stage() > self.members[process].stage();
        self.is_running(process) && self.layout.siblings(self.layout.role(process).0).any(is_ahead)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KILLED: Ending = Ending::Signal(9);

    /// Two ranks of two replicas: processes 0 and 2 are rank 0.
    fn started() -> Roster {
        let mut roster = Roster::new(&Layout::new(2, 2).unwrap());
        (0..4).for_each(|process| roster.start(process));
        roster
    }

    #[test]
    fn a_death_before_all_have_started_is_told_from_a_program_that_gives_up() {
        let end = |ending| Roster::new(&Layout::new(2, 2).unwrap()).end(1, ending);
        assert_eq!(end(KILLED), Consequence::DiedAtStart);
        assert_eq!(end(Ending::Exit(137)), Consequence::DiedAtStart);
        assert_eq!(end(Ending::Exit(0)), Consequence::NeverStarted);
    }

    #[test]
    fn the_death_of_the_last_unfinished_process_releases_the_others_once() {
        let mut roster = started();
        (0..3).for_each(|process| roster.finish(process));
        assert!(!roster.have_all_just_finished() && roster.is_behind(3) && !roster.is_behind(2));
        assert_eq!(roster.end(3, KILLED), Consequence::Died { left: 1 });
        assert!(roster.have_all_just_finished() && !roster.have_all_just_finished());
        assert_eq!(roster.end(0, Ending::Exit(5)), Consequence::Completed);
        assert!(roster.is_behind(2) && !roster.is_behind(1));
        assert_eq!(roster.end(2, KILLED), Consequence::Died { left: 1 });
        assert_eq!(roster.end(1, KILLED), Consequence::Died { left: 0 });
    }

    #[test]
    fn an_exit_without_finishing_is_a_death() {
        assert_eq!(started().end(0, Ending::Exit(0)), Consequence::Died { left: 1 });
    }

    #[test]
    fn siblings_that_accuse_each_other_are_not_both_evicted() {
        let mut roster = started();
        assert_eq!([0, 0, 2].map(|process| roster.evict(process)), [true, false, false]);
    }
}
