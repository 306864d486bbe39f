//! The checks on the ways out of a function.

use std::collections::HashMap;
use std::ffi::CStr;

use crate::flow::Flow;
use crate::ledger::Ledger;
use crate::llvm::{Builder, Function, Module, Value};
use crate::target::Target;

const NAME: &CStr = c"failamp.check";

/// For each way out, the first instruction of its check.
pub struct Checks(HashMap<Value, Value>);

impl Checks {
    pub fn before(&self, way_out: Value) -> Builder {
        Builder::before(self.0[&way_out])
    }
}

#[derive(Clone, Copy)]
pub struct Alarm(Function);

impl Alarm {
    pub fn add_to(module: Module, target: Target) -> Self {
        module.link(&[include_str!("alarm.ll"), target.get_system_calls()].concat());
        let function = module.function(NAME).expect("just linked");
        function.make_internal();
        Self(function)
    }

    /// On every way out, passes the balance to the alarm, as yet whatever it is, and clears it.
    pub fn place_calls(self, flow: &Flow, ledger: &Ledger, name: &str) -> Checks {
        let mut text = None;
        let place = |&way_out: &Value| {
            let at = Builder::before(way_out);
            let balance = ledger.balance.get(&at);
            let text = *text.get_or_insert_with(|| at.string(name));
            at.call(self.0, &mut [balance, text, at.word(name.len() as i64)]);
            ledger.balance.set(&at, at.word(0));
            (way_out, balance)
        };
        Checks(flow.ways_out.iter().map(place).collect())
    }

    /// Removes the checks that follow no access. Call it once the variables are in SSA form.
    pub fn remove_needless_checks(self, function: Function) {
        for call in function.instructions() {
            if call.callee().is_some_and(|callee| callee.value() == self.0.value())
                && call.operands()[0].constant() == Some(0)
            {
                call.erase(None);
            }
        }
    }
}
