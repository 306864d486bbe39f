//! Finds the numbers on a line of a text file.

use crate::expression::Span;

const QUOTES: [char; 2] = ['"', '\''];
/// What R, pandas, databases and people write for a missing value.
const MISSING_VALUE_MARKERS: [&str; 9] =
    ["NA", "<NA>", "N/A", "null", "None", "missing", "-", "--", "?"];

/// What a comma outside quotes means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comma {
    Separator,
    Decimal,
}

impl Comma {
    /// What the commas on `line` mean, if it has any. A lone `1,5` is two values only where the
    /// grid's rows are `pairs`. A wrong choice changes the number of values, and so is noticed.
    pub fn on(line: &str, pairs: impl FnOnce() -> bool) -> Option<Self> {
        if !line.contains(',') {
            return None;
        }
        let decimal = |word: &str| match word.split_once(',') {
            Some((_, fraction)) => {
                fraction.starts_with(|c: char| c.is_ascii_digit()) && !fraction.contains(',')
            }
            None => true,
        };
        let words = || line.split_ascii_whitespace();
        let spaced = !line.contains(['.', '"'])
            && words().all(decimal)
            && !(pairs() && words().count() == 1);
        Some(if line.contains(';') || spaced { Self::Decimal } else { Self::Separator })
    }
}

/// The spans of the words of `line`, without their quotes. Empty cells are passed over: an empty
/// column does no harm, and a missing value leaves its row short.
pub(super) fn words(line: &str, comma: Option<Comma>) -> impl Iterator<Item = Span> {
    let is_gap = move |byte: u8| {
        byte.is_ascii_whitespace()
            || byte == b';'
            || (byte == b',' && comma != Some(Comma::Decimal))
    };
    let mut at = 0;
    let all = std::iter::from_fn(move || {
        at += line[at..].bytes().take_while(|&byte| is_gap(byte)).count();
        let (start, rest) = (at, &line[at..]);
        let first = rest.chars().next()?;
        if QUOTES.contains(&first)
            && let Some(length) = rest[1..].find(first)
        {
            at += length + 2;
            return Some(start + 1..at - 1);
        }
        at += rest.bytes().position(is_gap).unwrap_or(rest.len());
        Some(start..at)
    });
    all.filter(|word| !word.is_empty())
}

/// How often a word repeats which value: Fortran writes three of 1.5 as `3*1.5`.
pub(super) fn repeated(word: &str) -> Option<(usize, f64)> {
    if let Ok(value) = word.parse() {
        return Some((1, value));
    }
    match word.split_once('*') {
        Some((count, value)) => {
            Some((count.parse().ok().filter(|&count| count > 0)?, number(value)?))
        }
        None => Some((1, number(word)?)),
    }
}

fn number(word: &str) -> Option<f64> {
    let word = word.trim();
    let mut plain = if word.is_ascii() { Vec::from(word) } else { word.replace('−', "-").into() };
    for byte in &mut plain {
        *byte = match *byte {
            b'd' | b'D' | b'q' | b'Q' => b'e',
            b',' => b'.',
            other => other,
        };
    }
    let plain = str::from_utf8(&plain).ok()?;
    plain.parse().ok().or_else(|| {
        // Fortran drops the letter to make room for an exponent of three digits.
        let (mantissa, exponent) = plain.split_at(plain.rfind(['+', '-'])?);
        (mantissa.contains('.') && exponent.len() == 4)
            .then(|| format!("{mantissa}e{exponent}").parse().ok())?
    })
}

/// Whether the comma in a word such as `1,234` could as well group thousands.
pub(super) fn may_group_thousands(word: &str) -> bool {
    word.trim().trim_start_matches(['+', '-', '−']).split_once(',').is_some_and(|(whole, rest)| {
        let three_digits = rest.len() == 3 && rest.bytes().all(|byte| byte.is_ascii_digit());
        three_digits && (1..=3).contains(&whole.len()) && !whole.starts_with('0')
    })
}

/// Whether a `word` that is not a number belongs in a data row rather than a header: a missing
/// value, a spreadsheet's error such as `#N/A`, or a decorated number such as `1m` or `(1`.
/// A date or a time is none.
pub(super) fn looks_like_data(word: &str) -> bool {
    if word.trim_start_matches('-').matches(['-', '/', ':']).count() >= 2 {
        return false;
    }
    word.starts_with('#')
        || MISSING_VALUE_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(word.trim()))
        || word.chars().find(|c| c.is_alphanumeric()).is_some_and(|c| c.is_ascii_digit())
}

/// Whether a `row` that was read with the given meaning of `comma` is plausible with the other one.
///
/// `1,05` and `-0,5` are plausible only as decimals, since no program writes integers so.
pub(super) fn is_ambiguous_pair(row: &str, comma: Comma) -> bool {
    let Some((left, right)) = row.trim().split_once(',') else { return false };
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let starts_with_integer = is_digits(left.trim_start_matches(['+', '-', '−']));
    starts_with_integer
        && match comma {
            Comma::Decimal => {
                left != "-0" && is_digits(right) && (right == "0" || !right.starts_with('0'))
            }
            Comma::Separator => {
                !right.starts_with(' ') && number(&format!("{left}.{right}")).is_some()
            }
        }
}
