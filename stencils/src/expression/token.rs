//! Splits the text of an expression into numbers, names and symbols.

use super::{Refusal, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Number(f64),
    Name(&'a str),
    Symbol(char),
    End,
}

/// The tokens of `text`, of which the last is [`Token::End`].
pub(super) fn tokens(text: &str) -> Result<Vec<(Token<'_>, Span)>, Refusal> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let (token, length) = leading_token(first, rest);
        let span = start..start + length;
        match token {
            Some(token) => tokens.push((token, span)),
            None => return Err(unreadable(&rest[..length], &span)),
        }
        rest = rest[length..].trim_start();
    }
    let end = text.trim_end().len();
    tokens.push((Token::End, end..end));
    Ok(tokens)
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(starts_name) && text.chars().all(continues_name)
}

fn starts_name(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

fn continues_name(c: char) -> bool {
    starts_name(c) || c.is_ascii_digit()
}

fn leading_token(first: char, rest: &str) -> (Option<Token<'_>>, usize) {
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        let length = number_length(rest);
        let number = rest[..length].replace(['d', 'D'], "e").replace('−', "-").parse().ok();
        return (number.filter(|x: &f64| x.is_finite()).map(Token::Number), length);
    }
    if starts_name(first) {
        let length = rest.find(|c| !continues_name(c)).unwrap_or(rest.len());
        return (Some(Token::Name(&rest[..length])), length);
    }
    let symbol = match first {
        '*' if rest.starts_with("**") => return (Some(Token::Symbol('^')), 2),
        '−' | '–' => Some('-'),
        '×' | '·' => Some('*'),
        _ => "+-*/^()[],.".contains(first).then_some(first),
    };
    (symbol.map(Token::Symbol), first.len_utf8())
}

/// The length of the digits, with their exponent in C's or Fortran's spelling.
fn number_length(text: &str) -> usize {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let after_exponent = rest.strip_prefix(['e', 'E', 'd', 'D']).and_then(|exponent| {
        let digits = exponent.strip_prefix(['+', '-', '−']).unwrap_or(exponent);
        let after = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        (after.len() < digits.len()).then_some(after)
    });
    text.len() - after_exponent.unwrap_or(rest).len()
}

fn unreadable(text: &str, span: &Span) -> Refusal {
    if text.contains(|c: char| c.is_ascii_digit()) {
        let remedy = "write numbers as 2, 0.5 or 1.5e-3, below 1.8e308";
        return Refusal::new(span, format!("`{text}` is not a finite number"), remedy);
    }
    let remedy = match text {
        "=" => "write only the right-hand side",
        "<" | ">" | "?" => "there are no comparisons; build a mask from min, max and floor",
        _ => "the operators are + - * / ^",
    };
    Refusal::new(span, format!("`{}` cannot stand in an expression", text.escape_debug()), remedy)
}
