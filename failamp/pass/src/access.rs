//! Finds the instructions that touch memory, and sorts out those that cannot be protected.

use crate::algebra::Algebra;
use crate::flow::is_way_out;
use crate::llvm::{Function, Module, Opcode, Value};
use crate::polynomial::Polynomial;
use crate::report::{Reason, Tally};

/// Up to this many bytes, the back end makes loads and stores of a block copy, and not a call.
pub const LONGEST_INLINE_COPY: i64 = 64;

pub struct Access {
    pub instruction: Value,
    /// Accesses of one span are in one block, with no way out between them.
    pub span: usize,
    /// The numbers of its pointer operands, and their values.
    pub addresses: Vec<(usize, Polynomial)>,
}

/// The accesses that can be protected, in the order of their blocks.
pub fn find(function: Function, algebra: &mut Algebra, tally: &mut Tally) -> Vec<Access> {
    let (mut accesses, mut span) = (Vec::new(), 0);
    for block in function.blocks() {
        span += 1;
        for instruction in block.instructions() {
            span += usize::from(is_way_out(instruction));
            match pointer_operands(instruction).map(|found| addresses(instruction, found?, algebra))
            {
                Some(Ok(addresses)) => accesses.push(Access { instruction, span, addresses }),
                Some(Err(reason)) => tally.skip(reason, 1),
                None => {}
            }
        }
    }
    accesses
}

pub fn count(module: Module, function: Function) -> usize {
    let count_accesses = |instruction: Value| {
        usize::from(pointer_operands(instruction).is_some())
            + instruction.get_by_value_arguments(module).len()
    };
    function.instructions().into_iter().map(count_accesses).sum()
}

/// Whether `address` is a constant offset in the frame or in a static variable.
pub fn is_fixed_address(address: &Polynomial, algebra: &Algebra) -> bool {
    address.inputs().all(|input| algebra.value(input).has_fixed_place())
}

fn addresses(
    instruction: Value,
    operands: &[usize],
    algebra: &mut Algebra,
) -> Result<Vec<(usize, Polynomial)>, Reason> {
    let mut addresses = Vec::new();
    for &operand in operands {
        let pointer = instruction.operands()[operand];
        if pointer.address_space() != Some(0) {
            return Err(Reason::AddressSpace);
        }
        let address = algebra.polynomial(pointer);
        if !is_fixed_address(&address, algebra) {
            addresses.push((operand, address));
        }
    }
    if addresses.is_empty() { Err(Reason::FixedPlace) } else { Ok(addresses) }
}

/// `None` if the instruction is no access.
fn pointer_operands(instruction: Value) -> Option<Result<&'static [usize], Reason>> {
    use Opcode::*;
    match instruction.opcode()? {
        LLVMLoad | LLVMAtomicRMW | LLVMAtomicCmpXchg => Some(Ok(&[0])),
        LLVMStore => Some(Ok(&[1])),
        LLVMVAArg => Some(Err(Reason::Unknown)),
        LLVMCall | LLVMInvoke | LLVMCallBr => pointer_arguments(instruction),
        _ => None,
    }
}

fn pointer_arguments(call: Value) -> Option<Result<&'static [usize], Reason>> {
    let operands = call.operands();
    // The last operand is what is called.
    operands.iter().rev().skip(1).find(|argument| argument.address_space().is_some())?;
    if call.is_assembly() {
        return Some(Err(Reason::Assembly));
    }
    let name = call.callee()?.value().name();
    // The back end expands these into loads of its own if their size is a small constant.
    if matches!(name.as_str(), "memcmp" | "bcmp") {
        return Some(Err(Reason::BlockCopy));
    }
    let words: Vec<_> = name.strip_prefix("llvm.")?.split('.').collect();
    let copy = |pointers| {
        let is_short = matches!(operands[2].constant(), Some(0..=LONGEST_INLINE_COPY));
        if is_short && !is_way_out(call) { Ok(pointers) } else { Err(Reason::BlockCopy) }
    };
    Some(match words[..] {
        ["masked", "load" | "expandload", ..] => Ok(&[0]),
        ["masked", "store" | "compressstore", ..] => Ok(&[1]),
        ["memcpy" | "memmove", ..] => copy(&[0, 1][..]),
        ["memset", ..] => copy(&[0][..]),
        ["lifetime" | "invariant" | "launder" | "strip" | "assume" | "prefetch" | "eh", ..]
        | ["ptrmask" | "objectsize" | "threadlocal" | "stackrestore" | "va_end", ..] => {
            return None;
        }
        _ => Err(Reason::Unknown),
    })
}
