//! Turns multiplied-out updates into the terms and taps of a [`Stencil`].

use std::collections::BTreeMap;

use itertools::Itertools;

use super::expand::{Expansion, Factor, Key, Part, Product, finite};
use super::parse::Parsed;
use super::weight::{LIBRARY_ROUNDINGS, Weight};
use super::{Expr, Node, Refusal, Span};
use crate::{Boundaries, Data, Field, Input, Precision, Series, Stencil, Tap, Term};

/// Keeps `ku` far below 1 in `f32`.
const MAX_ROUNDINGS: f64 = 1e6;

/// A stencil in the making. Its updates share their arrays and series.
#[derive(Debug, Default)]
pub(crate) struct Lowering {
    precision: Precision,
    expansion: Expansion,
    axes: Option<usize>,
    fields: Vec<Field>,
    data: Vec<Factor>,
    series: Vec<Factor>,
    formed: BTreeMap<Factor, Formed>,
    checked_series: usize,
}

/// An array or a series.
#[derive(Clone, Copy, Debug)]
struct Formed {
    /// Its place among those of its kind.
    place: usize,
    /// The roundings in evaluating it.
    roundings: f64,
}

impl Lowering {
    pub fn new(precision: Precision) -> Self {
        Self { precision, ..Self::default() }
    }

    /// Adds the next updated field, whose `update` was parsed from `text`.
    pub fn add(
        &mut self,
        name: &str,
        boundaries: Boundaries,
        update: &Parsed,
        text: &str,
    ) -> Result<(), Refusal> {
        if let Some((known, own)) = self.axes.zip(update.axes).filter(|(known, own)| known != own) {
            let message =
                format!("this update has offsets for {own} axes, an earlier one for {known}");
            return Err(Refusal::new(&update.expr.span, message, "give one offset for each axis"));
        }
        let mut terms = BTreeMap::<_, Vec<Tap>>::new();
        let (mut products, mut longest) = (0.0, 0.0_f64);
        let mut underflow_amplification = 0.0;
        for (key, product) in self.expansion.expand(&update.expr, text)? {
            let weight = self.representable(&product)?;
            products += weight.products;
            underflow_amplification += product.amplification;
            let array = self.form(&key.cell, &product.span)?;
            let series = self.form(&key.time, &product.span)?;
            longest = longest.max(roundings(&key, weight, [array, series]));
            let (coefficient, tap) = tap(&key, weight, [array, series]);
            terms.entry(coefficient).or_default().push(tap);
        }
        let roundings = products - 1.0 + longest;
        if roundings > MAX_ROUNDINGS {
            let message =
                format!("multiplied out, the update rounds more than {MAX_ROUNDINGS} times");
            return Err(Refusal::new(
                &update.expr.span,
                message,
                "name its constant sums as constants",
            ));
        }
        let terms = terms.into_iter().map(|(coefficient, mut taps)| {
            taps.sort_by_key(|tap| (tap.input, tap.offset, tap.series));
            Term { coefficient, taps }
        });
        let (terms, roundings) = (terms.collect(), roundings as u32);
        self.fields.push(Field {
            name: name.into(),
            boundaries,
            terms,
            emitters: Vec::new(),
            reach: update.reach,
            roundings,
            underflow_amplification,
        });
        self.axes = self.axes.or(update.axes);
        Ok(())
    }

    /// Refuses, at `span`, a series added since the last call that is not finite at one of `steps`.
    pub fn check_series(
        &mut self,
        steps: impl Iterator<Item = u64>,
        span: &Span,
    ) -> Result<(), Refusal> {
        let (added, parts) = (&self.series[self.checked_series..], &self.expansion.parts);
        // Many series may be products of a few parts, so each part is evaluated once a step.
        let used = added.iter().flatten().map(|&(_, part)| part).unique().collect_vec();
        let mut values = vec![0.0; parts.len()];
        for step in steps {
            used.iter().for_each(|&part| values[part] = parts[part].expr.value(step));
            let times = |all: f64, &(divides, part): &(bool, usize)| match divides {
                true => all / values[part],
                false => all * values[part],
            };
            let value = |factor: &Factor| factor.iter().fold(1.0, times);
            if let Some(factor) = added.iter().find(|f| !is_finite_in(self.precision, value(f))) {
                let message = format!(
                    "`{}` is not finite in {} at n = {step}",
                    self.text(factor),
                    self.precision
                );
                return Err(Refusal::new(
                    span,
                    message,
                    "n counts from 0; look for a division by zero or an overflow",
                ));
            }
        }
        self.checked_series = self.series.len();
        Ok(())
    }

    /// The stencil, and for each of its arrays the expression that it holds.
    pub fn finish(self) -> (Stencil, Vec<Expr>) {
        let data = self
            .data
            .iter()
            .map(|factor| Data { name: self.text(factor), formula: None })
            .collect();
        let recipes = self.data.iter().map(|factor| self.expr(factor)).collect();
        let series = self.series.iter().map(|factor| self.expr(factor));
        let series = series.map(Series::from_formula).collect();
        (Stencil { axes: self.axes, fields: self.fields, data, series }, recipes)
    }

    fn representable(&self, product: &Product) -> Result<Weight, Refusal> {
        let weight = finite(product.weight, &product.span)?;
        if !is_finite_in(self.precision, weight.magnitude) {
            let message = format!("a weight of {:e} overflows f32", weight.magnitude);
            return Err(Refusal::new(
                &product.span,
                message,
                "rescale the units, or use precision = \"f64\"",
            ));
        }
        Ok(weight)
    }

    /// The array or the series that holds `factor`, or `None` for an empty product.
    fn form(&mut self, factor: &Factor, span: &Span) -> Result<Option<Formed>, Refusal> {
        if factor.is_empty() || self.formed.contains_key(factor) {
            return Ok(self.formed.get(factor).copied());
        }
        // Each has its own copy of its parts, and of their texts.
        for &(_, part) in factor {
            let Part { expr, text } = &self.expansion.parts[part];
            self.expansion.spend(expr.size() + text.len(), span)?;
        }
        let expr = self.expr(factor);
        let kind = if expr.varies.cell { &mut self.data } else { &mut self.series };
        let formed = Formed { place: kind.len(), roundings: forming(&expr) };
        kind.push(factor.clone());
        self.formed.insert(factor.clone(), formed);
        Ok(Some(formed))
    }

    fn expr(&self, factor: &Factor) -> Expr {
        let part = |index: usize| Expr::clone(&self.expansion.parts[index].expr);
        match factor[..] {
            [(false, only)] => part(only),
            _ => {
                let parts = factor.iter().map(|&(divides, index)| (divides, part(index)));
                Expr::new(Node::Product(parts.collect()), 0..0)
            }
        }
    }

    fn text(&self, factor: &Factor) -> String {
        let mut text = String::from("1");
        for &(divides, index) in factor {
            text.push(if divides { '/' } else { '*' });
            text.push_str(&self.expansion.parts[index].text);
        }
        text.strip_prefix("1*").unwrap_or(&text).into()
    }
}

/// Whether `value` is still finite when it is rounded to `precision`.
pub(crate) fn is_finite_in(precision: Precision, value: f64) -> bool {
    match precision {
        Precision::F32 => (value as f32).is_finite(),
        Precision::F64 => value.is_finite(),
    }
}

/// The most roundings on the way from a product's constants to its value.
///
/// The weight's own count is that of the constants alone. Wherever they stand, they cost one
/// more multiplication by what varies, unless they are a power of two. A derived array or a
/// series is rounded where we form it and again where a user's loop does. Cancellation inside
/// one, and the rounding of a function's argument, are covered by its [excess](super::error_bound).
fn roundings(key: &Key, weight: Weight, factors @ [array, series]: [Option<Formed>; 2]) -> f64 {
    let present =
        [key.read.is_some(), array.is_some(), series.is_some(), !weight.is_power_of_two()];
    let multiplications = present.iter().filter(|&&factor| factor).count().saturating_sub(1);
    let forming: f64 = factors.iter().flatten().map(|factor| 2.0 * factor.roundings).sum();
    weight.roundings + weight.own_roundings() + multiplications as f64 + forming
}

/// The tap of a product, and the coefficient of the term that it belongs to.
fn tap(key: &Key, weight: Weight, factors: [Option<Formed>; 2]) -> (Option<usize>, Tap) {
    let [array, series] = factors.map(|factor| factor.map(|factor| factor.place));
    let (coefficient, (input, offset)) = match key.read {
        Some(read) => (array, read),
        None => (None, (array.map_or(Input::One, Input::Data), [0; 3])),
    };
    (coefficient, Tap { input, offset, weight: weight.value, magnitude: weight.magnitude, series })
}

/// The roundings in evaluating a function of the cell or of time.
pub(super) fn forming(expr: &Expr) -> f64 {
    let operands: Vec<_> = expr.node.operands().into_iter().map(forming).collect();
    let deepest = operands.iter().copied().fold(0.0, f64::max);
    match &expr.node {
        Node::Number(value) => Weight::exact(*value).roundings,
        Node::Array(..) | Node::State(..) => 0.0,
        // Beyond 2²⁴, a whole number is rounded on its way to `f32`.
        Node::Index(_) | Node::Step => 1.0,
        Node::Sum(terms) => deepest + (terms.len() - 1) as f64,
        Node::Product(factors) => {
            let reciprocals = factors.iter().filter(|(divides, _)| *divides).count();
            operands.iter().sum::<f64>() + (factors.len() - 1 + reciprocals) as f64
        }
        Node::Power(pair) => match pair[1].is_constant().then(|| pair[1].value(0)) {
            Some(p) if p.fract() == 0.0 && (1.0..=1024.0).contains(&p.abs()) => {
                p.abs() * (operands[0] + 1.0) - f64::from(p > 0.0)
            }
            _ => deepest + LIBRARY_ROUNDINGS,
        },
        Node::Call(..) => deepest + LIBRARY_ROUNDINGS,
        Node::Extreme { .. } => deepest,
    }
}
