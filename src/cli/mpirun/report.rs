//! The summary of a replicated job.

use itertools::Itertools;
use launch::{Report, Separation};
use redundancy::Layout;
use serde_json::{Map, Value, json};

use crate::summary::count;

pub fn object(layout: &Layout, report: &Report) -> Map<String, Value> {
    let Value::Object(mut object) = json!(report) else { unreachable!("a struct") };
    object.insert("format".into(), 1.into());
    object.insert("ranks".into(), layout.ranks().into());
    object.insert("processes".into(), layout.processes().into());
    object
}

/// Empty for a job that never got under way, of which there is only the error to tell.
pub fn text(layout: &Layout, report: &Report) -> String {
    if !report.started {
        return String::new();
    }
    let mut lines = vec![("job", job(layout, report))];
    lines.extend(report.deaths.iter().map(|death| {
        ("died", format!("{} {} after {:.1} s", death.who, death.cause, death.seconds))
    }));
    if !report.uncompared_ranks.is_empty() {
        lines.push((
            "alone",
            format!("{} ended without being compared", ranks(&report.uncompared_ranks)),
        ));
    }
    lines
        .extend(report.outvoted.iter().map(|o| ("outvoted", format!("{}, on {}", o.who, o.about))));
    if !report.mismatched_ranks.is_empty() {
        lines.push((
            "mismatch",
            format!("in messages of {}, with no majority", ranks(&report.mismatched_ranks)),
        ));
    }
    for difference in &report.differences {
        lines.push(("differs", format!("{} of rank {}", difference.about, difference.rank)));
        lines.extend(
            difference
                .versions
                .iter()
                .map(|(replica, text)| ("", format!("replica {replica}: {text}"))),
        );
    }
    if let more @ 1.. = report.difference_count - report.differences.len() as u64 {
        lines.push(("differs", format!("in {} more", count(more, "place"))));
    }
    lines.extend(report.stale_files.iter().map(|file| {
        ("stale", format!("{} on {} was not written; use another host's", file.path, file.host))
    }));
    if let Some(folder) = &report.unwritten {
        lines.push(("kept", format!("{folder}, with the files that were not written out")));
    }
    if report.counts.messages > 0 {
        lines.push(("messages", messages(report)));
    }
    lines.iter().map(|(label, text)| format!("stencilguard: {label:<9}{text}\n")).collect()
}

fn job(layout: &Layout, report: &Report) -> String {
    let replicated = (0..layout.ranks()).filter(|&rank| layout.replicas(rank) > 1).count();
    let replicas = (layout.processes() - layout.ranks()) / replicated.max(1) + 1;
    let whom = match replicated {
        0 => "none replicated, so nothing was compared".into(),
        all if all == layout.ranks() => format!("each with {replicas} replicas"),
        some => format!("{some} of them with {replicas} replicas"),
    };
    let apart = match report.separation {
        Some(Separation::Hosts) => " on different hosts",
        Some(Separation::Cores) => " on different cores, but not all on different hosts",
        Some(Separation::None) => ", for which there were too few cores to keep them apart",
        None => "",
    };
    format!("{}, {whom}{apart}; {:.1} s", count(layout.ranks() as u64, "rank"), report.seconds)
}

fn messages(report: &Report) -> String {
    let counts = &report.counts;
    format!(
        "{} of {} bytes, as {} copies, {} digests and {} other packets; {:.2} s in the protocol",
        counts.messages,
        counts.message_bytes,
        counts.copies,
        counts.digests,
        counts.controls,
        counts.protocol_seconds
    )
}

fn ranks(list: &[usize]) -> String {
    format!("rank{} {}", if list.len() == 1 { "" } else { "s" }, list.iter().join(", "))
}
