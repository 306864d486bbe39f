//! Puts each process that runs the chosen executable on a detour, once its libraries are loaded.

use std::path::Path;
use std::{fmt, io};

use nix::libc::{AT_ENTRY, SIGILL, SIGSTOP};

use super::binary::{Function, Image};
use super::breakpoint::{self, STOP};
use super::detour::{Detour, Goal};
use super::task::Task;
use crate::Error;

/// The environment variables in which MPI launchers give a process its rank.
const RANK_VARIABLES: [&str; 4] =
    ["OMPI_COMM_WORLD_RANK=", "PMIX_RANK=", "PMI_RANK=", "SLURM_PROCID="];

/// The code that gets the faults.
#[derive(Clone, Copy)]
pub struct TargetCode<'a> {
    /// As [`Observer::handle_exec`](super::tracer::Observer::handle_exec) gives it.
    pub executable: &'a Path,
    /// The executable's image, unless `is_library`.
    pub image: &'a Image,
    pub is_library: bool,
    /// The functions to copy.
    pub functions: &'a [&'a Function],
}

/// Identifies a process from one run to the next, although MPI ranks start in any order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessKey {
    rank: Option<u32>,
    /// The number of processes with this rank that started earlier.
    index: usize,
}

impl fmt::Display for ProcessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.rank, self.index) {
            (None, index) => write!(f, "process {index}"),
            (Some(rank), 0) => write!(f, "rank {rank}"),
            (Some(rank), index) => write!(f, "process {index} of rank {rank}"),
        }
    }
}

struct Process {
    key: ProcessKey,
    /// `None` once it has replaced itself by another executable.
    leader: Option<Task>,
    entry_point: u64,
    /// The code that the breakpoint at the entry point hides.
    entry_code: [u8; STOP.len()],
    detour: Option<Detour>,
}

/// What a signal turned out to be.
pub enum Event {
    /// The process has reached its entry point, and is now on its detour.
    Diverted,
    /// The task trapped on entering the old code of the function with this index.
    Entered(usize),
    Unrelated,
}

pub struct Processes<'a> {
    pub code: TargetCode<'a>,
    goal: Goal<'a>,
    processes: Vec<Process>,
}

impl<'a> Processes<'a> {
    pub fn new(code: TargetCode<'a>, goal: Goal<'a>) -> Self {
        Self { code, goal, processes: Vec::new() }
    }

    /// Sets a breakpoint at the entry point, if `executable` is the chosen one.
    pub fn handle_exec(&mut self, task: Task, executable: &Path) -> Result<(), Error> {
        for process in &mut self.processes {
            process.leader.take_if(|leader| *leader == task);
        }
        if executable == self.code.executable {
            let rank = read_rank(task)?;
            let index = self.processes.iter().filter(|process| process.key.rank == rank).count();
            let entry_point = read_entry_point(task)?;
            self.processes.push(Process {
                key: ProcessKey { rank, index },
                leader: Some(task),
                entry_point,
                entry_code: task.swap(entry_point, STOP)?,
                detour: None,
            });
        }
        Ok(())
    }

    pub fn handle_signal(&mut self, task: Task, signal: i32) -> Result<Event, Error> {
        let is_starting =
            |process: &&mut Process| process.leader == Some(task) && process.detour.is_none();
        if signal == SIGSTOP
            && let Some(process) = self.processes.iter_mut().find(is_starting)
            && breakpoint::get_end_address(task)? == process.entry_point + STOP.len() as u64
        {
            // The ABI defines none of the registers at the entry point that the breakpoint overwrites.
            task.swap(process.entry_point, process.entry_code)?;
            task.jump(process.entry_point)?;
            let TargetCode { image, functions, .. } = self.code;
            let bias = self.code.read_bias(task)?;
            process.detour = Some(Detour::install(task, image, bias, functions, self.goal)?);
            return Ok(Event::Diverted);
        }
        if signal == SIGILL {
            for detour in self.get_detours() {
                if let Some(function) = detour.enter(task)? {
                    return Ok(Event::Entered(function));
                }
            }
        }
        Ok(Event::Unrelated)
    }

    /// The detours of all processes. Detours at the same address are equal, so each also serves the
    /// processes that are forked from those.
    pub fn get_detours(&self) -> impl Iterator<Item = &Detour> {
        self.processes.iter().filter_map(|process| process.detour.as_ref())
    }

    /// The process that `task` is a thread of, unless that was forked or is not yet on its detour.
    pub fn find_process(&self, task: Task) -> Option<(ProcessKey, &Detour)> {
        let owns_task =
            |process: &&Process| process.leader.is_some_and(|leader| task.is_thread_of(leader));
        let process = self.processes.iter().find(owns_task)?;
        Some((process.key, process.detour.as_ref()?))
    }
}

impl TargetCode<'_> {
    /// How far above its linked addresses the file is loaded.
    fn read_bias(&self, task: Task) -> Result<u64, Error> {
        // The process may run a copy of the executable.
        let path =
            if self.is_library { self.image.path.clone() } else { task.read_executable_path()? };
        let path = path.display();
        let maps = String::from_utf8_lossy_owned(std::fs::read(format!("/proc/{}/maps", task.0))?);
        let first = maps.lines().find(|line| line.ends_with(&format!(" {path}")));
        let start = first.and_then(|line| u64::from_str_radix(line.split_once('-')?.0, 16).ok());
        start.map(|start| start - self.image.base).ok_or_else(|| {
            Error::Refused(format!(
                "the program has not loaded {path} when it starts; `ldd` lists what it has, and \
                 LD_PRELOAD adds a library that it would open later"
            ))
        })
    }
}

fn read_entry_point(task: Task) -> io::Result<u64> {
    let auxiliary = std::fs::read(format!("/proc/{}/auxv", task.0))?;
    let mut pairs =
        auxiliary.as_chunks().0.iter().copied().map(bytemuck::cast::<[u8; 16], [u64; 2]>);
    let entry = pairs.find(|pair| pair[0] == AT_ENTRY);
    Ok(entry.ok_or(io::Error::other("the program has no entry point"))?[1])
}

fn read_rank(task: Task) -> io::Result<Option<u32>> {
    let environment =
        String::from_utf8_lossy_owned(std::fs::read(format!("/proc/{}/environ", task.0))?);
    Ok(RANK_VARIABLES.iter().find_map(|name| {
        environment.split('\0').find_map(|variable| variable.strip_prefix(name)?.parse().ok())
    }))
}
