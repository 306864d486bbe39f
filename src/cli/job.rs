//! The processes that a launcher has started for one command, and how they speak and fail as one.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use recovery::Ranks;
use redundancy::Communicator;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::Failure;
use crate::summary::{Summary, print_diagnostic};

/// How long a process that fails outside a job leaves to the first one, to say why. A launcher kills
/// all processes as soon as one has failed.
const GRACE: Duration = Duration::from_secs(3);

/// The ranks and replicas of a command. There may be just this process.
///
/// All processes must make the same calls. One may leave by `?` if the next call of the others is
/// [`agree`](Self::agree): they meet there, and then leave too.
pub struct Job {
    world: Communicator,
    ranks: Arc<dyn Ranks>,
    /// The processes on this host, this one included.
    neighbours: usize,
    /// The failure that all have agreed on.
    failure: OnceLock<Failure>,
}

/// Joins the job, does this process's part of `work`, and ends with the exit code of all.
pub fn together(
    mut summary: Summary,
    work: impl FnOnce(&Job, &mut Summary) -> Result<(), Failure>,
) -> ExitCode {
    let job = match Communicator::from_env() {
        Ok(world) => Job::new(world),
        Err(refusal) => return refuse(summary, Failure::bad_input(refusal)),
    };
    if job.ranks.rank() > 0 || job.ranks.replica() > 0 && !job.world.is_supervised() {
        summary.mute();
    }
    let outcome = job.agree(work(&job, &mut summary)).and_then(|()| job.require_no_mismatch());
    job.describe(&mut summary);
    if let Err(failure) = &outcome {
        job.tell(format_args!("error: {}", failure.message));
    }
    let code = summary.finish(&outcome);
    match job.world.finish() {
        Err(mismatch) if outcome.is_ok() => {
            Summary::new(false).conclude(Err(Failure::corrupt(mismatch)))
        }
        _ => code,
    }
}

/// Refuses to be one of several copies of a `command` that has no ranks.
pub fn require_alone(command: &str) -> Result<(), Failure> {
    redundancy::is_alone().then_some(()).ok_or_else(|| {
        Failure::bad_input(format!(
            "`{command}` runs as one process, and a launcher has started several\n\
             help: start it without the launcher; `run`, `plan` and `lulesh` have ranks"
        ))
    })
}

/// Ends a process with a `failure` that all its launcher's processes meet, and the first tells.
pub fn refuse(summary: Summary, failure: Failure) -> ExitCode {
    match redundancy::is_first_process() {
        true => summary.conclude(Err(failure)),
        false => leave_quietly(failure.code),
    }
}

/// Ends a process other than the first, which has something to say.
pub fn leave_quietly(code: u8) -> ExitCode {
    if code != 0 {
        std::thread::sleep(GRACE);
    }
    code.into()
}

impl Job {
    fn new(world: Communicator) -> Self {
        let ranks = world.ranks();
        let mut hosts = BTreeMap::<String, usize>::new();
        for replica in 0..world.layout().replicas(ranks.rank()) {
            *hosts.entry(ranks.host(replica)).or_default() += 1;
        }
        let hosts = ranks.reduce(&hosts, |mut all, more| {
            more.into_iter().for_each(|(host, count)| *all.entry(host).or_default() += count);
            all
        });
        let neighbours = hosts.get(&ranks.host(ranks.replica())).copied().unwrap_or(1);
        Self { world, ranks, neighbours, failure: OnceLock::new() }
    }

    pub fn ranks(&self) -> &Arc<dyn Ranks> {
        &self.ranks
    }

    /// The ranks, unless this process is all that there is.
    pub fn several(&self) -> Option<Arc<dyn Ranks>> {
        (self.world.layout().processes() > 1).then(|| self.ranks.clone())
    }

    /// The most replicas that a rank has.
    pub fn replicas(&self) -> usize {
        let layout = self.world.layout();
        (0..layout.ranks()).map(|rank| layout.replicas(rank)).fold(1, usize::max)
    }

    /// The processes that share this host's cores and memory, this one included.
    pub fn neighbours(&self) -> usize {
        self.neighbours
    }

    /// Says what is wrong, unless `rank` has such a `replica`.
    pub fn check_process(&self, rank: usize, replica: usize) -> Result<(), String> {
        let layout = self.world.layout();
        if rank >= layout.ranks() {
            return Err(format!("there is no rank {rank}; the last is {}", layout.ranks() - 1));
        }
        match layout.replicas(rank) - 1 {
            last if replica > last => {
                Err(format!("rank {rank} has no replica {replica}; its last is {last}"))
            }
            _ => Ok(()),
        }
    }

    /// This process's `outcome` if that of every process is good. Otherwise all get the failure of
    /// the lowest rank that has one.
    pub fn agree<V>(&self, outcome: Result<V, Failure>) -> Result<V, Failure> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let failure = outcome.as_ref().err();
        let mut has_failed = vec![u8::from(failure.is_some())];
        self.ranks.vote(&mut has_failed);
        let shared = self.ranks.once(|| failure.filter(|_| has_failed == [1]).cloned());
        if let (Some(failure), None) = (failure, &shared) {
            // The siblings have gone on, and no message of this replica alone would be believed.
            self.world.abort(failure.code.into(), &failure.message);
        }
        match self.ranks.reduce(&shared, Option::or) {
            Some(failure) => Err(self.failure.get_or_init(|| failure).clone()),
            None => outcome,
        }
    }

    /// Has one process of all `choose`, and gives the value to all: a seed, or a time to print.
    pub fn first<V>(&self, mut choose: impl FnMut() -> V) -> V
    where
        V: Serialize + DeserializeOwned + Default,
    {
        let own = (self.ranks.rank() == 0).then(|| self.ranks.once(&mut choose));
        self.ranks.reduce(&own, Option::or).unwrap_or_default()
    }

    /// Has one process of all do `work`, such as writing a file. If it dies, another replica of rank 0
    /// does it again. A failure is that of all.
    pub fn once(&self, mut work: impl FnMut() -> Result<(), Failure>) -> Result<(), Failure> {
        let failure = (self.ranks.rank() == 0).then(|| self.ranks.once(|| work().err()));
        self.agree(failure.flatten().map_or(Ok(()), Err))
    }

    /// Writes one line to standard error for the whole job.
    pub fn tell(&self, line: impl Display) {
        if self.ranks.rank() == 0 {
            self.ranks.once(|| print_diagnostic(&line));
        }
    }

    /// Fails if replicas have differed since the last window, and no majority has settled it.
    pub fn require_no_mismatch(&self) -> Result<(), Failure> {
        let open = self.ranks.take_mismatches(&(0..0)).into_iter().find(|found| !found.repaired);
        let mismatch =
            open.map(|found| redundancy::Error::Mismatch { rank: found.rank.unwrap_or(0) });
        self.agree(mismatch.map(Failure::corrupt).map_or(Ok(()), Err))
    }

    fn describe(&self, summary: &mut Summary) {
        summary.set("ranks", self.ranks.size());
        summary.set("replicas", self.replicas());
        if self.several().is_some() {
            summary.set("counts", serde_json::json!(self.ranks.once(|| self.world.counts())));
        }
    }
}
