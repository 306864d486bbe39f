//! The file that makes some parts a checkpoint: whose it is, and what each part holds.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::array::volume;
use super::{Error, Identity, in_file, legible};
use crate::Report;

const TITLE: &str = "stencilguard checkpoint ";
/// The format that is written. Format 1 differs only in how `run` encoded its identity.
pub(super) const FORMAT: u32 = 2;
/// The last line: 32 hexadecimal digits.
const DIGEST_LINE: usize = 33;
/// A resumed run adds to the counts of the report, which must leave room for that.
const MAX_COUNT: u64 = u64::MAX / 2;

/// One rank's box of one array.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    pub name: String,
    pub value_bytes: usize,
    pub cells: Vec<Range<usize>>,
    pub digest: String,
}

impl Piece {
    pub fn bytes(&self) -> u64 {
        (volume(&self.cells) as u64).saturating_mul(self.value_bytes as u64)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Index {
    /// The number in the first line of the file.
    #[serde(skip)]
    pub format: u32,
    pub identity: Identity,
    pub report: Report,
    pub extras: serde_json::Value,
    /// For each rank, the pieces that lie end to end in its file.
    pub parts: Vec<Vec<Piece>>,
}

impl Index {
    pub fn to_text(&self) -> String {
        let json = serde_json::to_string(self).expect("all keys are text");
        let text = format!("{TITLE}{}\n{json}\n", self.format);
        format!("{text}{}\n", hex(XxHash3_128::oneshot(text.as_bytes())))
    }

    /// The digest comes first, so that a flip in the version is not taken for another format.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        let (text, digest) = bytes.split_at(bytes.len().saturating_sub(DIGEST_LINE));
        if digest != (hex(XxHash3_128::oneshot(text)) + "\n").as_bytes() {
            return Err(in_file(path, "it does not fit its digest"));
        }
        let text = String::from_utf8_lossy(text);
        let Some((version, json)) = text.strip_prefix(TITLE).and_then(|text| text.split_once('\n'))
        else {
            return Err(in_file(path, "it is not the index of a checkpoint"));
        };
        let Some(format) = (1..=FORMAT).find(|format| format.to_string() == version) else {
            return Err(Error::Refused(format!(
                "{} has format {}, and this version reads formats 1 to {FORMAT}\n\
                 help: resume with the version that wrote it, or name another folder",
                path.display(),
                legible(version.escape_debug())
            )));
        };
        let index: Self = serde_json::from_str(json).map_err(|cause| in_file(path, cause))?;
        let Report { windows, rollbacks, replays, .. } = index.report;
        match windows.max(rollbacks).max(replays) {
            ..=MAX_COUNT => Ok(Self { format, ..index }),
            count => Err(in_file(path, format_args!("no run counts to {count}"))),
        }
    }
}

pub(super) fn hex(digest: u128) -> String {
    format!("{digest:032x}")
}
