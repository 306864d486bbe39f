//! The guard's own threads, and how a job on them takes turns with its caller.

use std::any::Any;
use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use fpdetect::Reduction;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Error;
use crate::array::State;

const MOST_THREADS: usize = 4096;

/// What a caller is to do before it calls [`Guard::next`](crate::Guard::next) again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Take the state through these steps. The same ones may come again.
    Advance(Range<u64>),
    /// Pass the arrays that are to hold the state after this many steps, which the guard puts back.
    Rewind(u64),
    /// The state after this many steps has passed. Each comes once, so this is the place for output.
    Verified(u64),
}

/// Combines the values of all ranks in place, and returns whether it could.
pub type AllReduce = Box<dyn Fn(&mut [i64], Reduction) -> bool + Send + Sync>;

/// The caller's answer to a turn. Without arrays it breaks off.
pub(crate) type Answer = Sender<State>;

enum Message {
    Turn(Turn, Answer),
    Reduce(Vec<i64>, Reduction, Sender<Vec<i64>>),
    Done(Result<Box<dyn Any + Send>, Error>),
}

/// How far a job has got.
pub(crate) enum Progress<R> {
    Waits(Turn, Answer),
    Done(R),
}

/// A job's line to its caller.
#[derive(Clone)]
pub(crate) struct Caller(Sender<Message>);

impl Caller {
    /// Waits for the caller to take `turn`, and replaces `state` with the arrays that it then has.
    /// If it breaks off, there are none: they may have been freed.
    pub fn ask(&self, turn: Turn, state: &mut State) -> ControlFlow<()> {
        let (answer, answered) = channel();
        drop(self.0.send(Message::Turn(turn, answer)));
        *state = State::default();
        answered.recv().map_or(ControlFlow::Break(()), |arrays| {
            *state = arrays;
            ControlFlow::Continue(())
        })
    }

    /// Without the other ranks' values nothing can be judged, so a failure unwinds the job.
    pub fn reduce(&self, values: &mut [i64], reduction: Reduction) {
        let (answer, answered) = channel();
        drop(self.0.send(Message::Reduce(values.into(), reduction, answer)));
        match answered.recv() {
            Ok(reduced) => values.copy_from_slice(&reduced),
            Err(_) => resume_unwind(Box::new("`all_reduce` has failed")),
        }
    }

    /// Fails on all ranks if `outcome` has on one.
    pub fn share<V>(&self, outcome: Result<V, Error>) -> Result<V, Error> {
        let mut has_failed = [i64::from(outcome.is_err())];
        self.reduce(&mut has_failed, Reduction::Max);
        match has_failed {
            [0] => outcome,
            _ => outcome.and(Err(fpdetect::Error::OnAnotherRank.into())),
        }
    }
}

pub(crate) struct Worker {
    pool: ThreadPool,
    process: u32,
    caller: Caller,
    messages: Receiver<Message>,
    pub all_reduce: Option<AllReduce>,
    /// Whether that has failed in the last job.
    pub has_failed_to_reduce: Cell<bool>,
}

impl Worker {
    pub fn new(threads: usize) -> Result<Self, Error> {
        if threads > MOST_THREADS {
            let limit = format!("`threads` is {threads}; it must be at most {MOST_THREADS}");
            return Err(Error::bad_input(limit));
        }
        let pool = ThreadPoolBuilder::new().num_threads(threads);
        let pool = pool.start_handler(|_| reset_arithmetic()).build().map_err(Error::failed)?;
        let (sender, messages) = channel();
        Ok(Self {
            pool,
            process: std::process::id(),
            caller: Caller(sender),
            messages,
            all_reduce: None,
            has_failed_to_reduce: Cell::new(false),
        })
    }

    /// Starts a job. The last one must be done.
    pub fn start<R: Send + 'static>(
        &self,
        job: impl FnOnce(&Caller) -> Result<R, Error> + Send + 'static,
    ) -> Result<(), Error> {
        if std::process::id() != self.process {
            return Err(Error::bad_input(
                "the guard was made before a `fork`, which left its threads behind; make a new one",
            ));
        }
        self.has_failed_to_reduce.set(false);
        let caller = self.caller.clone();
        self.pool.spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| job(&caller)));
            let outcome = outcome.unwrap_or_else(|payload| Err(Error::panicked(&*payload)));
            drop(caller.0.send(Message::Done(outcome.map(|value| Box::new(value) as _))));
        });
        Ok(())
    }

    /// Serves the job's reductions until it needs the caller, or `patience` passes without news.
    pub fn wait_for<R: 'static>(
        &self,
        patience: Option<Duration>,
    ) -> Option<Result<Progress<R>, Error>> {
        loop {
            let message = match patience {
                Some(patience) => self.messages.recv_timeout(patience).ok(),
                None => self.messages.recv().ok(),
            };
            match message? {
                Message::Turn(turn, answer) => return Some(Ok(Progress::Waits(turn, answer))),
                Message::Reduce(mut values, how, answer) => {
                    if self.all_reduce.as_ref().is_some_and(|reduce| reduce(&mut values, how)) {
                        drop(answer.send(values));
                    } else {
                        self.has_failed_to_reduce.set(true);
                    }
                }
                Message::Done(outcome) => {
                    let unbox = |value: Box<dyn Any + Send>| *value.downcast().expect("its result");
                    return Some(outcome.map(unbox).map(Progress::Done));
                }
            }
        }
    }

    pub fn wait<R: 'static>(&self) -> Result<Progress<R>, Error> {
        self.wait_for(None).expect("a line that is open at both ends")
    }

    /// Does a job that takes no turns.
    pub fn call<R: Send + 'static>(
        &self,
        job: impl FnOnce(&Caller) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        self.start(job)?;
        match self.wait()? {
            Progress::Done(value) => Ok(value),
            Progress::Waits(turn, _) => unreachable!("{turn:?} in a job without turns"),
        }
    }
}

/// A new thread inherits its creator's floating-point mode, which `-Ofast`, `-ffpe-trap` and
/// generated kernels change. Rust and the guard's bounds need IEEE's default.
#[allow(unsafe_code)]
fn reset_arithmetic() {
    // SAFETY: each sets the mode that Rust assumes, and touches nothing else.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("ldmxcsr [{}]", in(reg) &0x1F80_u32, options(nostack, readonly));
    }
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("msr fpcr, xzr", options(nostack, nomem));
    }
}
