//! Expressions: from text to a tree, and from the tree to a stencil or to the values of an array.

mod constructors;
mod error;
mod error_bound;
mod evaluate;
mod expand;
mod formula;
mod lower;
mod parse;
mod scope;
mod token;
mod tree;
mod weight;

pub use error::ExpressionError;
pub(crate) use error::{Refusal, excerpt, legible, suggestion};
pub use error_bound::Accuracy;
pub(crate) use evaluate::{Operand, Operands};
pub use formula::Formula;
pub(crate) use lower::{Lowering, is_finite_in};
pub(crate) use parse::{Parsed, parse};
pub(crate) use scope::{Constants, Declared, MAX_FIELDS, NamedTerm, Purpose, Scope, check_name};
pub(crate) use tree::{Expr, Node, Span};
