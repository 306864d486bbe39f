//! Cuts a grid into one box for each rank, and picks the length of a window.

use std::array::from_fn;
use std::ops::Range;

use itertools::{Itertools, iproduct};

use super::{Border, Subdomain};
use crate::{Cells, Operator, Point, Problem, Selection, Shape};

/// The longest window that is picked. A longer one would save next to nothing.
const LONGEST_WINDOW: u64 = 256;
/// What a window costs beyond its steps: a guard's reading, in steps for 1, 2 and 3 axes, and the
/// latency of the messages, in updates of a cell.
const READING: [f64; 3] = [3.0, 3.0, 1.5];
const LATENCY: f64 = 2e5;
/// What a short last window costs, as a share of the run: a guard needs more tables for it.
const SHORT_WINDOW: f64 = 0.01;

/// No way to cut the grid leaves each rank as many cells as one step reads.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a grid of {shape} cannot be cut into {ranks} sub-domains as thick as the stencil's halo, \
     {halo} cells\nhelp: use a larger grid, or another number of ranks, such as {fewer}"
)]
pub struct TooThin {
    shape: Shape,
    halo: Shape,
    ranks: usize,
    fewer: usize,
}

/// A problem's grid as a lattice of boxes, one for each rank in row-major order.
#[derive(Clone, Debug)]
pub struct Partition {
    shape: Shape,
    /// The boxes along each axis.
    parts: [usize; 3],
    /// How far a wrong value spreads in one step.
    radius: [usize; 3],
    periodic: [bool; 3],
    /// 1 if there are receivers, whose points read the next cell too.
    slack: usize,
    steps: u64,
    window: u64,
}

impl Partition {
    /// The boxes and the window with which `ranks` should be fastest. Results do not depend on them.
    ///
    /// # Errors
    /// If some box would be thinner than one step reads.
    pub fn new(problem: &Problem, ranks: usize) -> Result<Self, TooThin> {
        let (shape, steps) = (problem.shape(), problem.steps());
        let operator = Operator::new(problem.stencil(), shape);
        let whole = Self {
            shape,
            parts: [1; 3],
            radius: operator.radius(problem.stencil()),
            periodic: operator.periodic,
            slack: usize::from(!problem.receivers().is_empty()),
            steps,
            window: steps,
        };
        if ranks == 1 {
            return Ok(whole);
        }
        let cuts = whole.lattices(ranks).map(|parts| Self { parts, ..whole });
        let choices = cuts
            .flat_map(|cut| (1..=cut.longest_window()).map(move |window| Self { window, ..cut }));
        choices.min_by(|a, b| a.cost().total_cmp(&b.cost())).ok_or_else(|| TooThin {
            shape,
            halo: shape.resized(whole.thinnest()),
            ranks,
            fewer: whole.most_parts().into_iter().fold(1, |all, most| all * most.min(ranks / all)),
        })
    }

    /// The same boxes, with halos for windows of this many steps.
    #[must_use]
    pub fn with_window(self, window: u64) -> Self {
        Self { window, ..self }
    }

    /// The most steps from one exchange of halos to the next.
    pub fn window(&self) -> u64 {
        self.window
    }

    /// The grid that is cut.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of boxes along each axis, as a grid of ranks.
    pub fn parts(&self) -> Shape {
        self.shape.resized(self.parts)
    }

    /// The cells of the whole that belong to `rank`.
    pub fn own(&self, rank: usize) -> Cells {
        let place = self.parts().cell(rank);
        Cells::of(from_fn(|axis| self.part(axis, place[axis])))
    }

    /// The rank to which `cell` belongs.
    pub fn owner(&self, cell: [usize; 3]) -> usize {
        self.parts().place(from_fn(|axis| self.part_of(axis, cell[axis])))
    }

    /// The rank that has `point` among its [columns](Subdomain::columns).
    pub fn recorder(&self, point: &Point) -> usize {
        self.owner(point.corners()[0].0)
    }

    /// What `rank` holds and exchanges.
    pub fn subdomain(&self, rank: usize) -> Subdomain {
        let (own, held) = (self.own(rank), self.held(rank));
        let borders = |rank, own: &Cells, wanted: &Selection| {
            let shared = wanted.boxes().map(|(cells, _)| cells.intersection(own));
            let shared = shared.filter(|cells| !cells.is_empty());
            shared.map(|cells| Border { rank, cells: held.local_box(&cells) }).collect_vec()
        };
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for other in self.owners(&held).filter(|&other| other != rank) {
            sends.extend(borders(other, &own, &self.held(other)));
            receives.extend(borders(other, &self.own(other), &held));
        }
        let (depth, lengths, ranges) = (self.depth(), self.shape.lengths(), own.ranges());
        let own = held.local_box(&own);
        let core = Cells(from_fn(|axis| {
            let is_cut = [ranges[axis].start > 0, ranges[axis].end < lengths[axis]];
            let [low, high] =
                is_cut.map(|is_cut| if is_cut || self.periodic[axis] { depth[axis] } else { 0 });
            own.0[axis].start + low as isize..own.0[axis].end - high as isize
        }));
        Subdomain { held, own, core, sends, receives }
    }

    fn held(&self, rank: usize) -> Selection {
        Selection::of(self.shape, &self.own(rank)).widened(self.depth(), self.periodic)
    }

    /// The ranks that own some of the `cells`, in order.
    fn owners(&self, cells: &Selection) -> impl Iterator<Item = usize> {
        let [planes, rows, columns] = from_fn(|axis| {
            let parts = |run: &Range<usize>| {
                self.part_of(axis, run.start)..=self.part_of(axis, run.end - 1)
            };
            cells.runs(axis).iter().flat_map(parts).dedup().collect_vec()
        });
        iproduct!(planes, rows, columns).map(|place| self.parts().place(place.into()))
    }

    /// The first parts are one cell longer than the rest.
    fn part(&self, axis: usize, index: usize) -> Range<usize> {
        let (length, parts) = (self.shape.lengths()[axis], self.parts[axis]);
        let start = |index: usize| index * (length / parts) + index.min(length % parts);
        start(index)..start(index + 1)
    }

    fn part_of(&self, axis: usize, cell: usize) -> usize {
        let (length, parts) = (self.shape.lengths()[axis], self.parts[axis]);
        (cell / (length / parts + 1)).max(cell.saturating_sub(length % parts) / (length / parts))
    }

    /// The depth of a halo along each axis.
    fn depth(&self) -> [usize; 3] {
        let steps = self.window.min(self.steps) as usize;
        from_fn(|axis| match self.parts[axis] {
            1 => 0,
            _ => self.radius[axis] * steps + self.slack,
        })
    }

    fn thinnest(&self) -> [usize; 3] {
        self.radius.map(|radius| radius.max(1))
    }

    fn most_parts(&self) -> [usize; 3] {
        from_fn(|axis| (self.shape.lengths()[axis] / self.thinnest()[axis]).max(1))
    }

    /// Every way to cut the grid into `ranks` boxes. Those across the first axes come first.
    fn lattices(&self, ranks: usize) -> impl Iterator<Item = [usize; 3]> {
        let divisors = (1..=ranks).filter(|&parts| ranks.is_multiple_of(parts)).collect_vec();
        let lattices = iproduct!(divisors.clone(), divisors)
            .filter(move |(columns, rows)| ranks.is_multiple_of(columns * rows))
            .map(move |(columns, rows)| [ranks / columns / rows, rows, columns]);
        lattices.filter(|parts| parts.iter().zip(self.most_parts()).all(|(&n, most)| n <= most))
    }

    /// That whose halos are half as thick as a box, so that memory shrinks with the boxes.
    fn longest_window(&self) -> u64 {
        let cut = (0..3).filter(|&axis| self.parts[axis] > 1 && self.radius[axis] > 0);
        let steps = cut.map(|axis| self.most_parts()[axis] / self.parts[axis] / 2);
        steps.fold(LONGEST_WINDOW.min(self.steps), |most, steps| most.min(steps as u64)).max(1)
    }

    /// The time of one step on the slowest rank, in updates of a cell.
    fn cost(&self) -> f64 {
        let extent = |axis: usize| {
            let sides = if self.parts[axis] > 2 || self.periodic[axis] { 2 } else { 1 };
            (self.part(axis, 0).len() + sides * self.depth()[axis]) as f64
        };
        let cells: f64 = (0..3).map(extent).product();
        let short = if self.steps.is_multiple_of(self.window) { 0.0 } else { SHORT_WINDOW };
        let per_window = cells * READING[self.shape.axes() - 1] + LATENCY;
        cells * (1.0 + short) + per_window / self.window as f64
    }
}
