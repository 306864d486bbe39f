//! Experiments within this process: faults in the arrays of a [`Simulation`], between its steps.

mod clean;
mod injector;
mod model;
mod simulation;
mod word;

use std::panic::{AssertUnwindSafe, catch_unwind};

use itertools::Itertools;

use self::clean::CleanRun;
pub use self::injector::{Due, Injector};
pub use self::model::{Model, Target};
pub use self::simulation::{Progress, Region, Simulation, Status};
pub use self::word::{Word, distance};
use crate::campaign::alone;
use crate::{Description, Error, Experiment, Outcome, Stream, Trial};

/// A trial that takes this many times the clean run's steps has hung.
const PATIENCE: u64 = 4;

/// The faults of each trial, and how trials are judged.
#[derive(Clone, Debug)]
pub struct Setup {
    /// What each fault does.
    pub model: Model,
    /// Where it can strike. Every value there is as likely as any other, and so is every step.
    pub targets: Vec<Target>,
    /// The number of faults in a trial.
    pub faults: usize,
    /// If set, they all strike within this many consecutive steps.
    pub within: Option<u64>,
    /// The largest final error that counts as masked, if not the simulation's own.
    pub tolerance: Option<f64>,
    /// The bytes for copies of the clean run. A trial starts from the last copy before its first
    /// fault, and stops at a later one if its outcome is settled. With 0, every trial is a whole run.
    pub memory: u64,
}

impl Default for Setup {
    /// One flipped bit in the state, and 1 GiB of copies.
    fn default() -> Self {
        Self {
            model: Model::BitFlip,
            targets: vec![Target::State],
            faults: 1,
            within: None,
            tolerance: None,
            memory: 1 << 30,
        }
    }
}

impl Setup {
    /// The most faults in a trial.
    pub const MAX_FAULTS: usize = 1000;
    /// The most copies of the clean run. More would save no time worth having.
    pub const MAX_COPIES: usize = 256;

    fn check(&self, regions: &[Region]) -> Result<(), Error> {
        let held = regions.iter().filter(|region| region.words > 0).map(|region| region.target);
        let held = held.sorted().dedup().collect_vec();
        let fault = match (self, self.targets.iter().find(|target| !held.contains(target))) {
            (_, Some(target)) => format!(
                "the target `{target}` is not in this run; choose from {}",
                held.iter().join(", ")
            ),
            (Self { targets, .. }, _) if targets.is_empty() => {
                "there is no target; name one".into()
            }
            (Self { faults, .. }, _) if !(1..=Self::MAX_FAULTS).contains(faults) => {
                format!("{faults} faults in a trial; ask for 1 to {}", Self::MAX_FAULTS)
            }
            (Self { within: Some(0), .. }, _) => {
                "no fault strikes within 0 steps; give 1 or more".into()
            }
            (Self { tolerance: Some(size), .. }, _) if !(0.0..f64::MAX).contains(size) => {
                format!("the tolerance is {size}; give a finite number, 0 or more")
            }
            _ => return Ok(()),
        };
        Err(Error::Refused(fault))
    }
}

/// The experiment of putting faults into a simulation.
pub struct InProcess<S> {
    setup: Setup,
    regions: Vec<Region>,
    description: Description,
    clean: CleanRun<S>,
}

impl<S: Simulation> InProcess<S> {
    /// Runs `simulation`, which has taken no step yet, without a fault.
    ///
    /// # Errors
    /// If it lacks a target, or without a fault it fails, raises an alarm or does not repeat itself.
    pub fn new(simulation: S, setup: Setup) -> Result<Self, Error> {
        let (regions, mut description) = (simulation.regions(), simulation.description());
        setup.check(&regions)?;
        let clean = alone(|| CleanRun::new(simulation.clone(), setup.memory))?;
        let within =
            setup.within.map(|steps| format!(", within {steps} steps")).unwrap_or_default();
        let shortcut = match clean.copies() {
            1 => "none".into(),
            copies => format!("{copies} copies of the clean run"),
        };
        let settings = [
            ("model", setup.model.to_string()),
            ("target", setup.targets.iter().sorted().dedup().join(", ")),
            ("faults", format!("{} per trial{within}", setup.faults)),
            ("shortcut", shortcut),
        ];
        // The shortcut is left out, since it changes no outcome.
        description.identity = description
            .get_identity()
            .with("model", setup.model)
            .with("targets", setup.targets.iter().map(Target::to_string).sorted().dedup().join(","))
            .with("fault_count", setup.faults)
            .with_optional("within", setup.within);
        description.settings.extend(settings.map(|(name, value)| (name.into(), value)));
        description.tolerance = setup.tolerance.unwrap_or(description.tolerance);
        Ok(Self { setup, regions, description, clean })
    }

    /// Runs until the outcome is known, and notes the step of the first `alarm`.
    fn follow(&self, injector: &mut Injector, alarm: &mut Option<u64>) -> Result<Ending, String> {
        let (start, run) = self.clean.before(injector.first_step().unwrap_or(0));
        let (mut reached, mut run) = (*start, run.clone());
        loop {
            let progress = run.advance(injector)?;
            if progress.alarm || progress.status == Status::Abandoned {
                alarm.get_or_insert(progress.step);
            }
            match progress.status {
                Status::Finished => {
                    return Ok(Ending::Finished(run.error(&self.clean.finished).min(f64::MAX)));
                }
                Status::Abandoned => return Ok(Ending::Abandoned),
                Status::Running
                    if progress.step <= reached || progress.step / PATIENCE > self.clean.steps =>
                {
                    return Ok(Ending::Hung);
                }
                Status::Running => reached = progress.step,
            }
            let clean = self.clean.at(reached).filter(|_| injector.is_spent());
            let bound = clean.and_then(|clean| run.final_error_bound(clean));
            if let Some(bound) = bound.filter(|&bound| bound <= self.description.tolerance) {
                return Ok(Ending::Settled(bound));
            }
        }
    }
}

enum Ending {
    /// With the final error, or a bound on it.
    Finished(f64),
    Settled(f64),
    Abandoned,
    Hung,
}

impl<S: Simulation> Experiment for InProcess<S> {
    fn description(&self) -> Description {
        self.description.clone()
    }

    fn trial(&self, stream: &mut Stream) -> Result<Trial, Error> {
        let mut injector = Injector::draw(&self.setup, &self.regions, self.clean.steps, stream);
        let mut alarm = None;
        let ending = catch_unwind(AssertUnwindSafe(|| self.follow(&mut injector, &mut alarm)));
        let ending = ending.unwrap_or_else(|panic| Err(message(&*panic)));
        let error = match ending {
            Ok(Ending::Finished(error) | Ending::Settled(error)) => Some(error),
            _ => None,
        };
        let is_tolerable = error.is_some_and(|error| error <= self.description.tolerance);
        let outcome = match ending {
            Err(_) => Outcome::Crashed,
            Ok(Ending::Hung) => Outcome::Hung,
            _ if alarm.is_some() => Outcome::Detected,
            _ if injector.landed.is_empty() => Outcome::NotLanded,
            _ if is_tolerable => Outcome::Masked,
            _ => Outcome::Silent,
        };
        let faults = injector.landed.into_iter().sorted_by_key(|fault| fault.step).collect_vec();
        Ok(Trial {
            repaired: (outcome == Outcome::Detected).then_some(is_tolerable),
            error,
            error_is_bound: matches!(ending, Ok(Ending::Settled(bound)) if bound > 0.0),
            latency: alarm.and_then(|alarm| alarm.checked_sub(faults.first()?.step?)),
            note: match ending {
                Ok(Ending::Abandoned) => Some("the run stopped at the fault".into()),
                ending => ending.err(),
            },
            ..Trial::new(outcome, faults)
        })
    }
}

fn message(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    format!("panicked: {}", text.unwrap_or("no message"))
}
