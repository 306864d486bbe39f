//! `stencilguard cc`, `c++`, `fortran` and `cargo`: the usual tools, with the FailAmp plugin loaded.

mod bitcode;
mod cargo;
mod options;
mod response_file;
mod rustc;
mod toolchain;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

pub use cargo::cargo;
pub use options::{Arguments, get_command_line};
pub use toolchain::{CLANG, CLANG_CXX, FLANG};

use self::bitcode::LinkInputs;
use self::options::Invocation;
use self::toolchain::{LLD, Tool};
use crate::failure::Failure;

pub fn compile(compiler: Tool, arguments: &Arguments) -> Result<(), Failure> {
    let invocation = arguments.expand_response_files().split()?;
    let status = run_compiler(&compiler.find()?, invocation)?;
    std::process::exit(status.code().unwrap_or(1))
}

/// Returns only if the compiler had to run as a child, because it reads temporary files.
fn run_compiler(compiler: &Path, invocation: Invocation) -> Result<ExitStatus, Failure> {
    let Invocation { settings, rustc, mut words } = invocation;
    let plugin = toolchain::plugin()?;
    let directory = tempfile::tempdir().map_err(Failure::other)?;
    let mut command = Command::new(compiler);
    command.envs(&settings).arg(format!("-fpass-plugin={plugin}"));
    let mut has_temp_files = false;
    if will_link(compiler, &words, directory.path())? {
        // Any object may be bitcode, whether or not this command says `-flto`.
        command.args(linker_flags(&plugin)?);
        words.retain(|word| !chooses_linker(word));
        let inputs = LinkInputs::find(&words);
        if inputs.has_rust_bitcode()
            && let Some(llvm) = rustc::find_newer_llvm(&rustc)?
        {
            let request = inputs.extract_bitcode(&mut words, directory.path())?;
            rustc::compile_bitcode(&llvm, &plugin, &settings, &request)?;
            has_temp_files = true;
        }
    }
    // The user's words come last, since all that follow `--` are files.
    has_temp_files |= add_arguments(&mut command, &words, directory.path())?;
    if !has_temp_files {
        drop(directory);
        return Err(hand_over(command));
    }
    command.status().map_err(|cause| Failure::other(format!("{}: {cause}", compiler.display())))
}

/// Asks the compiler. Linker flags draw warnings from one that does not link, or make it link.
fn will_link(compiler: &Path, words: &[OsString], directory: &Path) -> Result<bool, Failure> {
    let mut command = Command::new(compiler);
    command.arg("-ccc-print-phases").stdin(Stdio::null());
    add_arguments(&mut command, words, directory)?;
    let output = (command.output())
        .map_err(|cause| Failure::other(format!("{}: {cause}", compiler.display())))?;
    Ok(String::from_utf8_lossy(&output.stderr).contains(": linker, {"))
}

/// Adds `words`, through a response file in `directory` if they are long. Returns whether they were.
fn add_arguments(
    command: &mut Command,
    words: &[OsString],
    directory: &Path,
) -> Result<bool, Failure> {
    /// Half of the 128 KiB that Linux allows for arguments and environment under any stack limit.
    const MAX_ARGUMENT_BYTES: usize = 64 << 10;
    let content = response_file::format_arguments(words);
    if content.len() <= MAX_ARGUMENT_BYTES {
        command.args(words);
        return Ok(false);
    }
    let path = directory.join("arguments");
    std::fs::write(&path, content)
        .map_err(|cause| Failure::other(format!("{}: {cause}", path.display())))?;
    command.arg(OsString::from_iter(["@".as_ref(), path.as_os_str()]));
    Ok(true)
}

fn chooses_linker(word: &OsString) -> bool {
    word.as_encoded_bytes().starts_with(b"-fuse-ld=")
}

fn linker_flags(plugin: &str) -> Result<[String; 4], Failure> {
    Ok([
        format!("-fuse-ld={}", LLD.find()?.display()),
        // Unlike `-Wl,` this does not split a path at its commas.
        "-Xlinker".into(),
        format!("--load-pass-plugin={plugin}"),
        // LTO would drop a handler before the pass makes the first call of it.
        "-Wl,--export-dynamic-symbol=failamp_handler".into(),
    ])
}

/// Becomes the command, so that its exit code and signals are the caller's to see.
fn hand_over(mut command: Command) -> Failure {
    #[cfg(unix)]
    let cause = std::os::unix::process::CommandExt::exec(&mut command);
    #[cfg(not(unix))]
    let cause = "the compilers run only on Linux";
    Failure::other(format!("{}: {cause}", command.get_program().display()))
}
