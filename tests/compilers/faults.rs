//! Faults in the address registers of machine code, of which the program knows nothing.

use crate::folder::Folder;

#[test]
fn no_fault_is_silent_in_either_form() {
    let folder = Folder::new();
    for flags in ["-O1", "-O3", "-O3 -march=native", "-O3 --failamp-form=chain", "-O2 -fopenmp"] {
        folder.run(&format!("stencilguard cc {flags} kernels.c"));
        folder.assert_protected(200, "-- ./a.out 30 2");
    }
}

#[test]
fn without_barriers_faults_are_as_silent_as_without_the_pass() {
    let folder = Folder::new();
    let control = "stencilguard cc --failamp-barriers=off";
    for compiler in ["clang-22", control, &format!("{control} --failamp-form=chain")] {
        folder.run(&format!("{compiler} -O3 kernels.c"));
        let counts = folder.campaign(100, "-- ./a.out 30 2");
        assert!(counts.silent > 0.3, "{compiler}: {counts:?}");
    }
}

#[test]
fn every_way_out_of_a_function_is_checked() {
    let folder = Folder::new();
    for form in ["streams", "chain"] {
        folder.run(&format!("stencilguard c++ -O2 --failamp-form={form} exits.cpp"));
        for how in ["return", "throw", "jump", "exit"] {
            folder.assert_protected(30, &format!("-- ./a.out {how}"));
        }
        // About 38% of these faults crash, so a few trials would not show that over half are detected.
        folder.assert_protected(250, "-- ./a.out catch");
    }
}

#[test]
fn fortran_is_protected() {
    let folder = Folder::new();
    folder.run("stencilguard fortran -O3 --failamp-only=kernel heat.f90");
    folder.assert_protected(200, "-- ./a.out");
}

#[test]
fn rust_is_protected_in_every_profile_and_after_a_plain_build() {
    let folder = Folder::with_crate();
    folder.run("cargo build --target x86_64-unknown-linux-gnu");
    for (flag, profile) in [("", "debug"), ("--release", "release")] {
        folder.run(&format!("stencilguard cargo build {flag}"));
        folder
            .assert_protected(100, &format!("-- target/x86_64-unknown-linux-gnu/{profile}/waves"));
    }
}

#[test]
fn a_handler_takes_the_place_of_the_exit_with_and_without_lto() {
    let folder = Folder::new();
    for flags in ["", "-flto", "-flto=thin", "-flto -static"] {
        folder.run(&format!("stencilguard c++ -O2 -DHANDLER {flags} exits.cpp"));
        let counts = folder.campaign(30, "--ignore '^handled in kernel' -- ./a.out return");
        assert!(counts.detected == 0.0 && counts.silent > 0.5, "{flags}: {counts:?}");
        folder.assert_protected(30, "--repaired '^handled in kernel' -- ./a.out return");
    }
}
