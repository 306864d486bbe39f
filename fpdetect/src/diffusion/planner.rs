//! Picks the lookahead and the spacing of probes for a diffusion.

use std::array::from_fn;

use itertools::iproduct;
use stencils::{Precision, Real, Shape};

use super::Diffusion;
use super::bounds::Bounds;
use super::probes::Design;
use crate::bound::{Bound, Up, bits_above, power_of_two};
use crate::cost::{CostModel, Work, sizes_up_to};
use crate::layout::{Pattern, Regularity};
use crate::map::Census;
use crate::plan::{Choice, Lattice};
use crate::reading::{PIECE_COLUMNS, PIECE_ROWS};
use crate::schedule::{Schedule, Stacking, Window};
use crate::{Error, ProbeKind, Request};

/// What point probes are planned for unless the request says otherwise.
const POINT_BITS: i32 = 20;
const POINT_COVERAGE: f64 = 0.85;
/// Beside sums, points need cover only so much.
const COMPANION_COVERAGE: f64 = 0.5;
/// The steps over which overlapping watches run before they all close, and a state is saved.
const OVERLAPPING_WINDOW: u64 = 512;

pub(crate) fn plan<T: Real>(
    model: &Diffusion,
    shape: Shape,
    request: &Request,
    cost: CostModel,
) -> Result<Choice<T>, Error> {
    let radius = (0..3).map(|axis| model.radius(axis)).max().unwrap_or(0);
    let lookaheads = request.lookaheads(radius, cost.longest_lookahead()).into_iter();
    let bounds: Vec<_> = lookaheads.map(|lookahead| Bounds::new(model, lookahead)).collect();
    let planner = Planner { model, shape, request, cost, bounds: bounds.iter().collect() };
    let at_lookahead_of = |bounds| Planner { bounds: vec![bounds], ..planner };
    let (lattices, bits, coverage) = match request.probes {
        ProbeKind::Summed => {
            let sums = planner.sums(request.bits)?;
            let bits = sums.summed_bits(sums.bounds);
            (vec![(sums, Stacking::EndToEnd)], bits, 1.0)
        }
        ProbeKind::Point => {
            let coverage = request.coverage.unwrap_or(POINT_COVERAGE);
            let (points, bits, coverage) = match request.bits {
                Some(bits) => planner.points(bits, coverage)?,
                None => planner.points_or_fewer_bits(POINT_BITS, coverage)?,
            };
            let sums = at_lookahead_of(points.0.bounds).sums(Some(bits))?;
            (vec![points, (sums, Stacking::Closing)], bits, coverage)
        }
        ProbeKind::Both => {
            let sums = planner.sums(request.bits)?;
            let bits = sums.summed_bits(sums.bounds);
            let request = &Request { overlap: Some(false), ..request.clone() };
            let planner = Planner { request, ..at_lookahead_of(sums.bounds) };
            let (points, ..) =
                planner.points_or_fewer_bits(POINT_BITS.min(bits), COMPANION_COVERAGE)?;
            (vec![(sums, Stacking::EndToEnd), points], bits, 1.0)
        }
    };
    let schedule =
        planner.schedule(lattices[0].0.bounds.lookahead, lattices.iter().map(|l| l.1).collect());
    let routine = lattices.iter().filter(|(_, stacking)| *stacking != Stacking::Closing);
    let overhead =
        routine.map(|(design, stacking)| cost.overhead(&design.work(*stacking, request))).sum();
    let works = lattices.iter().map(|(design, stacking)| design.work(*stacking, request));
    let table_entry_count = works.map(|work| work.entries).sum();
    let map = (request.probes == ProbeKind::Point).then(|| lattices[0].0.certified_map());
    let lattice = |(design, _): &(Design<'_>, _)| Lattice {
        pattern: design.pattern,
        widths: design.bounds.groups[design.narrowest_cut()].widths,
        probes: Box::new(design.probes()),
    };
    Ok(Choice {
        lattices: lattices.iter().map(lattice).collect(),
        schedule,
        bits,
        coverage,
        floor: model.floor(),
        overhead,
        table_entry_count,
        map,
    })
}

struct Planner<'a, 'r> {
    model: &'a Diffusion,
    shape: Shape,
    request: &'r Request,
    cost: CostModel,
    /// For each lookahead on offer.
    bounds: Vec<&'a Bounds<Up>>,
}

type Stacked<'a> = (Design<'a>, Stacking);

impl<'a> Planner<'a, '_> {
    /// The cheapest sums that give `bits`, or else those whose bits are most worth their price.
    fn sums(&self, bits: Option<i32>) -> Result<Design<'a>, Error> {
        let [planes, rows, columns] = self.shape.lengths().map(sizes_up_to);
        let designs =
            iproduct!(&self.bounds, &planes, &rows, &columns).map(|(bounds, &z, &y, &x)| {
                let design =
                    Design::new(self.model, bounds, self.shape, Pattern::Sums([z, y, x]), 1.0);
                (design.summed_bits(bounds), design.work(Stacking::EndToEnd, self.request), design)
            });
        let mut designs: Vec<_> = designs.collect();
        self.cost.check_table_memory(designs.iter().map(|(_, work, _)| *work))?;
        designs.retain(|(_, work, _)| self.cost.can_afford(work));
        let best_bits = designs.iter().map(|(bits, ..)| *bits).max().ok_or_else(too_large)?;
        let loss = |(offered, work, design): &(i32, Work, Design<'_>)| match bits {
            Some(_) => self.cost.price(work),
            // With so few bits it is the tripwire that protects, so its own bits count.
            None if self.model.precision == Precision::F32 => {
                self.cost.price(work) - self.cost.worth(*offered - design.dilution())
            }
            None => self.cost.price(work) - self.cost.worth(*offered),
        };
        let enough =
            designs.into_iter().filter(|(offered, ..)| bits.is_none_or(|bits| *offered >= bits));
        let best = enough.min_by(|a, b| loss(a).total_cmp(&loss(b)));
        best.map(|(.., design)| design).ok_or(Error::Unattainable {
            bits: bits.unwrap_or(best_bits),
            coverage: self.request.coverage.unwrap_or(1.0),
            best_bits,
            best_coverage: 1.0,
        })
    }

    /// The cheapest points that give `bits` on a share `coverage`, and the share that they reach.
    fn points(&self, bits: i32, coverage: f64) -> Result<(Stacked<'a>, i32, f64), Error> {
        let mut candidates = self.point_candidates();
        candidates.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let mut short = Vec::new();
        for (_, stacked) in candidates {
            let mut census = self.census(&stacked, false);
            if census.coverage(bits) >= coverage {
                census = self.census(&stacked, true);
            }
            if census.coverage(bits) >= coverage && stacked.0.closing_bits(self) >= bits {
                return Ok((stacked, bits, census.coverage(bits)));
            }
            short.push((census, stacked));
        }
        let merit = |(census, _): &(Census, _)| {
            (census.bits(coverage), (census.coverage(bits) * 1e6) as u32)
        };
        let (_, nearest) = short.into_iter().max_by_key(merit).ok_or_else(too_large)?;
        let census = self.census(&nearest, true);
        let share = |bits: i32| (census.coverage(bits) * 1e3).floor() / 1e3;
        let closing_bits = nearest.0.closing_bits(self);
        let (best_bits, best_coverage) = match census.bits(coverage) {
            Some(best) => (best.min(closing_bits), coverage),
            None if share(bits) > 0.0 && closing_bits >= bits => (bits, share(bits)),
            // Neither half of the wish can be kept.
            None => {
                let coverage = share(i32::from(i8::MIN)).min(POINT_COVERAGE);
                (census.bits(coverage).unwrap_or(bits).min(closing_bits), coverage)
            }
        };
        Err(Error::Unattainable { bits, coverage, best_bits, best_coverage })
    }

    fn points_or_fewer_bits(
        &self,
        bits: i32,
        coverage: f64,
    ) -> Result<(Stacked<'a>, i32, f64), Error> {
        match self.points(bits, coverage) {
            Err(Error::Unattainable { best_bits, best_coverage, .. })
                if best_coverage >= coverage =>
            {
                self.points(best_bits, coverage)
            }
            found => found,
        }
    }

    fn point_candidates(&self) -> Vec<(f64, Stacked<'a>)> {
        // A table in three dimensions grows too fast with its width to serve loud neighbours too.
        let (widest, factor) = [(256, 64), (64, 64), (16, 0)][self.shape.axes() - 1];
        let overlaps = self.request.overlap.map_or(vec![false, true], |overlap| vec![overlap]);
        let longest = self.shape.lengths().into_iter().max().unwrap_or(1);
        let spacings = sizes_up_to(widest.min(longest));
        let candidates =
            iproduct!(&self.bounds, spacings, overlaps).map(|(bounds, spacing, overlap)| {
                let pattern =
                    Pattern::Points(self.shape.lengths().map(|length| length.min(spacing)));
                let design =
                    Design::new(self.model, bounds, self.shape, pattern, power_of_two(factor));
                let stacking = if overlap { Stacking::Overlapping } else { Stacking::EndToEnd };
                (design.work(stacking, self.request), (design, stacking))
            });
        let affordable = candidates.filter(|(work, _)| self.cost.can_afford(work));
        affordable.map(|(work, stacked)| (self.cost.price(&work), stacked)).collect()
    }

    fn census(&self, (design, stacking): &Stacked<'_>, with_walls: bool) -> Census {
        let schedule = self.schedule(design.bounds.lookahead, vec![*stacking]);
        let watches = schedule.watches(&Window { steps: 0..schedule.window, is_last: false });
        let map =
            if with_walls { design.certified_map() } else { design.certified_map_without_walls() };
        map.census(&watches)
    }

    fn schedule(&self, lookahead: u64, stackings: Vec<Stacking>) -> Schedule {
        let stride = lookahead.div_ceil(2);
        let span = OVERLAPPING_WINDOW.max(2 * lookahead).min(self.request.longest_window());
        let window = match stackings.contains(&Stacking::Overlapping) {
            true => lookahead + span.saturating_sub(lookahead) / stride * stride,
            false => lookahead,
        };
        Schedule { lookahead, window, every: self.request.every, stackings }
    }
}

impl Design<'_> {
    /// The guaranteed bits of summed probes.
    ///
    /// What is left of one fault has one sign in every cell. If a probe of `N` cells passes, the
    /// sum of it there is at most twice the threshold, and so is each cell's share. Each cell's
    /// own rounding in the two runs adds 2 to `2N`, and the fault's own rounding a 64th.
    pub fn summed_bits<N: Bound>(&self, bounds: &Bounds<N>) -> i32 {
        let cells: usize = (0..3).map(|axis| self.thickness(axis)).product();
        let allowance = N::from(2.0 * (cells + 1) as f64) * (1.0 + 1.0 / 64.0).into();
        bits_above((allowance * self.relative_threshold(bounds)).ceiling())
    }

    /// The bits by which a fault that has spread over several probes is smaller in each.
    pub fn dilution(&self) -> i32 {
        let probes = |axis: usize| match self.is_whole(axis) {
            true => 1.0,
            false => (0.4 * self.margin(axis) as f64 / self.thickness(axis) as f64).max(1.0),
        };
        (0..3).map(probes).product::<f64>().log2().round() as i32
    }

    /// The most bits that sums at this lookahead can give to a last window.
    fn closing_bits(&self, planner: &Planner<'_, '_>) -> i32 {
        match (Planner { bounds: vec![self.bounds], ..*planner }).sums(Some(i32::MAX)) {
            Err(Error::Unattainable { best_bits, .. }) => best_bits,
            _ => i32::MIN,
        }
    }

    fn work(&self, stacking: Stacking, request: &Request) -> Work {
        let [z, y, x] = from_fn(|axis| self.axis_work(axis));
        let lookahead = self.bounds.lookahead as f64;
        let passes = if stacking == Stacking::Overlapping { 2.0 } else { 1.0 } / lookahead;
        let lengths = if request.divides_run(self.bounds.lookahead) { 1.0 } else { 2.0 };
        let tables = lengths * if self.model.sources.is_empty() { 1.0 } else { 2.0 };
        let probes = z.teeth * y.teeth * x.teeth;
        let classes = z.classes * y.classes * x.classes;
        Work {
            passes,
            products: passes * z.reads * y.reads * x.reads,
            rows: passes * (z.reads * y.reads + 4.0 * z.pieces * y.pieces) * x.pieces,
            // Each entry has left the nearer caches since the last pass.
            streamed: passes * classes * z.table * y.table * x.table,
            probes: passes * probes,
            entries: tables * classes * z.table * y.table * x.table + 16.0 * probes,
            planning: tables * lookahead * classes * (z.grid * y.grid * x.grid + 500.0),
        }
    }

    fn axis_work(&self, axis: usize) -> AxisWork {
        let (length, thickness, margin) =
            (self.shape.lengths()[axis], self.thickness(axis), self.margin(axis));
        let spacing = self.pattern.spacing()[axis];
        let teeth = length.div_ceil(spacing);
        let own = thickness.min(2 * margin + 1);
        let slots = length - (length / spacing) * (thickness - own);
        let (grid, table) = match self.model.regularities[axis] {
            Regularity::Constant if self.is_whole(axis) => (1, 1),
            Regularity::Reflection if self.is_whole(axis) && own < length => (own, margin + 1),
            _ => (slots.min(own + 2 * margin), slots.min(own + 2 * margin)),
        };
        let classes =
            if self.model.is_periodic(axis) { 2 } else { 2 * margin.div_ceil(spacing) + 2 };
        let cut = self.bounds.groups[self.narrowest_cut()].widths[axis];
        let cells = length.min(thickness + 2 * cut);
        // A piece of a reading merges this many cells of the axis before any table is applied.
        let piece =
            [if self.shape.axes() == 3 { 1 } else { PIECE_ROWS }, PIECE_ROWS, PIECE_COLUMNS][axis];
        let singles = if grid == 1 { 0 } else { cells - (thickness - own) };
        let pieces = (1.0 + (cells - 1) as f64 / piece as f64).min(length.div_ceil(piece) as f64);
        AxisWork {
            teeth: teeth as f64,
            classes: classes.min(teeth) as f64,
            grid: grid as f64,
            table: table as f64,
            reads: (teeth * (singles + (cells - singles).div_ceil(piece))) as f64,
            pieces: teeth as f64 * pieces,
        }
    }
}

/// One axis's factor in each count of [`Work`].
struct AxisWork {
    teeth: f64,
    classes: f64,
    grid: f64,
    table: f64,
    reads: f64,
    pieces: f64,
}

fn too_large() -> Error {
    Error::Usage("the tables for this lookahead are too large; ask for a shorter one".into())
}
