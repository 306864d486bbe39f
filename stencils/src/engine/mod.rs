//! The fast stepper: SIMD, threads and tiling over time, for any operator.

mod addresses;
mod copy;
mod cost;
mod course;
mod form;
mod frame;
mod kernel;
mod passage;
mod pipeline;
mod prefetch;
mod program;
mod recorder;
mod rings;
mod sweep;
mod task;
mod tiling;
mod vectors;
mod walls;

use std::ops::Range;

use self::sweep::Order;
pub(crate) use self::sweep::Sweeping;
pub use self::sweep::{Patch, Sweeper, Visitor};
pub use self::tiling::Tiling;
use crate::{Cells, Grid, Operator, Real};

/// A [`Sweeper`] with its arrays, which it rotates from sweep to sweep.
///
/// It holds two copies of the state, and a third once a state has been [saved](Self::save).
#[derive(Debug)]
pub struct Engine<T> {
    /// What does the stepping.
    pub sweeper: Sweeper<T>,
    /// The arrays of [`Stencil::data`](crate::Stencil::data).
    pub data: Vec<Grid<T>>,
    buffers: Vec<Vec<Grid<T>>>,
    current: usize,
    saved: Option<usize>,
}

impl<T: Real> Engine<T> {
    /// An engine with the arrays of [`Stencil::state`](crate::Stencil::state) and
    /// [`Stencil::data`](crate::Stencil::data), in their order.
    pub fn new(operator: Operator, state: Vec<Grid<T>>, data: Vec<Grid<T>>) -> Self {
        Self::with_sweeper(Sweeper::new(operator), state, data)
    }

    /// The same with a sweeper that is at hand.
    pub fn with_sweeper(sweeper: Sweeper<T>, state: Vec<Grid<T>>, data: Vec<Grid<T>>) -> Self {
        Self { sweeper, data, buffers: vec![state], current: 0, saved: None }
    }

    /// Takes the memory for `copies` of the state now, so that no sweep waits for the system.
    pub fn reserve(&mut self, copies: usize) {
        while self.buffers.len() < copies {
            self.add_buffer();
        }
    }

    /// Takes the state through `steps`, which are counted from the start of the run.
    pub fn advance(&mut self, steps: Range<u64>) {
        if !steps.is_empty() {
            self.advance_visiting(steps, &mut self.no_visitors());
        }
    }

    /// Advances, and shows every cell of the new state to one of the `visitors`.
    pub fn advance_visiting<V: Visitor<T>>(&mut self, steps: Range<u64>, visitors: &mut [V]) {
        let all = Cells::all(self.sweeper.shape());
        self.advance_core_last(steps, &all, |_| (), visitors);
    }

    /// Advances, and finishes all other cells before the `core`. In between it lends the new state to
    /// `hand_over`, which can send them on their way. The `visitors` see the core alone.
    pub fn advance_core_last<V: Visitor<T>>(
        &mut self,
        mut steps: Range<u64>,
        core: &Cells,
        hand_over: impl FnOnce(&[Grid<T>]),
        visitors: &mut [V],
    ) {
        // Sweeps of equal depth: a shallow one at the end would be bound by memory.
        let sweeps = (steps.end - steps.start).div_ceil(self.sweeper.tiling.depth as u64);
        for left in (2..=sweeps).rev() {
            let end = steps.start + (steps.end - steps.start).div_ceil(left);
            self.sweep(steps.start..end);
            steps.start = end;
        }
        let target = self.free_buffer();
        for rim in Cells::all(self.sweeper.shape()).without(core) {
            self.sweep_box(&rim, steps.clone(), target, &mut self.no_visitors());
        }
        hand_over(&self.buffers[target]);
        if !core.is_empty() {
            self.sweep_box(core, steps, target, visitors);
        }
        self.current = target;
    }

    /// The arrays of the state.
    pub fn state(&self) -> &[Grid<T>] {
        &self.buffers[self.current]
    }

    /// The arrays of the state, for writing. The saved state is not affected.
    pub fn state_mut(&mut self) -> &mut [Grid<T>] {
        if self.saved == Some(self.current) {
            self.sweep(0..0);
        }
        &mut self.buffers[self.current]
    }

    /// The arrays of the state, without the rest of the engine's memory.
    pub fn into_state(mut self) -> Vec<Grid<T>> {
        self.buffers.swap_remove(self.current)
    }

    /// Keeps the present state for [`Self::restore`], at no cost: later sweeps avoid its buffer.
    pub fn save(&mut self) {
        self.saved = Some(self.current);
    }

    /// Goes back to the saved state, and lends it out to be checked and mended.
    ///
    /// # Panics
    /// If none was saved.
    pub fn restore(&mut self) -> &mut [Grid<T>] {
        self.current = self.saved.expect("a saved state");
        &mut self.buffers[self.current]
    }

    /// The arrays of the saved state, for writing.
    ///
    /// # Panics
    /// If none was saved.
    pub fn saved_mut(&mut self) -> &mut [Grid<T>] {
        &mut self.buffers[self.saved.expect("a saved state")]
    }

    fn no_visitors(&self) -> Vec<()> {
        vec![(); self.sweeper.threads()]
    }

    fn sweep(&mut self, steps: Range<u64>) {
        let (all, target) = (Cells::all(self.sweeper.shape()), self.free_buffer());
        self.sweep_box(&all, steps, target, &mut self.no_visitors());
        self.current = target;
    }

    fn sweep_box<V: Visitor<T>>(
        &mut self,
        cells: &Cells,
        steps: Range<u64>,
        target: usize,
        visitors: &mut [V],
    ) {
        let buffers = self.buffers.get_disjoint_mut([self.current, target]);
        let [state, results] = buffers.expect("two different buffers");
        let state: Vec<_> = state.iter().map(Grid::view).collect();
        let data: Vec<_> = self.data.iter().map(Grid::view).collect();
        let results = results.iter_mut().map(Grid::view_mut).collect();
        let visitors = visitors.iter_mut().map(|visitor| visitor as _).collect();
        T::sweep(
            &mut self.sweeper,
            Order { cells, steps, state: &state, data: &data, results, visitors },
        );
    }

    /// A buffer that holds neither the present state nor the saved one.
    fn free_buffer(&mut self) -> usize {
        let is_free = |&buffer: &usize| buffer != self.current && Some(buffer) != self.saved;
        (0..self.buffers.len()).find(is_free).unwrap_or_else(|| self.add_buffer())
    }

    fn add_buffer(&mut self) -> usize {
        let arrays = self.state().iter().map(|array| Grid::resident(array.shape())).collect();
        self.buffers.push(arrays);
        self.buffers.len() - 1
    }
}
