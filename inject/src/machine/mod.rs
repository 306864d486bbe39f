//! Faults in the registers of an unmodified program, on Linux x86-64.
//!
//! ```no_run
//! use inject::machine::{Model, Program};
//!
//! let mut program = Program::new(["./solver", "input.txt"], Model::Address);
//! program.functions.push("sweep".into());
//! let (experiment, profile) = program.prepare()?;
//! println!("{} instructions to draw from", profile.executions);
//! # Ok::<(), inject::Error>(())
//! ```
//!
//! Faults strike only the code of one file, the executable or a library, in the processes
//! that run one executable. The command may start them through a launcher such as `mpirun`. In a threaded program the schedule decides which datum a fault meets.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod traced;

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Error, Experiment};

/// Which register of which instructions a fault strikes. One bit flips, and stays flipped until the
/// program writes the register again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// Any result in a register: [`Self::Integer`] and [`Self::Vector`] together.
    BitFlip,
    /// The base or index of a memory access, before the access. Never the stack pointer.
    Address,
    /// A result in a general register. Never the stack pointer.
    Integer,
    /// The result of floating-point arithmetic, scalar or packed.
    Float,
    /// Any result in a vector register: that of arithmetic, and of loads, moves and shuffles too.
    Vector,
    /// An index of a gather or scatter, before the access.
    Gather,
}

impl Model {
    /// Every model.
    pub const ALL: [Self; 6] =
        [Self::BitFlip, Self::Address, Self::Integer, Self::Float, Self::Vector, Self::Gather];

    /// Its name on the command line and in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::BitFlip => "bit-flip",
            Self::Address => "address",
            Self::Integer => "integer",
            Self::Float => "float",
            Self::Vector => "vector",
            Self::Gather => "gather",
        }
    }
}

/// A program, where to strike it, and how to judge its output.
#[derive(Clone, Debug)]
pub struct Program {
    /// The executable and its arguments.
    pub command: Vec<OsString>,
    /// The executable to inject faults into, among those that the command runs. By default it is
    /// the one that the arguments name, or else the only one that is not installed in the system.
    pub executable: Option<PathBuf>,
    /// The number of faults in each trial, each at a different execution.
    pub fault_count: usize,
    /// The kind of fault.
    pub model: Model,
    /// The bits that may flip, counted within a register or a lane.
    pub bits: RangeInclusive<u32>,
    /// Strike only in functions with one of these as a whole word of their demangled name, and in
    /// what is inlined into them. `*` stands for any text.
    pub functions: Vec<String>,
    /// Strike only in code from source files with one of these in their path.
    pub sources: Vec<String>,
    /// Strike in this shared library, and not in the executable.
    pub library: Option<PathBuf>,
    /// Files and folders to copy into the scratch folder, beside the files that the arguments name.
    pub inputs: Vec<PathBuf>,
    /// The file to give as standard input.
    pub stdin: Option<PathBuf>,
    /// The files that hold the result. `-`, or no file at all, is standard output.
    pub outputs: Vec<PathBuf>,
    /// Regular expressions for lines of the result that do not count.
    pub ignore: Vec<String>,
    /// A regular expression for the line by which the program tells of a fault that it repaired.
    pub repaired: Option<String>,
    /// A regular expression for the line by which the program reports that it detected a fault.
    pub detected: Option<String>,
    /// The exit codes, besides 3, by which the program reports that it detected a fault.
    pub detected_exit_codes: Vec<u8>,
    /// The relative error that a number of the result may have. 0 compares bytes.
    pub tolerance: f64,
    /// The error of a number smaller than this is taken relative to this.
    pub scale: f64,
    /// The time that a run may use. By default it follows from the clean runs.
    pub time_limit: Option<Duration>,
    /// The resident bytes that a process may have.
    pub memory_limit: u64,
    /// The bytes that a written file may have, standard output included.
    pub output_limit: u64,
}

/// What a run without faults showed of the instructions that can be struck.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The executable whose processes get the faults.
    pub executable: PathBuf,
    /// The number of those processes.
    pub process_count: usize,
    /// How many of the instructions ran at all.
    pub sites: usize,
    /// How often they ran, together.
    pub executions: u64,
    /// The same for each function, the busiest first.
    pub functions: Vec<(String, u64)>,
    /// Functions that were asked for, but whose code cannot be counted, so that no fault strikes it.
    pub left_out: Vec<String>,
    /// The time after which a trial counts as hung.
    pub time_limit: Duration,
}

impl Program {
    /// Any bit in any function, with standard output compared exactly.
    pub fn new(command: impl IntoIterator<Item: Into<OsString>>, model: Model) -> Self {
        Self {
            command: command.into_iter().map(Into::into).collect(),
            executable: None,
            fault_count: 1,
            model,
            bits: 0..=63,
            functions: Vec::new(),
            sources: Vec::new(),
            library: None,
            inputs: Vec::new(),
            stdin: None,
            outputs: Vec::new(),
            ignore: Vec::new(),
            repaired: None,
            detected: None,
            detected_exit_codes: Vec::new(),
            tolerance: 0.0,
            scale: 0.0,
            time_limit: None,
            memory_limit: 4 << 30,
            output_limit: 256 << 20,
        }
    }

    /// Runs the program a few times without a fault, to learn its result and count its instructions.
    ///
    /// # Errors
    /// If it fails, its result varies, or it executes nothing that could be struck.
    pub fn prepare(&self) -> Result<(Box<dyn Experiment>, Profile), Error> {
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        return traced::prepare(self);
        #[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
        Err(Error::Refused(format!(
            "faults in a program's registers need Linux on x86-64, and this is {} on {}; \
             campaigns on a problem run everywhere",
            std::env::consts::OS,
            std::env::consts::ARCH
        )))
    }
}
