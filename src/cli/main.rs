//! The command line.

mod allocator;
mod campaign;
mod catalogue;
mod certify;
mod checkpoint;
mod compiler;
mod failure;
mod faults;
mod file_set;
mod injection;
mod job;
mod libraries;
mod lulesh;
#[cfg(target_os = "linux")]
mod mpirun;
mod options;
mod part;
mod picture;
mod plan;
mod resumption;
mod run;
mod signals;
mod sizing;
mod snapshots;
mod stepping;
mod summary;
mod threads;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::failure::Failure;
use crate::summary::Summary;

/// Catches silent data corruption in stencil codes.
#[derive(Parser)]
#[command(version, after_help = failure::EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object, and nothing else, on standard output.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Step a problem under guard, and repair what is detected.
    Run(run::Arguments),
    /// Print the guarantee and its cost, without running.
    Plan(plan::Arguments),
    /// Run the Sedov blast of LULESH 2.0 under guard.
    Lulesh(lulesh::Arguments),
    /// Inject faults into many runs of a problem or a program, and count the outcomes.
    Campaign(Box<campaign::Arguments>),
    /// Compile C with its addresses checked: `CC="stencilguard cc" make`.
    Cc(compiler::Arguments),
    /// Compile C++ with its addresses checked.
    #[command(name = "c++")]
    Cxx(compiler::Arguments),
    /// Compile Fortran with its addresses checked.
    Fortran(compiler::Arguments),
    /// Run Cargo, and build Rust with its addresses checked.
    Cargo(compiler::Arguments),
    /// Run an MPI program with replicas of its ranks, which compare, vote and survive deaths.
    #[cfg(target_os = "linux")]
    Mpirun(mpirun::Arguments),
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Supervise,
    /// List the built-in problems, or print one to start from.
    #[command(alias = "catalog", alias = "list")]
    Catalogue(catalogue::Arguments),
}

impl Command {
    /// Its name, if copies of it under a launcher would all do the same. Shards of a campaign do not,
    /// and nor do the compilers that the ranks of another program call.
    fn lone_name(&self) -> Option<&'static str> {
        match self {
            Self::Catalogue(_) => Some("catalogue"),
            Self::Campaign(arguments) if !arguments.is_shard() => Some("campaign"),
            _ => None,
        }
    }
}

fn main() -> ExitCode {
    allocator::limit_malloc_arenas();
    let Arguments { command, json } = match Arguments::try_parse_from(compiler::get_command_line())
    {
        Ok(arguments) => arguments,
        Err(error) if redundancy::is_first_process() => return summary::print_usage(&error),
        Err(error) => return job::leave_quietly(error.exit_code() as u8),
    };
    let mut summary = Summary::new(json);
    if json && redundancy::is_first_process() {
        allocator::enable_json_error();
    }
    if let Err(error) = signals::catch_file_size_signal() {
        return summary.conclude(Err(Failure::other(error)));
    }
    if let Err(refusal) = command.lone_name().map_or(Ok(()), job::require_alone) {
        return job::refuse(summary, refusal);
    }
    let outcome = match command {
        Command::Run(arguments) => {
            return job::together(summary, |job, summary| run::run(&arguments, job, summary));
        }
        Command::Lulesh(arguments) => {
            return job::together(summary, |job, summary| lulesh::run(&arguments, job, summary));
        }
        Command::Plan(arguments) => {
            return job::together(summary, |job, summary| plan::plan(&arguments, job, summary));
        }
        Command::Campaign(arguments) => campaign::campaign(&arguments, &mut summary),
        Command::Cc(arguments) => compiler::compile(compiler::CLANG, &arguments),
        Command::Cxx(arguments) => compiler::compile(compiler::CLANG_CXX, &arguments),
        Command::Fortran(arguments) => compiler::compile(compiler::FLANG, &arguments),
        Command::Cargo(arguments) => compiler::cargo(&arguments),
        #[cfg(target_os = "linux")]
        Command::Mpirun(arguments) => mpirun::run(&arguments, json, &mut summary),
        #[cfg(target_os = "linux")]
        Command::Supervise => mpirun::supervise(),
        Command::Catalogue(arguments) => catalogue::show(&arguments, &mut summary),
    };
    summary.conclude(outcome)
}
