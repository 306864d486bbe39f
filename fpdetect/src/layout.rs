//! Where probes lie, and which cells their tables cover.
//!
//! Probes form a lattice: one *tooth* from each axis. Along an axis, neighbouring cells to which
//! every table gives the same weight share a *slot*, and are summed before any table is applied.
//! That is what makes a sum over a whole row cost one addition per cell.

use std::array::from_fn;
use std::ops::Range;

use itertools::iproduct;

/// The cells that probes predict, by their spacing along planes, rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Sums over boxes of this size, which tile the grid.
    Sums([usize; 3]),
    /// Single cells this far apart.
    Points([usize; 3]),
}

impl Pattern {
    /// The distance from one probe to the next along each axis.
    pub fn spacing(self) -> [usize; 3] {
        let (Self::Sums(spacing) | Self::Points(spacing)) = self;
        spacing
    }

    /// The cells of each probe along an axis of `length` cells.
    pub fn teeth(self, axis: usize, length: usize) -> Vec<Range<usize>> {
        let spacing = self.spacing()[axis];
        match self {
            Self::Sums(_) => (0..length)
                .step_by(spacing)
                .map(|start| start..length.min(start + spacing))
                .collect(),
            Self::Points(_) => {
                let count = ((length + spacing / 2) / spacing).max(1);
                let first = (length - 1 - (count - 1) * spacing) / 2;
                (0..count).map(|index| first + index * spacing).map(|cell| cell..cell + 1).collect()
            }
        }
    }
}

/// What the tables are known to look like along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Regularity {
    /// Each probe's table is its own, cell by cell.
    None,
    /// They depend only on the distance to the probe's ends and to the walls.
    Translation,
    /// Besides, that of a probe from wall to wall reads the same from both ends.
    Reflection,
    /// Besides, that of a probe from wall to wall is constant.
    Constant,
}

/// How the cells of a [`Run`] go into slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Ascending,
    Descending,
    Merged,
}

/// Consecutive cells, and the slot of the first.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub cells: Range<usize>,
    pub slot: usize,
    pub packing: Packing,
}

impl Run {
    /// The slots that some of this run's `cells` go into.
    #[inline(always)]
    pub fn slots(&self, cells: &Range<usize>) -> Range<usize> {
        let (first, end) = (cells.start - self.cells.start, cells.end - self.cells.start);
        match self.packing {
            Packing::Ascending => self.slot + first..self.slot + end,
            Packing::Descending => self.slot + 1 - end..self.slot + 1 - first,
            Packing::Merged => self.slot..self.slot + 1,
        }
    }
}

/// A table's extent along one axis: the probe's own slots, and the cells kept on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub below: usize,
    pub own: usize,
    pub above: usize,
}

impl Extent {
    pub fn len(self) -> usize {
        self.below + self.own + self.above
    }

    pub fn own_range(self) -> Range<usize> {
        self.below..self.below + self.own
    }
}

/// Consecutive slots that a tooth's table covers.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub tooth: usize,
    pub slots: Range<usize>,
    /// Where the first lies in the table.
    pub entry: usize,
    /// The largest `slots.end` of this span and those before it.
    reached: usize,
}

/// Spans in order of their first slot.
#[derive(Debug)]
pub(crate) struct Spans(Vec<Span>);

impl Spans {
    fn new(spans: impl Iterator<Item = (usize, Range<usize>, usize)>) -> Self {
        let spans = spans.filter(|(_, slots, _)| !slots.is_empty());
        let span = |(tooth, slots, entry)| Span { tooth, slots, entry, reached: 0 };
        let mut spans: Vec<_> = spans.map(span).collect();
        spans.sort_by_key(|span| span.slots.start);
        let mut reached = 0;
        for span in &mut spans {
            reached = span.slots.end.max(reached);
            span.reached = reached;
        }
        Self(spans)
    }

    /// Every span that meets `slots`, and rarely one that does not.
    pub fn near(&self, slots: &Range<usize>) -> &[Span] {
        let rest = &self.0[self.0.partition_point(|span| span.reached <= slots.start)..];
        &rest[..rest.partition_point(|span| span.slots.start < slots.end)]
    }
}

/// The probes along one axis.
#[derive(Debug)]
pub(crate) struct Comb {
    pub length: usize,
    pub periodic: bool,
    pub teeth: Vec<Range<usize>>,
    /// For each tooth, the index of its table's extent.
    pub classes: Vec<usize>,
    pub extents: Vec<Extent>,
    runs: Vec<Run>,
    pub slots: usize,
    /// The slots of each tooth alone, and of its whole table.
    pub own: Spans,
    pub tables: Spans,
}

impl Comb {
    /// The comb of `teeth` whose tables reach `margin` cells past their ends.
    pub fn new(
        length: usize,
        periodic: bool,
        teeth: Vec<Range<usize>>,
        margin: usize,
        regularity: Regularity,
    ) -> Self {
        let (runs, own) = pack(length, &teeth, margin, regularity);
        let slots = runs.iter().map(|run| run.slots(&run.cells).end).max().unwrap_or(0);
        let (mut classes, mut extents, mut tables) = (Vec::new(), Vec::new(), Vec::new());
        for (tooth, (cells, own)) in teeth.iter().zip(&own).enumerate() {
            let others = length - cells.len();
            let [below, above] = match periodic {
                true => [others / 2, others.div_ceil(2)],
                false => [cells.start, length - cells.end],
            }
            .map(|room| room.min(margin));
            let extent = Extent { below, own: own.len(), above };
            let shared = (regularity != Regularity::None)
                .then(|| extents.iter().position(|&known| known == extent));
            classes.push(shared.flatten().unwrap_or_else(|| {
                extents.push(extent);
                extents.len() - 1
            }));
            let first = (own.start + slots - below) % slots;
            let end = slots.min(first + extent.len());
            let wrapped = if periodic { extent.len() - (end - first) } else { 0 };
            tables.extend([(tooth, first..end, 0), (tooth, 0..wrapped, end - first)]);
        }
        let own = own
            .into_iter()
            .enumerate()
            .map(|(tooth, own)| (tooth, own.start..own.end.min(slots), 0));
        let (own, tables) = (Spans::new(own), Spans::new(tables.into_iter()));
        Self { length, periodic, teeth, classes, extents, runs, slots, own, tables }
    }

    /// The runs that meet `cells`, each with the cells that it shares with them.
    #[inline(always)]
    pub fn runs(&self, cells: &Range<usize>) -> impl Iterator<Item = (&Run, Range<usize>)> {
        let first = self.runs.partition_point(|run| run.cells.end <= cells.start);
        let runs = self.runs[first..].iter().take_while(|run| run.cells.start < cells.end);
        runs.map(|run| (run, shared(&run.cells, cells)))
    }

    /// From the lowest slot of any of `cells` to the highest.
    pub fn slots_of(&self, cells: &Range<usize>) -> Range<usize> {
        let slots = self.runs(cells).map(|(run, cells)| run.slots(&cells));
        slots.reduce(|a, b| spanning(&a, &b)).unwrap_or(0..0)
    }

    /// The extent of a tooth's table.
    pub fn extent(&self, tooth: usize) -> Extent {
        self.extents[self.classes[tooth]]
    }
}

/// The runs of an axis, and each tooth's own slots as if no run descended.
fn pack(
    length: usize,
    teeth: &[Range<usize>],
    margin: usize,
    regularity: Regularity,
) -> (Vec<Run>, Vec<Range<usize>>) {
    let is_whole = teeth[0].len() == length;
    let edge = match regularity {
        Regularity::None => length,
        Regularity::Constant if is_whole => 0,
        _ => margin,
    };
    let (mut runs, mut own) = (Vec::new(), Vec::new());
    let (mut cell, mut slot) = (0, 0);
    for tooth in teeth {
        let first = slot + tooth.start - cell;
        if tooth.len() > 2 * edge + 1 {
            let middle = tooth.start + edge..tooth.end - edge;
            runs.push(Run { cells: cell..middle.start, slot, packing: Packing::Ascending });
            (cell, slot) = (middle.end, first + edge + 1);
            runs.push(Run { cells: middle, slot: first + edge, packing: Packing::Merged });
        }
        own.push(first..slot + tooth.end - cell);
    }
    runs.push(match is_whole && cell > 0 && regularity == Regularity::Reflection {
        true => Run { cells: cell..length, slot: edge - 1, packing: Packing::Descending },
        false => Run { cells: cell..length, slot, packing: Packing::Ascending },
    });
    runs.retain(|run| !run.cells.is_empty());
    (runs, own)
}

/// What two ranges have in common, which may be empty.
#[inline(always)]
pub(crate) fn shared(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The smallest range that holds both.
#[inline(always)]
pub(crate) fn spanning(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// A lattice of probes. Probes and classes are numbered with the last axis running fastest.
#[derive(Debug)]
pub(crate) struct Layout(pub [Comb; 3]);

impl Layout {
    /// The teeth of each probe.
    pub fn probes(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let [planes, rows, columns] = self.0.each_ref().map(|comb| 0..comb.teeth.len());
        iproduct!(planes, rows, columns).map(Into::into)
    }

    pub fn probe_count(&self) -> usize {
        self.0.iter().map(|comb| comb.teeth.len()).product()
    }

    #[inline(always)]
    pub fn probe(&self, teeth: [usize; 3]) -> usize {
        (teeth[0] * self.0[1].teeth.len() + teeth[1]) * self.0[2].teeth.len() + teeth[2]
    }

    /// The cells that a probe predicts.
    pub fn cells(&self, teeth: [usize; 3]) -> [Range<usize>; 3] {
        from_fn(|axis| self.0[axis].teeth[teeth[axis]].clone())
    }

    /// The smallest box that holds the cells of all these probes.
    pub fn hull(&self, probes: impl Iterator<Item = usize>) -> [Range<usize>; 3] {
        let [_, rows, columns] = self.0.each_ref().map(|comb| comb.teeth.len());
        let boxes =
            probes.map(|p| self.cells([p / columns / rows, p / columns % rows, p % columns]));
        boxes.reduce(|a, b| from_fn(|axis| spanning(&a[axis], &b[axis]))).unwrap_or_default()
    }

    /// The extents of each class: of each table that some probe uses.
    pub fn classes(&self) -> Vec<[Extent; 3]> {
        let [planes, rows, columns] = self.0.each_ref().map(|comb| comb.extents.iter().copied());
        iproduct!(planes, rows, columns).map(Into::into).collect()
    }

    #[inline(always)]
    pub fn class(&self, teeth: [usize; 3]) -> usize {
        let [z, y, x] = &self.0;
        (z.classes[teeth[0]] * y.extents.len() + y.classes[teeth[1]]) * x.extents.len()
            + x.classes[teeth[2]]
    }
}
