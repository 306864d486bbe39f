//! Decides which registers each access goes through, and how long each register lives.

use std::collections::{BTreeMap, BTreeSet};

use crate::access::Access;
use crate::algebra::{Algebra, Stream};
use crate::flow::{Flow, Loop};
use crate::llvm::Value;
use crate::polynomial::{Input, Polynomial};
use crate::target::Target;

/// A base or an index, which all accesses in its scope share.
pub struct Register {
    pub life: Life,
    /// The first and the last step that use it.
    pub first: usize,
    pub last: usize,
    /// A constant that it holds besides. Displacements are less by as much.
    pub origin: i64,
}

pub enum Life {
    /// It runs through all trips of the loop with this number.
    Loop(usize, Stream),
    /// It has this value, from its first access in a span to its last.
    Span(Polynomial),
}

/// An operand's new value: a displacement, plus registers times their scales.
pub struct Address {
    pub operand: usize,
    pub registers: Vec<(usize, i64)>,
    pub displacement: i64,
}

pub struct Step {
    pub instruction: Value,
    pub span: usize,
    pub addresses: Vec<Address>,
}

impl Step {
    pub fn registers(&self) -> BTreeSet<usize> {
        let parts = self.addresses.iter().flat_map(|address| &address.registers);
        parts.map(|&(number, _)| number).collect()
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Loop(usize),
    Span(usize),
}

#[derive(Default)]
pub struct Plan {
    pub registers: Vec<Register>,
    pub steps: Vec<Step>,
    numbers: BTreeMap<(Scope, Polynomial), usize>,
}

impl Plan {
    pub fn new(accesses: &[Access], flow: &Flow, algebra: &mut Algebra, target: Target) -> Self {
        let mut plan = Self::default();
        for access in accesses {
            let within = flow.loop_of(access.instruction).map(|index| (index, &flow.loops[index]));
            let mut addresses = Vec::new();
            for (operand, address) in &access.addresses {
                let displacement = target.displacement(address.constant_term());
                let rest = address.clone() + -displacement;
                let parts = match target.has_index {
                    true => base_and_index(rest, within.map(|(_, around)| around), algebra),
                    false => vec![(rest, 1)],
                };
                let registers: Vec<_> = (parts.into_iter())
                    .map(|(part, scale)| (plan.register(part, access.span, within, algebra), scale))
                    .collect();
                // An access that advances its base has no displacement.
                if let (true, Life::Loop(..)) =
                    (target.has_writeback, &plan.registers[registers[0].0].life)
                {
                    plan.registers[registers[0].0].origin = displacement;
                }
                addresses.push(Address { operand: *operand, registers, displacement });
            }
            plan.steps.push(Step { instruction: access.instruction, span: access.span, addresses });
        }
        plan
    }

    /// The number of the register that holds `value` for the step that is being planned.
    fn register(
        &mut self,
        value: Polynomial,
        span: usize,
        within: Option<(usize, &Loop)>,
        algebra: &mut Algebra,
    ) -> usize {
        let stream =
            within.and_then(|(index, around)| Some((index, algebra.stream(&value, around)?)));
        let (scope, life) = match stream {
            Some((index, stream)) => (Scope::Loop(index), Life::Loop(index, stream)),
            None => (Scope::Span(span), Life::Span(value.clone())),
        };
        let step = self.steps.len();
        let number = *self.numbers.entry((scope, value)).or_insert_with(|| {
            self.registers.push(Register { life, first: step, last: step, origin: 0 });
            self.registers.len() - 1
        });
        self.registers[number].last = step;
        number
    }
}

/// The index has the terms that change most wildly, and the base has the pointer and the others. So
/// `x[i]`, `y[i]` and `z[i]` share an index, and a loop over them advances only that.
fn base_and_index(
    address: Polynomial,
    within: Option<&Loop>,
    algebra: &mut Algebra,
) -> Vec<(Polynomial, i64)> {
    let (pointer, offset) = address.split(|factors| algebra.is_pointer(factors));
    let within = within.filter(|around| algebra.stream(&pointer, around).is_some());
    let mut motion = |factors: &[Input]| {
        let term = Polynomial::term(factors.into(), 1);
        match within.and_then(|around| algebra.stream(&term, around)) {
            _ if factors.is_empty() => Motion::None,
            Some(stream) if stream.stride.is_zero() => Motion::None,
            Some(_) => Motion::Regular,
            None => Motion::Irregular,
        }
    };
    let wildest =
        offset.terms().map(|(factors, _)| motion(factors)).fold(Motion::Regular, Ord::max);
    let (index, rest) = offset.split(|factors| motion(factors) == wildest);
    let index = (!index.is_zero()).then(|| index.factor_out(8));
    [(pointer + rest, 1)].into_iter().chain(index).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Motion {
    None,
    Regular,
    Irregular,
}
