//! Runs the pass in the LLVM that rustc ships. LLVM 22 cannot read the bitcode of a newer version.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::options::Settings;
use super::toolchain::{LLVM, major_version};
use crate::failure::Failure;

/// The shared library of `rustc`'s LLVM, or `None` if lld and the plugin can read its bitcode.
pub fn find_newer_llvm(rustc: &Path) -> Result<Option<PathBuf>, Failure> {
    let description = query_rustc(rustc, "-vV")?;
    let version = description.split_once("LLVM version:").and_then(|(_, rest)| major_version(rest));
    let Some(version) = version.filter(|&version| version > LLVM) else { return Ok(None) };
    let directory = Path::new(query_rustc(rustc, "--print=sysroot")?.trim_end()).join("lib");
    let prefix = format!("libLLVM.so.{version}.");
    let bundled = (std::fs::read_dir(directory).into_iter().flatten().flatten())
        .find(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
    // A distribution's rustc uses the system's library, which the dynamic loader finds by name.
    Ok(Some(bundled.map_or(format!("libLLVM-{version}.so").into(), |entry| entry.path())))
}

fn query_rustc(rustc: &Path, option: &str) -> Result<String, Failure> {
    let create_failure = |cause: String| {
        Failure::bad_input(format!(
            "`{} {option}` failed: {cause}; linking Rust bitcode needs the rustc that made it, so \
             name that with --failamp-rustc=PATH",
            rustc.display()
        ))
    };
    let output = Command::new(rustc).arg(option).output();
    let output = output.map_err(|cause| create_failure(cause.to_string()))?;
    if !output.status.success() {
        return Err(create_failure(String::from_utf8_lossy_owned(output.stderr)));
    }
    Ok(String::from_utf8_lossy_owned(output.stdout))
}

/// Loads the library `llvm` and then `plugin` into this process, which compiles `request`.
#[cfg(unix)]
#[expect(unsafe_code, reason = "the pass is in a shared library")]
pub fn compile_bitcode(
    llvm: &Path,
    plugin: &str,
    settings: &Settings,
    request: &Value,
) -> Result<(), Failure> {
    use std::ffi::{CString, c_char};
    use std::mem::ManuallyDrop;

    use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

    let create_failure = |cause: libloading::Error| {
        let detail = std::error::Error::source(&cause).unwrap_or(&cause);
        Failure::bad_input(format!(
            "cannot load the plugin {plugin} with rustc's {}: {detail}; use a toolchain of rustup, \
             and a plugin from the same source as this binary",
            llvm.display()
        ))
    };
    let request = CString::new(request.to_string()).expect("JSON escapes NUL");
    // SAFETY: the compiler commands start no thread that could read the environment. The libraries
    // are the user's toolchain and our plugin, which defines the function with this signature.
    // Neither is unloaded.
    let succeeded = unsafe {
        settings.iter().for_each(|(name, value)| std::env::set_var(name, value));
        let load =
            |path: &Path| Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL).map(ManuallyDrop::new);
        load(llvm).map_err(create_failure)?;
        let plugin = load(Path::new(plugin)).map_err(create_failure)?;
        let compile =
            plugin.get::<unsafe extern "C" fn(*const c_char) -> bool>(c"failamp_compile_bitcode");
        compile.map_err(create_failure)?(request.as_ptr())
    };
    succeeded.ok_or(Failure::other("the Rust code of this link could not be compiled"))
}

#[cfg(not(unix))]
pub fn compile_bitcode(_: &Path, _: &str, _: &Settings, _: &Value) -> Result<(), Failure> {
    Err(Failure::other("the compilers run only on Linux"))
}
