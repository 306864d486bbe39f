//! Rust code, which the pass protects in rustc's own LLVM.

use crate::folder::{AARCH64, Folder};
use crate::generator;
use crate::listings::assert_registers_reach_barriers;

const RELEASE_DIRECTORY: &str = "target/x86_64-unknown-linux-gnu/release";

/// Moves the program into a library that exports it as `run_waves`, with the given crate types.
fn create_library_crate(crate_types: &str) -> Folder {
    let directory = Folder::with_crate();
    directory.run("mv src/main.rs src/lib.rs");
    directory.run(r#"echo '#[no_mangle] pub extern "C" fn run_waves() { main() }' >> src/lib.rs"#);
    directory.run(&format!("printf '[lib]\\ncrate-type = [{crate_types}]\\n' >> Cargo.toml"));
    directory.write("main.c", "void run_waves(void); int main(void) { run_waves(); }");
    directory
}

#[test]
fn faults_that_are_silent_in_a_plain_build_are_detected_in_a_dependency() {
    let directory = create_library_crate(r#""rlib""#);
    // The rlib also holds a native object, which must stay in the link.
    directory.run("echo 'int get_answer(void) { return 42; }' | clang-22 -c -x c - -o answer.o");
    directory.run("ar rc libanswer.a answer.o");
    directory.write(
        "build.rs",
        r#"fn main() { println!("cargo::rustc-link-search=.\ncargo::rustc-link-lib=static=answer") }"#,
    );
    directory.write(
        "src/main.rs",
        r#"extern "C" { fn get_answer() -> i32; }
           fn main() { assert_eq!(unsafe { get_answer() }, 42); waves::run_waves() }"#,
    );
    let expected = directory.run("cargo run --release");
    let control = directory.campaign(100, "-- target/release/waves");
    assert!(control.silent > 0.3 && control.detected == 0.0, "{control:?}");
    for lto in ["false", "fat"] {
        let script = format!("CARGO_PROFILE_RELEASE_LTO={lto} stencilguard cargo run --release");
        assert_eq!(directory.run(&script), expected);
        directory.assert_protected(100, &format!("-- {RELEASE_DIRECTORY}/waves"));
    }
}

#[test]
fn static_and_shared_libraries_are_protected() {
    let directory = create_library_crate(r#""staticlib", "cdylib""#);
    directory
        .run(&format!("stencilguard cargo build --release; cp {RELEASE_DIRECTORY}/libwaves.a ."));
    for library in ["libwaves.a", "-L . -lwaves"] {
        directory.run(&format!("stencilguard cc -O2 main.c {library}"));
        directory.assert_protected(50, "-- ./a.out");
    }
    let library = format!("$PWD/{RELEASE_DIRECTORY}/libwaves.so");
    directory.run(&format!("clang-22 main.c {library}"));
    directory.assert_protected(50, &format!("--library {library} -- ./a.out"));
}

#[test]
fn tests_and_documentation_examples_link_and_pass() {
    let directory = create_library_crate(r#""rlib""#);
    directory.run(
        r"printf '/// ```\n/// waves::run_waves();\n/// ```\npub fn example() {}\n#[test] fn runs() { main() }' >> src/lib.rs",
    );
    let output = directory.run("stencilguard cargo test");
    assert_eq!(output.matches("ok. 1 passed").count(), 2, "{output}");
}

/// Bitcode with the name of a Rust codegen unit goes the same way. In program 67, rustc's LLVM
/// reloads a spilled register both for an access and for its barrier.
#[test]
fn every_address_register_goes_on_to_a_barrier_without_the_machine_pass() {
    let directory = Folder::new();
    for seed in [10, 67] {
        directory.write("random.c", &generator::program(seed));
        let expected = directory.run("clang-22 random.c; ./a.out");
        let run = |target, emulator| {
            directory.run(&format!(
                "clang-22 {target} -O2 -flto -c random.c -o random.rcgu.o
                 stencilguard cc {target} -static -save-temps random.rcgu.o; {emulator} ./a.out"
            ))
        };
        assert_eq!(run(AARCH64, "qemu-aarch64"), expected);
        assert_eq!(run("", ""), expected);
        let listing = directory.run("cat rust.s");
        assert_registers_reach_barriers(&listing, seed);
        assert!(!listing.contains("\nfailamp.check:"), "the checks are not inlined");
    }
}
