//! A run, window by window on the shared rollback loop.

#[cfg(test)]
mod tests;

use std::hint::black_box;
use std::sync::Arc;

use bytemuck::{NoUninit, bytes_of};
use fearless_simd::Level;
use recovery::{Detection, Ranks, Recovery, Report, Seal, Verdict};

use crate::backup::Backup;
use crate::domain::State;
use crate::mesh::ARRAYS;
use crate::part::Part;
use crate::window::Window;
use crate::{Clock, Domain, Error, Guard, Pause, Sedov};

/// The Sedov blast under a guard. It runs on the threads of the current rayon pool.
#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) domain: Domain,
    pub(crate) guard: Guard,
    pub(crate) ranks: Option<Arc<dyn Ranks>>,
    pub(crate) backup: Option<Backup>,
    /// What the first of two executions of a window left.
    pub(crate) twin: Option<State>,
    /// The clock after each cycle of the last window.
    pub(crate) clocks: Vec<Clock>,
    pub(crate) is_finished: bool,
    is_abandoned: bool,
    pub(crate) report: Report,
}

impl Run {
    /// The cycles from one saved state to the next.
    pub(crate) const WINDOW: u64 = 50;

    /// Sets up the mesh and the blast.
    ///
    /// # Errors
    /// If a parameter is out of range, or the run does not fit in memory.
    pub fn new(sedov: Sedov, guard: Guard) -> Result<Self, Error> {
        Self::over(sedov, guard, None, false)
    }

    /// Sets up this process's part of a blast over a cube of `ranks`, if there are any. All their
    /// processes must make the same calls, and all get the same reports and errors.
    ///
    /// If any rank `has_replicas`, they compare their states and all roll back, under any guard.
    ///
    /// # Errors
    /// As for [`new`](Self::new), and if the number of ranks is no cube.
    pub fn over(
        sedov: Sedov,
        guard: Guard,
        ranks: Option<Arc<dyn Ranks>>,
        has_replicas: bool,
    ) -> Result<Self, Error> {
        let (rank, count) = ranks.as_ref().map_or((0, 1), |ranks| (ranks.rank(), ranks.size()));
        let part = Part::new(sedov.size, rank, count)?;
        let mut refusal = sedov.check(guard).err().map(|error| error.to_string());
        // Hosts differ in their memory.
        if let Some(ranks) = &ranks {
            refusal = ranks.reduce(&refusal, Option::or);
        }
        if let Some(refusal) = refusal {
            return Err(Error::Refused(refusal));
        }
        sedov.check_viscosity_limit(count)?;
        let (mut domain, mut report) = (Domain::new(sedov, part), Report::default());
        let mut mesh_seals = (guard != Guard::Off || has_replicas).then(|| domain.mesh.seals());
        if let Some(mesh_seals) = mesh_seals.as_mut().filter(|_| guard == Guard::Duplicate) {
            report.detections = confirm_setup(&mut domain, mesh_seals);
            if let Some(ranks) = &ranks {
                report.detections.iter_mut().for_each(|found| found.rank = Some(rank));
                report.detections = ranks.reduce(&report.detections, |a, b| [a, b].concat());
            }
        }
        Ok(Self {
            backup: mesh_seals.map(|seals| Backup::new(&mut domain, seals)),
            twin: (guard == Guard::Duplicate).then(|| domain.state.clone()),
            clocks: Vec::with_capacity(Self::WINDOW as usize),
            is_finished: sedov.max_cycles == 0,
            is_abandoned: report.unrepaired().is_some(),
            domain,
            guard,
            ranks,
            report,
        })
    }

    /// The mesh and its fields, at the end of the last window that passed.
    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    /// Returns what `read` computes from the domain, or `None` after a fault since the last window: if
    /// two calls of `read` differ, or the state no longer matches its checksums.
    pub fn read_checked<T: NoUninit>(&self, read: impl Fn(&Domain) -> T) -> Option<T> {
        let [first, second] = [(); 2].map(|()| read(black_box(&self.domain)));
        (bytes_of(&first) == bytes_of(&second) && self.is_state_intact()).then_some(first)
    }

    /// Whether the state matches the checksums of the last window. An unprotected run has none.
    pub(crate) fn is_state_intact(&self) -> bool {
        self.backup.is_none() || self.domain.state.damage().is_none()
    }

    /// How it is protected.
    pub fn guard(&self) -> Guard {
        self.guard
    }

    /// Uses these instructions in place of the widest. They change the speed, never the result.
    pub fn use_instructions(&mut self, level: Level) {
        self.domain.level = level;
    }

    /// What has been found so far. With a fault that was [not repaired](Report::unrepaired), the
    /// result cannot be trusted.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Whether it has reached its last cycle, or the end of the blast.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Whether it is finished, or has stopped at a fault.
    pub fn is_over(&self) -> bool {
        self.is_abandoned || self.is_finished
    }

    /// Runs to the end, and repairs what is found.
    ///
    /// # Errors
    /// If the scheme breaks down.
    pub fn finish(&mut self) -> Result<&Report, Error> {
        let recovery = Recovery { ranks: self.ranks.clone(), ..Recovery::default() };
        while !self.is_over() {
            self.advance(&recovery, |_| {})?;
        }
        Ok(&self.report)
    }

    /// Takes one window, with any replays, and calls `between` after each kernel. Returns the clock
    /// after each cycle, or none if the window did not pass.
    ///
    /// # Errors
    /// If the scheme breaks down.
    ///
    /// # Panics
    /// If only one of the run and `recovery` has ranks.
    pub fn advance(
        &mut self,
        recovery: &Recovery,
        mut between: impl FnMut(Pause<'_>),
    ) -> Result<&[Clock], Error> {
        assert_eq!(
            recovery.ranks.is_some(),
            self.ranks.is_some(),
            "give `recovery` the run's ranks"
        );
        if self.is_over() {
            return Ok(&[]);
        }
        let start = self.report.steps;
        let window = start..self.domain.sedov.max_cycles.min(start + Self::WINDOW);
        let report = recovery.run(&mut Window::new(self, &mut between), window)?;
        if report.windows == 0 {
            self.is_abandoned = true;
            self.clocks.clear();
        }
        self.report.append(Report { steps: start + self.clocks.len() as u64, ..report });
        Ok(&self.clocks)
    }
}

/// Sets up again, until two in a row agree. Returns how those before have differed.
/// It compares the `mesh_seals` that the run keeps, so no later change to the mesh is sealed in.
fn confirm_setup(domain: &mut Domain, mesh_seals: &mut [Seal; ARRAYS]) -> Vec<Detection> {
    let mut detections = Vec::new();
    for _ in 0..3 {
        let mut other = Domain::new(domain.sedov, domain.part);
        let unlike = domain.state.difference(&other.state);
        let verdict = unlike.map_or(Verdict::Clean, |found| found.verdict(0..0, &domain.sedov));
        let Verdict::Corrupt(found) = verdict.or(other.mesh.check(mesh_seals, &(0..0))) else {
            return detections
                .into_iter()
                .map(|found| Detection { repaired: true, ..found })
                .collect();
        };
        detections.push(found);
        *domain = other;
        *mesh_seals = domain.mesh.seals();
    }
    detections
}
