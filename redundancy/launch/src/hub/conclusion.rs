//! Keeps the record of a job, and works out its exit code.

use std::time::Instant;

use nix::sys::signal::Signal;
use redundancy::supervision::Counts;
use redundancy::{Layout, Process};

use crate::placement::Separation;
use crate::report::Finding;
use crate::roster::{Ending, Roster};
use crate::tally::{Tally, tally};
use crate::wire::ORPHANS_GRACE;
use crate::{Death, Difference, Outvoted, Replica, Report, StaleFile};

/// One difference usually brings many more.
const MOST_DIFFERENCES: usize = 5;

const ORPHANED: &str = "the program ended before its children, so what they wrote may be \
                        incomplete; have it wait for them, or end them";

/// Why a job was cut short.
pub enum Stop {
    /// With this exit code and message.
    Failed(u8, String),
    /// Something went wrong that a fresh start may cure.
    AtStart(String),
    NeverStarted(Replica, Ending),
    Interrupted,
}

pub struct Record<'a> {
    layout: &'a Layout,
    began: Instant,
    hosts: Vec<String>,
    /// Those whose children were given up on.
    outstayed: Vec<Process>,
    report: Report,
}

impl<'a> Record<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let hosts = vec![String::new(); layout.processes()];
        Self {
            layout,
            began: Instant::now(),
            hosts,
            outstayed: Vec::new(),
            report: Report::default(),
        }
    }

    pub fn seat(&mut self, process: Process, host: &str) {
        self.hosts[process] = host.into();
    }

    pub fn place(&mut self, separation: Separation) {
        self.report.separation =
            (self.layout.processes() > self.layout.ranks()).then_some(separation);
    }

    pub fn replica(&self, process: Process) -> Replica {
        let (rank, replica) = self.layout.role(process);
        Replica { rank, replica, host: self.hosts[process].clone() }
    }

    pub fn count(&mut self, counts: &Counts) {
        self.report.add_counts(counts);
    }

    pub fn death(&mut self, process: Process, cause: String) {
        let seconds = self.began.elapsed().as_secs_f64();
        self.report.deaths.push(Death { who: self.replica(process), cause, seconds });
    }

    pub fn has_deaths(&self) -> bool {
        !self.report.deaths.is_empty()
    }

    /// Returns what the user should hear of it.
    pub fn outstay(&mut self, process: Process) -> String {
        self.outstayed.push(process);
        format!("{} left children that still ran after {ORPHANS_GRACE:?}", self.replica(process))
    }

    pub fn mismatch(&mut self, rank: usize) {
        if let Err(place) = self.report.mismatched_ranks.binary_search(&rank) {
            self.report.mismatched_ranks.insert(place, rank);
        }
    }

    /// Returns what the user should hear of it before the job ends.
    pub fn find(&mut self, rank: usize, finding: Finding) -> Option<String> {
        match finding {
            Finding::Outvoted { replica, about } => {
                let process = self.layout.process(rank, replica);
                if self.is_outvoted(process) {
                    return None;
                }
                let who = self.replica(process);
                let note = format!("{who} was outvoted on {about}");
                self.report.outvoted.push(Outvoted { who, about });
                Some(note)
            }
            Finding::Stale { replica, path } => {
                let host = self.replica(self.layout.process(rank, replica)).host;
                self.report.stale_files.push(StaleFile { host, path });
                None
            }
            Finding::Split { about, versions } => {
                let note =
                    format!("the replicas of rank {rank} differ in {about}, so the job will fail");
                self.report.difference_count += 1;
                if self.report.differences.len() < MOST_DIFFERENCES {
                    self.report.differences.push(Difference { rank, about, versions });
                }
                (self.report.difference_count == 1).then_some(note)
            }
        }
    }

    pub fn conclude(
        mut self,
        roster: &Roster,
        stop: Option<Stop>,
        interruption: Option<(Instant, Signal)>,
    ) -> Report {
        let signal = interruption.map(|(_, signal)| signal);
        if let (Some(_), Some((time, _))) = (&stop, interruption) {
            // The others died because they were told to.
            self.report.deaths.retain(|death| death.seconds < (time - self.began).as_secs_f64());
        }
        let ranks = 0..self.layout.ranks();
        let codes: Vec<_> = ranks.clone().map(|rank| self.settle_code(roster, rank)).collect();
        let deaths =
            |rank| self.report.deaths.iter().filter(|death| death.who.rank == rank).count();
        let is_alone =
            |&rank: &usize| deaths(rank) > 0 && deaths(rank) + 1 == self.layout.replicas(rank);
        self.report.uncompared_ranks = ranks.clone().filter(is_alone).collect();
        self.report.started = roster.have_all_started();

        let is_discredited = |&rank: &usize| {
            roster.survivors(rank).next().is_some()
                && roster.survivors(rank).all(|p| self.is_outvoted(p))
        };
        let failure = match (stop, signal) {
            (Some(Stop::NeverStarted(who, ending)), None) => Some(never_started(&who, &ending)),
            _ if self.report.difference_count > 0 => Some((
                3,
                "the replicas' output differs, and no majority settles it; if lines may differ, \
                 name them with --exempt"
                    .into(),
            )),
            (Some(Stop::Failed(code, message)), None) => Some((code, message)),
            (Some(Stop::AtStart(cause)), None) => {
                Some((1, format!("{cause}, and the job cannot be started again")))
            }
            (Some(_), signal) => {
                signal.map(|signal| (128 + signal as u8, format!("the job was ended by {signal}")))
            }
            (None, _) => ranks.clone().find(is_discredited).map(|rank| {
                (3, format!("rank {rank} was left with no replica that had not been outvoted"))
            }),
        };
        let own_code = codes.into_iter().find(|&code| code != 0).unwrap_or(0);
        // What the children of a dead replica wrote has no say.
        let has_orphans = self.outstayed.iter().any(|&process| roster.code(process).is_some());
        let failure = failure.or((has_orphans && own_code == 0).then(|| (1, ORPHANED.into())));
        let (exit_code, error) =
            failure.map_or((own_code, None), |(code, error)| (code, Some(error)));
        Report { exit_code, error, ..self.report }
    }

    /// The exit code of the replicas of `rank` that completed.
    fn settle_code(&mut self, roster: &Roster, rank: usize) -> u8 {
        let codes = self.layout.siblings(rank).map(|process| roster.code(process)).enumerate();
        let cast: Vec<_> = codes.filter_map(|(replica, code)| Some((replica, code?))).collect();
        let about = || "the exit code".to_string();
        let Tally::Majority(winner) = tally(&cast, 0) else {
            if !cast.is_empty() {
                let versions =
                    cast.iter().map(|&(replica, code)| (replica, code.to_string())).collect();
                self.find(rank, Finding::Split { about: about(), versions });
            }
            return 0;
        };
        let code = roster.code(self.layout.process(rank, winner)).expect("a vote");
        for &(replica, _) in cast.iter().filter(|&&(_, other)| other != code) {
            self.find(rank, Finding::Outvoted { replica, about: about() });
        }
        code
    }

    fn is_outvoted(&self, process: Process) -> bool {
        let role = self.layout.role(process);
        self.report.outvoted.iter().any(|Outvoted { who, .. }| (who.rank, who.replica) == role)
    }
}

fn never_started(who: &Replica, ending: &Ending) -> (u8, String) {
    match ending {
        Ending::Unable(_) => (2, format!("{who} {ending}")),
        Ending::Exit(0) => (
            2,
            format!(
                "{who} ended without initialising MPI through stencilguard, so nothing was \
                 protected; the program must call MPI_Init in a shared MPI library, and a script \
                 must leave LD_PRELOAD alone"
            ),
        ),
        _ => (ending.failure_code(), format!("{who} {ending} before it initialised MPI")),
    }
}
