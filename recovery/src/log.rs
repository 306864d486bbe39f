//! The log file of detections.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::{Detection, Recovery};

/// A file that receives one line of JSON for each detection.
#[derive(Debug)]
pub struct Log {
    file: File,
    path: PathBuf,
    /// The message of the first write error.
    first_error: OnceLock<String>,
}

impl Log {
    /// Opens `path` for appending, and creates the file if it does not exist.
    ///
    /// # Errors
    /// If the file cannot be opened. The message names `path`.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path).map_err(|cause| {
            io::Error::new(
                cause.kind(),
                format!("{}: cannot open the log: {cause}", path.display()),
            )
        })?;
        Ok(Self { file, path: path.into(), first_error: OnceLock::new() })
    }

    /// Appends `detection`. On a write error, prints it to standard error instead and returns the
    /// error message.
    fn append(&self, detection: &Detection) -> Result<(), String> {
        let line = serde_json::to_string(detection).expect("a struct with string keys") + "\n";
        self.write_and_sync(&line).map_err(|cause| {
            let message = format!("{}: cannot write the log: {cause}", self.path.display());
            // If standard error fails too, `Recovery::check_log` still reports the message.
            let _ = write!(io::stderr(), "warning: {message}; the missing line is {line}");
            message
        })
    }

    /// A network file system may report a write error only when the file is synchronised.
    fn write_and_sync(&self, line: &str) -> io::Result<()> {
        (&self.file).write_all(line.as_bytes())?;
        if self.file.metadata()?.is_file() { self.file.sync_data() } else { Ok(()) }
    }
}

impl Recovery {
    /// Appends `detection` to the log, if there is one. All replicas of a rank that has a log must
    /// call this, and one of them writes.
    ///
    /// A write error does not interrupt the run: [`check_log`](Self::check_log) reports it.
    pub fn record(&self, detection: &Detection) {
        let Some(log) = &self.log else { return };
        let append = || log.append(detection).err();
        let error = self.ranks.as_ref().map_or_else(append, |ranks| ranks.once(append));
        if let Some(message) = error {
            log.first_error.get_or_init(|| message);
        }
    }

    /// Checks that every detection has reached the log. Call it after saving the run's results.
    ///
    /// # Errors
    /// If a write to the log has failed. The message names the path and the cause.
    pub fn check_log(&self) -> io::Result<()> {
        match self.log.as_ref().and_then(|log| log.first_error.get()) {
            Some(message) => Err(io::Error::other(format!(
                "{message}; the run was not interrupted, and its result is not affected"
            ))),
            None => Ok(()),
        }
    }
}
