//! `plan` for a job that is too large to load: an estimate from a sample of its grid.

use std::time::Instant;

use fpdetect::{PlanSummary, Request};
use serde_json::Value;
use stencils::{Real, get_available_memory_per_process};

use crate::failure::Failure;
use crate::part::Part;
use crate::plan::{describe_cost, describe_probes, describe_unguarded};
use crate::summary::Summary;

/// The most cells that an estimate loads, in each array.
const SAMPLE_CELL_COUNT: usize = 1 << 19;
/// A run with more bytes of arrays is estimated even where it would fit.
const MAX_EXACT_BYTES: u64 = 2 << 30;

/// Prints an estimate of the plan if the job is large, or does not fit in this host's memory.
/// Returns whether it has; if not, the caller builds the exact plan.
pub fn estimate_if_large<T: Real>(
    part: &Part<'_>,
    request: Option<&Request>,
    summary: &mut Summary,
) -> Result<bool, Failure> {
    let Part { job, problem, share } = part;
    let array_bytes = count_array_bytes::<T>(part, request.is_some());
    let can_plan_exactly = |total_bytes| {
        let available = get_available_memory_per_process(job.neighbours()).unwrap_or(u64::MAX);
        job.ranks().all(array_bytes <= MAX_EXACT_BYTES && total_bytes <= available)
    };
    let is_small = problem.shape().cells() <= SAMPLE_CELL_COUNT;
    if (is_small || request.is_none()) && can_plan_exactly(array_bytes) {
        return Ok(false);
    }

    let sample = share.subdomain.held.sample(SAMPLE_CELL_COUNT);
    let data = job.agree(problem.arrays_of::<T>(&sample).map_err(Failure::from))?.data;
    let started = Instant::now();
    let estimate = |request: &Request| share.estimate_plan(problem, sample.shape(), &data, request);
    let plan = request.map(estimate).transpose();
    let table_bytes = plan.iter().flatten().map(PlanSummary::get_peak_table_bytes).sum();
    if can_plan_exactly(array_bytes.saturating_add(table_bytes)) {
        return Ok(false);
    }

    part.describe(summary);
    let plan = plan?;
    match &plan {
        Some(plan) => {
            describe_estimated_guarantee(plan, summary);
            describe_probes(plan, job.ranks().once(|| started.elapsed().as_secs_f64()), summary);
        }
        None => describe_unguarded(summary),
    }
    describe_cost(plan.as_ref(), array_bytes, summary);
    let origin =
        format_args!("from a sample of {} cells; --exact loads all of them", sample.shape());
    summary.line("estimated", origin);
    Ok(true)
}

/// The bytes of the grids and traces that `run` allocates in this process.
pub fn count_array_bytes<T: Real>(part: &Part<'_>, is_guarded: bool) -> u64 {
    part.count_bytes::<T>(if is_guarded { 3 } else { 2 }) as u64
}

fn describe_estimated_guarantee(plan: &PlanSummary, summary: &mut Summary) {
    summary.line("guarantee", format_args!("by estimate, {}", plan.guarantee));
    summary.set("guaranteed_bits", plan.guarantee.bits);
    summary.set("coverage", plan.guarantee.coverage);
    // It depends on the peak of the initial values, which a sample can miss.
    summary.set("guaranteed_size", Value::Null);
    summary.set("underflow_floor", plan.guarantee.floor);
}
