//! One rank's part of a grid that a user's code has decomposed itself.
//!
//! Every rank holds the plan for the whole grid, and reads its own cells. Sums and peaks are then
//! reduced, so each rank judges the same probes as one process would, and no probe knows of a cut.
//! Only integers are reduced: MPI does not promise every rank the same sum of floats.

use std::array::from_fn;
use std::fmt::{self, Debug};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayView3;
use recovery::{Detection, Evidence, Verdict};
use stencils::{Boundary, Cells, Grid, Real, Shape, Stencil, Walls};

use crate::Error;
use crate::binades::Peaks;
use crate::reading::{Reading, Total};

/// What an all-reduce makes of the ranks' values at each place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Their sum, which never overflows: `MPI_SUM`.
    Sum,
    /// The largest: `MPI_MAX`.
    Max,
}

/// The most values in one call of the all-reduce, so that the count fits MPI's `int`.
const MOST_VALUES: usize = 1 << 20;

type AllReduce = dyn Fn(&mut [i64], Reduction) + Send + Sync;

/// All ranks, as far as an all-reduce reaches them. Every method is collective.
#[derive(Clone)]
pub(crate) struct Team(pub Arc<AllReduce>);

impl Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Team")
    }
}

impl Team {
    fn reduce(&self, values: &mut [i64], reduction: Reduction) {
        values.chunks_mut(MOST_VALUES).for_each(|values| (self.0)(values, reduction));
    }

    fn largest(&self, value: i64) -> i64 {
        let mut values = [value];
        self.reduce(&mut values, Reduction::Max);
        values[0]
    }

    fn wrapping_sum(&self, value: u64) -> u64 {
        let mut halves = [value >> 32, value & 0xFFFF_FFFF].map(u64::cast_signed);
        self.reduce(&mut halves, Reduction::Sum);
        let [high, low] = halves.map(i64::cast_unsigned);
        (high << 32).wrapping_add(low)
    }

    pub fn all(&self, holds: bool) -> bool {
        self.largest(i64::from(!holds)) == 0
    }

    /// Fails on all ranks if it has on one.
    pub fn share<V>(&self, outcome: Result<V, Error>) -> Result<V, Error> {
        match self.all(outcome.is_ok()) {
            true => outcome,
            false => outcome.and(Err(Error::OnAnotherRank)),
        }
    }

    pub fn require_same(&self, what: &str, value: &impl Debug) -> Result<(), Error> {
        let own = (digest(format!("{value:?}")) >> 1).cast_signed();
        let mut ends = [own, -own];
        self.reduce(&mut ends, Reduction::Max);
        match ends[0] == -ends[1] {
            true => Ok(()),
            false => Err(Error::Usage(format!("the ranks differ in {what}; give all the same"))),
        }
    }

    /// A verdict as grave as the gravest of any rank.
    pub fn agree(&self, own: Verdict, window: &Range<u64>) -> Verdict {
        let gravity = match &own {
            Verdict::Clean => 0,
            Verdict::Suspect(_) => 1 + i64::from(own.is_in_doubt()),
            Verdict::Corrupt(_) => 3,
        };
        let elsewhere =
            |evidence| Detection::new(evidence, window.clone(), "ranks", vec![], 0.0, 0.0);
        own.or(match self.largest(gravity) {
            gravest if gravest == gravity => Verdict::Clean,
            1 => Verdict::Suspect(elsewhere(Evidence::Tripwire)),
            2 => Verdict::Suspect(elsewhere(Evidence::Rank)),
            _ => Verdict::Corrupt(elsewhere(Evidence::Rank)),
        })
    }

    /// Fills in the values of the other ranks, where this one holds positive zeros.
    pub fn gather<T: Real>(&self, values: &mut [T]) {
        for values in values.chunks_mut(MOST_VALUES) {
            let bits = values.iter().map(|value| value.widen().to_bits().cast_signed());
            let mut bits: Vec<_> = bits.collect();
            self.reduce(&mut bits, Reduction::Sum);
            for (value, bits) in values.iter_mut().zip(bits) {
                *value = T::nearest(f64::from_bits(bits.cast_unsigned()));
            }
        }
    }

    /// Makes `peaks` those of the whole grid.
    pub fn complete_peaks(&self, peaks: &mut Peaks) {
        let mut bits: Vec<_> = peaks.bits_mut().iter().map(|bits| bits.cast_signed()).collect();
        self.reduce(&mut bits, Reduction::Max);
        peaks.bits_mut().iter_mut().zip(bits).for_each(|(own, bits)| *own = bits.cast_unsigned());
    }

    /// Makes the sums and peaks of `reading` those of the whole grid. Its seals stay this rank's.
    pub fn complete(&self, reading: &mut Reading) {
        let Reading { peaks, totals, .. } = reading;
        let bits = peaks.iter_mut().flat_map(|peaks| peaks.bits_mut()).map(|bits| *bits);
        let sizes = totals.iter().flatten().map(|total| total.size());
        let mut largest: Vec<_> = bits.chain(sizes).map(u64::cast_signed).collect();
        self.reduce(&mut largest, Reduction::Max);
        let mut sizes = largest.into_iter().map(i64::cast_unsigned);
        let bits = peaks.iter_mut().flat_map(|peaks| peaks.bits_mut());
        bits.zip(&mut sizes).for_each(|(own, largest)| *own = largest);

        let own = totals.iter().flatten().zip(sizes.clone());
        let mut limbs: Vec<_> = own.map(|(total, size)| total.to_limbs(size)).collect();
        self.reduce(limbs.as_flattened_mut(), Reduction::Sum);
        let whole = limbs.into_iter().zip(sizes).map(|(sum, size)| Total::from_limbs(sum, size));
        totals.iter_mut().flatten().zip(whole).for_each(|(own, whole)| *own = whole);
    }
}

/// The box of the grid that one rank updates.
#[derive(Debug)]
pub(crate) struct Part {
    pub team: Team,
    pub whole: Shape,
    pub shape: Shape,
    pub offset: [usize; 3],
}

impl Part {
    pub fn cells(&self) -> [Range<usize>; 3] {
        from_fn(|axis| self.offset[axis]..self.offset[axis] + self.shape.lengths()[axis])
    }

    /// This rank's cells of an array of the whole grid, or of one that holds only those.
    pub fn own<'v, T>(&self, array: ArrayView3<'v, T>) -> ArrayView3<'v, T> {
        let is_whole = array.shape() == self.whole.lengths();
        if is_whole { Cells::of(self.cells()).cut(array) } else { array }
    }

    /// Collects the whole grid on every rank, from each rank's `own` cells.
    pub fn gather_grid<T: Real>(&self, own: ArrayView3<'_, T>) -> Grid<T> {
        let mut whole = Grid::zeros(self.whole);
        Cells::of(self.cells()).cut(whole.view_mut()).assign(&own);
        self.team.gather(&mut whole);
        whole
    }

    /// Fails on all ranks, if there are any, if `outcome` has on one.
    pub fn share<V>(part: Option<&Self>, outcome: Result<V, Error>) -> Result<V, Error> {
        match part {
            Some(part) => part.team.share(outcome),
            None => outcome,
        }
    }

    /// Refuses parts that overlap or leave a gap.
    ///
    /// Each cell gets a pseudo-random weight that is a product over the axes, and that telescopes
    /// along each. Parts that hold every cell once have weights that add up to the whole grid's.
    pub fn require_tiling(&self) -> Result<(), Error> {
        let weight = |cells: [Range<usize>; 3]| {
            let along = |axis: usize| {
                digest((axis, cells[axis].end)).wrapping_sub(digest((axis, cells[axis].start)))
            };
            (0..3).map(along).fold(1, u64::wrapping_mul)
        };
        let whole = weight(self.whole.lengths().map(|length| 0..length));
        match self.team.wrapping_sum(weight(self.cells())) == whole {
            true => Ok(()),
            false => Err(Error::Usage(
                "the ranks' parts overlap or leave a gap; `offset` is where a rank's first own \
                 cell lies in the whole grid, from 0, and ghost cells do not count"
                    .into(),
            )),
        }
    }

    /// A digest of the whole state, from one of this rank's part.
    pub fn fingerprint(&self, own: u64) -> u64 {
        self.team.wrapping_sum(digest((own, self.offset)))
    }

    /// The stencil on this part alone, with zeros beyond its cuts, and the cells on which that
    /// makes no difference within `steps`.
    pub fn isolate(&self, stencil: &Stencil, steps: u64) -> (Stencil, Cells) {
        let (mut stencil, mut exact, cells) =
            (stencil.clone(), Cells::all(self.shape), self.cells());
        for (axis, own) in cells.iter().enumerate() {
            let length = self.whole.lengths()[axis];
            let reaches = stencil.fields.iter().map(|field| field.reach[axis]);
            let radius: usize = reaches.map(|[below, above]| below.max(above)).sum();
            let margin = (radius * steps as usize).cast_signed();
            let wraps = own.len() < length
                && stencil
                    .fields
                    .iter()
                    .any(|field| field.boundaries[axis].has(Boundary::Periodic));
            let is_cut = [wraps || own.start > 0, wraps || own.end < length];
            for field in &mut stencil.fields {
                let sides = field.boundaries[axis].sides();
                let [low, high] =
                    from_fn(|side| if is_cut[side] { Boundary::Zero } else { sides[side] });
                field.boundaries[axis] = Walls::new(low, high).expect("both periodic, or neither");
            }
            exact.0[axis].start += margin * isize::from(is_cut[0]);
            exact.0[axis].end -= margin * isize::from(is_cut[1]);
        }
        for field in &mut stencil.fields {
            field.emitters.retain(|at| (0..3).all(|axis| cells[axis].contains(&at.cell[axis])));
            for emitter in &mut field.emitters {
                emitter.cell = from_fn(|axis| emitter.cell[axis] - self.offset[axis]);
            }
        }
        (stencil, exact)
    }
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
