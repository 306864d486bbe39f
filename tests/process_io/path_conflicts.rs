//! Outputs that would overwrite an input or another output.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use stencils::{Grid, Shape, output};
use tempfile::{TempDir, tempdir};

use super::build_shell_command;
use crate::binary::{command, outcome, success};

const PROBLEM: &str = "shape = [8]\nsteps = 4\n\
    [[field]]\nname = 'u'\nupdate = '0.5*u + 0.25*prev.u'\n\
    initial = { file = 'u0.npy' }\nprevious = { file = 'state.000002.npy' }\n\
    [[source]]\nfield = 'u'\nat = { file = 'sources.txt' }\nseries = { file = 'wavelet.txt' }\n\
    [[receiver]]\nname = 'trace'\nfield = 'u'\nat = { file = 'receivers.txt' }\n";

/// A directory with `p.toml`, its data files, and links to them.
fn create_problem_directory() -> TempDir {
    let directory = tempdir().unwrap();
    let path = |name| directory.path().join(name);
    let grid = Grid::from_fn(Shape::new(&[8]).unwrap(), |_| 1.0);
    for name in ["u0.npy", "state.000002.npy"] {
        output::write(&path(name), &[("u", &grid)]).unwrap();
    }
    fs::create_dir(path("data")).unwrap();
    for (name, text) in [
        ("p.toml", PROBLEM),
        ("sources.txt", "3\n"),
        ("receivers.txt", "5\n"),
        ("wavelet.txt", "1\n2\n3\n4\n"),
        ("data/mesh.txt", "mesh\n"),
        ("hosts", "localhost\n"),
    ] {
        fs::write(path(name), text).unwrap();
    }
    for (target, link) in [
        ("u0.npy", "symlink.npy"),
        ("p.toml", "picture.svg"),
        ("u0.npy", "linked.000004.npy"),
        ("new.npy", "dangling"),
        (".", "here"),
    ] {
        symlink(target, path(link)).unwrap();
    }
    fs::hard_link(path("u0.npy"), path("hard.npy")).unwrap();
    directory
}

/// The path of every entry of `directory`, with its contents if it is a readable file.
fn read_all_files(directory: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.chain([directory.join("data/mesh.txt")]);
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

/// Asserts that each command exits with 2 because of a conflict, and changes no file.
#[track_caller]
fn assert_conflicts(commands: &[&str]) {
    let directory = create_problem_directory();
    let files_before = read_all_files(directory.path());
    for arguments in commands {
        let result = outcome(&mut command(directory.path(), arguments));
        assert_eq!(result.code, 2, "{arguments}: {result:?}");
        assert!(result.stderr.contains("would overwrite"), "{arguments}: {result:?}");
        assert!(read_all_files(directory.path()) == files_before, "{arguments}");
    }
}

#[test]
fn output_that_is_an_input_of_the_problem_is_rejected() {
    assert_conflicts(&[
        "run p.toml -o u0.npy",
        "run p.toml -o state.000002.npy",
        "run p.toml --log p.toml",
        "run p.toml --log wavelet.txt",
        "run p.toml --log sources.txt",
        "run p.toml --log receivers.txt",
        "run p.toml -o state.npy --snapshot-every 2",
        "campaign p.toml --trials 2 --csv wavelet.txt",
        "campaign p.toml --trials 2 --report p.toml",
        "campaign p.toml --trials 2 --record u0.npy",
    ]);
}

#[test]
fn output_that_is_a_link_to_an_input_is_rejected() {
    assert_conflicts(&[
        "run p.toml -o symlink.npy",
        "run p.toml -o hard.npy",
        "run p.toml --log hard.npy",
        "run p.toml -o here/data/../u0.npy",
        "run p.toml -o linked.npy --snapshot-every 2",
        "plan p.toml --picture picture.svg",
    ]);
}

#[test]
fn two_outputs_with_the_same_path_are_rejected() {
    assert_conflicts(&[
        "run p.toml -o new.npy --log here/new.npy",
        "run p.toml -o new.npy --log dangling",
        "run p.toml -o new.npy --snapshot-every 2 --log new.000004.npy",
        "run p.toml -o new.npy --checkpoint new.npy",
        "run p.toml --checkpoint . --log stencilguard-000001.part0",
        "run p.toml --checkpoint . --log stencilguard.lock",
        "lulesh -s 3 -i 2 -v --log lulesh.vtu",
        "lulesh -s 3 -i 2 -o mesh.vtu --checkpoint mesh.vtu",
        "campaign p.toml --trials 2 --csv new.npy --report here/new.npy",
        "campaign p.toml --trials 2 --csv new.npy --record dangling",
    ]);
}

#[test]
fn output_that_is_an_input_of_a_program_is_rejected() {
    assert_conflicts(&[
        "campaign --trials 2 --csv wavelet.txt -- sort wavelet.txt",
        "campaign --trials 2 --csv wavelet.txt --stdin wavelet.txt -- sort",
        "campaign --trials 2 --report data/mesh.txt --input data -- sort",
        "mpirun -n 1 --summary wavelet.txt -- sort wavelet.txt",
        "mpirun -n 1 --summary wavelet.txt -- sort --random-source=wavelet.txt",
        "mpirun -n 1 --summary hosts --hostfile hosts -- true",
    ]);
}

#[test]
fn output_that_is_the_redirected_standard_output_is_rejected() {
    let directory = create_problem_directory();
    let arguments = "campaign p.toml --trials 2 --csv trials.csv > trials.csv";
    let result = outcome(&mut build_shell_command(directory.path(), "", arguments));
    assert!(result.code == 2 && result.stderr.contains("standard output"), "{result:?}");
}

#[test]
fn distinct_outputs_are_accepted_again_on_a_second_run() {
    let directory = create_problem_directory();
    // Step 2 is not a multiple of 3, so the input state.000002.npy is not one of the snapshots.
    let arguments = "run p.toml -o state.npy --snapshot-every 3 --checkpoint . --log faults.jsonl";
    for _ in 0..2 {
        success(&mut command(directory.path(), arguments));
    }
}

#[test]
fn output_is_written_through_a_dangling_symlink() {
    let directory = create_problem_directory();
    symlink("data/result.npy", directory.path().join("result.npy")).unwrap();
    success(&mut command(directory.path(), "run p.toml -o result.npy"));
    assert!(directory.path().join("result.npy").is_symlink());
    assert!(directory.path().join("data/result.npy").is_file());
}
