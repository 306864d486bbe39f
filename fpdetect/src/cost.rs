//! A model of what guarding costs, in processor cycles. It steers the planner, and no bound rests
//! on it. It measures nothing at run time, so a problem gets the same plan on every machine.

use stencils::{Precision, Shape, Stencil};

use crate::{Arithmetic, Error, Request};

/// The share of the run's time, and of the state's memory, that one more bit is worth.
const TIME_PER_BIT: f64 = 0.002;
const MEMORY_PER_BIT: f64 = 0.03;
/// The same for planning, as a share of the run and then within these cycles.
const PLANNING_PER_BIT: (f64, f64, f64) = (0.1, 2e7, 8e8);
/// Planning may take as long as the run for each so many of its steps, at least once, and these
/// cycles in any case. Beyond that it counts as overhead.
const AFFORDABLE_PLANNING: (f64, f64) = (100.0, 3e7);
/// The longest lookahead that is planned, as a rule.
pub(crate) const USUAL_LOOKAHEAD: u64 = 256;
const EXPECTED_BIT_BONUS: f64 = 4.0;
/// An adjoint run holds two copies of a table's weights, and the data under it.
pub(crate) const BUILDING_ROOM: f64 = 4.0;
const MEGABYTE: f64 = (1 << 20) as f64;

/// The work of some probes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Work {
    /// Per step: passes over the state, products with a table entry that is in a cache and with one
    /// that is not, rows of those, and probes.
    pub passes: f64,
    pub products: f64,
    pub streamed: f64,
    pub rows: f64,
    pub probes: f64,
    /// The entries of all tables, and the cell-steps that it takes to build them.
    pub entries: f64,
    pub planning: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CostModel {
    step: f64,
    pass: f64,
    /// One cell-step of an adjoint.
    adjoint: f64,
    state_bytes: f64,
    steps: f64,
    expected_bits: i32,
    /// How many times as much memory and planning is normal as for stretched tables.
    leniency: f64,
    table_memory: f64,
}

impl CostModel {
    pub fn new(stencil: &Stencil, shape: Shape, precision: Precision, request: &Request) -> Self {
        let (cells, arrays) = (shape.cells() as f64, stencil.state().len() as f64);
        let state_bytes = cells * arrays * precision.bytes() as f64;
        let arithmetic = 0.12 * stencil.taps().count() as f64;
        let in_cache = arithmetic * cells * precision.bytes() as f64 / 8.0;
        // A reading widens every value, so single precision saves it little.
        let read_bytes = cells * arrays * (4.0 + precision.bytes() as f64 / 2.0);
        let (step, pass) = match request.arithmetic {
            Arithmetic::Engine if shape.axes() == 3 => (1.5 * in_cache, 0.12 * read_bytes),
            Arithmetic::Engine => (in_cache, 0.12 * read_bytes),
            // A plain loop over a large grid waits for memory, and so do the guard's reading and copy.
            _ if state_bytes > 16.0 * MEGABYTE => {
                (in_cache.max(0.35 * state_bytes), 0.8 * state_bytes)
            }
            _ => (1.5 * in_cache, 0.2 * state_bytes),
        };
        let rows = arrays * cells / shape.lengths()[2] as f64;
        let steps = request.steps.unwrap_or(10_000).max(1) as f64;
        let expected_bits = if shape.axes() == 3 { 22 } else { 26 };
        Self {
            step: step + 300.0,
            pass: pass + 2e4 + 60.0 * rows,
            adjoint: 2.0 * arithmetic,
            state_bytes,
            steps,
            expected_bits,
            leniency: 1.0,
            table_memory: request.table_memory.map_or(f64::INFINITY, |bytes| bytes as f64),
        }
    }

    /// The model for tables with an entry for every cell, whose adjoint is read at every step.
    pub fn with_dense_tables(self, shape: Shape, precision: Precision) -> Self {
        let expected_bits = match (precision, shape.axes()) {
            // Its probes certify nothing however small they are.
            (Precision::F32, _) => -1000,
            (_, 3) => 12,
            _ => 16,
        };
        Self { adjoint: 2.0 * self.adjoint + 6.0, expected_bits, leniency: 20.0, ..self }
    }

    /// Twice the usual one repays its planning and its dearer replays only in a long run, and where
    /// readings are dear, as on small grids and short rows.
    pub fn longest_lookahead(&self) -> u64 {
        USUAL_LOOKAHEAD << u8::from(self.pass > 4.0 * self.step && self.steps >= 2000.0)
    }

    /// The time that `work` adds, as a share of the unguarded run's.
    pub fn overhead(&self, work: &Work) -> f64 {
        (work.passes * self.pass
            + 0.4 * work.products
            + 0.9 * work.streamed
            + 6.0 * work.rows
            + 300.0 * work.probes)
            / self.step
    }

    /// All that `work` costs, in the bits that would be worth as much.
    pub fn price(&self, work: &Work) -> f64 {
        let (share, least, most) = PLANNING_PER_BIT;
        let (cycles, run) = (work.planning * self.adjoint, self.steps * self.step);
        let planning = cycles / (share * run).clamp(least, most);
        let (steps, in_any_case) = AFFORDABLE_PLANNING;
        let excess = (cycles - in_any_case) / run - (self.steps / steps).max(1.0);
        let memory = 8.0 * work.entries / (MEMORY_PER_BIT * self.state_bytes).max(MEGABYTE);
        (self.overhead(work) + excess.max(0.0)) / TIME_PER_BIT + (memory + planning) / self.leniency
    }

    /// What `bits` are worth. Up to those that users expect, each is worth several.
    pub fn worth(&self, bits: i32) -> f64 {
        f64::from(bits) + EXPECTED_BIT_BONUS * f64::from(bits.min(self.expected_bits))
    }

    /// Whether the tables fit beside the state, and can be built within a minute or so.
    pub fn can_afford(&self, work: &Work) -> bool {
        8.0 * work.entries
            <= (2.0 * self.state_bytes).max(256.0 * MEGABYTE) * self.leniency.min(3.0)
            && 8.0 * work.entries * BUILDING_ROOM <= self.table_memory
            && work.planning * self.adjoint <= 2e11
    }

    /// Fails if [`Request::table_memory`] is the only reason that none of `candidates` is affordable.
    pub fn check_table_memory(&self, candidates: impl Iterator<Item = Work>) -> Result<(), Error> {
        let unlimited = Self { table_memory: f64::INFINITY, ..*self };
        let candidates = candidates.filter(|work| unlimited.can_afford(work));
        match candidates.map(|work| 8.0 * work.entries * BUILDING_ROOM).reduce(f64::min) {
            Some(bytes) if bytes > self.table_memory => Err(Error::Usage(format!(
                "the guard's tables need at least {:.1} MiB of memory beside the grids, and {:.1} \
                 MiB is available; raise the memory limit, or use a smaller grid",
                bytes / MEGABYTE,
                self.table_memory / MEGABYTE
            ))),
            _ => Ok(()),
        }
    }
}

/// 1, 2, 3, 4, 5, 6, 8, 10, 12 and so on, and `length` itself.
pub(crate) fn sizes_up_to(length: usize) -> Vec<usize> {
    let ladder = (0..48).flat_map(|power| [4 << power, 5 << power, 6 << power]);
    (1..4).chain(ladder).take_while(|&size| size < length).chain([length]).collect()
}
