//! The run without a fault, with copies along the way.

use super::{Injector, Progress, Setup, Simulation, Status};
use crate::Error;

pub(super) struct CleanRun<S> {
    /// By step, from 0, and equally many windows apart.
    copies: Vec<(u64, S)>,
    pub steps: u64,
    pub finished: S,
}

impl<S: Simulation> CleanRun<S> {
    /// Keeps as many copies as fit in `memory` bytes, and the first in any case.
    pub fn new(mut run: S, memory: u64) -> Result<Self, Error> {
        let bytes: usize = run.regions().iter().map(|region| region.cloned_bytes).sum();
        let room = (memory / bytes.max(1) as u64).clamp(1, Setup::MAX_COPIES as u64) as usize;
        let mut copies = vec![(0, run.clone())];
        let (mut windows, mut stride) = (0_u64, 1);
        loop {
            let Progress { step, status, .. } = advance(&mut run)?;
            if status == Status::Finished {
                let clean = Self { copies, steps: step, finished: run };
                return clean.require_repeatable().map(|()| clean);
            }
            windows += 1;
            // The length is not known in advance, so a full list loses every other copy.
            if windows.is_multiple_of(stride) && copies.len() == room {
                copies = copies.into_iter().step_by(2).collect();
                stride *= 2;
            }
            if windows.is_multiple_of(stride) && copies.len() < room {
                copies.push((step, run.clone()));
            }
        }
    }

    pub fn copies(&self) -> usize {
        self.copies.len()
    }

    /// The last copy that is short of `step`, or else the first.
    pub fn before(&self, step: u64) -> &(u64, S) {
        &self.copies[self.copies.partition_point(|(own, _)| *own < step).saturating_sub(1)]
    }

    pub fn at(&self, step: u64) -> Option<&S> {
        let index = self.copies.binary_search_by_key(&step, |(own, _)| *own).ok()?;
        Some(&self.copies[index].1)
    }

    /// Otherwise every trial would look corrupt, with or without its fault.
    fn require_repeatable(&self) -> Result<(), Error> {
        let mut again = self.copies[self.copies.len() / 2].1.clone();
        while advance(&mut again)?.status != Status::Finished {}
        match again.error(&self.finished) {
            _ if self.steps == 0 => {
                Err(Error::Refused("the run has no steps; give it 1 or more".into()))
            }
            0.0 => Ok(()),
            f64::MAX => Err(unsound("ends in values that are not finite; make the scheme stable")),
            error => Err(unsound(format!(
                "differs by {error:.1e} when it is run again from a copy; keep all that it changes in its state"
            ))),
        }
    }
}

fn advance(run: &mut impl Simulation) -> Result<Progress, Error> {
    match run
        .advance(&mut Injector::default())
        .map_err(|cause| unsound(format!("fails: {cause}")))?
    {
        Progress { alarm: false, status: Status::Abandoned, step }
        | Progress { alarm: true, step, .. } => {
            Err(unsound(format!("raises an alarm at step {step}, so no trial would mean anything")))
        }
        progress => Ok(progress),
    }
}

fn unsound(fault: impl std::fmt::Display) -> Error {
    Error::Unsound(fault.to_string())
}
