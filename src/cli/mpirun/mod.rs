//! `stencilguard mpirun`.

mod report;

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use clap::value_parser;
use itertools::Itertools;
use launch::{Console, Job, Launcher, Program};
use redundancy::{Flip, Layout, supervision};
use regex::bytes::RegexSet;

use crate::failure::Failure;
use crate::file_set::FileSet;
use crate::libraries;
use crate::summary::{Summary, sync_if_regular_file};

#[derive(clap::Args)]
pub struct Arguments {
    /// The ranks that the program sees.
    #[arg(short = 'n', long, visible_alias = "np")]
    ranks: usize,
    /// The processes that run each rank. Two detect corruption, and three correct it.
    #[arg(long, value_name = "M", default_value_t = 2)]
    replicas: usize,
    /// Replicate only these ranks, as in 0,4-7.
    #[arg(long, value_name = "RANKS")]
    only: Option<String>,
    /// Do not compare lines of output and files that match this regular expression. Repeatable.
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    exempt: Vec<String>,
    /// Let every replica write by itself to this file, or under this folder. Repeatable.
    #[arg(long, value_name = "PATH")]
    direct: Vec<PathBuf>,
    /// Leave each replica its own clocks, except for MPI_Wtime.
    #[arg(long)]
    own_clocks: bool,
    /// Also write the summary to this file, as JSON.
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    /// Evict a replica that holds up its siblings for this long.
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    deadline: u32,
    /// Slow a sender down when its log holds this much.
    #[arg(long, value_name = "MIB", default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    log_size: u32,
    /// Have every replica send whole messages to every replica, and not one copy and a digest.
    #[arg(long)]
    all_to_all: bool,
    /// Flip a bit in a message, as in rank=1,replica=0,message=20,bit=5. Repeatable.
    #[arg(long, value_name = "FLIP")]
    inject: Vec<String>,
    /// Spread the processes over these hosts, as in a,b,c.
    #[arg(long, value_name = "LIST", help_heading = "Launching")]
    hosts: Option<String>,
    /// Spread the processes over the hosts in this file.
    #[arg(long, value_name = "FILE", conflicts_with = "hosts", help_heading = "Launching")]
    hostfile: Option<PathBuf>,
    /// The address at which other hosts reach this one [default: its name].
    #[arg(long, help_heading = "Launching")]
    address: Option<String>,
    /// The mpirun of Open MPI or MPICH [default: that of the program's MPI].
    #[arg(long, value_name = "PATH", help_heading = "Launching")]
    launcher: Option<OsString>,
    /// Options for that launcher, split as a shell would, as in "-x OMP_NUM_THREADS". Repeatable.
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true, help_heading = "Launching")]
    launcher_options: Vec<String>,
    /// The program and its arguments.
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments, json: bool, summary: &mut Summary) -> Result<(), Failure> {
    arguments.check_summary_path()?;
    let job = arguments.job()?;
    let unwritable = |path: &PathBuf, cause| format!("cannot write {}: {cause}", path.display());
    let file = arguments.summary.as_ref().map(|path| match File::create(path) {
        Ok(file) => Ok((path, file)),
        Err(cause) => Err(Failure::bad_input(unwritable(path, cause))),
    });
    let file = file.transpose()?;

    let output: Box<dyn Write + Send> =
        if json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    let report =
        job.run(Console { input: Box::new(io::stdin()), output, errors: Box::new(io::stderr()) })?;

    let object = report::object(&job.layout, &report);
    let saved = file.map_or(Ok(()), |(path, mut file)| {
        writeln!(file, "{}", serde_json::Value::from(object.clone()))
            .and_then(|()| sync_if_regular_file(&file))
            .map_err(|cause| unwritable(path, cause))
    });
    object.into_iter().for_each(|(key, value)| summary.set(&key, value));
    let printed = io::stderr()
        .write_all(report::text(&job.layout, &report).as_bytes())
        .map_err(|cause| format!("cannot write the summary to standard error: {cause}"));
    let write_error = saved.and(printed).err();
    match (report.exit_code, report.error) {
        (0, None) => write_error.map_or(Ok(()), |message| Err(Failure::other(message))),
        (code, error) => {
            let error = error.unwrap_or_else(|| format!("the program exited with code {code}"));
            Err(Failure { code, message: write_error.into_iter().chain([error]).join("\n") })
        }
    }
}

/// The hidden subcommand that the real launcher runs.
pub fn supervise() -> Result<(), Failure> {
    Ok(launch::supervise()?)
}

impl Arguments {
    fn check_summary_path(&self) -> Result<(), Failure> {
        let mut files = FileSet::default();
        files.add_command(&self.command);
        files.add_inputs("--launcher", self.launcher.iter().flat_map(which::which));
        files.add_inputs("--hostfile", &self.hostfile);
        files.add_inputs("--direct", &self.direct);
        files.add_standard_streams();
        files.add_outputs("--summary", &self.summary)
    }

    fn job(&self) -> Result<Job, Failure> {
        let mut layout = Layout::new(self.ranks, self.replicas).map_err(Failure::bad_input)?;
        if let Some(list) = &self.only {
            layout = layout.only(list).map_err(Failure::bad_input)?;
        }
        for flip in &self.inject {
            flip.parse().and_then(|flip: Flip| flip.within(&layout)).map_err(Failure::bad_input)?;
        }
        let exempt = RegexSet::new(&self.exempt).map_err(Failure::bad_input)?;
        let program = Program::inspect(&self.command[0])?;
        let launcher = self.launcher(&program)?;
        let mpi_library = match program.mpi {
            Some(_) => program.mpi_library,
            None => launcher.find_mpi_library(),
        };
        let is_interposed = !program.replicates_itself;
        let shadows_files = is_interposed && self.replicas > 1;
        let libraries =
            [is_interposed.then(|| launcher.mpi().suffix()), shadows_files.then_some("files")];
        let direct = self.direct.iter().map(|path| path::absolute(path).map(OsString::from));
        let supervisor =
            vec![env::current_exe().map_err(Failure::other)?.into(), "supervise".into()];
        Ok(Job {
            hosts: self.hosts()?,
            address: self.address.clone(),
            preload: libraries.into_iter().flatten().map(library).collect::<Result<_, _>>()?,
            mpi_library: mpi_library.filter(|path| is_preloadable(path)).map(OsString::from),
            shadows_files,
            direct: direct.collect::<Result<_, _>>().map_err(Failure::bad_input)?,
            variables: self.variables(),
            deadline: Duration::from_secs(self.deadline.into()),
            exempt,
            ..Job::new(layout, self.command.clone(), launcher, supervisor)
        })
    }

    fn launcher(&self, program: &Program) -> Result<Launcher, Failure> {
        let mut launcher = match &self.launcher {
            Some(name) => Launcher::find(name)?,
            None => Launcher::usual(program.mpi)?,
        };
        if let Some(mpi) = program.mpi.filter(|&mpi| mpi != launcher.mpi()) {
            return Err(Failure::bad_input(format!(
                "{} is built for {mpi}, but {} belongs to {}; name {mpi}'s mpirun with --launcher",
                self.command[0].display(),
                launcher.path().display(),
                launcher.mpi()
            )));
        }
        for options in &self.launcher_options {
            let words = shell_words::split(options).map_err(|cause| {
                Failure::bad_input(format!("--launcher-options {options}: {cause}"))
            })?;
            launcher.options.extend(words.into_iter().map(OsString::from));
        }
        Ok(launcher)
    }

    fn hosts(&self) -> Result<Vec<String>, Failure> {
        let text = match (&self.hosts, &self.hostfile) {
            (Some(list), _) => list.clone(),
            (_, Some(path)) => fs::read_to_string(path)
                .map_err(|cause| Failure::bad_input(format!("{}: {cause}", path.display())))?,
            _ => return Ok(Vec::new()),
        };
        let hosts = Some(launch::parse_hosts(&text)).filter(|hosts| !hosts.is_empty());
        hosts.ok_or_else(|| Failure::bad_input("the list of hosts is empty"))
    }

    /// Defaults are set too, so that they are not inherited.
    fn variables(&self) -> Vec<(String, String)> {
        let only = self.only.clone().unwrap_or_default();
        [
            (supervision::REPLICAS, self.replicas.to_string()),
            (supervision::ONLY, only),
            (supervision::ALL_TO_ALL, u8::from(self.all_to_all).to_string()),
            (supervision::DEADLINE, self.deadline.to_string()),
            (supervision::LOG, self.log_size.to_string()),
            (supervision::FLIPS, self.inject.join(";")),
            // UCX would complain of dead peers on standard output, which is compared.
            ("UCX_LOG_FILE", env::var("UCX_LOG_FILE").unwrap_or("stderr".into())),
        ]
        .into_iter()
        .chain(self.own_clocks.then(|| (supervision::OWN_CLOCKS, "1".into())))
        .map(|(name, value)| (name.into(), value))
        .collect()
    }
}

/// The path of `libstencilguard_{suffix}.so`, to be preloaded.
fn library(suffix: &str) -> Result<OsString, Failure> {
    let name = format!("libstencilguard_{suffix}.so");
    let chosen =
        env::var_os("STENCILGUARD_LIBRARIES").map(|folder| PathBuf::from(folder).join(&name));
    let path = libraries::find(&name, chosen, |places| {
        format!(
            "{name} is not at {places}; run scripts/build-mpi in stencilguard's source, and copy it \
             there or name its folder in STENCILGUARD_LIBRARIES"
        )
    })?;
    if !is_preloadable(&path) {
        return Err(Failure::bad_input(format!(
            "LD_PRELOAD cannot hold {}, for its space or colon; move the library",
            path.display()
        )));
    }
    Ok(path.into())
}

/// `LD_PRELOAD` separates paths by spaces and colons.
fn is_preloadable(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte))
}

impl From<launch::Error> for Failure {
    fn from(error: launch::Error) -> Self {
        match error {
            launch::Error::Refused(_) => Self::bad_input(error),
            launch::Error::Io(_) => Self::other(error),
        }
    }
}
