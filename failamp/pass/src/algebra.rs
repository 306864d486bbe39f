//! Reads addresses as polynomials, and finds those that move through a loop by a fixed stride.

use std::collections::HashMap;

use crate::flow::Loop;
use crate::llvm::{Module, Opcode, Value};
use crate::polynomial::{Input, Polynomial};

/// Beyond these a value is an input, so that time and stack stay small on any code.
const MOST_TERMS: usize = 12;
const MOST_FACTORS: usize = 4;
const DEEPEST: u32 = 32;

/// In trip `k` of a loop, counted from 0, the value is `start + k × stride`.
#[derive(Clone, Default)]
pub struct Stream {
    pub start: Polynomial,
    pub stride: Polynomial,
}

/// A pointer stands for its address, and a narrow integer for its value with the sign extended.
pub struct Algebra {
    module: Module,
    inputs: Vec<Value>,
    known: HashMap<Value, Polynomial>,
}

impl Algebra {
    pub fn new(module: Module) -> Self {
        Self { module, inputs: Vec::new(), known: HashMap::new() }
    }

    pub fn value(&self, input: Input) -> Value {
        self.inputs[input]
    }

    /// Every address has one such term, with the coefficient 1.
    pub fn is_pointer(&self, factors: &[Input]) -> bool {
        matches!(*factors, [input] if self.value(input).bits().is_none())
    }

    pub fn polynomial(&mut self, value: Value) -> Polynomial {
        self.read(value, DEEPEST)
    }

    fn read(&mut self, value: Value, depth: u32) -> Polynomial {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let is_small = |sum: &Polynomial| {
            sum.terms().len() <= MOST_TERMS && sum.terms().all(|term| term.0.len() <= MOST_FACTORS)
        };
        let parts = depth.checked_sub(1).and_then(|depth| self.take_apart(value, depth));
        let polynomial = parts.filter(is_small).unwrap_or_else(|| {
            self.inputs.push(value);
            Polynomial::term(vec![self.inputs.len() - 1], 1)
        });
        self.known.insert(value, polynomial.clone());
        polynomial
    }

    /// Where a flag's promise is broken the value is poison, and any answer is right.
    fn take_apart(&mut self, value: Value, depth: u32) -> Option<Polynomial> {
        use Opcode::*;
        if let Some(number) = value.constant() {
            return Some(Polynomial::constant(number));
        }
        let (opcode, operands) = (value.opcode()?, value.operands());
        let mut read = |value| self.read(value, depth);
        // Narrow arithmetic commutes with the extension of its sign only if it does not overflow.
        let in_ring = value.bits() == Some(64) || value.is_exact();
        Some(match (opcode, &operands[..]) {
            (LLVMGetElementPtr, &[base, ..]) => {
                let (bytes, indices) = value.offsets(self.module)?;
                let base = self.read(base, depth) + bytes;
                base + indices
                    .into_iter()
                    .map(|(at, size)| self.read(at, depth) * size)
                    .sum::<Polynomial>()
            }
            (LLVMAdd, &[x, y]) if in_ring => read(x) + read(y),
            (LLVMSub, &[x, y]) if in_ring => read(x) + read(y) * -1,
            (LLVMMul, &[x, y]) if in_ring => read(x) * read(y),
            (LLVMShl, &[x, y]) if in_ring => {
                read(x) * 1i64.checked_shl(y.constant()?.try_into().ok()?)?
            }
            (LLVMOr, &[x, y]) if value.is_exact() => read(x) + read(y),
            (LLVMZExt, &[x]) if value.is_exact() => read(x),
            (LLVMSExt, &[x]) => read(x),
            _ => return None,
        })
    }

    /// How a polynomial moves in a loop, if it does so by a fixed stride.
    pub fn stream(&mut self, polynomial: &Polynomial, within: &Loop) -> Option<Stream> {
        polynomial.terms().try_fold(Stream::default(), |sum, (factors, coefficient)| {
            let (moving, fixed): (Vec<_>, Vec<_>) =
                factors.iter().partition(|&&input| within.defines(self.value(input)));
            let fixed = Polynomial::term(fixed, coefficient);
            let Stream { start, stride } = match moving[..] {
                [] => Stream { start: Polynomial::constant(1), stride: Polynomial::default() },
                [counter] => self.induction(counter, within)?,
                _ => return None,
            };
            Some(Stream {
                start: sum.start + start * fixed.clone(),
                stride: sum.stride + stride * fixed,
            })
        })
    }

    fn induction(&mut self, input: Input, within: &Loop) -> Option<Stream> {
        let phi = self.value(input);
        let (first, next) = (phi.incoming(within.preheader)?, phi.incoming(within.latch)?);
        let stride = self.polynomial(next) + Polynomial::term(vec![input], -1);
        let is_fixed = !stride.inputs().any(|input| within.defines(self.value(input)));
        is_fixed.then(|| Stream { start: self.polynomial(first), stride })
    }
}
