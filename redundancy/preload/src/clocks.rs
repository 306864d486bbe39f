//! The clocks that the program reads, which show the leader's time in every replica.
//!
//! They are shared only on the thread that initialised MPI, since other threads
//! read theirs at no fixed point in the program.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};

use libc::{clock_t, clockid_t, rusage, time_t, timespec, timeval, tms};

use crate::c::*;
use crate::entry::{run_call, with_job};
use crate::job::Job;

const SECOND: i64 = 1_000_000_000;
/// Stands for the clock of `MPI_Wtime`, which is monotonic and starts at `MPI_Init`.
const WTIME: clockid_t = -1;

/// The lead of that clock, for the threads that read their own.
static WTIME_LEAD: AtomicI64 = AtomicI64::new(0);

thread_local! {
    static SHARES_CLOCKS: Cell<bool> = const { Cell::new(false) };
    static SHARES_WTIME: Cell<bool> = const { Cell::new(false) };
}

pub struct Clocks {
    /// How far the shared time was ahead of this process's, by clock. A new leader goes on from there.
    leads: BTreeMap<clockid_t, i64>,
}

impl Clocks {
    pub fn of_this_thread() -> Self {
        extern "C" fn leave_job() {
            SHARES_CLOCKS.set(false);
        }
        SHARES_CLOCKS.set(std::env::var_os(redundancy::supervision::OWN_CLOCKS).is_none());
        SHARES_WTIME.set(true);
        // SAFETY: the handler only writes a flag.
        unsafe { libc::pthread_atfork(None, None, Some(leave_job)) };
        WTIME_LEAD.store(-own_time(WTIME), Ordering::Relaxed);
        Self { leads: BTreeMap::from([(WTIME, -own_time(WTIME))]) }
    }
}

impl Job {
    /// The leader's reading, in nanoseconds.
    fn read(&mut self, clock: clockid_t) -> i64 {
        let lead = self.clocks.leads.entry(clock).or_default();
        let mut has_chosen = false;
        let shared = self.node.decide("a clock", |_| {
            has_chosen = true;
            vec![own_time(clock) + *lead]
        })[0];
        if !has_chosen {
            *lead = shared - own_time(clock);
        }
        shared
    }
}

fn own_time(clock: clockid_t) -> i64 {
    let (clock, mut time) =
        (if clock == WTIME { libc::CLOCK_MONOTONIC } else { clock }, timespec_of(0));
    // SAFETY: a local.
    unsafe { next!("clock_gettime", libc::clock_gettime(clock, &mut time)) };
    nanoseconds(time)
}

fn nanoseconds(time: timespec) -> i64 {
    time.tv_sec.saturating_mul(SECOND).saturating_add(time.tv_nsec)
}

fn timespec_of(nanoseconds: i64) -> timespec {
    timespec { tv_sec: nanoseconds / SECOND, tv_nsec: nanoseconds % SECOND }
}

fn shared<R>(read: impl FnOnce(&mut Job) -> R) -> Option<R> {
    SHARES_CLOCKS.get().then(|| with_job(read)).flatten()
}

/// Overwrites a C struct with the leader's.
unsafe fn share_struct<T>(value: *mut T) {
    let bytes = array_mut(value.cast::<u8>(), size_of::<T>());
    if let Some(decided) = shared(|job| job.node.decide("a clock", |_| bytes.to_vec())) {
        bytes.copy_from_slice(&decided);
    }
}

export!(
    fn MPI_Wtime() -> f64 {
        let shared = SHARES_WTIME.get().then(|| run_call(|job| job.read(WTIME))).flatten();
        let own = || own_time(WTIME) + WTIME_LEAD.load(Ordering::Relaxed);
        shared.unwrap_or_else(own) as f64 / SECOND as f64
    }
);

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> Int {
    let code = next!("clock_gettime", libc::clock_gettime(clock, time));
    // A negative one is that of some other thread or process.
    if code == 0 && clock >= 0 {
        shared(|job| *time = timespec_of(job.read(clock)));
    }
    code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gettimeofday(time: *mut timeval, zone: *mut libc::timezone) -> Int {
    let code = next!("gettimeofday", libc::gettimeofday(time, zone));
    if let Some(time) = time.as_mut()
        && let Some(now) = shared(|job| timespec_of(job.read(libc::CLOCK_REALTIME)))
    {
        *time = timeval { tv_sec: now.tv_sec, tv_usec: now.tv_nsec / 1000 };
    }
    code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn time(copy: *mut time_t) -> time_t {
    let mut now = timespec_of(0);
    clock_gettime(libc::CLOCK_REALTIME, &mut now);
    copy.as_mut().into_iter().for_each(|copy| *copy = now.tv_sec);
    now.tv_sec
}

/// In microseconds, as POSIX fixes them.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock() -> clock_t {
    let mut used = timespec_of(0);
    clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut used);
    nanoseconds(used) / 1000
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrusage(who: Int, usage: *mut rusage) -> Int {
    let code = next!("getrusage", libc::getrusage(who, usage));
    if code == 0 {
        share_struct(usage);
    }
    code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn times(usage: *mut tms) -> clock_t {
    let mut ticks = next!("times", libc::times(usage));
    share_struct(&mut ticks);
    if !usage.is_null() {
        share_struct(usage);
    }
    ticks
}

/// An instant of the shared time is another on this host, which may have been up for years longer.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(
    clock: clockid_t,
    flags: Int,
    time: *const timespec,
    left: *mut timespec,
) -> Int {
    let is_instant = flags & libc::TIMER_ABSTIME != 0;
    let lead = shared(|job| job.clocks.leads.get(&clock).copied()).flatten().filter(|_| is_instant);
    let own = lead.map(|lead| timespec_of(nanoseconds(*time).saturating_sub(lead).max(0)));
    let time = own.as_ref().map_or(time, std::ptr::from_ref);
    next!("clock_nanosleep", libc::clock_nanosleep(clock, flags, time, left))
}
