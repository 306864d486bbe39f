//! `stencilguard lulesh`.

mod injection;
mod report;

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::ValueEnum;
use lulesh::{Guard, PLOT_BYTES_PER_NODE, Run, Sedov, list_plot_paths, require_memory};
use recovery::Recovery;
use stencils::output::{self, OutputError};

use self::injection::Injections;
use crate::checkpoint::{CheckpointOptions, Keeper};
use crate::failure::Failure;
use crate::faults::{Checked, FaultOptions, all_strikes, conclude, describe_faults};
use crate::file_set::FileSet;
use crate::job::Job;
use crate::summary::Summary;
use crate::threads::ThreadOptions;

// As in the reference, the last occurrence of a repeated flag counts.
#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Arguments {
    /// The elements along a side of each rank's cube. The ranks must make a cube too: 1, 8, 27.
    #[arg(long, short, value_name = "N", default_value_t = Sedov::default().size)]
    size: usize,
    /// The most cycles to run.
    #[arg(long, short = 'i', value_name = "S", default_value_t = Sedov::default().max_cycles)]
    steps: u64,
    /// The number of regions.
    #[arg(long, short, value_name = "N", default_value_t = Sedov::default().regions)]
    regions: u32,
    /// The imbalance between the regions' sizes.
    #[arg(long, short, value_name = "B", default_value_t = Sedov::default().balance)]
    balance: u32,
    /// The extra cost of the dearer regions.
    #[arg(long, short, value_name = "C", default_value_t = Sedov::default().cost)]
    cost: u32,
    /// Print the time and the step of each cycle, once it is verified.
    #[arg(long, short)]
    progress: bool,
    /// Print no report. Faults are still told.
    #[arg(long, short)]
    quiet: bool,
    /// Write the final mesh and fields to lulesh.vtu, which ParaView opens. Ranks write a piece each, and lulesh.pvtu.
    #[arg(long, short)]
    visualize: bool,
    /// The same, to this file.
    #[arg(long, short, value_name = "F.vtu")]
    output: Option<PathBuf>,
    /// Accepted as by the reference, and ignored: each rank writes one file for -v.
    #[arg(short, value_name = "N", allow_negative_numbers = true)]
    files: Option<i32>,
    #[command(flatten)]
    threads: ThreadOptions,
    /// What is protected [default: duplicate, or standard if the checkpoint has that].
    #[arg(long, value_enum, ignore_case = true)]
    guard: Option<Level>,
    #[command(flatten)]
    faults: FaultOptions,
    #[command(flatten)]
    checkpoints: CheckpointOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    /// No protection.
    Off,
    /// FailAmp, with rollback.
    Addresses,
    /// Digests between kernels and probes on the linear parts, with rollback.
    Data,
    /// Both. It misses most faults in arithmetic.
    Standard,
    /// Both, and everything computed twice.
    Duplicate,
}

pub fn run(arguments: &Arguments, job: &Job, summary: &mut Summary) -> Result<(), Failure> {
    let Arguments { size, steps: max_cycles, regions, balance, cost, quiet, .. } = *arguments;
    let sedov = Sedov { size, max_cycles, regions, balance, cost };
    let guard = arguments.get_guard(job);
    sedov.check_viscosity_limit(job.ranks().size())?;
    let plot = arguments.plot()?;
    job.once(|| arguments.check_outputs(plot.as_deref(), job.ranks().size()))?;
    for_each_rank(job, || {
        plot.as_deref().map_or(Ok(()), output::check_path).map_err(Failure::bad_input)
    })?;
    // Replicas save a state as the guards do.
    let saving = if guard == Guard::Off && job.replicas() > 1 { Guard::Data } else { guard };
    job.agree(check_memory(&sedov, saving, plot.is_some(), job.neighbours()))?;
    arguments.threads.install_in(job, || {
        let run = Run::over(sedov, guard, job.several(), job.replicas() > 1)?;
        let injections = job.agree(Injections::new(&arguments.faults, job, run.domain()))?;
        let recovery = arguments.faults.recovery(job)?;
        let mut course = Course { job, run, recovery, injections, keeper: None };
        if !quiet {
            report::opening(course.run.domain(), summary);
        }
        summary.set("guard", guard.get_name());
        course.resume(arguments, summary)?;
        let (first, started) = (course.run.report().steps, Instant::now());
        let outcome = course.follow(arguments.progress && !quiet, summary);
        let seconds = job.first(|| started.elapsed().as_secs_f64());
        let Course { run, recovery, injections, keeper, .. } = course;
        describe_faults(&all_strikes(job, &injections.strikes), run.report(), summary);
        keeper.iter().for_each(|keeper| keeper.describe(summary));
        let verdict = conclude(run.report(), get_checked(guard).or_replicas(job), &recovery);
        // A breakdown that follows a fault is not the scheme's.
        if let Err(breakdown) = outcome {
            return verdict.and(Err(breakdown));
        }
        // What an abandoned run has reached is no result, and must not look like one.
        if run.is_finished() && (run.report().unrepaired().is_none() || recovery.observe) {
            job.require_no_mismatch()?;
            keeper.iter().try_for_each(Keeper::require_intact)?;
            let values = job.agree(report::read_final_values(&run))?;
            let timing = (run.report().steps - first, seconds);
            report::closing(run.domain(), values, timing, quiet, summary);
            if let Some(path) = &plot {
                for_each_rank(job, || write_plot(&run, path))?;
            }
        }
        let verdict = verdict?;
        keeper.map_or(Ok(()), |keeper| keeper.require_finished())?;
        if !quiet {
            summary.line("result", verdict);
        }
        recovery.check_log().map_err(Failure::other)?;
        injections.require_all_struck(run.report().steps)
    })
}

/// Returns the guard of a command without `--guard`, given that of the checkpoint or record it resumes.
///
/// `standard` was the default of version 0.1.0, so the command that started such a run continues it.
pub fn choose_default_guard(stored_guard: Option<&str>) -> Guard {
    if stored_guard == Some(Guard::Standard.get_name()) {
        Guard::Standard
    } else {
        Guard::default()
    }
}

fn get_checked(guard: Guard) -> Checked {
    match guard {
        Guard::Off => Checked::Nothing,
        Guard::Addresses => Checked::Addresses,
        Guard::Data => Checked::Memory,
        Guard::Standard => Checked::MemoryAndAddresses,
        Guard::Duplicate => Checked::Duplicate,
    }
}

fn write_plot(run: &Run, path: &Path) -> Result<(), Failure> {
    run.plot(path).map_err(|error| match error {
        OutputError::Corrupt(_) => Failure::corrupt(error),
        _ => Failure::other(error),
    })
}

impl Arguments {
    fn get_guard(&self, job: &Job) -> Guard {
        match self.guard {
            Some(Level::Off) => Guard::Off,
            Some(Level::Addresses) => Guard::Addresses,
            Some(Level::Data) => Guard::Data,
            Some(Level::Standard) => Guard::Standard,
            Some(Level::Duplicate) => Guard::Duplicate,
            None => {
                let saved_guard = job.first(|| self.checkpoints.read_saved_value("guard"));
                choose_default_guard(saved_guard.as_deref())
            }
        }
    }

    /// Rejects outputs that would overwrite each other.
    fn check_outputs(&self, plot: Option<&Path>, rank_count: usize) -> Result<(), Failure> {
        let mut files = FileSet::default();
        self.faults.add_outputs(&mut files)?;
        files.add_outputs(
            "--output",
            plot.iter().flat_map(|path| list_plot_paths(path, rank_count)),
        )?;
        self.checkpoints.add_outputs(&mut files)
    }

    /// The file to write.
    fn plot(&self) -> Result<Option<PathBuf>, Failure> {
        let path = self.output.clone().or(self.visualize.then(|| "lulesh.vtu".into()));
        let Some(path) = path else { return Ok(None) };
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("vtu")) {
            let path = path.display();
            return Err(Failure::bad_input(format!("{path}: the name must end in .vtu")));
        }
        Ok(Some(path))
    }
}

/// Has one replica of each rank do `work`.
fn for_each_rank(job: &Job, work: impl Fn() -> Result<(), Failure>) -> Result<(), Failure> {
    job.agree(job.ranks().once(|| work().err()).map_or(Ok(()), Err))
}

/// `Run::over` checks only its own memory, without the plot and the host's other processes.
fn check_memory(
    sedov: &Sedov,
    guard: Guard,
    has_plot: bool,
    process_count: usize,
) -> Result<(), Failure> {
    if sedov.size > Sedov::MAX_SIZE {
        return Ok(());
    }
    let plot_bytes = if has_plot { PLOT_BYTES_PER_NODE * sedov.nodes() as u64 } else { 0 };
    let subject = match process_count {
        1 => format!("size {}", sedov.size),
        _ => format!("each process on a host with {process_count} processes"),
    };
    let help = "choose a smaller size, which is that of each rank";
    Ok(require_memory(&subject, sedov.bytes(guard) + plot_bytes, process_count, help)?)
}

/// A run, and what happens around its windows.
struct Course<'a> {
    job: &'a Job,
    run: Run,
    recovery: Recovery,
    injections: Injections,
    keeper: Option<Keeper>,
}

impl Course<'_> {
    /// Goes on from the newest checkpoint, if there is one.
    fn resume(&mut self, arguments: &Arguments, summary: &mut Summary) -> Result<(), Failure> {
        let Self { run, recovery, injections, keeper, .. } = self;
        *keeper = arguments.checkpoints.open(&arguments.faults, recovery, || run.identity())?;
        let Some(keeper) = keeper else { return Ok(()) };
        keeper.resume(arguments.steps, summary, |saved| {
            injections.resume(saved.report().steps, saved.extras()?, run.domain());
            run.resume(saved)
        })?;
        Ok(())
    }

    fn follow(&mut self, shows_progress: bool, summary: &Summary) -> Result<(), Failure> {
        let Self { job, run, recovery, injections, keeper } = self;
        while !run.is_over() {
            let clocks = run.advance(recovery, |pause| injections.offer(pause))?;
            if shows_progress {
                clocks.iter().for_each(|clock| report::progress(clock, summary));
            }
            let Some(keeper) = keeper.as_mut().filter(|_| !clocks.is_empty()) else { continue };
            let save = |folder: &mut _| run.save(folder, &all_strikes(job, &injections.strikes));
            if keeper.offer(run.report().steps, run.is_finished(), save).is_break() {
                break;
            }
        }
        Ok(())
    }
}
