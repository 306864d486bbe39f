//! The state of a replicated program, from its start to its end.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

use redundancy::raw::{Api, Group, Node, PULSE, initialize_with};
use redundancy::supervision::SOCKET;

use crate::c::*;
use crate::clocks::Clocks;
use crate::communicators::Communicator;
use crate::datatype::Kept;
use crate::entry::{JOB, Misuse, find, inside, refuse, with_job};
use crate::errors::{describe_error, terminate};
use crate::requests::Requests;
use crate::runtime_threads::run_as_runtime;
use crate::signals::{self, DeliveryTimer};
use crate::unknown_calls::reject_unknown_calls;

pub struct Job {
    pub node: Node,
    /// By the handles that the program holds.
    pub communicators: BTreeMap<usize, Rc<Communicator>>,
    /// The communicator whose error handler answers for the present call.
    pub concerned: Comm,
    pub requests: Requests,
    pub kept: Kept,
    pub clocks: Clocks,
    thread_level: Int,
}

// SAFETY: handles belong to no thread, and no `Rc` leaves the lock that the job is under.
unsafe impl Send for Job {}

/// The real MPI is not finalised after a death, and the program must not notice.
static HAS_FINISHED: AtomicBool = AtomicBool::new(false);

/// A handler that has timed out keeps most of the deadline for saving the program's state.
const SIGNAL_TIMEOUTS_PER_DEADLINE: u32 = 8;

impl Job {
    unsafe fn start(thread_level: Int) {
        // The program's local calls take no lock of ours, and may come while a thread serves.
        let node =
            run_as_runtime(|| initialize_with(Api::found_by(find), ffi::RSMPI_THREAD_MULTIPLE));
        let mut node = node.unwrap_or_else(|error| refuse(&error.to_string()));
        node.halts_on_mismatch = true;
        // The replicas agree on signals through the launcher.
        let defers_signals = node.has_siblings() && std::env::var_os(SOCKET).is_some();
        let signal_timeout = node.get_deadline() / SIGNAL_TIMEOUTS_PER_DEADLINE;
        let job = inside(|| {
            let world = (ffi::RSMPI_COMM_WORLD, Group::world(&node));
            let alone = (ffi::RSMPI_COMM_SELF, Group::alone(&node));
            let mut job = Self {
                node,
                communicators: BTreeMap::new(),
                concerned: ffi::RSMPI_COMM_WORLD,
                requests: Requests::default(),
                kept: Kept::default(),
                clocks: Clocks::of_this_thread(),
                thread_level,
            };
            for (handle, group) in [world, alone] {
                let proxy =
                    job.register(Some(group), None, handle).unwrap_or_else(|Misuse(code)| {
                        terminate(&format!("MPI_Comm_dup failed: {}", describe_error(code as Int)))
                    });
                let communicator = job.communicators[&(proxy.0 as usize)].clone();
                job.communicators.insert(handle.0 as usize, communicator);
            }
            job
        });
        *JOB.lock().expect("an unused lock") = Some(job);
        reject_unknown_calls();
        if defers_signals {
            signals::start_deferring();
        }
        std::thread::spawn(move || {
            let mut signal_timer = DeliveryTimer::new(signal_timeout);
            while !HAS_FINISHED.load(Ordering::Relaxed) {
                std::thread::sleep(PULSE);
                signal_timer.deliver_overdue_signals();
                if let Ok(Some(job)) = JOB.try_lock().as_deref_mut() {
                    inside(|| job.node.serve());
                }
            }
        });
    }

    pub fn abort(&mut self, code: Int, message: &str) -> ! {
        // SAFETY: null stands for all streams. What the program has printed may say why it ends.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        self.node.abort(code, message)
    }
}

export!(
    fn MPI_Init(_count: *mut Int, _arguments: *mut *mut *mut c_char) -> Int {
        Job::start(ffi::RSMPI_THREAD_SINGLE);
        0
    }

    fn MPI_Init_thread(
        _count: *mut Int,
        _arguments: Out,
        required: Int,
        provided: *mut Int,
    ) -> Int {
        Job::start(required);
        if required == ffi::RSMPI_THREAD_MULTIPLE {
            refuse(
                "the program asks for MPI_THREAD_MULTIPLE, and threads that race cannot be \
                 replicated\nhelp: have it ask for less; for mpi4py, set mpi4py.rc.thread_level",
            );
        }
        *provided = required;
        0
    }

    fn MPI_Finalize() -> Int {
        // The program may have loaded libraries since `MPI_Init`.
        reject_unknown_calls();
        let mut first_error = None;
        // The program's callbacks on MPI_COMM_SELF come first, and may still communicate.
        for handle in [ffi::RSMPI_COMM_SELF, ffi::RSMPI_COMM_WORLD] {
            let Some(mut proxy) = with_job(|job| job.proxy(handle)) else {
                return real!(MPI_Finalize());
            };
            let code = real!(MPI_Comm_free(&mut proxy));
            first_error = first_error.or((code != 0).then_some(code));
        }
        inside(|| {
            let Some(mut job) = JOB.lock().ok().and_then(|mut job| job.take()) else { return };
            drop((job.requests, job.kept));
            job.node.finish();
        });
        HAS_FINISHED.store(true, Ordering::Relaxed);
        signals::stop_deferring();
        first_error.unwrap_or(0)
    }

    fn MPI_Abort(comm: Comm, code: Int) -> Int {
        with_job(|job| {
            job.abort(code, &format!("rank {} called MPI_Abort with code {code}", job.node.rank()))
        });
        real!(MPI_Abort(comm, code))
    }

    fn MPI_Finalized(flag: *mut Int) -> Int {
        *flag = HAS_FINISHED.load(Ordering::Relaxed).into();
        0
    }
);

interpose!(
    fn MPI_Query_thread(job: &mut Job, provided: *mut Int) {
        *provided = job.thread_level;
    }

    /// That of the first replica, so that all print the same.
    fn MPI_Get_processor_name(job: &mut Job, name: *mut c_char, len: *mut Int) {
        let host = job.node.host(job.node.rank(), 0);
        array_mut(name.cast(), host.len() + 1).copy_from_slice(&[host.as_bytes(), b"\0"].concat());
        *len = host.len() as Int;
    }
);
