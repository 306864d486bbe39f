//! `stencilguard run`.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;

use fpdetect::{Checksums, Request, run_without_probes};
use recovery::{Recovery, Report};
use stencils::{Grid, Precision, Problem, Real, output};

use crate::checkpoint::CheckpointOptions;
use crate::failure::Failure;
use crate::faults::{Checked, FaultOptions, all_strikes, conclude, describe_faults};
use crate::file_set::FileSet;
use crate::injection::Injection;
use crate::job::Job;
use crate::options::{GuardOptions, ProblemOptions};
use crate::part::{Contents, Part, holds_receivers};
use crate::plan;
use crate::resumption::{self, Resumption};
use crate::snapshots::Snapshots;
use crate::stepping::Stepping;
use crate::summary::{Summary, count, print_diagnostic};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    problem: ProblemOptions,
    /// Write the first updated field (.npy), all of them and the receivers (.npz), or all of them
    /// for ParaView (.vti).
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write the fields after every N steps, to numbered files beside the output.
    #[arg(long, value_name = "N", requires = "output", value_parser = clap::value_parser!(u64).range(1..))]
    snapshot_every: Option<u64>,
    #[command(flatten)]
    faults: FaultOptions,
    #[command(flatten)]
    guard: GuardOptions,
    #[command(flatten)]
    checkpoints: CheckpointOptions,
}

pub fn run(arguments: &Arguments, job: &Job, summary: &mut Summary) -> Result<(), Failure> {
    arguments.problem.with_problem(job, |problem| {
        let request = arguments.guard.request(problem)?;
        let request = request.map(|request| Request { every: arguments.snapshot_every, ..request });
        let part = Part::new(job, problem, request.as_ref())?;
        match problem.precision() {
            Precision::F32 => run_in::<f32>(arguments, &part, request, summary),
            Precision::F64 => run_in::<f64>(arguments, &part, request, summary),
        }
    })
}

fn run_in<T: Real>(
    arguments: &Arguments,
    part: &Part<'_>,
    request: Option<Request>,
    summary: &mut Summary,
) -> Result<(), Failure> {
    let (job, problem, steps) = (part.job, part.problem, part.problem.steps());
    let mut rng = arguments.faults.rng(job);
    let injections =
        arguments.faults.inject.iter().map(|wish| Injection::new(wish, part, &mut rng));
    let injections = injections.collect::<Result<_, _>>()?;
    job.once(|| arguments.check_output(problem))?;
    let is_chained = arguments.guard.chains_addresses();
    let mut checked = Checked::new(request.is_some(), is_chained).or_replicas(job);
    let rolls_back = !matches!(checked, Checked::Nothing);
    let copies = if rolls_back { 3 } else { 2 };
    let mut arrays = part.load::<T>(copies, arguments.output.as_deref())?;
    let checksums =
        request.is_some().then(|| Checksums::new(problem.stencil(), &arrays.state, &arrays.data));
    part.describe(summary);
    let recovery = arguments.faults.recovery(job)?;
    let snapshots = arguments.snapshots(problem, rolls_back && recovery.observe)?;
    let mut make_plan = |arrays: &_| plan::make(part, arrays, request.clone(), summary);
    let (plan, repairs) = match &checksums {
        Some(checksums) => checksums.use_inputs(&mut arrays, Some(&part.share), make_plan)?,
        None => (make_plan(&arrays), Vec::new()),
    };
    let plan = plan?;
    if plan.as_ref().is_some_and(|plan| plan.guarantee().is_weak()) {
        checked = Checked::WeakValues;
    }

    let mut engine = part.share.engine(problem, arrays);
    engine.reserve(copies);
    if is_chained {
        engine.sweeper.chain_addresses();
    }
    let mut stepping = Stepping::new(part, engine, injections);
    stepping.snapshots = snapshots;
    stepping.checksums = checksums;
    stepping.detections = repairs;
    let mut report = job.agree(arguments.resume(&recovery, &mut stepping, summary))?;
    let (first, started) = (report.steps, Instant::now());
    report.append(match plan {
        Some(plan) => plan.run(&mut stepping, first..steps, &recovery)?,
        None if rolls_back => {
            run_without_probes(&mut stepping, first..steps, arguments.snapshot_every, &recovery)?
        }
        None => stepping.run_unguarded(first..steps),
    });
    let writing = stepping.snapshots.as_ref().map(|series| series.time).unwrap_or_default();
    let seconds = job.ranks().once(|| (started.elapsed() - writing).as_secs_f64());
    stepping.clear_progress();

    let strikes = all_strikes(job, &stepping.strikes);
    let may_have_overflowed = request.is_none() && strikes.is_empty();
    let intact = stepping.resumption.iter().try_for_each(|saved| saved.keeper.require_intact());
    let written = intact
        .and_then(|()| arguments.write_output(&mut stepping, report.steps, may_have_overflowed));
    stepping.detections.iter().for_each(|found| recovery.record(found));
    report.insert_detections(std::mem::take(&mut stepping.detections));
    describe_faults(&strikes, &report, summary);
    describe_speed(part, first..report.steps, seconds, summary);
    stepping.snapshots.inspect(|snapshots| snapshots.describe(summary));
    let keeper = stepping.resumption.map(|resumption| resumption.keeper);
    keeper.iter().for_each(|keeper| keeper.describe(summary));
    written?.inspect(|path| summary.line("output", path.display()));
    let result = conclude(&report, checked, &recovery)?;
    keeper.map_or(Ok(()), |keeper| keeper.require_finished())?;
    summary.line("result", result);
    recovery.check_log().map_err(Failure::other)
}

impl Arguments {
    /// Rejects outputs that conflict or cannot be written, and warns of one that leaves receivers out.
    fn check_output(&self, problem: &Problem) -> Result<(), Failure> {
        let mut files = FileSet::from_problem(problem);
        self.faults.add_outputs(&mut files)?;
        files.add_outputs("--output", &self.output)?;
        if let Some(snapshots) = self.snapshots(problem, false)? {
            snapshots.add_outputs(&mut files, problem.steps())?;
        }
        self.checkpoints.add_outputs(&mut files)?;
        let Some(path) = &self.output else { return Ok(()) };
        output::check_writable(path).map_err(Failure::bad_input)?;
        if !problem.receivers().is_empty() && !holds_receivers(path) {
            print_diagnostic("warning: the receivers are left out; for them, write to .npz");
        }
        Ok(())
    }

    /// Writes the result of a run that has come to `step`, if that is the last. Returns the file.
    fn write_output<T: Real>(
        &self,
        stepping: &mut Stepping<'_, T>,
        step: u64,
        may_have_overflowed: bool,
    ) -> Result<Option<&Path>, Failure> {
        let part = stepping.part;
        stepping.write_error.take().map_or(Ok(()), Err)?;
        if may_have_overflowed {
            require_finite(part, stepping.engine.state())?;
        }
        let path = self.output.as_deref().filter(|_| step == part.problem.steps());
        let write = |path| stepping.write(path, Contents::FieldsAndTraces, step);
        path.map_or(Ok(()), write).map(|()| path)
    }

    /// Goes on from the newest checkpoint, if there is one. Returns the report up to there.
    fn resume<T: Real>(
        &self,
        recovery: &Recovery,
        stepping: &mut Stepping<'_, T>,
        summary: &mut Summary,
    ) -> Result<Report, Failure> {
        let identity =
            || resumption::compute_identity(stepping.part, &stepping.engine, &self.guard.encode());
        match self.checkpoints.open(&self.faults, recovery, identity)? {
            Some(keeper) => Resumption::attach(keeper, stepping, summary),
            None => Ok(Report::default()),
        }
    }

    fn snapshots(
        &self,
        problem: &Problem,
        only_observes: bool,
    ) -> Result<Option<Snapshots>, Failure> {
        let Some((every, path)) = self.snapshot_every.zip(self.output.as_ref()) else {
            return Ok(None);
        };
        if only_observes {
            return Err(Failure::bad_input(
                "snapshots hold verified states, and STENCILGUARD=observe goes on from corrupt \
                 ones\nhelp: unset it, or drop --snapshot-every",
            ));
        }
        Ok(Some(Snapshots::new(every, path, problem)))
    }
}

fn describe_speed(part: &Part<'_>, steps: Range<u64>, seconds: f64, summary: &mut Summary) {
    let rate = part.problem.shape().cells() as f64 * (steps.end - steps.start) as f64 / seconds;
    let threads = rayon::current_num_threads();
    let on = count(threads as u64, "thread") + if part.share.is_part() { " a rank" } else { "" };
    summary.line("speed", format_args!("{:.2} Gpoints/s on {on}, {seconds:.2} s", rate / 1e9));
    summary.set("steps", steps.end);
    summary.set("threads", threads);
    summary.set("seconds", seconds);
    summary.set("points_per_second", rate);
}

fn require_finite<T: Real>(part: &Part<'_>, state: &[Grid<T>]) -> Result<(), Failure> {
    let Some(array) = state.iter().position(|array| !part.peak(array).is_finite()) else {
        return Ok(());
    };
    let name = &part.problem.stencil().state_names()[array];
    Err(Failure::other(format!(
        "`{name}` has overflowed: the scheme is unstable\nhelp: shorten the time step"
    )))
}
