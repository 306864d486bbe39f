//! Reads the `[terms]` of a problem file, and traces errors back into them.

use super::fields::Setting;
use super::source::Source;
use super::table::{Value, expected, formula};
use crate::expression::{
    Declared, NamedTerm, Parsed, Purpose, Refusal, Scope, Span, check_name, parse,
};

const MAX_TERMS: usize = 256;
/// Terms let a few lines stand for a long text. In all it may be as long as a problem file.
const MAX_BYTES: usize = super::MAX_BYTES as usize;

#[derive(Default)]
pub(super) struct Terms {
    named: Vec<NamedTerm>,
    /// The texts of all terms, a line each.
    pub text: String,
    /// Where each stands in the file.
    literals: Vec<Span>,
    /// The length of the terms and updates so far, written out.
    bytes: usize,
}

impl Terms {
    pub fn read(
        table: Option<&Value<'_>>,
        setting: &Setting<'_>,
        fields: &[Declared],
    ) -> Result<Self, Refusal> {
        let mut terms = Self::default();
        let Some(table) = table else { return Ok(terms) };
        let example = "[terms] above lines such as slope = \"u[1] - u\"";
        for (key, value) in
            table.get_ref().as_table().ok_or_else(|| expected(table, "a table", example))?
        {
            let name = key.get_ref();
            check_name(name, setting.is_taken(name, fields), &key.span())?;
            if terms.named.len() == MAX_TERMS {
                let message = format!("there are more than {MAX_TERMS} terms");
                return Err(Refusal::new(&key.span(), message, "write some of them out"));
            }
            // Parsed as if below every field, so that a term that nothing reads is checked too.
            let (text, scope) =
                (formula(value)?, setting.scope(fields, Purpose::Update(usize::MAX)));
            terms
                .parse(&text, scope)
                .map_err(|refusal| terms.relocate(setting.source, &value.span(), refusal))?;
            let start = terms.text.len();
            terms.text.extend([&text, "\n"]);
            terms.named.push(NamedTerm { name: name.to_string(), text: text.into(), start });
            terms.literals.push(value.span());
        }
        Ok(terms)
    }

    /// Parses a term or an update, which may read the terms so far.
    pub fn parse(&mut self, text: &str, scope: Scope<'_>) -> Result<Parsed, Refusal> {
        let parsed = parse(text, Scope { terms: &self.named, ..scope })?;
        self.bytes += parsed.bytes;
        if self.bytes > MAX_BYTES {
            let message = format!(
                "written out, the terms and updates have more than {MAX_BYTES} bytes in all"
            );
            let remedy = "name repeated parts as constants or fields";
            return Err(Refusal::new(&parsed.expr.span, message, remedy));
        }
        Ok(parsed)
    }

    /// Points a refusal at the term that it is about, or else at the expression at `literal`.
    pub fn relocate(&self, source: &Source, literal: &Span, refusal: Refusal) -> Refusal {
        let Span { start, end } = refusal.span;
        let mut terms = self.named.iter().zip(&self.literals);
        let inside = terms.find(|(term, _)| start <= term.start + term.text.len());
        let (first, literal) =
            inside.map_or((self.text.len(), literal), |(term, literal)| (term.start, literal));
        source.relocate(literal, Refusal { span: start - first..end - first, ..refusal })
    }
}
