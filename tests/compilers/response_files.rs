//! Whether a command links is decided as clang decides it, also through response files.

use crate::folder::Folder;

#[test]
fn precompiled_header_is_not_linked() {
    let directory = Folder::new();
    directory.write("declarations.h", "int get_answer(void);\n");
    for arguments in
        ["-x c-header declarations.h -o explicit.pch", "declarations.h -o implicit.pch"]
    {
        let outcome = directory.attempt(&format!("stencilguard cc -O2 -Werror {arguments}"));
        assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""), "{arguments}");
    }
    directory.run("for name in explicit implicit; do stencilguard cc -O2 -include-pch $name.pch -c kernels.c; done");
}

#[test]
fn options_in_nested_response_files_take_effect() {
    let directory = Folder::new();
    directory.write("outer", "-O2 -Werror @inner -o 'two words.o'");
    directory.write("inner", "-c\n\"kernels.c\"");
    let outcome = directory.attempt("stencilguard cc @outer");
    assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));

    // The arguments are too long for `exec`, and the linker that they ask for cannot load the plugin.
    let padding = format!(" -L{}", "directory/".repeat(100)).repeat(3000);
    directory.write("link", &format!(r"two\ words.o -fuse-ld=bfd{padding}"));
    directory.run("stencilguard cc @link");
    directory.assert_protected(30, "-- ./a.out 30 2");
}
