//! Turns the hidden loads of `byval` arguments into block copies, which are protected like any other.
//!
//! The back end copies such an argument to the stack through registers that no barrier holds. Here it
//! is first copied to a slot of the frame, whose address the program does not compute.

use crate::access::{LONGEST_INLINE_COPY, is_fixed_address};
use crate::algebra::Algebra;
use crate::llvm::{Builder, Function, Module};

/// Returns the number of arguments that are too large to protect.
pub fn copy_arguments(module: Module, function: Function) -> usize {
    // The back end copies up to eight vectors of 16 bytes with moves, or four if it optimises for
    // size. It copies more with `rep movs`, whose registers are unchecked whatever the source is.
    let max_byte_count = if function.has("optsize") { 64 } else { 128 };
    let mut skipped_count = 0;
    let mut algebra = Algebra::new(module);
    for call in function.instructions() {
        for argument in call.get_by_value_arguments(module) {
            let source = call.operands()[argument.index];
            if argument.byte_count > max_byte_count || source.address_space() != Some(0) {
                skipped_count += 1;
                continue;
            }
            if is_fixed_address(&algebra.polynomial(source), &algebra) {
                continue;
            }
            let entry = Builder::before(function.blocks()[0].instructions()[0]);
            let slot = entry.allocate_bytes(argument.byte_count, argument.alignment);
            let builder = Builder::before(call);
            for start in (0..argument.byte_count).step_by(LONGEST_INLINE_COPY as usize) {
                builder.copy_bytes(
                    slot,
                    source,
                    start..argument.byte_count.min(start + LONGEST_INLINE_COPY),
                );
            }
            call.set_operand(argument.index, slot);
        }
    }
    skipped_count
}
