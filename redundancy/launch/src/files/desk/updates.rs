//! Writes the changes of a shadow to the real file while the process still has it open.

use std::cell::Cell;
use std::io;
use std::path::Path;

use super::{Desk, proposal};
use crate::files::shadow::{Durability, NewLines, Shadow, Update};
use crate::files::{Digest, Kind, Plea, Proposal, Ruling};

/// It limits the size of the offers of one poll, and the descriptors that they hold.
const MAX_OFFERED_FILES: usize = 64;

impl Desk {
    /// Compares and writes all changes of the shadows for which `is_selected` holds.
    pub(super) fn sync_shadows(
        &mut self,
        is_selected: impl Fn(&Shadow) -> bool,
        durability: Durability,
    ) -> io::Result<()> {
        for index in 0..self.shadows.len() {
            let shadow = &self.shadows[index];
            if !shadow.is_scratch && is_selected(shadow) {
                self.write_update(index, &shadow.snapshot_changes()?, durability)?;
            }
        }
        Ok(())
    }

    /// Brings the file at `path`, or the files in that directory, up to date before they get a new name.
    pub(super) fn sync_shadows_under(&mut self, path: &Path) -> io::Result<()> {
        let file_shadow = self.index_at(path).map(|index| self.shadows[index].name.clone());
        let directory = path.canonicalize().ok().filter(|path| path.is_dir());
        let is_selected = |shadow: &Shadow| match &directory {
            Some(directory) => shadow.path.canonicalize().is_ok_and(|f| f.starts_with(directory)),
            None => file_shadow.as_ref() == Some(&shadow.name),
        };
        self.sync_shadows(is_selected, Durability::Cache)
    }

    pub fn has_new_lines(&self) -> bool {
        self.snapshot_new_lines().next().is_some()
    }

    /// Offers the new lines to the clerk, and writes those that all replicas have offered.
    pub fn write_common_lines(&mut self) {
        let mut files: Vec<_> = self.snapshot_new_lines().take(MAX_OFFERED_FILES).collect();
        (self.plead)(Plea::OfferLines(
            files.iter().map(|(_, lines)| lines.offer.clone()).collect(),
        ));
        if files.is_empty() {
            return;
        }
        let Ok(Ruling::WriteLines(line_counts)) = self.rulings.recv() else { return };
        for (path, line_count) in line_counts {
            let offered = files.extract_if(.., |(_, lines)| lines.offer.path == path).next();
            let (index, lines) = offered.expect("an offered file");
            let update = self.shadows[index].create_line_update(lines, line_count);
            // After an error the lines stay uncommitted. Closing the file writes them, or reports it.
            let _ = self.write_update(index, &update, Durability::Cache);
        }
    }

    /// Each with the index of its shadow. One that cannot be read reports its error when it is closed.
    fn snapshot_new_lines(&self) -> impl Iterator<Item = (usize, NewLines)> {
        let shadows = self.shadows.iter().enumerate();
        shadows.filter_map(|(index, s)| Some((index, s.snapshot_new_lines(&self.exempt).ok()??)))
    }

    fn write_update(
        &mut self,
        index: usize,
        update: &Update,
        durability: Durability,
    ) -> io::Result<()> {
        let shadow = &self.shadows[index];
        let digest =
            shadow.digest(update, &self.exempt).unwrap_or_else(|_| Digest::create_unique());
        let is_own_version = Cell::new(false);
        let ruling =
            self.agree(Proposal { digest, ..proposal(Kind::Sync, &shadow.path) }, |again| {
                is_own_version.set(true);
                shadow.write_update(update, again, durability)
            })?;
        let shadow = &mut self.shadows[index];
        shadow.commit_update(update, is_own_version.get())?;
        if ruling == Ruling::SetAside { shadow.set_aside(self.replica) } else { Ok(()) }
    }
}
