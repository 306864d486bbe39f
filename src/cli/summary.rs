//! What a command tells: lines for a person as they come, or one JSON object at the end.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write, stderr, stdout};
use std::process::ExitCode;
use std::sync::OnceLock;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Map, Value};

use crate::failure::Failure;

pub struct Summary {
    /// `None` unless JSON was asked for.
    object: Option<Map<String, Value>>,
    is_mute: bool,
    /// The first error in writing to standard output.
    write_error: OnceLock<io::Error>,
}

impl Summary {
    pub fn new(json: bool) -> Self {
        Self { object: json.then(Map::new), is_mute: false, write_error: OnceLock::new() }
    }

    /// Prints nothing from now on, since another process does.
    pub fn mute(&mut self) {
        self.is_mute = true;
    }

    /// One labelled line for a person.
    pub fn line(&self, label: &str, text: impl Display) {
        self.text(format_args!("{label:<11}{text}"));
    }

    pub fn text(&self, text: impl Display) {
        if self.object.is_none() && !self.is_mute {
            self.record_write(writeln!(stdout(), "{text}"));
        }
    }

    /// One key for a program.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        if let Some(object) = &mut self.object {
            object.insert(key.into(), value.into());
        }
    }

    /// Tells of a failure on standard error, and finishes.
    pub fn conclude(self, outcome: Result<(), Failure>) -> ExitCode {
        if let Err(failure) = &outcome {
            print_diagnostic(format_args!("error: {}", failure.message));
        }
        self.finish(&outcome)
    }

    /// Prints the JSON object, if one was asked for, and returns the exit code. A command that
    /// succeeded exits with 1 if its standard output is incomplete.
    pub fn finish(mut self, outcome: &Result<(), Failure>) -> ExitCode {
        if let Err(failure) = outcome {
            self.set("error", failure.message.as_str());
        }
        if let Some(object) = self.object.take().filter(|_| !self.is_mute) {
            self.record_write(writeln!(stdout(), "{}", Value::Object(object)));
        }
        self.record_write(flush_stdout());
        let write_error = self.write_error.get().inspect(|cause| {
            print_diagnostic(format_args!("error: cannot write to standard output: {cause}"));
        });
        match outcome {
            Err(failure) => failure.code.into(),
            Ok(()) if write_error.is_some() => ExitCode::FAILURE,
            Ok(()) => ExitCode::SUCCESS,
        }
    }

    /// Keeps a write error for the end, so that the command still writes its files. A reader that
    /// has closed the pipe, as `head` does, is not an error.
    fn record_write(&self, result: io::Result<()>) {
        if let Err(error) = result
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            self.write_error.get_or_init(|| error);
        }
    }
}

fn flush_stdout() -> io::Result<()> {
    stdout().flush()?;
    #[cfg(unix)]
    sync_if_regular_file(&std::os::fd::AsFd::as_fd(&stdout()).try_clone_to_owned()?.into())?;
    Ok(())
}

/// Waits until `file` is on disk, since a network file system may report a write error only then.
pub fn sync_if_regular_file(file: &File) -> io::Result<()> {
    if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
}

/// Prints the help, the version or the usage error that `message` holds, and returns the exit code.
pub fn print_usage(message: &clap::Error) -> ExitCode {
    let result = message.print();
    if message.use_stderr() {
        return ExitCode::from(2);
    }
    let summary = Summary::new(false);
    summary.record_write(result);
    summary.finish(&Ok(()))
}

/// Prints a warning or an error to standard error. Unlike `eprintln!` it does not panic on a full
/// disk or a closed terminal, which would abort a run before it has saved its results.
pub fn print_diagnostic(text: impl Display) {
    let _ = writeln!(stderr(), "{text}");
}

/// A bar on a terminal's standard error, up to so many of `noun`. It leaves no trace.
pub fn progress_bar(total: u64, noun: &str) -> ProgressBar {
    let template = format!("{{wide_bar}} {noun} {{pos}} of {{len}}, {{eta}} left");
    let style = ProgressStyle::with_template(&template).expect("a valid template");
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// `1 window` or `3 windows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
