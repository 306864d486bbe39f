//! `stencilguard plan`, and the planning that `run` starts with.

use std::path::PathBuf;
use std::time::Instant;

use fpdetect::{Plan, PlanSummary, ProbeLattice, Request};
use indicatif::HumanBytes;
use serde_json::{Value, json};
use stencils::{Arrays, Precision, Problem, Real, get_available_memory_per_process};

use crate::failure::Failure;
use crate::file_set::FileSet;
use crate::job::Job;
use crate::options::{GuardOptions, ProblemOptions};
use crate::part::Part;
use crate::summary::{Summary, count};
use crate::{certify, picture, sizing};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    problem: ProblemOptions,
    /// Draw the probes, their cones and the holes between them.
    #[arg(long, value_name = "F.svg")]
    picture: Option<PathBuf>,
    /// Recheck the tables and thresholds in multiple precision. Needs the feature `exact`.
    #[arg(long)]
    certify: bool,
    /// Load the whole grid and build the tables, even for a large job, which is otherwise estimated
    /// from a sample of its cells.
    #[arg(long)]
    exact: bool,
    #[command(flatten)]
    guard: GuardOptions,
}

pub fn plan(arguments: &Arguments, job: &Job, summary: &mut Summary) -> Result<(), Failure> {
    arguments.problem.with_problem(job, |problem| match problem.precision() {
        Precision::F32 => plan_in::<f32>(arguments, job, problem, summary),
        Precision::F64 => plan_in::<f64>(arguments, job, problem, summary),
    })
}

fn plan_in<T: Real>(
    arguments: &Arguments,
    job: &Job,
    problem: &Problem,
    summary: &mut Summary,
) -> Result<(), Failure> {
    let request = arguments.guard.request(problem)?;
    if job.several().is_some() && (arguments.certify || arguments.picture.is_some()) {
        return Err(Failure::bad_input(
            "--picture and --certify take the plan of one process\nhelp: drop the launcher",
        ));
    }
    if let Some(path) = &arguments.picture {
        let mut files = FileSet::from_problem(problem);
        files.add_standard_streams();
        files.add_outputs("--picture", [path])?;
        picture::check(path, request.is_some())?;
    }
    if arguments.certify {
        certify::check(request.is_some())?;
    }
    let part = Part::new(job, problem, request.as_ref())?;
    let needs_tables = arguments.exact || arguments.certify || arguments.picture.is_some();
    let is_estimated =
        !needs_tables && sizing::estimate_if_large::<T>(&part, request.as_ref(), summary)?;
    summary.set("estimated", is_estimated);
    if is_estimated {
        return Ok(());
    }
    let arrays = part.load::<T>(1, None)?;
    part.describe(summary);
    let plan = make(&part, &arrays, request, summary)?;
    let array_bytes = sizing::count_array_bytes::<T>(&part, plan.is_some());
    describe_cost(plan.as_ref().map(Plan::summarize).as_ref(), array_bytes, summary);
    let Some(plan) = plan else { return Ok(()) };
    if let Some(path) = &arguments.picture {
        picture::draw(&plan, problem.name(), path)?;
        summary.line("picture", path.display());
    }
    #[cfg(feature = "exact")]
    if arguments.certify {
        certify::certify(&plan, summary)?;
    }
    Ok(())
}

/// Plans the guard, if there is to be one, and tells what it guarantees.
pub fn make<T: Real>(
    part: &Part<'_>,
    arrays: &Arrays<T>,
    request: Option<Request>,
    summary: &mut Summary,
) -> Result<Option<Plan<T>>, Failure> {
    let Some(request) = request else {
        describe_unguarded(summary);
        return Ok(None);
    };
    // Two more copies of the state have yet to be made.
    let copies = 2 * arrays.state.iter().map(|array| size_of_val(&**array) as u64).sum::<u64>();
    let Part { job, problem, share } = part;
    let get_table_memory =
        || Some(get_available_memory_per_process(job.neighbours())?.saturating_sub(copies));
    let table_memory = job.ranks().once(get_table_memory);
    let has_tripwire = request.tripwire;
    let started = Instant::now();
    let plan = share.plan(problem, &arrays.data, Request { table_memory, ..request })?;
    let seconds = job.ranks().once(|| started.elapsed().as_secs_f64());
    describe_guarantee(&plan, part.peak(&arrays.state[0]), has_tripwire, summary);
    describe_probes(&plan.summarize(), seconds, summary);
    Ok(Some(plan))
}

pub fn describe_unguarded(summary: &mut Summary) {
    summary.line("guarantee", "none: values are not checked");
    ["lookahead", "guaranteed_bits"].into_iter().for_each(|key| summary.set(key, Value::Null));
    ["coverage", "memory_bytes", "plan_seconds"].into_iter().for_each(|key| summary.set(key, 0));
}

pub fn describe_probes(plan: &PlanSummary, seconds: f64, summary: &mut Summary) {
    for lattice in &plan.lattices {
        let ahead = count(plan.lookahead, "step");
        summary.line(
            "probes",
            format_args!("{}, {ahead} ahead, planned in {seconds:.2} s", describe(lattice)),
        );
    }
    let lattices = plan.lattices.iter().map(|lattice| {
        let kind = if lattice.points { "point" } else { "summed" };
        json!({"kind": kind, "spacing": lattice.spacing, "essential_width": lattice.widths})
    });
    summary.set("probes", lattices.collect::<Vec<_>>());
    summary.set("lookahead", plan.lookahead);
    summary.set("window", plan.window);
    summary.set("memory_bytes", plan.memory_bytes);
    summary.set("table_bytes", plan.table_bytes);
    summary.set("plan_seconds", seconds);
}

/// Prints the guard's memory and time, and the total memory of a run with `array_bytes` of arrays.
pub fn describe_cost(plan: Option<&PlanSummary>, array_bytes: u64, summary: &mut Summary) {
    let total_bytes = array_bytes.saturating_add(plan.map_or(0, PlanSummary::get_peak_table_bytes));
    summary
        .line("memory", format_args!("about {} for a process of `run`", HumanBytes(total_bytes)));
    summary.set("total_memory_bytes", total_bytes);
    let Some(plan) = plan else { return };
    let [added, tables] =
        [plan.memory_bytes, plan.table_bytes].map(|bytes| HumanBytes(bytes as u64));
    summary.line(
        "",
        format_args!("{added} more than unguarded: one copy of the state and {tables} of tables"),
    );
    summary.line(
        "overhead",
        format_args!("about {:.1}%, by a model", 100.0 * plan.estimated_overhead),
    );
    summary.set("estimated_overhead", plan.estimated_overhead);
}

fn describe_guarantee<T: Real>(
    plan: &Plan<T>,
    peak: f64,
    has_tripwire: bool,
    summary: &mut Summary,
) {
    let guarantee = plan.guarantee();
    let size = guarantee.relative_size() * peak.max(guarantee.floor);
    summary.line("guarantee", guarantee);
    let explanation = if guarantee.is_weak() {
        let smaller_changes = if has_tripwire {
            "are left to the tripwire, which has no guarantee"
        } else {
            "may pass"
        };
        let help = match T::PRECISION {
            Precision::F32 => "set precision = \"f64\"",
            Precision::F64 => "ask for them with --bits",
        };
        format!("smaller changes {smaller_changes}; for more bits, {help}")
    } else if peak == 0.0 {
        "the first field starts at zero, so its scale is the largest value that it reaches in each window".into()
    } else if peak < guarantee.floor {
        format!(
            "underflow hides changes below {size:.1e}; rescale the initial values to above {:.0e}",
            guarantee.floor
        )
    } else {
        format!("that is {size:.1e} at the initial values")
    };
    summary.line("", explanation);
    summary.set("guaranteed_bits", guarantee.bits);
    summary.set("coverage", guarantee.coverage);
    summary.set("guaranteed_size", size);
    summary.set("underflow_floor", guarantee.floor);
}

fn describe(lattice: &ProbeLattice) -> String {
    let spacing: Vec<_> = lattice.spacing.iter().map(usize::to_string).collect();
    let overlaps = lattice.watches.windows(2).any(|pair| pair[1].start < pair[0].end);
    match (lattice.points, overlaps) {
        (false, _) => format!("sums of {} cells", spacing.join(" × ")),
        (true, false) => format!("points {} cells apart", spacing.join(" × ")),
        (true, true) => {
            format!("points {} cells apart in overlapping windows", spacing.join(" × "))
        }
    }
}
