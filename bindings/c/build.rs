//! Names the shared library as it is installed.

fn main() {
    // Before version 1, each minor version is an interface of its own.
    let version = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libstencilguard.so.{version}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
