//! What the sweeps of one depth have in common, kept from each to the next.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use super::pipeline::Pipeline;
use super::task::Task;
use crate::{Cells, Operator};

/// Beyond so many, the tiles are numerous and large enough for their tasks to be made anew.
pub(super) const MOST_TASKS: usize = 1 << 12;

type Tasks<T> = HashMap<[Range<isize>; 3], Vec<Task<T>>>;

#[derive(Debug)]
pub(super) struct Course<T> {
    pub pipeline: Pipeline,
    /// The grid with its ghost cells.
    pub padded: Cells,
    /// By tile. On a small grid, making a task takes longer than doing it.
    tasks: Mutex<Tasks<T>>,
    most_tiles: usize,
}

impl<T> Course<T> {
    pub fn new(operator: &Operator, depth: usize) -> Self {
        let pipeline = Pipeline::new(operator, depth);
        // A task holds its weights.
        let most_tiles =
            if operator.has_steady_weights() { MOST_TASKS / pipeline.nodes.len() } else { 0 };
        Self { most_tiles, pipeline, padded: operator.padded(), tasks: Mutex::default() }
    }

    pub fn take_tasks(&self, tile: &Cells) -> Option<Vec<Task<T>>> {
        self.lock().remove(&tile.0)
    }

    pub fn keep_tasks(&self, tile: &Cells, tasks: Vec<Task<T>>) {
        let mut kept = self.lock();
        if kept.len() < self.most_tiles {
            tasks.iter().for_each(|task| task.signal.set(None));
            kept.insert(tile.0.clone(), tasks);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Tasks<T>> {
        self.tasks.lock().expect("no thread panics with the lock")
    }
}
