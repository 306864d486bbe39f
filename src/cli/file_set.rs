//! Rejects a command whose output would overwrite one of its inputs or another of its outputs.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use stencils::Problem;
use stencils::output::resolve_path;

use crate::failure::Failure;

/// The files that a command uses. Add the inputs first, then the outputs, and series of outputs last.
#[derive(Default)]
pub struct FileSet {
    files: HashMap<FileId, FileUse>,
    /// Directories whose existing files are all inputs, by their resolved paths.
    input_directories: Vec<(PathBuf, FileUse)>,
}

/// Two paths have the same `FileId` if they lead to the same file, through links or otherwise.
#[derive(PartialEq, Eq, Hash)]
enum FileId {
    #[cfg(unix)]
    Inode { device: u64, inode: u64 },
    /// A file that does not exist yet.
    ResolvedPath(PathBuf),
}

struct FileUse {
    /// The option that names the file, or a description of it.
    role: &'static str,
    path: PathBuf,
}

impl FileSet {
    /// A set with the problem file and the data files of `problem`.
    pub fn from_problem(problem: &Problem) -> Self {
        let mut files = Self::default();
        files.add_inputs("the problem's input", problem.input_paths());
        files
    }

    pub fn add_inputs(&mut self, role: &'static str, paths: impl IntoIterator<Item: AsRef<Path>>) {
        for path in paths {
            let path = path.as_ref();
            if let Some(id) = FileId::from_path(path) {
                self.files.entry(id).or_insert_with(|| FileUse { role, path: path.into() });
            }
        }
    }

    /// Adds files and directories. An output may be a new file in such a directory, but not an
    /// existing one.
    pub fn add_input_trees(&mut self, role: &'static str, paths: &[PathBuf]) {
        self.add_inputs(role, paths);
        let resolve = |path: &PathBuf| {
            Some((path.canonicalize().ok()?, FileUse { role, path: path.clone() }))
        };
        self.input_directories
            .extend(paths.iter().filter(|path| path.is_dir()).filter_map(resolve));
    }

    /// Adds the executable of a program's `command`, and each argument and `--option=value`, since
    /// any of them may name a file.
    pub fn add_command(&mut self, command: &[impl AsRef<OsStr>]) {
        let Some((program, arguments)) = command.split_first() else { return };
        self.add_inputs("the program", which::which(program).ok());
        for argument in arguments.iter().map(AsRef::as_ref) {
            let value = argument.to_str().and_then(|text| Some(text.split_once('=')?.1.as_ref()));
            self.add_inputs("the program's argument", [argument].into_iter().chain(value));
        }
    }

    /// Protects the files to which the standard streams are redirected from the outputs added later.
    pub fn add_standard_streams(&mut self) {
        self.add_inputs("standard input", ["/dev/stdin"]);
        self.add_inputs("standard output", ["/dev/stdout"]);
        self.add_inputs("standard error", ["/dev/stderr"]);
    }

    /// Adds the outputs that `option` names, or fails if one of them is already in use.
    pub fn add_outputs(
        &mut self,
        option: &'static str,
        paths: impl IntoIterator<Item: AsRef<Path>>,
    ) -> Result<(), Failure> {
        for path in paths {
            let path = path.as_ref();
            let Some(id) = FileId::from_path(path) else { continue };
            if let Some(other) = self.files.get(&id).or_else(|| self.find_input_directory(path)) {
                return Err(Failure::bad_input(format!(
                    "{} ({option}) would overwrite {} ({})\nhelp: choose another path for {option}",
                    path.display(),
                    other.path.display(),
                    other.role
                )));
            }
            self.files.insert(id, FileUse { role: option, path: path.into() });
        }
        Ok(())
    }

    /// Adds as outputs all files in `directory` whose names satisfy `is_member`.
    ///
    /// A series may have 10¹² members, so only those that can conflict are examined: the ones that
    /// exist, and the ones named like the target of a known path.
    pub fn add_output_series(
        &mut self,
        option: &'static str,
        directory: &Path,
        is_member: impl Fn(&str) -> bool,
    ) -> Result<(), Failure> {
        let get_member = |path: &Path| {
            let name = path.file_name()?;
            is_member(&name.to_string_lossy()).then(|| directory.join(name))
        };
        let entries = Path::new(".").join(directory).read_dir().into_iter().flatten().flatten();
        let mut members: BTreeSet<_> =
            entries.filter_map(|entry| get_member(&entry.path())).collect();
        let known_paths = self.files.values().map(|file| &file.path).chain(&members);
        let targets = known_paths.filter_map(|path| get_member(&resolve_path(path).ok()?));
        members.extend(targets.collect::<Vec<_>>());
        self.add_outputs(option, members)
    }

    fn find_input_directory(&self, path: &Path) -> Option<&FileUse> {
        let existing_path = path.canonicalize().ok()?;
        let mut directories = self.input_directories.iter();
        directories
            .find_map(|(directory, file)| existing_path.starts_with(directory).then_some(file))
    }
}

impl FileId {
    /// `None` for a device or a pipe, which stores nothing, and for a path in a missing directory.
    fn from_path(path: &Path) -> Option<Self> {
        match path.metadata() {
            Ok(metadata) if !metadata.is_file() && !metadata.is_dir() => None,
            #[cfg(unix)]
            Ok(metadata) => {
                use std::os::unix::fs::MetadataExt;
                Some(Self::Inode { device: metadata.dev(), inode: metadata.ino() })
            }
            _ => resolve_path(path).ok().map(Self::ResolvedPath),
        }
    }
}
