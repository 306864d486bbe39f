//! Errors that point into a text.

use super::Span;

/// What is wrong with a part of some text, and what to do about it.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub span: Span,
    pub message: String,
    pub remedy: String,
}

impl Refusal {
    pub fn new(span: &Span, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { span: span.clone(), message: message.into(), remedy: remedy.into() }
    }
}

/// Why an expression is not a stencil. It displays the text with a caret under the term.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}\n{excerpt}\nhelp: {remedy}")]
pub struct ExpressionError {
    message: String,
    excerpt: String,
    remedy: String,
}

impl ExpressionError {
    pub(super) fn new(text: &str, refusal: Refusal) -> Self {
        let Refusal { span, message, remedy } = refusal;
        Self { message: legible(&message), excerpt: excerpt(text, &span), remedy: legible(&remedy) }
    }
}

/// A sentence that quotes input, fit for a terminal: with no control characters, and without its
/// middle if it is long.
pub(crate) fn legible(sentence: &str) -> String {
    const KEPT: usize = 500;
    let hidden = KEPT..sentence.chars().count().saturating_sub(KEPT);
    let mut shown = String::new();
    for (place, c) in sentence.chars().enumerate() {
        match hidden.contains(&place) {
            true => shown.extend((place == KEPT).then_some('…')),
            false if c.is_control() => shown.extend(c.escape_debug()),
            false => shown.push(c),
        }
    }
    shown
}

/// The line of `text` on which `span` starts, cut short if it is long, above a line of carets.
pub(crate) fn excerpt(text: &str, span: &Span) -> String {
    const CONTEXT: usize = 100;
    let (before, after) = text.split_at_checked(span.start).unwrap_or((text, ""));
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = after.lines().next().unwrap_or_default();
    let hidden = before.chars().count().saturating_sub(CONTEXT);
    let shown = before.chars().skip(hidden).chain(after.chars().take(CONTEXT));
    // Tabs would shift the carets, and other control characters would upset the terminal.
    let line: String = shown.map(|c| if c.is_control() { ' ' } else { c }).collect();
    let indent = " ".repeat(before.chars().count() - hidden);
    let marked = after.char_indices().take(CONTEXT).take_while(|&(at, _)| at < span.len());
    format!("    {line}\n    {indent}{}", "^".repeat(marked.count().max(1)))
}

/// The remedy for an unknown `word`: the nearest of `known`, or all of them if none is near.
pub(crate) fn suggestion(word: &str, known: &[&str]) -> String {
    // A distance takes time as the product of the two lengths.
    const LONGEST: usize = 100;
    let word = word.to_lowercase();
    let short = known.iter().filter(|name| word.len().max(name.len()) <= LONGEST);
    let distances = short.map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    match distances.min_by_key(|&(distance, _)| distance) {
        Some((distance, name)) if 3 * distance <= word.len().max(name.len()) + 1 => {
            format!("did you mean `{name}`?")
        }
        _ => format!("use one of {}", known.join(", ")),
    }
}
