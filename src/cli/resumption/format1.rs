//! The identity of a `run` checkpoint in format 1, which is read but no longer written.
//!
//! Format 1 hashed the `Debug` text that the model types had in version 0.1.0. Every string in this
//! file is therefore stored data, and must not follow a rename.

use itertools::Itertools;
use recovery::checkpoint::Identity;
use stencils::{Boundary, Emitter, Field, Input, Problem, Receiver, Tap};

/// `fingerprints` holds one for each array of the state, then one for each coefficient array.
pub fn encode_identity(problem: &Problem, guard: &str, fingerprints: &[[u8; 8]]) -> Identity {
    let stencil = problem.stencil();
    let mut identity = Identity::default()
        .with("command", "run")
        .with("shape", problem.shape().to_vec().iter().join(" × "))
        .with("precision", format_args!("f{}", 8 * problem.precision().bytes()))
        .with("guard", guard);
    for field in &stencil.fields {
        let name = &field.name;
        let sources = format_list(&field.emitters, format_source);
        identity = identity
            .with_digest(format!("the update of `{name}`"), format_update(field))
            .with_digest(format!("the boundary of `{name}`"), format_boundaries(field))
            .with_digest(format!("the sources of `{name}`"), sources);
    }
    for receiver in problem.receivers() {
        let key = format!("the receiver `{}`", receiver.name);
        identity = identity.with_digest(key, format_receiver(receiver));
    }
    let coefficient_names = stencil.data.iter().map(|array| array.name.clone());
    let names = stencil.state_names().into_iter().chain(coefficient_names);
    for (name, fingerprint) in names.zip(fingerprints) {
        identity = identity.with_digest(format!("the values of `{name}`"), fingerprint);
    }
    identity
}

fn format_update(field: &Field) -> String {
    let terms = format_list(&field.terms, |term| {
        let taps = format_list(&term.taps, format_tap);
        format!("Term {{ coefficient: {:?}, taps: {taps} }}", term.coefficient)
    });
    format!("({terms}, {:?})", field.reach)
}

fn format_tap(tap: &Tap) -> String {
    let input = match tap.input {
        Input::Current(field) => format!("Current({field})"),
        Input::Previous(field) => format!("Previous({field})"),
        Input::Next(field) => format!("Next({field})"),
        Input::Data(array) => format!("Data({array})"),
        Input::One => "One".into(),
    };
    format!(
        "Tap {{ input: {input}, offset: {:?}, weight: {:?}, magnitude: {:?}, series: {:?} }}",
        tap.offset, tap.weight, tap.magnitude, tap.series
    )
}

fn format_boundaries(field: &Field) -> String {
    let get_name = |boundary| match boundary {
        Boundary::Zero => "Zero",
        Boundary::Mirror => "Mirror",
        Boundary::Odd => "Odd",
        Boundary::Periodic => "Periodic",
        Boundary::Fixed => "Fixed",
    };
    format_list(&field.boundaries, |axis| {
        format!("Walls([{}])", axis.sides().map(get_name).join(", "))
    })
}

fn format_source(source: &Emitter) -> String {
    format!(
        "Emitter {{ cell: {:?}, weight: {:?}, series: {} }}",
        source.cell, source.weight, source.series
    )
}

fn format_receiver(receiver: &Receiver) -> String {
    let points = format_list(&receiver.points, |point| {
        let corners =
            format_list(point.corners(), |(cell, weight)| format!("({cell:?}, {weight:?})"));
        format!("Point({corners})")
    });
    format!("Receiver {{ name: {:?}, field: {}, points: {points} }}", receiver.name, receiver.field)
}

fn format_list<T>(items: &[T], format_item: impl Fn(&T) -> String) -> String {
    format!("[{}]", items.iter().map(format_item).join(", "))
}
