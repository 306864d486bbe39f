//! A `--log` or `--record` that cannot be written.

use std::fs;

use tempfile::tempdir;

use super::build_shell_command;
use crate::binary::{command, outcome, success};

const REPAIRED_RUN: &str = "run heat-2d --size 16 --steps 50 --inject step=5,at=3:7,bit=55";

#[test]
fn log_write_error_keeps_the_output_and_checkpoint_and_names_the_log() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    for (arguments, extension) in
        [(REPAIRED_RUN, "npy"), ("lulesh -s 4 -i 60 --inject step=5,at=1,bit=55,field=e", "vtu")]
    {
        success(&mut command(directory, &format!("{arguments} -o expected.{extension}")));
        let arguments =
            format!("{arguments} -o actual.{extension} --checkpoint {extension} --log /dev/full");
        let result = outcome(&mut command(directory, &arguments));
        assert_eq!(result.code, 1, "{result:?}");
        assert!(result.json["error"].as_str().unwrap().contains("/dev/full"), "{result:?}");
        assert!(result.stderr.contains(r#""repaired":true"#), "{result:?}");
        assert_eq!(result.json["checkpoints"]["saved"], 1);
        let read_output = |stem| fs::read(directory.join(format!("{stem}.{extension}"))).unwrap();
        assert!(read_output("actual") == read_output("expected"));
    }
}

#[test]
fn log_write_error_does_not_hide_unrepaired_corruption() {
    let arguments = format!("{REPAIRED_RUN},repeat --log /dev/full");
    let result = outcome(&mut command(tempdir().unwrap().path(), &arguments));
    assert!(result.code == 3 && result.stderr.contains("/dev/full"), "{result:?}");
}

#[test]
fn log_at_the_file_size_limit_does_not_kill_the_run() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("faults.jsonl"), vec![b'\n'; 1 << 16]).unwrap();
    let arguments = format!("--json {REPAIRED_RUN} -o u.npy --log faults.jsonl");
    let result = outcome(&mut build_shell_command(directory.path(), "ulimit -f 16", &arguments));
    assert!(result.code == 1 && result.stderr.contains("faults.jsonl"), "{result:?}");
    assert!(directory.path().join("u.npy").exists());
}

#[test]
fn every_error_of_a_campaign_record_names_its_path() {
    // /dev/null can be opened and read, but not truncated.
    let arguments = "campaign heat-2d --size 8 --steps 4 --trials 1 --record /dev/null";
    let result = outcome(&mut command(tempdir().unwrap().path(), arguments));
    assert!(result.code == 1 && result.stderr.contains("/dev/null"), "{result:?}");
}
