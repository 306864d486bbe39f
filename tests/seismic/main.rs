//! Receivers and snapshots on the command line, and a user's raw arrays in the library.

#[path = "../binary/mod.rs"]
mod binary;
mod inputs_and_outputs;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use binary::{command, outcome, success};
use ndarray::{Array1, Array2};
use ndarray_npy::NpzReader;
use stencils::{Point, Stencil};
use tempfile::{TempDir, tempdir};

const HEAT: &str = r#"shape = [48, 48]
steps = 60
[[field]]
name = "u"
initial = "1 + sin(i) * cos(j)"
update = "u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)"
[[receiver]]
name = "line"
field = "u"
at = { from = [0, 20.5], to = [47, 20.5], count = 95 }
"#;

fn heat(folder: &Path, options: &str) -> Command {
    fs::write(folder.join("problem.toml"), HEAT).unwrap();
    command(folder, &format!("run problem.toml {options}"))
}

/// Every array of every `.npz` file in `folder`.
fn arrays(folder: &TempDir) -> BTreeMap<(OsString, String), Array2<f64>> {
    let mut arrays = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let Ok(mut file) = NpzReader::new(fs::File::open(entry.path()).unwrap()) else { continue };
        for name in file.names().unwrap() {
            arrays.insert((entry.file_name(), name.clone()), file.by_name(&name).unwrap());
        }
    }
    arrays
}

#[test]
fn receivers_and_snapshots_are_a_clean_runs_after_a_repair() {
    let (clean, struck) = (tempdir().unwrap(), tempdir().unwrap());
    let series = "--output out.npz --snapshot-every 25";
    success(&mut heat(clean.path(), &format!("{series} --guard off --threads 1")));
    let fault = "--inject step=30,at=12:20,add=1";
    let summary = success(&mut heat(struck.path(), &format!("{series} {fault}")));
    assert_eq!((&summary["rollbacks"], &summary["snapshots"]), (&1.into(), &2.into()));

    let expected = arrays(&clean);
    let files: Vec<_> = expected.keys().map(|(file, _)| file).collect();
    assert_eq!(files, ["out.000025.npz", "out.000050.npz", "out.npz", "out.npz"]);
    assert_eq!(expected[&("out.npz".into(), "line".into())].dim(), (60, 95));
    assert_eq!(arrays(&struck), expected);
}

#[test]
fn snapshot_that_cannot_be_written_stops_the_run() {
    for guard in ["off", "data"] {
        let folder = tempdir().unwrap();
        fs::create_dir(folder.path().join("out.000020.npy")).unwrap();
        let options = format!("--output out.npy --snapshot-every 10 --guard {guard}");
        assert_eq!(outcome(&mut heat(folder.path(), &options)).code, 1);
        let written = ["out.000010.npy", "out.000030.npy", "out.npy"];
        assert_eq!(written.map(|name| folder.path().join(name).exists()), [true, false, false]);
    }
}

#[test]
fn output_that_drops_the_receivers_says_so() {
    let found = outcome(&mut heat(tempdir().unwrap().path(), "--output out.npy --guard off"));
    assert!(found.code == 0 && found.stderr.contains(".npz"), "{found:?}");
}

#[test]
fn receiver_outside_the_grid_is_bad_input() {
    let found = outcome(&mut heat(tempdir().unwrap().path(), "--size 40"));
    let error = found.stderr;
    assert_eq!(found.code, 2);
    assert!(error.contains("problem.toml:10") && error.contains("receiver `line`"), "{error}");
}

#[test]
fn kernel_check_forms_functions_of_raw_arrays_and_adds_point_sources() {
    let point = Point::new(&[3.0], &[9]).unwrap();
    let decay = Stencil::parse("c^2 * u").unwrap().with_point_source("u", &point, |n| n as f64);
    let c = Array1::linspace(0.5, 0.9, 9);
    let initial = [("u", Array1::ones(9)), ("c", c)];
    let checked =
        fpdetect::check_kernel(&decay.unwrap(), &initial, 4, |[(_, u), (_, c)], steps| {
            for step in steps {
                *u *= &(&*c * &*c);
                u[3] += step as f64;
            }
        });
    assert!(checked.unwrap() < 1e-12);
}
