//! Multiplies an update out, as far as is needed to separate state, space and time.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::scope::REPLICAS;
use super::weight::Weight;
use super::{Expr, Node, Refusal, Span};
use crate::{Input, Offset};

const MAX_TAPS: usize = 4096;
const MAX_FACTORS: usize = 64;
/// The limits above bound one sum. This bounds the time and the memory for all that are formed.
const MAX_SYMBOLS: usize = 1 << 20;

/// A product of [`Expansion::parts`], sorted, each with whether it divides.
pub(super) type Factor = Vec<(bool, usize)>;

/// All of a product but its weight. Products with the same key merge.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub cell: Factor,
    pub time: Factor,
    pub read: Option<(Input, Offset)>,
}

#[derive(Clone, Debug)]
pub(super) struct Product {
    pub weight: Weight,
    /// The most by which `weight` amplifies an underflow of an intermediate result, or 0 for a
    /// constant. See [`Field::underflow_amplification`](crate::Field::underflow_amplification).
    pub amplification: f64,
    /// Where the product was formed, for errors.
    pub span: Span,
}

pub(super) type Sum = BTreeMap<Key, Product>;

/// A function of the cell alone, or of time alone, which is kept whole.
#[derive(Debug)]
pub(super) struct Part {
    pub expr: Rc<Expr>,
    pub text: String,
}

/// Multiplies out the updates of one stencil.
#[derive(Debug, Default)]
pub(super) struct Expansion {
    pub parts: Vec<Part>,
    places: HashMap<Rc<Expr>, usize>,
    /// How much has been written so far, were it done on paper.
    symbols: usize,
}

impl Expansion {
    pub fn expand(&mut self, expr: &Expr, text: &str) -> Result<Sum, Refusal> {
        let varies = expr.varies;
        let separated = !varies.state && varies.cell != varies.time;
        match &expr.node {
            _ if expr.is_constant() => Ok(single(Key::default(), constant(expr)?, &expr.span)),
            &Node::State(input, offset) => {
                let key = Key { read: Some((input, offset)), ..Key::default() };
                Ok(single(key, Weight::exact(1.0), &expr.span))
            }
            Node::Sum(terms) if !separated || terms.len() == 1 => self.sum(terms, text),
            Node::Product(factors) => self.product(factors, text),
            _ if separated => self.part(expr, text),
            Node::Power(pair) if pair[1].is_constant() && pair[1].value(0) == 1.0 => {
                self.expand(&pair[0], text)
            }
            _ if varies.state => Err(nonlinear(&expr.span)),
            _ => Err(inseparable(&expr.span)),
        }
    }

    /// Counts `symbols` more, which are written for the text at `span`.
    pub fn spend(&mut self, symbols: usize, span: &Span) -> Result<(), Refusal> {
        self.symbols += symbols;
        if self.symbols <= MAX_SYMBOLS {
            return Ok(());
        }
        let message = format!("multiplying the updates out takes more than {MAX_SYMBOLS} symbols");
        let remedy = "name long factors as fields, and products of numbers as constants";
        Err(Refusal::new(span, message, remedy))
    }

    fn part(&mut self, expr: &Expr, text: &str) -> Result<Sum, Refusal> {
        let index = self.places.get(expr).copied().unwrap_or_else(|| {
            let part = Part { expr: Rc::new(expr.clone()), text: expr.name(text) };
            self.places.insert(Rc::clone(&part.expr), self.parts.len());
            self.parts.push(part);
            self.parts.len() - 1
        });
        if index >= MAX_TAPS {
            return Err(too_many_taps(&expr.span));
        }
        let mut key = Key::default();
        if expr.varies.cell { &mut key.cell } else { &mut key.time }.push((false, index));
        Ok(single(key, Weight::exact(1.0), &expr.span))
    }

    fn sum(&mut self, terms: &[(bool, Expr)], text: &str) -> Result<Sum, Refusal> {
        let mut sum = Sum::new();
        for (minus, term) in terms {
            for (key, product) in self.expand(term, text)? {
                let weight = if *minus { product.weight.negated() } else { product.weight };
                self.merge(&mut sum, key, Product { weight, ..product })?;
            }
        }
        Ok(sum)
    }

    fn product(&mut self, factors: &[(bool, Expr)], text: &str) -> Result<Sum, Refusal> {
        let first = &factors[0].1;
        let mut product = self.expand(first, text)?;
        for (divides, factor) in &factors[1..] {
            let span = first.span.start..factor.span.end;
            let mut next = self.expand(factor, text)?;
            if *divides {
                next = reciprocal(next, factor, &span)?;
            }
            product = self.multiply(&product, &next, &span)?;
        }
        Ok(product)
    }

    fn multiply(&mut self, left: &Sum, right: &Sum, span: &Span) -> Result<Sum, Refusal> {
        if left.len() * right.len() > MAX_TAPS {
            return Err(too_many_taps(span));
        }
        let mut sum = Sum::new();
        for (left_key, left) in left {
            for (right_key, right) in right {
                let weight = finite(left.weight.times(right.weight), span)?;
                let key = join(left_key, right_key, span)?;
                let amplification = compute_amplification((left_key, left), (right_key, right));
                self.merge(&mut sum, key, Product { weight, amplification, span: span.clone() })?;
            }
        }
        Ok(sum)
    }

    fn merge(&mut self, sum: &mut Sum, key: Key, product: Product) -> Result<(), Refusal> {
        self.spend(1 + key.cell.len() + key.time.len(), &product.span)?;
        if let Some(known) = sum.get_mut(&key) {
            known.weight = known.weight.plus(product.weight);
            known.amplification += product.amplification;
        } else if sum.len() < MAX_TAPS {
            sum.insert(key, product);
        } else {
            return Err(too_many_taps(&product.span));
        }
        Ok(())
    }
}

fn constant(expr: &Expr) -> Result<Weight, Refusal> {
    let operands: Result<Vec<_>, _> = expr.node.operands().into_iter().map(constant).collect();
    let operands = operands?;
    let join = |parts: &[(bool, Expr)],
                invert: fn(Weight) -> Weight,
                join: fn(Weight, Weight) -> Weight| {
        let signed = parts
            .iter()
            .zip(&operands)
            .map(|(&(inverted, _), &w)| if inverted { invert(w) } else { w });
        signed.reduce(join).expect("at least one operand")
    };
    let weight = match &expr.node {
        Node::Sum(terms) => join(terms, Weight::negated, Weight::plus),
        Node::Product(factors) => join(factors, Weight::reciprocal, Weight::times),
        Node::Power(_) => operands[0].power(operands[1]),
        Node::Call(function, _) => operands[0].call(*function),
        Node::Extreme { largest, .. } => {
            operands[1..].iter().fold(operands[0], |a, &b| a.extreme(b, *largest))
        }
        _ => Weight::exact(expr.value(0)),
    };
    finite(weight, &expr.span)
}

pub(super) fn finite(weight: Weight, span: &Span) -> Result<Weight, Refusal> {
    if !weight.value.is_finite() {
        let remedy =
            "look for a division by zero, an overflow, or a root or logarithm of a negative number";
        return Err(Refusal::new(span, "this term is not finite", remedy));
    }
    if !weight.is_bounded() {
        let remedy = "give its value a name as a constant, which is then taken as exact";
        return Err(Refusal::new(span, "rounding can change this term by any amount", remedy));
    }
    Ok(weight)
}

fn single(key: Key, weight: Weight, span: &Span) -> Sum {
    let amplification = f64::from(key != Key::default());
    Sum::from([(key, Product { weight, amplification, span: span.clone() })])
}

/// The amplification of the product of two operands.
///
/// A loss in one operand is multiplied by the other operand, and a loss in the product itself by 1.
/// Beside a read of the state, the other operand is a weight, and is assumed not to underflow.
fn compute_amplification(left: (&Key, &Product), right: (&Key, &Product)) -> f64 {
    let amplify = |(_, own): (&Key, &Product), (other_key, other): (&Key, &Product)| {
        if other_key.read.is_some() || own.amplification == 0.0 {
            0.0
        } else {
            (own.amplification * other.weight.magnitude).clamp(1.0, f64::MAX)
        }
    };
    amplify(left, right).max(amplify(right, left))
}

fn reciprocal(mut divisor: Sum, expr: &Expr, span: &Span) -> Result<Sum, Refusal> {
    if expr.varies.state {
        return Err(nonlinear(span));
    }
    let (Some((key, product)), true) = (divisor.pop_first(), divisor.is_empty()) else {
        return Err(inseparable(&expr.span));
    };
    let invert =
        |factor: Factor| factor.into_iter().map(|(divides, part)| (!divides, part)).collect();
    let key = Key { cell: invert(key.cell), time: invert(key.time), read: None };
    Ok(single(key, finite(product.weight.reciprocal(), span)?, span))
}

fn join(left: &Key, right: &Key, span: &Span) -> Result<Key, Refusal> {
    let sorted = |a: &Factor, b: &Factor| {
        let mut both = [&a[..], b].concat();
        both.sort_unstable();
        both
    };
    let (cell, time) = (sorted(&left.cell, &right.cell), sorted(&left.time, &right.time));
    let read = left.read.or(right.read);
    if left.read.is_some() && right.read.is_some() {
        Err(nonlinear(span))
    } else if read.is_some() && !time.is_empty() {
        Err(Refusal::new(span, "the coefficient of this term varies in time", REPLICAS))
    } else if cell.len() + time.len() > MAX_FACTORS {
        let message = format!("this product has more than {MAX_FACTORS} factors that vary");
        Err(Refusal::new(span, message, "make a field of some of them"))
    } else {
        Ok(Key { cell, time, read })
    }
}

fn nonlinear(span: &Span) -> Refusal {
    Refusal::new(span, "this term is nonlinear in the updated fields", REPLICAS)
}

fn inseparable(span: &Span) -> Refusal {
    let remedy = "write it as a sum of (function of the cell) * (function of n), \
        or protect the scheme by running it as replicas";
    Refusal::new(span, "this source does not separate into space and time", remedy)
}

fn too_many_taps(span: &Span) -> Refusal {
    let message = format!("multiplied out, the update has more than {MAX_TAPS} different terms");
    Refusal::new(span, message, "split it over several fields, or use a smaller stencil")
}
