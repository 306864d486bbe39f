//! The time and memory that a program uses, whatever else the machine is doing.

use std::collections::HashSet;
use std::time::Duration;

use super::task::Task;

/// How often the meter is read.
pub const TICK: Duration = Duration::from_millis(20);

/// The units of `/proc/PID/stat` on x86-64.
const CLOCK_TICK: Duration = Duration::from_millis(10);
const PAGE: u64 = 4096;

#[derive(Default)]
pub struct Meter {
    computing: Duration,
    asleep: Duration,
    /// The most resident bytes of any one process.
    pub memory: u64,
}

impl Meter {
    /// Processor time, which an endless loop uses, and time with every thread asleep, which a
    /// deadlock uses. Waiting for a processor, for a disk or for the tracer is free.
    pub fn time(&self) -> Duration {
        self.computing + self.asleep
    }

    pub fn tick(&mut self, tasks: &HashSet<Task>) {
        let readings: Vec<_> = tasks.iter().filter_map(|&task| Reading::of(task)).collect();
        for reading in &readings {
            self.computing = self.computing.max(reading.computing);
            self.memory = self.memory.max(reading.memory);
        }
        if !readings.is_empty() && readings.iter().all(|reading| reading.asleep) {
            self.asleep += TICK;
        }
    }
}

/// The state of one thread, and the totals of its process.
struct Reading {
    asleep: bool,
    computing: Duration,
    memory: u64,
}

impl Reading {
    /// `None` if the task has just gone.
    fn of(task: Task) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{}/stat", task.0)).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // As proc(5) numbers them, field 2 is a name in brackets and may hold anything.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let number = |field: usize| fields.get(field - 3)?.parse::<u32>().ok();
        Some(Self {
            asleep: matches!(*fields.first()?, "S" | "Z"),
            computing: CLOCK_TICK * (14..=17).map(number).sum::<Option<u32>>()?,
            memory: PAGE * u64::from(number(24)?),
        })
    }
}
