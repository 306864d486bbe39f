//! How long a sweep takes, in processor cycles.
//!
//! Deep sweeps save trips to memory, but need wide halos, which are computed twice, and many planes,
//! which must stay in a cache. The constants are fitted to timings of random problems and tilings on
//! an AMD Zen 4. They steer the choice of a tiling, and no result depends on them.

use std::array::from_fn;
use std::collections::BTreeSet;

use super::Tiling;
use super::course::MOST_TASKS;
use super::form::Form;
use super::frame::{closes, pitch};
use super::passage::{BRIDGED_LINES, PREFETCHED_PLANE_BYTES};
use super::pipeline::{Pipeline, Work};
use super::task::STACKED_LINES;
use crate::operator::Stage;
use crate::{Cells, Operator};

const LINE: f64 = crate::grid::LINE as f64;
/// The bytes of each cache. The last is shared by all threads, and by others.
const CACHES: [f64; 3] = [33e3, 1.05e6, 25e6];

/// What the time depends on, for one step where it grows with the steps.
pub(super) struct Model<'a> {
    operator: &'a Operator,
    bytes: f64,
    threads: f64,
    /// The cells beyond a tile that a step needs on both sides together.
    halo: [f64; 3],
    padded: Cells,
    /// In all, by sweeps of two, three and four steps.
    kept_planes: [f64; 3],
    tracks: f64,
    loads: f64,
    reads: f64,
    /// The arrays that the stages read and write. One that is written in place counts once.
    streams: f64,
    /// The planes of a stack, if the stages have them.
    stack: f64,
    keeps_tasks: bool,
}

/// A tile, and the same with its mean halo and with its widest.
struct Extents {
    stored: [f64; 3],
    computed: [f64; 3],
    loaded: [f64; 3],
    /// The tiles along each axis.
    parts: [f64; 3],
    /// Its mean ghost cells along each.
    ghosts: [f64; 3],
    /// Whether the cells at the ends of its rows are done one by one.
    has_ends: bool,
}

/// The planes of a tile in scratch memory.
struct Planes {
    /// The bytes of one, and the lines of it that are computed.
    bytes: f64,
    lines: f64,
    /// The lines of a row, which may not be whole.
    pitch: f64,
    /// How many a node takes in its turn, and a kernel at once.
    batch: f64,
    stack: f64,
    /// The bytes of all that the tile holds.
    held: f64,
}

/// Rises from 0 to 1 as some data outgrow a cache.
fn misses(bytes: f64, cache: f64) -> f64 {
    let cube = (bytes / cache).powi(3);
    cube / (1.0 + cube)
}

impl<'a> Model<'a> {
    pub fn new(operator: &'a Operator, bytes: usize, threads: usize) -> Self {
        let pipelines = [2, 3, 4].map(|depth| Pipeline::new(operator, depth));
        let Pipeline { nodes, tracks, halo } = &pipelines[2];
        let arrays =
            |stage: &Stage| 1 + stage.inputs().map(|read| read.0).collect::<BTreeSet<_>>().len();
        let in_place = nodes.iter().filter(|node| node.replaces.is_some()).count() as f64;
        let stack = |stage| Form::stack_of(stage).map_or(1, |form| form.planes);
        Self {
            operator,
            bytes: bytes as f64,
            threads: threads as f64,
            halo: halo.0.each_ref().map(|range| (range.len() - 1) as f64 / 4.0),
            padded: operator.padded(),
            kept_planes: pipelines
                .each_ref()
                .map(|pipeline| pipeline.tracks.iter().sum::<usize>() as f64),
            tracks: tracks.len() as f64,
            loads: nodes.iter().filter(|node| matches!(node.work, Work::Load(_))).count() as f64,
            reads: operator.stages.iter().map(|stage| stage.inputs().count() as f64).sum(),
            streams: operator.stages.iter().map(arrays).sum::<usize>() as f64 - in_place / 4.0,
            stack: operator.stages.iter().map(stack).min().unwrap_or(1) as f64,
            keeps_tasks: operator.has_steady_weights(),
        }
    }

    /// The time of one step of the whole grid.
    pub fn cycles(&self, tiling: &Tiling) -> f64 {
        let extents @ Extents { computed, parts, ghosts, has_ends, .. } = &self.extents(tiling);
        let planes @ &Planes { bytes, lines, pitch, batch, stack, held } =
            &self.planes(tiling, extents);
        let depth = tiling.depth as f64;
        let kept = self.kept_per_step(depth);

        let is_bridged = stack == 1.0 && bytes - LINE * lines <= LINE * BRIDGED_LINES as f64;
        let breaks = f64::from(!is_bridged) + (1.0 + kept) / (batch + kept * depth / 2.0);
        let calls = LINE * lines / (tiling.run as f64 * self.bytes) + breaks;
        let wall_cells = f64::from(*has_ends) * computed[1] * self.halo[2] / parts[2];
        let walls = 2.5 * wall_cells + 7.0 * ghosts[1] * pitch;
        let per_plane = (26.0 + 1.6 * self.reads) * calls + 5.0 + 280.0 / batch + walls;
        let transfers = self.loads + self.operator.results.len() as f64;
        let nodes = self.operator.stages.len() as f64 + transfers / depth;
        let per_plane = self.per_line(tiling, planes) * lines + per_plane * nodes;
        let stepping = (computed[0] + 0.13 * ghosts[0]) * per_plane;

        let tiles: f64 = parts.iter().product();
        let keeps_tasks = self.keeps_tasks && tiles * nodes * depth <= MOST_TASKS as f64;
        let making_tasks = nodes * if keeps_tasks { 100.0 } else { 2500.0 };
        let is_prefetched = bytes <= PREFETCHED_PLANE_BYTES as f64 && extents.stored[0] > batch;
        let exposed = if is_prefetched { 0.4 + 0.6 * misses(held, CACHES[1]) } else { 1.0 };
        let tile = stepping + making_tasks + self.moving(tiling, extents, exposed) / depth;
        let waking_threads = if tiles.min(self.threads) > 1.0 { 4e4 } else { 0.0 };
        tile * (tiles / self.threads).ceil() + waking_threads / depth
    }

    /// It grows with the depth where a field reads one that spreads, and does not act back on it.
    fn kept_per_step(&self, depth: f64) -> f64 {
        let [two, three, four] = self.kept_planes;
        let curvature = (four - 2.0 * three + two).max(0.0) / 2.0;
        (four + (depth - 4.0) * (four - three + (depth - 3.0) * curvature)).max(0.0) / depth
    }

    fn extents(&self, tiling: &Tiling) -> Extents {
        let (lengths, depth) = (self.operator.shape.lengths(), tiling.depth as f64);
        let parts: [_; 3] = from_fn(|axis| lengths[axis].div_ceil(tiling.tile[axis]) as f64);
        let runs_on: [_; 3] = from_fn(|axis| {
            self.operator.periodic[axis]
                && !closes(self.operator, &self.padded, axis, tiling.tile[axis])
        });
        let ghosts = from_fn(|axis| {
            f64::from(!runs_on[axis]) * (self.padded.0[axis].len() - lengths[axis]) as f64
                / parts[axis]
        });
        let with_halo_of = |steps: f64| {
            from_fn(|axis| {
                let (length, halo) = (lengths[axis] as f64, steps * self.halo[axis]);
                let own = length.min(tiling.tile[axis] as f64);
                match runs_on[axis] {
                    true => own + halo,
                    false => length.min(own + halo * (1.0 - 1.0 / parts[axis])),
                }
            })
        };
        let [stored, computed, loaded] = [0.0, (depth - 1.0) / 2.0, depth].map(with_halo_of);
        Extents { stored, computed, loaded, parts, ghosts, has_ends: !runs_on[2] }
    }

    fn planes(&self, tiling: &Tiling, extents: &Extents) -> Planes {
        let Extents { stored, computed, loaded, ghosts, .. } = extents;
        let (rows, line) = (loaded[1] + ghosts[1], (LINE / self.bytes) as usize);
        let shares_ghosts = rows > 1.0 && !self.operator.periodic[2];
        let columns =
            (loaded[2] + ghosts[2] / if shares_ghosts { 2.0 } else { 1.0 }).ceil() as usize;
        let pitch = if rows > 1.0 { pitch(columns, line) } else { columns.next_multiple_of(line) };
        let (pitch, depth) = (pitch as f64 / line as f64, tiling.depth as f64);
        let (bytes, lines, batch) =
            (LINE * rows * pitch, computed[1] * pitch, stored[0].min(tiling.batch as f64));
        let is_stacked = lines >= STACKED_LINES as f64 && batch >= self.stack;
        let held = bytes * (self.kept_per_step(depth) * depth + self.tracks * batch);
        Planes {
            bytes,
            lines,
            pitch,
            batch,
            stack: if is_stacked { self.stack } else { 1.0 },
            held,
        }
    }

    /// The time to compute a cache line.
    fn per_line(&self, tiling: &Tiling, planes: &Planes) -> f64 {
        let &Planes { bytes, pitch, batch, stack, held, .. } = planes;
        let (kept, streams) = (self.kept_per_step(tiling.depth as f64), self.streams);
        let run = bytes.min(tiling.run as f64 * self.bytes);
        let (turn, call) = (bytes * (kept + streams * batch), run * (kept + streams * stack));
        let lines_from_beyond = |cache: f64| {
            misses(held, cache) * kept / batch
                + misses(turn, cache) * streams
                + misses(call, cache) * kept * (1.0 / stack - 1.0 / batch)
        };
        // Along another axis than the grid's last, the neighbours are not taken as a line.
        let straddling =
            0.8 * f64::from(tiling.axes[2] != 2) + 0.26 * f64::from(pitch.fract() > 0.0);
        let per_read = 0.48 + 0.29 / stack + straddling;
        let arithmetic = 0.6 * self.operator.stages.len() as f64 + per_read * self.reads;
        let shared = CACHES[2] / self.threads.min(8.0);
        let waiting = 0.35 * (lines_from_beyond(CACHES[0]) + lines_from_beyond(CACHES[1]))
            + 12.0 * lines_from_beyond(shared);
        (arithmetic + waiting) * (1.0 + 0.12 * misses(held, CACHES[1]) + 0.3 * held / shared)
    }

    /// The time to copy a tile in and out, if that share of the wait for memory is `exposed`.
    fn moving(&self, tiling: &Tiling, extents: &Extents, exposed: f64) -> f64 {
        let stores = self.operator.results.len() as f64;
        let bytes = (self.loads + stores) * self.operator.shape.cells() as f64 * self.bytes;
        let from_memory = misses(bytes, CACHES[2]);
        let turning = if tiling.axes[2] == 2 { 0.0 } else { 1.1 * LINE / self.bytes };
        let per_line = 12.0 + 8.0 * from_memory * exposed + turning;
        // Memory takes a while to get going wherever a row does not follow the one before.
        let per_row = 10.0 + if extents.parts[2] > 1.0 { 140.0 * from_memory } else { 0.0 };
        let moved = |[planes, rows, columns]: [f64; 3]| {
            planes * (70.0 + rows * (per_row + per_line * columns * self.bytes / LINE))
        };
        self.loads * moved(extents.loaded) + stores * moved(extents.stored) + 800.0
    }
}
