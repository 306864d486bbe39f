//! What the back end would do for loads, and cannot once barriers fix their addresses and order.

use std::collections::{BTreeMap, HashMap};

use crate::algebra::Algebra;
use crate::llvm::{Function, Module, Value};

/// Removes each load whose value its block has just loaded or stored.
pub fn merge(module: Module, function: Function) {
    let (mut algebra, mut repeats) = (Algebra::new(module), Vec::new());
    let mut address =
        |pointer: Value| (pointer.address_space() == Some(0)).then(|| algebra.polynomial(pointer));
    for block in function.blocks() {
        let mut known = BTreeMap::new();
        for instruction in block.instructions() {
            if !instruction.lets_loads_pass() {
                known.clear();
            }
            match instruction.operands()[..] {
                [pointer] if instruction.is_plain_load() => {
                    let Some(address) = address(pointer) else { continue };
                    let value = *known.entry(address).or_insert(instruction);
                    if value != instruction && value.has_type_of(instruction) {
                        repeats.push((instruction, value));
                    }
                }
                // A load might itself be removed.
                [value, pointer] if instruction.is_plain_store() && !value.is_plain_load() => {
                    known.extend(address(pointer).map(|address| (address, value)));
                }
                _ => {}
            }
        }
    }
    for (repeat, value) in repeats {
        // What one load promised of its value, the other may not have.
        if value.is_plain_load() {
            ["range", "nonnull", "align", "nofpclass"]
                .into_iter()
                .for_each(|kind| value.remove_metadata(kind));
        }
        repeat.erase(Some(value));
    }
}

/// Moves each load down to its first use, which spares registers.
pub fn sink(function: Function) {
    for block in function.blocks() {
        // The loads that have met neither a use nor a write, each with its place in the block.
        let mut waiting = HashMap::<Value, usize>::new();
        for (place, instruction) in block.instructions().into_iter().enumerate() {
            let mut due: Vec<_> = match instruction.lets_loads_pass() {
                true => {
                    instruction.operands().iter().filter_map(|x| waiting.remove_entry(x)).collect()
                }
                false => waiting.drain().collect(),
            };
            due.sort_by_key(|&(_, place)| place);
            due.into_iter().for_each(|(load, _)| load.move_before(instruction));
            if instruction.is_plain_load() {
                waiting.insert(instruction, place);
            }
        }
    }
}
