//! This process's part of a problem: its cells, and how they join those of the others in a file.

use std::path::Path;

use fpdetect::{Request, Share};
use recovery::{Detection, Seal};
use stencilguard::{Gathered, gather};
use stencils::output::{self, Format};
use stencils::{Arrays, Engine, Grid, Partition, Problem, Real};

use crate::failure::Failure;
use crate::job::Job;
use crate::summary::{Summary, count};

pub struct Part<'a> {
    pub job: &'a Job,
    pub problem: &'a Problem,
    pub share: Share,
}

/// What a file is to hold, as far as its format can.
#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    Fields,
    FieldsAndTraces,
}

impl<'a> Part<'a> {
    /// Cuts the problem, with halos for the lookahead if the `request` names one.
    pub fn new(
        job: &'a Job,
        problem: &'a Problem,
        request: Option<&Request>,
    ) -> Result<Self, Failure> {
        let ranks = job.ranks().clone();
        let mut partition = Partition::new(problem, ranks.size()).map_err(Failure::bad_input)?;
        if let Some(lookahead) = request.and_then(|request| request.lookahead) {
            partition = partition.with_window(lookahead);
        }
        Ok(Self { job, problem, share: Share::new(partition, ranks) })
    }

    /// The arrays that this rank holds, once it is clear that each process on the host has room for
    /// `copies` of its state, and rank 0 for the `output` too.
    pub fn load<T: Real>(
        &self,
        copies: usize,
        output: Option<&Path>,
    ) -> Result<Arrays<T>, Failure> {
        let Self { job, problem, share: Share { subdomain, .. } } = self;
        let gathers = output.filter(|_| job.several().is_some() && job.ranks().rank() == 0);
        // The parts may all have come before the first is put in its place.
        let gathered = gathers.map_or(0, |path| self.fields_in(path) + 1);
        let gathered_bytes = (gathered * size_of::<T>()) as f64 * problem.shape().cells() as f64;
        let own_bytes = self.count_bytes::<T>(copies);
        let average_bytes = own_bytes + gathered_bytes / job.neighbours() as f64;
        let fits = problem
            .check_fits_per_process(average_bytes as u64, job.neighbours())
            .and_then(|()| problem.check_fits((own_bytes + gathered_bytes) as u64));
        job.agree(fits.map_err(Failure::from))?;
        job.agree(problem.arrays_of(&subdomain.held).map_err(Failure::from))
    }

    /// The bytes of this rank's data and traces, with `copies` of its state.
    pub fn count_bytes<T: Real>(&self, copies: usize) -> f64 {
        let Self { problem, share: Share { subdomain, .. }, .. } = self;
        let stencil = problem.stencil();
        let arrays = copies * stencil.state().len() + stencil.data.len();
        let points: usize =
            problem.receivers().iter().map(|one| subdomain.columns(one).len()).sum();
        let values = subdomain.held.shape().cells() as f64 * arrays as f64
            + problem.steps() as f64 * points as f64;
        values * size_of::<T>() as f64
    }

    /// The largest magnitude in the whole of an `array`, or infinity if there is a NaN.
    pub fn peak<T: Real>(&self, array: &Grid<T>) -> f64 {
        self.job.ranks().reduce(&array.peak().min(f64::INFINITY), f64::max)
    }

    /// Writes the state after `step` steps to one file, and notes in `faults` what went wrong on the
    /// way from the other ranks. Nothing is written unless that was repaired. Returns `false` if the
    /// gathered arrays have changed while they were written, so that the file must be written again.
    pub fn write<T: Real>(
        &self,
        path: &Path,
        contents: Contents,
        (engine, step): (&Engine<T>, u64),
        faults: &mut Vec<Detection>,
    ) -> Result<bool, Failure> {
        let Self { job, problem, share } = self;
        let fields = self.fields_in(path);
        let with_traces = contents == Contents::FieldsAndTraces && holds_receivers(path);
        let write = |arrays: &mut dyn Iterator<Item = &Grid<T>>| {
            let fields = problem.stencil().fields[..fields].iter().map(|field| &*field.name);
            let receivers =
                problem.receivers().iter().filter(|_| with_traces).map(|one| &*one.name);
            let named = Vec::from_iter(fields.chain(receivers).zip(arrays));
            output::write(path, &named).map_err(Failure::other)
        };
        if job.several().is_none() {
            let mut arrays = engine.state()[..fields].iter().chain(engine.sweeper.traces());
            return write(&mut arrays).map(|()| true);
        }
        let Gathered { arrays, detections } =
            gather(share, problem, engine, (fields, with_traces), step);
        let compute_seals = || Vec::from_iter(arrays.iter().map(|array| Seal::of(array)));
        let seals = compute_seals();
        faults.extend_from_slice(&detections);
        if let Some(found) = detections.iter().find(|found| !found.repaired) {
            return Err(Failure::corrupt(format!("{} is not written: {found}", path.display())));
        }
        job.once(|| write(&mut arrays.iter()))?;
        Ok(job.ranks().all(compute_seals() == seals))
    }

    fn fields_in(&self, path: &Path) -> usize {
        if let Ok(Format::Npy) = Format::of(path) { 1 } else { self.problem.stencil().fields.len() }
    }

    pub fn describe(&self, summary: &mut Summary) {
        let Self { job, problem, share: Share { partition, subdomain, ranks } } = self;
        let (name, shape, precision) = (problem.name(), problem.shape(), problem.precision());
        let steps = count(problem.steps(), "step");
        summary.line("problem", format_args!("{name}: {shape} cells of {precision}, {steps}"));
        summary.set("problem", name);
        summary.set("shape", shape.to_vec());
        summary.set("precision", precision.to_string());
        if job.several().is_none() {
            return;
        }
        let (parts, held) = (partition.parts(), subdomain.held.shape());
        let ranks = count(ranks.size() as u64, "rank");
        let replicas = count(job.replicas() as u64, "replica");
        summary.line(
            "ranks",
            format_args!("{ranks} as {parts}, {replicas}; the first holds {held} cells"),
        );
        summary.set("parts", parts.to_vec());
        summary.set("held", held.to_vec());
    }
}

pub fn holds_receivers(path: &Path) -> bool {
    matches!(Format::of(path), Ok(Format::Npz))
}
