//! Writes `include/stencilguard.h` anew. If that changes it, the exit code is 1.

use std::path::Path;
use std::process::ExitCode;

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml"))?;
    let source = cbindgen::Builder::new().with_config(config).with_src(root.join("../src/lib.rs"));
    if source.generate()?.write_to_file(root.join("../include/stencilguard.h")) {
        eprintln!("include/stencilguard.h was out of date; commit the new one");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
