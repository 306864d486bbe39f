//! Derives the identity of a record in format 1, whose header had only the displayed settings.
//!
//! The strings in this file are those that version 0.1.0 wrote. They are stored data, and must not
//! follow a rename or a reworded message.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{Description, Identity};

type Settings = BTreeMap<String, String>;

/// Returns the identity that the experiment of a format 1 header has in the current format.
pub(super) fn derive_identity(description: &Description) -> Identity {
    let mut settings = description.settings.clone();
    settings.remove("version");
    let setup = parse_setup(&mut settings);
    let subject = &description.subject;
    let built_in = match setup {
        Some(_) => parse_stencil(subject, &settings).or_else(|| parse_lulesh(subject, &settings)),
        None => {
            parse_lulesh_ranks(subject, &settings).or_else(|| parse_program(subject, &settings))
        }
    };
    let identity = built_in.unwrap_or_else(|| {
        Description { subject: subject.clone(), settings, ..Description::default() }.get_identity()
    });
    setup.into_iter().flatten().fold(identity, |all, (key, value)| all.with_optional(key, value))
}

/// Removes the settings that every in-process experiment had, and returns their encoding.
fn parse_setup(settings: &mut Settings) -> Option<[(&'static str, Option<String>); 4]> {
    settings.get("shortcut")?;
    let faults = settings.get("faults")?;
    let (fault_count, within) = faults.split_once(" per trial")?;
    let setup = [
        ("model", Some(settings.get("model")?.clone())),
        ("targets", Some(settings.get("target")?.split(", ").sorted().join(","))),
        ("fault_count", Some(fault_count.into())),
        ("within", find_numbers(within).next().map(String::from)),
    ];
    settings.retain(|key, _| !["shortcut", "faults", "model", "target"].contains(&key.as_str()));
    Some(setup)
}

/// Parses a campaign on a problem or on a user's loop.
fn parse_stencil(subject: &str, settings: &Settings) -> Option<Identity> {
    let (identity, grid, steps) = match settings.get("problem") {
        Some(problem) => {
            let (grid, steps) = problem.strip_suffix(" steps")?.split_once(", ")?;
            (
                Identity::default().with("kind", "problem").with_unknown("problem_digest"),
                grid,
                steps,
            )
        }
        None => {
            let (steps, grid) = subject.strip_prefix("a loop of ")?.split_once(" steps on ")?;
            (Identity::default().with("kind", "loop"), grid, steps)
        }
    };
    let (shape, precision) = grid.split_once(" cells of ")?;
    let identity = identity
        .with("shape", find_numbers(shape).join(","))
        .with("precision", precision)
        .with("steps", steps)
        .with("state_digest", settings.get("digest")?)
        .with_optional("tripwire", settings.get("tripwire"));
    // Any other value is the sentence of the guarantee, whose size the header has as a number.
    if settings.get("guard")? == "off" {
        return Some(identity.with("guard", "off"));
    }
    let (lattices, schedule) = settings.get("probes")?.rsplit_once(" apart, ")?;
    let encode_lattice = |lattice: &str| {
        let kind = if lattice.starts_with("points") { "points" } else { "sums" };
        format!("{kind}:{}", find_numbers(lattice).join(","))
    };
    let [lookahead, window] = find_numbers(schedule).collect_array()?;
    Some(
        identity
            .with("guard", "data")
            .with("probes", lattices.split(" and ").map(encode_lattice).join(";"))
            .with("lookahead", lookahead)
            .with("window", window),
    )
}

fn parse_lulesh(subject: &str, settings: &Settings) -> Option<Identity> {
    let [size, max_cycles] = find_numbers(settings.get("size")?).collect_array()?;
    let identity = Identity::default()
        .with("kind", "lulesh")
        .with("size", size)
        .with("max_cycles", max_cycles)
        .with("guard", settings.get("guard")?);
    let unknown_keys = ["regions", "balance", "cost"].into_iter();
    (subject == "lulesh").then(|| unknown_keys.fold(identity, Identity::with_unknown))
}

fn parse_lulesh_ranks(subject: &str, settings: &Settings) -> Option<Identity> {
    let parameters = ["size", "max_cycles", "regions", "balance", "cost"].into_iter();
    let identity = parameters
        .zip(find_numbers(settings.get("problem")?))
        .fold(Identity::default(), |identity, (key, value)| identity.with(key, value));
    let mut layout = find_numbers(settings.get("layout")?);
    let rank_count = layout.next()?;
    let replica_count = layout.next()?;
    let identity = identity
        .with("kind", "lulesh_ranks")
        .with("guard", settings.get("guard")?)
        .with("rank_count", rank_count)
        .with("replica_count", replica_count)
        .with("replicated_ranks", layout.filter(|_| replica_count != "1").join(","))
        .with("victim", settings.get("victim")?.to_lowercase());
    (subject == "lulesh over ranks").then_some(identity)
}

fn parse_program(subject: &str, settings: &Settings) -> Option<Identity> {
    settings.get("code digest")?;
    let mut identity = Identity::default().with("kind", "program").with("command", subject);
    for (name, text) in settings {
        let value = match name.as_str() {
            "bits" | "memory limit" | "output limit" => find_numbers(text).join(","),
            "time limit" => parse_nanoseconds(text)?.to_string(),
            _ => text.clone(),
        };
        identity = identity.with(name.replace(' ', "_"), value);
    }
    Some(identity)
}

/// Parses the `Debug` text of a `Duration`, such as `1.5s` or `250ms`.
fn parse_nanoseconds(text: &str) -> Option<u128> {
    let units = [("ns", 0), ("µs", 3), ("ms", 6), ("s", 9)];
    let (number, decimals) = units
        .into_iter()
        .find_map(|(unit, decimals)| Some((text.strip_suffix(unit)?, decimals)))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    format!("{whole}{fraction:0<decimals$}").parse().ok()
}

fn find_numbers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_digit()).filter(|digits| !digits.is_empty())
}
