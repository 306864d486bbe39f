//! The functions that must go on a detour together.

use std::collections::{BTreeSet, HashMap};

use super::assembler::{is_movable, target};
use super::binary::Function;
use super::detour::is_cramped;

/// A function with no room for a jump at its start would trap at every call from old code. Copied
/// callers reach its copy directly, so they come along.
pub struct Callers {
    /// For each such function, those that call it, all by index.
    of_cramped: HashMap<usize, Vec<usize>>,
}

impl Callers {
    pub fn find(functions: &[Function]) -> Self {
        let cramped: HashMap<_, _> = (functions.iter().enumerate())
            .filter(|(_, function)| is_cramped(&function.instructions(0)))
            .map(|(index, function)| (function.start, index))
            .collect();
        let mut of_cramped = HashMap::<_, Vec<_>>::new();
        for (caller, function) in functions.iter().enumerate() {
            let instructions = function.instructions(0);
            let called: Vec<_> =
                instructions.iter().filter_map(|i| cramped.get(&target(i)?)).collect();
            if !called.is_empty() && is_movable(&instructions) {
                called
                    .into_iter()
                    .for_each(|&callee| of_cramped.entry(callee).or_default().push(caller));
            }
        }
        Self { of_cramped }
    }

    /// Those of `functions` with the `wanted` indices, and all that must come along, in order.
    pub fn gather<'a>(&self, functions: &'a [Function], wanted: &[usize]) -> Vec<&'a Function> {
        let (mut gathered, mut pending) = (BTreeSet::new(), wanted.to_vec());
        while let Some(index) = pending.pop() {
            if gathered.insert(index) {
                pending.extend(self.of_cramped.get(&index).into_iter().flatten());
            }
        }
        gathered.into_iter().map(|index| &functions[index]).collect()
    }
}
