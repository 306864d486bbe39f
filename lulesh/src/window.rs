//! One window of a run, as the rollback loop sees it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::{ControlFlow, Range};

use bytemuck::cast_slice_mut;
use recovery::{Simulation, Verdict};

use crate::cycle::Conditions;
use crate::domain::State;
use crate::finding::Finding;
use crate::standing::Standing;
use crate::{Domain, Error, Field, Kernel, Run, Values};

/// A run between two kernels. The guard does not see what is done to it there.
#[derive(Debug)]
pub struct Pause<'a> {
    /// The cycle, from 1. A run also pauses before its first, as if at the end of cycle 0.
    pub cycle: u64,
    /// The kernel that has just ended.
    pub after: Kernel,
    /// The mesh and its fields.
    pub domain: &'a mut Domain,
    saved: Option<&'a mut State>,
}

impl Pause<'_> {
    /// The values of `field` in the state that a guarded run would go back to.
    pub fn saved_mut(&mut self, field: Field) -> Option<Values<'_>> {
        self.saved.as_mut()?.values_mut(field, self.domain.sedov.elements())
    }
}

pub(crate) struct Window<'a> {
    run: &'a mut Run,
    between: &'a mut dyn FnMut(Pause<'_>),
    /// How the last attempt ended on all ranks, and why if the scheme failed.
    standing: Standing,
    breakdown: Option<Error>,
}

impl<'a> Window<'a> {
    pub fn new(run: &'a mut Run, between: &'a mut dyn FnMut(Pause<'_>)) -> Self {
        Self { run, between, standing: Standing::default(), breakdown: None }
    }

    /// Takes the cycles of `window`, up to the end of the blast or of the first with a finding.
    fn execute(&mut self, window: &Range<u64>) -> Option<Finding> {
        let Run { domain, guard, ranks, backup, clocks, .. } = self.run;
        let conditions = Conditions { guard: *guard, ranks: ranks.as_deref() };
        let mut pause = |cycle, after, domain: &mut Domain| {
            let saved = backup.as_mut().map(|backup| &mut backup.state);
            (self.between)(Pause { cycle, after, domain, saved });
        };
        if window.start == 0 {
            pause(0, Kernel::Material, domain);
        }
        clocks.clear();
        let mut found = None;
        for cycle in window.start + 1..=window.end {
            self.standing =
                domain.cycle(conditions, &mut found, |after, domain| pause(cycle, after, domain));
            clocks.push(domain.clock());
            if self.standing.has_found() || self.standing.has_stopped() {
                break;
            }
        }
        let damage = guard.checks_values().then(|| domain.state.damage()).flatten();
        // The digests also tell whether a replay has given the same bits.
        if damage.is_some() || backup.is_some() && !guard.checks_values() {
            domain.state.renew_digests();
        }
        Finding::gravest(found, damage)
    }

    /// Takes the window a second time, if the guard asks for that, and compares the results.
    fn execute_again(&mut self, window: &Range<u64>) -> Option<Finding> {
        let Run { domain, backup: Some(backup), twin: Some(twin), .. } = self.run else {
            return None;
        };
        std::mem::swap(&mut domain.state, twin);
        domain.state.copy_from(&backup.state);
        let found = self.execute(window);
        Finding::gravest(found, self.run.domain.state.difference(self.run.twin.as_ref()?))
    }

    /// That of the lowest rank that has one. One of a replica that was outvoted does not count.
    fn breakdown(&self, found: Option<&Finding>, cycle: u64) -> Option<Error> {
        if !self.standing.has_found() {
            return None;
        }
        let own = match found {
            Some(&Finding::Broken { element, breakdown, value }) => {
                Some((self.run.domain.part.in_whole(element), breakdown, value))
            }
            _ => None,
        };
        let first = self.run.ranks.as_ref().map_or(own, |ranks| ranks.reduce(&own, Option::or));
        first.map(|(element, breakdown, value)| Error::Broken { cycle, element, breakdown, value })
    }
}

impl Simulation for Window<'_> {
    type Error = Error;

    fn window_end(&self, start: u64) -> u64 {
        start + Run::WINDOW
    }

    fn attempt(&mut self, window: Range<u64>) -> Result<Verdict, Error> {
        let mut found = self.execute(&window);
        if !self.standing.has_found() {
            found = Finding::gravest(found, self.execute_again(&window));
        }
        let taken = window.start..window.start + self.run.clocks.len() as u64;
        self.breakdown = self.breakdown(found.as_ref(), taken.end);
        let Run { domain, backup: Some(backup), .. } = self.run else { return Ok(Verdict::Clean) };
        let verdict =
            found.map_or(Verdict::Clean, |found| found.verdict(taken.clone(), &domain.sedov));
        Ok(domain.mesh.check(&backup.mesh_seals, &taken).or(verdict))
    }

    fn fingerprint(&self) -> u64 {
        let State { nodes, material, clock, .. } = &self.run.domain.state;
        let digests = (&nodes.digests, &material.digests, clock.bits());
        BuildHasherDefault::<DefaultHasher>::default().hash_one(digests)
    }

    fn adopt(&mut self, overwrite: &mut dyn FnMut(&mut [u8])) -> Result<(), Error> {
        let Run { domain, backup, clocks, .. } = self.run;
        // Seals that have seen the mesh change are older than the fault, and stay.
        let mut backup = backup.as_mut().filter(|backup| backup.mesh_seals == domain.mesh.seals());
        let arrays = domain.state.arrays().into_iter().chain(domain.mesh.arrays());
        arrays.for_each(|words| overwrite(cast_slice_mut(words)));
        overwrite(cast_slice_mut(clocks));
        domain.state.renew_digests();
        domain.clear_vacuum();
        backup.iter_mut().for_each(|backup| backup.mesh_seals = domain.mesh.seals());
        Ok(())
    }

    fn commit(&mut self, window: Range<u64>) -> Result<ControlFlow<()>, Error> {
        if let Some(breakdown) = self.breakdown.take() {
            return Err(breakdown);
        }
        let Run { domain, backup, clocks, is_finished, .. } = self.run;
        let reached = window.start + clocks.len() as u64;
        *is_finished = self.standing.has_stopped() || reached >= domain.sedov.max_cycles;
        if let Some(backup) = backup.as_mut().filter(|_| !*is_finished) {
            backup.save(domain);
        }
        Ok(ControlFlow::Break(()))
    }

    fn roll_back(&mut self) -> Result<bool, Error> {
        let Run { domain, backup, .. } = self.run;
        Ok(backup.as_mut().is_some_and(|backup| backup.restore(domain)))
    }
}
