//! Chooses the executable that gets the faults, among those that a command runs.
//!
//! The first is often a launcher, such as `timeout`, `mpirun` or a shell, whose faults say nothing
//! about the program.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::launcher::find;
use super::task::Task;
use super::tracer::Observer;
use crate::Error;
use crate::machine::Program;

const SYSTEM_DIRECTORIES: [&str; 4] = ["/usr", "/bin", "/sbin", "/lib"];

/// Each process of a run with the executable that it started, in order of time.
#[derive(Default)]
pub struct ExecLog(Vec<(Task, PathBuf)>);

impl Observer for ExecLog {
    fn handle_exec(&mut self, task: Task, executable: &Path) -> Result<(), Error> {
        self.0.push((task, executable.into()));
        Ok(())
    }
}

impl ExecLog {
    /// The executable that the command itself is, or the interpreter of its script.
    pub fn get_first_executable(&self) -> &Path {
        &self.0[0].1
    }

    /// Returns the path of the chosen executable as [`Observer::handle_exec`] gives it.
    pub fn choose_executable(&self, program: &Program) -> Result<PathBuf, Error> {
        let executables: Vec<_> = self.0.iter().map(|(_, path)| path.as_path()).unique().collect();
        let chosen = match &program.executable {
            Some(name) => find_named(&executables, name)
                .ok_or_else(|| format!("the command does not run --executable {}", name.display())),
            None => infer_executable(&executables, program)
                .ok_or_else(|| "the command runs several executables".into()),
        };
        let chosen = chosen.map_err(|problem| {
            Error::Refused(format!(
                "{problem}; choose the one that gets the faults with --executable:\n  {}",
                executables
                    .iter()
                    .map(|path| Path::new(".").join(path).display().to_string())
                    .join("\n  ")
            ))
        })?;
        // The counters of a process are lost with its memory.
        for (index, (task, _)) in self.0.iter().enumerate().filter(|(_, (_, path))| path == chosen)
        {
            if let Some((_, next)) = self.0[index + 1..].iter().find(|(other, _)| other == task) {
                return Err(Error::Refused(format!(
                    "{} replaced itself by {}; to inject faults into that, name it with --executable",
                    chosen.display(),
                    next.display()
                )));
            }
        }
        Ok(chosen.into())
    }
}

fn infer_executable<'a>(executables: &[&'a Path], program: &Program) -> Option<&'a Path> {
    let first = executables[0];
    let named: Vec<_> = (program.command[1..].iter())
        .filter_map(|argument| find_named(executables, Path::new(argument)))
        .collect();
    let own: Vec<_> = executables.iter().copied().filter(|path| !is_installed(path)).collect();
    let named_own: Vec<_> =
        named.iter().copied().filter(|path| own.contains(path)).unique().collect();
    // A launcher does not have the functions, sources or library, so that choice would be refused.
    let selects_code =
        !program.functions.is_empty() || !program.sources.is_empty() || program.library.is_some();
    match (&named_own[..], &own[..]) {
        ([only], _) | ([], [only]) => Some(only),
        ([], [own_first, ..]) if *own_first == first => Some(first),
        // In `mpirun -n 2 nice lmp`, each launcher comes before what it starts.
        ([], []) => {
            let candidate = named.last().copied().unwrap_or(first);
            let starts_nothing = executables.last() == Some(&candidate);
            (starts_nothing || selects_code).then_some(candidate)
        }
        _ => None,
    }
}

/// The one of `executables` that `name` refers to, as a command or as a path.
fn find_named<'a>(executables: &[&'a Path], name: &Path) -> Option<&'a Path> {
    let paths = find(name).into_iter().chain([name.into()]);
    paths.filter_map(|path| path.canonicalize().ok()).find_map(|path| {
        executables
            .iter()
            .copied()
            .find(|other| other.canonicalize().is_ok_and(|other| other == path))
    })
}

fn is_installed(executable: &Path) -> bool {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut directories =
        std::env::split_paths(&search_path).filter(|directory| directory.is_absolute());
    SYSTEM_DIRECTORIES.iter().any(|directory| executable.starts_with(directory))
        || directories
            .any(|directory| directory.canonicalize().ok().as_deref() == executable.parent())
}
