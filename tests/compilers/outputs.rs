//! Protected programs print what plain ones do, and raise no alarm.

use crate::folder::{AARCH64, Folder};
use crate::generator;

const LEVELS: [&str; 4] = ["-O1", "-O2", "-O3", "-O2 --failamp-form=chain"];

#[track_caller]
fn assert_unchanged(
    folder: &Folder,
    compilers: [&str; 2],
    source: &str,
    variants: &[&str],
    run: &str,
) {
    let [plain, protected] = compilers;
    for flags in variants {
        let theirs = flags.split(" --failamp").next().unwrap();
        let expected = folder.run(&format!("{plain} {theirs} {source} -fuse-ld=lld; {run}"));
        assert!(!expected.is_empty());
        let output = folder.run(&format!("stencilguard {protected} {flags} {source}; {run}"));
        assert_eq!(output, expected, "{flags}");
    }
}

#[test]
fn c_is_unchanged() {
    let variants = [&LEVELS[..], &["-O3 -march=native", "-O2 -fopenmp -g"]].concat();
    let run = "./a.out 3 1; ./a.out 37 3";
    assert_unchanged(&Folder::new(), ["clang-22", "cc"], "kernels.c", &variants, run);
}

#[test]
fn cpp_is_unchanged_however_it_leaves_a_loop() {
    let run = "for how in return throw jump exit catch; do ./a.out $how; done";
    assert_unchanged(&Folder::new(), ["clang++-22", "c++"], "exits.cpp", &LEVELS, run);
}

#[test]
fn fortran_is_unchanged() {
    assert_unchanged(&Folder::new(), ["flang-22", "fortran"], "heat.f90", &LEVELS, "./a.out");
}

#[test]
fn rust_is_unchanged() {
    let folder = Folder::with_crate();
    let expected = folder.run("cargo run");
    for level in 0..=3 {
        let script = format!("CARGO_PROFILE_DEV_OPT_LEVEL={level} stencilguard cargo run");
        assert_eq!(folder.run(&script), expected, "level {level}");
    }
}

#[test]
fn aarch64_is_unchanged() {
    let (folder, run) = (Folder::new(), "qemu-aarch64 ./a.out 37 3");
    folder.write("random.c", &generator::program(0));
    let source = |name| format!("{AARCH64} -static {name}");
    assert_unchanged(&folder, ["clang-22", "cc"], &source("kernels.c"), &LEVELS, run);
    assert_unchanged(&folder, ["clang-22", "cc"], &source("random.c"), &["-O2"], run);
}

/// `SEEDS=1000` looks further.
#[test]
fn generated_programs_are_unchanged() {
    let (folder, variants) = (Folder::new(), [&LEVELS[..], &["-O3 -march=native"]].concat());
    for seed in 0..std::env::var("SEEDS").map_or(10, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        folder.write("random.c", &generator::program(seed));
        let flags = variants[seed as usize % variants.len()];
        assert_unchanged(&folder, ["clang-22", "cc"], "random.c", &[flags], "./a.out");
    }
}
