//! The engine's one entry: some steps, from one set of arrays into another.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use failamp::AddressFault;
use fearless_simd::Level;
use ndarray::{ArrayView3, ArrayViewMut3, Axis};
use rayon::prelude::*;

use super::Tiling;
use super::addresses::{Audit, Checked, Manner, Rehearsed, Signature, Unchecked};
use super::course::Course;
use super::form::vector_bytes;
use super::passage::{Sweep, Tile, traverse};
use super::recorder::Recorder;
use crate::operator::turn;
use crate::{Cells, Grid, Operator, Real, Receiver, Shape};

/// A run has a few depths, but injections cut its sweeps anywhere.
const MOST_COURSES: usize = 8;

/// A box of finished values.
#[derive(Clone, Copy, Debug)]
pub struct Patch<'a, T> {
    /// Which array of the state they belong to.
    pub array: usize,
    /// The plane, row and column of the first value.
    pub origin: [usize; 3],
    /// The values. Each row is contiguous.
    pub values: ArrayView3<'a, T>,
}

/// Sees finished rows while they are in the cache. Each thread has a visitor of its own.
pub trait Visitor<T>: Send {
    /// Called once for each part of the state, in no particular order.
    fn visit(&mut self, patch: Patch<'_, T>);
}

impl<T> Visitor<T> for () {
    fn visit(&mut self, _: Patch<'_, T>) {}
}

/// Steps arrays that others own, on as many threads as the rayon pool in which it was made.
///
/// A *sweep* takes several steps in one pass over memory. Its tiles are independent, because each
/// recomputes the halo that it shares with its neighbours.
#[derive(Debug)]
pub struct Sweeper<T> {
    operator: Operator,
    /// The blocking, by default from a model of the caches.
    pub tiling: Tiling,
    /// The instructions to use, by default the widest that the processor has.
    pub level: Level,
    /// `None` unless the addresses are chained.
    audit: Option<Audit>,
    prepared: Option<Prepared<T>>,
    recorder: Recorder<T>,
    /// One per thread.
    scratch: Vec<Option<Grid<T>>>,
}

/// A sweep that is to make some `cells` of the new state. Traces are right once all have been made.
pub struct Order<'a, 'v, 'r, T> {
    pub(super) cells: &'a Cells,
    pub(super) steps: Range<u64>,
    pub(super) state: &'a [ArrayView3<'v, T>],
    pub(super) data: &'a [ArrayView3<'v, T>],
    pub(super) results: Vec<ArrayViewMut3<'r, T>>,
    pub(super) visitors: Vec<&'a mut dyn Visitor<T>>,
}

/// The sweep of a float type, which is compiled here and not in each crate that uses it.
pub trait Sweeping: Sized {
    /// Has `sweeper` carry out `order`.
    fn sweep(sweeper: &mut Sweeper<Self>, order: Order<'_, '_, '_, Self>);
}

macro_rules! sweeping {
    ($($float:ty),*) => {$(
        impl Sweeping for $float {
            #[inline(never)]
            fn sweep(sweeper: &mut Sweeper<Self>, order: Order<'_, '_, '_, Self>) {
                sweeper.carry_out(order);
            }
        }
    )*};
}
sweeping!(f32, f64);

/// What holds until the tiling, the instructions or the addressing change.
#[derive(Debug)]
struct Prepared<T> {
    choices: (Tiling, usize, bool),
    /// With its axes in the tiling's order.
    operator: Operator,
    /// By depth.
    courses: BTreeMap<usize, Course<T>>,
}

impl<T: Real> Sweeper<T> {
    /// A sweeper of `operator`.
    pub fn new(operator: Operator) -> Self {
        let threads = rayon::current_num_threads();
        Self::with_tiling(Tiling::choose(&operator, size_of::<T>(), threads), operator, threads)
    }

    /// A sweeper of `operator` for one step at a time, on so many of the pool's `threads`.
    pub fn for_single_steps(operator: Operator, threads: usize) -> Self {
        Self::with_tiling(
            Tiling::choose_among(&[1], &operator, size_of::<T>(), threads),
            operator,
            threads,
        )
    }

    /// The shape of every array.
    pub fn shape(&self) -> Shape {
        self.operator.shape
    }

    fn with_tiling(tiling: Tiling, operator: Operator, threads: usize) -> Self {
        Self {
            tiling,
            recorder: Recorder::new(&[], 0, operator.stages.len(), operator.shape),
            operator,
            level: Level::new(),
            audit: None,
            prepared: None,
            scratch: (0..threads).map(|_| None).collect(),
        }
    }

    /// Records `receivers` whenever one of the steps `0..steps` is taken. A step that is taken
    /// again overwrites its row.
    ///
    /// # Panics
    /// If a receiver has no steps or no points, or its field or a point is not in the operator.
    pub fn record(&mut self, receivers: &[Receiver], steps: u64) {
        let Operator { stages, shape, .. } = &self.operator;
        self.recorder = Recorder::new(receivers, steps, stages.len(), *shape);
    }

    /// Returns the receivers that are recorded, in the order of [`Self::traces`].
    pub fn get_receivers(&self) -> &[Receiver] {
        &self.recorder.receivers
    }

    /// For each receiver, steps × points. Row `n` holds the values after step `n` and its sources.
    pub fn traces(&self) -> &[Grid<T>] {
        &self.recorder.traces
    }

    /// The same for writing, to put back the rows of an earlier run.
    pub fn traces_mut(&mut self) -> &mut [Grid<T>] {
        &mut self.recorder.traces
    }

    /// From now on, relativizes the addresses of the kernels, the walls and the copies of rows,
    /// and checks that each was given the right places.
    pub fn chain_addresses(&mut self) {
        self.audit.get_or_insert_default();
    }

    /// Whether the chained addresses have been right since the last call.
    ///
    /// # Errors
    /// If one was not. Nothing that was written since can be trusted.
    pub fn check_addresses(&mut self) -> Result<(), AddressFault> {
        self.audit.as_mut().and_then(|audit| audit.fault.take()).map_or(Ok(()), Err)
    }

    /// The number of threads, and so of visitors.
    pub fn threads(&self) -> usize {
        self.scratch.len()
    }

    /// Takes `state` through `steps`, which should be few, and shows every new value to one of the
    /// `visitors`. The new state goes into `results`, unless that is empty.
    ///
    /// # Panics
    /// If there is no visitor, or an array is missing or has another shape than the operator.
    pub fn sweep<'a, V: Visitor<T>>(
        &mut self,
        steps: Range<u64>,
        state: &[ArrayView3<'a, T>],
        data: &[ArrayView3<'a, T>],
        results: Vec<ArrayViewMut3<'_, T>>,
        visitors: &mut [V],
    ) {
        let visitors = visitors.iter_mut().map(|visitor| visitor as _).collect();
        let cells = &Cells::all(self.shape());
        T::sweep(self, Order { cells, steps, state, data, results, visitors });
    }

    fn carry_out(&mut self, order: Order<'_, '_, '_, T>) {
        let Order { cells, steps, state, data, results, visitors } = order;
        let Self { operator, tiling, level, audit, prepared, recorder, scratch } = self;
        assert!(!visitors.is_empty(), "a sweep needs a visitor");
        let inputs = state.iter().chain(data).map(|array| array.shape());
        for shape in inputs.chain(results.iter().map(|array| array.shape())) {
            assert_eq!(shape, operator.shape.lengths(), "the shape of an array");
        }
        let depth = (steps.end - steps.start) as usize;
        let (first_step, tiling, level, is_chained) =
            (steps.start, *tiling, *level, audit.is_some());
        let (choices, axes) = ((tiling, vector_bytes(level), is_chained), tiling.axes);
        prepared.take_if(|prepared| prepared.choices != choices);
        let Prepared { operator, courses, .. } = prepared.get_or_insert_with(|| Prepared {
            choices,
            operator: operator.turned(axes),
            courses: BTreeMap::new(),
        });
        if courses.len() > MOST_COURSES {
            courses.clear();
        }
        let course = courses.entry(depth).or_insert_with(|| Course::new(operator, depth));
        recorder.prepare(depth, axes);
        let [state, data] = &[state, data]
            .map(|arrays| arrays.iter().map(|array| array.permuted_axes(axes)).collect::<Vec<_>>());
        let sweep = Sweep {
            operator,
            course,
            recorder,
            first_step,
            tiling,
            level,
            is_chained,
            state,
            data,
        };
        let results =
            results.into_iter().map(|array| cells.cut(array).permuted_axes(axes)).collect();
        let cells = &Cells(turn(&cells.0, axes));
        let whole = Tile { cells: cells.clone(), results };
        if let Some(audit) = audit {
            let signature = sweep.run::<Checked>(whole, scratch, visitors);
            if !audit.accepts(depth, cells, signature, || sweep.rehearse(depth, cells, scratch)) {
                // It may be what the fault has spoilt.
                *prepared = None;
            }
        } else {
            let _ = sweep.run::<Unchecked>(whole, scratch, visitors);
        }
        recorder.interpolate(steps);
    }
}

impl<T: Real> Sweep<'_, '_, T> {
    fn run<M: Manner>(
        &self,
        whole: Tile<'_, T>,
        scratch: &mut [Option<Grid<T>>],
        visitors: Vec<&mut dyn Visitor<T>>,
    ) -> Signature {
        let tiles = cut_into_tiles(whole, self.tiling.tile);
        let (workers, tiles) = (tiles.len(), Mutex::new(tiles.into_iter()));
        let next_tile = || tiles.lock().expect("no thread panics with the lock").next();
        let join = |a: Signature, b: Signature| Ok(a?.wrapping_add(b?));
        let work = |(scratch, visitor): (&mut _, &mut dyn Visitor<T>)| {
            let tiles = std::iter::from_fn(next_tile);
            tiles.map(|tile| traverse::<T, M>(self, tile, scratch, visitor)).fold(Ok(0), join)
        };
        if workers == 1 {
            return scratch.iter_mut().zip(visitors).take(1).map(work).fold(Ok(0), join);
        }
        scratch.par_iter_mut().zip(visitors).take(workers).map(work).reduce(|| Ok(0), join)
    }

    fn rehearse(&self, depth: usize, cells: &Cells, scratch: &mut [Option<Grid<T>>]) -> Signature {
        let rehearsal = Sweep { course: &Course::new(self.operator, depth), ..*self };
        let mut nobody = vec![(); scratch.len()];
        let visitors = nobody.iter_mut().map(|visitor| visitor as _).collect();
        let whole = Tile { cells: cells.clone(), results: Vec::new() };
        rehearsal.run::<Rehearsed>(whole, scratch, visitors)
    }
}

fn cut_into_tiles<T>(whole: Tile<'_, T>, most: [usize; 3]) -> Vec<Tile<'_, T>> {
    let mut tiles = vec![whole];
    for (axis, most) in most.into_iter().enumerate() {
        for mut rest in std::mem::take(&mut tiles) {
            while rest.cells.0[axis].len() > most {
                let Range { start, end } = rest.cells.0[axis];
                let middle = start + most as isize;
                let halves = rest.results.into_iter().map(|array| array.split_at(Axis(axis), most));
                let (near, far) = halves.unzip();
                tiles.push(Tile { cells: rest.cells.with(axis, start..middle), results: near });
                rest = Tile { cells: rest.cells.with(axis, middle..end), results: far };
            }
            tiles.push(rest);
        }
    }
    tiles
}

#[cfg(test)]
mod tests {
    use crate::engine::pipeline::Work;
    use crate::{Engine, Grid, Operator, Shape, Stencil};

    /// Spoils the pipeline between two sweeps. Returns whether the second is wrong, whether it is
    /// caught, and whether its replay is right.
    fn spoil(is_chained: bool) -> [bool; 3] {
        let stencil = Stencil::parse("0.25*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1])").unwrap();
        let shape = Shape::new(&[20, 20]).unwrap();
        let state = vec![Grid::from_fn(shape, |[i, _, j]| (i * j) as f64)];
        let mut engine = Engine::new(Operator::new(&stencil, shape), state, Vec::new());
        engine.sweeper.tiling.depth = 3;
        if is_chained {
            engine.sweeper.chain_addresses();
        }
        engine.save();
        let sweep = |engine: &mut Engine<f64>| {
            engine.restore();
            engine.advance(0..3);
            (engine.state()[0].to_vec(), engine.sweeper.check_addresses())
        };
        let clean = sweep(&mut engine);
        let store = &mut engine
            .sweeper
            .prepared
            .as_mut()
            .unwrap()
            .courses
            .get_mut(&3)
            .unwrap()
            .pipeline
            .nodes[4];
        store.work = Work::Store { array: 0, from: 2 };
        let (values, check) = sweep(&mut engine);
        [values != clean.0, check.is_err(), sweep(&mut engine) == clean]
    }

    #[test]
    fn spoilt_table_fails_the_signature_and_is_made_anew() {
        assert_eq!(spoil(false), [true, false, false]);
        assert_eq!(spoil(true), [true, true, true]);
    }
}
