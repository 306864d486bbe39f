//! Finds the shared libraries that are built apart from the binary.

use std::env;
use std::path::PathBuf;

use crate::failure::Failure;

/// The library `name`: at the path `chosen`, or else beside the binary, as in a target folder, or in
/// `lib` beside its `bin`. `missing` words the refusal, given where it is not.
pub fn find(
    name: &str,
    chosen: Option<PathBuf>,
    missing: impl FnOnce(String) -> String,
) -> Result<PathBuf, Failure> {
    let binary = env::current_exe().map_err(Failure::other)?;
    let places = match chosen {
        Some(path) => vec![path],
        None => vec![binary.with_file_name(name), binary.with_file_name("../lib").join(name)],
    };
    let found =
        places.iter().filter(|path| path.is_file()).find_map(|path| path.canonicalize().ok());
    found.ok_or_else(|| {
        let places: Vec<_> = places.iter().map(|path| path.display().to_string()).collect();
        Failure::bad_input(missing(places.join(" or ")))
    })
}
