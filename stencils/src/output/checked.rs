//! Writes a file twice, once to disk and once to a hash, so that a fault in a copy is not published.

use std::hash::Hasher;
use std::io::{self, Write};
use std::path::Path;

use twox_hash::XxHash3_64;

use super::{OutputError, write_whole};

/// Writes the bytes of `serialize` to `path`. The file appears only if a second call gives the same
/// bytes, and `is_intact` then confirms their source.
pub(super) fn write_checked(
    path: &Path,
    serialize: impl Fn(&mut HashingWriter<'_>) -> io::Result<()>,
    is_intact: impl FnOnce() -> bool,
) -> Result<(), OutputError> {
    let write_and_hash = |destination: &mut dyn Write| {
        let mut writer = HashingWriter { destination, hasher: XxHash3_64::new() };
        serialize(&mut writer).map(|()| writer.hasher.finish())
    };
    let mut is_corrupt = false;
    let result = write_whole(path, |file| {
        is_corrupt = write_and_hash(file)? != write_and_hash(&mut io::sink())? || !is_intact();
        if is_corrupt { Err(io::ErrorKind::InvalidData.into()) } else { Ok(()) }
    });
    if is_corrupt { Err(OutputError::Corrupt(path.into())) } else { result }
}

pub(super) struct HashingWriter<'a> {
    destination: &'a mut dyn Write,
    hasher: XxHash3_64,
}

impl Write for HashingWriter<'_> {
    /// Hashes after writing, so a change that reaches the file also reaches the hash.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.destination.write(bytes)?;
        self.hasher.write(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.destination.flush()
    }
}
