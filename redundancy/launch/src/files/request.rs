//! What the preloaded library asks of its supervisor. Both are built from this file.
//!
//! Each request has a connection of its own. The answer is an error number and the path of a shadow,
//! which stays until the library hangs up, and then for as long as it is locked with `flock`.

// Each side uses one direction.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The variable that holds the name of the supervisor's abstract socket.
pub const SERVICE: &str = "STENCILGUARD_FILES";
/// The variable that holds the folder of this process's shadows.
pub const FOLDER: &str = "STENCILGUARD_SHADOWS";
/// The variable that holds the paths that are not shadowed, one to a line.
pub const DIRECT: &str = "STENCILGUARD_DIRECT";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    /// For writing, with the flags of `open` and the mode.
    Open,
    /// A file that has a shadow is about to be read.
    Read,
    /// A descriptor of a shadow has been closed, or a child that may have held one has ended.
    Closed,
    /// With the mode.
    MakeFolder,
    /// With the flags of `unlinkat`.
    Remove,
    /// With the flags of `renameat2`.
    Rename,
    Link,
    Symlink,
    /// With the length.
    Truncate,
    /// A descriptor that appends to the shadow at the path has been truncated, with the length.
    Cut,
    /// The shadow at the path, or every shadow if the path is empty, must reach the disk.
    Sync,
}

/// Paths are absolute, except the target of a symbolic link.
#[derive(Debug)]
pub struct Request {
    pub verb: Verb,
    pub flags: i32,
    pub number: u64,
    pub path: PathBuf,
    pub source: PathBuf,
}

impl Request {
    pub fn new(verb: Verb, path: PathBuf) -> Self {
        Self { verb, flags: 0, number: 0, path, source: PathBuf::new() }
    }

    pub fn encode(&self) -> Vec<u8> {
        let (flags, number) = (self.flags.to_le_bytes(), self.number.to_le_bytes());
        let [path, source] = [&self.path, &self.source].map(|path| path.as_os_str().as_bytes());
        [&[self.verb as u8][..], &flags, &number, path, b"\0", source].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        use Verb::*;
        let verbs =
            [Open, Read, Closed, MakeFolder, Remove, Rename, Link, Symlink, Truncate, Cut, Sync];
        let (&verb, rest) = bytes.split_first()?;
        let (&flags, rest) = rest.split_first_chunk()?;
        let (&number, rest) = rest.split_first_chunk()?;
        let mut paths = rest.split(|&byte| byte == 0).map(|path| OsStr::from_bytes(path).into());
        Some(Self {
            verb: verbs.into_iter().find(|&other| other as u8 == verb)?,
            flags: i32::from_le_bytes(flags),
            number: u64::from_le_bytes(number),
            path: paths.next()?,
            source: paths.next()?,
        })
    }
}

pub fn frame(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

pub fn receive(mut stream: impl io::Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

/// A shadow is named for its file's inode, and so follows it through links and renames.
pub fn shadow_of(folder: &Path, device: u64, inode: u64) -> PathBuf {
    folder.join(format!("{device}-{inode}"))
}
