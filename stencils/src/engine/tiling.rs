//! How a sweep is cut into tiles, and how many steps it takes.

use itertools::{Itertools, iproduct};

use super::cost::Model;
use crate::Operator;
use crate::operator::Axes;

const DEPTHS: [usize; 14] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256];
const BATCHES: [usize; 8] = [1, 2, 4, 8, 16, 32, 64, 256];
/// Larger batches leave the second cache between one step and the next.
const BATCH_BYTES: usize = 600 << 10;
/// Short runs let the large planes of a batch share their inputs in the first cache.
const RUN_BYTES: [usize; 2] = [64 << 10, 4 << 10];

/// The blocking of a run in space and time. It changes the speed, never the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    /// The axes of the grid that a sweep takes as its planes, rows and columns. It streams along the
    /// first, and its vectors lie along the last.
    pub axes: [usize; 3],
    /// The most steps in one sweep.
    pub depth: usize,
    /// The most planes, rows and columns in one tile.
    pub tile: [usize; 3],
    /// How many planes one step computes before the next step takes its turn.
    pub batch: usize,
    /// The most cells of one kernel call. A multiple of 16.
    pub run: usize,
}

impl Tiling {
    /// The tiling that the model expects to be fastest, for values of `bytes` each.
    pub fn choose(operator: &Operator, bytes: usize, threads: usize) -> Self {
        let is_small = operator.shape.cells() <= 1 << 18;
        Self::choose_among(&DEPTHS[..if is_small { 14 } else { 12 }], operator, bytes, threads)
    }

    pub(super) fn choose_among(
        depths: &[usize],
        operator: &Operator,
        bytes: usize,
        threads: usize,
    ) -> Self {
        let best = |axes| Self::best_along(axes, depths, &operator.turned(axes), bytes, threads);
        let choices = promising_axes(operator.shape.lengths()).map(best);
        choices.min_by(|a, b| a.0.total_cmp(&b.0)).expect("some order of the axes").1
    }

    /// The fastest tiling of an `operator` that has been turned, with its cycles.
    fn best_along(
        axes: Axes,
        depths: &[usize],
        operator: &Operator,
        bytes: usize,
        threads: usize,
    ) -> (f64, Self) {
        let lengths = operator.shape.lengths();
        let planes = [1, 2, threads].map(|parts| lengths[0].div_ceil(parts)).into_iter().dedup();
        let [rows, columns] =
            [(1, 1), (2, 16)].map(|(axis, multiple)| tile_sizes(lengths[axis], multiple));
        let tiles = iproduct!(planes.collect_vec(), rows, columns).map(<[usize; 3]>::from);
        // Scratch memory has room for a few runs, which on a small grid would be most of it.
        let longest_run = operator.shape.cells().next_power_of_two().saturating_mul(4).max(256);
        let tilings = tiles.flat_map(|tile| {
            let plane = tile[1] * tile[2] * bytes;
            let batches = BATCHES.into_iter().take_while(move |&batch| {
                batch == 1 || lengths[0] > 1 && (batch == 2 || batch * plane <= BATCH_BYTES)
            });
            let runs = RUN_BYTES[..if plane > 2 * RUN_BYTES[1] { 2 } else { 1 }].iter();
            iproduct!(depths, batches, runs).map(move |(&depth, batch, run)| Self {
                axes,
                depth,
                tile,
                batch,
                run: longest_run.min(run / bytes),
            })
        });
        let model = Model::new(operator, bytes, threads);
        let timed = tilings.map(|tiling| (model.cycles(&tiling), tiling));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the whole grid as one tile")
    }
}

/// The orders of axes worth a look: the grid's own, and those that make planes larger or rows longer. Each plane and
/// each row has a fixed cost, which short ones do not repay.
fn promising_axes([planes, rows, columns]: [usize; 3]) -> impl Iterator<Item = Axes> {
    let [has_longer_planes, has_longer_rows] =
        [planes, rows].map(|length| columns < 32 && length > 2 * columns);
    let choices = [
        ([0, 1, 2], !has_longer_rows),
        ([1, 0, 2], planes > 1 && (rows == 1 || planes < rows / 2)),
        ([0, 2, 1], has_longer_rows),
        ([1, 2, 0], has_longer_planes),
    ];
    choices.into_iter().filter_map(|(axes, is_promising)| is_promising.then_some(axes))
}

/// Sizes that cut `length` into 1, 2, 3, 4, 6, 8 and so on nearly equal parts.
fn tile_sizes(length: usize, multiple: usize) -> Vec<usize> {
    let parts = std::iter::once(1).chain((0..44).flat_map(|power| [2 << power, 3 << power]));
    let parts = parts.take_while(|&parts| parts == 1 || length / parts >= 4 * multiple);
    parts.map(|parts| length.div_ceil(parts).next_multiple_of(multiple)).collect()
}
