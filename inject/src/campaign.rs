//! Many trials of one experiment, on all cores.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Mutex, mpsc};
use std::thread;

use rand::SeedableRng;

use crate::record::Record;
use crate::{Error, Experiment, Results, Stream, Trial};

/// Which trials to run, and where to keep them.
#[derive(Clone, Debug)]
pub struct Campaign {
    /// The number of trials, in all shards together.
    pub trials: u64,
    /// With a trial's number, it decides all that is random in that trial.
    pub seed: u64,
    /// The part to run here.
    pub shard: Shard,
    /// A file to which each trial is added as it ends. Those that it holds are not run again.
    pub record: Option<PathBuf>,
}

impl Campaign {
    /// The most trials. All are kept in memory, at about 400 bytes each.
    pub const MAX_TRIALS: u64 = 10_000_000;

    /// All of `trials` trials, with no record.
    pub fn new(trials: u64, seed: u64) -> Self {
        Self { trials, seed, shard: Shard::default(), record: None }
    }

    /// The numbers of the trials that are run here.
    pub fn numbers(&self) -> impl Iterator<Item = u64> + use<> {
        (self.shard.index..self.trials).step_by(self.shard.count as usize)
    }

    /// Runs the trials, as many at once as the rayon pool has threads. Results do not depend on that.
    ///
    /// # Errors
    /// If the record is of another campaign or cannot be written, or the experiment cannot go on.
    pub fn run(&self, experiment: &dyn Experiment) -> Result<Results, Error> {
        self.run_with(experiment, |_| {})
    }

    /// Like [`run`](Self::run), and tells `progress` how many trials are done: first those from the
    /// record, and then after each.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn run_with(
        &self,
        experiment: &dyn Experiment,
        mut progress: impl FnMut(u64),
    ) -> Result<Results, Error> {
        if !(1..=Self::MAX_TRIALS).contains(&self.trials) {
            let (trials, most) = (self.trials, Self::MAX_TRIALS);
            return Err(Error::Refused(format!("{trials} trials; ask for 1 to {most}")));
        }
        let mut description = experiment.description();
        description.identity = description.get_identity();
        description.settings.insert("version".into(), env!("CARGO_PKG_VERSION").into());
        let mut results = Results::new(description, self.seed, self.trials);
        let record = self.record.as_ref().map(|path| Record::resume(path, &mut results));
        let mut record = record.transpose()?;
        results.planned = self.trials;
        results.trials.retain(|&number, _| number < self.trials && self.shard.holds(number));
        progress(results.trials.len() as u64);
        let waiting = self.numbers().filter(|number| !results.trials.contains_key(number));
        self.share_out(experiment, waiting.collect(), |number, trial| {
            if let Some(record) = &mut record {
                record.append(number, &trial)?;
            }
            results.trials.insert(number, trial);
            progress(results.trials.len() as u64);
            Ok(())
        })?;
        record.map_or(Ok(()), Record::close)?;
        Ok(results)
    }

    /// Runs the trial with this `number`, from 0, as the campaign does.
    ///
    /// # Errors
    /// If the experiment cannot go on.
    pub fn replay(&self, experiment: &dyn Experiment, number: u64) -> Result<Trial, Error> {
        alone(|| self.trial(experiment, number))
    }

    fn trial(&self, experiment: &dyn Experiment, number: u64) -> Result<Trial, Error> {
        let mut stream = Stream::seed_from_u64(self.seed);
        stream.set_stream(number);
        experiment.trial(&mut stream)
    }

    /// Runs the trials on the workers, and hands each to `keep` on this thread.
    fn share_out(
        &self,
        experiment: &dyn Experiment,
        numbers: Vec<u64>,
        mut keep: impl FnMut(u64, Trial) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let workers = rayon::current_num_threads().min(numbers.len());
        let waiting = Mutex::new(numbers.into_iter());
        let next = || waiting.lock().expect("no thread panics with the lock").next();
        thread::scope(|scope| {
            let (sender, finished) = mpsc::channel();
            for sender in vec![sender; workers] {
                // After an error nobody listens, and that ends the workers.
                let work = move || {
                    std::iter::from_fn(next).try_for_each(|number| {
                        sender.send((number, self.trial(experiment, number))).ok()
                    })
                };
                scope.spawn(|| alone(work));
            }
            finished.into_iter().try_for_each(|(number, trial)| keep(number, trial?))
        })
    }
}

/// Does `work` in a rayon pool of one thread. So a parallel loop in a trial takes no more than its
/// core, and adds in the same order on every machine.
pub(crate) fn alone<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    const STACK: usize = 16 << 20;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(STACK).build();
    pool.expect("a thread").install(work)
}

/// One of several equal parts of a campaign, written `3/8`: the trials whose number leaves 3 when
/// divided by 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// Part `index` of `count`, from 0, if there is such a part.
    pub fn new(index: u64, count: u64) -> Option<Self> {
        (index < count).then_some(Self { index, count })
    }

    fn holds(self, number: u64) -> bool {
        number % self.count == self.index
    }
}

/// The whole campaign.
impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('/')
            .and_then(|(index, count)| Self::new(index.parse().ok()?, count.parse().ok()?))
            .ok_or("write I/N with I from 0 to N − 1, such as 0/8")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
