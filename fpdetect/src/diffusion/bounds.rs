//! The threshold of a probe, by groups of inputs. `docs/guarantee.md` has the derivation.
//!
//! A cell's value `T` steps ahead is a sum over paths of `T` taps. Group `j` holds the paths that
//! stay within the widths `Wⱼ`, and `τⱼ` bounds the weight of those that do not, with `τ₋₁ = 1`.
//! With `Pⱼ` the largest magnitude within `Wⱼ` of a probe, and a table cut at group `c`, a run
//! without a fault misses the prediction by at most, for each cell of the probe,
//!
//! ```text
//! θ Σⱼ τⱼ₋₁ Pⱼ  +  Σ_{j>c} τⱼ₋₁ Pⱼ  +  crowding · τₜ Pₜ  +  underflow
//! ```
//!
//! for the rounding, the paths left out, the paths that the small grid of width `Wₜ` gets wrong,
//! and underflows. Every operation here rounds up.

use std::array::from_fn;

use stencils::Precision;

use super::Diffusion;
use crate::bound::{Bound, Up, power_of_two};
use crate::reading::READING_DEPTH;

/// The binades of weight from one group to the next.
const BINADES_PER_GROUP: i32 = 16;
/// The group whose widths suffice where all data are of one size. Those before it only make the
/// threshold more local.
pub(super) const BASE_GROUP: usize = 2;
/// The groups before the last, which holds every path.
const GROUPS: usize = BASE_GROUP + 5;

#[derive(Clone, Debug)]
pub(super) struct Group<N> {
    /// `Wⱼ`, in cells beyond the probe.
    pub widths: [usize; 3],
    /// `τⱼ`.
    pub strays: N,
}

/// What holds for any window of at most `T` steps.
#[derive(Clone, Debug)]
pub(super) struct Bounds<N> {
    pub lookahead: u64,
    /// `G`: the most by which the largest magnitude can grow, rounding included.
    pub growth: N,
    /// `θ`: the rounding of the run, the table and both readings, relative to the inputs.
    pub rounding: N,
    pub underflow: N,
    pub groups: Vec<Group<N>>,
}

impl Bounds<Up> {
    pub fn new(model: &Diffusion, lookahead: u64) -> Self {
        Self::with_widths(model, lookahead, |rounding, strays| {
            let axes = strays.iter().filter(|strays| strays.len() > 1).count().max(1);
            let limit = |group: usize| match group {
                GROUPS => 0.0,
                _ => {
                    let binades = BINADES_PER_GROUP * (BASE_GROUP as i32 - group as i32) - 5;
                    // Where rounding is coarse, even the first group must hold nearly all paths.
                    let most = power_of_two(-8 - 4 * group as i32);
                    (rounding.0 * power_of_two(binades)).min(most) / axes as f64
                }
            };
            let width = |group, strays: &[Up]| strays.partition_point(|mass| mass.0 > limit(group));
            (0..=GROUPS).map(|group| from_fn(|axis| width(group, &strays[axis]))).collect()
        })
    }

    /// The first group that leaves out no more than a quarter of the rounding, where the data
    /// beyond it are `factor` times as large as those near the probe.
    pub fn essential_group(&self, factor: f64) -> usize {
        let suffices = |group: &Group<Up>| group.strays.0 * factor <= self.rounding.0 / 4.0;
        let found = self.groups[BASE_GROUP..].iter().position(suffices);
        found.map_or(GROUPS, |index| BASE_GROUP + index)
    }
}

impl<N: Bound> Bounds<N> {
    /// The bounds for the groups that `widths` picks, given `θ` and each axis's `τ` by width.
    pub fn with_widths(
        model: &Diffusion,
        lookahead: u64,
        widths: impl FnOnce(&N, &[Vec<N>; 3]) -> Vec<[usize; 3]>,
    ) -> Self {
        let steps = N::from(lookahead as f64);
        let weights = N::total(model.taps().iter().map(|tap| tap.weight.into()));
        // σ: what one step's rounding adds to a row of the operator, in the run and in the table.
        let table_rate = N::gamma(model.adjoint_depth(), Precision::F64);
        let rate = N::total(model.slacks()) + table_rate.clone() * weights.growth(1);
        let growth = (weights.growth(1) + rate.clone()).growth(lookahead);
        // (‖S‖ + σ)ᵀ − ‖S‖ᵀ ≤ T σ G.
        let mut relative = steps.clone() * rate + N::gamma(2 * READING_DEPTH, Precision::F64);
        if !model.sources.is_empty() {
            let sums = lookahead + model.sources.len() as u64 + 1;
            relative = relative + model.rounding.relative() + N::gamma(sums, Precision::F64);
        }
        let rounding = growth.clone() * relative;
        let envelope = model.taps().iter().zip(model.slacks::<N>());
        let envelope: Vec<_> = envelope
            .map(|(tap, slack)| {
                (tap.offset, slack + (table_rate.clone() + 1.0.into()) * tap.weight.into())
            })
            .collect();
        let strays = from_fn(|axis| {
            let walk = envelope.iter().map(|(offset, weight)| (offset[axis], weight.clone()));
            strays_by_width(walk, model.radius(axis), lookahead, &growth)
        });
        let group = |widths: [usize; 3]| Group {
            widths,
            strays: N::total((0..3).map(|axis| strays[axis][widths[axis]].clone())),
        };
        Self {
            lookahead,
            underflow: growth.clone() * steps * model.rounding.underflow(),
            groups: widths(&rounding, &strays).into_iter().map(group).collect(),
            growth,
            rounding,
        }
    }

    /// The factor on each `Pⱼ` in the threshold, for a table of group `table` that is cut at `cut`.
    pub fn factors(&self, cut: usize, table: usize, crowding: f64) -> Vec<N> {
        let mut reaching = N::from(1.0);
        let factor = |(index, group): (usize, &Group<N>)| {
            let paths = std::mem::replace(&mut reaching, group.strays.clone());
            let left_out = if index > cut { paths.clone() } else { 0.0.into() };
            let misplaced =
                N::from(if index == table { crowding } else { 0.0 }) * group.strays.clone();
            self.rounding.clone() * paths + left_out + misplaced
        };
        self.groups.iter().enumerate().map(factor).collect()
    }
}

/// For each width `W`, a bound on the weight of the paths that go farther than `W` along one axis,
/// or come within `radius` of a wall there. The last entry is zero.
///
/// Walls reflect and hold paths, so what counts is the longest distance that any `k` consecutive
/// taps cover. Such a path has `k` that cover more than `W − 2·radius`; they can start at any of
/// `T − k + 1` steps, and the other taps weigh at most `G` together.
fn strays_by_width<N: Bound>(
    taps: impl Iterator<Item = (isize, N)>,
    radius: usize,
    lookahead: u64,
    growth: &N,
) -> Vec<N> {
    let zeros = |len: usize| vec![N::from(0.0); len];
    let add = |sum: &mut N, term: N| *sum = sum.clone() + term;
    let mut step = zeros(2 * radius + 1);
    taps.for_each(|(offset, weight)| add(&mut step[radius.wrapping_add_signed(offset)], weight));
    let cone = radius * lookahead as usize;
    let (mut walk, mut by_distance) = (vec![N::from(1.0)], zeros(cone + 1));
    for starts in (1..=lookahead).rev() {
        let mut next = zeros(walk.len() + 2 * radius);
        for (shift, weight) in step.iter().enumerate() {
            let moved = next[shift..].iter_mut().zip(&walk);
            moved.for_each(|(sum, mass)| add(sum, weight.clone() * mass.clone()));
        }
        walk = next;
        for (place, mass) in walk.iter().enumerate() {
            add(
                &mut by_distance[place.abs_diff(walk.len() / 2)],
                mass.clone() * (starts as f64).into(),
            );
        }
    }
    let mut strays = zeros(cone + 2 * radius + 1);
    for width in (0..cone + 2 * radius).rev() {
        let covered = by_distance[(width + 1).saturating_sub(2 * radius)].clone();
        strays[width] = strays[width + 1].clone() + growth.clone() * covered;
    }
    strays
}
