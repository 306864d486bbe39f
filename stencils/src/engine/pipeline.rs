//! Several steps unrolled into one chain of nodes, which a sweep runs plane by plane.
//!
//! Each node runs as many planes ahead as its readers need, and keeps only the planes that they
//! have yet to read. So a sweep moves the state through memory once, however many steps it takes.

use std::collections::BTreeMap;

use super::rings::Seat;
use crate::operator::Value;
use crate::{Cells, Offset, Operator};

#[derive(Clone, Copy, Debug)]
pub(super) enum Work {
    /// Bring a state or data array, or ones, into the cache.
    Load(Value),
    /// Compute a stage of one of the sweep's steps.
    Compute { stage: usize, step: usize },
    /// Write an array of the final state.
    Store { array: usize, from: usize },
}

#[derive(Debug)]
pub(super) struct Node {
    pub work: Work,
    /// The node behind each value that this one reads.
    pub inputs: BTreeMap<Value, usize>,
    /// The cells that this node must supply, for the one cell at the origin to be stored.
    pub halo: Cells,
    /// The oldest plane, from the one being stored, that some reader still needs.
    oldest: isize,
    /// The nodes of which this one is the last reader.
    releases: Vec<usize>,
    /// One of those whose cells it overwrites as it goes.
    pub replaces: Option<usize>,
    /// The least row and the least column at which it reads that one.
    pub behind: [isize; 2],
    pub seat: Seat,
}

impl Node {
    /// How many planes ahead of the stores this node runs.
    pub fn lead(&self) -> isize {
        self.halo.0[0].end - 1
    }

    /// How many planes it keeps from one round to the next.
    fn kept_planes(&self) -> usize {
        (self.lead() - self.oldest) as usize
    }
}

/// The nodes of a sweep, each after those that it reads.
#[derive(Debug)]
pub(super) struct Pipeline {
    pub nodes: Vec<Node>,
    /// For each track, the planes that its nodes keep.
    pub tracks: Vec<usize>,
    /// The widest of any node.
    pub halo: Cells,
}

impl Pipeline {
    pub fn new(operator: &Operator, steps: usize) -> Self {
        let mut pipeline = Self { nodes: Vec::new(), tracks: Vec::new(), halo: Cells::ORIGIN };
        let mut holders = BTreeMap::new();
        for step in 0..steps {
            for (index, stage) in operator.stages.iter().enumerate() {
                let inputs = stage.inputs().map(|(v, _)| (v, pipeline.holder(v, &mut holders)));
                let inputs = inputs.collect();
                let node = pipeline.push(Work::Compute { stage: index, step }, inputs);
                holders.insert(Value::Stage(index), node);
            }
            let results = operator.results.iter();
            let results: Vec<_> = results.map(|&v| pipeline.holder(v, &mut holders)).collect();
            holders.extend((0..).map(Value::State).zip(results));
        }
        for array in 0..operator.results.len() {
            let from = pipeline.holder(Value::State(array), &mut holders);
            pipeline.push(Work::Store { array, from }, BTreeMap::new());
        }
        pipeline.trace_needs(operator);
        (0..pipeline.nodes.len()).for_each(|node| pipeline.choose_replaced(node, operator));
        pipeline.seat_nodes();
        pipeline
    }

    /// The node that holds `value`, which is loaded if none does yet.
    fn holder(&mut self, value: Value, holders: &mut BTreeMap<Value, usize>) -> usize {
        *holders.entry(value).or_insert_with(|| self.push(Work::Load(value), BTreeMap::new()))
    }

    fn push(&mut self, work: Work, inputs: BTreeMap<Value, usize>) -> usize {
        self.nodes.push(Node {
            work,
            inputs,
            halo: Cells::ORIGIN,
            oldest: 0,
            releases: Vec::new(),
            seat: Seat::default(),
            replaces: None,
            behind: [0; 2],
        });
        self.nodes.len() - 1
    }

    /// Works back from the stores to what each node must supply, and for how long.
    fn trace_needs(&mut self, operator: &Operator) {
        let mut is_read = vec![false; self.nodes.len()];
        for reader in (0..self.nodes.len()).rev() {
            let node = &self.nodes[reader];
            let (halo, lead) = (node.halo.clone(), node.lead());
            let reads: Vec<(usize, Offset)> = match node.work {
                Work::Load(_) => Vec::new(),
                Work::Store { from, .. } => vec![(from, [0; 3])],
                Work::Compute { stage, .. } => {
                    let inputs = operator.stages[stage].inputs();
                    inputs.map(|(value, offset)| (node.inputs[&value], offset)).collect()
                }
            };
            if !is_read[reader] && !matches!(node.work, Work::Store { .. }) {
                self.nodes[reader].releases.push(reader);
            }
            for (source, offset) in reads {
                let is_last_reader = !std::mem::replace(&mut is_read[source], true);
                if is_last_reader {
                    self.nodes[reader].releases.push(source);
                    self.nodes[source].oldest = isize::MAX;
                }
                let source = &mut self.nodes[source];
                source.halo = source.halo.hull(&halo.shifted(offset));
                self.halo = self.halo.hull(&source.halo);
                source.oldest = source.oldest.min(lead + offset[0]);
            }
        }
    }

    /// Lets a node overwrite the oldest plane of an input once it has read it. Those cells are in the
    /// nearest cache, and no others need be fetched.
    fn choose_replaced(&mut self, index: usize, operator: &Operator) {
        let node = &self.nodes[index];
        let Work::Compute { stage, .. } = node.work else { return };
        let reads = operator.stages[stage].sums.iter().flat_map(|sum| &sum.reads);
        let spent = node.inputs.iter().filter(|(value, source)| {
            matches!(value, Value::State(_) | Value::Stage(_)) && node.releases.contains(source)
        });
        let choices = spent.filter_map(|(_, &source)| {
            let own = reads.clone().filter(|read| node.inputs[&read.value] == source);
            let offsets = own.map(|read| read.offset);
            let behind = offsets
                .clone()
                .fold([0; 2], |[row, column], [_, y, x]| [y.min(row), x.min(column)]);
            // A plane that is read behind the cell in hand is not spent before the next.
            let [plane, row, column] = offsets.min()?;
            let is_spent = [row, column] >= [0; 2];
            let written = node.lead() + plane - isize::from(!is_spent);
            (is_spent || plane < 0).then_some((behind, written, source))
        });
        let Some((behind, written, source)) = choices.max() else { return };
        (self.nodes[index].replaces, self.nodes[index].behind) = (Some(source), behind);
        self.nodes[source].oldest = self.nodes[source].oldest.min(written);
    }

    /// Puts each node on the track that was last set free, or on a new one.
    fn seat_nodes(&mut self) {
        let mut free = Vec::new();
        for index in 0..self.nodes.len() {
            let replaced = self.nodes[index].replaces;
            free.extend(replaced.map(|source| self.nodes[source].seat.track));
            let node = &mut self.nodes[index];
            if !matches!(node.work, Work::Store { .. }) {
                let track = free.pop().unwrap_or(self.tracks.len());
                self.tracks.resize(self.tracks.len().max(track + 1), 0);
                node.seat = Seat { track, rise: -node.lead() - self.tracks[track].cast_signed() };
                self.tracks[track] += node.kept_planes();
            }
            let released =
                self.nodes[index].releases.iter().filter(|&&node| Some(node) != replaced);
            free.extend(released.map(|&source| self.nodes[source].seat.track));
        }
        for node in &mut self.nodes {
            node.seat.rise += self.tracks[node.seat.track].cast_signed();
        }
    }
}
