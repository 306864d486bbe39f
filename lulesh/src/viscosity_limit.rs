//! Predicts, before a run starts, whether its viscosity will pass LULESH's limit.
//!
//! The energy per mass of the blast grows with the cube of the mesh's edge, and the viscosity is
//! proportional to it. The blast is self-similar, so a small mesh with that energy has the same
//! viscosity in each of the first cycles, which include the peak.

use crate::cycle::Conditions;
use crate::error::VISCOSITY_LIMIT;
use crate::finding::Finding;
use crate::part::Part;
use crate::{Breakdown, Domain, Error, Guard, Sedov};

/// The shock stays inside this mesh for these cycles. The viscosity peaks in cycle 14.
const SMALL_BLAST: Sedov = Sedov { size: 8, max_cycles: 30, regions: 1, balance: 1, cost: 0 };
/// The largest edge of the whole mesh at which that peak is within the limit.
const MAX_EDGE: usize = 2759;

impl Sedov {
    /// Checks that a run on `rank_count` ranks can take its cycles within the limit on viscosity.
    ///
    /// # Errors
    /// If the whole mesh has an edge above 2759 elements and the run reaches the cycle in which
    /// it would break down, or if `rank_count` is no cube.
    pub fn check_viscosity_limit(&self, rank_count: usize) -> Result<(), Error> {
        let part = Part::new(self.size, 0, rank_count)?;
        let Some(cycle) = find_breakdown_cycle(Self::blast_energy(&part), self.max_cycles) else {
            return Ok(());
        };
        Err(Error::Refused(format!(
            "the whole mesh has an edge of {} elements, so its viscosity would pass LULESH's limit \
             of {VISCOSITY_LIMIT:e} and end the run in cycle {cycle}\n\
             help: use an edge of at most {MAX_EDGE}, or run at most {} cycles",
            part.whole_size(),
            cycle - 1
        )))
    }
}

fn find_breakdown_cycle(energy: f64, max_cycles: u64) -> Option<u64> {
    // The viscosity peaks at about a ninth of `energy`, so ordinary runs need no prediction.
    if energy <= VISCOSITY_LIMIT {
        return None;
    }
    let part = Part { size: SMALL_BLAST.size, across: 1, rank: 0 };
    let mut domain = Domain::with_energy(SMALL_BLAST, part, energy);
    (1..=max_cycles.min(SMALL_BLAST.max_cycles)).find(|_| {
        let mut finding = None;
        domain.cycle(Conditions { guard: Guard::Off, ranks: None }, &mut finding, |_, _| {});
        matches!(finding, Some(Finding::Broken { breakdown: Breakdown::RunawayViscosity, .. }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn predicted_cycle_is_that_of_a_larger_mesh() {
        let sedov = Sedov { size: 13, ..Sedov::default() };
        let part = Part::new(sedov.size, 0, 1).unwrap();
        for (edge, breaks_down) in [(MAX_EDGE, false), (MAX_EDGE + 1, true), (4000, true)] {
            let energy = Sedov::blast_energy(&Part { size: edge, ..part });
            let mut run = crate::Run::new(sedov, Guard::Off).unwrap();
            run.domain = Domain::with_energy(Sedov { max_cycles: 60, ..sedov }, part, energy);
            let cycle = match run.finish() {
                Err(Error::Broken { cycle, .. }) => Some(cycle),
                _ => None,
            };
            assert_eq!(cycle.is_some(), breaks_down, "edge {edge}");
            assert_eq!(find_breakdown_cycle(energy, u64::MAX), cycle, "edge {edge}");
            assert_eq!(cycle.and_then(|cycle| find_breakdown_cycle(energy, cycle - 1)), None);
        }
    }
}
