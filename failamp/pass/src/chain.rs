//! The published form: each address is the one before, plus the difference between the two.
//!
//! With the base `A`, the offsets `d` and the chained address `r`, an access at `d′` goes to
//! `r′ = r + (d′ − d)`, and every way out checks `r = A + d`. Keeping `A + d` in place of `d` gives
//! the same differences, and lets a chain go on when its base is loaded or selected anew.

use std::collections::BTreeMap;

use crate::access::Access;
use crate::alarm::Checks;
use crate::algebra::Algebra;
use crate::flow::Flow;
use crate::ledger::{Ledger, Variable};
use crate::llvm::Builder;

/// Further bases share these, so that the checks grow no faster than the function.
const MOST_CHAINS: usize = 8;

struct Chain {
    chained: Variable,
    direct: Variable,
}

pub fn rewrite(
    accesses: &[Access],
    flow: &Flow,
    checks: &Checks,
    algebra: &Algebra,
    ledger: &Ledger,
) {
    let (mut bases, mut chains) = (BTreeMap::new(), Vec::new());
    for Access { instruction, addresses, .. } in accesses {
        let (before, after) = (Builder::before(*instruction), Builder::after(*instruction));
        let mut taken = None;
        for (operand, address) in addresses {
            let (base, next) =
                (address.clone().split(|term| algebra.is_pointer(term)).0, bases.len());
            let own = *bases.entry(base).or_insert(next % MOST_CHAINS);
            // The two addresses of a copy need two registers.
            let number =
                if taken.replace(own) == Some(own) { (own + 1) % MOST_CHAINS } else { own };
            chains.resize_with(chains.len().max(number + 1), || Chain {
                chained: ledger.zeroed_variable(),
                direct: ledger.zeroed_variable(),
            });
            let Chain { chained, direct } = chains[number];
            let address = ledger.pin(&before, before.to_word(instruction.operands()[*operand]));
            chained.add(&before, before.subtract(address, direct.get(&before)));
            direct.set(&before, address);
            ledger.hold(&before, &[chained]);
            instruction.set_operand(*operand, before.to_pointer(chained.get(&before)));
            ledger.hold(&after, &[chained]);
        }
    }
    for &way_out in &flow.ways_out {
        let at = checks.before(way_out);
        for Chain { chained, direct } in &chains {
            ledger.balance.add(&at, at.subtract(chained.get(&at), direct.get(&at)));
            chained.set(&at, at.word(0));
            direct.set(&at, at.word(0));
        }
    }
}
