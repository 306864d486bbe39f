//! The bits that point probes certify, cell by cell and step by step.

use ndarray::{Array3, Zip};

use crate::schedule::Watch;

/// An axis from whose middle some whole periods are left out.
#[derive(Clone, Debug)]
pub(crate) struct Fold {
    length: usize,
    /// The first cell of the period that stands for those left out.
    start: usize,
    period: usize,
    left_out: usize,
}

impl Fold {
    /// Keeps at least `margin` cells on each side of one whole period.
    pub fn new(length: usize, period: usize, margin: usize) -> Self {
        let left_out = length.saturating_sub(2 * margin + period) / period;
        Self { length, start: margin, period, left_out }
    }

    pub fn kept(&self) -> usize {
        self.length - self.left_out * self.period
    }

    /// The kept cell that stands for `cell`.
    fn place(&self, cell: usize) -> usize {
        cell - self.left_out.min(cell.saturating_sub(self.start) / self.period) * self.period
    }

    /// How many cells a kept one stands for.
    fn count(&self, place: usize) -> usize {
        1 + self.left_out * usize::from((self.start..self.start + self.period).contains(&place))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct CertifiedMap {
    /// By steps before the probes close. `i8::MIN` where nothing is certified.
    pub bits: Vec<Array3<i8>>,
    pub folds: [Fold; 3],
}

impl CertifiedMap {
    /// The bits certified for a fault in `cell` after `step`, under any of the `watches`.
    pub fn at(&self, watches: &[Watch], step: u64, cell: [usize; 3]) -> Option<i32> {
        let place = [0, 1, 2].map(|axis| self.folds[axis].place(cell[axis]));
        let best = self.seen_by(watches, step).map(|bits| bits[place]).max();
        best.filter(|&bits| bits > i8::MIN).map(i32::from)
    }

    /// How the cell-steps of the window that `watches` span are spread over certified bits.
    pub fn census(&self, watches: &[Watch]) -> Census {
        let end = watches.iter().map(|watch| watch.steps.end).max().unwrap_or(0);
        let counts = Array3::from_shape_fn(self.bits[0].dim(), |(z, y, x)| {
            (self.folds[0].count(z) * self.folds[1].count(y) * self.folds[2].count(x)) as f64
        });
        let mut census = Census::default();
        for step in 1..=end {
            let mut best = Array3::from_elem(counts.dim(), i8::MIN);
            self.seen_by(watches, step)
                .for_each(|bits| best.zip_mut_with(bits, |a, &b| *a = b.max(*a)));
            Zip::from(&best).and(&counts).for_each(|&bits, &count| census.add(bits, count));
        }
        census
    }

    fn seen_by(&self, watches: &[Watch], step: u64) -> impl Iterator<Item = &Array3<i8>> {
        let open =
            watches.iter().filter(move |watch| watch.steps.start < step && step <= watch.steps.end);
        open.map(move |watch| &self.bits[(watch.steps.end - step) as usize])
    }
}

/// How many cell-steps are certified to each number of bits.
#[derive(Clone, Debug)]
pub(crate) struct Census([f64; 256]);

impl Default for Census {
    fn default() -> Self {
        Self([0.0; 256])
    }
}

impl Census {
    #[inline]
    pub fn add(&mut self, bits: i8, count: f64) {
        self.0[(i32::from(bits) + 128) as usize] += count;
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += other);
    }

    /// The share that is certified to at least `bits`.
    pub fn coverage(&self, bits: i32) -> f64 {
        let short: f64 = self.0[..(bits + 128).clamp(1, 256) as usize].iter().sum();
        1.0 - short / self.0.iter().sum::<f64>()
    }

    /// The most bits that are certified on that share, if any are.
    pub fn bits(&self, coverage: f64) -> Option<i32> {
        (-127..128).rev().find(|&bits| self.coverage(bits) >= coverage)
    }
}
