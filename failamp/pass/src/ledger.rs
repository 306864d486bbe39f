//! The one word in which a function's address faults add up.
//!
//! Each register that holds part of an address is *opened*: the value that it should end with is
//! added to the ledger. After its last access it is *closed*: the value that it did end with is
//! subtracted. Without a fault the ledger is zero on every way out.

use std::collections::BTreeMap;

use crate::algebra::Algebra;
use crate::llvm::{Builder, Function, Value};
use crate::polynomial::{Input, Polynomial};

/// A word in a slot of the frame. LLVM later makes registers and phi nodes of these.
#[derive(Clone, Copy)]
pub struct Variable(Value);

impl Variable {
    pub fn get(self, at: &Builder) -> Value {
        at.load(at.word(0), self.0)
    }

    pub fn set(self, at: &Builder, word: Value) {
        at.store(word, self.0);
    }

    pub fn add(self, at: &Builder, word: Value) {
        self.set(at, at.add(self.get(at), word));
    }

    pub fn subtract(self, at: &Builder, word: Value) {
        self.set(at, at.subtract(self.get(at), word));
    }
}

pub struct Ledger {
    pub balance: Variable,
    barriers: bool,
}

impl Ledger {
    pub fn new(function: Function, barriers: bool) -> Self {
        let entry = Builder::before(function.blocks()[0].instructions()[0]);
        let balance = Variable(entry.slot_for(entry.word(0)));
        balance.set(&entry, entry.word(0));
        Self { balance, barriers }
    }

    pub fn variable(&self) -> Variable {
        let entry = Builder::before(self.balance.0);
        Variable(entry.slot_for(entry.word(0)))
    }

    /// A variable that is 0 when the function starts.
    pub fn zeroed_variable(&self) -> Variable {
        let (variable, entry) = (self.variable(), Builder::after(self.balance.0));
        variable.set(&entry, entry.word(0));
        variable
    }

    /// The same word, in a register of its own about which the compiler knows nothing.
    pub fn pin(&self, at: &Builder, word: Value) -> Value {
        let mut words = [word];
        if self.barriers {
            at.barrier(&mut words);
        }
        words[0]
    }

    /// Makes all later uses of variables see their registers as they are now. Right after an access,
    /// this keeps a fault from being lost with a copy or a reload.
    pub fn hold(&self, at: &Builder, variables: &[Variable]) {
        if self.barriers && !variables.is_empty() {
            let mut words: Vec<_> = variables.iter().map(|variable| variable.get(at)).collect();
            at.barrier(&mut words);
            variables.iter().zip(words).for_each(|(variable, word)| variable.set(at, word));
        }
    }

    /// Adds to an account now. Left to itself, the sum would wait, and keep `word` in a register.
    pub fn expect(&self, at: &Builder, account: Variable, word: Value) {
        account.add(at, word);
        self.hold(at, &[account]);
    }

    pub fn observe(&self, at: &Builder, account: Variable, word: Value) {
        account.subtract(at, word);
        self.hold(at, &[account]);
    }
}

/// Pinned copies of inputs. Two sets share no arithmetic, so a fault in one's cannot cancel. They are
/// also defined where an input is not, as it may be before a loop that never uses it.
pub struct Copies<'a> {
    ledger: &'a Ledger,
    at: &'a Builder,
    words: BTreeMap<Input, Value>,
}

impl<'a> Copies<'a> {
    pub fn new(
        ledger: &'a Ledger,
        at: &'a Builder,
        algebra: &Algebra,
        inputs: impl Iterator<Item = Input>,
    ) -> Self {
        let mut words = BTreeMap::new();
        for input in inputs {
            words.entry(input).or_insert_with(|| ledger.pin(at, at.to_word(algebra.value(input))));
        }
        Self { ledger, at, words }
    }

    pub fn again(mut self) -> Self {
        self.words.values_mut().for_each(|word| *word = self.ledger.pin(self.at, *word));
        self
    }

    pub fn evaluate(&self, polynomial: &Polynomial) -> Value {
        let at = self.at;
        let term = |(factors, coefficient): (&[Input], i64)| {
            let product =
                factors.iter().map(|input| self.words[input]).reduce(|x, y| at.multiply(x, y));
            at.multiply(product.unwrap_or(at.word(1)), at.word(coefficient))
        };
        // The constant is the first term. Added last, it lets neighbouring addresses share the rest.
        let (constant, others) = polynomial.clone().split(<[_]>::is_empty);
        others.terms().chain(constant.terms()).map(term).fold(at.word(0), |sum, x| at.add(sum, x))
    }
}
