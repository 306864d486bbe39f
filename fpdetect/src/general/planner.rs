//! Picks the lookahead and the spacing of probes for any stencil.
//!
//! Bits are known only once the tables are built, which takes as long as some windows of the run.
//! So a rough estimate picks a design, and another is tried only if that one falls short.

use std::array::from_fn;

use itertools::{Itertools, iproduct};
use ndarray::ArrayView3;
use stencils::{Input, Real, Shape};

use super::Scheme;
use super::probes::{GeneralProbes, USUAL_GROWTH};
use crate::bound::{Bound, Up, bits_above};
use crate::cost::{CostModel, USUAL_LOOKAHEAD, Work, sizes_up_to};
use crate::layout::Pattern;
use crate::map::Census;
use crate::plan::{Choice, Lattice};
use crate::reading::PIECE_COLUMNS;
use crate::schedule::{Schedule, Stacking};
use crate::stability::{EXPONENTIAL_GROWTH, is_numerically_unstable};
use crate::{Error, Guarantee, ProbeKind, Request};

/// Weights that cross zero leave a few cells blind at every step. Unless a coverage is asked for,
/// it is the first of these on which the guarantee is not weak.
const SUMMED_COVERAGES: [f64; 5] = [0.99, 0.97, 0.95, 0.9, 0.75];
const POINT_COVERAGES: [f64; 4] = [0.85, 0.75, 0.5, 0.25];
/// How many designs are built before the planner settles for the best of them.
const ATTEMPTS: usize = 4;

/// Plans for a grid of `shape`. If `data_scheme` is on a smaller grid, `data` is a sample.
pub(crate) fn plan<T: Real>(
    data_scheme: &Scheme,
    shape: Shape,
    data: &[ArrayView3<'_, T>],
    request: &Request,
    cost: CostModel,
) -> Result<Choice<T>, Error> {
    if request.overlap == Some(true) {
        return Err(Error::Unsupported("only a diffusion's windows can overlap".into()));
    }
    let scheme = &Scheme { shape, ..data_scheme.clone() };
    let lookaheads =
        request.lookaheads(scheme.radius().into_iter().max().unwrap_or(0), USUAL_LOOKAHEAD);
    let longest = lookaheads.iter().copied().max().unwrap_or(1);
    let widths = from_fn(|axis| scheme.widths_by_steps(axis, longest));
    let planner = Planner { scheme, data_scheme, data, request, cost, widths, lookaheads };
    let main =
        planner.search(request.probes == ProbeKind::Point, request.bits, request.coverage)?;
    let (lookahead, mut bits, mut coverage) = (main.design.lookahead, main.bits, main.coverage);
    let mut overhead = cost.overhead(&planner.work(&main.design));
    let planner = Planner { lookaheads: vec![lookahead], ..planner };
    let mut chosen = vec![(main, Stacking::EndToEnd)];
    match request.probes {
        ProbeKind::Summed => {}
        ProbeKind::Point => {
            let sums = planner.search(false, request.bits, Some(coverage))?;
            (bits, coverage) = (bits.min(sums.bits), coverage.min(sums.coverage));
            chosen.push((sums, Stacking::Closing));
        }
        ProbeKind::Both => {
            let points = planner.search(true, None, None)?;
            overhead += cost.overhead(&planner.work(&points.design));
            chosen.push((points, Stacking::EndToEnd));
        }
    }
    let table_entry_count =
        chosen.iter().map(|(built, _)| planner.work(&built.design).entries).sum();
    let (mut lattices, mut stackings) = (Vec::new(), Vec::new());
    for (Built { design, probes, .. }, stacking) in chosen {
        for probes in probes {
            lattices.push(Lattice {
                pattern: design.pattern,
                widths: design.margins,
                probes: Box::new(probes),
            });
            stackings.push(stacking);
        }
    }
    let schedule = Schedule { lookahead, window: lookahead, every: request.every, stackings };
    Ok(Choice {
        lattices,
        schedule,
        bits,
        coverage,
        floor: scheme.floor(),
        overhead,
        table_entry_count,
        map: None,
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Design {
    lookahead: u64,
    pattern: Pattern,
    margins: [usize; 3],
}

/// A design with its probes on each field, and what they certify.
struct Built {
    design: Design,
    probes: Vec<GeneralProbes>,
    bits: i32,
    coverage: f64,
}

#[derive(Clone)]
struct Planner<'a, 'v, T> {
    scheme: &'a Scheme,
    /// `scheme` on the grid of `data`.
    data_scheme: &'a Scheme,
    data: &'a [ArrayView3<'v, T>],
    request: &'a Request,
    cost: CostModel,
    /// Along each axis, by steps.
    widths: [Vec<usize>; 3],
    lookaheads: Vec<u64>,
}

impl<T: Real> Planner<'_, '_, T> {
    fn search(
        &self,
        points: bool,
        bits: Option<i32>,
        coverage: Option<f64>,
    ) -> Result<Built, Error> {
        let mut designs = self.designs(points)?;
        let (mut best, mut shortfall): (Option<Built>, _) = (None, 0);
        for _ in 0..ATTEMPTS {
            let Some(design) = self.pick(&designs, bits, shortfall) else { break };
            let built = self.build(design, coverage)?;
            // Without a wish, only a design that fails badly is worth the time of another.
            let estimate = self.estimate(&design);
            let is_blind = built.bits < Guarantee::WEAK_BELOW.min(estimate - 8);
            if bits.map_or(!is_blind, |bits| built.bits >= bits) {
                return Ok(built);
            }
            if is_blind {
                // Weights have left their probe or the grid, or they have grown.
                designs.retain(|other| {
                    other.lookahead <= design.lookahead / 3
                        || points && other.is_denser_than(&design)
                });
            } else {
                shortfall = shortfall.max(estimate - built.bits);
            }
            designs.retain(|other| *other != design);
            best = best.filter(|best| best.bits >= built.bits).or(Some(built));
        }
        let best = best.ok_or_else(|| Error::Usage("the guard's tables would take too much memory or time; use summed probes, a shorter lookahead or a smaller grid".into()))?;
        match bits {
            Some(bits) => {
                let coverage = coverage.unwrap_or(best.coverage);
                Err(Error::Unattainable {
                    bits,
                    coverage,
                    best_bits: best.bits,
                    best_coverage: best.coverage,
                })
            }
            None => Ok(best),
        }
    }

    /// Every affordable design, with its price.
    fn designs(&self, points: bool) -> Result<Vec<Design>, Error> {
        let lengths = self.scheme.shape.lengths();
        let patterns = match points {
            true => sizes_up_to(64)
                .into_iter()
                .map(|spacing| Pattern::Points(lengths.map(|n| n.min(spacing))))
                .dedup()
                .collect_vec(),
            false => {
                let [planes, rows, columns] = lengths.map(sizes_up_to);
                iproduct!(planes, rows, columns).map(|size| Pattern::Sums(size.into())).collect()
            }
        };
        let designs = iproduct!(&self.lookaheads, patterns).map(|(&lookahead, pattern)| Design {
            lookahead,
            pattern,
            margins: from_fn(|axis| self.widths[axis][lookahead as usize]),
        });
        // A point sees nothing of the cells that its weights have not reached for most of the window.
        let reaches = |design: &Design| {
            !points
                || (0..3).all(|axis| {
                    design.pattern.spacing()[axis]
                        <= 1 + design.margins[axis].saturating_sub(self.scheme.radius()[axis]) / 3
                })
        };
        let mut designs = designs.filter(reaches).collect_vec();
        self.cost.check_table_memory(designs.iter().map(|design| self.work(design)))?;
        designs.retain(|design| self.cost.can_afford(&self.work(design)));
        Ok(designs)
    }

    /// The cheapest design that should give `bits`, or else the one that should come closest.
    fn pick(&self, designs: &[Design], bits: Option<i32>, shortfall: i32) -> Option<Design> {
        let loss = |design: &Design| {
            let (offered, price) =
                (self.estimate(design) - shortfall, self.cost.price(&self.work(design)));
            match bits {
                Some(bits) => (bits.saturating_sub(offered).max(0), price),
                None => (0, price - self.cost.worth(offered)),
            }
        };
        let losses = designs.iter().map(|design| (loss(design), *design));
        losses
            .min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
            .map(|(_, design)| design)
    }

    /// Builds `design` on the sample, with its probes clipped to that grid, and subtracts the bits
    /// that the probes lose at their full size.
    fn build_on_sample(&self, design: Design, coverage: Option<f64>) -> Result<Built, Error> {
        let lengths = self.data_scheme.shape.lengths();
        let spacing = from_fn(|axis| design.pattern.spacing()[axis].min(lengths[axis]));
        let pattern = match design.pattern {
            Pattern::Sums(_) => Pattern::Sums(spacing),
            Pattern::Points(_) => Pattern::Points(spacing),
        };
        let clipped = Design { pattern, ..design };
        let built =
            Planner { scheme: self.data_scheme, ..self.clone() }.build(clipped, coverage)?;
        let bits = built.bits - (self.estimate(&clipped) - self.estimate(&design));
        Ok(Built {
            design: Design { pattern: design.pattern, ..built.design },
            bits: bits.max(self.bits_from_peaks(design.lookahead)),
            ..built
        })
    }

    fn build(&self, mut design: Design, coverage: Option<f64>) -> Result<Built, Error> {
        if self.scheme.shape != self.data_scheme.shape {
            return self.build_on_sample(design, coverage);
        }
        let Design { lookahead, pattern, margins } = design;
        let create = |margins| {
            let design = (lookahead, pattern, margins);
            let fields = 0..self.scheme.stencil.fields.len();
            fields.map(|field| GeneralProbes::new(self.scheme, field, design, self.data)).collect()
        };
        let probes;
        (probes, design.margins) =
            self.scheme.build_with_sufficient_margins(lookahead, margins, create);
        self.require_stable(&probes, lookahead)?;
        let (bits, coverage) = self.certified(&design, &probes, coverage);
        let least = self.bits_from_peaks(design.lookahead);
        let (bits, coverage) =
            bits.filter(|&bits| bits > least).map_or((least, 1.0), |bits| (bits, coverage));
        Ok(Built { design, probes, bits, coverage })
    }

    fn require_stable(&self, probes: &[GeneralProbes], steps: u64) -> Result<(), Error> {
        let Scheme { stencil, shape, .. } = self.scheme;
        let is_bounded = |probes: &GeneralProbes| probes.findings.growth < EXPONENTIAL_GROWTH;
        if let Some(field) = probes.iter().position(|probes| !is_bounded(probes))
            && !self.scheme.is_monotone()
            && is_numerically_unstable(stencil, *shape, self.data, steps)
        {
            let growth = probes[field].findings.growth;
            return Err(Error::Unstable {
                field: stencil.name(Input::Current(field)),
                symptom: format!(
                    "would grow {growth:.0e}-fold in {steps} steps, with alternating sign"
                ),
            });
        }
        Ok(())
    }

    fn certified(
        &self,
        design: &Design,
        probes: &[GeneralProbes],
        coverage: Option<f64>,
    ) -> (Option<i32>, f64) {
        let is_points = matches!(design.pattern, Pattern::Points(_));
        if self.scheme.is_monotone() && !is_points {
            let bits = GeneralProbes::certify_sums(probes);
            return (Some(bits).filter(|&bits| bits > 0), 1.0);
        }
        let mut census = Census::default();
        probes.iter().for_each(|probes| census.merge(&probes.findings.census));
        let defaults: &[f64] = if is_points { &POINT_COVERAGES } else { &SUMMED_COVERAGES };
        let strong =
            defaults.iter().find(|&&share| census.bits(share) >= Some(Guarantee::WEAK_BELOW));
        let bits = census.bits(coverage.unwrap_or(*strong.unwrap_or(&defaults[0])));
        (bits, bits.map_or(0.0, |bits| census.coverage(bits)))
    }

    /// What the limit on a window's growth certifies by itself, on every cell and step: if the
    /// window passes, nothing is larger than that limit, and so no change is either.
    fn bits_from_peaks(&self, lookahead: u64) -> i32 {
        let has_sources = self.scheme.gains.sources.iter().any(|sources| sources.terms() > 0.0);
        bits_above(USUAL_GROWTH * (1 + lookahead * u64::from(has_sources)) as f64 + 1.0 - 1e-9)
    }

    /// The bits that a design is likely to certify.
    fn estimate(&self, design: &Design) -> i32 {
        let rounding =
            Up::total(self.scheme.unit_costs(0, design.lookahead).roundings.into_iter().take(1)).0;
        let cells = design.pattern.spacing().into_iter().product::<usize>() as f64;
        // Weights that cross zero grow in some cells, and are small in others.
        let unevenness = if self.scheme.is_monotone() { 3.5 } else { 32.0 };
        bits_above(rounding * design.lookahead as f64 * cells * unevenness)
    }

    fn work(&self, design: &Design) -> Work {
        let (lengths, spacing) = (self.scheme.shape.lengths(), design.pattern.spacing());
        let teeth: [f64; 3] = from_fn(|axis| lengths[axis].div_ceil(spacing[axis]) as f64);
        let reads: [f64; 3] = from_fn(|axis| {
            let own = if let Pattern::Sums(_) = design.pattern { spacing[axis] } else { 1 };
            let margin = if self.scheme.is_periodic(axis).is_some() {
                design.margins[axis]
            } else {
                lengths[axis]
            };
            let at_walls = if self.scheme.is_periodic(axis) == Some(true) { 0 } else { margin };
            let inner = teeth[axis] * lengths[axis].min(own + 2 * margin) as f64;
            if own + 2 * margin < lengths[axis] { inner - at_walls as f64 * 2.0 } else { inner }
                .max(lengths[axis] as f64)
        });
        let (fields, arrays) =
            (self.scheme.stencil.fields.len() as f64, self.scheme.owners().len() as f64);
        let (lookahead, cells) = (design.lookahead as f64, reads.iter().product::<f64>());
        let lengths = if self.request.divides_run(design.lookahead) { 1.0 } else { 2.0 };
        let (probes, pieces) =
            (fields * teeth.iter().product::<f64>(), teeth[2] + reads[2] / PIECE_COLUMNS as f64);
        Work {
            passes: 1.5 / lookahead,
            products: 0.0,
            streamed: fields * arrays * cells / lookahead,
            rows: fields * arrays * reads[0] * reads[1] * pieces / lookahead,
            probes: probes / lookahead,
            entries: lengths * fields * arrays * cells + 600.0 * probes,
            planning: lengths * lookahead * (fields * cells + 2000.0 * probes),
        }
    }
}

impl Design {
    fn is_denser_than(&self, other: &Self) -> bool {
        self.lookahead <= other.lookahead
            && self.pattern.spacing()[2] * 2 <= other.pattern.spacing()[2]
    }
}
