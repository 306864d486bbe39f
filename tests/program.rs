//! `campaign -- PROGRAM`, as a user runs it.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod binary;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use binary::{command, outcome, success};
use tempfile::TempDir;

/// A folder that holds the executable `moods`.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/inject/tests/machine/programs/moods.c");
    let mut compiler = Command::new("cc");
    assert!(
        compiler
            .current_dir(&folder)
            .args([source, "-g", "-o", "moods"])
            .status()
            .unwrap()
            .success()
    );
    folder
}

#[test]
fn relative_files_are_read_and_compared_but_never_changed() {
    let folder = folder();
    let here = folder.path();
    fs::create_dir(here.join("data")).unwrap();
    fs::write(here.join("data/implied"), "").unwrap();
    fs::write(here.join("named"), "3\n").unwrap();
    let words = |more| {
        format!(
            "campaign --trials 8 --model float --flip 50 --function half --compare out/result \
             --csv trials.csv {more} -- ./moods files named"
        )
    };
    let refused = outcome(&mut command(here, &words("")));
    assert!(refused.code == 2 && refused.stderr.contains("--input"), "{refused:?}");

    let json = success(&mut command(here, &words("--input data")));
    assert_eq!(
        (&json["outcomes"]["silent"], &json["profile"]["executions"]),
        (&8.into(), &1.into())
    );
    let table = fs::read_to_string(here.join("trials.csv")).unwrap();
    assert!(
        ["half", "moods.c:9", "divsd", "xmm0[0]"].iter().all(|part| table.contains(part)),
        "{table}"
    );
    assert_eq!(fs::read_to_string(here.join("named")).unwrap(), "3\n");
    assert!(!here.join("out").exists());
}

#[test]
fn bad_options_are_refused_with_their_remedy() {
    let folder = folder();
    for (words, remedy) in [
        ("--model lane -- ./moods calm", "address"),
        ("--flip 9-3 -- ./moods calm", "0 to 63"),
        ("--ignore ( -- ./moods calm", "unclosed group"),
        ("--compare ../out -- ./moods calm", "relative path"),
        ("--function halve -- ./moods calm", "  half\n"),
        ("-- moods calm", "./moods"),
        ("--function half heat-1d", "--function"),
    ] {
        let refused = outcome(&mut command(folder.path(), &format!("campaign {words}")));
        assert!(refused.code == 2 && refused.stderr.contains(remedy), "{words}: {refused:?}");
    }
}

#[test]
fn killing_the_campaign_ends_what_its_program_started() {
    fn soon<T>(found: impl Fn() -> Option<T>) -> Option<T> {
        (0..3000).find_map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            found()
        })
    }
    let folder = folder();
    let list = folder.path().join("daemons");
    let mut campaign = command(folder.path(), "campaign -- ./moods lingers");
    let mut campaign =
        campaign.arg(&list).env("TMPDIR", folder.path()).stdout(Stdio::null()).spawn().unwrap();
    let daemon = soon(|| fs::read_to_string(&list).ok()?.trim().parse::<u32>().ok());
    let runs = || daemon.is_some_and(|id| Path::new(&format!("/proc/{id}/exe")).exists());
    let ran = runs();
    campaign.kill().unwrap();
    campaign.wait().unwrap();
    assert!(ran && soon(|| (!runs()).then_some(())).is_some());
}
