//! The parsed form of an expression, with its names resolved.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::ops::Range;

use itertools::Itertools;

use crate::{Input, Offset};

/// A range of bytes in a text.
pub(crate) type Span = Range<usize>;

/// A node, with its place in the text and what it varies with. Equality is structural.
#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub node: Node,
    pub span: Span,
    pub varies: Varies,
    /// If its text is in a named term, the offsets at which that was read.
    pub shift: Option<Vec<isize>>,
}

/// Sums and products are flat, so that a tree is only as deep as its text is nested.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Number(f64),
    /// The cell's plane, row or column.
    Index(usize),
    /// The step number.
    Step,
    /// A read of a field that stays the same while the expression is in use.
    Array(String, Offset),
    /// A read of an updated field.
    State(Input, Offset),
    /// Terms, each with whether it is subtracted. Negation is a sum of one term.
    Sum(Vec<(bool, Expr)>),
    /// Factors, each with whether it divides.
    Product(Vec<(bool, Expr)>),
    Power(Box<[Expr; 2]>),
    Call(Function, Box<Expr>),
    /// The largest or the smallest of several values.
    Extreme {
        largest: bool,
        of: Vec<Expr>,
    },
}

/// What the value of an expression depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Varies {
    pub state: bool,
    pub cell: bool,
    pub time: bool,
}

impl Expr {
    pub fn new(node: Node, span: Span) -> Self {
        let mut varies = Varies {
            state: matches!(node, Node::State(..)),
            cell: matches!(node, Node::Index(_) | Node::Array(..)),
            time: matches!(node, Node::Step),
        };
        for operand in node.operands() {
            varies.state |= operand.varies.state;
            varies.cell |= operand.varies.cell;
            varies.time |= operand.varies.time;
        }
        Self { node, span, varies, shift: None }
    }

    pub fn zero() -> Self {
        Self::new(Node::Number(0.0), 0..0)
    }

    pub fn is_constant(&self) -> bool {
        self.varies == Varies::default()
    }

    /// Whether the expression reads the array `name`.
    pub fn reads(&self, name: &str) -> bool {
        self.arrays().contains(&name)
    }

    /// The names of the arrays that the expression reads, with repeats.
    pub fn arrays(&self) -> Vec<&str> {
        match &self.node {
            Node::Array(name, _) => vec![name],
            node => node.operands().into_iter().flat_map(Self::arrays).collect(),
        }
    }

    /// The farthest that the expression reads an array along `axis`.
    pub fn radius(&self, axis: usize) -> usize {
        match &self.node {
            Node::Array(_, offset) => offset[axis].unsigned_abs(),
            node => node.operands().into_iter().map(|part| part.radius(axis)).fold(0, usize::max),
        }
    }

    /// The number of nodes, plus the bytes of the names in them: what a copy costs.
    pub fn size(&self) -> usize {
        match &self.node {
            Node::Array(name, _) => 1 + name.len(),
            node => 1 + node.operands().into_iter().map(Self::size).sum::<usize>(),
        }
    }

    /// The expression as a factor in the name of an array, given the `text` that it came from.
    pub fn name(&self, text: &str) -> String {
        let words = text[self.span.clone()].split_whitespace().join(" ");
        let is_bare_sum =
            matches!(&self.node, Node::Sum(terms) if terms[0].1.span.start == self.span.start);
        match (self.plain_array(), &self.shift) {
            (Some(array), _) => array.into(),
            (_, Some(shift)) if self.varies.cell && shift.iter().any(|&along| along != 0) => {
                format!("({words})[{}]", shift.iter().join(","))
            }
            (_, Some(_)) if is_bare_sum => format!("({words})"),
            _ => words,
        }
    }

    /// The name of the array, if the expression is nothing but a read of one at offset zero.
    pub fn plain_array(&self) -> Option<&str> {
        match &self.node {
            Node::Array(name, [0, 0, 0]) => Some(name),
            _ => None,
        }
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.node == other.node
    }
}

/// No number in a tree is a NaN.
impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        discriminant(&self.node).hash(state);
        match &self.node {
            // Adding zero turns −0 into the 0 that it equals.
            Node::Number(value) => (value + 0.0).to_bits().hash(state),
            Node::Index(axis) => axis.hash(state),
            Node::Step => {}
            Node::Array(name, offset) => (name, offset).hash(state),
            Node::State(input, offset) => (input, offset).hash(state),
            Node::Sum(parts) | Node::Product(parts) => parts.hash(state),
            Node::Power(pair) => pair.hash(state),
            Node::Call(function, argument) => (function, argument).hash(state),
            Node::Extreme { largest, of } => (largest, of).hash(state),
        }
    }
}

impl Node {
    /// A read or an index, as seen from the cell at `shift`.
    pub fn shifted(self, shift: Offset, span: &Span) -> Self {
        let moved = |at: Offset| [0, 1, 2].map(|axis| at[axis] + shift[axis]);
        match self {
            Self::Array(name, at) => Self::Array(name, moved(at)),
            Self::State(input, at) => Self::State(input, moved(at)),
            Self::Index(axis) if shift[axis] != 0 => {
                let terms = [self, Self::Number(shift[axis] as f64)];
                Self::Sum(terms.map(|node| (false, Expr::new(node, span.clone()))).into())
            }
            _ => self,
        }
    }

    pub fn operands(&self) -> Vec<&Expr> {
        match self {
            Self::Sum(parts) | Self::Product(parts) => parts.iter().map(|(_, part)| part).collect(),
            Self::Power(pair) => pair.iter().collect(),
            Self::Call(_, argument) => vec![argument],
            Self::Extreme { of, .. } => of.iter().collect(),
            _ => Vec::new(),
        }
    }
}

/// A built-in function of one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Sin,
    Cos,
    Tan,
    Tanh,
    Exp,
    Log,
    Sqrt,
    Abs,
    Floor,
}

impl Function {
    /// Every name that can be called, `min` and `max` included.
    pub const NAMES: [&str; 11] =
        ["sin", "cos", "tan", "tanh", "exp", "log", "sqrt", "abs", "floor", "min", "max"];

    pub fn named(name: &str) -> Option<Self> {
        use Function::*;
        let all = [Sin, Cos, Tan, Tanh, Exp, Log, Sqrt, Abs, Floor];
        all.into_iter()
            .zip(Self::NAMES)
            .find_map(|(function, known)| (known == name).then_some(function))
    }

    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Tanh => x.tanh(),
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Sqrt => x.sqrt(),
            Self::Abs => x.abs(),
            Self::Floor => x.floor(),
        }
    }
}
