//! Runs a pipeline over one tile.

mod transfer;

use std::ops::Range;

use failamp::Addressing;
use fearless_simd::Level;
use ndarray::{ArrayView3, ArrayViewMut3};

pub(super) use self::transfer::PREFETCHED_PLANE_BYTES;
use super::Tiling;
use super::addresses::{Manner, Signature, Trail};
use super::course::Course;
use super::frame::{Frame, in_plane};
use super::pipeline::{Node, Work};
use super::prefetch::Prefetcher;
use super::program::{PARTIAL_SUMS, Program, Stream};
use super::recorder::Recorder;
use super::rings::{Rings, Seat};
use super::sweep::Visitor;
use super::task::Task;
use super::walls::Painter;
use crate::shape::overlap;
use crate::{Cells, Grid, Operator, Real, Shape, vectorize};

/// The lines around a ring. Runs are rounded outwards, and read a vector further.
const SPARE_LINES: usize = 5;

/// Computing so many lines between two planes is cheaper than calling a kernel for each.
pub(super) const BRIDGED_LINES: usize = 24;

/// What all tiles of a sweep share. Everything has its axes in the order of the tiling.
#[derive(Clone, Copy)]
pub(super) struct Sweep<'a, 'v, T> {
    pub operator: &'a Operator,
    pub course: &'a Course<T>,
    pub recorder: &'a Recorder<T>,
    pub first_step: u64,
    pub tiling: Tiling,
    pub level: Level,
    pub is_chained: bool,
    pub state: &'a [ArrayView3<'v, T>],
    pub data: &'a [ArrayView3<'v, T>],
}

/// A box of cells, and that part of each array that the sweep writes.
pub(super) struct Tile<'a, T> {
    pub cells: Cells,
    pub results: Vec<ArrayViewMut3<'a, T>>,
}

/// Takes one tile through a sweep.
pub(super) fn traverse<T: Real, M: Manner>(
    sweep: &Sweep<'_, '_, T>,
    tile: Tile<'_, T>,
    scratch: &mut Option<Grid<T>>,
    visitor: &mut dyn Visitor<T>,
) -> Signature {
    vectorize!(sweep.level, _simd => Passage::<T, M>::new(sweep, tile, scratch).run(visitor))
}

/// One tile on its way through a sweep.
struct Passage<'a, 'v, 't, T, M> {
    sweep: &'a Sweep<'a, 'v, T>,
    tile: Tile<'t, T>,
    frame: Frame,
    /// The planes at which the rounds start, and the most that a round takes.
    fronts: Range<isize>,
    batch: usize,
    rings: Rings,
    /// For each stretch of a batch: its length, then where the program finds its streams.
    starts: Vec<usize>,
    stash: Vec<T>,
    prefetcher: Prefetcher,
    scratch: &'a mut [T],
    trail: Trail<M>,
}

impl<'a, 'v, 't, T: Real, M: Manner> Passage<'a, 'v, 't, T, M> {
    fn new(
        sweep: &'a Sweep<'a, 'v, T>,
        tile: Tile<'t, T>,
        scratch: &'a mut Option<Grid<T>>,
    ) -> Self {
        let pipeline = &sweep.course.pipeline;
        let frame = Frame::new(sweep.operator, tile.cells.clone(), sweep.course);
        let first_front = frame.region(&pipeline.halo).0[0].start - (pipeline.halo.0[0].end - 1);
        let fronts = first_front..tile.cells.0[0].end;
        let batch = sweep.tiling.batch.min(fronts.len());
        let planes = pipeline.tracks.iter().map(|kept| kept + batch);
        let room = (PARTIAL_SUMS * sweep.tiling.run, SPARE_LINES * frame.line);
        let rings = Rings::new(planes, first_front, frame.len, room);
        let needed = rings.end;
        scratch.take_if(|scratch| scratch.len() < needed);
        let allocate = || Grid::zeros(Shape::new(&[needed]).expect("a tile's scratch"));
        let scratch = scratch.get_or_insert_with(allocate);
        Self {
            sweep,
            tile,
            frame,
            fronts,
            batch,
            rings,
            starts: Vec::new(),
            stash: Vec::new(),
            prefetcher: Prefetcher::default(),
            scratch,
            trail: Trail::new(),
        }
    }

    #[inline(always)]
    fn run(mut self, visitor: &mut dyn Visitor<T>) -> Signature {
        let (course, batch) = (self.sweep.course, self.batch);
        let nodes = &course.pipeline.nodes;
        let task = |node| Task::new(self.sweep, &self.frame, node);
        let tasks =
            course.take_tasks(&self.tile.cells).unwrap_or_else(|| nodes.iter().map(task).collect());
        let is_small = self.frame.len * size_of::<T>() <= PREFETCHED_PLANE_BYTES;
        let looks_ahead = M::WORKS && is_small && self.tile.cells.0[0].len() > batch;
        for front in self.fronts.clone().step_by(batch) {
            self.rings.advance(front);
            if looks_ahead {
                self.look_ahead(&tasks, front);
            }
            for (node, task) in nodes.iter().zip(&tasks) {
                let first = front + node.lead();
                let planes = overlap(&(first..first + batch.cast_signed()), &task.planes);
                if !planes.is_empty() {
                    self.perform(node, task, planes, visitor);
                }
            }
        }
        course.keep_tasks(&self.tile.cells, tasks);
        self.trail.finish()
    }

    #[inline(always)]
    fn perform(
        &mut self,
        node: &Node,
        task: &Task<T>,
        planes: Range<isize>,
        visitor: &mut dyn Visitor<T>,
    ) {
        let inside = overlap(&planes, &task.cells.0[0]);
        match node.work {
            Work::Store { array, from } => {
                let seat = self.sweep.course.pipeline.nodes[from].seat;
                return self.store(array, seat, planes, visitor);
            }
            Work::Load(value) => inside.clone().for_each(|plane| {
                self.load(value, task, plane, self.rings.start(node.seat, plane))
            }),
            Work::Compute { .. } => {
                if !task.walls.is_empty() {
                    self.paint(
                        node.seat,
                        &planes,
                        #[inline(always)]
                        |painter| painter.prepare(&task.walls),
                    );
                }
                let mut rest = overlap(&planes, &task.summed);
                for program in task.stacked.iter().chain([&task.program]) {
                    rest = self.compute(task, program, rest);
                }
            }
        }
        self.paint(
            node.seat,
            &planes,
            #[inline(always)]
            |painter| painter.finish(&task.clears, &task.walls),
        );
        if let Work::Compute { stage, step } = node.work {
            self.visit_points(node.seat, (stage, step), task, inside);
        }
        if !task.copies.is_empty() {
            self.paint(
                node.seat,
                &planes,
                #[inline(always)]
                |painter| painter.copy(&task.copies),
            );
        }
    }

    /// Adds the point sources to some `planes`, and records the receivers there.
    #[inline(always)]
    fn visit_points(
        &mut self,
        seat: Seat,
        (stage, step): (usize, usize),
        task: &Task<T>,
        planes: Range<isize>,
    ) {
        if self.sweep.operator.stages[stage].emitters.is_empty() && self.sweep.recorder.is_idle() {
            return;
        }
        for plane in planes {
            let target = self.rings.start(seat, plane);
            self.emit((stage, step), task, plane, target);
            let value = |row, column| self.scratch[target + self.frame.place(row, column)];
            if M::WORKS {
                self.sweep.recorder.sample((stage, step), &self.tile.cells, plane, value);
            }
        }
    }

    /// Adds a stage's point sources to one plane, in the halo too.
    #[inline(always)]
    fn emit(&mut self, (stage, step): (usize, usize), task: &Task<T>, plane: isize, target: usize) {
        let Sweep { operator, first_step, .. } = *self.sweep;
        let emitters = &operator.stages[stage].emitters;
        for emitter in in_plane(emitters, self.frame.wrapped(0, plane), |emitter| emitter.cell) {
            for place in self.frame.places(emitter.cell, &task.cells) {
                let signal = match task.signal.get() {
                    Some((series, signal)) if series == emitter.series => signal,
                    _ => operator.signal(emitter.series, first_step + step as u64),
                };
                task.signal.set(Some((emitter.series, signal)));
                self.trail.sign([target + place, emitter.series]);
                let total = &mut self.scratch[target + place];
                self.trail.work(
                    #[inline(always)]
                    || {
                        M::Addressing::checked(
                            #[inline(always)]
                            |addressing| {
                                let value = T::nearest(addressing.load(&emitter.weight) * signal);
                                addressing.update(
                                    total,
                                    #[inline(always)]
                                    |total| value.mul_add(T::one(), total),
                                );
                            },
                        )
                    },
                );
            }
        }
    }

    /// Takes one run through all the stretches of a batch before the next, so that neighbouring planes
    /// find what they share in the nearest cache. Returns the planes that are too few for the `program`.
    #[inline(always)]
    fn compute(
        &mut self,
        task: &Task<T>,
        program: &Program<T>,
        mut batch: Range<isize>,
    ) -> Range<isize> {
        let Self { sweep, frame, rings, starts, prefetcher, scratch, trail, .. } = self;
        let (run, width) = (sweep.tiling.run, 1 + program.streams.len());
        let is_bridged = frame.len - task.run.len() <= BRIDGED_LINES * frame.line;
        let most =
            if is_bridged && program.planes == 1 && frame.len < run { run / frame.len } else { 1 };
        let (mut used, mut stretches, mut longest) = (0, 0, 0);
        while batch.len() >= program.planes {
            if starts.len() < used + width {
                starts.resize(used + width, 0);
            }
            let mut planes = batch.len().min(most).cast_signed();
            for (start, stream) in starts[used + 1..].iter_mut().zip(&program.streams) {
                let stretch = match stream {
                    Stream::Partial(start) => (*start, planes),
                    Stream::Planes(source) => source.stretch(rings, batch.start, task.run.start),
                };
                (*start, planes) = (stretch.0, planes.min(stretch.1));
            }
            starts[used] = (planes.cast_unsigned() - 1) * frame.len + task.run.len();
            (longest, used, stretches) = (longest.max(starts[used]), used + width, stretches + 1);
            batch.start += planes * program.planes.cast_signed();
        }
        let lag = if longest > run { task.lag } else { 0 };
        let mut front = 0;
        while front + lag < longest + stretches * lag {
            front += run;
            let (mut rest, mut end) = (&starts[..used], front);
            while let Some(&[len, ref starts @ ..]) = rest.split_off(..width) {
                let cells = end.saturating_sub(run)..end.min(len);
                if !cells.is_empty() {
                    prefetcher.take_turn();
                    program.run((sweep.level, trail), scratch, starts, cells);
                }
                end = end.saturating_sub(lag);
            }
        }
        batch
    }

    #[inline(always)]
    fn paint(
        &mut self,
        seat: Seat,
        planes: &Range<isize>,
        work: impl FnOnce(&mut Painter<'_, T, M::Addressing, M>),
    ) {
        let Self { scratch, stash, rings, frame, trail, .. } = self;
        let planes = planes.clone();
        let check = M::Addressing::checked(
            #[inline(always)]
            |addressing| {
                work(&mut Painter {
                    addressing,
                    trail,
                    scratch,
                    stash,
                    rings,
                    frame,
                    seat,
                    planes,
                });
            },
        );
        trail.work(|| check);
    }
}
