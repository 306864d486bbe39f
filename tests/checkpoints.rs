//! `--checkpoint`, as a user meets it.

mod binary;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use binary::{command, outcome, success};
use rand::prelude::*;
use tempfile::tempdir;

/// It has a previous level, data, a source and receivers.
const SHOT: &str = "run shot-2d --size 32 --threads 1";

fn read(folder: &Path, name: &str) -> Vec<u8> {
    fs::read(folder.join(name)).unwrap()
}

/// The files in `folder/c` with this extension, oldest first.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder.join("c")).into_iter().flatten().map(|e| e.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().unwrap() == extension).collect();
    paths.sort();
    paths
}

/// Starts a run, and waits until it has saved a checkpoint or has ended.
fn start(folder: &Path, words: &str) -> Child {
    let newest = files(folder, "index").pop();
    let mut run = command(folder, words);
    let mut child = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while files(folder, "index").pop() <= newest && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    child
}

#[test]
fn run_in_two_legs_is_the_run_in_one_under_every_guard() {
    for guard in ["off", "addresses", "data", "all"] {
        let [whole, cut] = [0; 2].map(|_| tempdir().unwrap());
        let words = format!(
            "{SHOT} --guard {guard} -o u.npz --snapshot-every 40 --inject step=30,at=9:9,add=1"
        );
        let both = format!("{words} --inject step=90,at=7:7,add=1 --steps 120");
        let expected = success(&mut command(whole.path(), &both));
        success(&mut command(cut.path(), &format!("{words} --steps 80 --checkpoint c")));
        for resumed_at in [80, 120] {
            let found = success(&mut command(cut.path(), &format!("{both} --checkpoint c")));
            assert_eq!(found["checkpoints"]["resumed_at"], resumed_at);
            for key in ["steps", "injections", "snapshots", "rollbacks"] {
                assert_eq!(found[key], expected[key], "{key} under {guard}");
            }
            for name in ["u.npz", "u.000040.npz", "u.000120.npz"] {
                assert!(read(whole.path(), name) == read(cut.path(), name), "{name}, {guard}");
            }
        }
    }
}

#[test]
fn killed_run_resumes_to_the_same_bits() {
    let (folder, mut rng) = (tempdir().unwrap(), StdRng::seed_from_u64(1));
    let (folder, words) = (folder.path(), format!("{SHOT} --steps 3000 --lookahead 8"));
    success(&mut command(folder, &format!("{words} -o whole.npz")));
    let words = format!("{words} -o cut.npz --checkpoint c");
    for _ in 0..5 {
        let mut child = start(folder, &format!("{words} --checkpoint-every 0"));
        std::thread::sleep(Duration::from_micros(rng.random_range(0..5000)));
        child.kill().unwrap();
        assert!(child.wait_with_output().unwrap().stderr.is_empty());
    }
    assert!(success(&mut command(folder, &words))["checkpoints"]["resumed_at"].as_u64() > Some(0));
    assert!(read(folder, "whole.npz") == read(folder, "cut.npz"));
}

#[test]
fn folder_is_held_until_sigterm_saves_and_stops_the_run() {
    let folder = tempdir().unwrap();
    let (folder, words) = (folder.path(), "run heat-2d --size 32 --lookahead 8 --checkpoint c");
    let child = start(folder, &format!("{words} --steps 1000000000 --checkpoint-every 200ms"));
    let second = outcome(&mut command(folder, words));
    assert!(Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
    let first = child.wait_with_output().unwrap();
    assert!(second.code == 2 && second.stderr.contains("another run"), "{second:?}");
    assert_eq!(first.status.code(), Some(1));
    let json: serde_json::Value = serde_json::from_slice(&first.stdout).unwrap();
    let step = json["checkpoints"]["stopped_at"].as_u64().unwrap();
    let resumed = success(&mut command(folder, &format!("{words} --steps {}", step + 1)));
    assert_eq!(resumed["checkpoints"]["resumed_at"], step);
}

#[test]
fn damaged_checkpoint_is_passed_over_and_the_last_is_not_overwritten() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let run = |steps| command(folder, &format!("{SHOT} --steps {steps} --checkpoint c -o u.npz"));
    success(&mut run(40));
    success(&mut run(80));
    let expected = read(folder, "u.npz");
    let flip = |path: &PathBuf| {
        let mut bytes = fs::read(path).unwrap();
        bytes[999] ^= 1;
        fs::write(path, bytes).unwrap();
    };
    flip(&files(folder, "part0")[1]);
    let resumed = outcome(&mut run(80));
    assert!(resumed.code == 0 && resumed.stderr.contains("passed over"), "{resumed:?}");
    assert_eq!(resumed.json["checkpoints"]["resumed_at"], 40);
    assert!(read(folder, "u.npz") == expected);

    let parts = files(folder, "part0");
    parts.iter().for_each(flip);
    let refused = outcome(&mut run(80));
    assert!(refused.code == 2 && refused.stderr.contains("no checkpoint can be"), "{refused:?}");
    assert_eq!(files(folder, "part0"), parts);
}

#[test]
fn disk_without_room_loses_nothing() {
    let folder = tempdir().unwrap();
    let (folder, words) = (folder.path(), format!("{SHOT} --checkpoint c"));
    success(&mut command(folder, &format!("{words} --steps 40")));
    let binary = env!("CARGO_BIN_EXE_stencilguard");
    let script = format!("trap '' XFSZ; ulimit -f 4; exec \"$0\" --json {words} --steps 80");
    let cramped = outcome(Command::new("sh").current_dir(folder).args(["-c", &script, binary]));
    assert!(cramped.code == 1 && cramped.stderr.contains("step 80 is not saved"), "{cramped:?}");
    assert_eq!(files(folder, "part0").len(), 1);
    let resumed = success(&mut command(folder, &format!("{words} --steps 80")));
    assert_eq!(resumed["checkpoints"]["resumed_at"], 40);
}

#[test]
fn observer_saves_nothing_after_a_fault() {
    let folder = tempdir().unwrap();
    let words = format!("{SHOT} --steps 80 --lookahead 8 --checkpoint c --checkpoint-every 0");
    let mut observer = command(folder.path(), &format!("{words} --inject step=50,at=9:9,add=1"));
    let observed = outcome(observer.env("STENCILGUARD", "observe"));
    assert_eq!(observed.code, 3);
    let resumed = success(&mut command(folder.path(), &words));
    assert_eq!(resumed["checkpoints"]["resumed_at"], observed.json["detections"][0]["window"][0]);
}

#[test]
fn another_problem_is_refused_with_what_differs() {
    const PROBLEM: &str = "shape = [40]\nsteps = 20\nboundary = 'zero'\n\
        [[field]]\nname = 'u'\ninitial = 1\nupdate = '0.25*(u[-1] + u[1])'\n\
        [[source]]\nfield = 'u'\nat = [[7]]\nseries = 'sin(n)'";
    let folder = tempdir().unwrap();
    let run = |text: &str, words: &str| {
        fs::write(folder.path().join("p.toml"), text).unwrap();
        outcome(&mut command(folder.path(), &format!("run p.toml --checkpoint c {words}")))
    };
    assert_eq!(run(PROBLEM, "").code, 0);
    for (from, to, words, named) in [
        ("[40]", "[41]", "", "shape: 40 there, 41 here"),
        ("0.25", "0.2", "", "update.u"),
        ("zero", "mirror", "", "boundary.u"),
        ("initial = 1", "initial = 2", "", "initial.u"),
        ("[[7]]", "[[8]]", "", "sources.u"),
        ("sin", "cos", "", "a source's values in time"),
        ("", "", "--guard off", "guard: data there, off here"),
        ("", "", "--steps 10", "at step 20"),
        ("", "", "--inject random", "--seed"),
        ("", "", "--checkpoint-every 30", "such as 90s"),
    ] {
        let refused = run(&PROBLEM.replace(from, to), words);
        assert!(refused.code == 2 && refused.stderr.contains(named), "{named}: {refused:?}");
    }
    let longer = run(&format!("# Once more.\n{PROBLEM}"), "--steps 30");
    assert_eq!(longer.json["checkpoints"]["resumed_at"], 20);
}
