//! Starting jobs on either MPI.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mpi {
    Open,
    Mpich,
}

/// What keeps a job on this machine, and lets it have more processes than cores.
const ONE_SMALL_MACHINE: [(&str, &str); 12] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_osc", "sm,pt2pt"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ("UCX_TLS", "self,posix"),
    ("HYDRA_LAUNCHER", "fork"),
    ("HYDRA_IFACE", "lo"),
];

impl Mpi {
    /// Both, unless the variable `ONLY_MPI` is `openmpi` or `mpich`.
    pub fn each() -> impl Iterator<Item = Self> {
        let only = std::env::var("ONLY_MPI").ok();
        let is_wanted = move |mpi: &Self| only.as_deref().is_none_or(|only| only == mpi.name());
        [Self::Open, Self::Mpich].into_iter().filter(is_wanted)
    }

    /// The suffix of its commands on Debian.
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "openmpi",
            Self::Mpich => "mpich",
        }
    }

    /// Our binary, built for this MPI.
    pub fn binary(self) -> PathBuf {
        let binary = Path::new(env!("CARGO_BIN_EXE_stencilguard"));
        if self == Self::Open { binary.into() } else { binary.with_file_name("stencilguard-mpich") }
    }

    /// The MPI's own launcher, to which the program is to be added.
    pub fn launcher(self, processes: usize) -> Command {
        let mut command = confined(format!("mpiexec.{}", self.name()));
        if self == Self::Mpich {
            command.args(["-hosts", "127.0.0.1"]);
        }
        command.args(["-n", &processes.to_string()]);
        command
    }

    /// `stencilguard mpirun OPTIONS --`, to which the program is to be added.
    pub fn mpirun(self, options: &str) -> Command {
        let mut command = confined(env!("CARGO_BIN_EXE_stencilguard"));
        command.args(["mpirun", "--launcher", &format!("mpiexec.{}", self.name())]);
        command.args(options.split_whitespace()).arg("--");
        command
    }

    /// Builds a C, C++ or Fortran file of `tests/mpi/programs` in `folder`.
    pub fn compile(self, source: &str, options: &[&str], folder: &Path) -> PathBuf {
        let source = Path::new(source);
        let compiler = match source.extension().and_then(|extension| extension.to_str()) {
            Some("c") => "mpicc",
            Some("cpp") => "mpicxx",
            _ => "mpif90",
        };
        let program = folder.join(source.file_name().unwrap()).with_extension(self.name());
        let mut command = Command::new(format!("{compiler}.{}", self.name()));
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/mpi/programs").join(source));
        succeeds(command.args(options).arg("-o").arg(&program).current_dir(folder));
        program
    }
}

/// `program` under a time limit, with settings that keep any job that it starts on this machine.
pub fn confined(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=10", "300"]).arg(program.as_ref()).envs(ONE_SMALL_MACHINE);
    command
}

/// The standard output of a command that must succeed.
pub fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// The standard error of a command that must end with `code`.
pub fn fails(command: &mut Command, code: i32) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr).into_owned();
    assert_eq!(status.code(), Some(code), "{command:?}\n{stderr}");
    stderr
}
