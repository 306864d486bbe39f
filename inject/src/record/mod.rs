//! A campaign on disk: lines of JSON, a header and then one trial each, only ever added to.

mod format1;

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Campaign, Description, Error, Results, Trial};

/// The format that is written. Format 1 had no identity in its header.
const FORMAT: u64 = 2;
/// The key that opens a header, and holds the format's version.
const MARK: &str = "stencilguard_campaign";
const MAX_LINE: u64 = 16 << 20;

/// It stands again further down if the campaign was extended, or records were joined.
#[derive(Serialize, Deserialize)]
struct Header {
    stencilguard_campaign: u64,
    seed: u64,
    trials: u64,
    experiment: Description,
}

impl Header {
    fn parse(line: Value) -> serde_json::Result<Self> {
        let mut header = Self::deserialize(line)?;
        if header.stencilguard_campaign == 1 {
            header.experiment.identity = format1::derive_identity(&header.experiment);
        }
        Ok(header)
    }
}

/// Returns the experiment of the record at `path` if that was started in format 1, whose campaigns
/// had other defaults. Resuming or merging a record reports why it is unreadable.
pub fn read_format1_description(path: &Path) -> Option<Description> {
    let mut line = String::new();
    BufReader::new(File::open(path).ok()?).take(MAX_LINE).read_line(&mut line).ok()?;
    let header = Header::parse(serde_json::from_str(&line).ok()?).ok()?;
    (header.stencilguard_campaign == 1).then_some(header.experiment)
}

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    trial: u64,
    #[serde(flatten)]
    rest: T,
}

/// A record that is open for more trials, and locked.
pub(crate) struct Record {
    file: File,
    path: PathBuf,
}

impl Record {
    /// Opens or creates the record of the campaign of `results`, and adds what it holds to them.
    pub fn resume(path: &Path, results: &mut Results) -> Result<Self, Error> {
        let file = File::options().read(true).append(true).create(true).open(path);
        let file = file.map_err(|cause| refusal(path, format!("cannot write: {cause}")))?;
        // Some file systems of clusters have no locks, which is no reason to stop.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(refusal(path, "another campaign is writing it; give each job its own"));
        }
        let Contents { found, length, ends_line } = read(&file, path)?;
        // A header of format 1 lacks parts of the identity, which a new header then adds.
        let has_current_header = found.as_ref().is_some_and(|found| {
            found.planned >= results.planned
                && found.description.identity == results.description.identity
        });
        let header = Header {
            stencilguard_campaign: FORMAT,
            seed: results.seed,
            trials: results.planned,
            experiment: results.description.clone(),
        };
        if let Some(found) = found {
            results.absorb(found).map_err(|difference| refusal(path, difference))?;
        }
        let mut record = Self { file, path: path.into() };
        record.file.set_len(length).map_err(|cause| record.describe_write_error(&cause))?;
        if !ends_line {
            record.file.write_all(b"\n").map_err(|cause| record.describe_write_error(&cause))?;
        }
        if !has_current_header {
            record.write(&header)?;
        }
        Ok(record)
    }

    pub fn append(&mut self, number: u64, trial: &Trial) -> Result<(), Error> {
        self.write(&Entry { trial: number, rest: trial })
    }

    pub fn close(self) -> Result<(), Error> {
        self.file.sync_data().map_err(|cause| self.describe_write_error(&cause))
    }

    /// In one write, so that a kill tears the last line at most.
    fn write(&mut self, line: &impl Serialize) -> Result<(), Error> {
        let line = serde_json::to_string(line).expect("keys that are strings") + "\n";
        self.file.write_all(line.as_bytes()).map_err(|cause| self.describe_write_error(&cause))
    }

    fn describe_write_error(&self, cause: &std::io::Error) -> Error {
        let message = format!("{}: cannot write: {cause}", self.path.display());
        std::io::Error::new(cause.kind(), message).into()
    }
}

impl Results {
    /// Reads the records of one campaign's shards, finished or not.
    ///
    /// # Errors
    /// If a file is no record, or they are of different campaigns.
    pub fn merge(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut merged = None;
        for path in paths.iter().map(AsRef::as_ref) {
            let file = File::open(path).map_err(|cause| unreadable(path, &cause))?;
            if let Some(found) = read(&file, path)?.found {
                join(&mut merged, found).map_err(|difference| refusal(path, difference))?;
            }
        }
        merged.ok_or_else(|| Error::Refused("the records are empty; run the campaign first".into()))
    }
}

struct Contents {
    /// `None` if the job was killed before it wrote its header.
    found: Option<Results>,
    /// The bytes before a torn last line, and whether they end as a line does.
    length: u64,
    ends_line: bool,
}

fn read(file: &File, path: &Path) -> Result<Contents, Error> {
    let mut contents = Contents { found: None, length: 0, ends_line: true };
    let (mut reader, mut line) = (BufReader::new(file), Vec::new());
    for number in 1_u64.. {
        line.clear();
        let bytes = reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line);
        let bytes = bytes.map_err(|cause| unreadable(path, &cause))? as u64;
        let is_last = !line.ends_with(b"\n") && bytes < MAX_LINE;
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let taken = match serde_json::from_slice(text) {
            Ok(value) => take_in(&mut contents.found, value),
            Err(_) if is_last && contents.found.is_some() => break,
            Err(cause) if is_last && cause.is_eof() && may_open_a_header(text) => break,
            Err(_) if text.is_empty() => Ok(()),
            Err(_) if contents.found.is_none() => Err(NO_RECORD.into()),
            Err(_) => Err(damaged("it is not JSON")),
        };
        taken.map_err(|fault| refusal(path, format!("line {number}: {fault}")))?;
        (contents.length, contents.ends_line) = (contents.length + bytes, !is_last);
    }
    Ok(contents)
}

const NO_RECORD: &str = "this is no record of a campaign; name a file that --record wrote";

fn take_in(found: &mut Option<Results>, line: Value) -> Result<(), String> {
    match (line.get(MARK), found.as_mut()) {
        (Some(format), _) if !matches!(format.as_u64(), Some(1..=FORMAT)) => Err(format!(
            "the record has format {format}, and this version reads 1 to {FORMAT}; use the one that wrote it"
        )),
        (Some(_), _) => {
            let Header { seed, trials, experiment, .. } = Header::parse(line).map_err(damaged)?;
            if trials > Campaign::MAX_TRIALS {
                return Err(damaged(format!("no campaign has {trials} trials")));
            }
            join(found, Results::new(experiment, seed, trials))
        }
        (None, None) => Err(NO_RECORD.into()),
        (None, Some(results)) => {
            let Entry { trial, rest } = Entry::deserialize(line).map_err(damaged)?;
            if trial >= results.planned {
                return Err(damaged(format!("the campaign has no trial {trial}")));
            }
            results.add(trial, rest);
            Ok(())
        }
    }
}

fn join(all: &mut Option<Results>, part: Results) -> Result<(), String> {
    match all {
        Some(all) => all.absorb(part)?,
        None => *all = Some(part),
    }
    Ok(())
}

/// Only such a file is written over. Any other is the user's.
fn may_open_a_header(text: &[u8]) -> bool {
    text.iter().zip(format!("{{\"{MARK}\"").bytes()).all(|(&found, expected)| found == expected)
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("the line is damaged: {cause}; delete it, and resume to run its trial again")
}

fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    refusal(path, format!("cannot read: {cause}"))
}

fn refusal(path: &Path, fault: impl std::fmt::Display) -> Error {
    Error::Refused(format!("{}: {fault}", path.display()))
}
