//! The trials as CSV.

use std::io::{self, Write};

use itertools::Itertools;

use crate::{Fault, Results, Trial};

type Column<T> = (&'static str, fn(&T) -> Option<String>);

const OF_TRIAL: [Column<Trial>; 7] = [
    ("outcome", |trial| Some(trial.outcome.name().into())),
    ("repaired", |trial| trial.repaired.map(|repaired| repaired.to_string())),
    ("error", |trial| trial.error.map(number)),
    ("error_is_bound", |trial| trial.error.map(|_| trial.error_is_bound.to_string())),
    ("latency", |trial| trial.latency.map(|steps| steps.to_string())),
    ("note", |trial| trial.note.clone()),
    ("faults", |trial| Some(trial.faults.len().to_string())),
];

const OF_FAULT: [Column<Fault>; 10] = [
    ("time", |fault| fault.time.map(|time| time.to_string())),
    ("step", |fault| fault.step.map(|step| step.to_string())),
    ("region", |fault| fault.region.clone()),
    // In brackets, since a spreadsheet would take 12:7 for a time of day.
    ("at", |fault| (!fault.at.is_empty()).then(|| format!("{:?}", fault.at))),
    ("bit", |fault| fault.bit.map(|bit| bit.to_string())),
    ("size", |fault| fault.size.map(number)),
    ("function", |fault| fault.function.clone()),
    ("line", |fault| fault.line.clone()),
    ("instruction", |fault| fault.instruction.clone()),
    ("register", |fault| fault.register.clone()),
];

impl Results {
    /// One row per trial. The values of several faults share a cell, with `;` between them.
    pub fn csv(&self) -> String {
        let mut text = Vec::new();
        self.write_csv(&mut text).expect("rows of one length");
        String::from_utf8(text).expect("cells of text")
    }

    fn write_csv(&self, to: impl Write) -> io::Result<()> {
        let mut table = csv::Writer::from_writer(to);
        let names = OF_TRIAL.iter().map(|column| column.0).chain(OF_FAULT.map(|column| column.0));
        table.write_record(["trial"].into_iter().chain(names))?;
        for (number, trial) in &self.trials {
            let own = OF_TRIAL.iter().map(|(_, cell)| cell(trial).map(as_text).unwrap_or_default());
            let of_faults = OF_FAULT.iter().map(|(_, cell)| {
                let cells: Vec<_> = trial.faults.iter().map(cell).collect();
                match cells.iter().all(Option::is_none) {
                    true => String::new(),
                    false => {
                        cells.into_iter().map(|cell| as_text(cell.unwrap_or_default())).join(";")
                    }
                }
            });
            table.write_record([number.to_string()].into_iter().chain(own).chain(of_faults))?;
        }
        table.flush()
    }
}

fn number(value: f64) -> String {
    if value == f64::MAX { "inf".into() } else { format!("{value:e}") }
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe stands before it.
fn as_text(cell: String) -> String {
    match cell.trim_start().starts_with(['=', '+', '-', '@']) {
        true => format!("'{cell}"),
        false => cell,
    }
}
