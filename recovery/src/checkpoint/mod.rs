//! Verified states on disk, from which a later run goes on.
//!
//! ```
//! use recovery::Report;
//! use recovery::checkpoint::{Array, Checkpoints, Identity, Place};
//!
//! # let folder = tempfile::tempdir()?;
//! let open = || Checkpoints::open(folder.path(), Identity::default().with("cells", 4), None);
//! let (report, u) = (Report { steps: 10, ..Report::default() }, [1.0, 2.0, 3.0, 4.0]);
//! open()?.save(&report, &(), &[Array::new("u", Place::whole(&[2, 2]), &u)], || true)?;
//!
//! let mut column = [0.0; 2];
//! let resumed = open()?.resume(20, |saved| saved.fetch("u", &Place::of(&[0..2, 1..2]), &mut column))?;
//! assert_eq!((resumed.report, column), (Some(report), [2.0, 4.0]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! With ranks, every process makes the same calls, and all get the same answer. The digests guard
//! against accidents, not against forgery.

mod array;
mod folder;
mod identity;
mod index;
mod part;
mod team;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use self::array::{Array, Place};
pub use self::folder::is_checkpoint_file;
use self::folder::{Folder, Role};
pub use self::identity::Identity;
use self::index::{FORMAT, Index, Piece};
pub use self::part::Checkpoint;
use self::team::Team;
use crate::{Ranks, Report};

/// Why a checkpoint was not saved or not read. Those in the folder are as they were.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// The folder is in use, or what it holds is not for this run.
    #[error("{0}")]
    Refused(String),
    /// A file cannot be written or read, or does not hold what it should.
    #[error("{0}")]
    File(String),
    /// A fault struck between the check and the write. The next verified state may be saved.
    #[error("the state changed after it was verified")]
    Changed,
    /// The run went on from a fault, so none of its later states can be trusted.
    #[error("a fault was not repaired")]
    Unrepaired,
}

/// Whether it is time for a checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Due {
    /// Not yet.
    #[default]
    No,
    /// The interval is over.
    Yes,
    /// A rank has been asked to stop.
    Stop,
}

/// What came of [`Checkpoints::resume`].
#[derive(Debug)]
pub struct Resumed {
    /// That of the run up to the checkpoint, with its step. `None` if the folder holds none.
    pub report: Option<Report>,
    /// What is wrong with each newer checkpoint.
    pub passed_over: Vec<String>,
}

/// A folder of checkpoints, which no other run can use while this one does.
#[derive(Debug)]
pub struct Checkpoints {
    folder: Folder,
    identity: Identity,
    team: Team,
    /// The number of the last that was saved or resumed from.
    trusted: Option<u64>,
    since: Instant,
}

impl Checkpoints {
    /// Makes the folder if need be, and takes it for a run of the problem with this `identity`.
    ///
    /// # Errors
    /// If it cannot be written, another run has it, or some rank does not see it.
    pub fn open(
        path: &Path,
        identity: Identity,
        ranks: Option<Arc<dyn Ranks>>,
    ) -> Result<Self, Error> {
        let (mut folder, team) = (Folder::new(path), Team(ranks));
        team.on_first(|| folder.lock())?;
        team.agree(folder.check_shared())?;
        let identity = identity.with_byte_order();
        Ok(Self { folder, identity, team, trusted: None, since: Instant::now() })
    }

    /// Has `restore` fetch its arrays from the newest checkpoint, and from the next older one if
    /// that fails on any rank with [`Error::File`]. Call it before the first [`save`](Self::save).
    ///
    /// # Errors
    /// If a checkpoint is another problem's or lies past `last_step`, or if all are damaged.
    pub fn resume(
        &mut self,
        last_step: u64,
        mut restore: impl FnMut(&Checkpoint<'_>) -> Result<(), Error>,
    ) -> Result<Resumed, Error> {
        let texts = self.team.on_first(|| self.folder.read_indexes())?;
        let parse = |(number, text): (u64, Result<Vec<u8>, Error>)| {
            let index = text.and_then(|text| self.admit(number, &text, last_step));
            (number, index)
        };
        let indexes: Vec<_> = texts.into_iter().map(parse).collect();
        // An older one counts too, since it would be removed in time.
        let mut errors = indexes.iter().filter_map(|(_, index)| index.as_ref().err());
        let refusal = errors.find(|error| matches!(error, Error::Refused(_)));
        self.team.agree(refusal.cloned().map_or(Ok(()), Err))?;

        let mut passed_over = Vec::new();
        for (number, index) in indexes {
            let restored = index.and_then(|index| {
                restore(&Checkpoint::new(&self.folder, number, &index))?;
                Ok(index.report)
            });
            match self.team.agree(restored) {
                Ok(report) => {
                    (self.trusted, self.since) = (Some(number), Instant::now());
                    return Ok(Resumed { report: Some(report), passed_over });
                }
                Err(Error::File(damage)) => passed_over.push(damage),
                Err(error) => return Err(error),
            }
        }
        if passed_over.is_empty() {
            return Ok(Resumed { report: None, passed_over });
        }
        Err(Error::File(format!(
            "no checkpoint can be used:\n  {}\nhelp: to start afresh, remove them or name another folder",
            passed_over.join("\n  ")
        )))
    }

    /// Whether, on any rank, `interval` has passed since the last checkpoint or `must_stop` holds.
    /// The lowest live replica speaks for its rank.
    pub fn due(&self, interval: Duration, must_stop: bool) -> Due {
        let own = || match (must_stop, self.since.elapsed() >= interval) {
            (true, _) => Due::Stop,
            (false, true) => Due::Yes,
            (false, false) => Due::No,
        };
        self.team.reduce(self.team.once(own), Due::max)
    }

    /// Saves the state at the step of `report`. It is on disk when this returns, and only the
    /// checkpoint before it is kept.
    ///
    /// The first rank's `report` and `extras` are saved, and each rank's `arrays`. Boxes under one
    /// name must not overlap. `is_intact` is asked once the digests are taken, whether the arrays
    /// are still those that were verified.
    ///
    /// # Errors
    /// If the state cannot be trusted, or cannot be written.
    pub fn save(
        &mut self,
        report: &Report,
        extras: &impl Serialize,
        arrays: &[Array<'_>],
        is_intact: impl FnOnce() -> bool,
    ) -> Result<(), Error> {
        let saved = self.verified_pieces(report, arrays, is_intact).and_then(|pieces| {
            let number = self.team.on_first(|| self.folder.make_room())?;
            let written = self.write(number, report, extras, arrays, pieces);
            if written.is_ok() {
                let keep = [self.trusted.replace(number), Some(number)];
                let _ = self.team.on_first(|| self.folder.remove(|n| !keep.contains(&Some(n))));
            } else {
                let _ = self.team.on_first(|| self.folder.remove(|n| n == number));
            }
            written
        });
        if saved != Err(Error::Changed) {
            self.since = Instant::now();
        }
        saved
    }

    /// A flip before the digests fails `is_intact`, and one after them fails the digests.
    fn verified_pieces(
        &self,
        report: &Report,
        arrays: &[Array<'_>],
        is_intact: impl FnOnce() -> bool,
    ) -> Result<Vec<Piece>, Error> {
        let pieces = arrays.iter().map(Array::piece).collect();
        let own = match report.unrepaired() {
            Some(_) => Err(Error::Unrepaired),
            None => is_intact().then_some(pieces).ok_or(Error::Changed),
        };
        self.team.agree(self.team.vote(own).unwrap_or(Err(Error::Changed)))
    }

    /// The index comes last, and makes the parts a checkpoint.
    fn write(
        &self,
        number: u64,
        report: &Report,
        extras: &impl Serialize,
        arrays: &[Array<'_>],
        pieces: Vec<Piece>,
    ) -> Result<(), Error> {
        let Self { folder, team, identity, .. } = self;
        let written = team.once(|| Some(part::write(folder, number, team.rank(), arrays, &pieces)));
        team.agree(written.unwrap_or(Err(Error::Changed)))?;
        let parts = team.reduce(vec![pieces], |low, high| [low, high].concat());
        team.on_first(|| {
            let extras = serde_json::to_value(extras);
            let extras = extras.map_err(|cause| Error::File(format!("the extras: {cause}")))?;
            let (identity, report, parts) = (identity.clone(), report.clone(), parts.clone());
            let index = Index { format: FORMAT, identity, report, extras, parts };
            folder.write_index(number, &index.to_text())
        })
    }

    fn admit(&self, number: u64, text: &[u8], last_step: u64) -> Result<Index, Error> {
        let path = self.folder.file(number, Role::Index);
        let index = Index::parse(text, &path)?;
        let differences = self.identity.list_differences(&index.identity, index.format);
        if !differences.is_empty() {
            return Err(another_problem(&path, &differences));
        }
        if index.report.steps > last_step {
            return Err(Error::Refused(format!(
                "{} is at step {}, and this run ends at step {last_step}\n\
                 help: ask for more steps, or name another folder",
                path.display(),
                index.report.steps
            )));
        }
        Ok(index)
    }
}

/// Returns the identity of the newest readable checkpoint in `directory`, without locking it.
///
/// A program can take defaults from it. [`Checkpoints::resume`] reports whatever is unreadable.
pub fn read_identity(directory: &Path) -> Option<Identity> {
    let indexes = Folder::new(directory).read_indexes().ok()?;
    indexes
        .into_iter()
        .find_map(|(_, text)| Some(Index::parse(&text.ok()?, directory).ok()?.identity))
}

fn another_problem(path: &Path, differences: &[String]) -> Error {
    const LISTED: usize = 6;
    let mut lines = Vec::from_iter(differences.iter().take(LISTED).map(legible)).join("\n  ");
    if differences.len() > LISTED {
        lines += &format!("\n  and {} more", differences.len() - LISTED);
    }
    Error::Refused(format!(
        "{} is a checkpoint of another problem:\n  {lines}\n\
         help: run the problem as it was, or name another folder",
        path.display()
    ))
}

fn in_file(path: &Path, what: impl Display) -> Error {
    Error::File(format!("{}: {}", path.display(), legible(what)))
}

/// The start of a text that quotes a file, without control characters.
fn legible(text: impl Display) -> String {
    const SHOWN: usize = 500;
    let text = text.to_string();
    let shown = text.chars().take(SHOWN).map(|c| if c.is_control() { ' ' } else { c });
    shown.chain(text.chars().nth(SHOWN).map(|_| '…')).collect()
}
