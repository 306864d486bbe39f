//! What the names in an expression mean.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use super::token::is_name;
use super::tree::Function;
use super::{Node, Refusal, Span, suggestion};
use crate::{Input, Offset, Shape};

/// The most fields in a problem or a stencil.
pub(crate) const MAX_FIELDS: usize = 64;

const INDICES: [&str; 3] = ["i", "j", "k"];
const LENGTHS: [&str; 3] = ["ni", "nj", "nk"];

/// The remedy for an update that is not an affine stencil.
pub(super) const REPLICAS: &str = "the guard needs an update that is affine in the fields, with \
    coefficients constant in time; protect any other scheme by running it as replicas";

/// The numbers that expressions may name.
pub(crate) type Constants = BTreeMap<String, f64>;

/// A field that expressions may name.
#[derive(Clone, Debug)]
pub(crate) struct Declared {
    pub name: String,
    /// Its place among the updated fields, if it is one.
    pub updated: Option<usize>,
}

/// A named part of an update, which is parsed again wherever it is read.
#[derive(Clone, Debug)]
pub(crate) struct NamedTerm {
    pub name: String,
    pub text: String,
    /// Where the text starts. Spans count through the texts of all terms, and then the update's.
    pub start: usize,
}

/// What an expression is for, which decides what it may read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    Constant,
    /// Starting values, which may read the first `known` fields.
    Start {
        known: usize,
    },
    /// The update of this updated field.
    Update(usize),
    /// A function of the step number.
    Series,
}

/// The time level that a prefix asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Level {
    Current,
    Previous,
    Next,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope<'a> {
    /// Without a shape, the caller supplies the arrays, and any unknown name is one of them.
    pub shape: Option<Shape>,
    pub constants: &'a Constants,
    pub fields: &'a [Declared],
    pub terms: &'a [NamedTerm],
    pub purpose: Purpose,
}

impl Scope<'_> {
    pub(super) fn resolve(
        &self,
        name: &str,
        level: Level,
        offset: Option<Offset>,
        span: &Span,
    ) -> Result<Node, Refusal> {
        let at = offset.unwrap_or_default();
        let node = match self.fields.iter().position(|field| field.name == name) {
            Some(field) => self.field(field, level, at, span)?,
            None => self.other(name, at, span)?,
        };
        if level != Level::Current && !matches!(node, Node::State(..)) {
            let message = format!("`{name}` has no other time level here");
            let remedy = "only an update can use `prev.` and `next.`, and only on updated fields";
            return Err(Refusal::new(span, message, remedy));
        }
        if offset.is_some() && !matches!(node, Node::State(..) | Node::Array(..)) {
            return Err(Refusal::new(
                span,
                format!("`{name}` is not a field"),
                "remove the offsets",
            ));
        }
        Ok(node)
    }

    fn field(&self, index: usize, level: Level, at: Offset, span: &Span) -> Result<Node, Refusal> {
        let Declared { name, updated } = &self.fields[index];
        let refuse = |message: String, remedy: &str| Err(Refusal::new(span, message, remedy));
        match (self.purpose, *updated) {
            (Purpose::Start { known }, _) if index >= known => refuse(
                format!("`{name}` has no values yet"),
                "`initial` can read only fields that stand earlier in the file",
            ),
            (Purpose::Update(own), Some(field)) => match level {
                Level::Current => Ok(Node::State(Input::Current(field), at)),
                Level::Previous => Ok(Node::State(Input::Previous(field), at)),
                Level::Next if field < own => Ok(Node::State(Input::Next(field), at)),
                Level::Next if field == own => refuse(
                    format!("`next.{name}` in the update of `{name}` is an in-place sweep"),
                    "read the old values, as Jacobi does, or protect the sweep by running it as replicas",
                ),
                Level::Next => refuse(
                    format!("`{name}` is not yet updated when `next.{name}` is read"),
                    "move that field above this one, or drop `next.`",
                ),
            },
            _ => Ok(Node::Array(name.clone(), at)),
        }
    }

    fn other(&self, name: &str, at: Offset, span: &Span) -> Result<Node, Refusal> {
        let refuse = |message: String, remedy: &str| Err(Refusal::new(span, message, remedy));
        if let Some(&value) = self.constants.get(name) {
            return Ok(Node::Number(value));
        }
        match name {
            "pi" => return Ok(Node::Number(PI)),
            "n" if matches!(self.purpose, Purpose::Update(_) | Purpose::Series) => {
                return Ok(Node::Step);
            }
            "n" => {
                let message = "`n` is the step number, which only an update can read";
                return refuse(message.into(), "the lengths of the axes are ni, nj and nk");
            }
            _ if Function::NAMES.contains(&name) => {
                return refuse(format!("`{name}` is a function"), &format!("write {name}(…)"));
            }
            _ => {}
        }
        let Some(shape) = self.shape else { return Ok(Node::Array(name.into(), at)) };
        match (0..3).find(|&axis| name == INDICES[axis] || name == LENGTHS[axis]) {
            None => Err(self.unknown(name, shape, span)),
            Some(axis) if axis >= shape.axes() => refuse(
                format!("`{name}` belongs to axis {}, but the shape is {shape}", axis + 1),
                &format!("the indices here are {}", INDICES[..shape.axes()].join(", ")),
            ),
            Some(axis) if name == LENGTHS[axis] => Ok(Node::Number(shape.to_vec()[axis] as f64)),
            Some(_) if self.purpose == Purpose::Constant => refuse(
                format!("a constant cannot depend on the index `{name}`"),
                "make it a [[field]] with an `initial` and no `update`",
            ),
            Some(_) if self.purpose == Purpose::Series => refuse(
                format!("a series cannot depend on the index `{name}`"),
                "put what varies from cell to cell into `scale`",
            ),
            Some(axis) => Ok(Node::Index(Shape::positions(shape.axes())[axis])),
        }
    }

    fn unknown(&self, name: &str, shape: Shape, span: &Span) -> Refusal {
        let fields = self.fields.iter().map(|field| field.name.as_str());
        let mut known: Vec<_> = fields.chain(self.constants.keys().map(String::as_str)).collect();
        known.extend(self.terms.iter().map(|term| term.name.as_str()));
        known.extend([&INDICES[..shape.axes()], &LENGTHS[..shape.axes()], &["pi"]].concat());
        let rule = match self.purpose {
            Purpose::Constant => "; a constant can read only the constants above it",
            _ => "",
        };
        Refusal::new(span, format!("unknown name `{name}`{rule}"), suggestion(name, &known))
    }
}

/// Refuses a new name that cannot be written in an expression, hides a built-in one, or is `taken`.
pub(crate) fn check_name(name: &str, taken: bool, span: &Span) -> Result<(), Refusal> {
    let built_in =
        [&INDICES[..], &LENGTHS, &["n", "pi", "prev", "next"], &Function::NAMES].concat();
    let (fault, remedy) = if !is_name(name) {
        ("is not a name", "use letters, digits and _, and do not start with a digit".into())
    } else if built_in.contains(&name) {
        ("hides a built-in name", format!("choose another, such as `{name}0`"))
    } else if taken {
        (
            "is defined twice",
            "give each field, constant, term and receiver a name of its own".into(),
        )
    } else {
        return Ok(());
    };
    Err(Refusal::new(span, format!("`{name}` {fault}"), remedy))
}
