//! Campaigns on a program that has a launcher, blocks signals, or checks itself.

use serde_json::Value;

use crate::folder::Folder;

/// Flips the sign of a term or a partial sum, so that every fault changes the result.
const FAULT_OPTIONS: &str = "--model float --flip 63";

fn build_program() -> Folder {
    let directory = Folder::new();
    directory.run("clang-22 -O1 self_check.c -o program");
    directory
}

#[track_caller]
fn run_campaign(directory: &Folder, arguments: &str) -> Value {
    let script = format!("stencilguard --json campaign --trials 12 {FAULT_OPTIONS} {arguments}");
    serde_json::from_str(&directory.run(&script)).unwrap()
}

#[test]
fn faults_go_into_the_program_and_not_into_its_launcher() {
    let directory = build_program();
    directory.write("script", "#!/bin/sh\nmkdir results && ./program\n");
    directory.run("chmod +x script");
    let direct = run_campaign(&directory, "-- ./program");
    for arguments in [
        "-- timeout 600 ./program",
        "-- env NAME=value nice $PWD/program",
        "--input program -- ./script",
        "--input program -- sh -c 'exec ./program'",
    ] {
        let launched = run_campaign(&directory, arguments);
        assert_eq!(launched["outcomes"]["silent"], 12, "{arguments}");
        assert_eq!(launched["profile"]["functions"], direct["profile"]["functions"], "{arguments}");
    }
}

#[test]
fn ambiguous_command_is_refused_until_its_executable_is_named() {
    let directory = build_program();
    directory.run("cp program other");
    let command = "--input program --input other -- sh -c './other && ./program'";
    let message = directory.refusal(&format!("stencilguard campaign {command}"));
    assert!(message.contains("--executable") && message.contains("./other"), "{message}");
    let summary = run_campaign(&directory, &format!("--executable other {command}"));
    assert_eq!(summary["profile"]["executable"], "other");
    assert_eq!(summary["outcomes"]["silent"], 12);
}

#[test]
fn each_fault_changes_the_result_of_the_mpi_rank_that_it_names() {
    let directory = Folder::new();
    directory.run("mpicc.mpich -O1 -DWITH_MPI self_check.c -o program");
    let summary = run_campaign(
        &directory,
        "--record trials --time-limit 600 -- mpiexec.mpich -n 2 ./program",
    );
    assert_eq!(summary["outcomes"]["silent"], 12);
    let record = directory.run("cat trials");
    let trials: Vec<Value> =
        record.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
    for rank in ["rank 0", "rank 1"] {
        let count_mentions = |trial: &Value| {
            let texts = [&trial["note"], &trial["faults"][0]["instruction"]];
            texts.iter().filter(|text| text.as_str().unwrap().contains(rank)).count()
        };
        let counts: Vec<_> = trials.iter().map(count_mentions).collect();
        assert!(counts.contains(&2) && !counts.contains(&1), "{record}");
    }
}

#[test]
fn blocked_signals_keep_their_handlers() {
    let directory = build_program();
    for selection in ["--function add_terms", ""] {
        let summary = run_campaign(&directory, &format!("{selection} -- ./program block"));
        assert_eq!(summary["outcomes"]["silent"], 12, "{summary}");
    }
}

#[test]
fn stated_exit_code_or_message_counts_as_detected() {
    let directory = build_program();
    for (arguments, outcome) in [
        ("--detected-exit 7 -- ./program exit", "detected"),
        ("--detected-exit 8 -- ./program exit", "crashed"),
        ("--detected '^wrong sum' -- ./program exit", "detected"),
        ("--detected '^wrong sum' -- ./program abort", "detected"),
        ("--detected '^other' -- ./program abort", "crashed"),
    ] {
        assert_eq!(run_campaign(&directory, arguments)["outcomes"][outcome], 12, "{arguments}");
    }
    for (option, expected) in
        [("--detected signals", "without a fault"), ("--detected-exit 0", "1 to 255")]
    {
        let message = directory.refusal(&format!("stencilguard campaign {option} -- ./program"));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn summary_counts_the_repairs() {
    let arguments = "--trials 12 --repaired '^computed again' -- ./program repair";
    let summary =
        build_program().run(&format!("stencilguard campaign {FAULT_OPTIONS} {arguments}"));
    assert!(summary.contains("; 12 repaired\n"), "{summary}");
}

/// Flips of the sign of a term or of a partial sum give a result that the record lets us recompute.
#[test]
fn several_faults_all_land_at_the_recorded_executions() {
    let directory = build_program();
    run_campaign(&directory, "--faults 40 --function add_terms --record trials -- ./program");
    for line in directory.run("tail -n 12 trials").lines() {
        let trial: Value = serde_json::from_str(line).unwrap();
        let faults = trial["faults"].as_array().unwrap();
        assert_eq!(faults.len(), 40);
        let get_sign = |mnemonic, execution| {
            let is_match = |fault: &Value| {
                let instruction = fault["instruction"].as_str().unwrap();
                instruction.starts_with(mnemonic)
                    && instruction.contains(&format!("execution {execution} of"))
            };
            if faults.iter().any(is_match) { -1 } else { 1 }
        };
        let expected = (1..=400).fold(0, |sum, term| {
            get_sign("addsd", term) * (sum + get_sign("cvtsi2sd", term) * term)
        });
        assert!(
            trial["note"].as_str().unwrap().contains(&format!("> {expected} after")),
            "{trial}"
        );
    }
    let message = directory
        .refusal(&format!("stencilguard campaign {FAULT_OPTIONS} --faults 801 -- ./program"));
    assert!(message.contains("800 executions"), "{message}");
}

#[test]
fn record_is_not_resumed_with_other_options() {
    let directory = build_program();
    run_campaign(&directory, "--record trials -- ./program");
    for option in ["--faults 2", "--detected '^wrong'", "--detected-exit 7"] {
        let script =
            format!("stencilguard campaign {FAULT_OPTIONS} {option} --record trials -- ./program");
        assert!(directory.refusal(&script).contains("another campaign"), "{option}");
    }
}
