//! What happened to a job.

use redundancy::supervision::Counts;
use serde::Serialize;

use crate::placement::Separation;

/// The outcome of a job, and all that went wrong on the way.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The program's own, or 3 for a difference that no majority settled.
    pub exit_code: u8,
    /// Why the job failed, unless the program merely ended with a code of its own.
    pub error: Option<String>,
    /// Whether every process initialised MPI under replication.
    pub started: bool,
    /// How often the job was started afresh, for a death before that.
    pub restarts: usize,
    /// How far apart the replicas of a rank were, at worst.
    pub separation: Option<Separation>,
    /// In the order in which they happened.
    pub deaths: Vec<Death>,
    /// The ranks that were replicated, and ended with one replica.
    pub uncompared_ranks: Vec<usize>,
    /// The replicas that a majority overruled.
    pub outvoted: Vec<Outvoted>,
    /// The ranks whose replicas sent different messages, with no majority among them.
    pub mismatched_ranks: Vec<usize>,
    /// The first few differences in output that no majority settled.
    pub differences: Vec<Difference>,
    /// The number of all such differences.
    pub difference_count: u64,
    /// A folder that is left, with files that were open and could not be written out.
    pub unwritten: Option<String>,
    /// Files on a host's own disk that lack what was written on the others.
    pub stale_files: Vec<StaleFile>,
    /// The sums over the processes that finished, but the greatest `log_peak`.
    pub counts: Counts,
    /// From the launch to the end.
    pub seconds: f64,
}

/// One process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Replica {
    /// The rank that the program sees.
    pub rank: usize,
    /// From 0.
    pub replica: usize,
    /// Where it ran.
    pub host: String,
}

impl std::fmt::Display for Replica {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "replica {} of rank {} on {}", self.replica, self.rank, self.host)
    }
}

/// A process that ended before its time.
#[derive(Debug, Serialize)]
pub struct Death {
    /// Which.
    #[serde(flatten)]
    pub who: Replica,
    /// Such as "was killed by SIGKILL".
    pub cause: String,
    /// Since the launch.
    pub seconds: f64,
}

/// A replica that differed from the majority of its siblings.
#[derive(Debug, PartialEq, Serialize)]
pub struct Outvoted {
    /// Which.
    #[serde(flatten)]
    pub who: Replica,
    /// Where it first differed, such as "a message".
    pub about: String,
}

/// A file that was opened on a host's own disk, where no replica then wrote it.
#[derive(Debug, PartialEq, Serialize)]
pub struct StaleFile {
    /// Whose disk.
    pub host: String,
    /// Which file.
    pub path: String,
}

/// Output in which the replicas of a rank differ, with no majority.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    /// Whose.
    pub rank: usize,
    /// Such as "line 7 of standard output".
    pub about: String,
    /// Each replica that had a say, and what it had.
    pub versions: Vec<(usize, String)>,
}

/// What a comparison between the replicas of one rank has found.
#[derive(Debug, PartialEq)]
pub enum Finding {
    Outvoted { replica: usize, about: String },
    Split { about: String, versions: Vec<(usize, String)> },
    Stale { replica: usize, path: String },
}

impl Report {
    pub(crate) fn add_counts(&mut self, counts: &Counts) {
        let sum = &mut self.counts;
        sum.messages += counts.messages;
        sum.message_bytes += counts.message_bytes;
        sum.copies += counts.copies;
        sum.digests += counts.digests;
        sum.controls += counts.controls;
        sum.packet_bytes += counts.packet_bytes;
        sum.log_peak = sum.log_peak.max(counts.log_peak);
        sum.protocol_seconds += counts.protocol_seconds;
    }
}
