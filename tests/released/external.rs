//! A second set of released files, kept beside the repository in `../shared/released`. These tests
//! are skipped where it is absent.

use std::io::Write;
use std::path::Path;

use tempfile::TempDir;

use crate::binary::{command, success};
use crate::{copy_to_temp_directory, read_array};

fn copy_released_directory(name: &str) -> Option<TempDir> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/released").join(name);
    if !source.is_dir() {
        writeln!(std::io::stderr(), "skipped: there is no {}", source.display()).unwrap();
        return None;
    }
    Some(copy_to_temp_directory(&source))
}

#[test]
fn stencil_checkpoint_resumes() {
    let Some(directory) = copy_released_directory("stencil") else { return };
    let arguments = "run problem.toml --lookahead 20 --checkpoint checkpoint -o out.npz";
    let json = success(&mut command(directory.path(), arguments));
    assert_eq!(json["checkpoints"]["resumed_at"], 720);
    assert_eq!(json["detections"].as_array().unwrap().len(), 1);
    let output = directory.path().join("out.npz");
    assert_eq!(read_array(&output, "traces").shape(), [2000, 2]);
    assert!((read_array(&output, "u")[[12, 8]] + 0.138781981133395).abs() < 1e-10);
}

#[test]
fn lulesh_checkpoint_resumes() {
    let Some(directory) = copy_released_directory("lulesh") else { return };
    let json = success(&mut command(directory.path(), "lulesh -s 7 --checkpoint checkpoint"));
    assert_eq!(json["checkpoints"]["resumed_at"], 100);
    assert_eq!(json["cycles"], 132);
    assert!((json["origin_energy"].as_f64().unwrap() / 14117.517855169172 - 1.0).abs() < 1e-12);
}

#[test]
fn campaign_record_merges_and_resumes() {
    let Some(directory) = copy_released_directory("campaign") else { return };
    let merged = success(&mut command(directory.path(), "campaign --merge record.jsonl"));
    assert_eq!(merged["trials"], 80);
    assert_eq!(merged["missing"], 120);
    let arguments =
        "campaign heat-2d --size 32 --steps 100 --trials 200 --seed 7 --record record.jsonl";
    assert_eq!(success(&mut command(directory.path(), arguments))["resumed"], 80);
}
