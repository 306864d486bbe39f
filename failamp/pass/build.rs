//! Compiles the shim against LLVM's headers.

use std::path::PathBuf;
use std::process::Command;

const SOURCES: [&str; 2] = ["src/llvm/shim.cpp", "src/llvm/reloads.cpp"];
const REMEDY: &str = "install what Debian calls llvm-22-dev, \
                      or set STENCILGUARD_LLVM to the folder of LLVM 22's programs";

fn main() {
    SOURCES.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
    println!("cargo::rerun-if-env-changed=STENCILGUARD_LLVM");
    if let Err(cause) = compile_shim() {
        println!("cargo::error={cause}: {REMEDY}");
    }
}

fn compile_shim() -> Result<(), String> {
    let version = llvm_config("--version")?;
    if !version.starts_with("22.") {
        return Err(format!("the plugin needs LLVM 22, not {version}"));
    }
    let headers = PathBuf::from(llvm_config("--includedir")?);
    if !headers.join("llvm/Passes/PassBuilder.h").exists() {
        return Err(format!("LLVM's headers are not in {}", headers.display()));
    }
    cc::Build::new()
        .cpp(true)
        .files(SOURCES)
        .flags(llvm_config("--cxxflags")?.split_whitespace())
        .opt_level(0)
        .debug(false)
        .warnings(false)
        .compile("shim");
    weaken_llvm_references()
}

/// Lets the library load beside rustc's LLVM, which lacks some of LLVM 22's C++ symbols and targets.
/// The shim never runs there: only `llvmGetPassPluginInfo` leads to it.
fn weaken_llvm_references() -> Result<(), String> {
    let objcopy = PathBuf::from(llvm_config("--bindir")?).join("llvm-objcopy");
    let archive = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let status = Command::new(&objcopy)
        .args(["--wildcard", "--weaken-symbol=*4llvm*", "--weaken-symbol=LLVM*"])
        .arg(archive.join("libshim.a"))
        .status()
        .map_err(|cause| format!("{}: {cause}", objcopy.display()))?;
    status.success().ok_or(format!("{}: {status}", objcopy.display()))
}

fn llvm_config(question: &str) -> Result<String, String> {
    let program = std::env::var_os("STENCILGUARD_LLVM")
        .map_or("llvm-config-22".into(), |folder| PathBuf::from(folder).join("llvm-config"));
    let output = (Command::new(&program).arg(question).output())
        .map_err(|cause| format!("{}: {cause}", program.display()))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}
