//! Keeps a fuzzed problem small, and away from every file outside its folder.

use std::path::Path;

use stencils::{Overrides, Problem};
use toml::de::{DeTable, DeValue};

use crate::accepted;

/// The problem in `text`, unless it is refused or could name a file outside `folder`.
pub fn read(text: &str, folder: &Path) -> Option<Problem> {
    let document = DeTable::parse(text).map(|table| DeValue::Table(table.into_inner())).ok();
    let text = match &document {
        Some(document) if leaves_folder(document) => return None,
        Some(_) => text.into(),
        // The reader might mend what is not TOML here, so it gets no way to spell a path.
        None => text.replace(['/', '\\'], "*").replace("..", "."),
    };
    // An override refuses fields from files, so there is none where the problem is tiny already.
    let is_tiny = |key| {
        document.as_ref().and_then(|top| top.get(key)).is_some_and(|value| is_tiny(value.get_ref()))
    };
    let overrides = Overrides {
        size: (!is_tiny("shape")).then_some(5),
        steps: (!is_tiny("steps")).then_some(3),
    };
    accepted(Problem::from_toml(&text, &folder.join("problem.toml"), overrides))
}

fn leaves_folder(value: &DeValue<'_>) -> bool {
    let is_path = |name: &str| name.contains(['/', '\\']) || name.contains("..");
    match value {
        DeValue::Array(items) => items.iter().any(|item| leaves_folder(item.get_ref())),
        DeValue::Table(table) => {
            table.get("file").and_then(|name| name.get_ref().as_str()).is_some_and(is_path)
                || table.values().any(|item| leaves_folder(item.get_ref()))
        }
        _ => false,
    }
}

/// Whether every number in it has one digit.
fn is_tiny(value: &DeValue<'_>) -> bool {
    match value {
        DeValue::Array(items) => items.iter().all(|item| is_tiny(item.get_ref())),
        other => other.as_integer().is_some_and(|whole| whole.as_str().len() == 1),
    }
}
