//! The use of files, memory and signals, when these conflict or run out.

mod library_log;
mod log;
mod memory;
mod path_conflicts;
mod signals;
mod standard_streams;

use std::path::Path;
use std::process::Command;

/// A command that runs `stencilguard ARGUMENTS` from `sh`, after the shell command `setup`.
/// `arguments` may contain redirections.
fn build_shell_command(directory: &Path, setup: &str, arguments: &str) -> Command {
    let mut command = Command::new("sh");
    command.current_dir(directory).env_remove("STENCILGUARD").args([
        "-c",
        &format!("{setup}\nexec \"$0\" {arguments}"),
        env!("CARGO_BIN_EXE_stencilguard"),
    ]);
    command
}
