//! The faults of one trial: when they are due, and what they did.

use std::ops::Range;

use itertools::Itertools;
use ndarray::ArrayViewMutD;
use rand::{RngExt, SeedableRng};

use super::word::{Word, difference, to_bits};
use super::{Model, Region, Setup, Target};
use crate::{Fault, Stream};

/// A fault that is to strike once `step` steps have been taken.
#[derive(Clone, Copy, Debug)]
pub struct Due {
    /// The number of steps before it, counted from the start of the run.
    pub step: u64,
    /// The kind of memory.
    pub target: Target,
    /// Which of the [regions](super::Simulation::regions) with that target, from 0.
    pub array: usize,
    phase: u32,
    fault: usize,
}

impl Due {
    /// For a step that has so many `phases`, such as kernels: the one after which it strikes.
    pub fn phase(&self, phases: usize) -> usize {
        self.phase as usize % phases
    }
}

#[derive(Debug)]
struct Planned {
    due: Due,
    region: String,
    /// Each strike starts from a copy, so a stuck bit is the same one each time.
    stream: Stream,
    has_struck: bool,
    has_landed: bool,
}

/// Holds the faults of one trial. The default has none.
///
/// The code that takes the steps asks what is [`due`](Self::due), stops there, and hands over an
/// array to [`strike`](Self::strike). So kernels need no hook, and a detector sees only the damage.
#[derive(Debug, Default)]
pub struct Injector {
    model: Model,
    steps: u64,
    planned: Vec<Planned>,
    pub(super) landed: Vec<Fault>,
}

impl Injector {
    /// Draws each fault's step, and its region in proportion to the regions' words.
    pub(super) fn draw(setup: &Setup, regions: &[Region], steps: u64, stream: &mut Stream) -> Self {
        let targeted = || {
            regions.iter().enumerate().filter(|(_, region)| setup.targets.contains(&region.target))
        };
        let words: usize = targeted().map(|(_, region)| region.words).sum();
        let span = setup.within.map_or(steps, |within| within.min(steps));
        let first = stream.random_range(1..=steps - span + 1);
        let plan = |fault| {
            let (step, word) =
                (first + stream.random_range(0..span), stream.random_range(0..words));
            let mut passed = 0;
            let holds_word = |(_, region): &(usize, &Region)| {
                passed += region.words;
                word < passed
            };
            let (index, Region { name, target, .. }) =
                targeted().find(holds_word).expect("a word of some region");
            let array = regions[..index].iter().filter(|earlier| earlier.target == *target).count();
            let due = Due { step, target: *target, array, phase: stream.random(), fault };
            let stream = Stream::from_rng(stream);
            Planned { due, region: name.clone(), stream, has_struck: false, has_landed: false }
        };
        Self {
            model: setup.model,
            steps,
            planned: (0..setup.faults).map(plan).collect(),
            landed: Vec::new(),
        }
    }

    /// The faults that are due after one of `steps`, in order. One that has struck is not due again
    /// in a replay, unless it is a stuck bit.
    pub fn due(&self, steps: Range<u64>) -> Vec<Due> {
        let times = self.planned.iter().flat_map(|planned| {
            let Due { step, target, .. } = planned.due;
            // A damaged table is built anew in other memory, where no bit is stuck.
            let is_lasting = self.model == Model::StuckBit && target != Target::Tables;
            let (first, last) = match (is_lasting, planned.has_struck) {
                (false, false) => (step, step),
                (false, true) => (1, 0),
                (true, false) => (step, u64::MAX),
                (true, true) => (0, u64::MAX),
            };
            (first.max(steps.start + 1)..=last.min(steps.end))
                .map(|step| Due { step, ..planned.due })
        });
        times.sorted_by_key(|due| due.step).collect()
    }

    /// Lets a fault strike somewhere among the `values` of its region, whose size is about `scale`.
    /// Words that are no numbers have none, and neither has their fault.
    pub fn strike<W: Word>(
        &mut self,
        due: Due,
        mut values: ArrayViewMutD<'_, W>,
        scale: impl Into<Option<f64>>,
    ) {
        let scale = scale.into();
        let planned = &mut self.planned[due.fault];
        planned.has_struck = true;
        if values.is_empty() {
            return;
        }
        let shape = values.shape().to_vec();
        let read = |index| values[&cell(index, &shape)[..]];
        let mut fault = Fault::default();
        for (index, new) in self.model.changes(values.len(), read, &mut planned.stream.clone()) {
            let at = cell(index, &shape);
            let old = std::mem::replace(&mut values[&at[..]], new);
            if let Some(bit) = (to_bits(old) ^ to_bits(new)).checked_ilog2() {
                fault.bit = fault.bit.max(Some(bit));
                fault.size =
                    scale.map(|scale| difference(old, new, scale).max(fault.size.unwrap_or(0.0)));
                if fault.at.is_empty() {
                    fault.at = at;
                }
            }
        }
        if fault.bit.is_some() && !std::mem::replace(&mut planned.has_landed, true) {
            let (step, time) = (Some(due.step), Some(due.step as f64 / self.steps as f64));
            self.landed.push(Fault { step, time, region: Some(planned.region.clone()), ..fault });
        }
    }

    pub(super) fn first_step(&self) -> Option<u64> {
        self.planned.iter().map(|planned| planned.due.step).min()
    }

    /// Whether all that the faults will ever do is in the arrays now. A stuck bit strikes again,
    /// and a damaged table may raise an alarm at any time.
    pub(super) fn is_spent(&self) -> bool {
        let is_spent =
            |planned: &Planned| planned.has_struck && planned.due.target != Target::Tables;
        self.model != Model::StuckBit && self.planned.iter().all(is_spent)
    }
}

/// The cell at `index` in row-major order.
fn cell(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut cell = vec![0; shape.len()];
    for (place, length) in cell.iter_mut().zip(shape).rev() {
        (*place, index) = (index % length, index / length);
    }
    cell
}
