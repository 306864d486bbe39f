//! The names of a folder's files, its lock, and the order in which files come and go.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Error, in_file};

const PREFIX: &str = "stencilguard-";
const LOCK: &str = "stencilguard.lock";
/// Enough for a million pieces.
const MAX_INDEX_BYTES: u64 = 1 << 28;

/// What a file is to its checkpoint. They are removed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Index,
    /// An index that is being written.
    Draft,
    Part(usize),
}

/// A checkpoint's number, and the bytes of its index.
pub(super) type IndexText = (u64, Result<Vec<u8>, Error>);

#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    /// The system releases it when the process ends, however that happens.
    lock: Option<File>,
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), lock: None }
    }

    pub fn file(&self, number: u64, role: Role) -> PathBuf {
        self.path.join(name(number, role))
    }

    /// Takes the folder, unless this process has it.
    pub fn lock(&mut self) -> Result<(), Error> {
        if self.lock.is_some() {
            return Ok(());
        }
        let folder = self.path.display();
        let unusable = |cause: io::Error| {
            Error::Refused(format!(
                "{folder}: cannot hold checkpoints: {cause}\n\
                 help: name a writable folder, on a file system with locks"
            ))
        };
        self.create().map_err(unusable)?;
        let file = File::options().append(true).create(true).open(self.path.join(LOCK));
        let file = file.map_err(unusable)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::Error(cause) => unusable(cause),
            TryLockError::WouldBlock => Error::Refused(format!(
                "{folder}: another run keeps its checkpoints there\n\
                 help: wait for it to end, or name another folder"
            )),
        })?;
        self.lock = Some(file);
        Ok(())
    }

    /// A new folder is on disk only once its parent is.
    fn create(&self) -> io::Result<()> {
        let path = std::path::absolute(&self.path)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(sync)
    }

    pub fn check_shared(&self) -> Result<(), Error> {
        self.path.join(LOCK).exists().then_some(()).ok_or_else(|| {
            Error::Refused(format!(
                "{}: not every rank sees this folder\nhelp: name one on a shared file system",
                self.path.display()
            ))
        })
    }

    /// Newest first.
    pub fn read_indexes(&self) -> Result<Vec<IndexText>, Error> {
        let read = |(number, role)| {
            let path = self.file(number, role);
            (number, read_index(&path).map_err(|cause| in_file(&path, cause)))
        };
        Ok(self.list()?.into_iter().rev().filter(|file| file.1 == Role::Index).map(read).collect())
    }

    /// Clears away unfinished checkpoints, and returns a number that no file had. The lock is taken
    /// again, in case the replica that held it has died.
    pub fn make_room(&mut self) -> Result<u64, Error> {
        self.lock()?;
        let files = self.list()?;
        self.remove(|number| files.binary_search(&(number, Role::Index)).is_err())?;
        let highest = files.last().map_or(0, |&(number, _)| number);
        highest.checked_add(1).ok_or_else(|| in_file(&self.path, "no number is left for a file"))
    }

    /// The parts' names are on disk before the index has its own.
    pub fn write_index(&self, number: u64, text: &str) -> Result<(), Error> {
        let [draft, index] = [Role::Draft, Role::Index].map(|role| self.file(number, role));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            sync(&self.path)?;
            fs::rename(&draft, &index)?;
            sync(&self.path)
        };
        write().map_err(|cause| in_file(&index, cause))
    }

    /// Removes the checkpoints whose numbers are `unwanted`, as far as it can.
    pub fn remove(&self, unwanted: impl Fn(u64) -> bool) -> Result<(), Error> {
        for (number, role) in self.list()?.into_iter().filter(|&(number, _)| unwanted(number)) {
            // A file that stays only takes up room, and is tried again with the next checkpoint.
            let _ = fs::remove_file(self.file(number, role));
        }
        Ok(())
    }

    /// The files of checkpoints, in order.
    fn list(&self) -> Result<Vec<(u64, Role)>, Error> {
        let entries = fs::read_dir(&self.path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.map_err(|cause| in_file(&self.path, cause))?;
        let names = entries.iter().filter_map(|entry| parse(entry.file_name().to_str()?));
        let mut files: Vec<_> = names.collect();
        files.sort();
        Ok(files)
    }
}

/// Looks before it opens, since a pipe would never answer.
fn read_index(path: &Path) -> io::Result<Vec<u8>> {
    let found = path.metadata()?;
    match found.len() {
        _ if !found.is_file() => Err(io::Error::other("it is not a plain file")),
        ..=MAX_INDEX_BYTES => fs::read(path),
        bytes => Err(io::Error::other(format!(
            "it has {bytes} bytes, and an index has at most {MAX_INDEX_BYTES}"
        ))),
    }
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn name(number: u64, role: Role) -> String {
    match role {
        Role::Index => format!("{PREFIX}{number:06}.index"),
        Role::Draft => format!("{PREFIX}{number:06}.draft"),
        Role::Part(rank) => format!("{PREFIX}{number:06}.part{rank}"),
    }
}

/// Whether a file called `name` in a checkpoint directory may be written or removed by a run.
pub fn is_checkpoint_file(name: &str) -> bool {
    name == LOCK || parse(name).is_some()
}

/// `None` unless [`name`] gives exactly this.
fn parse(file: &str) -> Option<(u64, Role)> {
    let (number, role) = file.strip_prefix(PREFIX)?.split_once('.')?;
    let role = match role {
        "index" => Role::Index,
        "draft" => Role::Draft,
        part => Role::Part(part.strip_prefix("part")?.parse().ok()?),
    };
    let number = number.parse().ok()?;
    (name(number, role) == file).then_some((number, role))
}
