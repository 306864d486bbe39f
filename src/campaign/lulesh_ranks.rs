//! Faults in one process of the mini-app, whose ranks and replicas all run in this one.

use inject::{Description, Experiment, Fault, Outcome, Stream, Trial};
use lulesh::{Domain, Guard, Kernel, Lifetime, Pause, Run, Sedov, Values};
use rand::prelude::*;
use recovery::Recovery;
use redundancy::{Communicator, Layout, Simulator};

use super::Error;
use super::description::encode_lulesh_run;
use super::lulesh::results;
use crate::identity::join_with_commas;

/// Where a bit flips.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Victim {
    /// In any array that a kernel reads, ghosts and mesh included, while it is live.
    Memory,
    /// In any message, before it is digested or sent.
    Message,
}

/// The experiment of flipping one bit in one process of a job, under a new schedule each time.
///
/// A result is right only if every replica of every rank ends with the clean run's values.
///
/// # Errors
/// If the blast cannot be set up on `layout`, has no cycle, or raises an alarm without a fault.
pub fn on_lulesh_ranks(
    sedov: Sedov,
    guard: Guard,
    layout: Layout,
    victim: Victim,
) -> Result<impl Experiment, Error> {
    let job = Job { sedov, guard, layout };
    let clean = Communicator::on_threads(&job.layout, |world| job.run(&world, |_| {}));
    let clean = clean.into_iter().collect::<Result<Vec<_>, _>>()?;
    if clean.iter().any(|end| end.has_alarm() || end.run.report().steps == 0) {
        return Err(inject::Error::Unsound("the clean run is empty, or has an alarm".into()).into());
    }
    Ok(Blasts { job, victim, clean })
}

struct Job {
    sedov: Sedov,
    guard: Guard,
    layout: Layout,
}

/// How a process ended.
struct End {
    run: Run,
    messages: u64,
    /// For each mismatch after the last verdict, whether a majority settled it.
    late: Vec<bool>,
}

impl End {
    fn has_alarm(&self) -> bool {
        !self.run.report().detections.is_empty() || !self.late.is_empty()
    }

    fn is_trusted(&self) -> bool {
        self.run.report().unrepaired().is_none() && self.late.iter().all(|&is_settled| is_settled)
    }
}

impl Job {
    fn run(
        &self,
        world: &Communicator,
        mut between: impl FnMut(Pause<'_>) + Send,
    ) -> Result<End, lulesh::Error> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
        pool.map_err(std::io::Error::other)?.install(|| {
            let has_replicas = self.layout.processes() > self.layout.ranks();
            let mut run = Run::over(self.sedov, self.guard, Some(world.ranks()), has_replicas)?;
            let recovery = Recovery { ranks: Some(world.ranks()), ..Recovery::default() };
            while !run.is_over() {
                run.advance(&recovery, &mut between)?;
            }
            let late = world.take_mismatches().into_iter().map(|found| found.outvoted.is_some());
            Ok(End { run, messages: world.counts().messages, late: late.collect() })
        })
    }
}

struct Blasts {
    job: Job,
    victim: Victim,
    /// Each process without a fault.
    clean: Vec<End>,
}

/// A flip in memory, which strikes once.
#[derive(Clone, Copy)]
struct Flip {
    field: lulesh::Field,
    index: usize,
    bit: u32,
    when: (u64, Kernel),
}

impl Flip {
    fn draw(run: &Run, stream: &mut Stream) -> Self {
        let field = run.domain().fields().choose(stream).expect("a field");
        let kernel = match field.lifetime() {
            Lifetime::Scratch => field.last_live_after(),
            _ => Kernel::ALL[stream.random_range(0..Kernel::ALL.len())],
        };
        Self {
            field,
            index: stream.random_range(0..run.domain().count(field)),
            bit: stream.random_range(0..field.bits()),
            when: (stream.random_range(1..=run.report().steps), kernel),
        }
    }

    fn strike(self, domain: &mut Domain) {
        let Self { field, index, bit, .. } = self;
        match domain.values_mut(field) {
            Values::Reals(mut all) => all[index] = f64::from_bits(all[index].to_bits() ^ 1 << bit),
            Values::Words(words) => words[index] ^= 1 << bit,
        }
    }
}

impl Blasts {
    fn judge(&self, ends: &[End], fault: Fault) -> Trial {
        let is_right = ends.iter().zip(&self.clean).all(|(own, clean)| {
            let [own, clean] = [own, clean].map(|end| end.run.domain());
            own.clock() == clean.clock() && results(own).eq(results(clean))
        });
        match (ends.iter().any(End::has_alarm), is_right) {
            (false, true) => Trial::new(Outcome::Masked, vec![fault]),
            (false, false) => Trial::new(Outcome::Silent, vec![fault]),
            (true, _) => Trial {
                repaired: Some(is_right && ends.iter().all(End::is_trusted)),
                note: Some(format!("rollbacks: {}", ends[0].run.report().rollbacks)),
                ..Trial::new(Outcome::Detected, vec![fault])
            },
        }
    }
}

impl Experiment for Blasts {
    fn description(&self) -> Description {
        let Job { sedov, guard, layout } = &self.job;
        let Sedov { size, max_cycles, .. } = sedov;
        let rank_count = layout.ranks();
        let replica_count = (0..rank_count).map(|rank| layout.replicas(rank)).fold(1, usize::max);
        let replicated_ranks = (0..rank_count).filter(|&rank| layout.replicas(rank) > 1);
        let victim = match self.victim {
            Victim::Memory => "memory",
            Victim::Message => "message",
        };
        let settings = [
            ("problem", format!("{size}³ elements per rank, at most {max_cycles} cycles")),
            ("guard", guard.to_string()),
            ("layout", format!("{rank_count} ranks on {} processes", layout.processes())),
            ("victim", victim.into()),
        ];
        let identity = encode_lulesh_run(sedov, *guard)
            .with("kind", "lulesh_ranks")
            .with("rank_count", rank_count)
            .with("replica_count", replica_count)
            .with("replicated_ranks", join_with_commas(replicated_ranks))
            .with("victim", victim);
        Description {
            subject: "lulesh over ranks".into(),
            settings: settings.map(|(name, value)| (name.into(), value)).into(),
            identity,
            ..Description::default()
        }
    }

    fn trial(&self, stream: &mut Stream) -> Result<Trial, inject::Error> {
        let process = stream.random_range(0..self.clean.len());
        let (role, clean) = (self.job.layout.role(process), &self.clean[process]);
        let flip = Flip::draw(&clean.run, stream);
        let (message, bit) = (stream.random_range(0..clean.messages), stream.random());
        let simulator =
            Simulator { seed: stream.random(), ..Simulator::new(self.job.layout.clone()) };
        let outcome = simulator.run(|world| {
            let victim = (role == (world.rank(), world.replica())).then_some(self.victim);
            if victim == Some(Victim::Message) {
                world.flip(message, bit);
            }
            let mut flip = (victim == Some(Victim::Memory)).then_some(flip);
            self.job.run(&world, |pause| {
                if let Some(flip) = flip.take_if(|flip| flip.when == (pause.cycle, pause.after)) {
                    flip.strike(pause.domain);
                }
            })
        });
        let (name, at, bit, step) = match self.victim {
            Victim::Memory => (flip.field.name, flip.index, Some(flip.bit), Some(flip.when.0)),
            Victim::Message => ("messages", message as usize, None, None),
        };
        let region = Some(format!("process {process}'s {name}"));
        let fault = Fault { region, at: vec![at], bit, step, ..Fault::default() };
        let ends = outcome.results.into_iter().flatten().collect::<Result<Vec<_>, _>>();
        let (outcome, note) = match (outcome.abort, ends) {
            (None, Ok(ends)) => return Ok(self.judge(&ends, fault)),
            (None, Err(breakdown)) => (Outcome::Crashed, breakdown.to_string()),
            (Some((3, message)), _) => (Outcome::Detected, message),
            (Some((_, message)), _) => (Outcome::Crashed, message),
        };
        let repaired = (outcome == Outcome::Detected).then_some(false);
        Ok(Trial { repaired, note: Some(note), ..Trial::new(outcome, vec![fault]) })
    }
}
