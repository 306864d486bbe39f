//! Says which accesses are protected, and why the others are not.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

const FORMAT: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    FixedPlace,
    BlockCopy,
    AddressSpace,
    Assembly,
    Unknown,
    LeftOut,
    NotOptimised,
    NoBarriers,
}

impl Reason {
    fn name(self) -> &'static str {
        match self {
            Self::FixedPlace => "fixed place",
            Self::BlockCopy => "block copy",
            Self::AddressSpace => "address space",
            Self::Assembly => "assembly",
            Self::Unknown => "unknown operation",
            Self::LeftOut => "left out",
            Self::NotOptimised => "not optimised",
            Self::NoBarriers => "no barriers",
        }
    }
}

/// The accesses of one function.
pub struct Tally {
    pub function: String,
    pub protected: usize,
    skipped: BTreeMap<&'static str, usize>,
}

impl Tally {
    pub fn new(function: String) -> Self {
        Self { function, protected: 0, skipped: BTreeMap::new() }
    }

    pub fn skip(&mut self, reason: Reason, count: usize) {
        if count > 0 {
            *self.skipped.entry(reason.name()).or_default() += count;
        }
    }

    fn has(&self, reason: Reason) -> bool {
        self.skipped.contains_key(reason.name())
    }

    fn line(&self, source: &str) -> String {
        let Self { function, protected, skipped } = self;
        let reasons = skipped.iter().map(|(reason, count)| format!(", {count} skipped ({reason})"));
        format!("{source}: {function}: {protected} protected{}\n", reasons.collect::<String>())
    }

    fn record(&self, source: &str) -> String {
        let Self { function, protected, skipped } = self;
        let record = json!({
            "format": FORMAT,
            "source": source,
            "function": function,
            "protected": protected,
            "skipped": skipped,
        });
        format!("{record}\n")
    }
}

/// Writes once, so that compilers that run side by side do not mix their lines.
pub fn write(to: &Path, source: &str, tallies: &[Tally]) -> io::Result<()> {
    let tallies = tallies.iter().filter(|tally| tally.protected > 0 || !tally.skipped.is_empty());
    if to == Path::new("-") {
        let lines: String = tallies.map(|tally| tally.line(source)).collect();
        return io::stderr().write_all(lines.as_bytes());
    }
    let records: String = tallies.map(|tally| tally.record(source)).collect();
    File::options().create(true).append(true).open(to)?.write_all(records.as_bytes())
}

/// What a user must know about a module, report or not.
pub fn warning(tallies: &[Tally]) -> Option<&'static str> {
    let any = |reason| tallies.iter().any(|tally| tally.has(reason));
    if any(Reason::NotOptimised) {
        Some("unoptimised code is not protected; build with -O1 or higher")
    } else if any(Reason::NoBarriers) {
        Some("nothing is protected without barriers")
    } else if any(Reason::LeftOut) && tallies.iter().all(|tally| tally.protected == 0) {
        Some("nothing is protected in the functions that were chosen by name")
    } else {
        None
    }
}
