//! Files that version 0.1.0 wrote, in format 1, open and resume. `format1/generate` wrote the fixtures.

#[path = "../binary/mod.rs"]
mod binary;
mod checkpoints;
mod external;
#[cfg(target_os = "linux")]
mod mpirun_summary;
mod records;

use std::fs::{self, File};
use std::path::Path;

use ndarray::ArrayD;
use ndarray_npy::NpzReader;
use tempfile::{TempDir, tempdir};

/// Returns a writable copy of `format1`, since resuming changes the files.
fn copy_fixtures() -> TempDir {
    copy_to_temp_directory(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/format1"))
}

fn copy_to_temp_directory(source: &Path) -> TempDir {
    let directory = tempdir().unwrap();
    copy_directory(source, directory.path());
    directory
}

fn copy_directory(source: &Path, destination: &Path) {
    fs::create_dir_all(destination).unwrap();
    for entry in fs::read_dir(source).unwrap().map(Result::unwrap) {
        let target = destination.join(entry.file_name());
        if entry.path().is_dir() {
            copy_directory(&entry.path(), &target);
        } else {
            // `fs::copy` would keep a read-only file read-only.
            fs::write(target, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}

/// Reads the array `name` of an `.npz` file, in either precision.
fn read_array(path: &Path, name: &str) -> ArrayD<f64> {
    let mut archive = NpzReader::new(File::open(path).unwrap()).unwrap();
    archive.by_name(name).unwrap_or_else(|_| {
        let values: ArrayD<f32> = archive.by_name(name).unwrap();
        values.mapv(f64::from)
    })
}

fn replace_in_file(path: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(old), "no `{old}` in {}", path.display());
    fs::write(path, text.replace(old, new)).unwrap();
}

/// Returns the identity that format 2 stores for the fixture `name` of that `kind`.
fn get_format2_identity(kind: &str, name: &str) -> serde_json::Value {
    let identities: serde_json::Value = serde_json::from_str(include_str!("format2.json")).unwrap();
    identities[kind][name].clone()
}
