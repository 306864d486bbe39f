//! What the user asked for. The environment is the one channel that reaches every compiler and linker.

use std::env;
use std::path::PathBuf;

use regex::RegexSet;

use crate::llvm::Function;

#[derive(Clone, Copy)]
pub enum Form {
    Streams,
    Chain,
}

pub struct Settings {
    pub form: Form,
    /// False for the control experiment, which detects next to nothing.
    pub barriers: bool,
    /// `-` is standard error.
    pub report: Option<PathBuf>,
    only: RegexSet,
    skip: RegexSet,
}

impl Settings {
    pub fn from_environment() -> Result<Self, String> {
        Ok(Self {
            form: choice("FAILAMP_FORM", [("streams", Form::Streams), ("chain", Form::Chain)])?,
            barriers: choice("FAILAMP_BARRIERS", [("on", true), ("off", false)])?,
            report: env::var_os("FAILAMP_REPORT").filter(|path| !path.is_empty()).map(Into::into),
            only: names("FAILAMP_ONLY")?,
            skip: names("FAILAMP_SKIP")?,
        })
    }

    /// Whether either list has the function.
    pub fn names(&self, function: &str) -> bool {
        self.only.is_match(function) || self.skip.is_match(function)
    }

    pub fn includes(&self, function: &str) -> bool {
        (self.only.is_empty() || self.only.is_match(function)) && !self.skip.is_match(function)
    }
}

/// A function's name as in its source, but for Fortran's.
pub fn readable_name(function: Function) -> String {
    let symbol = function.value().name();
    if let Ok(rust) = rustc_demangle::try_demangle(&symbol) {
        return format!("{rust:#}");
    }
    // Without the prefix, a C function `f` would be taken for the type `float`.
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(&symbol).ok()).flatten();
    cpp.and_then(|name| name.demangle().ok()).unwrap_or(symbol)
}

fn variable(name: &str) -> String {
    env::var_os(name).unwrap_or_default().to_string_lossy().into()
}

/// The first option is the default.
fn choice<T: Copy>(name: &str, options: [(&str, T); 2]) -> Result<T, String> {
    let given = variable(name);
    let chosen = options.iter().find(|(word, _)| given.is_empty() || given == *word);
    let [(first, _), (second, _)] = options;
    Ok(chosen.ok_or(format!("{name} is `{given}`; choose {first} or {second}"))?.1)
}

fn names(name: &str) -> Result<RegexSet, String> {
    let given = variable(name);
    let names = given.split(',').map(str::trim).filter(|name| !name.is_empty());
    symbols::compile_patterns(names).map_err(|cause| format!("{name}: {cause}"))
}
