//! Copies of a shadow's changes, so that they can be written out while the process keeps writing.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use nix::sys::memfd::{MFdFlags, memfd_create};
use regex::bytes::RegexSet;
use twox_hash::XxHash3_64;

use super::{BLOCK, Shadow, Update, read_padded};
use crate::console::is_exempt;
use crate::files::LineOffer;

/// It limits the size of an offer. The remaining lines follow in later polls.
const MAX_OFFERED_LINES: usize = 4096;

/// Complete lines of text at the end of a shadow, which the real file lacks.
pub struct NewLines {
    pub offer: LineOffer,
    /// It holds the lines at their offsets in the shadow.
    data: File,
    /// The offset after each line.
    end_offsets: Vec<u64>,
}

impl Shadow {
    /// Copies all changes into a temporary file beside the shadow.
    pub fn snapshot_changes(&self) -> io::Result<Update> {
        let current = self.get_final_update()?;
        let data = tempfile::tempfile_in(self.name.parent().expect("a directory"))?;
        let mut spans = Vec::new();
        current.visit_changes(self.base.as_ref(), |offset, new, _| {
            spans.push(offset..offset + new.len() as u64);
            data.write_all_at(new, offset)
        })?;
        // The real file must stay writable until it is closed.
        Ok(Update { data, spans, mode: current.mode | 0o600, ..current })
    }

    /// Copies the new lines into memory, if there are any. A NUL byte ends them: it marks a binary file,
    /// or a hole that is yet to be filled.
    pub fn snapshot_new_lines(&self, exempt: &RegexSet) -> io::Result<Option<NewLines>> {
        let new_length = self.own.metadata()?.size().saturating_sub(self.found_length);
        if new_length == 0 || self.is_scratch || self.has_lost_its_file() {
            return Ok(None);
        }
        let mut text = vec![0; new_length.min(BLOCK as u64) as usize];
        read_padded(&self.own, &mut text, self.found_length)?;
        let lines = text.split_inclusive(|&byte| byte == b'\n').take(MAX_OFFERED_LINES);
        let mut end_offset = self.found_length;
        let (line_hashes, end_offsets): (Vec<_>, Vec<_>) = lines
            .take_while(|line| line.ends_with(b"\n") && !line.contains(&0))
            .map(|line| {
                end_offset += line.len() as u64;
                (if is_exempt(exempt, line) { 0 } else { XxHash3_64::oneshot(line) }, end_offset)
            })
            .unzip();
        if line_hashes.is_empty() {
            return Ok(None);
        }
        let data = File::from(memfd_create(c"new-lines", MFdFlags::MFD_CLOEXEC)?);
        data.write_all_at(&text, self.found_length)?;
        let has_common_offsets = !self.only_appends() && !self.has_exempt_lines.get();
        let position = (self.update_count, if has_common_offsets { self.found_length } else { 0 });
        let offer = LineOffer { path: self.path.clone().into(), position, line_hashes };
        Ok(Some(NewLines { offer, data, end_offsets }))
    }

    /// Returns the update that writes the first `line_count` of `lines`, which must be at least 1.
    pub fn create_line_update(&self, lines: NewLines, line_count: usize) -> Update {
        let length = lines.end_offsets[line_count - 1];
        let spans = Vec::from_iter(Some(self.found_length..length));
        Update { data: lines.data, spans, length, mode: self.found_mode }
    }

    /// Records that `update` is in the real file, so that later updates hold only what follows it.
    /// `is_own_version` is false if a sibling has written its version.
    pub fn commit_update(&mut self, update: &Update, is_own_version: bool) -> io::Result<()> {
        if let Some(base) = &self.base {
            base.set_len(update.length)?;
            update.visit_changes(Some(base), |offset, new, _| base.write_all_at(new, offset))?;
        }
        self.found_length = update.length;
        self.found_mode = update.mode;
        self.update_count += 1;
        self.may_have_other_offsets = !is_own_version && self.has_exempt_lines.get();
        Ok(())
    }
}
