//! A recursive-descent parser.
//!
//! ```text
//! sum     = product (("+" | "-") product)*
//! product = signed (("*" | "/") signed)*
//! signed  = ("+" | "-") signed | atom ("^" signed)?
//! atom    = number | "(" sum ")" | name "(" sum ("," sum)* ")" | (level ".")? name offsets?
//! ```

use super::scope::Level;
use super::token::{Token, tokens};
use super::tree::Function;
use super::{Expr, Node, Refusal, Scope, Span, suggestion};
use crate::{Offset, Shape, Stencil};

const MAX_BYTES: usize = 256 << 10;
/// Every walk over a tree recurses, so this also bounds the stack.
const MAX_DEPTH: usize = 64;

/// An expression, and what its offsets tell.
#[derive(Debug)]
pub(crate) struct Parsed {
    pub expr: Expr,
    pub axes: Option<usize>,
    pub reach: [[usize; 2]; 3],
    /// The length of its text, with any terms written out.
    pub bytes: usize,
}

pub(crate) fn parse(text: &str, scope: Scope<'_>) -> Result<Parsed, Refusal> {
    let start = scope.terms.last().map_or(0, |term| term.start + term.text.len() + 1);
    let axes = scope.shape.map(|shape| shape.axes());
    let mut parser = Parser {
        tokens: Vec::new(),
        next: 0,
        depth: 0,
        bytes: 0,
        shift: None,
        scope,
        axes,
        reach: [[0; 2]; 3],
    };
    let expr = parser.whole(text, start, &(start..start))?;
    Ok(Parsed { expr, axes: parser.axes, reach: parser.reach, bytes: parser.bytes })
}

struct Parser<'a> {
    tokens: Vec<(Token<'a>, Span)>,
    next: usize,
    depth: usize,
    /// The length of the text so far, with each term counted as often as it is read.
    bytes: usize,
    /// Inside a term, the offset at which it is read.
    shift: Option<Offset>,
    scope: Scope<'a>,
    axes: Option<usize>,
    reach: [[usize; 2]; 3],
}

impl<'a> Parser<'a> {
    /// Parses all of `text`, whose spans count from `start`, and which is asked for at `origin`.
    fn whole(&mut self, text: &'a str, start: usize, origin: &Span) -> Result<Expr, Refusal> {
        self.bytes += text.len();
        if self.bytes > MAX_BYTES {
            let message = format!(
                "with any terms written out, the expression has {} bytes or more, and the limit \
                 is {MAX_BYTES}",
                self.bytes
            );
            return Err(Refusal::new(
                origin,
                message,
                "name repeated parts as constants or fields",
            ));
        }
        let moved = |span: Span| start + span.start..start + span.end;
        let tokens = tokens(text).map_err(|why| Refusal { span: moved(why.span), ..why })?;
        self.tokens = tokens.into_iter().map(|(token, span)| (token, moved(span))).collect();
        let expr = self.sum()?;
        match self.peek() {
            Token::End => Ok(expr),
            Token::Symbol(')') => {
                Err(self.refuse("this `)` closes nothing", "remove it, or add a `(`"))
            }
            Token::Symbol(',') => {
                Err(self.refuse("unexpected `,`", "write decimals with a point: 0.5"))
            }
            _ => Err(self.refuse("expected an operator", "write products with *, as in 2*u")),
        }
    }

    fn sum(&mut self) -> Result<Expr, Refusal> {
        self.chain(['+', '-'], Self::product, Node::Sum)
    }

    fn product(&mut self) -> Result<Expr, Refusal> {
        self.chain(['*', '/'], Self::signed, Node::Product)
    }

    fn chain(
        &mut self,
        [direct, inverse]: [char; 2],
        operand: fn(&mut Self) -> Result<Expr, Refusal>,
        join: fn(Vec<(bool, Expr)>) -> Node,
    ) -> Result<Expr, Refusal> {
        let start = self.start();
        let mut parts = vec![(false, operand(self)?)];
        loop {
            let inverted = self.eat(inverse);
            if !inverted && !self.eat(direct) {
                break;
            }
            parts.push((inverted, operand(self)?));
        }
        Ok(if parts.len() == 1 { parts.remove(0).1 } else { self.expr(join(parts), start) })
    }

    fn signed(&mut self) -> Result<Expr, Refusal> {
        if self.depth == MAX_DEPTH {
            let message = format!("the expression is nested more than {MAX_DEPTH} deep");
            return Err(self.refuse(&message, "name inner parts as constants or fields"));
        }
        self.depth += 1;
        let start = self.start();
        let node = if self.eat('-') {
            Node::Sum(vec![(true, self.signed()?)])
        } else if self.eat('+') {
            self.signed()?.node
        } else {
            let base = self.atom().map(|atom| self.expr(atom, start))?;
            if self.eat('^') { Node::Power(Box::new([base, self.signed()?])) } else { base.node }
        };
        self.depth -= 1;
        Ok(self.expr(node, start))
    }

    fn atom(&mut self) -> Result<Node, Refusal> {
        let start = self.start();
        if let Some(name) = self.name() {
            return if self.peek() == Token::Symbol('(') {
                self.call(name, start)
            } else {
                self.read(name, start)
            };
        }
        if let Token::Number(value) = self.peek() {
            self.next += 1;
            return Ok(Node::Number(value));
        }
        if !self.eat('(') {
            return Err(self.refuse("expected a value", "put a number, a name or a `(` here"));
        }
        let inner = self.sum()?;
        self.close(start)?;
        Ok(inner.node)
    }

    fn call(&mut self, name: &str, start: usize) -> Result<Node, Refusal> {
        if !Function::NAMES.contains(&name) {
            let is_field = self.scope.fields.iter().any(|field| field.name == name);
            let remedy = match is_field {
                true => format!("offsets stand in square brackets: {name}[…]"),
                false => suggestion(name, &Function::NAMES),
            };
            return Err(Refusal::new(
                &self.since(start),
                format!("unknown function `{name}`"),
                remedy,
            ));
        }
        let opening = self.start();
        self.next += 1;
        let mut of = vec![self.sum()?];
        while self.eat(',') {
            of.push(self.sum()?);
        }
        self.close(opening)?;
        let wanted = match (Function::named(name), of.len()) {
            (Some(function), 1) => return Ok(Node::Call(function, Box::new(of.remove(0)))),
            (None, 2..) => return Ok(Node::Extreme { largest: name == "max", of }),
            (Some(_), _) => "give it one",
            (None, _) => "give it two or more",
        };
        Err(Refusal::new(
            &self.since(start),
            format!("wrong number of arguments for `{name}`"),
            wanted,
        ))
    }

    fn read(&mut self, first: &str, start: usize) -> Result<Node, Refusal> {
        let (level, name) = match (self.eat('.').then(|| self.name()), first) {
            (None, _) => (Level::Current, first),
            (Some(Some(name)), "prev") => (Level::Previous, name),
            (Some(Some(name)), "next") => (Level::Next, name),
            _ => {
                let remedy = "the time levels of a field u are u, prev.u and next.u";
                return Err(Refusal::new(&self.since(start), "unknown time level", remedy));
            }
        };
        let offset = if self.eat('[') { Some(self.offsets(start)?) } else { None };
        let (span, shift) = (self.since(start), self.shift.unwrap_or_default());
        let at = [0, 1, 2].map(|axis| shift[axis] + offset.unwrap_or_default()[axis]);
        self.reach_to(at, &span)?;
        match self.scope.terms.iter().position(|term| term.name == name) {
            None => Ok(self.scope.resolve(name, level, offset, &span)?.shifted(shift, &span)),
            Some(term) if level == Level::Current => self.term(term, at, &span),
            Some(_) => Err(Refusal::new(
                &span,
                format!("`{name}` is a term, which has no other time level"),
                "write `prev.` or `next.` on the fields inside a term",
            )),
        }
    }

    /// The text of a term, as if it stood here in brackets with every read moved by `shift`.
    fn term(&mut self, index: usize, shift: Offset, span: &Span) -> Result<Node, Refusal> {
        let (term, terms) = (&self.scope.terms[index], &self.scope.terms[..index]);
        let scope = Scope { terms, ..self.scope };
        let mut inner = Parser { tokens: Vec::new(), next: 0, shift: Some(shift), scope, ..*self };
        let expr = inner.whole(&term.text, term.start, span)?;
        (self.bytes, self.reach) = (inner.bytes, inner.reach);
        // A sum of one, so that the term keeps a span in its own text.
        Ok(Node::Sum(vec![(false, expr)]))
    }

    fn reach_to(&mut self, offset: Offset, span: &Span) -> Result<(), Refusal> {
        for (reach, along) in self.reach.iter_mut().zip(offset) {
            let side = &mut reach[usize::from(along > 0)];
            *side = along.unsigned_abs().max(*side);
            if *side > Stencil::MAX_RADIUS {
                let limit = Stencil::MAX_RADIUS;
                let message = format!("the offsets add up to {along}, beyond the limit of {limit}");
                return Err(Refusal::new(span, message, "read the term at a smaller offset"));
            }
        }
        Ok(())
    }

    fn offsets(&mut self, start: usize) -> Result<Offset, Refusal> {
        let mut offsets = vec![self.offset()?];
        while self.eat(',') {
            offsets.push(self.offset()?);
        }
        if !self.eat(']') {
            return Err(self.refuse("expected `,` or `]`", "write offsets as in u[-1,0]"));
        }
        let axes = *self.axes.get_or_insert(offsets.len().min(3));
        if offsets.len() != axes {
            let message = format!("wrong number of offsets: {} instead of {axes}", offsets.len());
            return Err(Refusal::new(&self.since(start), message, "give one offset for each axis"));
        }
        Ok(Shape::embed(&offsets, 0))
    }

    fn offset(&mut self) -> Result<isize, Refusal> {
        let negative = !self.eat('+') && self.eat('-');
        match self.peek() {
            Token::Number(distance) if distance > Stencil::MAX_RADIUS as f64 => {
                let message = format!("the offset is beyond the limit of {}", Stencil::MAX_RADIUS);
                Err(self.refuse(&message, "use a narrower stencil"))
            }
            Token::Number(distance) if distance.fract() == 0.0 => {
                self.next += 1;
                Ok(if negative { -distance } else { distance } as isize)
            }
            _ => Err(self.refuse(
                "expected a whole number",
                "offsets count from the cell: write u[-1,0] for u[i-1,j]",
            )),
        }
    }

    fn close(&mut self, opening: usize) -> Result<(), Refusal> {
        match self.peek() {
            _ if self.eat(')') => Ok(()),
            Token::End => {
                Err(Refusal::new(&(opening..opening + 1), "this `(` is never closed", "add a `)`"))
            }
            _ => Err(self.refuse(
                "expected an operator or `)`",
                "write products with * and decimals with a point",
            )),
        }
    }

    fn name(&mut self) -> Option<&'a str> {
        let Token::Name(name) = self.peek() else { return None };
        self.next += 1;
        Some(name)
    }

    fn eat(&mut self, symbol: char) -> bool {
        let found = self.peek() == Token::Symbol(symbol);
        self.next += usize::from(found);
        found
    }

    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].0
    }

    fn start(&self) -> usize {
        self.tokens[self.next].1.start
    }

    /// The expression whose text began at `start`.
    fn expr(&self, node: Node, start: usize) -> Expr {
        let shift = self.scope.shape.zip(self.shift).map(|(shape, shift)| shape.project(&shift));
        Expr { shift, ..Expr::new(node, self.since(start)) }
    }

    /// From `start` to the end of the last token taken.
    fn since(&self, start: usize) -> Span {
        start..self.tokens[self.next - 1].1.end
    }

    fn refuse(&self, message: &str, remedy: &str) -> Refusal {
        Refusal::new(&self.tokens[self.next].1, message, remedy)
    }
}
