//! Finds LLVM's programs and the plugin, or says how to get them.

use std::env;
use std::path::{self, PathBuf};
use std::process::Command;

use crate::failure::Failure;
use crate::libraries;

/// The major version of the LLVM that the plugin is built for.
pub const LLVM: u32 = 22;

const PLUGIN: &str = "libfailamp_pass.so";

#[derive(Clone, Copy)]
pub struct Tool {
    name: &'static str,
    package: &'static str,
}

pub const CLANG: Tool = Tool { name: "clang", package: "clang" };
pub const CLANG_CXX: Tool = Tool { name: "clang++", package: "clang" };
pub const FLANG: Tool = Tool { name: "flang", package: "flang" };
pub const LLD: Tool = Tool { name: "ld.lld", package: "lld" };

impl Tool {
    pub fn find(self) -> Result<PathBuf, Failure> {
        let Self { name, package } = self;
        let refuse = |problem: String| {
            Failure::bad_input(format!(
                "{problem}; install what Debian calls {package}-{LLVM}, or set STENCILGUARD_LLVM \
                 to the folder of LLVM {LLVM}'s programs"
            ))
        };
        let Some(folder) = env::var_os("STENCILGUARD_LLVM") else {
            let name = format!("{name}-{LLVM}");
            return which::which(&name).map_err(|_| refuse(format!("{name} is not on the PATH")));
        };
        let path = path::absolute(PathBuf::from(folder).join(name)).map_err(Failure::other)?;
        let answer = Command::new(&path).arg("--version").output();
        let answer = answer.map_err(|cause| refuse(format!("{}: {cause}", path.display())))?;
        match major_version(&String::from_utf8_lossy(&answer.stdout)) {
            Some(LLVM) => Ok(path),
            Some(other) => Err(refuse(format!("{} is of LLVM {other}", path.display()))),
            None => Err(refuse(format!("{} tells no version", path.display()))),
        }
    }
}

/// From the first word that is like `22.1.8`.
pub fn major_version(text: &str) -> Option<u32> {
    text.split_whitespace().find_map(|word| word.split_once('.')?.0.parse().ok())
}

pub fn plugin() -> Result<String, Failure> {
    let chosen = env::var_os("STENCILGUARD_PLUGIN").map(PathBuf::from);
    let path = libraries::find(PLUGIN, chosen, |places| {
        format!(
            "the FailAmp plugin is not at {places}; install what Debian calls llvm-{LLVM}-dev, run \
             `cargo build --release -p stencilguard-failamp-pass` in stencilguard's source, and \
             copy target/release/{PLUGIN} there or name it in STENCILGUARD_PLUGIN"
        )
    })?;
    (path.into_os_string().into_string())
        .map_err(|path| Failure::bad_input(format!("{path:?} is not UTF-8; move the plugin")))
}
