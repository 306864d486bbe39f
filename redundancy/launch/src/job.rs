//! What to run, where, and how.

use std::ffi::OsString;
use std::time::Duration;

use redundancy::Layout;
use regex::bytes::RegexSet;

use crate::{Console, Error, Launcher, Report, hub, placement};

/// The hub spends two threads and a socket on each.
const MOST_PROCESSES: usize = 4096;

/// A replicated run of a program.
#[derive(Debug)]
pub struct Job {
    /// The ranks and their replicas.
    pub layout: Layout,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The MPI's own launcher.
    pub launcher: Launcher,
    /// A command that calls [`supervise`](crate::supervise), the same on every host.
    pub supervisor: Vec<OsString>,
    /// The hosts to spread the processes over. Without any, the launcher decides.
    pub hosts: Vec<String>,
    /// The name or address of this host, as other hosts know it.
    pub address: Option<String>,
    /// The libraries to preload into each process.
    pub preload: Vec<OsString>,
    /// The MPI library to preload after all others. Without it, the loader may satisfy the interposer
    /// with another installation's library of the same soname, which the program then gets too.
    pub mpi_library: Option<OsString>,
    /// Whether a library of `preload` takes the processes' changes to files to their supervisors.
    pub shadows_files: bool,
    /// Absolute paths under which it leaves each replica to write for itself.
    pub direct: Vec<OsString>,
    /// Variables to set for each process.
    pub variables: Vec<(String, String)>,
    /// How long a replica may hold up its siblings before it is evicted.
    pub deadline: Duration,
    /// Lines of output and of files that are not compared.
    pub exempt: RegexSet,
}

impl Job {
    /// A job on this host, with nothing preloaded.
    pub fn new(
        layout: Layout,
        command: Vec<OsString>,
        launcher: Launcher,
        supervisor: Vec<OsString>,
    ) -> Self {
        Self {
            layout,
            command,
            launcher,
            supervisor,
            hosts: Vec::new(),
            address: None,
            preload: Vec::new(),
            mpi_library: None,
            shadows_files: false,
            direct: Vec::new(),
            variables: Vec::new(),
            deadline: Duration::from_secs(60),
            exempt: RegexSet::empty(),
        }
    }

    /// Runs the job to its end. It takes over this process's signals, to forward them, so call it
    /// once and before starting any thread.
    ///
    /// # Errors
    /// If nothing could be started. How a job failed is in its report.
    pub fn run(&self, console: Console) -> Result<Report, Error> {
        let processes = self.layout.processes();
        if processes > MOST_PROCESSES {
            return Err(Error::Refused(format!(
                "{processes} processes are more than the {MOST_PROCESSES} that can be supervised; \
                 replicate fewer ranks, or give each rank more threads"
            )));
        }
        hub::run(self, console)
    }

    pub(crate) fn has_other_hosts(&self) -> bool {
        self.hosts.iter().any(|host| *host != placement::this_host())
    }
}
