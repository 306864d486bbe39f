//! `stencilguard cc`, `c++`, `fortran` and `cargo`, which need LLVM 22 and the plugin:
//!
//! `cargo build -p stencilguard-failamp-pass && cargo test --test compilers`

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod builds;
mod calls;
mod campaigns;
mod faults;
mod folder;
mod generator;
mod listings;
mod outputs;
mod released_report;
mod response_files;
mod rust_bitcode;
mod small_cases;
