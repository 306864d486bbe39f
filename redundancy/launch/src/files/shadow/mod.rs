//! A process's private copy of a file that it has open for writing.
//!
//! Only the bytes that differ from what it found are compared and written out, so that ranks can
//! write different parts of one file.

mod snapshot;

use std::cell::Cell;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{Whence, lseek};
use regex::bytes::RegexSet;
use twox_hash::XxHash3_128;

pub use self::snapshot::NewLines;
use super::Digest;
use crate::console::{Lines, is_exempt};

const BLOCK: usize = 1 << 18;

pub struct Shadow {
    /// Where the real file is now.
    pub path: PathBuf,
    /// Where the shadow is.
    pub name: PathBuf,
    /// Whether the process has removed the real file, so that there is nothing to write to.
    pub is_scratch: bool,
    real: File,
    own: File,
    /// The file as it was found, with the updates since then, or `None` while the process only appends.
    base: Option<File>,
    /// The length of that.
    found_length: u64,
    /// How many of the bytes that were found have yet to be copied. Most appending never needs them.
    uncopied_length: u64,
    found_mode: u32,
    /// How many updates have been written while the file was open.
    update_count: u64,
    /// Whether any update had exempt lines, after which the replicas' offsets may differ.
    has_exempt_lines: Cell<bool>,
    /// Whether the real file holds a sibling's version of such lines.
    may_have_other_offsets: bool,
}

/// A state of a shadow that is to be compared and written to the real file.
pub struct Update {
    /// It holds the shadow's bytes within `spans`. Nothing else has changed.
    data: File,
    spans: Vec<Range<u64>>,
    /// The length and the permission bits of the shadow.
    length: u64,
    mode: u32,
}

impl Update {
    /// Returns the bytes of `file` from the offset `start` to its end, without copying them.
    fn from_file(file: &File, start: u64) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let spans = Vec::from_iter(Some(start..metadata.len()));
        let mode = metadata.mode() & 0o777;
        Ok(Self { data: file.try_clone()?, spans, length: metadata.len(), mode })
    }

    /// Calls [`changes`] for each span.
    fn visit_changes(
        &self,
        base: Option<&File>,
        mut visit: impl FnMut(u64, &[u8], &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.spans.iter().try_for_each(|span| changes(&self.data, base, span, &mut visit))
    }
}

/// How far an update must have got when its write returns.
#[derive(Clone, Copy)]
pub enum Durability {
    /// As after `close`.
    Cache,
    /// As after `fsync`.
    Disk,
}

/// Where a replica's version of a file is saved if it differs.
pub fn aside(path: &Path, replica: usize) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".replica-{replica}"));
    name.into()
}

/// As [`Shadow::digest`], of a whole file.
pub fn digest_of(file: &File, exempt: &RegexSet) -> io::Result<Digest> {
    digest(&Update::from_file(file, 0)?, None, 0, exempt)
}

/// Fails if the file system of `file` has no locks.
pub fn check_locking(file: &File) -> io::Result<()> {
    match file.try_lock_shared() {
        Ok(()) => file.unlock(),
        Err(TryLockError::WouldBlock) => Ok(()),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Shadow {
    /// A shadow for appending.
    pub fn new(path: PathBuf, name: PathBuf, real: File) -> io::Result<Self> {
        let found = real.metadata()?;
        let own = File::options().read(true).write(true).create_new(true).open(&name)?;
        own.set_len(found.len())?;
        let found_mode = found.mode() & 0o777 | 0o600;
        own.set_permissions(Permissions::from_mode(found_mode))?;
        // For a person who finds it after a job has been killed.
        symlink(&path, name.with_extension("of"))?;
        Ok(Self {
            path,
            name,
            is_scratch: false,
            real,
            own,
            base: None,
            found_length: found.len(),
            uncopied_length: found.len(),
            found_mode,
            update_count: 0,
            has_exempt_lines: Cell::new(false),
            may_have_other_offsets: false,
        })
    }

    pub fn allow_reading(&mut self) -> io::Result<()> {
        copy(&self.real, &self.own, self.uncopied_length)?;
        self.uncopied_length = 0;
        Ok(())
    }

    pub fn allow_writing_anywhere(&mut self) -> io::Result<()> {
        self.allow_reading()?;
        if self.base.is_none() {
            let base = tempfile::tempfile_in(self.name.parent().expect("a folder"))?;
            copy(&self.own, &base, self.found_length)?;
            self.base = Some(base);
        }
        Ok(())
    }

    pub fn only_appends(&self) -> bool {
        self.base.is_none()
    }

    pub fn has_lost_its_file(&self) -> bool {
        !self.real.metadata().is_ok_and(|found| found.nlink() > 0)
    }

    /// Cuts the real file for a length of `length`. What has been appended is yet to follow it.
    pub fn cut_real(&self, length: u64) -> io::Result<()> {
        self.real.set_len(if self.only_appends() { length.min(self.found_length) } else { length })
    }

    /// Stands for `real` from now on, under a new name.
    pub fn adopt(&mut self, real: File, name: PathBuf) -> io::Result<()> {
        self.real = real;
        fs::remove_file(self.name.with_extension("of"))?;
        symlink(&self.path, name.with_extension("of"))?;
        fs::rename(&self.name, &name).map(|()| self.name = name)
    }

    /// Follows the real file, which has been cut to `length`.
    pub fn cut(&mut self, length: u64) -> io::Result<()> {
        self.found_length = self.found_length.min(length);
        self.uncopied_length = self.uncopied_length.min(length);
        self.base.iter().try_for_each(|base| base.set_len(self.found_length))?;
        self.own.set_len(length)
    }

    /// Whether the process has closed its last descriptor of it.
    pub fn is_released(&self) -> bool {
        self.own.try_lock().is_ok()
    }

    /// Returns all changes. It is valid only while the process does not write.
    pub fn get_final_update(&self) -> io::Result<Update> {
        Update::from_file(&self.own, self.start())
    }

    pub fn digest(&self, update: &Update, exempt: &RegexSet) -> io::Result<Digest> {
        let mut digest = digest(update, self.base.as_ref(), self.start(), exempt)?;
        // A file that grows may be another rank's doing, which replicas can find at different stages.
        if self.base.is_none() || update.length < self.found_length {
            let mark = update.length.wrapping_sub(self.start()).to_le_bytes();
            digest.bytes ^= XxHash3_128::oneshot(&mark);
        }
        digest.lines.1 |= self.has_exempt_lines.get();
        self.has_exempt_lines.set(digest.lines.1);
        Ok(digest)
    }

    /// Writes all changes to the real file. If `again`, some may be there already.
    pub fn write_out(&self, again: bool) -> io::Result<()> {
        self.write_update(&self.get_final_update()?, again, Durability::Cache)
    }

    /// Writes `update` to the real file. If `again`, some of it may be there already.
    pub fn write_update(
        &self,
        update: &Update,
        again: bool,
        durability: Durability,
    ) -> io::Result<()> {
        let write = || {
            let real_length = self.real.metadata()?.len();
            let outcome = self.merge(update, again).and_then(|()| match durability {
                Durability::Disk => self.real.sync_all(),
                // NFS reports the errors of delayed writes when a descriptor is closed.
                Durability::Cache => Ok(nix::unistd::close(self.real.try_clone()?)?),
            });
            if outcome.is_err() && self.only_appends() {
                // The next update appends the same bytes again.
                self.real.set_len(real_length)?;
            }
            outcome
        };
        // Other ranks may be writing their parts of the same blocks.
        self.real.lock()?;
        write().and(self.real.unlock())
    }

    pub fn set_aside(&mut self, replica: usize) -> io::Result<()> {
        self.allow_reading()?;
        fs::copy(&self.name, aside(&self.path, replica)).map(drop)
    }

    pub fn remove(self) -> io::Result<()> {
        fs::remove_file(self.name.with_extension("of")).and(fs::remove_file(&self.name))
    }

    /// Leaves it for a person to find, out of the way of a new shadow of the same file.
    pub fn abandon(self) -> io::Result<()> {
        let name = self.name.with_file_name(format!("unwritten-{:08x}", rand::random::<u32>()));
        fs::rename(self.name.with_extension("of"), name.with_extension("of"))?;
        fs::rename(&self.name, name)
    }

    /// Where the changes begin.
    fn start(&self) -> u64 {
        if self.base.is_some() { 0 } else { self.found_length }
    }

    fn merge(&self, update: &Update, again: bool) -> io::Result<()> {
        let (start, real_length) = (self.start(), self.real.metadata()?.len());
        let target = match &self.base {
            None if again && self.ends_with_prefix_of(update, real_length)? => start,
            None => real_length,
            Some(base) if self.may_have_other_offsets && real_length != self.found_length => {
                copy(base, &self.real, self.found_length)?;
                self.real.set_len(self.found_length)?;
                start
            }
            Some(_) => start,
        };
        let mut merged = vec![0; BLOCK];
        update.visit_changes(self.base.as_ref(), |offset, new, old| {
            let (merged, real_offset) = (&mut merged[..new.len()], target + (offset - start));
            read_padded(&self.real, merged, real_offset)?;
            for ((byte, new), old) in merged.iter_mut().zip(new).zip(old) {
                *byte = if new == old { *byte } else { *new };
            }
            self.real.write_all_at(merged, real_offset)
        })?;
        let end = target + update.length.saturating_sub(start);
        if update.length < self.found_length {
            self.real.set_len(update.length)?;
        } else if update.length > self.found_length && end > self.real.metadata()?.len() {
            self.real.set_len(end)?;
        }
        if update.mode != self.found_mode {
            self.real.set_permissions(Permissions::from_mode(update.mode))?;
        }
        Ok(())
    }

    /// Whether all that follows the found bytes in the real file is the start of the appended `update`.
    /// Otherwise another rank has appended, and its bytes must not be overwritten.
    fn ends_with_prefix_of(&self, update: &Update, real_length: u64) -> io::Result<bool> {
        let mut is_prefix = (self.found_length..=update.length).contains(&real_length);
        changes(&update.data, Some(&self.real), &(self.found_length..real_length), |_, _, _| {
            is_prefix = false;
            Ok(())
        })?;
        Ok(is_prefix)
    }
}

fn digest(
    update: &Update,
    base: Option<&File>,
    start: u64,
    exempt: &RegexSet,
) -> io::Result<Digest> {
    let (mut bytes, mut compared) = (XxHash3_128::new(), XxHash3_128::new());
    let (mut lines, mut has_exempt) = (Lines::default(), false);
    let mut sift = |line: &[u8]| match is_exempt(exempt, line) {
        true => has_exempt = true,
        false => compared.write(line),
    };
    update.visit_changes(base, |offset, new, old| {
        bytes.write(&(offset - start).to_le_bytes());
        bytes.write(&new.iter().zip(old).map(|(new, old)| new ^ old).collect::<Vec<_>>());
        if !exempt.is_empty() {
            let changed = new.iter().zip(old).filter(|(new, old)| new != old);
            lines.push(&changed.map(|(&new, _)| new).collect::<Vec<_>>());
            while let Some(line) = lines.first(b"\n") {
                sift(line);
                lines.discard(line.len());
            }
        }
        Ok(())
    })?;
    if !lines.rest().is_empty() {
        sift(lines.rest());
    }
    Ok(Digest { bytes: bytes.finish_128(), lines: (compared.finish_128(), has_exempt) })
}

/// Visits each block of `span` in `file` from its first changed byte to its last, with its offset and
/// its new and old bytes. Beyond `base`, the old ones are zeros.
fn changes(
    file: &File,
    base: Option<&File>,
    span: &Range<u64>,
    mut visit: impl FnMut(u64, &[u8], &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let Range { start, end } = *span;
    let (mut new, mut old) = (vec![0; BLOCK], vec![0; BLOCK]);
    let mut offset = start;
    let find_data = |offset| {
        [Some(file), base].into_iter().flatten().filter_map(|f| next_data(f, offset)).min()
    };
    while let Some(data) = find_data(offset).filter(|&data| data < end) {
        offset = data - (data - start) % BLOCK as u64;
        let size = (end - offset).min(BLOCK as u64);
        let (new, old) = (&mut new[..size as usize], &mut old[..size as usize]);
        read_padded(file, new, offset)?;
        base.iter().try_for_each(|base| read_padded(base, old, offset))?;
        if new != old {
            let differs = |&index: &usize| new[index] != old[index];
            let first = (0..new.len()).find(differs).expect("a change");
            let last = (0..new.len()).rfind(differs).expect("a change");
            visit(offset + first as u64, &new[first..=last], &old[first..=last])?;
        }
        offset += size;
    }
    Ok(())
}

/// Skips a hole, such as the parts of other ranks.
fn next_data(file: &File, offset: u64) -> Option<u64> {
    match lseek(file, offset as i64, Whence::SeekData) {
        Err(Errno::ENXIO) => None,
        found => Some(found.map_or(offset, |data| data as u64)),
    }
}

fn read_padded(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while let length @ 1.. = file.read_at(buffer, offset)? {
        (buffer, offset) = (&mut buffer[length..], offset + length as u64);
    }
    buffer.fill(0);
    Ok(())
}

fn copy(mut from: &File, mut to: &File, length: u64) -> io::Result<()> {
    from.rewind()?;
    to.rewind()?;
    io::copy(&mut from.take(length), &mut to).map(drop)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn shadow(path: &Path, name: &str) -> Shadow {
        let real = File::options().read(true).write(true).open(path).unwrap();
        Shadow::new(path.into(), path.with_file_name(name), real).unwrap()
    }

    #[test]
    fn ranks_that_write_interleaved_parts_leave_what_direct_writes_would() {
        for seed in 0..20 {
            let (mut random, folder) = (StdRng::seed_from_u64(seed), tempfile::tempdir().unwrap());
            let [path, direct] = ["file", "direct"].map(|name| folder.path().join(name));
            let found = vec![1; random.random_range(..2 * BLOCK)];
            [&path, &direct]
                .map(|path| fs::write(path, &found))
                .into_iter()
                .for_each(Result::unwrap);
            let oracle = File::options().write(true).open(&direct).unwrap();
            let mut shadows = ["a", "b", "c"].map(|name| shadow(&path, name));
            shadows.iter_mut().for_each(|shadow| shadow.allow_writing_anywhere().unwrap());
            let mut offset = 0;
            for _ in 0..12 {
                let part: Vec<u8> =
                    (0..random.random_range(1..999)).map(|_| random.random_range(..3)).collect();
                oracle.write_all_at(&part, offset).unwrap();
                shadows.choose(&mut random).unwrap().own.write_all_at(&part, offset).unwrap();
                offset += (part.len() + [0, 7, BLOCK].choose(&mut random).unwrap()) as u64;
            }
            shadows.iter().for_each(|shadow| shadow.write_out(false).unwrap());
            assert!(fs::read(&path).unwrap() == fs::read(&direct).unwrap(), "seed {seed}");
        }
    }

    #[test]
    fn appends_follow_each_other_and_a_digest_sees_every_bit_but_exempt_lines() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        fs::write(&path, "old\n").unwrap();
        let texts = [("a", "time 1\nx\0\n"), ("b", "time 22\nx\0\n"), ("c", "time 1\nx\x01\n")];
        let shadows = texts.map(|(name, text)| {
            let shadow = shadow(&path, name);
            shadow.own.write_all_at(text.as_bytes(), 4).unwrap();
            shadow
        });
        let digests = |exempt: RegexSet| {
            shadows.each_ref().map(|s| s.digest(&s.get_final_update().unwrap(), &exempt).unwrap())
        };
        let [strict_a, strict_b, _] = digests(RegexSet::empty());
        let [a, b, c] = digests(RegexSet::new(["^time"]).unwrap());
        assert!(a == b && a != c && strict_a != strict_b);
        shadows[..2].iter().for_each(|shadow| shadow.write_out(false).unwrap());
        assert_eq!(fs::read(&path).unwrap(), b"old\ntime 1\nx\0\ntime 22\nx\0\n");
    }

    #[test]
    fn repeated_append_completes_a_partial_one_and_never_overwrites_another_rank() {
        for (appended, expected) in [("ne", "old\nnew\n"), ("other\n", "old\nother\nnew\n")] {
            let directory = tempfile::tempdir().unwrap();
            let path = directory.path().join("log");
            fs::write(&path, "old\n").unwrap();
            let shadow = shadow(&path, "shadow");
            shadow.own.write_all_at(b"new\n", 4).unwrap();
            shadow.real.write_all_at(appended.as_bytes(), 4).unwrap();
            shadow.write_out(true).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), expected);
        }
    }

    #[test]
    fn writes_during_an_update_reach_the_real_file_with_the_next() {
        for seed in 0..20 {
            let mut random = StdRng::seed_from_u64(seed);
            let directory = tempfile::tempdir().unwrap();
            let path = directory.path().join("file");
            fs::write(&path, vec![1; BLOCK + 9]).unwrap();
            let mut shadow = shadow(&path, "shadow");
            shadow.allow_writing_anywhere().unwrap();
            for _ in 0..6 {
                let expected = fs::read(&shadow.name).unwrap();
                let update = shadow.snapshot_changes().unwrap();
                let part = vec![random.random_range(..3); random.random_range(1..BLOCK)];
                shadow.own.write_all_at(&part, random.random_range(..BLOCK as u64)).unwrap();
                shadow.own.set_len(random.random_range(..3 * BLOCK as u64)).unwrap();
                shadow.write_update(&update, false, Durability::Cache).unwrap();
                shadow.commit_update(&update, true).unwrap();
                assert!(fs::read(&path).unwrap() == expected, "seed {seed}");
            }
        }
    }
}
