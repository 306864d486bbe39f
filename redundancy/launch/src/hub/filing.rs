//! The hub's part in the job's files: a clerk for each rank, and the folder of the shadows.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, io};

use redundancy::Process;
use tempfile::TempDir;

use crate::files::{Clerk, Plea, Ruling, Shadowing};
use crate::{Job, Report};

pub struct Filing {
    /// By rank.
    pub clerks: Vec<Clerk>,
    /// `None` if files are not shadowed.
    folder: Option<(TempDir, PathBuf)>,
    /// The ranks and replicas that are writing out what their processes left open.
    flushing: BTreeSet<(usize, usize)>,
    /// The first to abort, whose files may say why.
    preferred: Option<(usize, usize)>,
    /// The ranks that have asked for any change.
    writers: BTreeSet<usize>,
}

impl Filing {
    /// The shadows lie in the working folder if they can, where there is room for the results.
    pub fn new(job: &Job) -> io::Result<Self> {
        let make = || {
            let within = |parent: PathBuf| TempDir::with_prefix_in(".stencilguard-", parent);
            let folder =
                env::current_dir().and_then(within).or_else(|_| within(env::temp_dir()))?;
            folder.path().canonicalize().map(|path| (folder, path))
        };
        let ranks = 0..job.layout.ranks();
        Ok(Self {
            clerks: ranks.map(|rank| Clerk::new(job.layout.replicas(rank))).collect(),
            folder: job.shadows_files.then(make).transpose()?,
            flushing: BTreeSet::new(),
            preferred: None,
            writers: BTreeSet::new(),
        })
    }

    pub fn shadowing(&self, job: &Job, process: Process) -> Option<Shadowing> {
        let (rank, replica) = job.layout.role(process);
        Some(Shadowing {
            folder: self.folder.as_ref()?.1.join(format!("rank-{rank}-replica-{replica}")).into(),
            direct: job.direct.clone(),
            exempt: job.exempt.patterns().into(),
            replica,
            spans_hosts: job.has_other_hosts(),
        })
    }

    pub fn hear(&mut self, rank: usize, replica: usize, plea: Plea) {
        match plea {
            Plea::Flushed(_) => drop(self.flushing.remove(&(rank, replica))),
            _ => drop(self.writers.insert(rank)),
        }
        self.clerks[rank].hear(replica, plea, Instant::now());
    }

    pub fn prefer(&mut self, role: (usize, usize)) {
        self.preferred.get_or_insert(role);
    }

    pub fn end(&mut self, rank: usize, replica: usize, has_completed: bool) {
        match has_completed {
            _ if self.folder.is_none() => {}
            true => self.clerks[rank].rulings.push((replica, Ruling::Flush)),
            false => self.clerks[rank].bury(replica, Instant::now()),
        }
    }

    pub fn lose(&mut self, rank: usize, replica: usize) {
        self.flushing.remove(&(rank, replica));
        self.clerks[rank].lose(replica, Instant::now());
    }

    pub fn take_rulings(&mut self, rank: usize, may_salvage: bool) -> Vec<(usize, Ruling)> {
        let mut rulings = std::mem::take(&mut self.clerks[rank].rulings);
        let is_flushing = self.flushing.range((rank, 0)..(rank + 1, 0)).next().is_some();
        if may_salvage && !is_flushing && self.folder.is_some() {
            let preferred = self.preferred.filter(|role| role.0 == rank).map(|role| role.1);
            rulings.extend(self.clerks[rank].heir(preferred).map(|heir| (heir, Ruling::Salvage)));
        }
        let flushes = rulings.iter().filter(|(_, r)| matches!(r, Ruling::Flush | Ruling::Salvage));
        self.flushing.extend(flushes.map(|&(replica, _)| (rank, replica)));
        rulings
    }

    pub fn is_busy(&self) -> bool {
        !self.flushing.is_empty() || self.clerks.iter().any(Clerk::is_busy)
    }

    /// Whether the shadows of a rank hold nothing that its files lack.
    pub fn is_written(&self, rank: usize) -> bool {
        !self.writers.contains(&rank) || self.clerks[rank].is_settled()
    }

    /// Keeps the folder if anything would be lost with it, and then the job has failed.
    pub fn conclude(self, mut report: Report) -> Report {
        if (0..self.clerks.len()).all(|rank| self.is_written(rank)) {
            return report;
        }
        report.unwritten = self.folder.map(|(folder, _)| folder.keep().display().to_string());
        if report.exit_code == 0 {
            let describe = |(path, code): &(OsString, i32)| {
                let cause = io::Error::from_raw_os_error(*code);
                format!("{} could not be written: {cause}", Path::new(path).display())
            };
            let failure = self.clerks.iter().find_map(|clerk| clerk.failure.as_ref()).map(describe);
            report.error = Some(failure.unwrap_or("not all files could be written".into()));
            report.exit_code = 1;
        }
        report
    }
}
