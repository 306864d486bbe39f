//! Runs the program in a scratch folder of its own, and collects what it wrote.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf, absolute};
use std::process::Command;
use std::time::Duration;

use super::tracer::{self, Ending, Limits, Observer};
use crate::Error;
use crate::machine::Program;

/// Stands for standard output among the compared files.
const STDOUT: &str = "-";

pub struct Launcher {
    executable: PathBuf,
    /// The program's name as it was given, and its arguments.
    command: Vec<OsString>,
    stdin: PathBuf,
    /// Relative, as are `outputs`.
    inputs: Vec<PathBuf>,
    pub outputs: Vec<PathBuf>,
}

pub struct Run {
    pub ending: Ending,
    pub time: Duration,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// For each of [`Launcher::outputs`], unless it was not written.
    pub outputs: Vec<Option<Vec<u8>>>,
}

impl Launcher {
    pub fn new(program: &Program) -> Result<Self, Error> {
        let mut command = program.command.clone();
        let name = command.first().ok_or(Error::Refused("name a program to run".into()))?;
        let executable = find(Path::new(name))?;
        require_elf_or_script(&executable)?;
        let all_inside = |paths: &[PathBuf], option: &str| -> Result<Vec<_>, Error> {
            let refuse = |path: &Path| {
                Error::Refused(format!(
                    "{option} {}: each run has a folder of its own, so give a relative path without `..`",
                    path.display()
                ))
            };
            paths.iter().map(|path| inside(path).ok_or_else(|| refuse(path))).collect()
        };
        let mut inputs = all_inside(&program.inputs, "--input")?;
        let mut outputs = all_inside(&program.outputs, "--compare")?;
        if outputs.is_empty() {
            outputs.push(STDOUT.into());
        }
        if let Some(missing) =
            program.inputs.iter().chain(&program.stdin).find(|path| !path.exists())
        {
            return Err(Error::Refused(format!("the input {} does not exist", missing.display())));
        }
        for argument in &mut command[1..] {
            let Some((option, file)) = named_file(argument) else { continue };
            match inside(&file) {
                // An old result, if it were copied, would pass for that of a run which wrote none.
                Some(file) if outputs.contains(&file) => {}
                Some(file) => inputs.push(file),
                None => *argument = OsString::from_iter([option, absolute(file)?.into()]),
            }
        }
        let stdin = program.stdin.clone().unwrap_or("/dev/null".into());
        Ok(Self { executable, command, stdin, inputs, outputs })
    }

    pub fn run(&self, limits: Limits, observer: &mut dyn Observer) -> Result<Run, Error> {
        let scratch = tempfile::Builder::new().prefix("stencilguard-").tempdir()?;
        let [folder, stdout, stderr] =
            ["run", "stdout", "stderr"].map(|name| scratch.path().join(name));
        fs::create_dir(&folder)?;
        for parent in self.inputs.iter().chain(&self.outputs).filter_map(|path| path.parent()) {
            fs::create_dir_all(folder.join(parent))?;
        }
        for input in &self.inputs {
            copy(input, &folder.join(input), scratch.path())?;
        }
        let mut command = Command::new(&self.executable);
        command.arg0(&self.command[0]).args(&self.command[1..]);
        command.current_dir(&folder).env("PWD", &folder).stdin(File::open(&self.stdin)?);
        command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        if std::env::var_os("OMP_WAIT_POLICY").is_none() {
            // Trials share the cores, and a thread that spins for another would use up its time.
            command.env("OMP_WAIT_POLICY", "passive");
        }
        let (ending, time) = tracer::run(command, limits, observer)?;
        let read = |path: &PathBuf| {
            fs::read(if path == Path::new(STDOUT) { stdout.clone() } else { folder.join(path) })
                .ok()
        };
        let outputs = self.outputs.iter().map(read).collect();
        Ok(Run { ending, time, stdout: fs::read(&stdout)?, stderr: fs::read(&stderr)?, outputs })
    }
}

/// How to speak of one of the compared files.
pub fn output_name(path: &Path) -> String {
    if path == Path::new(STDOUT) { "standard output".into() } else { path.display().to_string() }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0)
}

/// Rejects a file that the kernel would not execute.
fn require_elf_or_script(path: &Path) -> Result<(), Error> {
    let mut magic = Vec::new();
    (File::open(path).and_then(|file| file.take(4).read_to_end(&mut magic)))
        .map_err(|cause| Error::Refused(format!("cannot read {}: {cause}", path.display())))?;
    (magic == b"\x7fELF" || magic.starts_with(b"#!")).ok_or_else(|| {
        Error::Refused(format!(
            "{} is not an x86-64 ELF file, nor a script that starts with `#!`",
            path.display()
        ))
    })
}

/// The file that a shell would run.
pub fn find(name: &Path) -> Result<PathBuf, Error> {
    let found = if name.components().count() > 1 {
        Some(name.to_owned())
    } else {
        let path = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file())
    };
    let name = name.display();
    let missing =
        || Error::Refused(format!("{name} is not on PATH; for a file here, write ./{name}"));
    Ok(absolute(found.ok_or_else(missing)?)?)
}

/// `path` without `.`, unless it leads out of the folder in which it starts.
fn inside(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

/// The file that an argument names by a relative path, and any `option=` before it.
fn named_file(argument: &OsString) -> Option<(OsString, PathBuf)> {
    let assigned = argument.to_str().and_then(|text| text.split_once('='));
    let assigned = assigned.map(|(option, file)| (format!("{option}=").into(), file.into()));
    let mut readings = [(OsString::new(), PathBuf::from(argument))].into_iter().chain(assigned);
    readings.find(|(_, file)| file.is_relative() && file.is_file())
}

/// Copies, since through a link a faulty run could spoil the user's file.
fn copy(from: &Path, to: &Path, scratch: &Path) -> io::Result<()> {
    let from = Path::new(".").join(from);
    if from.is_dir() && from.canonicalize()? != scratch.canonicalize()? {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(&from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name), scratch)?;
        }
    } else if from.is_file() && !to.exists() {
        let _lock = is_executable(&from).then(|| tracer::EXECUTABLE_COPY_LOCK.read());
        fs::copy(from, to)?;
    }
    Ok(())
}
