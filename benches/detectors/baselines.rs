//! Two published kinds of detector. Both look at every step, and read its rows from the cache as the
//! engine finishes them.

use stencilguard::stencils::{Boundary, Engine, Input, Patch, Problem, Real, Tap, Visitor};

pub trait Baseline: Visitor<f64> + Clone + Sync {
    const NAME: &str;

    /// A detector that trusts the present state of `engine`.
    fn new(problem: &Problem, engine: &Engine<f64>) -> Self;

    /// Called before each step.
    fn predict(&mut self, _engine: &Engine<f64>) {}

    /// Called once the step's rows have been visited. A score above the threshold is an alarm.
    fn score(&mut self) -> f64;
}

/// The first field's rows in a patch of a grid of two axes, each with its row and first column.
#[inline(always)]
fn for_each_row(patch: &Patch<'_, f64>, mut visit: impl FnMut(usize, usize, &[f64])) {
    let [plane, row, column] = patch.origin;
    if patch.array == 0 {
        for (offset, values) in patch.values.rows().into_iter().enumerate() {
            visit(plane + row + offset, column, values.as_slice().expect("a contiguous row"));
        }
    }
}

/// Predicts each cell by a parabola through its last three values. The score is the largest miss
/// over that of the step before, so the limit follows the smoothness of the run.
#[derive(Clone)]
pub struct Extrapolation {
    width: usize,
    /// The oldest first.
    history: [Vec<f64>; 3],
    miss: f64,
    last_miss: f64,
    /// Misses this small are rounding, and their ratio says nothing.
    floor: f64,
    steps: u64,
}

impl Baseline for Extrapolation {
    const NAME: &str = "Extrapolation in time";

    fn new(problem: &Problem, engine: &Engine<f64>) -> Self {
        let field = &engine.state()[0];
        let (width, floor) = (problem.shape().lengths()[2], 8.0 * f64::EPSILON * field.peak());
        Self {
            width,
            history: [(); 3].map(|()| field.to_vec()),
            miss: 0.0,
            last_miss: 0.0,
            floor,
            steps: 0,
        }
    }

    fn score(&mut self) -> f64 {
        self.history.rotate_left(1);
        self.steps += 1;
        let miss = std::mem::take(&mut self.miss);
        let last_miss = std::mem::replace(&mut self.last_miss, miss);
        // The third step has the first true miss, and the fourth the first ratio.
        if self.steps < 4 && miss.is_finite() { 0.0 } else { miss / (last_miss + self.floor) }
    }
}

impl Visitor<f64> for Extrapolation {
    #[inline(always)]
    fn visit(&mut self, patch: Patch<'_, f64>) {
        let [oldest, older, old] = &mut self.history;
        for_each_row(
            &patch,
            #[inline(always)]
            |row, column, values| {
                let start = row * self.width + column;
                let history = oldest[start..].iter_mut().zip(&older[start..]).zip(&old[start..]);
                let mut miss = self.miss;
                for (((oldest, older), old), &value) in history.zip(values) {
                    miss = miss.louder(value - (3.0 * (old - older) + *oldest));
                    *oldest = value;
                }
                self.miss = miss;
            },
        );
    }
}

/// Predicts each row's sum by applying the stencil to the last sums, with terms for the walls. The
/// score is the largest miss. It needs one field with constant weights on two axes.
#[derive(Clone)]
pub struct Checksums {
    /// Whether each reads the previous level, its offsets and its weight.
    taps: Vec<(bool, [isize; 2], f64)>,
    boundary: Boundary,
    lengths: [usize; 2],
    /// Of the present level and the previous one.
    sums: [Vec<f64>; 2],
    predicted: Vec<f64>,
    found: Vec<f64>,
}

impl Checksums {
    /// The sum of the values that a tap reads for the `held..width − held` of one row.
    fn read(
        &self,
        engine: &Engine<f64>,
        level: usize,
        row: isize,
        shift: isize,
        held: isize,
    ) -> f64 {
        let [height, width] = self.lengths.map(usize::cast_signed);
        match self.boundary {
            Boundary::Periodic => self.sums[level][((row + height) % height) as usize],
            _ if !(0..height).contains(&row) => 0.0,
            _ => {
                let values = &engine.state()[level][(row * width) as usize..][..width as usize];
                let [before, after] =
                    [held + shift, held - shift].map(|cells| cells.max(0) as usize);
                let unread = values[..before].iter().chain(&values[values.len() - after..]);
                self.sums[level][row as usize] - unread.sum::<f64>()
            }
        }
    }
}

impl Baseline for Checksums {
    const NAME: &str = "Row checksums";

    fn new(problem: &Problem, engine: &Engine<f64>) -> Self {
        let (field, shape) = (&problem.stencil().fields[0], problem.shape());
        let kinds = [Boundary::Zero, Boundary::Fixed, Boundary::Periodic];
        let boundary =
            kinds.into_iter().find(|&kind| field.boundaries[2].has(kind)).expect("a plain wall");
        let tap = |tap: &Tap| {
            let offsets = shape.project(&tap.offset);
            (tap.input == Input::Previous(0), [offsets[0], offsets[1]], tap.weight)
        };
        let lengths: [usize; 2] = shape.to_vec().try_into().expect("two axes");
        let levels = [engine.state().first(), engine.state().last()].map(Option::unwrap);
        Self {
            taps: problem.stencil().taps().map(tap).collect(),
            boundary,
            lengths,
            sums: levels.map(|level| level.chunks(lengths[1]).map(sum).collect()),
            predicted: vec![0.0; lengths[0]],
            found: vec![0.0; lengths[0]],
        }
    }

    fn predict(&mut self, engine: &Engine<f64>) {
        let ([height, width], held) = (self.lengths, usize::from(self.boundary == Boundary::Fixed));
        self.predicted.copy_from_slice(&self.sums[0]);
        for row in held..height - held {
            let values = &engine.state()[0][row * width..][..width];
            let reads = self.taps.iter().map(|&(is_previous, [down, right], weight)| {
                weight
                    * self.read(
                        engine,
                        is_previous.into(),
                        row as isize + down,
                        right,
                        held as isize,
                    )
            });
            self.predicted[row] =
                reads.sum::<f64>() + held as f64 * (values[0] + values[width - 1]);
        }
    }

    fn score(&mut self) -> f64 {
        let misses =
            self.found.iter().zip(&self.predicted).map(|(found, predicted)| found - predicted);
        let miss = misses.fold(0.0, Real::louder);
        self.sums.swap(0, 1);
        std::mem::swap(&mut self.sums[0], &mut self.found);
        self.found.fill(0.0);
        miss
    }
}

impl Visitor<f64> for Checksums {
    #[inline(always)]
    fn visit(&mut self, patch: Patch<'_, f64>) {
        for_each_row(
            &patch,
            #[inline(always)]
            |row, _, values| self.found[row] += sum(values),
        );
    }
}

/// In independent lanes, which vectorizes and also rounds less.
#[inline(always)]
fn sum(values: &[f64]) -> f64 {
    let (vectors, rest) = values.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for vector in vectors {
        lanes = std::array::from_fn(|lane| lanes[lane] + vector[lane]);
    }
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|lane| lanes[lane] += lanes[lane + half]);
    }
    lanes[0] + rest.iter().sum::<f64>()
}
