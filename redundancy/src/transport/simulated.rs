//! A whole job on threads, of which one runs at a time, over a network that a seed decides.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::Transport;
use crate::packet::Packet;
use crate::supervision::{Counts, Event, Notice};
use crate::{Communicator, Layout, Node, Process, Settings};

/// An idle process wakes this often, to keep its watch.
const NAP: Duration = Duration::from_millis(100);
/// The job hangs if no message has been sent for this many deadlines.
const DEADLINES_TO_HANG: u32 = 10;

/// What befalls a process when it has sent some number of packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It dies, and the last of its packets may never arrive.
    Death,
    /// It does nothing for this long.
    Stop(Duration),
    /// This bit of the packet flips on the wire, modulo its length.
    Garble(usize),
}

/// Runs a program under a schedule and faults that repeat exactly. Time is simulated.
#[derive(Clone, Debug)]
pub struct Simulator {
    /// The job.
    pub layout: Layout,
    /// The protocol's settings, and flips in messages.
    pub settings: Settings,
    /// What decides every delay.
    pub seed: u64,
    /// Each fault with its process, and the number of packets which that sends before it.
    pub faults: Vec<(Process, u64, Fault)>,
}

/// How a simulated job ended.
#[derive(Debug)]
pub struct Outcome<R> {
    /// What each process returned, unless it died or the job was aborted.
    pub results: Vec<Option<R>>,
    /// What the launcher heard, and from whom.
    pub events: Vec<(Process, Event)>,
    /// The exit code and message, if the job was aborted.
    pub abort: Option<(i32, String)>,
    /// The simulated time that it took.
    pub time: Duration,
}

impl<R> Outcome<R> {
    /// What each process that finished has sent.
    pub fn counts(&self) -> impl Iterator<Item = Counts> {
        self.events.iter().filter_map(|(_, event)| match event {
            Event::Finished(counts) => Some(*counts),
            _ => None,
        })
    }
}

impl Simulator {
    /// A job without faults.
    pub fn new(layout: Layout) -> Self {
        Self { layout, settings: Settings::default(), seed: 0, faults: Vec::new() }
    }

    /// Runs `program` in each process, and finishes its communicator.
    ///
    /// # Panics
    /// If the program does.
    pub fn run<R: Send>(&self, program: impl Fn(Communicator) -> R + Sync) -> Outcome<R> {
        let processes = self.layout.processes();
        let turns = (0..processes).map(|_| Condvar::new()).collect();
        let shared = Arc::new(Shared { job: Mutex::new(Job::new(self)), turns });
        let run = |process| {
            let port = Port { shared: shared.clone(), process };
            let result = catch_unwind(AssertUnwindSafe(|| {
                port.await_turn(shared.job());
                let (layout, settings) = (self.layout.clone(), self.settings.clone());
                let world =
                    Communicator::world(Node::new(Box::new(port), layout, process, settings));
                let result = program(world.clone());
                world.node().finish();
                result
            }));
            shared.leave(process, result.as_ref().is_err_and(|cause| !cause.is::<Killed>()));
            result
        };
        let results = std::thread::scope(|scope| {
            let spawn = |process| {
                let builder = std::thread::Builder::new().stack_size(8 << 20);
                builder.spawn_scoped(scope, move || run(process)).expect("a thread")
            };
            let threads: Vec<_> = (0..processes).map(spawn).collect();
            let results = threads.into_iter().map(|thread| match thread.join().flatten() {
                Err(cause) if !cause.is::<Killed>() => resume_unwind(cause),
                result => result.ok(),
            });
            results.collect()
        });
        let job = shared.job();
        Outcome { results, events: job.events.clone(), abort: job.abort.clone(), time: job.now }
    }
}

/// What a thread unwinds with when its process ends.
struct Killed;

enum Arrival {
    Packet(Process, Packet),
    Notice(Notice),
}

#[derive(Default)]
struct Member {
    /// By time of arrival, and then by order of sending.
    arrivals: BTreeMap<(Duration, u64), Arrival>,
    /// When it runs next, or sooner if it is idle and something arrives.
    wakes: Duration,
    is_idle: bool,
    packets_sent: u64,
    has_finished: bool,
    is_gone: bool,
}

/// The network and the launcher.
struct Job {
    plan: Simulator,
    rng: StdRng,
    now: Duration,
    members: Vec<Member>,
    running: Process,
    serial: u64,
    /// When the last packet on each link arrives, which keeps them in order.
    links: HashMap<(Process, Process), Duration>,
    last_message: Duration,
    events: Vec<(Process, Event)>,
    abort: Option<(i32, String)>,
}

impl Job {
    fn new(plan: &Simulator) -> Self {
        Self {
            rng: StdRng::seed_from_u64(plan.seed),
            now: Duration::ZERO,
            members: (0..plan.layout.processes()).map(|_| Member::default()).collect(),
            running: 0,
            serial: 0,
            links: HashMap::new(),
            last_message: Duration::ZERO,
            events: Vec::new(),
            abort: None,
            plan: plan.clone(),
        }
    }

    /// From 1 µs to 1 ms, so that any packet can overtake many on other links.
    fn delay(&mut self) -> Duration {
        Duration::from_micros(1 << self.rng.random_range(0..=10))
    }

    fn deliver(&mut self, to: Process, at: Duration, arrival: Arrival) {
        self.serial += 1;
        self.members[to].arrivals.insert((at, self.serial), arrival);
    }

    fn announce(&mut self, notice: Notice) {
        for to in 0..self.members.len() {
            let at = self.now + 4 * self.delay();
            self.deliver(to, at, Arrival::Notice(notice));
        }
    }

    fn siblings_left(&self, process: Process) -> usize {
        let siblings = self.plan.layout.siblings(self.plan.layout.role(process).0);
        siblings.filter(|&other| other != process && !self.members[other].is_gone).count()
    }

    fn kill(&mut self, process: Process) {
        self.members[process].is_gone = true;
        for to in 0..self.members.len() {
            let cut = self.now + self.delay();
            self.members[to].arrivals.retain(|&(at, _), arrival| {
                at < cut || !matches!(arrival, Arrival::Packet(from, _) if *from == process)
            });
        }
        if self.siblings_left(process) == 0 {
            self.abort.get_or_insert((1, "a rank has lost all its replicas".into()));
        }
        self.announce(Notice::Died(process));
        self.release_if_finished();
    }

    fn release_if_finished(&mut self) {
        if self.members.iter().all(|member| member.has_finished || member.is_gone) {
            self.announce(Notice::AllFinished);
        }
    }

    /// Gives the turn to the process that is due first.
    fn schedule(&mut self) {
        let due = |member: &Member| {
            let arrival = member.arrivals.first_key_value().filter(|_| member.is_idle);
            arrival.map_or(member.wakes, |(&(at, _), _)| at.min(member.wakes))
        };
        let live = self.members.iter().enumerate().filter(|(_, member)| !member.is_gone);
        if let Some((time, process)) = live.map(|(process, member)| (due(member), process)).min() {
            (self.now, self.running) = (self.now.max(time), process);
        }
        if self.now > self.last_message + self.plan.settings.deadline * DEADLINES_TO_HANG {
            self.abort.get_or_insert((1, "the job hangs".into()));
        }
    }
}

struct Shared {
    job: Mutex<Job>,
    /// One for each process.
    turns: Vec<Condvar>,
}

impl Shared {
    fn job(&self) -> MutexGuard<'_, Job> {
        self.job.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pass_turn(&self, job: &mut Job) {
        job.schedule();
        self.turns[job.running].notify_all();
        if job.abort.is_some() {
            self.turns.iter().for_each(Condvar::notify_all);
        }
    }

    fn leave(&self, process: Process, has_panicked: bool) {
        let mut job = self.job();
        job.members[process].is_gone = true;
        if has_panicked {
            job.abort.get_or_insert((1, "a process panicked".into()));
        }
        if job.running == process {
            self.pass_turn(&mut job);
        }
    }
}

/// One process's end of the network.
struct Port {
    shared: Arc<Shared>,
    process: Process,
}

impl Port {
    fn await_turn(&self, job: MutexGuard<'_, Job>) {
        let is_over = |job: &Job| job.abort.is_some() || job.members[self.process].is_gone;
        let must_wait = |job: &mut Job| job.running != self.process && !is_over(job);
        let job = self.shared.turns[self.process].wait_while(job, must_wait);
        if is_over(&job.unwrap_or_else(PoisonError::into_inner)) {
            resume_unwind(Box::new(Killed));
        }
    }

    fn sleep(&self, mut job: MutexGuard<'_, Job>, time: Duration, is_idle: bool) {
        let wakes = job.now + time;
        let member = &mut job.members[self.process];
        (member.wakes, member.is_idle) = (wakes, is_idle);
        self.shared.pass_turn(&mut job);
        self.await_turn(job);
    }

    fn take_arrival(&self, is_wanted: impl Fn(&Arrival) -> bool) -> Option<Arrival> {
        let job = &mut *self.shared.job();
        let first = job.members[self.process].arrivals.first_entry()?;
        (first.key().0 <= job.now && is_wanted(first.get())).then(|| first.remove())
    }
}

impl Transport for Port {
    fn send(&mut self, to: Process, mut packet: Packet) {
        let mut job = self.shared.job();
        let turn = (self.process, job.members[self.process].packets_sent);
        job.members[self.process].packets_sent += 1;
        let fault = job.plan.faults.iter().find(|fault| (fault.0, fault.1) == turn).map(|f| f.2);
        if let Some(Fault::Garble(bit)) = fault {
            let bytes = Packet::make_mut(&mut packet).packet_mut();
            bytes[bit / 8 % bytes.len()] ^= 1 << (bit % 8);
        }
        if packet.kind() == Some(crate::packet::Kind::Copy) {
            job.last_message = job.now;
        }
        let at = job.now + job.delay();
        let link = job.links.entry((self.process, to)).or_default();
        *link = at.max(*link);
        let at = *link;
        job.deliver(to, at, Arrival::Packet(self.process, packet));
        match fault {
            Some(Fault::Death) => {
                job.kill(self.process);
                self.await_turn(job);
            }
            Some(Fault::Stop(time)) => self.sleep(job, time, false),
            _ if job.rng.random_ratio(1, 16) => {
                let time = job.delay();
                self.sleep(job, time, false);
            }
            _ => {}
        }
    }

    fn receive(&mut self) -> Option<(Process, Packet)> {
        match self.take_arrival(|arrival| matches!(arrival, Arrival::Packet(..)))? {
            Arrival::Packet(from, packet) => Some((from, packet)),
            Arrival::Notice(_) => None,
        }
    }

    fn idle(&mut self, waited: Duration) {
        self.sleep(self.shared.job(), waited.clamp(Duration::from_micros(200), NAP), true);
    }

    fn now(&self) -> Duration {
        self.shared.job().now
    }

    fn tell(&mut self, event: Event) {
        let mut job = self.shared.job();
        job.events.push((self.process, event.clone()));
        match event {
            Event::Evict(process)
                if !job.members[process].is_gone && job.siblings_left(process) > 0 =>
            {
                job.kill(process);
                self.shared.turns[process].notify_all();
            }
            Event::Finished(_) => {
                job.members[self.process].has_finished = true;
                job.release_if_finished();
            }
            Event::Abort { code, message } => {
                job.abort.get_or_insert((code, message));
                self.await_turn(job);
            }
            _ => {}
        }
    }

    fn notice(&mut self) -> Option<Notice> {
        match self.take_arrival(|arrival| matches!(arrival, Arrival::Notice(_)))? {
            Arrival::Notice(notice) => Some(notice),
            Arrival::Packet(..) => None,
        }
    }

    fn host(&self, _: Process) -> &str {
        "a thread"
    }
}
