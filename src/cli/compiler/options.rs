//! The options that are the plugin's, among those that are the compiler's.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{self, PathBuf};

use super::response_file::expand_arguments;
use crate::failure::Failure;

const PREFIX: &str = "--failamp-";

/// Names the rustc that made the bitcode of a link. `stencilguard cargo` has rustc pass it to its linker.
pub const RUSTC_OPTION: &str = "--failamp-rustc=";

const HELP: &str = "Options, anywhere among the tool's own:
  --failamp-report[=FILE]  Count the accesses protected and skipped, on standard error or in FILE
  --failamp-only=NAMES     Protect only these functions; commas part names, and * is any text
  --failamp-skip=NAMES     Leave these functions out
  --failamp-form=FORM      streams (the default), or the published chain
  --failamp-barriers=off   Build the control of an experiment, which is not protected
  --failamp-rustc=PATH     The rustc that made a static library of this link [default: rustc]";

/// The environment variables through which the plugin gets its options.
const VARIABLES: [&str; 5] =
    ["FAILAMP_REPORT", "FAILAMP_ONLY", "FAILAMP_SKIP", "FAILAMP_FORM", "FAILAMP_BARRIERS"];

pub type Settings = BTreeMap<&'static str, OsString>;

#[derive(clap::Args)]
#[command(disable_help_flag = true, arg_required_else_help = true, after_help = HELP)]
pub struct Arguments {
    /// The tool's own arguments.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ARGS")]
    words: Vec<OsString>,
}

/// This process's arguments, with the subcommand `cc` inserted if rustc started it as its linker.
pub fn get_command_line() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    let is_rustc_option =
        |word: &OsString| word.as_encoded_bytes().starts_with(RUSTC_OPTION.as_bytes());
    // rustc starts with an option, a path or a response file, and a user with a subcommand.
    if let Some(first) = words.get(1)
        && first.to_string_lossy().contains(['-', '/', '.', '@'])
        && first != "--json"
        && expand_arguments(&words[1..]).iter().any(is_rustc_option)
    {
        words.insert(1, "cc".into());
    }
    words
}

/// A command line, separated into what is ours and what is the tool's.
pub struct Invocation {
    /// The plugin's settings, from the environment and then the options.
    pub settings: Settings,
    pub rustc: PathBuf,
    /// The tool's own arguments.
    pub words: Vec<OsString>,
}

impl Arguments {
    pub(super) fn expand_response_files(&self) -> Self {
        Self { words: expand_arguments(&self.words) }
    }

    pub(super) fn split(&self) -> Result<Invocation, Failure> {
        let inherited = |name| Some((name, std::env::var_os(name)?));
        let mut settings: Settings = VARIABLES.into_iter().filter_map(inherited).collect();
        let mut rustc = PathBuf::from("rustc");
        let mut words = Vec::new();
        for word in &self.words {
            let text = word.to_str().unwrap_or_default();
            if let Some(path) = text.strip_prefix(RUSTC_OPTION) {
                rustc = path.into();
            } else if let Some(option) = text.strip_prefix(PREFIX) {
                set(&mut settings, option)?;
            } else {
                words.push(word.clone());
            }
        }
        // Cargo runs the linker in other folders.
        if let Some(report) = settings.get_mut("FAILAMP_REPORT").filter(|report| *report != "-") {
            *report = path::absolute(&report).map_or(report.clone(), Into::into);
        }
        Ok(Invocation { settings, rustc, words })
    }
}

fn set(settings: &mut Settings, option: &str) -> Result<(), Failure> {
    let unknown = || Failure::bad_input(format!("`{PREFIX}{option}` is no option\n\n{HELP}"));
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let variable = format!("FAILAMP_{}", name.to_uppercase());
    let variable = VARIABLES.into_iter().find(|known| *known == variable).ok_or_else(unknown)?;
    match (name, value) {
        ("report", "") => drop(settings.insert(variable, "-".into())),
        (_, "") => return Err(unknown()),
        ("only" | "skip", _) => settings.entry(variable).or_default().push(format!(",{value}")),
        _ => drop(settings.insert(variable, value.into())),
    }
    Ok(())
}
