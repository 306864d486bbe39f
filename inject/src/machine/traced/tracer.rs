//! One run of a program under ptrace, to its end and that of all it started.

use std::collections::HashSet;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, RwLock};
use std::time::Duration;
use std::{fmt, thread};

use nix::libc;
use nix::sys::ptrace::{self, Options};

use super::meter::{Meter, TICK};
use super::task::Task;
use crate::Error;

/// Read-locked while an executable file is copied, and write-locked while a process is started. Until
/// its `exec` a child shares our open files, and a file that is open for writing cannot be executed.
pub static EXECUTABLE_COPY_LOCK: RwLock<()> = RwLock::new(());

/// What is done to a program as it runs. Each call finds `task` stopped.
pub trait Observer: Send {
    /// A process is about to execute the first instruction of `executable`. That path is relative if
    /// the file is in the run's working directory, and absolute otherwise.
    fn handle_exec(&mut self, _task: Task, _executable: &Path) -> Result<(), Error> {
        Ok(())
    }

    /// Whether this signal was the observer's own doing, so that the program must not get it.
    fn claims(&mut self, _task: Task, _signal: i32) -> Result<bool, Error> {
        Ok(false)
    }

    /// A thread is ending, and its memory can still be read.
    fn exiting(&mut self, _task: Task) -> Result<(), Error> {
        Ok(())
    }
}

/// Leaves the program alone.
impl Observer for () {}

#[derive(Clone, Copy)]
pub struct Limits {
    /// As a [`Meter`] counts it.
    pub time: Duration,
    pub memory: u64,
    pub output: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Status(ExitStatus),
    OutOfTime,
    OutOfMemory,
    OutOfSpace,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => status.fmt(f),
            Self::OutOfTime => f.write_str("passed the time limit"),
            Self::OutOfMemory => f.write_str("passed the memory limit"),
            Self::OutOfSpace => f.write_str("passed the output limit"),
        }
    }
}

/// What the tracing thread and the metering thread share.
#[derive(Default)]
struct Family {
    tasks: HashSet<Task>,
    ending: Option<Ending>,
}

impl Family {
    /// The first reason stands.
    fn end(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
        self.tasks.iter().for_each(|task| task.kill());
    }
}

/// How `command` ended, and the time that it used.
pub fn run(
    command: Command,
    limits: Limits,
    observer: &mut dyn Observer,
) -> Result<(Ending, Duration), Error> {
    let family = &Mutex::new(Family::default());
    let mut meter = Meter::default();
    thread::scope(|scope| {
        let (tracing, done) = channel::<()>();
        // A new thread has no other children, whose ends it would take from their owner.
        let tracer = scope.spawn(move || {
            let _tracing = tracing;
            let directory = command.get_current_dir().unwrap_or(Path::new(".")).canonicalize()?;
            trace(start(command, limits)?, &directory, family, observer)
        });
        while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            let mut family = family.lock().unwrap();
            meter.tick(&family.tasks);
            if meter.memory > limits.memory {
                family.end(Ending::OutOfMemory);
            } else if meter.time() > limits.time {
                family.end(Ending::OutOfTime);
            }
        }
        tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    Ok((family.lock().unwrap().ending.expect("the first task has ended"), meter.time()))
}

fn start(command: Command, limits: Limits) -> Result<Task, Error> {
    let name = command.get_program().display().to_string();
    let _no_executable_is_open = EXECUTABLE_COPY_LOCK.write();
    Task::spawn(command, limits.output).map_err(|cause| {
        let remedy = match cause.raw_os_error() {
            Some(libc::EPERM) => "; this system must allow ptrace of a child, and `setarch -R`",
            _ => "",
        };
        Error::Refused(format!("cannot start {name}: {cause}{remedy}"))
    })
}

/// Returns when every task is gone, also after an error.
fn trace(
    root: Task,
    directory: &Path,
    family: &Mutex<Family>,
    observer: &mut dyn Observer,
) -> Result<(), Error> {
    let (mut started, mut result) = (false, Ok(()));
    let report_exec = |task: Task, observer: &mut dyn Observer| {
        let executable = task.read_executable_path()?;
        observer.handle_exec(task, executable.strip_prefix(directory).unwrap_or(&executable))
    };
    while let Some((task, status)) = Task::wait(None) {
        let mut family = family.lock().unwrap();
        let Some(signal) = status.stopped_signal() else {
            family.tasks.remove(&task);
            if task == root {
                let full = status.signal() == Some(libc::SIGXFSZ);
                family.end(if full { Ending::OutOfSpace } else { Ending::Status(status) });
            }
            continue;
        };
        family.tasks.insert(task);
        let claimed = match status.into_raw() >> 16 {
            _ if family.ending.is_some() || result.is_err() => {
                task.kill();
                Ok(true)
            }
            _ if !std::mem::replace(&mut started, true) => {
                follow_descendants(task).and_then(|()| report_exec(task, observer)).map(|()| true)
            }
            // Each new task begins with SIGSTOP, which is never delivered.
            0 => observer.claims(task, signal).map(|claimed| claimed || signal == libc::SIGSTOP),
            libc::PTRACE_EVENT_EXIT => observer.exiting(task).map(|()| true),
            libc::PTRACE_EVENT_EXEC => {
                // A thread that calls `exec` takes its leader's id, and its own is free for others.
                let former = ptrace::getevent(task.0).unwrap_or(0);
                family
                    .tasks
                    .retain(|&other| other == task || i64::from(other.0.as_raw()) != former);
                report_exec(task, observer).map(|()| true)
            }
            _ => Ok(true),
        };
        match claimed {
            Ok(claimed) => task.resume(if claimed { 0 } else { signal }),
            Err(Error::Io(cause)) if was_killed(task, &cause) => {}
            Err(error) => {
                result = Err(error);
                root.kill();
                task.resume(0);
            }
        }
    }
    result
}

/// Traced, they cannot outlive the campaign, even if it is killed and they have left its session.
fn follow_descendants(task: Task) -> Result<(), Error> {
    let options = Options::PTRACE_O_EXITKILL
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACEEXIT;
    Ok(ptrace::setoptions(task.0, options).map_err(io::Error::from)?)
}

/// A stopped thread dies under our hands when another thread ends the process.
fn was_killed(task: Task, cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(libc::ESRCH) || task.registers().is_err()
}
