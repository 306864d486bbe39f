//! Problems from published benchmarks, against their own results. They are kept beside the
//! repository, in `../shared/cases`, and skipped where that is absent.

mod binary;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use binary::{command, success};
use ndarray::ArrayD;
use ndarray_npy::{NpzReader, read_npy};

fn case(name: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/cases").join(name);
    if !folder.is_dir() {
        writeln!(std::io::stderr(), "skipped: there is no {}", folder.display()).unwrap();
        return None;
    }
    Some(folder)
}

#[track_caller]
fn assert_close(found: &ArrayD<f64>, expected: &ArrayD<f64>, share: f64) {
    assert_eq!(found.shape(), expected.shape());
    let allowed = share * expected.fold(0.0, |peak, value| value.abs().max(peak));
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= allowed, "{found} is not {expected} ± {allowed:e}");
    }
}

#[test]
fn hotspot3d_matches_under_guard() {
    let Some(case) = case("hotspot3d") else { return };
    let folder = tempfile::tempdir().unwrap();
    let json = success(command(folder.path(), "run --output t.npy").arg(case.join("problem.toml")));
    assert!(json["coverage"] == 1.0 && json["rollbacks"] == 0, "{json}");
    let found = read_npy(folder.path().join("t.npy")).unwrap();
    assert_close(&found, &read_npy(case.join("expected.npy")).unwrap(), 1e-11);
}

#[test]
fn fdtd_2d_matches_with_and_without_the_guard() {
    let Some(case) = case("fdtd-2d") else { return };
    for guard in ["data", "off"] {
        let folder = tempfile::tempdir().unwrap();
        let words = format!("run --guard {guard} --output all.npz");
        let json = success(command(folder.path(), &words).arg(case.join("problem.toml")));
        assert_eq!(json["coverage"].as_f64() >= Some(0.99), guard == "data", "{json}");
        let [mut found, mut expected] = [folder.path().join("all.npz"), case.join("expected.npz")]
            .map(|path| NpzReader::new(File::open(path).unwrap()).unwrap());
        for field in ["ex", "ey", "hz"] {
            assert_close(&found.by_name(field).unwrap(), &expected.by_name(field).unwrap(), 1e-12);
        }
    }
}
