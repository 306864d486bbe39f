//! The replicated communicator of a Rust program.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;
use recovery::Vote;

use crate::group::Group;
use crate::mailbox::Ticket;
use crate::node::{Node, PULSE, Sent};
use crate::packet::Buffer;
use crate::supervision::{self, Counts};
use crate::{Error, Layout, Mismatch, Simulator};

/// Some ranks of a job, each of which may have several replicas.
///
/// The replicas of a rank must make the same calls, with the same values. What differs between
/// processes, such as a clock or a random seed, goes through [`decide`](Self::decide).
///
/// A call that takes in data fails with [`Error::Mismatch`] if, since the last such call, replicas
/// have differed without a majority. The call has then run its course, so the ranks stay in step.
///
/// # Panics
/// Any call, if a rank is not in the communicator.
#[derive(Clone)]
pub struct Communicator {
    node: Arc<Mutex<Node>>,
    pub(crate) group: Group,
    layout: Arc<Layout>,
}

/// A message on its way. Its bytes have been copied.
#[derive(Debug)]
#[must_use = "a sender that never waits is never slowed by a full log"]
pub struct Sending<'a>(&'a Communicator, Sent);

/// A receive that has been posted.
#[derive(Debug)]
#[must_use]
pub struct Receiving<'a>(&'a Communicator, Ticket);

/// A verified message.
#[derive(Clone, Debug, PartialEq)]
pub struct Received<T> {
    /// The rank that sent it.
    pub source: usize,
    /// Its tag.
    pub tag: i32,
    /// What it held.
    pub values: Vec<T>,
}

impl Sending<'_> {
    /// Waits until the message needs nothing more of this process.
    pub fn wait(self) {
        self.0.node().wait_until(|node| node.is_sent(self.1));
    }
}

impl Receiving<'_> {
    /// Whether the message has come, as the leader sees it.
    pub fn test(&self) -> bool {
        let has_come = |node: &mut Node| node.test(|node| node.matched(self.1).is_some());
        self.0.node().decide("test", |node| vec![u8::from(has_come(node))]) == [1]
    }

    /// Waits for the message.
    pub fn wait<T: Pod>(self) -> Result<Received<T>, Error> {
        self.0.checked(|node, group| {
            let message = node.take(self.1);
            let source = group.rank_of(message.source).unwrap_or_default();
            Received { source, tag: message.envelope().tag, values: message.values() }
        })
    }
}

impl Communicator {
    pub(crate) fn world(node: Node) -> Self {
        let (group, layout) = (Group::world(&node), Arc::new(node.layout().clone()));
        Self { node: Arc::new(Mutex::new(node)), group, layout }
    }

    /// Joins the job that a launcher has started, or else makes one of this process alone.
    ///
    /// # Errors
    /// If the processes do not fit the replicas, or there are several and the feature `mpi` is off.
    pub fn from_env() -> Result<Self, Error> {
        let world = Self::world(crate::start::join()?);
        if world.layout.processes() > 1 {
            let node = Arc::downgrade(&world.node);
            std::thread::spawn(move || {
                while let Some(node) = node.upgrade() {
                    node.try_lock().into_iter().for_each(|mut node| node.serve());
                    drop(node);
                    std::thread::sleep(PULSE);
                }
            });
        }
        Ok(world)
    }

    /// Runs `program` on a thread for each process of `layout`, without MPI, and finishes each.
    ///
    /// # Panics
    /// If the program panics, aborts or hangs.
    pub fn on_threads<R: Send>(layout: &Layout, program: impl Fn(Self) -> R + Sync) -> Vec<R> {
        let outcome = Simulator::new(layout.clone()).run(program);
        assert_eq!(outcome.abort, None, "the job was aborted");
        outcome.results.into_iter().flatten().collect()
    }

    /// This process's rank.
    pub fn rank(&self) -> usize {
        self.group.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.group.size()
    }

    /// Which replica of its rank this process is.
    pub fn replica(&self) -> usize {
        self.node().replica()
    }

    /// The ranks and replicas of the whole job.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether the job runs under `stencilguard mpirun`, which survives deaths, and compares what
    /// replicas print and shows it once.
    pub fn is_supervised(&self) -> bool {
        std::env::var_os(supervision::SOCKET).is_some()
    }

    /// Starts to send `values`.
    pub fn start_send<T: Pod>(&self, to: usize, tag: i32, values: &[T]) -> Sending<'_> {
        Sending(self, self.group.send(&mut self.node(), to, tag, false, buffer(values)))
    }

    /// Sends `values`. It may wait until the receiver is in some call, but not for a receive.
    pub fn send<T: Pod>(&self, to: usize, tag: i32, values: &[T]) {
        self.start_send(to, tag, values).wait();
    }

    /// Posts a receive. `None` takes any source, or any tag.
    pub fn start_receive(
        &self,
        source: impl Into<Option<usize>>,
        tag: impl Into<Option<i32>>,
    ) -> Receiving<'_> {
        Receiving(self, self.node().post(self.group.pattern(source.into(), tag.into())))
    }

    /// Waits for the oldest message with `tag` from `source`.
    pub fn receive<T: Pod>(&self, source: usize, tag: i32) -> Result<Vec<T>, Error> {
        Ok(self.start_receive(source, tag).wait()?.values)
    }

    /// Waits until all ranks have come here.
    pub fn barrier(&self) -> Result<(), Error> {
        self.checked(|node, group| group.barrier(node))
    }

    /// The `values` of the `root`. Those of other ranks are ignored.
    pub fn broadcast<T: Pod>(&self, root: usize, values: &[T]) -> Result<Vec<T>, Error> {
        let own = (self.rank() == root).then(|| buffer(values));
        self.checked(|node, group| group.broadcast(node, root, own).values())
    }

    /// Combines the `values` of all ranks one by one, for the `root`. The order depends only on the
    /// number of ranks: neighbours first, then neighbouring pairs, with lower ranks on the left.
    pub fn reduce<T: Pod>(
        &self,
        root: usize,
        values: &[T],
        combine: impl Fn(T, T) -> T,
    ) -> Result<Option<Vec<T>>, Error> {
        self.checked(|node, group| {
            let sum = group.reduce(node, root, buffer(values), &mut fold(combine));
            sum.map(|sum| sum.values())
        })
    }

    /// The same for every rank.
    pub fn all_reduce<T: Pod>(
        &self,
        values: &[T],
        combine: impl Fn(T, T) -> T,
    ) -> Result<Vec<T>, Error> {
        self.checked(|node, group| {
            group.all_reduce(node, buffer(values), &mut fold(combine)).values()
        })
    }

    /// The combination of the `values` of all lower ranks, if there are any.
    pub fn exclusive_scan<T: Pod>(
        &self,
        values: &[T],
        combine: impl Fn(T, T) -> T,
    ) -> Result<Option<Vec<T>>, Error> {
        self.checked(|node, group| {
            let sum = group.exclusive_scan(node, buffer(values), &mut fold(combine));
            sum.map(|sum| sum.values())
        })
    }

    /// For the `root`, the `values` of each rank. For the others, nothing.
    pub fn gather<T: Pod>(&self, root: usize, values: &[T]) -> Result<Vec<Vec<T>>, Error> {
        let sources = if self.rank() == root { self.size() } else { 0 };
        self.exchange([(root, buffer(values))], 0..sources)
    }

    /// The `values` of all ranks, one after the other.
    pub fn all_gather<T: Pod>(&self, values: &[T]) -> Result<Vec<T>, Error> {
        self.checked(|node, group| group.all_gather(node, buffer(values)).values())
    }

    /// This rank's among the `parts` of the `root`, which has one for each rank.
    pub fn scatter<T: Pod>(&self, root: usize, parts: &[&[T]]) -> Result<Vec<T>, Error> {
        let receivers = if self.rank() == root { self.size() } else { 0 };
        let parts = (0..receivers).map(|rank| (rank, buffer(parts[rank])));
        Ok(self.exchange(parts, [root])?.remove(0))
    }

    /// Sends each rank its part, and returns the part that each has sent.
    pub fn all_to_all<T: Pod>(&self, parts: &[&[T]]) -> Result<Vec<Vec<T>>, Error> {
        self.exchange((0..self.size()).map(|rank| (rank, buffer(parts[rank]))), 0..self.size())
    }

    /// A communicator of the ranks that have this one's `colour`, in the order of their `key`.
    pub fn split(&self, colour: u64, key: i64) -> Result<Self, Error> {
        let group = self.checked(|node, group| group.split(node, Some(colour), key))?;
        Ok(Self { group: group.expect("a group for each colour"), ..self.clone() })
    }

    /// Compares `values` between the replicas of this rank, and overwrites them with the majority's.
    /// A result that goes into no message is checked only by this.
    pub fn compare<T: Pod>(&self, values: &mut [T]) -> Result<Vote, Error> {
        self.checked(|node, group| {
            let mut worst = Vote::Unanimous;
            for part in bytemuck::cast_slice_mut::<T, u8>(values).chunks_mut(1 << 22) {
                let verified = group.vote(node, (&*part).into());
                let length = part.len().min(verified.len());
                part[..length].copy_from_slice(&verified[..length]);
                worst = std::cmp::max_by_key(worst, verified.vote, |&vote| vote as u8);
            }
            decide_vote(node, worst)
        })
    }

    /// Has the lowest live replica of this rank `choose`, and gives its value to all of them. If it
    /// dies, the next may choose again.
    pub fn decide<T: Pod>(&self, choose: impl FnOnce() -> T) -> T {
        bytemuck::pod_read_unaligned(&self.decide_bytes(|| bytemuck::bytes_of(&choose()).to_vec()))
    }

    /// The ranks whose replicas this process has seen differ since the last call, and who was outvoted.
    pub fn take_mismatches(&self) -> Vec<Mismatch> {
        std::mem::take(&mut self.node().mismatches).into_iter().collect()
    }

    /// For experiments: flips a bit of a message of this process, after as many `others`.
    pub fn flip(&self, others: u64, bit: u64) {
        self.node().flip(others, bit);
    }

    /// What this process has sent so far.
    pub fn counts(&self) -> Counts {
        self.node().counts()
    }

    /// Waits for all live processes, and leaves the job. Every process must call it, once and last.
    pub fn finish(&self) -> Result<Counts, Error> {
        self.checked(|node, _| {
            node.finish();
            node.counts()
        })
    }

    /// Ends the whole job with an exit code.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        self.node().abort(code, message)
    }

    pub(crate) fn node(&self) -> MutexGuard<'_, Node> {
        self.node.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn exchange<T: Pod>(
        &self,
        parts: impl IntoIterator<Item = (usize, Buffer)>,
        sources: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<Vec<T>>, Error> {
        self.checked(|node, group| {
            let parts = group.exchange(node, parts, sources).collect(node);
            parts.iter().map(Buffer::values).collect()
        })
    }

    /// Makes a `call`, and fails if replicas have differed without a majority.
    fn checked<R>(&self, call: impl FnOnce(&mut Node, &Group) -> R) -> Result<R, Error> {
        let mut node = self.node();
        let result = call(&mut node, &self.group);
        let open = node.mismatches.iter().copied().find(|found| found.outvoted.is_none());
        node.mismatches.retain(|found| found.outvoted.is_some());
        open.map_or(Ok(result), |found| Err(Error::Mismatch { rank: found.rank }))
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.size())
    }
}

/// The leader's view of a vote. It alone hears every replica.
pub(crate) fn decide_vote(node: &mut Node, seen: Vote) -> Vote {
    let decided = node.decide("vote", |_| vec![seen as u8]);
    [Vote::Unanimous, Vote::Majority, Vote::Split][usize::from(decided[0])]
}

fn buffer<T: Pod>(values: &[T]) -> Buffer {
    bytemuck::cast_slice::<T, u8>(values).into()
}

fn fold<T: Pod>(combine: impl Fn(T, T) -> T) -> impl FnMut(&[u8], &mut Buffer) {
    move |left, right| {
        let pairs = bytemuck::cast_slice(left).iter().zip(bytemuck::cast_slice_mut(right));
        pairs.for_each(|(&left, right)| *right = combine(left, *right));
    }
}
