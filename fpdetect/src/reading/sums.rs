//! The sums of a reading, with a bound on their rounding that holds for any cut into patches.

use fearless_simd::{Level, dispatch, f64x8, prelude::*};
use ndarray::{ArrayView3, Zip};
use stencils::{Precision, Real};

use crate::bound::{Bound, Up};

/// The most rows, and the most values of each, that are summed before a [`Total`] takes over.
pub(crate) const PIECE_ROWS: usize = 16;
pub(crate) const PIECE_COLUMNS: usize = 1024;

/// The most roundings between a cell's value and a probe's sum.
///
/// [`row_sum`] makes 41 (31 in a lane, 2 to join the four lanes, 3 for leftover vectors, 1 for a part
/// of one, 3 across a vector, 1 for short rows; a lane of 32 leaves nothing over), and adding 16 rows
/// into a slot 16. [`Dot`] makes 58: as many as a row sum, a product, and 16 for the rows.
/// A [`Total`] is good to 2, and adding the sources' part makes 1.
/// The other 2 cover terms of second order.
pub(crate) const READING_DEPTH: u64 = 120;

const TAIL_MASKS: [f64; 15] = [0., 0., 0., 0., 0., 0., 0., 0., 1., 1., 1., 1., 1., 1., 1.];

/// A sum that keeps its own rounding errors, so that the number of terms does not matter.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Total {
    sum: f64,
    lost: f64,
}

impl Total {
    /// Knuth's two-sum.
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        let sum = self.sum + term;
        let part = sum - self.sum;
        self.lost += (self.sum - (sum - part)) + (term - part);
        self.sum = sum;
    }

    pub fn merge(&mut self, other: Self) {
        self.add(other.sum);
        self.lost += other.lost;
    }

    pub fn value(self) -> f64 {
        self.sum + self.lost
    }

    /// The bits of the larger of its two magnitudes.
    pub fn size(self) -> u64 {
        self.sum.abs().to_bits().max(self.lost.abs().to_bits())
    }

    /// In fixed point, for a sum over ranks of which none has a larger [`size`](Self::size).
    ///
    /// The limbs of 2²¹ ranks add up without overflow. Each drops less than 2⁻⁷⁸ of the size, so
    /// together they drop a sixteenth of one rounding, which [`READING_DEPTH`] has to spare.
    pub fn to_limbs(self, size: u64) -> [i64; 2] {
        let fixed = |value: f64| (value / binade(size) * ONE).clamp(-2.0 * ONE, 2.0 * ONE) as i128;
        let whole = fixed(self.sum) + fixed(self.lost);
        [whole >> LIMB_BITS, whole & ((1 << LIMB_BITS) - 1)].map(|limb| limb as i64)
    }

    /// The inverse of [`Self::to_limbs`]. A size that is not finite gives a total that is not.
    pub fn from_limbs([high, low]: [i64; 2], size: u64) -> Self {
        let whole = (i128::from(high) << LIMB_BITS) + i128::from(low);
        let (sum, lost) = (whole as f64, (whole - whole as f64 as i128) as f64);
        Self { sum: sum / ONE * binade(size), lost: lost / ONE * binade(size) }
    }
}

const LIMB_BITS: u32 = 40;
/// The fixed-point number that stands for a size's power of two.
const ONE: f64 = (1_i128 << (2 * LIMB_BITS - 1)) as f64;

fn binade(size: u64) -> f64 {
    f64::from_bits(size & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE)
}

/// A dot product over several rows. Its lanes are the same on every processor, and so is its bound.
pub(super) struct Dot<S: Simd> {
    lanes: f64x8<S>,
    tails: f64,
}

impl<S: Simd> Dot<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { lanes: f64x8::splat(simd, 0.0), tails: 0.0 }
    }

    #[inline(always)]
    pub fn add_row(&mut self, simd: S, weights: &[f64], values: &[f64]) {
        if let ([weight], [value]) = (weights, values) {
            return self.tails += weight * value;
        }
        let (Some(last_weights), Some(last_values)) = (weights.last_chunk(), values.last_chunk())
        else {
            return self.tails += weights.iter().zip(values).map(|(w, v)| w * v).sum::<f64>();
        };
        let kept = f64x8::from_slice(simd, &TAIL_MASKS[values.len() % 8..][..8]);
        let ((weights, _), (values, _)) = (weights.as_chunks::<8>(), values.as_chunks::<8>());
        let weights = &weights[..values.len()];
        let sum = Self::sum_of(
            simd,
            values.len(),
            #[inline(always)]
            |index, sum| {
                let weights = f64x8::load_array_ref(simd, &weights[index]);
                weights.mul_add(f64x8::load_array_ref(simd, &values[index]), sum)
            },
        );
        // The tail is the last whole vector, with no weight on the lanes that are counted anyway. It
        // comes last, so that the processor sees a table go by in order, and fetches ahead.
        let tail = kept * f64x8::load_array_ref(simd, last_weights);
        self.lanes += tail.mul_add(f64x8::load_array_ref(simd, last_values), sum);
    }

    /// Adds a row with a weight of one on each value.
    #[inline(always)]
    pub fn add_plain_row<T: Real>(&mut self, simd: S, values: &[T]) {
        let (values, tail) = values.as_chunks::<8>();
        self.lanes += Self::sum_of(
            simd,
            values.len(),
            #[inline(always)]
            |index, sum| sum + f64x8::load_array(simd, widened(&values[index])),
        );
        self.tails += tail.iter().map(|value| value.widen()).sum::<f64>();
    }

    /// Four sums side by side hide the latency of an addition.
    #[inline(always)]
    fn sum_of(simd: S, count: usize, add: impl Fn(usize, f64x8<S>) -> f64x8<S>) -> f64x8<S> {
        let mut sum = f64x8::splat(simd, 0.0);
        if count >= 4 {
            let mut sums = [sum; 4];
            for quad in 0..count / 4 {
                for (lane, sum) in sums.iter_mut().enumerate() {
                    *sum = add(4 * quad + lane, *sum);
                }
            }
            sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        }
        for index in count / 4 * 4..count {
            sum = add(index, sum);
        }
        sum
    }

    #[inline(always)]
    pub fn value(self) -> f64 {
        let [a, b, c, d, e, f, g, h] = self.lanes.to_array();
        (((a + e) + (c + g)) + ((b + f) + (d + h))) + self.tails
    }
}

#[inline(always)]
fn widened<T: Real>(values: &[T; 8]) -> [f64; 8] {
    let mut wide = [0.0; 8];
    for (wide, value) in wide.iter_mut().zip(values) {
        *wide = value.widen();
    }
    wide
}

#[inline(always)]
pub(super) fn row_sum<S: Simd, T: Real>(simd: S, values: &[T]) -> f64 {
    let mut sum = Dot::new(simd);
    sum.add_plain_row(simd, values);
    sum.value()
}

/// A bound on the sum of the magnitudes, and the sum of the squares.
pub(crate) fn norms(values: &[f64]) -> (Up, f64) {
    #[inline(always)]
    fn on<S: Simd>(simd: S, values: &[f64]) -> (f64, f64) {
        let (vectors, tail) = values.as_chunks::<8>();
        let [mut sums, mut squares] = [f64x8::splat(simd, 0.0); 2];
        for vector in vectors {
            let vector = f64x8::load_array_ref(simd, vector);
            (sums, squares) = (sums + vector.abs(), vector.mul_add(vector, squares));
        }
        let sum = sums.iter().sum::<f64>() + tail.iter().map(|value| value.abs()).sum::<f64>();
        (sum, squares.iter().sum::<f64>() + tail.iter().map(|value| value * value).sum::<f64>())
    }
    let (sum, squares) = dispatch!(Level::new(), simd => on(simd, values));
    (Up(sum) * (Up(1.0) + Up::gamma(2 * values.len() as u64, Precision::F64)), squares)
}

/// A dot product that is good to three roundings.
pub(crate) fn dot(a: &ArrayView3<'_, f64>, b: &ArrayView3<'_, f64>) -> f64 {
    let mut total = Total::default();
    Zip::from(a).and(b).for_each(|a, b| total.add(a * b));
    total.value()
}
