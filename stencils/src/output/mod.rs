//! Writes grids for NumPy and ParaView, and text. A file appears whole or not at all.

mod atomic;
mod checked;
mod vtk;

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use ndarray_npy::WritableElement;
use ndarray_npy::npy::header::{Header, Layout};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use self::atomic::AtomicFile;
pub use self::atomic::resolve_path;
pub use self::vtk::{Array, Hexahedra};
use crate::{Grid, Precision, Real};

/// Why a file cannot be written. An existing file is left as it was.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    /// The extension names no format.
    #[error("{}: unknown output format\nhelp: end the name in .npy (the first field), .npz (all fields) or .vti (ParaView)", .0.display())]
    UnknownFormat(PathBuf),
    /// A fault changed the values on their way to the file.
    #[error("{}: not written, since the values changed after they were verified\nhelp: run the same command again", .0.display())]
    Corrupt(PathBuf),
    /// The system refused.
    #[error("{}: cannot write: {cause}\nhelp: choose a file in an existing, writable folder with enough room", path.display())]
    Io {
        /// The file that was asked for.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

/// A kind of output file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One array.
    Npy,
    /// Named arrays.
    Npz,
    /// Named arrays of one shape, as an image for ParaView.
    Vti,
}

impl Format {
    /// The format that the extension of `path` names, in any letter case.
    pub fn of(path: &Path) -> Result<Self, OutputError> {
        match path.extension().unwrap_or_default() {
            extension if extension.eq_ignore_ascii_case("npy") => Ok(Self::Npy),
            extension if extension.eq_ignore_ascii_case("npz") => Ok(Self::Npz),
            extension if extension.eq_ignore_ascii_case("vti") => Ok(Self::Vti),
            _ => Err(OutputError::UnknownFormat(path.into())),
        }
    }
}

/// Finds out, before a long run, whether [`write()`] would refuse `path`. It leaves nothing behind.
pub fn check_writable(path: &Path) -> Result<(), OutputError> {
    Format::of(path)?;
    check_path(path)
}

/// Checks that a file of any format can be written to `path`. It also removes the temporary files
/// that killed processes have left for `path` and for its snapshots.
pub fn check_path(path: &Path) -> Result<(), OutputError> {
    AtomicFile::create(path)
        .map(|file| file.remove_stale_temporary_files())
        .map_err(|cause| OutputError::Io { path: path.into(), cause })
}

/// Writes the first of `arrays` to a `.npy` file, or all of them by name to a `.npz` file, or to a
/// `.vti` file if they have one shape.
pub fn write<T: Real>(path: &Path, arrays: &[(&str, &Grid<T>)]) -> Result<(), OutputError> {
    let format = Format::of(path)?;
    write_whole(path, |file| match (format, arrays) {
        (_, []) => Err(io::Error::other("there is no array")),
        (Format::Npy, [(_, first), ..]) => write_npy(file, first),
        (Format::Npz, _) => write_npz(file, arrays),
        (Format::Vti, [(_, first), ..])
            if arrays.iter().all(|(_, grid)| grid.shape() == first.shape()) =>
        {
            vtk::write_image(file, arrays)
        }
        (Format::Vti, _) => Err(io::Error::other("the arrays of an image differ in shape")),
    })
}

/// Writes a `.vtu` file. It appears only if `build_mesh` returns the same mesh twice, and `is_intact`
/// then confirms the values that it was built from.
pub fn write_hexahedra<'a>(
    path: &Path,
    build_mesh: impl Fn() -> Hexahedra<'a>,
    is_intact: impl FnOnce() -> bool,
) -> Result<(), OutputError> {
    checked::write_checked(path, |file| vtk::write_hexahedra(file, build_mesh()), is_intact)
}

/// Writes a text file.
pub fn write_text(path: &Path, text: &str) -> Result<(), OutputError> {
    write_whole(path, |file| file.write_all(text.as_bytes()))
}

fn write_whole(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<(), OutputError> {
    let written = AtomicFile::create(path)
        .and_then(|mut file| fill(file.get_file()).and_then(|()| file.commit()));
    written.map_err(|cause| OutputError::Io { path: path.into(), cause })
}

fn write_npy<T: Real>(file: &mut impl Write, grid: &Grid<T>) -> io::Result<()> {
    let type_descriptor = match T::PRECISION {
        Precision::F32 => f32::type_descriptor(),
        Precision::F64 => f64::type_descriptor(),
    };
    let header = Header { type_descriptor, layout: Layout::Standard, shape: grid.shape().to_vec() };
    file.write_all(&header.to_bytes().map_err(io::Error::other)?)?;
    file.write_all(bytemuck::cast_slice(grid))
}

fn write_npz<T: Real>(file: impl Write + Seek, arrays: &[(&str, &Grid<T>)]) -> io::Result<()> {
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    let mut archive = ZipWriter::new(file);
    for (name, grid) in arrays {
        archive.start_file(format!("{name}.npy"), options)?;
        write_npy(&mut archive, grid)?;
    }
    archive.finish()?;
    Ok(())
}
