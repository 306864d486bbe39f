//! The MPI's own launcher, and the options with which it lets a job outlive a process.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt};

use crate::{Error, wire};

/// A family of MPI libraries with one binary interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpi {
    /// Open MPI.
    OpenMpi,
    /// MPICH, and those that share its interface.
    Mpich,
}

impl Mpi {
    /// Its name in the names of files.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::OpenMpi => "openmpi",
            Self::Mpich => "mpich",
        }
    }
}

impl fmt::Display for Mpi {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::OpenMpi => "Open MPI",
            Self::Mpich => "MPICH",
        })
    }
}

/// `mpirun` or `mpiexec`.
#[derive(Debug)]
pub struct Launcher {
    path: PathBuf,
    mpi: Mpi,
    /// Options of the user's, which follow ours.
    pub options: Vec<OsString>,
}

impl Launcher {
    /// The launcher with this name or path.
    ///
    /// # Errors
    /// If there is none, or it is neither Open MPI's nor MPICH's.
    pub fn find(name: &OsStr) -> Result<Self, Error> {
        let refuse = |problem: &str| {
            Error::Refused(format!(
                "the launcher {} {problem}; install Open MPI or MPICH, or name its mpirun with \
                 --launcher",
                name.display()
            ))
        };
        let path = which::which(name).map_err(|_| refuse("was not found"))?;
        let answer = Command::new(&path).arg("--version").stdin(Stdio::null()).output()?;
        let version = String::from_utf8_lossy(&answer.stdout);
        let mpi = match () {
            () if version.contains("open-mpi.org") => Mpi::OpenMpi,
            () if version.contains("HYDRA") => Mpi::Mpich,
            () => return Err(refuse("is neither Open MPI's nor MPICH's")),
        };
        Ok(Self { path, mpi, options: Vec::new() })
    }

    /// `mpirun`, or where that is of another MPI than the one `wanted`, Debian's name for the latter's.
    ///
    /// # Errors
    /// As [`Launcher::find`].
    pub fn usual(wanted: Option<Mpi>) -> Result<Self, Error> {
        let usual = Self::find("mpirun".as_ref())?;
        let other = wanted.filter(|&mpi| mpi != usual.mpi);
        let other =
            other.and_then(|mpi| Self::find(format!("mpirun.{}", mpi.suffix()).as_ref()).ok());
        Ok(other.unwrap_or(usual))
    }

    /// Whose it is.
    pub fn mpi(&self) -> Mpi {
        self.mpi
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns Open MPI's library, if it is installed under the same prefix as this launcher.
    pub fn find_mpi_library(&self) -> Option<PathBuf> {
        let path = self.path.canonicalize().ok().filter(|_| self.mpi == Mpi::OpenMpi)?;
        let prefix = path.parent()?.parent()?;
        let candidates = ["lib64", "lib"].map(|name| prefix.join(name).join("libmpi.so.40"));
        candidates.into_iter().find(|library| library.is_file())
    }

    /// The command, short of its program. `hosts` is a file with a line for each process.
    pub(crate) fn command(&self, processes: usize, hosts: Option<&Path>) -> Command {
        let mut command = Command::new(&self.path);
        match self.mpi {
            Mpi::OpenMpi => {
                command.args(["--enable-recovery", "--oversubscribe", "-x", wire::HUB]);
                // As variables, these yield to the user's options.
                command.env("OMPI_MCA_async_mpi_finalize", "1");
                command.env("OMPI_MCA_hwloc_base_binding_policy", "none");
                if let Some(hosts) = hosts {
                    command.args(["--mca", "rmaps", "seq", "--hostfile"]).arg(hosts);
                }
            }
            Mpi::Mpich => {
                command.arg("-disable-auto-cleanup");
                // With this transport, UCX aborts a process that reads a dead one's message.
                command.env("UCX_TLS", env::var_os("UCX_TLS").unwrap_or("^cma".into()));
                if let Some(hosts) = hosts {
                    command.arg("-f").arg(hosts);
                }
            }
        }
        command.args(&self.options).arg("-n").arg(processes.to_string());
        command
    }
}
