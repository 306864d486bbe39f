//! Makes the files of a rank's replicas appear once.
//!
//! A preloaded library asks the supervisor before each change to the file system. The replicas of a
//! rank meet at the hub's [`Clerk`], and one supervisor makes the change for all. A file that is open
//! for writing is a private *shadow*, whose changes are compared and written out when it is closed,
//! synced or renamed. So ranks see each other's files as they would on NFS: from a close to the next
//! open. Lines of text that all replicas have written are also written out in the background.

mod clerk;
mod desk;
mod request;
mod service;
mod shadow;
mod volumes;

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

pub use clerk::Clerk;
pub use service::Service;

/// What a supervisor needs to shadow its process's files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shadowing {
    /// This process's own, within the job's.
    pub folder: OsString,
    pub direct: Vec<OsString>,
    pub exempt: Vec<String>,
    pub replica: usize,
    /// Whether the job has several hosts, which may have disks of their own.
    pub spans_hosts: bool,
}

/// Where replicas wait for different changes, the earlier kind goes first. It is the likelier to be
/// one that a sibling found no need for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    MakeFolder,
    Remove,
    Rename,
    Link,
    Open,
    /// Writes the changes so far to a file that stays open.
    Sync,
    Write,
}

/// A change that a replica wants to make.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub kind: Kind,
    pub path: OsString,
    /// What is renamed. Replicas may have made up different names for it.
    pub source: OsString,
    pub digest: Digest,
    /// A file that it has made beside `path`, by which siblings tell whether they see the same disk.
    pub probe: Option<OsString>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Digest {
    pub bytes: u128,
    /// Of the lines that are not exempt, and whether any were.
    pub lines: (u128, bool),
}

impl Digest {
    /// Returns a digest that equals no other, for a file that could not be read.
    fn create_unique() -> Self {
        Self { bytes: rand::random(), lines: (rand::random(), false) }
    }
}

impl PartialEq for Digest {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
            || self.lines.0 == other.lines.0 && (self.lines.1 || other.lines.1)
    }
}

/// The complete lines that a replica has added to an open file since its last update.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineOffer {
    pub path: OsString,
    /// The number of earlier updates, and the offset of the first line, or 0 if that may differ
    /// between replicas.
    pub position: (u64, u64),
    /// Exempt lines have the hash 0.
    pub line_hashes: Vec<u64>,
}

impl LineOffer {
    /// Returns how many leading lines the two offers have in common.
    fn count_common_lines(&self, other: &Self) -> usize {
        if (&self.path, self.position) != (&other.path, other.position) {
            return 0;
        }
        self.line_hashes.iter().zip(&other.line_hashes).take_while(|(a, b)| a == b).count()
    }
}

/// From a supervisor to the clerk.
#[derive(Debug, Serialize, Deserialize)]
pub enum Plea {
    Propose(Proposal),
    /// The first replica whose probe it finds.
    Sees(usize),
    /// With the error number, or 0.
    Performed(i32),
    /// The files that its process left open are dealt with, likewise.
    Flushed(i32),
    /// An open file has lines that the real file lacks.
    HasNewLines,
    /// The answer to [`Ruling::OfferLines`]. It is empty if the supervisor is serving a request.
    OfferLines(Vec<LineOffer>),
}

/// From the clerk to a supervisor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ruling {
    /// Look for the probes of these replicas. It may come to one that has proposed nothing.
    Look(Vec<(usize, OsString)>),
    /// Make the change. If `again`, a supervisor that is lost may have made it, or part of it.
    Perform { again: bool },
    /// It has been made, with this error number or 0, and from this `source`.
    Done { code: i32, source: OsString },
    /// Another version has been written, and this one is to be saved beside it.
    SetAside,
    /// The process is dead, and has no say.
    Dropped,
    /// Propose what the process left open.
    Flush,
    /// Write out what the process left open, since no replica has completed.
    Salvage,
    /// Answer at once with [`Plea::OfferLines`].
    OfferLines,
    /// Propose this many of the offered lines of each of these files.
    WriteLines(Vec<(OsString, usize)>),
}
