//! Write errors on standard output and standard error.

use std::io;

use tempfile::tempdir;

use super::build_shell_command;
use crate::binary::{command, outcome};

const RUN: &str = "run heat-2d --size 16 --steps 10";

#[test]
fn write_error_on_standard_output_exits_with_1() {
    let directory = tempdir().unwrap();
    let commands = [
        &format!("{RUN} -o u.npy"),
        "plan heat-2d --size 16",
        "lulesh -s 3 -i 2",
        "campaign heat-2d --size 16 --steps 10 --trials 2",
        "catalogue",
        "catalogue heat-2d",
        "--help",
        "--version",
    ];
    for arguments in commands {
        for format in ["", "--json"] {
            let arguments = format!("{format} {arguments} > /dev/full");
            let result = outcome(&mut build_shell_command(directory.path(), "", &arguments));
            assert_eq!(result.code, 1, "{arguments}: {result:?}");
            assert!(result.stderr.contains("standard output"), "{arguments}: {result:?}");
        }
    }
    assert!(directory.path().join("u.npy").exists());
}

#[test]
fn write_error_on_standard_output_keeps_the_exit_code_for_corruption() {
    let arguments = format!("{RUN} --inject step=5,at=3:7,bit=55,repeat > /dev/full");
    let result = outcome(&mut build_shell_command(tempdir().unwrap().path(), "", &arguments));
    assert!(result.code == 3 && result.stderr.contains("standard output"), "{result:?}");
}

#[test]
fn closed_pipe_on_standard_output_is_not_an_error() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let result = outcome(command(tempdir().unwrap().path(), RUN).stdout(writer));
    assert_eq!((result.code, result.stderr.as_str()), (0, ""));
}

#[test]
fn write_error_on_standard_error_does_not_abort_the_command() {
    let directory = tempdir().unwrap();
    // The first command warns that a .npy file omits the receivers.
    for (arguments, expected_code) in
        [("run shot-2d --size 32 --steps 10 -o u.npy", 0), ("run missing.toml", 2)]
    {
        let arguments = format!("--json {arguments} 2> /dev/full");
        let result = outcome(&mut build_shell_command(directory.path(), "", &arguments));
        assert_eq!(result.code, expected_code, "{arguments}: {result:?}");
    }
    assert!(directory.path().join("u.npy").exists());
}
