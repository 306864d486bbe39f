//! A run over ranks, each of which guards its sub-domain as an ordinary smaller problem.

mod exchange;

use std::sync::Arc;

use recovery::Ranks;
use stencils::{Arrays, Engine, Grid, Operator, Partition, Problem, Real, Subdomain};

pub(crate) use self::exchange::Exchange;
use crate::{Error, Plan, Request};

/// One rank's share of a problem. A [`Driver`](crate::Driver) that has one exchanges its halos at the
/// end of each window, and needs the same ranks in its [`Recovery`](recovery::Recovery).
///
/// All processes must make the same calls.
#[derive(Clone, Debug)]
pub struct Share {
    /// How the problem is cut.
    pub partition: Partition,
    /// What this rank holds of it.
    pub subdomain: Subdomain,
    /// The ranks, one for each box.
    pub ranks: Arc<dyn Ranks>,
}

impl Share {
    /// That of this process among the `ranks`.
    ///
    /// # Panics
    /// If the partition is for another number of ranks.
    pub fn new(partition: Partition, ranks: Arc<dyn Ranks>) -> Self {
        assert_eq!(partition.parts().cells(), ranks.size(), "a box for each rank");
        Self { subdomain: partition.subdomain(ranks.rank()), partition, ranks }
    }

    /// Whether there are other ranks.
    pub fn is_part(&self) -> bool {
        self.ranks.size() > 1
    }

    /// An engine for the `arrays` of the cells that are held, which records this rank's receivers.
    pub fn engine<T: Real>(&self, problem: &Problem, arrays: Arrays<T>) -> Engine<T> {
        let Self { subdomain, .. } = self;
        let operator = Operator::new(&subdomain.stencil(problem.stencil()), subdomain.held.shape());
        let mut engine = Engine::new(operator, arrays.state, arrays.data);
        engine.sweeper.record(&subdomain.receivers(problem.receivers()), problem.steps());
        engine
    }

    /// Plans this rank's guard, with the same windows as all others. Its guarantee is that of the
    /// whole: the weakest of any rank. `data` are those of the cells that are held.
    ///
    /// # Errors
    /// On all ranks, if [`Plan::new`] fails on any.
    pub fn plan<T: Real>(
        &self,
        problem: &Problem,
        data: &[Grid<T>],
        request: Request,
    ) -> Result<Plan<T>, Error> {
        let stencil = self.subdomain.stencil(problem.stencil());
        let data: Vec<_> = data.iter().map(Grid::view).collect();
        let receivers = self.subdomain.receivers(problem.receivers());
        let plan = |request| {
            let plan = Plan::new(&stencil, self.subdomain.held.shape(), &data, request)?;
            plan.with_receivers(&receivers, &data)
        };
        self.agree_on_plan(request, plan)
    }

    /// Calls `plan` until all ranks have the same window, and gives each the weakest guarantee.
    pub(crate) fn agree_on_plan<T: Real>(
        &self,
        request: Request,
        plan: impl Fn(Request) -> Result<Plan<T>, Error>,
    ) -> Result<Plan<T>, Error> {
        let ranks = &self.ranks;
        if !self.is_part() {
            return plan(request);
        }
        let agreed = |plan| {
            let differ = || Error::Usage("the replicas of a rank plan differently".into());
            agree(Some(ranks), plan)?.ok_or_else(differ)
        };
        let own: Plan<T> =
            agreed(plan(Request { window: Some(self.partition.window()), ..request.clone() }))?;
        let shortest = Some(ranks.reduce(&own.window(), u64::min));
        let own = Some(own).filter(|own| Some(own.window()) == shortest);
        let again = || plan(Request { lookahead: shortest, window: shortest, ..request });
        let mut own = agreed(own.map_or_else(again, Ok))?;
        let choice = &mut own.choice;
        (choice.bits, choice.coverage, choice.floor) = ranks
            .reduce(&(choice.bits, choice.coverage, choice.floor), |a, b| {
                (a.0.min(b.0), a.1.min(b.1), a.2.max(b.2))
            });
        Ok(own)
    }
}

/// Makes an error of any rank that of all. `None` stands for an error of this replica alone, which
/// its siblings have overruled.
pub(crate) fn agree<V>(
    ranks: Option<&Arc<dyn Ranks>>,
    outcome: Result<V, Error>,
) -> Result<Option<V>, Error> {
    let Some(ranks) = ranks else { return outcome.map(Some) };
    let (value, error) = outcome.map_or_else(|error| (None, Some(error)), |ok| (Some(ok), None));
    // What is on offer to the whole is what the weakest rank offers.
    let offer = |error: &Error| match error {
        Error::Unattainable { best_bits, .. } => *best_bits,
        _ => i32::MIN,
    };
    let gravest = |a: Option<Error>, b| a.into_iter().chain(b).min_by_key(offer);
    ranks.reduce(&error, gravest).map_or(Ok(value), Err)
}
