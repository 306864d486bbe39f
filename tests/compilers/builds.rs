//! The commands in build systems, their options, and what they refuse.

use crate::folder::{BINARY, Folder};

#[test]
fn make_builds_protected_programs_with_and_without_lto() {
    let folder = Folder::new();
    folder.write("Makefile", "kernels: kernels.o\n");
    for flags in ["", "-flto", "-flto=thin"] {
        let script = format!("make -B CC='stencilguard cc' CFLAGS='-O2 -Wall -Werror {flags}'");
        let outcome = folder.attempt(&script);
        assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));
        folder.assert_protected(50, "-- ./kernels 30 2");
    }
}

#[test]
fn cmake_builds_protected_programs_with_and_without_lto() {
    let folder = Folder::new();
    folder.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)
         project(all C CXX Fortran)
         add_library(archive STATIC kernels.c)
         add_executable(kernels empty.c)
         target_link_libraries(kernels archive)
         set_target_properties(archive kernels PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
         add_executable(exits exits.cpp)
         add_executable(heat heat.f90)",
    );
    folder.run(
        "touch empty.c; export CC='stencilguard cc' CXX='stencilguard c++' FC='stencilguard fortran'
         FFLAGS=-O2 cmake -B build -DCMAKE_BUILD_TYPE=Release; cmake --build build",
    );
    for command in ["kernels 30 2", "exits throw", "heat"] {
        folder.assert_protected(50, &format!("-- build/{command}"));
    }
}

#[test]
fn bitcode_does_not_link_without_the_pass() {
    let folder = Folder::new();
    for lto in ["-flto", "-flto=thin"] {
        folder.run(&format!("stencilguard cc -O2 {lto} -c kernels.c"));
        let message = folder.refusal("clang-22 -flto -fuse-ld=lld -Wl,--gc-sections kernels.o");
        assert!(message.contains("failamp_needs_linking_with_stencilguard"), "{message}");
    }
}

#[test]
fn unprotected_builds_draw_a_warning() {
    let folder = Folder::new();
    for (command, warning) in [
        ("cc kernels.c", "unoptimised"),
        ("cc -flto kernels.c", "unoptimised"),
        ("cc -flto=thin -O0 kernels.c", "unoptimised"),
        ("fortran heat.f90", "unoptimised"),
        ("cc -O2 --failamp-barriers=off kernels.c", "without barriers"),
        ("cc -O2 --failamp-only=misspelt kernels.c", "chosen by name"),
    ] {
        let outcome = folder.attempt(&format!("stencilguard {command}"));
        assert!(
            outcome.code == Some(0) && outcome.stderr.contains(warning),
            "{command}: {outcome:?}"
        );
    }
}

#[test]
fn functions_are_chosen_by_name_even_if_they_would_be_inlined() {
    let folder = Folder::new();
    let names =
        "--failamp-only='show,kernel_*' --failamp-skip=kernel_list --failamp-skip=kernel_tiled";
    folder.run(&format!("stencilguard cc -O2 {names} --failamp-report=report kernels.c"));
    for name in ["show", "kernel_plain"] {
        assert!(folder.record(name)["protected"].as_u64() > Some(0));
    }
    for name in ["main", "kernel_list", "kernel_tiled"] {
        let record = folder.record(name);
        assert!(record["protected"] == 0 && record["skipped"]["left out"].as_u64() > Some(0));
    }
}

#[test]
fn rust_static_library_is_said_to_need_our_linker() {
    let folder = Folder::with_crate();
    folder.run("touch src/lib.rs; printf \"[lib]\\ncrate-type = ['staticlib']\\n\" >> Cargo.toml");
    let outcome =
        folder.attempt("cd src; stencilguard cargo build --lib --manifest-path ../Cargo.toml");
    assert!(
        outcome.code == Some(0) && outcome.stderr.contains("is not protected until"),
        "{outcome:?}"
    );
}

#[test]
fn cargo_keeps_the_users_flags_and_builds_again_for_new_options() {
    let folder = Folder::with_crate();
    folder.run("mkdir .cargo; echo '#[cfg(not(kept))] compile_error!(\"lost\");' >> src/main.rs");
    folder.write(".cargo/config.toml", "build.rustflags = ['--cfg=kept']");
    folder.write("build.rs", "fn main() {}");
    folder.run("stencilguard cargo build --release");
    let outcome = folder.attempt("stencilguard cargo build --release --failamp-report");
    assert!(outcome.stderr.contains("waves::kernel: "), "{outcome:?}");
}

#[test]
fn questions_reach_the_compiler() {
    let folder = Folder::new();
    for question in ["--version", "-v 2>&1", "--help", "-dumpmachine", "-x c -E -dM - </dev/null"] {
        let ours = folder.run(&format!("stencilguard cc {question}"));
        assert_eq!(ours, folder.run(&format!("clang-22 {question}")), "{question}");
    }
}

#[test]
fn what_is_missing_or_wrong_is_named_with_its_remedy() {
    let folder = Folder::new();
    folder.write("clang", "#!/bin/sh\necho 'Debian clang version 19.1.7'");
    folder.run(&format!("chmod +x clang; mkdir bin lib; cp '{BINARY}' bin"));
    for (script, remedy) in [
        ("PATH=bin stencilguard c++ exits.cpp", "clang-22"),
        ("PATH=bin stencilguard fortran heat.f90", "flang-22"),
        (
            "STENCILGUARD_LLVM=. stencilguard cc kernels.c",
            "LLVM 19; install what Debian calls clang-22",
        ),
        ("bin/stencilguard cc kernels.c", "cargo build --release -p stencilguard-failamp-pass"),
        ("STENCILGUARD_PLUGIN=kernels.c stencilguard cc kernels.c", "unable to load plugin"),
        ("stencilguard cc --failamp-from=chain kernels.c", "--failamp-form=FORM"),
        ("stencilguard cc --failamp-form=rope kernels.c", "choose streams or chain"),
        ("stencilguard cc -O1 --failamp-report=no/folder kernels.c", "no/folder"),
        ("echo 'int x;' | stencilguard cc -O1 -m32 -c -x c -", "x86-64 or AArch64"),
    ] {
        let message = folder.refusal(script);
        assert!(message.contains(remedy), "{script}: {message}");
    }
    folder.run(&format!("cp \"$(dirname '{BINARY}')/libfailamp_pass.so\" lib"));
    folder.run("bin/stencilguard cc -O1 kernels.c");
}
