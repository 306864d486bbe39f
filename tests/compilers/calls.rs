//! Calls whose arguments, position or name the pass must respect.

use serde_json::json;

use crate::folder::{AARCH64, Folder};

#[test]
fn arguments_passed_by_value_are_protected_or_counted_as_skipped() {
    let directory = Folder::new();
    for (length, flags) in [(5, "-O2"), (16, "-O2"), (8, "-Os"), (15, "-O1 --failamp-form=chain")] {
        let expected =
            directory.run(&format!("clang-22 -O2 -DCELL_LENGTH={length} by_value.c; ./a.out"));
        let script = format!("stencilguard cc {flags} -DCELL_LENGTH={length} by_value.c; ./a.out");
        assert_eq!(directory.run(&script), expected);
        directory.assert_protected(60, "-- ./a.out");
    }
    directory.run("stencilguard cc -O1 -DCELL_LENGTH=17 --failamp-report=report by_value.c");
    assert_eq!(directory.record("kernel")["skipped"], json!({"block copy": 1}));
}

#[test]
fn comparison_that_the_back_end_expands_is_counted_as_skipped() {
    let directory = Folder::new();
    directory
        .write("equal.c", "int is_equal(char *a, char *b) { return !__builtin_memcmp(a, b, 24); }");
    directory.run("stencilguard cc -O2 -c --failamp-report=report equal.c");
    assert_eq!(directory.record("is_equal")["skipped"], json!({"block copy": 1}));
}

#[test]
fn tail_calls_stay_jumps_and_their_callers_are_protected() {
    let directory = Folder::new();
    let run = "ulimit -s 8192; ./a.out 3000000";
    let expected = directory.run(&format!("clang-22 -O2 tail_calls.c; {run}"));
    for flags in ["", "--failamp-form=chain", "'-DESCAPE=if (sum == -1) puts(\"\")'"] {
        let output = directory.run(&format!("stencilguard cc -O2 {flags} tail_calls.c; {run}"));
        assert_eq!(output, expected, "{flags}");
        directory.assert_protected(40, "-- ./a.out 100");
    }
}

#[test]
fn alarm_does_not_call_functions_that_the_program_defines() {
    let directory = Folder::new();
    directory.write(
        "own.c",
        "void write(void) { __builtin_trap(); } void _exit(void) { __builtin_trap(); }",
    );
    directory.run("stencilguard cc -O2 -w kernels.c own.c");
    directory.assert_protected(30, "-- ./a.out 30 2");
    let replay = "--replay 0 --model address --flip 3 --function kernel_plain -- ./a.out 30 2";
    let summary = directory.run(&format!("stencilguard campaign {replay}"));
    assert!(summary.contains("an address fault was detected in kernel_plain\n"), "{summary}");
    let listing = directory.run(&format!("stencilguard cc {AARCH64} -O2 -S kernels.c -o -"));
    assert!(!listing.contains("write") && !listing.contains("_exit"));
}

#[test]
fn fortran_procedures_are_found_in_any_case_and_reported_with_their_file() {
    let directory = Folder::new();
    directory.run(
        "stencilguard fortran -O2 --failamp-only=Kernel_Smooth --failamp-report=report module.f90",
    );
    let record = directory.record("_QMsmoothingPkernel_smooth");
    assert!(record["protected"].as_u64() > Some(0) && record["source"] == "module.f90", "{record}");
    for name in ["kernel_smooth", "KERNEL_SMOOTH"] {
        let summary = directory.run(&format!(
            "stencilguard campaign --trials 20 --model address --flip 3-9 --function {name} -- ./a.out"
        ));
        assert!(summary.contains("detected   20"), "{summary}");
    }
}
