//! The stored encoding of a problem, by which checkpoints and campaign records identify it.
//!
//! Each part is a sequence of little-endian 64-bit words. A list starts with its length, a float is
//! its bit pattern, and a variant is the tag written here. Nothing depends on the name of a Rust
//! item, on a message, or on the rounding analysis. A change to these bytes is a new file format.

use stencils::{Boundary, Emitter, Field, Input, Problem, Receiver, Shape, Tap};

/// Returns the updates, boundaries, point sources and receivers of `problem`, as keys and bytes.
///
/// The values of arrays and of time series are not included.
pub fn encode_problem(problem: &Problem) -> Vec<(String, Vec<u8>)> {
    let mut parts = Vec::new();
    for field in &problem.stencil().fields {
        let name = &field.name;
        parts.extend([
            (format!("update.{name}"), encode_update(field)),
            (format!("boundary.{name}"), encode_boundaries(field)),
            (format!("sources.{name}"), encode_list(&field.emitters, encode_source)),
        ]);
    }
    for receiver in problem.receivers() {
        parts.push((format!("receiver.{}", receiver.name), encode_receiver(receiver)));
    }
    let to_bytes = |words: Vec<u64>| words.into_iter().flat_map(u64::to_le_bytes).collect();
    parts.into_iter().map(|(key, words)| (key, to_bytes(words))).collect()
}

/// Returns the lengths of the axes of `shape` with commas between them, as in `24,20`.
pub fn encode_shape(shape: Shape) -> String {
    join_with_commas(shape.to_vec())
}

pub(crate) fn join_with_commas(values: impl IntoIterator<Item = usize>) -> String {
    Vec::from_iter(values.into_iter().map(|value| value.to_string())).join(",")
}

fn encode_update(field: &Field) -> Vec<u64> {
    let mut words = encode_list(&field.terms, |term| {
        [vec![encode_optional_index(term.coefficient)], encode_list(&term.taps, encode_tap)]
            .concat()
    });
    // The reach decides which cells a fixed boundary holds, even where weights cancel.
    words.extend(field.reach.as_flattened().iter().map(|&distance| distance as u64));
    words
}

fn encode_tap(tap: &Tap) -> Vec<u64> {
    let (tag, index) = match tap.input {
        Input::Current(field) => (0, field),
        Input::Previous(field) => (1, field),
        Input::Next(field) => (2, field),
        Input::Data(array) => (3, array),
        Input::One => (4, 0),
    };
    let mut words = vec![tag, index as u64];
    words.extend(tap.offset.map(|distance| distance as u64));
    words.extend([tap.weight.to_bits(), encode_optional_index(tap.series)]);
    words
}

fn encode_boundaries(field: &Field) -> Vec<u64> {
    let get_tag = |boundary| match boundary {
        Boundary::Zero => 0,
        Boundary::Mirror => 1,
        Boundary::Odd => 2,
        Boundary::Periodic => 3,
        Boundary::Fixed => 4,
    };
    field.boundaries.iter().flat_map(|axis| axis.sides()).map(get_tag).collect()
}

fn encode_source(source: &Emitter) -> Vec<u64> {
    [encode_weighted_cell(&(source.cell, source.weight)), vec![source.series as u64]].concat()
}

fn encode_receiver(receiver: &Receiver) -> Vec<u64> {
    let points =
        encode_list(&receiver.points, |point| encode_list(point.corners(), encode_weighted_cell));
    [vec![receiver.field as u64], points].concat()
}

fn encode_weighted_cell((cell, weight): &([usize; 3], f64)) -> Vec<u64> {
    cell.iter().map(|&index| index as u64).chain([weight.to_bits()]).collect()
}

fn encode_optional_index(index: Option<usize>) -> u64 {
    index.map_or(0, |index| index as u64 + 1)
}

fn encode_list<T>(items: &[T], encode_item: impl Fn(&T) -> Vec<u64>) -> Vec<u64> {
    [items.len() as u64].into_iter().chain(items.iter().flat_map(encode_item)).collect()
}
