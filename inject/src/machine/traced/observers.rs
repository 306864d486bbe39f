//! The two things that are done to a running program: counting its instructions, and injecting faults.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use nix::libc::SIGSTOP;

use super::detour::Goal;
use super::operand::Operand;
use super::processes::{Event, ProcessKey, Processes, TargetCode};
use super::sites::Site;
use super::task::Task;
use super::tracer::Observer;
use super::{breakpoint, registers};
use crate::Error;

/// How often entering one function may trap in a counted run. A trap takes tens of microseconds.
const MOST_TRAPS: u64 = 200_000;

/// Counts the executions of sites.
pub struct Census<'a> {
    processes: Processes<'a>,
    /// For each function, how often entering it trapped.
    trap_counts: Vec<u64>,
    /// For each process, the count of each site.
    pub counts: BTreeMap<ProcessKey, Vec<u64>>,
}

impl<'a> Census<'a> {
    pub fn new(code: TargetCode<'a>, sites: &'a [u64]) -> Self {
        Self {
            processes: Processes::new(code, Goal::Count(sites)),
            trap_counts: vec![0; code.functions.len()],
            counts: BTreeMap::new(),
        }
    }
}

impl Observer for Census<'_> {
    fn handle_exec(&mut self, task: Task, executable: &Path) -> Result<(), Error> {
        self.processes.handle_exec(task, executable)
    }

    fn claims(&mut self, task: Task, signal: i32) -> Result<bool, Error> {
        let event = self.processes.handle_signal(task, signal)?;
        if let Event::Entered(function) = event {
            self.trap_counts[function] += 1;
            if self.trap_counts[function] > MOST_TRAPS {
                return Err(Error::Refused(format!(
                    "`{}` is entered more than {MOST_TRAPS} times at places under five bytes apart, \
                     which is too slow to count; name other functions with --function, or shorten the run",
                    self.processes.code.functions[function].names[0]
                )));
            }
        }
        Ok(!matches!(event, Event::Unrelated))
    }

    /// The last thread of a process to end sees its final counts.
    fn exiting(&mut self, task: Task) -> Result<(), Error> {
        if let Some((key, detour)) = self.processes.find_process(task) {
            self.counts.insert(key, detour.counts(task)?);
        }
        Ok(())
    }
}

/// How far a fault has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Unreached,
    NoLane,
    Aimed { lane: u32 },
    Landed { lane: u32 },
}

/// A bit to flip at one execution of one site.
pub struct Injection<'a> {
    pub site: &'a Site,
    pub process: ProcessKey,
    /// Counted from 1 within `process`.
    pub execution: u64,
    pub operand: &'a Operand,
    /// Whether the bit flips before the instruction, and not after it.
    pub is_early: bool,
    /// Picks one of the active lanes, by its remainder.
    pub lane_seed: usize,
    /// The bit within that lane.
    pub bit: u32,
    pub progress: Progress,
}

impl Injection<'_> {
    /// Comes before the instruction, since a gather clears its mask.
    fn choose_lane(&mut self, task: Task) -> io::Result<()> {
        let lanes = registers::active_lanes(task, self.operand)?;
        let pick = self.lane_seed.checked_rem(lanes.len());
        self.progress = pick.map_or(Progress::NoLane, |pick| Progress::Aimed { lane: lanes[pick] });
        Ok(())
    }

    fn flip_bit(&mut self, task: Task) -> io::Result<()> {
        if let Progress::Aimed { lane } = self.progress {
            let Operand { register, width, .. } = *self.operand;
            registers::flip(task, register, lane * width + self.bit)?;
            self.progress = Progress::Landed { lane };
        }
        Ok(())
    }
}

/// Carries out the injections of one trial.
pub struct InjectionRun<'a, 'site> {
    processes: Processes<'a>,
    injections: &'a mut [Injection<'site>],
}

impl<'a, 'site> InjectionRun<'a, 'site> {
    /// `addresses` holds the site of each of `injections`, in the order that [`Goal::Stop`] requires.
    pub fn new(
        code: TargetCode<'a>,
        addresses: &'a [u64],
        injections: &'a mut [Injection<'site>],
    ) -> Self {
        Self { processes: Processes::new(code, Goal::Stop(addresses)), injections }
    }

    /// The countdowns of other processes stay at 0, from which they do not reach 0 again.
    fn start_countdowns(&self, task: Task) -> io::Result<()> {
        let (key, detour) = self.processes.find_process(task).ok_or(io::ErrorKind::NotFound)?;
        let mut own =
            self.injections.iter().enumerate().filter(|(_, injection)| injection.process == key);
        own.try_for_each(|(index, injection)| {
            detour.start_countdown(task, index, injection.execution)
        })
    }

    /// Returns whether `task` is stopped at the breakpoint of a countdown.
    fn handle_breakpoint(&mut self, task: Task) -> io::Result<bool> {
        let address = breakpoint::get_end_address(task)?;
        let mut all_stops =
            self.processes.get_detours().flat_map(|detour| detour.stops.iter().enumerate());
        let Some((index, stops)) =
            all_stops.find(|(_, stops)| [stops.before, stops.after].contains(&address))
        else {
            return Ok(false);
        };
        breakpoint::restore_registers(task)?;
        // A forked process inherits the countdown, but gets no fault.
        if self.processes.find_process(task).is_some() {
            let injection = &mut self.injections[index];
            if address == stops.before {
                task.swap(stops.bypass.0, [stops.bypass.1])?;
                injection.choose_lane(task)?;
            }
            if address == stops.after || injection.is_early {
                injection.flip_bit(task)?;
            }
        }
        Ok(true)
    }
}

impl Observer for InjectionRun<'_, '_> {
    fn handle_exec(&mut self, task: Task, executable: &Path) -> Result<(), Error> {
        self.processes.handle_exec(task, executable)
    }

    fn claims(&mut self, task: Task, signal: i32) -> Result<bool, Error> {
        Ok(match self.processes.handle_signal(task, signal)? {
            Event::Diverted => self.start_countdowns(task).map(|()| true)?,
            Event::Entered(_) => true,
            Event::Unrelated => signal == SIGSTOP && self.handle_breakpoint(task)?,
        })
    }
}
