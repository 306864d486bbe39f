//! Keeps tail calls in tail position. A check after one would make it use a stack frame, and a
//! recursion that ran in constant space would overflow the stack.

use std::collections::HashSet;
use std::iter::successors;

use crate::llvm::{Block, Function, Opcode, Value};

/// Whether the back end may turn `instruction` into a jump, so that the check must come before it.
pub fn is_tail_call(instruction: Value) -> bool {
    instruction.is_marked_tail_call()
        && get_intrinsic_name(instruction).is_none()
        && find_return(instruction).is_some()
}

/// Moves the check of each return block that follows a tail call into the block's predecessors. The
/// back end copies such a block to the call only if it holds nothing but the return.
pub fn hoist_return_checks(function: Function, checked: &mut Vec<Value>) {
    let tail_calls = checked.iter().copied().filter(|&instruction| is_tail_call(instruction));
    let shared_returns: HashSet<_> = tail_calls
        .filter_map(|call| find_return(call).filter(|found| found.block() != call.block()))
        .collect();
    checked.retain(|instruction| !shared_returns.contains(instruction));
    for block in function.blocks() {
        let leads_to_return =
            block.successors().any(|next| shared_returns.contains(&next.terminator()));
        if leads_to_return && !checked.contains(&block.terminator()) {
            checked.push(block.terminator());
        }
    }
}

/// The `ret` that follows `call` with no code between them, in its block or in the only successor.
fn find_return(call: Value) -> Option<Value> {
    let skip_from =
        |first| successors(first, |&each| Value::get_next(each)).find(|&each| !emits_no_code(each));
    let next = skip_from(call.get_next())?;
    let last = match find_jump_target(next) {
        Some(block) => skip_from(block.instructions().first().copied())?,
        None => next,
    };
    (last.opcode() == Some(Opcode::LLVMRet)).then_some(last)
}

fn find_jump_target(instruction: Value) -> Option<Block> {
    let block = instruction.block()?;
    let is_jump = block.terminator() == instruction && instruction.operands().len() == 1;
    block.successors().next().filter(|_| is_jump)
}

fn emits_no_code(instruction: Value) -> bool {
    use Opcode::*;
    let is_marker = |name: String| {
        ["lifetime.", "assume", "experimental.noalias."]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    };
    matches!(
        instruction.opcode(),
        Some(LLVMPHI | LLVMBitCast | LLVMTrunc | LLVMExtractValue | LLVMInsertValue)
    ) || get_intrinsic_name(instruction).is_some_and(is_marker)
}

/// The name of the intrinsic that `call` calls, without `llvm.`.
fn get_intrinsic_name(call: Value) -> Option<String> {
    call.callee()?.value().name().strip_prefix("llvm.").map(Into::into)
}
