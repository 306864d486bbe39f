//! The ways out of a function, and the loops through which streams can run.

use std::collections::{HashMap, HashSet};

use crate::llvm::{Block, Function, Opcode, Value};
use crate::loops::{NaturalLoop, find_loops};
use crate::tail_calls::{hoist_return_checks, is_tail_call};

/// Each way out adds up all streams around it, so a loop with more of them gets no streams.
const MOST_WAYS_OUT: usize = 16;

/// Whether control may never come back from this instruction. A call that may throw, jump, exit or
/// print is a way out, so the check before it covers unwinding too.
pub fn is_way_out(instruction: Value) -> bool {
    use Opcode::*;
    match instruction.opcode() {
        Some(LLVMRet | LLVMResume | LLVMInvoke | LLVMCallBr) => true,
        Some(LLVMCall) => {
            let comes_back = instruction.promises("willreturn") && instruction.promises("nounwind");
            !comes_back || instruction.must_be_tail_call() || is_tail_call(instruction)
        }
        _ => false,
    }
}

/// A loop that is entered from one block, and repeats from one.
pub struct Loop {
    pub preheader: Block,
    pub latch: Block,
    /// The blocks outside that it leads to, and that nothing else leads to.
    pub exits: Vec<Block>,
    pub ways_out: Vec<Value>,
    blocks: HashSet<Block>,
}

impl Loop {
    fn new(natural: &NaturalLoop) -> Option<Self> {
        let (preheader, latch) = natural.preheader_and_latch?;
        let blocks: HashSet<_> = natural.blocks.iter().copied().collect();
        let mut seen = blocks.clone();
        let successors = natural.blocks.iter().flat_map(|block| block.successors());
        let exits = successors.filter(|&block| seen.insert(block)).collect();
        // In a cycle with several entries, a latch can run twice in one trip.
        let ends_trip =
            latch.successors().all(|next| next == natural.blocks[0] || !blocks.contains(&next));
        let mut ways_out: Vec<_> =
            natural.blocks.iter().flat_map(|block| block.instructions()).collect();
        ways_out.retain(|&instruction| is_way_out(instruction));
        // After a `longjmp`, some registers would be as they were, and others as they are.
        let returns_twice = ways_out.iter().any(|call| call.promises("returns_twice"));
        let is_plain = ends_trip && !returns_twice && ways_out.len() <= MOST_WAYS_OUT;
        is_plain.then_some(Self { preheader, latch, exits, ways_out, blocks })
    }

    pub fn defines(&self, value: Value) -> bool {
        value.block().is_some_and(|block| self.blocks.contains(&block))
    }
}

pub struct Flow {
    pub loops: Vec<Loop>,
    innermost: HashMap<Block, Option<usize>>,
    pub ways_out: Vec<Value>,
}

impl Flow {
    pub fn new(function: Function) -> Self {
        let mut ways_out = function.instructions();
        ways_out.retain(|&instruction| is_way_out(instruction));
        // Nothing may stand between such a call and its return.
        ways_out.dedup_by(|_, earlier| earlier.must_be_tail_call());
        hoist_return_checks(function, &mut ways_out);
        let (mut loops, mut innermost) = (Vec::new(), HashMap::new());
        for natural in find_loops(function) {
            let plain = Loop::new(&natural);
            let index = plain.is_some().then_some(loops.len());
            innermost.extend(natural.blocks.iter().map(|&block| (block, index)));
            loops.extend(plain);
        }
        Self { loops, innermost, ways_out }
    }

    /// The innermost loop around an instruction, if that is one of `loops`.
    pub fn loop_of(&self, instruction: Value) -> Option<usize> {
        *self.innermost.get(&instruction.block()?)?
    }
}
