//! The processes that share a run, and how they come to one verdict.

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Detection, Evidence, Simulation, Verdict};

/// The ranks of a run, each of which may have several replicas.
///
/// The replicas of a rank must make the same calls in the same order, even when one of them holds
/// corrupt data. So which calls are made may depend only on the input, and on what
/// [`all_reduce`](Self::all_reduce), [`vote`](Self::vote) and [`decide`](Self::decide) return.
///
/// No call fails. If replicas send different bytes and there is no majority, those of the lowest are
/// delivered, and the window is rolled back. A job that loses a whole rank is ended from outside.
pub trait Ranks: Debug + Send + Sync {
    /// This rank, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// Which replica of its rank this process is, from 0.
    fn replica(&self) -> usize;

    /// Copies `bytes` and starts them on their way, without waiting for the receiver.
    fn send(&self, to: usize, tag: u16, bytes: &[u8]);

    /// Waits for the oldest message with `tag` from a rank, which must be as long as `into`.
    fn receive(&self, from: usize, tag: u16, into: &mut [u8]);

    /// Moves messages along without waiting. Unlike the other calls, it may be made at any time.
    fn progress(&self);

    /// Combines the `bytes` of all ranks, lower ranks on the left, in a tree that depends only on
    /// their number. Every process gets the same result.
    fn all_reduce(&self, bytes: Vec<u8>, combine: Combine<'_>) -> Vec<u8>;

    /// Replaces `bytes` with those that most replicas of this rank hold, or else the lowest.
    fn vote(&self, bytes: &mut Vec<u8>) -> Vote;

    /// Has the lowest live replica of this rank `choose`, and gives its bytes to all replicas. If it
    /// dies, the next may choose again.
    fn decide(&self, choose: &mut dyn FnMut() -> Vec<u8>) -> Vec<u8>;

    /// The differences between replicas that this rank has met since the last call, dated to
    /// `window`. Those that a majority settled are repaired.
    fn take_mismatches(&self, window: &Range<u64>) -> Vec<Detection>;

    /// The machine on which a replica of this rank runs.
    fn host(&self, replica: usize) -> String;

    /// Ends the whole job with `message`, after corruption that no rollback can undo.
    fn abort(&self, message: &str) -> ! {
        panic!("{message}")
    }
}

/// Makes one contribution to a reduction out of a left and a right one.
pub type Combine<'a> = &'a dyn Fn(&[u8], &[u8]) -> Vec<u8>;

/// How the replicas of a rank compared. They all get the same answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Vote {
    /// All held the same bytes.
    Unanimous,
    /// A majority overruled the others.
    Majority,
    /// They differed, and there was no majority.
    Split,
}

impl dyn Ranks {
    /// [`Ranks::all_reduce`] for values. A value that a fault has made unreadable aborts the job.
    pub fn reduce<V>(&self, value: &V, combine: impl Fn(V, V) -> V) -> V
    where
        V: Serialize + DeserializeOwned,
    {
        let combine_bytes = |left: &[u8], right: &[u8]| {
            encode(&combine(self.decode_or_abort(left), self.decode_or_abort(right)))
        };
        self.decode_or_abort(&self.all_reduce(encode(value), &combine_bytes))
    }

    /// [`Ranks::decide`] for values: a clock's reading, or the outcome of writing a file once.
    pub fn once<V>(&self, mut choose: impl FnMut() -> V) -> V
    where
        V: Serialize + DeserializeOwned,
    {
        self.decode_or_abort(&self.decide(&mut || encode(&choose())))
    }

    /// No value can stand in for one that steers the run: the other processes may have the right one.
    fn decode_or_abort<V: DeserializeOwned>(&self, bytes: &[u8]) -> V {
        decode(bytes).unwrap_or_else(|| {
            let (rank, byte_count) = (self.rank(), bytes.len());
            self.abort(&format!(
                "rank {rank} cannot decode a control message of {byte_count} bytes"
            ))
        })
    }

    /// Whether it holds on every rank, as most of its replicas see it.
    pub fn all(&self, holds: bool) -> bool {
        let mut bytes = encode(&holds);
        let is_settled = self.vote(&mut bytes) != Vote::Split;
        self.reduce(&(is_settled && decode(&bytes) == Some(true)), |a, b| a && b)
    }

    /// Overwrites `array` with what most replicas of this rank hold in it.
    pub fn adopt(&self, array: &mut [u8]) {
        for part in array.chunks_mut(1 << 22) {
            let mut bytes = part.to_vec();
            self.vote(&mut bytes);
            part.copy_from_slice(&bytes);
        }
    }

    /// Turns this process's verdict on an attempt into that of all processes.
    pub(crate) fn agree<S: Simulation>(
        &self,
        simulation: &mut S,
        window: &Range<u64>,
        mut verdict: Verdict,
    ) -> Result<Agreement, S::Error> {
        // Replicas that agree on all else still run on different hosts.
        verdict.edit(|found| found.host.clear());
        let mut bytes = encode(&(verdict, simulation.fingerprint()));
        if self.vote(&mut bytes) == Vote::Majority {
            simulation.adopt(&mut |array| self.adopt(array))?;
        }
        let (mut verdict, fingerprint) = decode(&bytes).unwrap_or_else(|| {
            let found =
                Detection::new(Evidence::Digest, window.clone(), "verdict", vec![], 1.0, 0.0);
            (Verdict::Corrupt(found), 0)
        });
        verdict.edit(|found| (found.host, found.rank) = (self.host(0), Some(self.rank())));
        let (repaired, open): (Vec<_>, _) =
            self.take_mismatches(window).into_iter().partition(|found| found.repaired);
        let verdict = open.into_iter().map(Verdict::Corrupt).fold(verdict, Verdict::or);
        Ok(self.reduce(&Agreement { verdict, fingerprint, repaired }, Agreement::join))
    }
}

/// What all processes make of an attempt.
#[derive(Serialize, Deserialize)]
pub(crate) struct Agreement {
    pub verdict: Verdict,
    pub fingerprint: u64,
    /// One for each replica that was outvoted.
    pub repaired: Vec<Detection>,
}

impl Agreement {
    fn join(mut self, other: Self) -> Self {
        let both = (self.fingerprint, other.fingerprint);
        self.fingerprint = BuildHasherDefault::<DefaultHasher>::default().hash_one(both);
        self.verdict = self.verdict.or(other.verdict);
        for found in other.repaired {
            let names_another =
                |known: &Detection| (known.rank, known.replica) != (found.rank, found.replica);
            if self.repaired.iter().all(names_another) {
                self.repaired.push(found);
            }
        }
        self
    }
}

impl Detection {
    /// The replicas of `rank` differed. If `outvoted` names one, a majority overruled it.
    pub fn mismatch(window: Range<u64>, rank: usize, outvoted: Option<usize>, host: &str) -> Self {
        Self {
            rank: Some(rank),
            replica: outvoted,
            repaired: outvoted.is_some(),
            host: host.into(),
            ..Self::new(Evidence::Replica, window, "replicas", Vec::new(), 0.0, 0.0)
        }
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("a value of known length")
}

pub(crate) fn decode<V: DeserializeOwned>(bytes: &[u8]) -> Option<V> {
    postcard::from_bytes_exact(bytes).ok()
}
