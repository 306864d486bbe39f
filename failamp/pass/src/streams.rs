//! The default form: a register per stream, which moves by its stride and is closed after the loop.
//!
//! A register that is no stream, such as a loaded index, is opened and closed around its accesses.

use std::collections::{BTreeMap, BTreeSet};

use crate::alarm::Checks;
use crate::algebra::{Algebra, Stream};
use crate::flow::{Flow, Loop};
use crate::ledger::{Copies, Ledger, Variable};
use crate::llvm::{Builder, Value};
use crate::plan::{Address, Life, Plan, Step};
use crate::polynomial::Polynomial;
use crate::target::Target;

pub fn rewrite(
    plan: &Plan,
    flow: &Flow,
    checks: &Checks,
    algebra: &Algebra,
    ledger: &Ledger,
    target: Target,
) {
    let variables = |_| (ledger.variable(), ledger.variable());
    let (values, strides) = plan.registers.iter().map(variables).unzip();
    let writer =
        Writer { plan, flow, algebra, ledger, target, values, strides, account: ledger.variable() };
    let mut streams = BTreeMap::<_, Vec<_>>::new();
    for (number, register) in plan.registers.iter().enumerate() {
        if let Life::Loop(index, Stream { start, stride }) = &register.life {
            let stream = Stream { start: start.clone() + register.origin, stride: stride.clone() };
            streams.entry(*index).or_default().push((number, stream));
        }
    }
    let steps: Vec<_> = plan.steps.iter().enumerate().collect();
    for span in steps.chunk_by(|(_, one), (_, other)| one.span == other.span) {
        writer.span(span);
    }
    for (index, streams) in streams {
        writer.carry(&flow.loops[index], &streams, checks);
    }
}

struct Writer<'a> {
    plan: &'a Plan,
    flow: &'a Flow,
    algebra: &'a Algebra,
    ledger: &'a Ledger,
    target: Target,
    /// The balance of the present span, if it keeps one.
    account: Variable,
    /// For each register.
    values: Vec<Variable>,
    strides: Vec<Variable>,
}

impl Writer<'_> {
    fn span(&self, steps: &[(usize, &Step)]) {
        let (first, last) = (steps[0].1.instruction, steps[steps.len() - 1].1.instruction);
        let own = steps.iter().flat_map(|(_, step)| step.registers());
        let own: BTreeSet<_> = own
            .filter(|&number| matches!(self.plan.registers[number].life, Life::Span(_)))
            .collect();
        // With an account of its own a span does not wait for the one before, but needs a register.
        let account = if own.len() > 2 { self.account } else { self.ledger.balance };
        let (start, end) = (Builder::before(first), Builder::after(last));
        self.account.set(&start, start.word(0));
        steps.iter().for_each(|&(index, step)| self.access(index, step, account));
        self.ledger.balance.add(&end, self.account.get(&end));
    }

    fn access(&self, index: usize, step: &Step, account: Variable) {
        let (before, after) = (Builder::before(step.instruction), Builder::after(step.instruction));
        let used = step.registers();
        let registers = || used.iter().map(|&number| (number, &self.plan.registers[number]));
        for (number, register) in registers().filter(|(_, register)| register.first == index) {
            if let Life::Span(value) = &register.life {
                let copies = Copies::new(self.ledger, &before, self.algebra, value.inputs());
                self.ledger.expect(&before, account, copies.evaluate(value));
                self.values[number].set(&before, copies.again().evaluate(value));
            }
        }
        // Between two barriers, the access has the registers that go on, and no copy of them.
        let mut held: Vec<_> = used.iter().map(|&number| self.values[number]).collect();
        self.ledger.hold(&before, &held);
        for address in &step.addresses {
            step.instruction.set_operand(address.operand, self.pointer(&before, address));
        }
        // A barrier would keep an advance from joining the access, so it comes after that.
        let advances =
            |&number: &usize| self.plan.registers[number].last == index && self.ends_trip(number);
        if self.target.has_writeback && used.len() == 1 && used.iter().all(advances) {
            held.clear();
        }
        self.ledger.hold(&after, &held);
        for (number, register) in registers().filter(|(_, register)| register.last == index) {
            match register.life {
                Life::Span(_) => {
                    self.ledger.observe(&after, account, self.values[number].get(&after))
                }
                Life::Loop(..) if self.ends_trip(number) => self.advance(&after, number),
                Life::Loop(..) => {}
            }
        }
    }

    fn pointer(&self, at: &Builder, address: &Address) -> Value {
        let origin = self.plan.registers[address.registers[0].0].origin;
        let parts = (address.registers.iter())
            .map(|&(number, scale)| at.multiply(self.values[number].get(at), at.word(scale)));
        let sum = parts.fold(at.word(0), |sum, part| at.add(sum, part));
        at.to_pointer(at.add(sum, at.word(address.displacement - origin)))
    }

    /// Whether a stream's last access is in the latch, so that it can advance while it is at hand.
    fn ends_trip(&self, number: usize) -> bool {
        let register = &self.plan.registers[number];
        let Life::Loop(index, _) = register.life else { return false };
        let Loop { latch, ways_out, .. } = &self.flow.loops[index];
        let in_latch = |instruction: &Value| instruction.block() == Some(*latch);
        in_latch(&self.plan.steps[register.last].instruction) && !ways_out.iter().any(in_latch)
    }

    fn advance(&self, at: &Builder, number: usize) {
        self.values[number].add(at, self.strides[number].get(at));
        if self.target.has_writeback {
            self.ledger.hold(at, &[self.values[number]]);
        }
    }

    /// Opens a loop's streams before it, and closes them wherever it can be left. Together they should
    /// end at the sum of their starts, plus the number of trips times the sum of their strides.
    fn carry(&self, around: &Loop, streams: &[(usize, Stream)], checks: &Checks) {
        let (ledger, trips) = (self.ledger, self.ledger.variable());
        let entry = Builder::before(around.preheader.terminator());
        let total_stride = self.open(&entry, streams);
        trips.set(&entry, entry.word(0));
        let close = |at: &Builder| {
            let values = streams.iter().map(|(number, _)| self.values[*number].get(at));
            let total = values.fold(at.word(0), |sum, value| at.add(sum, value));
            ledger.observe(at, ledger.balance, total);
            ledger.expect(at, ledger.balance, at.multiply(trips.get(at), total_stride));
            total
        };
        for &way_out in &around.ways_out {
            // If control comes back, the streams start anew from where they are.
            let (total, checked) = (close(&checks.before(way_out)), Builder::before(way_out));
            ledger.balance.add(&checked, total);
            trips.set(&checked, checked.word(0));
        }
        for exit in &around.exits {
            close(&Builder::before(exit.first_ordinary_instruction()));
        }

        let latch = Builder::before(around.latch.terminator());
        trips.add(&latch, latch.word(1));
        for (number, _) in streams.iter().filter(|(number, _)| !self.ends_trip(*number)) {
            self.advance(&latch, *number);
        }
    }

    /// Returns the sum of the strides.
    fn open(&self, at: &Builder, streams: &[(usize, Stream)]) -> Value {
        let starts = streams.iter().map(|(_, stream)| &stream.start);
        let strides = streams.iter().map(|(_, stream)| &stream.stride);
        let inputs = starts.clone().chain(strides.clone()).flat_map(Polynomial::inputs);
        let copies = Copies::new(self.ledger, at, self.algebra, inputs);
        self.ledger.expect(at, self.ledger.balance, copies.evaluate(&starts.cloned().sum()));
        let total_stride = copies.evaluate(&strides.cloned().sum());
        let copies = copies.again();
        for (number, stream) in streams {
            self.values[*number].set(at, self.ledger.pin(at, copies.evaluate(&stream.start)));
            self.strides[*number].set(at, copies.evaluate(&stream.stride));
        }
        total_stride
    }
}
