//! Finds the natural loops of a function. LLVM's own analysis has no C API.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::llvm::{Block, Function, Opcode};

pub struct NaturalLoop {
    /// The header is first.
    pub blocks: Vec<Block>,
    /// Present if the loop has one of each, and only the loop leads to its exits.
    pub preheader_and_latch: Option<(Block, Block)>,
}

/// Returns outer loops before the loops within them.
pub fn find_loops(function: Function) -> Vec<NaturalLoop> {
    let graph = Graph::new(function);
    (0..graph.blocks.len()).filter_map(|header| graph.find_loop(header)).collect()
}

/// The reachable blocks, indexed in reverse postorder, so that a block follows its dominators.
struct Graph {
    blocks: Vec<Block>,
    /// For each block, the source of each edge to it.
    predecessors: Vec<Vec<usize>>,
    successors: Vec<Vec<usize>>,
    immediate_dominators: Vec<usize>,
}

impl Graph {
    fn new(function: Function) -> Self {
        let blocks = sort_in_reverse_postorder(function.blocks()[0]);
        let indices: HashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let successors: Vec<Vec<usize>> = (blocks.iter())
            .map(|block| block.successors().map(|successor| indices[&successor]).collect())
            .collect();
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for (source, targets) in successors.iter().enumerate() {
            targets.iter().for_each(|&target| predecessors[target].push(source));
        }
        let immediate_dominators = compute_immediate_dominators(&predecessors);
        Self { blocks, predecessors, successors, immediate_dominators }
    }

    fn dominates(&self, dominator: usize, mut block: usize) -> bool {
        while block > dominator {
            block = self.immediate_dominators[block];
        }
        block == dominator
    }

    /// The blocks that reach a back edge to `header` without passing through `header`.
    fn find_loop(&self, header: usize) -> Option<NaturalLoop> {
        let (latches, entries): (Vec<usize>, Vec<usize>) =
            self.predecessors[header].iter().partition(|&&source| self.dominates(header, source));
        if latches.is_empty() {
            return None;
        }
        let mut members = BTreeSet::from([header]);
        let mut pending = latches.clone();
        while let Some(block) = pending.pop() {
            if members.insert(block) {
                pending.extend(&self.predecessors[block]);
            }
        }
        let has_dedicated_exits = (members.iter().flat_map(|&block| &self.successors[block]))
            .filter(|successor| !members.contains(successor))
            .all(|&exit| self.predecessors[exit].iter().all(|source| members.contains(source)));
        let preheader_and_latch = match (&entries[..], &latches[..]) {
            (&[entry], &[latch]) if has_dedicated_exits && self.can_be_preheader(entry) => {
                Some((self.blocks[entry], self.blocks[latch]))
            }
            _ => None,
        };
        let blocks = members.into_iter().map(|index| self.blocks[index]).collect();
        Some(NaturalLoop { blocks, preheader_and_latch })
    }

    fn can_be_preheader(&self, block: usize) -> bool {
        self.successors[block].len() == 1
            && self.blocks[block].terminator().opcode() != Some(Opcode::LLVMCallBr)
    }
}

fn sort_in_reverse_postorder(entry: Block) -> Vec<Block> {
    let mut visited = HashSet::from([entry]);
    let mut stack = vec![(entry, entry.successors())];
    let mut postorder = Vec::new();
    while let Some((block, successors)) = stack.last_mut() {
        if let Some(next) = successors.find(|&successor| visited.insert(successor)) {
            stack.push((next, next.successors()));
        } else {
            postorder.push(*block);
            stack.pop();
        }
    }
    postorder.reverse();
    postorder
}

/// The iterative algorithm of Cooper, Harvey and Kennedy, on indices in reverse postorder.
fn compute_immediate_dominators(predecessors: &[Vec<usize>]) -> Vec<usize> {
    const UNKNOWN: usize = usize::MAX;
    let mut dominators = vec![UNKNOWN; predecessors.len()];
    dominators[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (block, sources) in predecessors.iter().enumerate().skip(1) {
            let find_common_dominator = |mut left: usize, mut right: usize| {
                while left != right {
                    (left, right) = (left.min(right), dominators[left.max(right)]);
                }
                left
            };
            let dominator = (sources.iter().copied())
                .filter(|&source| dominators[source] != UNKNOWN)
                .reduce(find_common_dominator)
                .expect("a predecessor comes earlier in reverse postorder");
            changed |= std::mem::replace(&mut dominators[block], dominator) != dominator;
        }
    }
    dominators
}
