//! `--threads`, and its default.

use std::env;

use clap::builder::RangedU64ValueParser;
use sysinfo::{CpuRefreshKind, RefreshKind, System};

use crate::failure::Failure;
use crate::job::Job;

const MOST_THREADS: usize = 1024;

#[derive(Clone, Copy, clap::Args)]
pub struct ThreadOptions {
    /// The number of threads [default: RAYON_NUM_THREADS or OMP_NUM_THREADS; else one per core, or
    /// under a launcher this process's share].
    #[arg(long, value_name = "K", value_parser = RangedU64ValueParser::<usize>::new().range(1..=MOST_THREADS as u64))]
    threads: Option<usize>,
}

impl ThreadOptions {
    /// The same, with the environment's number if none was given.
    pub fn or_environment(self) -> Self {
        Self { threads: self.threads.or_else(from_environment) }
    }

    /// Does `work` within the threads that were asked for.
    pub fn install(self, work: impl FnOnce() -> Result<(), Failure> + Send) -> Result<(), Failure> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.unwrap_or(0)).build();
        let describe_error = |cause| {
            Failure::bad_input(format!(
                "cannot start the threads: {cause}\nhelp: use fewer --threads, or raise the limits on \
                 memory (each needs a stack of 2 MiB) and on processes"
            ))
        };
        pool.map_err(describe_error)?.install(work)
    }

    /// The same for a process of `job`. The replicas of a rank take as many threads as each other.
    pub fn install_in(
        self,
        job: &Job,
        work: impl FnOnce() -> Result<(), Failure> + Send,
    ) -> Result<(), Failure> {
        let own = || from_environment().unwrap_or_else(|| share_of_cores(job.neighbours()));
        let agreed = || job.several().map(|ranks| ranks.once(own));
        Self { threads: self.threads.or_else(agreed) }.or_environment().install(work)
    }
}

/// OpenMP's variable may be a list, whose first number is for the outermost level.
fn from_environment() -> Option<usize> {
    ["RAYON_NUM_THREADS", "OMP_NUM_THREADS"].into_iter().find_map(|name| {
        let threads = env::var(name).ok()?.split(',').next()?.trim().parse().ok()?;
        (1..=MOST_THREADS).contains(&threads).then_some(threads)
    })
}

/// The cores that this process is bound to, or its share of the host's if that is less.
fn share_of_cores(processes: usize) -> usize {
    let host =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let bound = std::thread::available_parallelism().map_or(1, usize::from);
    bound.min(host.map_or(bound, |host| host.cpus().len()) / processes).max(1)
}
