//! Compiles the bitcode of a Rust program with rustc's own LLVM, which is too new to load the plugin.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::llvm::Backend;
use crate::{Stage, run, spills};

/// What `stencilguard` passes when it links Rust code.
#[derive(Deserialize)]
pub struct Request {
    /// The bitcode files, which become one object.
    inputs: Vec<PathBuf>,
    /// The symbols that the other inputs of the link refer to.
    referenced_symbols: HashSet<String>,
    /// The CPU of the code that names none of its own, or an empty string.
    cpu: String,
    object_path: PathBuf,
    /// Where to save the assembly listing.
    listing_path: Option<PathBuf>,
}

pub fn compile(request: &Request) -> Result<(), String> {
    let backend = Backend::load(&request.inputs, &request.cpu)?;
    // Any library may refer to a symbol with a C name, but only Rust code to a mangled one.
    backend.internalize_symbols(|name| {
        rustc_demangle::try_demangle(name).is_ok() && !request.referenced_symbols.contains(name)
    });
    run(backend.module, Stage::Start, true)?;
    backend.optimize_module();
    run(backend.module, Stage::Last, true)?;
    let listing = spills::prevent_lost_faults(&backend)?;
    if let Some(path) = &request.listing_path {
        write_file(path, listing.as_bytes())?;
    }
    write_file(&request.object_path, &backend.emit_object()?)
}

fn write_file(path: &Path, bytes: &[u8]) -> Result<(), String> {
    std::fs::write(path, bytes).map_err(|cause| format!("cannot write {}: {cause}", path.display()))
}
