//! The transport over real MPI.

#![allow(unsafe_code)] // Calls into C, and a descriptor that the launcher hands down.

mod api;
mod lane;
mod supervisor;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

pub use mpi::ffi;

pub use self::api::Api;
use self::lane::Lane;
use self::supervisor::Supervisor;
use self::wire::{Transfer, Wire};
use super::Transport;
use crate::packet::{Buffer, Header, Kind, Packet};
use crate::supervision::{Event, Notice};
use crate::{Error, Node, Process, Settings};

/// A process that has waited this long sleeps between polls, in place of only yielding.
const SPINNING: Duration = Duration::from_millis(5);
const SLEEP: Duration = Duration::from_micros(50);
/// If MPI fails a transfer, the launcher must confirm a death within this time.
const OBITUARY: Duration = Duration::from_secs(60);

/// The variable with which the launcher keeps Open MPI from waiting in `MPI_Finalize`.
const ASYNCHRONOUS_END: &str = "OMPI_MCA_async_mpi_finalize";

/// Initialises the MPI that the program is linked with, and joins the job.
pub(crate) fn initialize() -> Result<Node, Error> {
    // SAFETY: a constant.
    initialize_with(Api::linked(), unsafe { ffi::RSMPI_THREAD_SERIALIZED })
}

/// Initialises MPI through `api` for a thread `level`, and joins the job.
///
/// # Errors
/// If the job cannot work. MPI has then been finalised.
pub fn initialize_with(api: Api, level: i32) -> Result<Node, Error> {
    let (wire, allows_threads) = Wire::open(api, level);
    let (process, hosts) = wire.meet(&gethostname::gethostname().to_string_lossy());
    let checked = crate::start::require_launched(process, hosts.len()).and_then(|()| {
        let refusal = || Error::Refused("this MPI was built without support for threads".into());
        allows_threads.then_some(()).ok_or_else(refusal)?;
        Settings::from_env(hosts.len())
    });
    let (settings, layout) = checked.inspect_err(|_| wire.finalize())?;
    let supervisor = Supervisor::from_env();
    if supervisor.is_some() {
        wire.tolerate_failures();
    }
    let transport = Mpi {
        wire,
        supervisor,
        hosts,
        lanes: BTreeMap::new(),
        busy: Vec::new(),
        dead: BTreeSet::new(),
        failed_since: None,
        probe_failed_since: None,
        farewell: None,
    };
    Ok(Node::new(Box::new(transport), layout, process, settings))
}

struct Mpi {
    wire: Wire,
    supervisor: Option<Supervisor>,
    hosts: Vec<String>,
    lanes: BTreeMap<Process, Lane>,
    /// The processes whose lanes need attention.
    busy: Vec<Process>,
    dead: BTreeSet<Process>,
    failed_since: Option<Instant>,
    /// Since when every probe for incoming packets has failed.
    probe_failed_since: Option<Instant>,
    /// Without a supervisor, the barrier that shows that all have finished.
    farewell: Option<Transfer>,
}

impl Mpi {
    fn tend(&mut self, process: Process, change: impl FnOnce(&mut Lane, &Wire)) {
        let lane = self.lanes.entry(process).or_default();
        change(lane, &self.wire);
        if lane.is_busy() && !self.busy.contains(&process) {
            self.busy.push(process);
        }
    }

    /// Advances the busy lanes, until one yields a packet.
    fn tend_busy(&mut self) -> Option<(Process, Packet)> {
        let Self { wire, lanes, busy, failed_since, .. } = self;
        let mut arrival = None;
        busy.retain(|&process| {
            let Some(lane) = lanes.get_mut(&process) else { return false };
            if arrival.is_none() {
                lane.advance(wire, process);
                arrival = lane.take(wire).map(|packet| (process, packet));
            }
            if lane.has_failed() {
                failed_since.get_or_insert_with(Instant::now);
            }
            lane.is_busy()
        });
        arrival
    }

    /// Returns whether `barrier` has completed. If it has failed, that starts the failure timeout.
    fn test_barrier(&mut self, barrier: &mut Transfer) -> bool {
        if barrier.has_failed() {
            self.failed_since.get_or_insert_with(Instant::now);
        }
        self.wire.test(barrier)
    }

    /// Discards what arrives until `is_done` holds. Returns `false` if a process dies first.
    fn drain_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) -> bool {
        let started = Instant::now();
        while self.dead.is_empty() && !is_done(self) {
            if let Some(Notice::Died(process)) = self.notice() {
                self.forget(process);
            } else if self.receive().is_none() {
                self.idle(started.elapsed());
            }
        }
        self.dead.is_empty()
    }
}

impl Transport for Mpi {
    fn send(&mut self, to: Process, packet: Packet) {
        if !self.dead.contains(&to) {
            self.tend(to, |lane, wire| {
                lane.push(packet);
                lane.advance(wire, to);
            });
        }
    }

    fn receive(&mut self) -> Option<(Process, Packet)> {
        if let Some(arrival) = self.tend_busy() {
            return Some(arrival);
        }
        let Ok(accepted) = self.wire.accept() else {
            self.probe_failed_since.get_or_insert_with(Instant::now);
            return None;
        };
        self.probe_failed_since = None;
        let (from, transfer) = accepted.filter(|(from, _)| !self.dead.contains(from))?;
        let mut packet = None;
        self.tend(from, |lane, wire| {
            lane.receiving.push_back(transfer);
            packet = lane.take(wire);
        });
        Some((from, packet?))
    }

    fn is_flushed(&self, to: Process) -> bool {
        self.lanes.get(&to).is_none_or(Lane::is_flushed)
    }

    fn forget(&mut self, dead: Process) {
        self.lanes.remove(&dead);
        self.dead.insert(dead);
        self.failed_since = None;
    }

    fn idle(&mut self, waited: Duration) {
        let mut failures = self.failed_since.into_iter().chain(self.probe_failed_since);
        if failures.any(|since| since.elapsed() > OBITUARY) {
            let message = "MPI failed to carry a message between two live processes".into();
            self.tell(Event::Abort { code: 1, message });
        }
        if waited < SPINNING { std::thread::yield_now() } else { std::thread::sleep(SLEEP) }
    }

    fn tell(&mut self, event: Event) {
        match (&mut self.supervisor, &event) {
            (Some(supervisor), _) => supervisor.tell(&event),
            (None, Event::Finished(_)) => self.farewell = Some(self.wire.start_barrier()),
            (None, Event::Abort { code, message }) => {
                eprintln!("error: {message}");
                self.wire.abort(*code)
            }
            (None, _) => {}
        }
        while let Event::Abort { .. } = event {
            std::thread::park();
        }
    }

    fn notice(&mut self) -> Option<Notice> {
        if let Some(supervisor) = &self.supervisor {
            return supervisor.notices.try_recv().ok();
        }
        let mut barrier = self.farewell.take()?;
        if self.test_barrier(&mut barrier) {
            return Some(Notice::AllFinished);
        }
        self.farewell = Some(barrier);
        None
    }

    fn host(&self, process: Process) -> &str {
        &self.hosts[process]
    }

    /// MPI may be finalised only with nothing on its way, and with no process dead.
    fn close(&mut self) {
        for process in self.lanes.keys().copied().collect::<Vec<_>>() {
            self.tend(process, |lane, _| lane.is_closing = true);
            self.send(process, Buffer::new(0).seal(Kind::Pong, Header::default()));
        }
        let is_quiet = self.drain_until(|mpi| mpi.busy.is_empty()) && {
            let mut barrier = self.wire.start_barrier();
            self.drain_until(|mpi| mpi.test_barrier(&mut barrier) && mpi.busy.is_empty())
        };
        // Unless told otherwise, `MPI_Finalize` waits for all, even for one that dies just now.
        let may_hang = self.supervisor.is_some() && std::env::var_os(ASYNCHRONOUS_END).is_none();
        if is_quiet && !may_hang {
            self.wire.finalize();
        }
        self.supervisor.iter().for_each(Supervisor::hang_up);
    }
}
