//! Problem files and checkpoints.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::binary::{command, outcome, success};
use crate::{copy_fixtures, read_array, replace_in_file};

/// The name of each problem, the options of its checkpoint, and the arrays of its output.
const RUNS: [(&str, &str, &[&str]); 3] = [
    ("wave", "--lookahead 8 --inject step=5,at=4:4,bit=62", &["u", "line", "corner"]),
    ("coupled", "--guard all --bits 2 --coverage 0.5", &["a", "b"]),
    ("rod", "--guard off", &["u"]),
];

#[track_caller]
fn assert_output_is_expected(directory: &Path, problem: &str, array_names: &[&str]) {
    let expected = directory.join(format!("expected/{problem}.npz"));
    for name in array_names {
        let found = read_array(&directory.join("out.npz"), name);
        assert_eq!(found, read_array(&expected, name), "`{name}` of {problem}");
    }
}

#[test]
fn problem_files_give_the_released_results() {
    let directory = copy_fixtures();
    for (problem, _, array_names) in RUNS {
        success(&mut command(directory.path(), &format!("run {problem}.toml -o out.npz")));
        assert_output_is_expected(directory.path(), problem, array_names);
    }
}

#[test]
fn run_checkpoints_resume_to_the_released_results() {
    let directory = copy_fixtures();
    for (problem, options, array_names) in RUNS {
        let arguments = format!("run {problem}.toml {options} --checkpoint checkpoints/{problem}");
        // The second run finds a checkpoint of each format in the directory.
        for (last_step, resumed_at) in [(24, 16), (40, 24)] {
            let arguments = format!("{arguments} --steps {last_step} -o out.npz");
            let json = success(&mut command(directory.path(), &arguments));
            assert_eq!(json["checkpoints"]["resumed_at"], resumed_at, "{problem}");
            for key in ["injections", "detections"] {
                assert_eq!(json[key].as_array().unwrap().len(), usize::from(problem == "wave"));
            }
        }
        assert_output_is_expected(directory.path(), problem, array_names);
    }
}

#[test]
fn run_checkpoint_of_another_problem_is_rejected() {
    for (old, new, message) in [
        ("- prev.u", "- 0.5*prev.u", "the update of `u`"),
        ("\"mirror\"", "\"zero\"", "the boundary of `u`"),
        ("[7, 1]", "[7, 2]", "the sources of `u`"),
        ("[[9, 7]]", "[[9, 6]]", "the receiver `corner`"),
        ("0.5 * u", "0.75 * u", "the values of `prev.u`"),
        ("(n - 6) /", "(n - 7) /", "values in time"),
    ] {
        let directory = copy_fixtures();
        replace_in_file(&directory.path().join("wave.toml"), old, new);
        let arguments = "run wave.toml --lookahead 8 --checkpoint checkpoints/wave";
        let result = outcome(&mut command(directory.path(), arguments));
        assert!(result.code == 2 && result.stderr.contains(message), "{message}: {result:?}");
    }
}

#[test]
fn lulesh_checkpoints_resume_to_the_released_results() {
    let directory = copy_fixtures();
    for (name, options) in [
        ("lulesh-default", "-s 3 -r 3 -b 2 -c 4 --inject step=5,at=0,bit=51"),
        ("lulesh-duplicate", "-s 3 --guard duplicate"),
    ] {
        let arguments = format!("lulesh {options} --checkpoint checkpoints/{name}");
        let first = success(&mut command(directory.path(), &format!("{arguments} -i 15")));
        assert_eq!(first["checkpoints"]["resumed_at"], 12);
        let second = success(&mut command(directory.path(), &arguments));
        assert_eq!(second["checkpoints"]["resumed_at"], 15);
        let expected = fs::read(directory.path().join(format!("expected/{name}.json"))).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        for key in ["cycles", "origin_energy", "total_abs_diff", "rollbacks", "injections"] {
            assert_eq!(second[key], expected[key], "{key} of {name}");
        }
    }
}

/// A change to this encoding would reject every existing checkpoint, so it needs a new format.
#[test]
fn run_identity_has_the_encoding_of_format_2() {
    let directory = copy_fixtures();
    for (problem, options, _) in RUNS {
        let arguments = format!("run {problem}.toml {options} --checkpoint {problem}");
        success(&mut command(directory.path(), &arguments));
        let index = directory.path().join(problem).join("stencilguard-000001.index");
        let index = fs::read_to_string(index).unwrap();
        let index: Value = serde_json::from_str(index.lines().nth(1).unwrap()).unwrap();
        assert_eq!(index["identity"], crate::get_format2_identity("checkpoints", problem));
    }
}
