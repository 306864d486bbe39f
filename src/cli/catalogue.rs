//! `stencilguard catalogue`.

use serde_json::json;
use stencils::catalogue;

use crate::failure::Failure;
use crate::summary::Summary;

#[derive(clap::Args)]
pub struct Arguments {
    /// The problem whose file to print.
    name: Option<String>,
}

pub fn show(arguments: &Arguments, summary: &mut Summary) -> Result<(), Failure> {
    let Some(name) = &arguments.name else {
        catalogue::entries().for_each(|entry| {
            summary.text(format_args!("{:<15}{}", entry.name, entry.description))
        });
        let entries = catalogue::entries()
            .map(|entry| json!({"name": entry.name, "description": entry.description}));
        summary.set("problems", entries.collect::<Vec<_>>());
        return Ok(());
    };
    let entry = catalogue::find(name).ok_or_else(|| {
        let names: Vec<_> = catalogue::entries().map(|entry| entry.name).collect();
        Failure::bad_input(format!(
            "the catalogue has no `{name}`\nhelp: it has {}",
            names.join(", ")
        ))
    })?;
    summary.text(entry.text.trim_end());
    summary.set("text", entry.text);
    Ok(())
}
