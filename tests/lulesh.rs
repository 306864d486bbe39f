//! `stencilguard lulesh` and `campaign lulesh`, as a user runs them.

mod binary;

use std::fs;
use std::process::Command;

use binary::{command, outcome, success};
use tempfile::tempdir;

#[test]
fn report_has_the_lines_that_scripts_parse() {
    let text = |words: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stencilguard"));
        String::from_utf8(command.args(words.split(' ')).output().unwrap().stdout).unwrap()
    };
    let report = text("lulesh -s 5 -r 21 -b 2 -c 3 -p --inject step=30,at=7,bit=40");
    for line in [
        "   Problem size        =  5\n   MPI tasks           =  1\n",
        "   Iteration count     =  72\n   Final Origin Energy =  7.853665e+03\n",
        "        MaxRelDiff   = ",
        "\ncycle = 72, time = 1.000000e-02, dt=",
        "\nGrind time (us/z/c)  = ",
        "\nFOM                  = ",
    ] {
        assert!(report.contains(line), "no `{line}` in {report}");
    }
    assert_eq!(report.matches("cycle = ").count(), 72, "a replayed cycle is printed once");
    assert_eq!(text("lulesh -s 5 -q -p"), "");
}

#[test]
fn default_guard_is_duplicate() {
    let directory = tempdir().unwrap();
    let run = |arguments: &str| success(&mut command(directory.path(), arguments));
    assert_eq!(run("lulesh -s 3")["guard"], "duplicate");
    assert_eq!(run("campaign lulesh -s 3 --trials 1")["settings"]["guard"], "duplicate");
}

#[test]
fn result_line_claims_only_what_the_guard_checks() {
    for (guard, claim) in [
        ("off", "not checked"),
        ("addresses", "only addresses checked"),
        ("data", "only memory checked, not arithmetic"),
        ("standard", "only memory and addresses checked, not arithmetic"),
        ("duplicate", "two executions gave the same bits"),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stencilguard"));
        let output = command.args(["lulesh", "-s", "3", "--guard", guard]).output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        assert!(report.lines().last().unwrap().contains(claim), "{report}");
    }
}

#[test]
fn two_sign_flips_in_one_block_are_repaired() {
    let directory = tempdir().unwrap();
    let run = |arguments: &str| success(&mut command(directory.path(), arguments));
    let expected = run("lulesh -s 10 -i 50 --guard off")["origin_energy"].take();
    let faults = "--inject step=40,at=1,bit=63,field=e --inject step=40,at=10,bit=63,field=e";
    for guard in ["", "--guard standard", "--guard data"] {
        let json = run(&format!("lulesh -s 10 -i 50 {guard} {faults}"));
        assert_eq!(json["origin_energy"], expected, "{guard}");
        assert_eq!(json["detections"][0]["evidence"], "digest", "{guard}");
    }
}

#[test]
fn flags_that_the_reference_accepts_are_accepted() {
    let directory = tempdir().unwrap();
    for flags in ["-s 5 -s 3", "-s 3 -p -p", "-s 3 -f 0", "-s 3 -f -1 -f 2", "-s 3 -q -q -i 9 -i 4"]
    {
        let json = success(&mut command(directory.path(), &format!("lulesh {flags}")));
        assert_eq!(json["size"], 3, "{flags}");
    }
}

#[test]
fn mesh_beyond_the_viscosity_limit_is_rejected_before_it_starts() {
    let result = outcome(&mut command(tempdir().unwrap().path(), "lulesh -s 2800"));
    assert!(result.code == 2 && result.stderr.contains("viscosity"), "{result:?}");
}

#[test]
fn checkpoint_keeps_the_standard_guard_but_no_weaker_one() {
    let directory = tempdir().unwrap();
    for (guard, code) in [("standard", 0), ("data", 2), ("off", 2)] {
        let arguments = format!("lulesh -s 3 --checkpoint {guard}");
        success(&mut command(directory.path(), &format!("{arguments} -i 5 --guard {guard}")));
        let resumed = outcome(&mut command(directory.path(), &arguments));
        assert_eq!(resumed.code, code, "{resumed:?}");
        assert_eq!(resumed.json["guard"] == guard, code == 0);
    }
}

#[test]
fn injected_fault_is_repaired_and_without_the_guard_is_not() {
    let folder = tempdir().unwrap();
    let run = |words: &str| success(&mut command(folder.path(), &format!("lulesh -s 6 {words}")));
    let clean = run("");
    for fault in [
        "random --seed 3",
        "step=60,at=0,bit=51",
        "step=9,at=1,field=fx,add=1e4",
        "step=0,at=0,field=corners,bit=0",
    ] {
        let guarded = run(&format!("--inject {fault}"));
        assert_eq!(
            (&guarded["origin_energy"], &guarded["rollbacks"]),
            (&clean["origin_energy"], &1.into())
        );
        assert_eq!(guarded["detections"][0]["repaired"], true);
        let unguarded = outcome(&mut command(
            folder.path(),
            &format!("lulesh -s 6 --guard off --inject {fault}"),
        ));
        assert_ne!(unguarded.json["origin_energy"], clean["origin_energy"], "{fault}");
    }
}

#[test]
fn many_passing_faults_in_one_window_are_all_repaired() {
    let faults =
        [3, 10, 20, 30, 40].map(|cycle| format!("--inject step={cycle},at=0,bit=3")).join(" ");
    let json = success(&mut command(tempdir().unwrap().path(), &format!("lulesh -s 5 {faults}")));
    assert_eq!(json["rollbacks"], 5);
}

#[test]
fn observer_blames_the_fault_for_what_follows_and_tells_it_once() {
    for fault in ["step=3,at=0,bit=62,field=x", "step=50,at=0,bit=3"] {
        let folder = tempdir().unwrap();
        let mut command = command(folder.path(), &format!("lulesh -s 5 --inject {fault}"));
        let found = outcome(command.env("STENCILGUARD", "observe"));
        assert_eq!(
            (found.code, found.json["detections"].as_array().unwrap().len()),
            (3, 1),
            "{fault}"
        );
    }
}

#[test]
fn failures_have_their_exit_codes_and_name_their_cause() {
    let folder = tempdir().unwrap();
    for (words, code, cause) in [
        ("lulesh -s 0", 2, "the size is 0"),
        ("lulesh -s 1400", 2, "GB are available"),
        ("lulesh -s 5 -o plot.png", 2, ".vtu"),
        ("lulesh -s 5 --inject step=3,at=125,bit=1", 2, "from 0 to 124"),
        ("lulesh -s 5 --inject step=3,at=1,bit=1,field=u", 2, "no array `u`"),
        ("lulesh -s 5 --inject step=99,at=1,bit=1", 2, "had 72 cycles"),
        (
            "lulesh -s 5 --guard off --inject step=3,at=2,field=x,add=9",
            1,
            "cycle 4, element 2: a negative volume",
        ),
        ("lulesh -s 5 -v --inject step=60,at=1,bit=1,repeat", 3, "not repaired"),
        ("campaign lulesh --guard all", 2, "FailAmp"),
        ("run heat-1d --guard duplicate", 2, "LULESH's"),
    ] {
        let found = outcome(&mut command(folder.path(), words));
        assert!(found.code == code && found.stderr.contains(cause), "{words}: {}", found.stderr);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "a corrupt run leaves no plot");
}

#[test]
fn checkpoint_resumes_to_the_same_bits_and_only_the_same_problem() {
    let folder = tempdir().unwrap();
    let lulesh = |words: &str| command(folder.path(), &format!("lulesh {words}"));
    let saved = "--checkpoint saved --inject step=9,at=0,bit=3";
    success(&mut lulesh("-s 6 -o whole.vtu"));
    success(&mut lulesh(&format!("-s 6 -i 57 {saved}")));
    // The second fault goes back to the state that was read.
    let words = format!("-s 6 -o resumed.vtu {saved} --inject step=60,at=0,bit=3");
    let resumed = success(&mut lulesh(&words));
    assert_eq!(resumed["checkpoints"]["resumed_at"], 57);
    assert_eq!(resumed["rollbacks"], 2);
    assert_eq!(resumed["injections"].as_array().unwrap().len(), 2);
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    assert!(read("whole.vtu") == read("resumed.vtu"));
    assert_eq!(success(&mut lulesh(&words))["origin_energy"], resumed["origin_energy"]);

    for (words, cause) in
        [("-s 7", "size: 6 there, 7 here"), ("-s 6 --guard off", "guard: duplicate")]
    {
        let found = outcome(&mut lulesh(&format!("{words} {saved}")));
        assert!(found.code == 2 && found.stderr.contains(cause), "{}", found.stderr);
    }
}

/// The numbers of an array in a VTK file whose data is appended raw.
fn vtk_array(file: &[u8], name: &str) -> Vec<f64> {
    let start = file.windows(7).position(|text| text == b"\"raw\">_").unwrap() + 7;
    let header = str::from_utf8(&file[..start]).unwrap();
    let (_, rest) = header.split_once(&format!("Name=\"{name}\"")).unwrap();
    let offset: usize =
        rest.split("offset=\"").nth(1).unwrap().split('"').next().unwrap().parse().unwrap();
    let (length, bytes) = file[start + offset..].split_first_chunk().unwrap();
    let values = bytes[..u64::from_ne_bytes(*length) as usize].as_chunks().0;
    values.iter().copied().map(f64::from_ne_bytes).collect()
}

#[test]
fn files_for_paraview_hold_the_results() {
    let folder = tempdir().unwrap();
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    let json = success(&mut command(folder.path(), "lulesh -s 4 -v"));
    let energies = vtk_array(&read("lulesh.vtu"), "e");
    assert_eq!((energies.len(), vtk_array(&read("lulesh.vtu"), "velocity").len()), (64, 3 * 125));
    assert!((energies[0] / json["origin_energy"].as_f64().unwrap() - 1.0).abs() < 1e-15);

    for name in ["u.vti", "u.npy"] {
        success(&mut command(
            folder.path(),
            &format!("run heat-2d --size 12 --steps 5 --output {name}"),
        ));
    }
    let expected: ndarray::Array2<f64> =
        ndarray_npy::read_npy(folder.path().join("u.npy")).unwrap();
    assert_eq!(vtk_array(&read("u.vti"), "u"), expected.as_slice().unwrap());
}

#[test]
fn campaign_finds_silent_corruption_only_without_the_guard() {
    let folder = tempdir().unwrap();
    let outcomes = |words: &str| {
        let words =
            format!("campaign lulesh -s 5 --trials 300 --target state,coefficients {words}");
        success(&mut command(folder.path(), &words))["outcomes"].take()
    };
    assert_eq!(outcomes("")["detected"], 300);
    assert!(outcomes("--guard off --tolerance 1e-8")["silent"].as_u64().unwrap() > 20);
    assert_eq!(outcomes("--guard off"), outcomes("--guard off --copies-memory 0"));
}
