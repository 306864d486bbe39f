//! Keeps each access in the registers of its barrier, where the back end cannot be extended.
//!
//! The register allocator may reload a spilled register for an access, and again for the barrier after
//! it, which loses a fault in the first copy. `reloads.cpp` repairs that in LLVM 22, but the C API
//! cannot add a machine pass. So the listing is searched, and in the few functions that have such an
//! access the barriers are made to copy their registers. A copy lives only from one barrier to the
//! next, which leaves the allocator nothing to gain from spilling it.

use std::collections::{BTreeSet, HashSet};

use crate::llvm::{Backend, Function};
use crate::settings::readable_name;
use crate::target::Target;

/// Changes the barriers of the affected functions, and returns the final listing.
pub fn prevent_lost_faults(backend: &Backend) -> Result<String, String> {
    let target = Target::of(backend.module)?;
    let find_functions = |listing: &str| {
        let names = find_double_reloads(listing);
        let mut functions = backend.module.definitions();
        functions.retain(|function| names.contains(function.value().name().as_str()));
        functions
    };
    let listing = backend.emit_listing()?;
    let functions = find_functions(&listing);
    if functions.is_empty() {
        return Ok(listing);
    }
    functions.into_iter().for_each(|function| use_copying_barriers(function, target));
    let listing = backend.emit_listing()?;
    for function in find_functions(&listing) {
        eprintln!(
            "stencilguard: warning: {}: an access that was counted as protected is not, for lack \
             of registers",
            readable_name(function)
        );
    }
    Ok(listing)
}

/// The symbols of the functions in which a reloaded register is used in an address, and a register of
/// the next barrier is reloaded after that.
fn find_double_reloads(listing: &str) -> BTreeSet<&str> {
    let mut symbols = BTreeSet::new();
    let mut symbol = "";
    // The registers that were reloaded since the last barrier or label.
    let mut reloaded = HashSet::new();
    let mut follows_access = false;
    for line in listing.lines() {
        let (outside, address) = split_operands(line);
        let barrier = line.split_once(" failamp ").map(|(_, registers)| registers);
        if let Some((_, name)) = line.split_once("-- Begin function ") {
            symbol = name;
        }
        if barrier.is_some() || !line.starts_with(char::is_whitespace) {
            let mut registers = barrier.unwrap_or_default().split_whitespace();
            if follows_access && registers.any(|register| reloaded.contains(register)) {
                symbols.insert(symbol);
            }
            reloaded.clear();
            follows_access = false;
        } else if line.ends_with("Reload") {
            reloaded.extend(outside);
        } else if !follows_access
            && !line.trim_start().starts_with("lea")
            && address.iter().any(|register| reloaded.contains(register))
        {
            reloaded.clear();
            follows_access = true;
        }
    }
    symbols
}

/// The words of an instruction outside its memory operand, and those inside it.
fn split_operands(line: &str) -> (Vec<&str>, Vec<&str>) {
    let mut parts = line.split(['(', ')', '[', ']']).map(|part| part.split([' ', '\t', ',']));
    let mut next_words = || parts.next().into_iter().flatten().filter(|word| !word.is_empty());
    let (before, inside, after) = (next_words(), next_words(), next_words());
    (before.chain(after).collect(), inside.collect())
}

fn use_copying_barriers(function: Function, target: Target) {
    for call in function.instructions() {
        if !call.get_assembly_text().is_some_and(|text| text.starts_with("/* failamp")) {
            continue;
        }
        let count = call.operands().len() - 1;
        // The comment names the inputs, which are the registers of the access before it.
        let inputs: String = (count..2 * count).map(|input| format!(" ${input}")).collect();
        let moves: String =
            (0..count).map(|output| target.format_move(count + output, output)).collect();
        let constraints = "=&r,".repeat(count) + &"r,".repeat(count) + "~{memory}";
        call.replace_assembly(&format!("/* failamp{inputs} */{moves}"), &constraints);
    }
}
