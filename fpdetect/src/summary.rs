//! The figures of a plan, and their estimate for a grid that is too large to load.

use stencils::{Grid, Problem, Real, Shape};

use crate::cost::BUILDING_ROOM;
use crate::plan::choose_probes;
use crate::{Error, Guarantee, Plan, ProbeLattice, Request, Share};

/// What a [`Plan`] guarantees and costs, without its tables.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanSummary {
    /// See [`Plan::guarantee`].
    pub guarantee: Guarantee,
    /// See [`Plan::lookahead`].
    pub lookahead: u64,
    /// See [`Plan::window`].
    pub window: u64,
    /// See [`Plan::lattices`].
    pub lattices: Vec<ProbeLattice>,
    /// See [`Plan::estimated_overhead`].
    pub estimated_overhead: f64,
    /// See [`Plan::table_bytes`].
    pub table_bytes: usize,
    /// See [`Plan::memory_bytes`].
    pub memory_bytes: usize,
}

impl PlanSummary {
    /// The memory that the planner requires for the tables while it builds them.
    pub fn get_peak_table_bytes(&self) -> u64 {
        (self.table_bytes as f64 * BUILDING_ROOM) as u64
    }
}

impl<T: Real> Plan<T> {
    /// Collects the plan's figures.
    pub fn summarize(&self) -> PlanSummary {
        PlanSummary {
            guarantee: self.guarantee(),
            lookahead: self.lookahead(),
            window: self.window(),
            lattices: self.lattices(),
            estimated_overhead: self.estimated_overhead(),
            table_bytes: self.table_bytes(),
            memory_bytes: self.memory_bytes(),
        }
    }
}

impl Share {
    /// Estimates the result of [`plan`](Self::plan) in memory proportional to `sample_shape`.
    /// `sample_data` holds the stencil's data at a [sample](stencils::Selection::sample) of the
    /// cells of this rank.
    ///
    /// The size of the tables comes from the planner's cost model. A diffusion's guarantee is exact.
    /// Any other is computed on the sample, and scaled to the size of the real probes.
    ///
    /// # Errors
    /// As for [`plan`](Self::plan).
    pub fn estimate_plan<T: Real>(
        &self,
        problem: &Problem,
        sample_shape: Shape,
        sample_data: &[Grid<T>],
        request: &Request,
    ) -> Result<PlanSummary, Error> {
        let stencil = self.subdomain.stencil(problem.stencil());
        let shape = self.subdomain.held.shape();
        let data: Vec<_> = sample_data.iter().map(Grid::view).collect();
        // The probes of `plan` have no tables for `shape`, so it must never be run.
        let plan: Plan<T> = self.agree_on_plan(request.clone(), |request| {
            request.validate()?;
            let choice = choose_probes(&stencil, shape, sample_shape, &data, &request)?;
            Ok(Plan { stencil: stencil.clone(), shape, request, choice, part: None })
        })?;
        let table_bytes = plan.choice.table_entry_count as usize * size_of::<f64>();
        let memory_bytes = plan.memory_bytes() - plan.table_bytes() + table_bytes;
        Ok(PlanSummary { table_bytes, memory_bytes, ..plan.summarize() })
    }
}
