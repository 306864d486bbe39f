//! What kind of program a job runs, from its ELF headers and the libraries that it needs.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use object::{Object, ReadCache};

use crate::{Error, Mpi};

/// The mark of a program that is built on `redundancy`.
const SECTION: &str = ".stencilguard.replicas";

/// What the launcher must know of a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// Whether it speaks the replica protocol itself, and so needs no interposer.
    pub replicates_itself: bool,
    /// The MPI that it is linked to. A script has none, nor has a program that loads MPI later.
    pub mpi: Option<Mpi>,
    /// The path at which the dynamic loader finds that MPI's library for this program.
    pub mpi_library: Option<PathBuf>,
}

impl Program {
    /// Looks at the program with this name or path.
    ///
    /// # Errors
    /// If there is none, or no interposer can come between it and its MPI.
    pub fn inspect(name: &OsStr) -> Result<Self, Error> {
        let refuse = |problem: &str| Error::Refused(format!("{} {problem}", name.display()));
        let path = which::which(name).map_err(|_| {
            refuse(
                "is not an executable file, here or on the PATH; one in this folder starts with ./",
            )
        })?;
        let file = ReadCache::new(File::open(&path)?);
        let Ok(elf) = object::File::parse(&file) else {
            return Ok(Self { replicates_itself: false, mpi: None, mpi_library: None });
        };
        if elf.section_by_name(".interp").is_none() {
            return Err(refuse(
                "is statically linked, so its MPI calls cannot be replicated; link it dynamically",
            ));
        }
        let (library_name, mpi_library) = needed_mpi(&path)?.unzip();
        let mpi = library_name.map(|library| {
            family(&library).ok_or_else(|| {
                refuse(&format!("is built for {library}, which is neither Open MPI nor MPICH"))
            })
        });
        let replicates_itself = elf.section_by_name(SECTION).is_some();
        Ok(Self { replicates_itself, mpi: mpi.transpose()?, mpi_library: mpi_library.flatten() })
    }
}

/// The name of the MPI library that a program needs, even through another library, and its path if
/// the loader finds it.
fn needed_mpi(program: &Path) -> Result<Option<(String, Option<PathBuf>)>, Error> {
    let listing = Command::new("ldd").arg(program).stdin(Stdio::null()).output()?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    let mut libraries = listing.lines().filter_map(|line| {
        let path = line.split_once(" => ").and_then(|(_, target)| target.rsplit_once(" ("));
        Some((line.split_whitespace().next()?.to_owned(), path.map(|(path, _)| path.into())))
    });
    let stems = ["libmpi.so", "libmpich.so", "libmpi_abi.so", "libmpi_cray.so", "libmpi_ibm.so"];
    Ok(libraries.find(|(name, _)| stems.iter().any(|stem| name.starts_with(stem))))
}

fn family(library: &str) -> Option<Mpi> {
    match library {
        "libmpi.so.40" => Some(Mpi::OpenMpi),
        "libmpi.so.12" | "libmpich.so.12" => Some(Mpi::Mpich),
        _ => None,
    }
}
