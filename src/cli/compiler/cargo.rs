//! Stable rustc loads no plugins, so crates become bitcode, and `stencilguard cc` links them.

use std::path::Path;
use std::process::Command;

use cargo_config2::{Config, Flags};
use serde_json::Value;
use twox_hash::XxHash3_64;

use super::options::{Invocation, RUSTC_OPTION};
use super::toolchain::{self, CLANG, LLD};
use super::{Arguments, hand_over};
use crate::failure::Failure;

pub fn cargo(arguments: &Arguments) -> Result<(), Failure> {
    let Invocation { settings, words, .. } = arguments.split()?;
    // A missing tool is reported now, and not after all crates are compiled.
    CLANG.find()?;
    LLD.find()?;
    let plugin = toolchain::plugin()?;
    let own_words: Vec<_> =
        words.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--").collect();
    let config = Config::load().map_err(Failure::bad_input)?;
    let target = target(&config, &own_words)?;
    // rustup passes the choice of `+TOOLCHAIN` on to the linker through the environment.
    let has_toolchain = own_words.first().is_some_and(|word| word.starts_with('+'));
    let rustc = if has_toolchain { Path::new("rustc") } else { &config.rustc().path };

    warn_of_static_libraries(&own_words);

    let mut flags = Flags::default();
    flags.push("-Clinker-plugin-lto");
    let linker = std::env::current_exe().map_err(Failure::other)?;
    flags.push(format!("-Clinker={}", linker.display()));
    flags.push(format!("-Clink-arg={RUSTC_OPTION}{}", rustc.display()));
    flags.push(format!("-Clink-arg=--target={target}"));
    // lld runs no passes at level 0, which rustc would pass on from the profile.
    flags.push("-Clink-arg=-Wl,-plugin-opt=O3");
    flags.push("-Wlinker-messages");
    // Cargo builds again when flags change, but knows nothing of the plugin and its settings.
    let changed = std::fs::metadata(&plugin).and_then(|file| file.modified()).ok();
    let digest = XxHash3_64::oneshot(format!("{settings:?} {changed:?}").as_bytes());
    flags.push(format!("-Cmetadata=failamp-{digest:x}"));

    let mut command = Command::new("cargo");
    command.args(&words).envs(settings);
    // These variables hide all other sources of flags. Examples in docs link the same bitcode.
    for (variable, users) in [
        ("CARGO_ENCODED_RUSTFLAGS", config.rustflags(&target)),
        ("CARGO_ENCODED_RUSTDOCFLAGS", config.rustdocflags(&target)),
    ] {
        let mut all = users.map_err(Failure::bad_input)?.unwrap_or_default();
        all.flags.extend_from_slice(&flags.flags);
        command.env(variable, all.encode().map_err(Failure::bad_input)?);
    }
    // With a target, build scripts and macros are built as usual, and plain builds keep their folder.
    command.env("CARGO_BUILD_TARGET", target);
    // The linker runs in other directories, where a relative path would not find the plugin.
    command.env("STENCILGUARD_PLUGIN", plugin);
    Err(hand_over(command))
}

/// What is given to each use of `option`.
fn values<'a>(words: &'a [impl AsRef<str>], option: &'a str) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(move |(index, word)| {
        match word.as_ref().strip_prefix(option)? {
            "" => words.get(index + 1).map(AsRef::as_ref),
            rest => rest.strip_prefix('='),
        }
    })
}

fn target(config: &Config, words: &[impl AsRef<str>]) -> Result<String, Failure> {
    let named = values(words, "--target");
    match &config.build_target_for_config(named).map_err(Failure::bad_input)?[..] {
        [target] => Ok(target.triple().into()),
        all => {
            Err(Failure::bad_input(format!("{} targets are set; build one at a time", all.len())))
        }
    }
}

/// Cargo does not link these, so it leaves them as bitcode that the pass has not seen.
fn warn_of_static_libraries(words: &[impl AsRef<str>]) {
    let mut command = Command::new("cargo");
    command.args(["metadata", "--no-deps", "--format-version=1"]);
    command.args(values(words, "--manifest-path").map(|path| format!("--manifest-path={path}")));
    // Whatever is wrong with the manifest, the build itself will say.
    let answer = command.output().map(|answer| answer.stdout).unwrap_or_default();
    let metadata: Value = serde_json::from_slice(&answer).unwrap_or_default();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    for target in list(&metadata["packages"]).iter().flat_map(|package| list(&package["targets"])) {
        if list(&target["crate_types"]).contains(&"staticlib".into()) {
            eprintln!(
                "stencilguard: warning: the static library {} is not protected until \
                 `stencilguard cc` links it",
                target["name"]
            );
        }
    }
}
