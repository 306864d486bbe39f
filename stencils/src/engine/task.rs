//! A node of the pipeline, fitted to one tile: everything that is the same on each plane.

use std::cell::Cell;
use std::ops::Range;

use itertools::Itertools;

use super::form::{Form, takes_lines, takes_stacks};
use super::frame::Frame;
use super::passage::Sweep;
use super::pipeline::{Node, Work};
use super::program::{Linker, Program};
use super::walls::{Strip, Wall};
use crate::operator::{Read, Value, WallTerm};
use crate::{Cells, Real};

/// In a shorter plane, a stack takes longer to set up than it saves.
pub(super) const STACKED_LINES: usize = 32;

/// What a node does on a plane: fill `cells`, zero the `clears`, add the `walls`, make the `copies`.
#[derive(Debug)]
pub(super) struct Task<T> {
    /// The planes to supply, those of ghost cells included.
    pub planes: Range<isize>,
    /// The cells to load, compute or store.
    pub cells: Cells,
    /// The planes that the kernel computes, and the places in each.
    pub summed: Range<isize>,
    pub run: Range<usize>,
    /// By how much the work on a plane must lag that on the one before, whose inputs it overwrites.
    pub lag: usize,
    pub program: Program<T>,
    pub stacked: Option<Program<T>>,
    pub clears: Vec<Strip>,
    pub walls: Vec<Wall<T>>,
    /// With the distance to what each copies.
    pub copies: Vec<(Strip, isize)>,
    /// The last series that was emitted, and its value: many points may share a costly one.
    pub signal: Cell<Option<(usize, f64)>>,
}

impl<T: Real> Task<T> {
    pub fn new(sweep: &Sweep<'_, '_, T>, frame: &Frame, node: &Node) -> Self {
        let Sweep { operator, first_step, tiling, level, .. } = *sweep;
        let region = frame.region(&node.halo);
        let cells = region.intersection(&frame.grid);
        let (mut clears, mut copies) = (Vec::new(), Vec::new());
        // Columns first, since the rows that are copied include them.
        for ghosts in region.without(&cells).iter().rev() {
            let strip = Strip::new(frame, ghosts);
            match frame.originals(ghosts) {
                Some(distance) => copies.push((strip, distance)),
                None => clears.push(strip),
            }
        }
        let mut task = Self {
            planes: region.0[0].clone(),
            summed: 0..0,
            run: frame.run(&cells),
            lag: frame.distance(node.behind).unsigned_abs().next_multiple_of(frame.line),
            cells,
            program: Program::default(),
            stacked: None,
            clears: clears.into_iter().coalesce(|a, b| a.joined(b, frame)).collect(),
            copies,
            walls: Vec::new(),
            signal: Cell::new(None),
        };
        let Work::Compute { stage, step } = node.work else { return task };
        let stage = &operator.stages[stage];
        if let Some(cells) = frame.summed(&task.cells, &stage.interior) {
            (task.summed, task.run) = (cells.0[0].clone(), frame.run(&cells));
        }
        let weight = |read: &Read| T::nearest(operator.weight(read, first_step + step as u64));
        let linker = Linker {
            nodes: &sweep.course.pipeline.nodes,
            node,
            frame,
            run: tiling.run,
            takes_lines: takes_lines(level),
            is_chained: sweep.is_chained,
            weight,
        };
        task.program = Program::new(stage, &linker);
        if takes_stacks(level) && task.run.len() >= STACKED_LINES * frame.line {
            task.stacked =
                Form::stack_of(stage).map(|form| task.program.stacked(form, sweep.is_chained));
        }
        let strips =
            |cells: &Cells| frame.images(cells, &task.cells).map(|image| Strip::new(frame, &image));
        // The first wall terms hold the cells on fixed walls, which then need no clearing.
        let outside = Cells::all(operator.shape).without(&stage.interior);
        let held = outside.iter().zip(&stage.walls).take_while(|(a, b)| **a == b.cells).count();
        task.clears.extend(outside[held..].iter().flat_map(strips));
        for (index, WallTerm { cells, coefficient, read }) in stage.walls.iter().enumerate() {
            let coefficient = coefficient.map(|array| linker.source(Value::Data(array), [0; 3]));
            let source = linker.source(read.value, read.offset);
            let weight = weight(read);
            task.walls.extend(strips(cells).map(|strip| Wall {
                strip,
                coefficient,
                source,
                weight,
                zero: (index < held).then(T::zero),
            }));
        }
        task
    }
}
