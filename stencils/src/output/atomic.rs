//! Replaces a file atomically, by renaming a temporary file in the same directory.
//!
//! The temporary file of `NAME` is `.NAME.XXXXXX.stencilguard-tmp`. Its writer holds a lock on it,
//! so an unlocked one belongs to a process that was killed.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const TEMPORARY_SUFFIX: &str = ".stencilguard-tmp";
/// The most symbolic links that Linux follows in one path.
const MAX_SYMLINK_DEPTH: usize = 40;

/// The absolute path of the file that writing to `path` creates or changes, without symbolic links.
/// The file need not exist, even if `path` is a link to it.
///
/// # Errors
/// If the file's directory does not exist, or the links form a cycle.
pub fn resolve_path(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_SYMLINK_DEPTH {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else {
            return path.canonicalize();
        };
        path = match path.read_link() {
            Ok(target) => directory.join(target),
            Err(_) => return Ok(directory.canonicalize()?.join(name)),
        };
    }
    Err(io::Error::other("it is a cycle of symbolic links"))
}

/// The new contents of a file. Dropping it without [`commit`](Self::commit) discards them.
pub(super) struct AtomicFile {
    temporary: NamedTempFile,
    target: PathBuf,
}

impl AtomicFile {
    /// Creates the temporary file for `path`, with the permissions of the file that it will replace.
    pub fn create(path: &Path) -> io::Result<Self> {
        // A rename would replace even a device or a read-only file.
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        if existing.as_ref().is_some_and(|metadata| metadata.permissions().readonly()) {
            return Err(io::Error::other("it is read-only"));
        }
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::Error::other("it names a directory"));
        }
        let target = resolve_path(path)?;
        let temporary = create_locked_temporary_file(&target)?;
        if let Some(metadata) = existing {
            copy_owner(&metadata, temporary.as_file())?;
            temporary.as_file().set_permissions(metadata.permissions())?;
        }
        Ok(Self { temporary, target })
    }

    pub fn get_file(&mut self) -> &mut File {
        self.temporary.as_file_mut()
    }

    /// Flushes the contents to disk, and renames the temporary file to its target.
    pub fn commit(self) -> io::Result<()> {
        self.temporary.as_file().sync_all()?;
        self.temporary.persist(&self.target)?;
        if cfg!(unix) { File::open(get_directory(&self.target))?.sync_all() } else { Ok(()) }
    }

    /// Removes the temporary files that killed processes have left for the target `STEM.EXTENSION`,
    /// and for the files numbered after it, `STEM.N.EXTENSION`.
    ///
    /// Errors are ignored: a file that remains only takes up space. Where the file system has no
    /// locks, a stale file cannot be told from another process's, and remains too.
    pub fn remove_stale_temporary_files(&self) {
        let Ok(entries) = get_directory(&self.target).read_dir() else { return };
        for path in entries.flatten().map(|entry| entry.path()) {
            if parse_target(&path).is_some_and(|target| is_in_series(&target, &self.target))
                && path != self.temporary.path()
                && path.is_file()
                && let Ok(file) = File::options().write(true).open(&path)
                && file.try_lock().is_ok()
            {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn create_locked_temporary_file(target: &Path) -> io::Result<NamedTempFile> {
    let name = target.file_name().unwrap_or_default();
    let prefix = OsString::from_iter([".".as_ref(), name, ".".as_ref()]);
    loop {
        let temporary = tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(TEMPORARY_SUFFIX)
            .make_in(get_directory(target), |path| File::create_new(path))?;
        // Until it is locked, another process can take it for stale and remove it. A file system
        // without locks gives another error, which does not prevent writing.
        let is_contended = matches!(temporary.as_file().try_lock(), Err(TryLockError::WouldBlock));
        if !is_contended && temporary.path().try_exists()? {
            return Ok(temporary);
        }
    }
}

/// Gives `file` the owner and group in `metadata`, where this process is permitted to.
#[cfg(unix)]
fn copy_owner(metadata: &fs::Metadata, file: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    match fchown(file, Some(metadata.uid()), Some(metadata.gid())) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        result => result,
    }
}

#[cfg(not(unix))]
fn copy_owner(_: &fs::Metadata, _: &File) -> io::Result<()> {
    Ok(())
}

fn get_directory(resolved_path: &Path) -> &Path {
    resolved_path.parent().unwrap_or(resolved_path)
}

/// The path of the target, if `path` is that of a temporary file.
fn parse_target(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?.strip_prefix('.')?.strip_suffix(TEMPORARY_SUFFIX)?;
    let (target_name, _random_part) = name.rsplit_once('.')?;
    Some(path.with_file_name(target_name))
}

/// Whether `path` is `base`, or `base` with a number before its extension.
fn is_in_series(path: &Path, base: &Path) -> bool {
    let stem = path.with_extension("");
    let is_numbered =
        stem.extension().and_then(|text| text.to_str()?.parse::<u64>().ok()).is_some();
    path == base || is_numbered && stem.with_extension(path.extension().unwrap_or_default()) == base
}
