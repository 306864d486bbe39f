//! What a checkpoint of `run` holds, and how a run goes on from it.

mod format1;
mod identity;

use std::hash::Hasher;
use std::ops::ControlFlow;

use recovery::checkpoint::{Array, Checkpoint, Error, Place};
use recovery::{Report, Seal};
use serde::{Deserialize, Serialize};
use stencils::{Cells, Engine, Grid, Real, Series, Shape};
use twox_hash::XxHash3_64;

pub use self::identity::compute_identity;
use crate::checkpoint::Keeper;
use crate::failure::Failure;
use crate::faults::all_strikes;
use crate::injection::Strike;
use crate::part::{Contents, Part};
use crate::stepping::Stepping;
use crate::summary::Summary;

/// Where some `cells` of a field lie in the whole, and where they are `local`ly in a grid of `shape`.
fn place(cells: &Cells, local: &Cells, shape: Shape) -> Place {
    let corner = shape.project(&local.ranges().map(|range| range.start));
    Place::of(&shape.project(&cells.ranges())).within(&shape.to_vec(), &corner)
}

/// That of the cells that this rank saves.
fn own_place(Part { share, .. }: &Part<'_>) -> Place {
    let subdomain = &share.subdomain;
    place(&share.partition.own(share.ranks.rank()), &subdomain.own, subdomain.held.shape())
}

/// The columns of a receiver's traces that this rank has. There is at least one.
struct Columns {
    name: String,
    own: Vec<usize>,
}

impl Columns {
    /// The rows of `traces` that `steps` have filled, as one box for each run of columns.
    fn arrays<'a, T: Real>(
        &'a self,
        traces: &'a Grid<T>,
        steps: u64,
    ) -> impl Iterator<Item = Array<'a>> {
        let (lengths, mut first) = (traces.shape().to_vec(), 0);
        self.own.chunk_by(|a, b| a + 1 == *b).map(move |run| {
            let place = Place::of(&[0..steps as usize, run[0]..run[0] + run.len()]);
            let place = place.within(&lengths, &[0, first]);
            first += run.len();
            Array::new(&self.name, place, traces)
        })
    }

    /// Each fetch reads whole pieces, so one takes all columns from the first to the last.
    fn fetch<T: Real>(&self, saved: &Checkpoint<'_>, traces: &mut Grid<T>) -> Result<(), Error> {
        let (rows, span) =
            (saved.report().steps as usize, self.own[0]..self.own[self.own.len() - 1] + 1);
        let mut values = vec![T::zero(); rows * span.len()];
        saved.fetch(&self.name, &Place::of(&[0..rows, span.clone()]), &mut values)?;
        for (row, values) in traces.chunks_mut(self.own.len()).zip(values.chunks(span.len())) {
            row.iter_mut()
                .zip(&self.own)
                .for_each(|(slot, column)| *slot = values[column - span.start]);
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Extras {
    /// The digest of a [`Past`].
    series: u64,
    strikes: Vec<Strike>,
    snapshots: u64,
}

/// The values that a problem's functions of time have had. Later ones may change between runs.
#[derive(Clone)]
struct Past {
    series: Vec<Series>,
    steps: u64,
    hasher: XxHash3_64,
}

impl Past {
    /// `steps` must not fall from call to call.
    fn digest(&mut self, steps: u64) -> u64 {
        for step in (self.steps..steps).take_while(|_| !self.series.is_empty()) {
            self.series.iter().for_each(|one| self.hasher.write(&one.evaluate(step).to_le_bytes()));
        }
        self.steps = steps;
        self.hasher.finish()
    }
}

/// The checkpoints of a stencil run.
pub struct Resumption {
    pub keeper: Keeper,
    /// That of the steps before this process started.
    earlier: Report,
    fields: Vec<String>,
    /// Those that this rank records.
    receivers: Vec<Columns>,
    past: Past,
    last_step: u64,
}

impl Resumption {
    /// Puts the newest checkpoint into `stepping`, which from then on saves its own. Returns the
    /// report up to there.
    pub fn attach<T: Real>(
        mut keeper: Keeper,
        stepping: &mut Stepping<'_, T>,
        summary: &mut Summary,
    ) -> Result<Report, Failure> {
        let (part, problem) = (stepping.part, stepping.part.problem);
        let (stencil, last_step) = (problem.stencil(), problem.steps());
        let fields = stencil.state_names();
        let receivers = problem
            .receivers()
            .iter()
            .map(|one| Columns { name: one.name.clone(), own: part.share.subdomain.columns(one) });
        let receivers: Vec<_> = receivers.filter(|columns| !columns.own.is_empty()).collect();
        let past = Past { series: stencil.series.clone(), steps: 0, hasher: XxHash3_64::new() };
        let earlier = keeper.resume(last_step, summary, |saved| {
            let extras: Extras = saved.extras()?;
            if past.clone().digest(saved.report().steps) != extras.series {
                return Err(saved.of_another_problem("a source's values in time: not the same"));
            }
            stepping.strikes =
                if part.share.ranks.rank() == 0 { extras.strikes } else { Vec::new() };
            stepping.snapshots.iter_mut().for_each(|series| series.written = extras.snapshots);
            let Stepping { engine, checksums, .. } = stepping;
            fetch(saved, part, &fields, &receivers, engine)?;
            let Some(checksums) = checksums else { return Ok(()) };
            // A second fetch shows a fault between the check of the file and the checksums.
            checksums.restart(engine, saved.report().steps);
            fetch(saved, part, &fields, &receivers, engine)?;
            checksums.are_results_intact(engine).ok_or(Error::Changed)
        })?;
        stepping.resumption =
            Some(Self { keeper, earlier: earlier.clone(), fields, receivers, past, last_step });
        Ok(earlier)
    }

    /// Saves the state of `stepping` if that is due. It had these `seals` when it was verified, and
    /// `report` is that of this process's steps.
    pub fn offer<T: Real>(
        &mut self,
        stepping: &mut Stepping<'_, T>,
        report: &Report,
        seals: &[Seal],
    ) -> ControlFlow<()> {
        let step = report.steps;
        self.keeper.offer(step, step == self.last_step, |checkpoints| {
            stepping.repair_results(Contents::FieldsAndTraces).map_err(|_| Error::Changed)?;
            let engine = &stepping.engine;
            let mut whole = self.earlier.clone();
            whole.append(report.clone());
            whole.insert_detections(stepping.detections.clone());
            let extras = Extras {
                series: self.past.digest(step),
                strikes: all_strikes(stepping.part.job, &stepping.strikes),
                snapshots: stepping.snapshots.as_ref().map_or(0, |series| series.written),
            };
            let fields = self.fields.iter().zip(engine.state());
            let traces = self.receivers.iter().zip(engine.sweeper.traces());
            let arrays: Vec<_> = fields
                .map(|(name, grid)| Array::new(name, own_place(stepping.part), grid))
                .chain(traces.flat_map(|(columns, grid)| columns.arrays(grid, step)))
                .collect();
            let mut sealed = seals.iter().zip(engine.state());
            let is_intact = || match &stepping.checksums {
                Some(checksums) => checksums.are_results_intact(engine),
                None => sealed.all(|(seal, grid)| Seal::of(grid) == *seal),
            };
            checkpoints.save(&whole, &extras, &arrays, is_intact)
        })
    }
}

/// Fetches the halo too, however many ranks have saved.
fn fetch<T: Real>(
    saved: &Checkpoint<'_>,
    part: &Part<'_>,
    fields: &[String],
    receivers: &[Columns],
    engine: &mut Engine<T>,
) -> Result<(), Error> {
    for (name, grid) in fields.iter().zip(engine.state_mut()) {
        for (cells, local) in part.share.subdomain.held.boxes() {
            saved.fetch(name, &place(&cells, &local, grid.shape()), grid)?;
        }
    }
    let mut traces = receivers.iter().zip(engine.sweeper.traces_mut());
    traces.try_for_each(|(columns, traces)| columns.fetch(saved, traces))
}
