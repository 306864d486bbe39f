//! A rank's file of values: writing it, and fetching any box from those of all ranks.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use bytemuck::Pod;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_128;

use super::array::{Coverage, volume};
use super::folder::{Folder, Role};
use super::index::{Index, Piece, hex};
use super::{Array, Error, Place, another_problem, in_file};
use crate::Report;

const BUFFER: usize = 1 << 18;

/// Writes the `arrays`, waits for the disk, and reads them back to see that they fit the `pieces`.
pub(super) fn write(
    folder: &Folder,
    number: u64,
    rank: usize,
    arrays: &[Array<'_>],
    pieces: &[Piece],
) -> Result<(), Error> {
    let path = folder.file(number, Role::Part(rank));
    let write = || -> io::Result<bool> {
        let mut file = BufWriter::with_capacity(BUFFER, File::create(&path)?);
        arrays.iter().flat_map(Array::rows).try_for_each(|row| file.write_all(row))?;
        file.into_inner()?.sync_all()?;
        let mut fits = true;
        for (piece, bytes) in with_bytes(pieces) {
            fits &= Reader::open(&path, bytes)?.finish()? == piece.digest;
        }
        Ok(fits)
    };
    write().map_err(|cause| in_file(&path, cause))?.then_some(()).ok_or(Error::Changed)
}

/// A checkpoint whose index is whole. Its values are checked as they are fetched.
#[derive(Debug)]
pub struct Checkpoint<'a> {
    folder: &'a Folder,
    number: u64,
    index: &'a Index,
    /// The pieces of each array.
    arrays: HashMap<&'a str, Vec<Stored<'a>>>,
}

/// A piece, and where it lies.
#[derive(Debug)]
struct Stored<'a> {
    piece: &'a Piece,
    rank: usize,
    bytes: Range<u64>,
    /// The length that this rank's file should have.
    file_bytes: u64,
}

impl<'a> Checkpoint<'a> {
    pub(super) fn new(folder: &'a Folder, number: u64, index: &'a Index) -> Self {
        let mut arrays = HashMap::<_, Vec<_>>::new();
        for (rank, pieces) in index.parts.iter().enumerate() {
            let file_bytes = with_bytes(pieces).last().map_or(0, |(_, bytes)| bytes.end);
            for (piece, bytes) in with_bytes(pieces) {
                let stored = Stored { piece, rank, bytes, file_bytes };
                arrays.entry(&*piece.name).or_default().push(stored);
            }
        }
        Self { folder, number, index, arrays }
    }

    /// That of the run up to here, with the step.
    pub fn report(&self) -> &Report {
        &self.index.report
    }

    /// The extras that it was saved with.
    ///
    /// # Errors
    /// If they are of another type.
    pub fn extras<E: DeserializeOwned>(&self) -> Result<E, Error> {
        E::deserialize(&self.index.extras).map_err(|cause| self.in_index(cause))
    }

    /// The refusal for a `difference` between the problems that no [`Identity`](super::Identity)
    /// can hold, because it depends on the step.
    pub fn of_another_problem(&self, difference: &str) -> Error {
        another_problem(&self.folder.file(self.number, Role::Index), &[difference.into()])
    }

    /// Fills `place` in `values` from the array called `name`, however the ranks had cut it.
    ///
    /// # Errors
    /// If a cell was not saved once, or a piece that holds one is damaged. Then `values` hold
    /// anything.
    ///
    /// # Panics
    /// If `place` is in an array of another length.
    pub fn fetch<T: Pod>(&self, name: &str, place: &Place, values: &mut [T]) -> Result<(), Error> {
        place.check_holds(values);
        let into: &mut [u8] = bytemuck::cast_slice_mut(values);
        let mut found = Coverage::new(&place.cells);
        for Stored { piece, rank, bytes, file_bytes } in self.arrays.get(name).into_iter().flatten()
        {
            if (piece.value_bytes, piece.cells.len()) != (size_of::<T>(), place.cells.len()) {
                return Err(self.in_index(format_args!("`{name}` has another type or axes")));
            }
            let common = intersection(&piece.cells, &place.cells);
            if volume(&common) == 0 {
                continue;
            }
            if !found.add(&common) {
                return Err(self.in_index(format_args!("two pieces of `{name}` overlap")));
            }
            let path = self.folder.file(self.number, Role::Part(*rank));
            check_length(&path, *file_bytes)
                .and_then(|()| {
                    Reader::open(&path, bytes.clone())?.copy(piece, &common, place, into)
                })
                .map_err(|cause| in_file(&path, cause))?;
        }
        found.is_full().then_some(()).ok_or_else(|| {
            self.in_index(format_args!("it does not hold each cell of {name}{:?}", place.cells))
        })
    }

    fn in_index(&self, what: impl std::fmt::Display) -> Error {
        in_file(&self.folder.file(self.number, Role::Index), what)
    }
}

fn intersection(a: &[Range<usize>], b: &[Range<usize>]) -> Vec<Range<usize>> {
    a.iter().zip(b).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect()
}

/// Each piece with its bytes in the file.
fn with_bytes(pieces: &[Piece]) -> impl Iterator<Item = (&Piece, Range<u64>)> {
    pieces.iter().scan(0_u64, |end, piece| {
        let start = std::mem::replace(end, end.saturating_add(piece.bytes()));
        Some((piece, start..*end))
    })
}

fn check_length(path: &Path, expected: u64) -> io::Result<()> {
    match path.metadata()?.len() {
        length if length == expected => Ok(()),
        length => Err(io::Error::other(format!("it has {length} bytes, not {expected}"))),
    }
}

/// Goes through one piece, and takes the digest of all of it.
struct Reader {
    file: BufReader<io::Take<File>>,
    hasher: XxHash3_128,
}

impl Reader {
    fn open(path: &Path, bytes: Range<u64>) -> io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(bytes.start))?;
        let file = BufReader::with_capacity(BUFFER, file.take(bytes.end - bytes.start));
        Ok(Self { file, hasher: XxHash3_128::new() })
    }

    /// Copies the `cells` of `piece` to where they belong in `place`.
    fn copy(
        mut self,
        piece: &Piece,
        cells: &[Range<usize>],
        place: &Place,
        into: &mut [u8],
    ) -> io::Result<()> {
        let (saved, size, mut position) = (Place::of(&piece.cells), piece.value_bytes, 0);
        for (from, to) in saved.rows(cells, size).zip(place.rows(cells, size)) {
            self.skip(from.start - position)?;
            self.file.read_exact(&mut into[to.clone()])?;
            self.hasher.write(&into[to]);
            position = from.end;
        }
        match self.finish()? == piece.digest {
            true => Ok(()),
            false => Err(io::Error::other(format!("`{}` does not fit its digest", piece.name))),
        }
    }

    /// Passes over `bytes`, or over all that are left.
    fn skip(&mut self, mut bytes: usize) -> io::Result<()> {
        while bytes > 0 && !self.file.fill_buf()?.is_empty() {
            let taken = bytes.min(self.file.buffer().len());
            self.hasher.write(&self.file.buffer()[..taken]);
            self.file.consume(taken);
            bytes -= taken;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<String> {
        self.skip(usize::MAX)?;
        Ok(hex(self.hasher.finish_128()))
    }
}
