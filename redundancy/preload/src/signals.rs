//! Defers the program's handlers for the signals with which users and batch systems stop a job.
//!
//! A signal reaches the replicas of a rank in different steps, so a handler that sets a flag would make
//! them diverge. The kernel therefore gets [`catch_signal`], which only counts. The replicas agree on an
//! MPI call, and at its end each sends the signal to itself, which runs the program's handler.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use libc::{SA_NODEFER, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_ERR, SIG_IGN};
use libc::{sighandler_t, siginfo_t};
use redundancy::supervision::SignalCounts;

use crate::c::*;

type Action = libc::sigaction;

struct DeferredSignal {
    number: Int,
    /// The `sa_sigaction` and `sa_flags` that the program has installed.
    handler: AtomicUsize,
    flags: AtomicI32,
    caught_count: AtomicU32,
    /// It exceeds `caught_count` while only a sibling has caught the signal.
    delivered_count: AtomicU32,
}

/// In the order of [`SignalCounts`].
static SIGNALS: [DeferredSignal; 6] = [
    DeferredSignal::new(libc::SIGHUP),
    DeferredSignal::new(libc::SIGINT),
    DeferredSignal::new(libc::SIGTERM),
    DeferredSignal::new(libc::SIGUSR1),
    DeferredSignal::new(libc::SIGUSR2),
    DeferredSignal::new(libc::SIGXCPU),
];

/// The ID of the process that defers handlers, or 0. A child of `fork` makes no MPI calls.
static DEFERRING_PROCESS: AtomicI32 = AtomicI32::new(0);

impl DeferredSignal {
    const fn new(number: Int) -> Self {
        Self {
            number,
            handler: AtomicUsize::new(SIG_DFL),
            flags: AtomicI32::new(0),
            caught_count: AtomicU32::new(0),
            delivered_count: AtomicU32::new(0),
        }
    }

    fn find(number: Int) -> Option<&'static Self> {
        SIGNALS.iter().find(|signal| signal.number == number)
    }

    /// Has the kernel run the program's handler, unless the program has removed it meanwhile.
    unsafe fn deliver(&self) {
        let (mut action, mut blocked) = mem::zeroed();
        call_real_sigaction(self.number, ptr::null(), &mut action);
        if action.sa_sigaction != get_catcher_address() {
            return;
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        if libc::sigismember(&blocked, self.number) == 1 {
            libc::kill(libc::getpid(), self.number);
        } else {
            libc::raise(self.number);
        }
    }
}

/// Defers handlers from now on. Call it at the end of `MPI_Init`.
pub unsafe fn start_deferring() {
    DEFERRING_PROCESS.store(libc::getpid(), SeqCst);
}

/// Runs the handlers that are pending, and defers no more.
pub unsafe fn stop_deferring() {
    DEFERRING_PROCESS.store(0, SeqCst);
    deliver_signals(get_caught_counts());
}

/// Returns how often this process has caught each signal.
pub fn get_caught_counts() -> SignalCounts {
    SIGNALS.each_ref().map(|signal| signal.caught_count.load(SeqCst))
}

/// Runs the program's handlers, until each signal has been delivered as often as `counts` says.
pub unsafe fn deliver_signals(counts: SignalCounts) {
    for (signal, count) in SIGNALS.iter().zip(counts) {
        for _ in signal.delivered_count.fetch_max(count, SeqCst)..count {
            signal.deliver();
        }
    }
}

/// Delivers the signals for which no MPI call has ended within a timeout, since the program may be
/// waiting for its handler.
pub struct DeliveryTimer {
    timeout: Duration,
    /// For each signal, the number of the first undelivered instance, and when that was first seen.
    pending: [Option<(u32, Instant)>; SIGNALS.len()],
}

impl DeliveryTimer {
    /// Blocks the deferred signals in the calling thread, so that their handlers run in another.
    pub unsafe fn new(timeout: Duration) -> Self {
        let mut blocked = mem::zeroed();
        for signal in &SIGNALS {
            libc::sigaddset(&mut blocked, signal.number);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, ptr::null_mut());
        Self { timeout, pending: Default::default() }
    }

    /// Call it periodically, on the thread that created the timer.
    pub unsafe fn deliver_overdue_signals(&mut self) {
        let mut overdue_counts = SignalCounts::default();
        for (index, signal) in SIGNALS.iter().enumerate() {
            let next_instance = signal.delivered_count.load(SeqCst) + 1;
            let caught_count = signal.caught_count.load(SeqCst);
            self.pending[index].take_if(|(instance, _)| *instance != next_instance);
            if caught_count >= next_instance {
                let (_, since) = self.pending[index].get_or_insert((next_instance, Instant::now()));
                if since.elapsed() > self.timeout {
                    overdue_counts[index] = caught_count;
                }
            }
        }
        deliver_signals(overdue_counts);
    }
}

/// Counts a signal from another process or the kernel. One that this process has sent itself, whether
/// in the program or in [`DeferredSignal::deliver`], goes to the program's handler at once.
unsafe extern "C-unwind" fn catch_signal(number: Int, info: *mut siginfo_t, context: Out) {
    let signal = DeferredSignal::find(number).expect("a deferred signal");
    let process = libc::getpid();
    let is_from_itself = (*info).si_code <= libc::SI_USER && (*info).si_pid() == process;
    if DEFERRING_PROCESS.load(SeqCst) == process && !is_from_itself {
        signal.caught_count.fetch_add(1, SeqCst);
        return;
    }
    let (handler, flags) = (signal.handler.load(SeqCst), signal.flags.load(SeqCst));
    if flags & SA_RESETHAND != 0 {
        replace_handler(number, SIG_DFL, 0);
    }
    if flags & SA_SIGINFO == 0 {
        mem::transmute::<sighandler_t, extern "C-unwind" fn(Int)>(handler)(number);
    } else {
        type InfoHandler = extern "C-unwind" fn(Int, *mut siginfo_t, Out);
        mem::transmute::<sighandler_t, InfoHandler>(handler)(number, info, context);
    }
}

fn get_catcher_address() -> sighandler_t {
    catch_signal as *const () as sighandler_t
}

unsafe fn call_real_sigaction(number: Int, new: *const Action, old: *mut Action) -> Int {
    next!("sigaction", libc::sigaction(number, new, old))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(number: Int, new: *const Action, old: *mut Action) -> Int {
    let Some(signal) = DeferredSignal::find(number) else {
        return call_real_sigaction(number, new, old);
    };
    let (old_handler, old_flags) = (signal.handler.load(SeqCst), signal.flags.load(SeqCst));
    let mut new = new.as_ref().copied();
    if let Some(new) = &mut new
        && ![SIG_DFL, SIG_IGN, get_catcher_address()].contains(&new.sa_sigaction)
    {
        signal.handler.store(new.sa_sigaction, SeqCst);
        signal.flags.store(new.sa_flags, SeqCst);
        new.sa_sigaction = get_catcher_address();
        new.sa_flags = new.sa_flags & !SA_RESETHAND | SA_SIGINFO;
    }
    let code = call_real_sigaction(number, new.as_ref().map_or(ptr::null(), ptr::from_ref), old);
    if let Some(old) = old.as_mut()
        && old.sa_sigaction == get_catcher_address()
    {
        old.sa_sigaction = old_handler;
        old.sa_flags = old_flags;
    }
    code
}

/// Installs `handler` with `flags`, and returns the previous handler as `signal` does.
unsafe fn replace_handler(number: Int, handler: sighandler_t, flags: Int) -> sighandler_t {
    let new = Action { sa_sigaction: handler, sa_flags: flags, ..mem::zeroed() };
    let mut old = mem::zeroed();
    if sigaction(number, &new, &mut old) == 0 { old.sa_sigaction } else { SIG_ERR }
}

/// The C library's `signal` does not call the exported `sigaction`.
#[unsafe(no_mangle)]
unsafe extern "C" fn signal(number: Int, handler: sighandler_t) -> sighandler_t {
    match DeferredSignal::find(number) {
        Some(_) => replace_handler(number, handler, SA_RESTART),
        None => next!("signal", libc::signal(number, handler)),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sysv_signal(number: Int, handler: sighandler_t) -> sighandler_t {
    replace_handler(number, handler, SA_RESETHAND | SA_NODEFER)
}

/// What glibc's header turns `signal` into under a strict standard, such as `-std=c11`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(number: Int, handler: sighandler_t) -> sighandler_t {
    sysv_signal(number, handler)
}
