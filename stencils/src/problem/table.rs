//! TOML values as the types that a problem file needs, with errors that point at them.

use std::borrow::Cow;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::expression::{Refusal, Span, suggestion};

pub(super) type Value<'a> = Spanned<DeValue<'a>>;

/// A table with no unknown keys.
pub(super) struct Table<'a> {
    entries: &'a DeTable<'a>,
    span: Span,
}

impl<'a> Table<'a> {
    pub fn new(entries: &'a DeTable<'a>, span: Span, keys: &[&str]) -> Result<Self, Refusal> {
        match entries.keys().find(|key| !keys.contains(&key.get_ref().as_ref())) {
            Some(key) => {
                let name = key.get_ref();
                Err(Refusal::new(
                    &key.span(),
                    format!("unknown key `{name}`"),
                    suggestion(name, keys),
                ))
            }
            None => Ok(Self { entries, span }),
        }
    }

    /// The tables that stand under `[[title]]`.
    pub fn list(list: &'a Value<'a>, title: &str, keys: &[&str]) -> Result<Vec<Self>, Refusal> {
        let table = |item: &'a Value<'a>| match item.get_ref().as_table() {
            Some(entries) => Self::new(entries, item.span(), keys),
            None => Err(expected(
                item,
                "a table",
                &format!("[[{title}]] above the lines of each {title}"),
            )),
        };
        items(list).iter().map(table).collect()
    }

    pub fn get(&self, key: &str) -> Option<&'a Value<'a>> {
        self.entries.get(key)
    }

    pub fn require(&self, key: &str, example: &str) -> Result<&'a Value<'a>, Refusal> {
        let missing = || {
            Refusal::new(
                &self.span,
                format!("`{key}` is missing"),
                format!("add, for example, {example}"),
            )
        };
        self.get(key).ok_or_else(missing)
    }
}

pub(super) fn expected(value: &Value<'_>, what: &str, example: &str) -> Refusal {
    Refusal::new(
        &value.span(),
        format!("expected {what}"),
        format!("write, for example, {example}"),
    )
}

/// The items of an array, or a lone value as the only item.
pub(super) fn items<'a>(value: &'a Value<'a>) -> &'a [Value<'a>] {
    value.get_ref().as_array().map_or(std::slice::from_ref(value), |array| array)
}

pub(super) fn name<'a>(value: &'a Value<'a>) -> Result<&'a str, Refusal> {
    let name = value.get_ref().as_str().map(str::trim);
    name.ok_or_else(|| expected(value, "a name in quotes", "\"u\""))
}

/// The text of a string, or of a number as an expression would write it.
pub(super) fn formula<'a>(value: &'a Value<'a>) -> Result<Cow<'a, str>, Refusal> {
    let text = match value.get_ref() {
        DeValue::String(text) => Some(Cow::from(&**text)),
        DeValue::Integer(whole) => i128::from_str_radix(whole.as_str(), whole.radix())
            .ok()
            .map(|whole| whole.to_string().into()),
        DeValue::Float(number) if number.as_str().parse().is_ok_and(f64::is_finite) => {
            Some(number.as_str().into())
        }
        _ => None,
    };
    text.ok_or_else(|| {
        expected(value, "a finite number or an expression in quotes", "0.5 or \"1/3\"")
    })
}

/// A whole number from 1 to `most`, also when it is written as 1e3 or in quotes.
pub(super) fn count(value: &Value<'_>, most: u64) -> Result<u64, Refusal> {
    let number = formula(value).ok().and_then(|text| text.trim().parse::<f64>().ok());
    let whole = number.filter(|x| x.fract() == 0.0 && (1.0..=most as f64).contains(x));
    whole
        .map(|x| x as u64)
        .ok_or_else(|| expected(value, &format!("a whole number from 1 to {most}"), "100"))
}

/// The meaning of one of several words, in any letter case.
pub(super) fn keyword<K: Copy>(
    value: &Value<'_>,
    what: &str,
    choices: &[(&str, K)],
) -> Result<K, Refusal> {
    let word = value.get_ref().as_str().unwrap_or_default().trim();
    let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(word));
    found.map(|&(_, meaning)| meaning).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(choice, _)| format!("\"{choice}\"")).collect();
        Refusal::new(
            &value.span(),
            format!("unknown {what}"),
            format!("use one of {}", words.join(", ")),
        )
    })
}
