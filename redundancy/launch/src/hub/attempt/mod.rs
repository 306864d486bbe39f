//! One start of a job, from the first supervisor's greeting to the last process's end.

mod endings;
mod output;
mod signals;

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use redundancy::Process;
use redundancy::supervision::{Event, Notice};

use self::signals::SignalProposals;
use super::conclusion::{Record, Stop};
use super::filing::Filing;
use super::streams::Streams;
use super::{Input, News};
use crate::files::Plea;
use crate::placement::{self, Seat};
use crate::report::Finding;
use crate::roster::Roster;
use crate::wire::{Assignment, Down, Hello, SILENCE, Stream, Up};
use crate::{Job, Report};

/// When a job must end, the other processes get this long to print why.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Peer {
    link: Option<Sender<Down>>,
    seat: Option<Seat>,
    /// By stream.
    is_closed: [bool; 2],
    behind_since: Option<Instant>,
}

pub struct Attempt<'a> {
    job: &'a Job,
    streams: &'a mut Streams,
    filing: Filing,
    may_restart: bool,
    peers: Vec<Peer>,
    roster: Roster,
    record: Record<'a>,
    /// Whether the processes have been started.
    pub is_under_way: bool,
    /// The last time that a supervisor joined or a process started MPI, until all have.
    starting_since: Option<Instant>,
    /// When and why all processes are to be killed.
    stop: Option<(Instant, Stop)>,
    /// When which signal asked the job to end.
    interruption: Option<(Instant, Signal)>,
    /// News of deaths waits a moment, since it is no news if the whole program is failing.
    notes: VecDeque<(Instant, String)>,
    /// By rank, while its replicas agree on when to run signal handlers.
    signal_proposals: BTreeMap<usize, SignalProposals>,
}

impl<'a> Attempt<'a> {
    pub fn new(job: &'a Job, streams: &'a mut Streams, filing: Filing, may_restart: bool) -> Self {
        Self {
            job,
            streams,
            filing,
            may_restart,
            peers: (0..job.layout.processes()).map(|_| Peer::default()).collect(),
            roster: Roster::new(&job.layout),
            record: Record::new(&job.layout),
            is_under_way: false,
            starting_since: Some(Instant::now()),
            stop: None,
            interruption: None,
            notes: VecDeque::new(),
            signal_proposals: BTreeMap::new(),
        }
    }

    pub fn is_over(&self) -> bool {
        let is_done = |(process, peer): (Process, &Peer)| {
            !self.roster.is_running(process) && peer.is_closed == [true; 2]
        };
        // A process in the kernel's grip does not die when it is killed.
        let patience = if self.is_under_way { SILENCE } else { Duration::ZERO };
        let is_overdue = |(time, _): &(Instant, Stop)| Instant::now() >= *time + patience;
        let is_given_up =
            self.stop.as_ref().is_some_and(is_overdue) && !self.streams.is_congested();
        (is_given_up || self.peers.iter().enumerate().all(is_done)) && !self.filing.is_busy()
    }

    /// Dismisses the supervisors. There is no report if the job is to be started afresh.
    pub fn conclude(mut self) -> Option<Report> {
        for rank in 0..self.job.layout.ranks() {
            self.filing.clerks[rank].conclude();
            self.file(rank);
        }
        for process in 0..self.peers.len() {
            let is_written = self.filing.is_written(self.job.layout.role(process).0);
            self.send(process, Down::Leave { is_written });
        }
        let stop = self.stop.map(|(_, stop)| stop);
        if let Some(Stop::AtStart(cause)) = &stop
            && self.may_restart
            && self.interruption.is_none()
            && self.streams.restart()
        {
            self.streams.note(format_args!("{cause}; starting the job afresh"));
            return None;
        }

        Some(self.filing.conclude(self.record.conclude(&self.roster, stop, self.interruption)))
    }

    pub fn hear(&mut self, news: News) {
        match news {
            News::Joined(hello, link) => self.admit(hello, link),
            News::Said(process, _) | News::Lost(process) if process >= self.peers.len() => {}
            News::Said(process, Up::Event(event)) => self.heed(process, event),
            News::Said(process, Up::Text(stream, bytes)) => self.take_text(process, stream, &bytes),
            News::Said(process, Up::Fed) => {
                self.streams.feed.acknowledge(self.job.layout.role(process).1);
                self.peers[process].behind_since = None;
                self.feed();
            }
            News::Said(process, Up::Ended(ending)) => self.bury(process, ending),
            News::Said(process, Up::Files(plea)) => {
                let (rank, replica) = self.job.layout.role(process);
                // A supervisor offers lines even while its process is stopped.
                if !matches!(plea, Plea::HasNewLines | Plea::OfferLines(_)) {
                    self.peers[process].behind_since = None;
                }
                self.filing.hear(rank, replica, plea);
                self.file(rank);
            }
            News::Said(process, Up::Outstayed) => self.streams.note(self.record.outstay(process)),
            News::Said(_, Up::Ping(_)) => {}
            News::Lost(process) => self.lose(process),
            // After a death it has only complaints about what is being dealt with.
            News::LauncherSaid(_) if self.record.has_deaths() => {}
            News::LauncherSaid(line) => self.streams.print(Stream::Errors, line),
        }
    }

    pub fn serve_console(&mut self, input: Input) {
        let was_congested = self.streams.is_congested();
        self.streams.serve(input);
        if was_congested && !self.streams.is_congested() {
            (0..self.job.layout.ranks()).for_each(|rank| self.show(rank));
        }
        self.feed();
    }

    /// A second request to end the job kills it.
    pub fn forward(&mut self, signal: Signal) {
        (0..self.peers.len()).for_each(|process| self.send(process, Down::Signal(signal as i32)));
        if matches!(signal, Signal::SIGUSR1 | Signal::SIGUSR2) {
            return;
        }
        // `timeout` sends its signal twice, to the child and to its group.
        let (first, _) = *self.interruption.get_or_insert((Instant::now(), signal));
        if first.elapsed() > GRACE / 4 || !self.is_under_way {
            self.stop(Duration::ZERO, Stop::Interrupted);
        }
    }

    pub fn tick(&mut self, has_launcher_ended: bool) {
        let deadline = self.job.deadline;
        if has_launcher_ended && !self.is_under_way {
            let launcher = self.job.launcher.path().display();
            self.stop(GRACE / 4, Stop::Failed(1, format!("{launcher} could not start the job")));
        }
        if self.starting_since.take_if(|since| since.elapsed() > deadline.max(SILENCE)).is_some() {
            if self.is_under_way {
                self.streams.note(
                    "the program has not initialised MPI yet, so nothing is protected so far",
                );
            } else {
                self.stop(
                    Duration::ZERO,
                    Stop::AtStart("not every supervisor has reported".into()),
                );
            }
        }
        if self.interruption.is_some_and(|(time, _)| time.elapsed() > deadline) {
            self.stop(Duration::ZERO, Stop::Interrupted);
        }
        match &self.stop {
            Some((time, _)) if *time <= Instant::now() => {
                (0..self.peers.len()).for_each(|p| self.kill(p))
            }
            Some(_) => {}
            None => self.watch_over(),
        }
        for rank in 0..self.job.layout.ranks() {
            self.streams.ballots[rank].show_prompt();
            self.show(rank);
            self.filing.clerks[rank].advance(Instant::now());
            self.file(rank);
        }
    }

    /// Evicts those who have held up their siblings for too long, and tells of deaths.
    fn watch_over(&mut self) {
        for process in 0..self.peers.len() {
            let (rank, replica) = self.job.layout.role(process);
            let is_behind = self.roster.is_behind(process)
                || self.owes_signal_proposal(process)
                || self.streams.ballots[rank].is_holding_up(replica)
                || self.filing.clerks[rank].is_holding_up(replica)
                || rank == 0 && self.streams.feed.is_holding_up(replica);
            let since = &mut self.peers[process].behind_since;
            if !is_behind || self.streams.is_congested() {
                *since = None;
            } else if since.get_or_insert_with(Instant::now).elapsed() > self.job.deadline {
                self.evict(process);
            }
        }
        while self.notes.front().is_some_and(|(time, _)| time.elapsed() > GRACE / 2) {
            self.streams.note(self.notes.pop_front().expect("a note").1);
        }
    }

    fn admit(&mut self, hello: Hello, link: Sender<Down>) {
        let Hello { version, process, seat } = hello;
        let is_expected = self.peers.get(process).is_some_and(|peer| peer.seat.is_none());
        if !is_expected || version != env!("CARGO_PKG_VERSION") {
            let problem = format!(
                "process {process} on {}, of stencilguard {version}, does not belong to this job; \
                 give the launcher no count of processes, and every host the same stencilguard",
                seat.host
            );
            return self.stop(Duration::ZERO, Stop::Failed(2, problem));
        }
        self.record.seat(process, &seat.host);
        self.peers[process] = Peer { link: Some(link), seat: Some(seat), ..Peer::default() };
        self.starting_since = Some(Instant::now());
        if self.stop.is_none() && self.peers.iter().all(|peer| peer.link.is_some()) {
            self.start_processes();
        }
    }

    fn start_processes(&mut self) {
        let Job { layout, command, variables, preload, .. } = self.job;
        let seats: Vec<_> = self.peers.iter().filter_map(|peer| peer.seat.clone()).collect();
        let seats = placement::divide(layout, &seats);
        self.record.place(placement::separation(layout, &seats));
        for (process, seat) in seats.iter().enumerate() {
            let assignment = Assignment {
                command: command.clone(),
                variables: variables.clone(),
                preload: preload.clone(),
                mpi_library: self.job.mpi_library.clone(),
                threads: seat.cores.concat(),
                reads_input: layout.role(process).0 == 0,
                shadowing: self.filing.shadowing(self.job, process),
            };
            self.send(process, Down::Start(Box::new(assignment)));
        }
        self.is_under_way = true;
        self.feed();
    }

    fn heed(&mut self, process: Process, event: Event) {
        match event {
            Event::Started => {
                self.roster.start(process);
                self.starting_since = (!self.roster.have_all_started()).then(Instant::now);
            }
            Event::Mismatch { rank, outvoted: Some(replica) } => {
                self.find(rank, Finding::Outvoted { replica, about: "a message".into() });
            }
            Event::Mismatch { rank, outvoted: None } => self.record.mismatch(rank),
            Event::Evict(laggard) if laggard < self.peers.len() => self.evict(laggard),
            Event::Evict(_) => {}
            Event::SignalProposal(proposal) => self.add_signal_proposal(process, &proposal),
            Event::Finished(counts) => {
                self.record.count(&counts);
                self.roster.finish(process);
                self.release();
            }
            Event::Abort { code, message } => {
                self.filing.prefer(self.job.layout.role(process));
                let code = if code as u8 == 0 { u8::from(code != 0) } else { code as u8 };
                self.stop(GRACE / 4, Stop::Failed(code, message));
            }
        }
    }

    fn evict(&mut self, process: Process) {
        if self.roster.evict(process) {
            self.kill(process);
        }
    }

    /// The first reason stands.
    fn stop(&mut self, grace: Duration, reason: Stop) {
        self.stop.get_or_insert((Instant::now() + grace, reason));
    }

    fn kill(&self, process: Process) {
        self.send(process, Down::Signal(Signal::SIGKILL as i32));
    }

    fn announce(&self, notice: Notice) {
        (0..self.peers.len()).for_each(|process| self.send(process, Down::Notice(notice)));
    }

    /// A link that has failed is reported as lost.
    fn send(&self, process: Process, order: Down) {
        if let Some(link) = &self.peers[process].link {
            let _ = link.send(order);
        }
    }
}
