//! Which process is which replica of which rank.

use std::ops::RangeInclusive;

use crate::Error;

/// A process, by its rank in the real `MPI_COMM_WORLD`.
pub type Process = usize;

/// The most replicas that a rank can have.
pub const MOST_REPLICAS: usize = 8;

/// Ranks and their replicas, laid out over processes.
///
/// Processes `0..ranks` are the first *team*: replica 0 of every rank. Each further team follows,
/// with the replicated ranks in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    ranks: usize,
    replicas: usize,
    /// In order.
    replicated: Vec<usize>,
}

impl Layout {
    /// `ranks` with `replicas` each.
    ///
    /// # Errors
    /// If there is no rank, or the replicas are not from 1 to [`MOST_REPLICAS`].
    pub fn new(ranks: usize, replicas: usize) -> Result<Self, Error> {
        for (count, most, name) in
            [(ranks, 1 << 24, "ranks"), (replicas, MOST_REPLICAS, "replicas")]
        {
            if !(1..=most).contains(&count) {
                return Err(Error::Refused(format!(
                    "{count} {name}: a job has 1 to {most} {name}"
                )));
            }
        }
        Ok(Self { ranks, replicas, replicated: (0..ranks).collect() })
    }

    /// Replicates only the ranks in a list such as `0,4-7`.
    ///
    /// # Errors
    /// If the list is malformed, or names a rank that does not exist.
    pub fn only(self, list: &str) -> Result<Self, Error> {
        let ranges = parse_ranks(list)?;
        if let Some(range) = ranges.iter().find(|range| *range.end() >= self.ranks) {
            let (rank, last) = (range.end(), self.ranks - 1);
            return Err(Error::Refused(format!("there is no rank {rank}: the last is {last}")));
        }
        let is_listed = |rank: &usize| ranges.iter().any(|range| range.contains(rank));
        Ok(Self { replicated: (0..self.ranks).filter(is_listed).collect(), ..self })
    }

    /// The layout that takes up `processes`, with `replicas` of all ranks or of those in a list.
    ///
    /// # Errors
    /// If there is none.
    pub fn filling(processes: usize, replicas: usize, only: Option<&str>) -> Result<Self, Error> {
        Self::new(1, replicas)?;
        let layout = match only {
            None => Self::new((processes / replicas).max(1), replicas)?,
            Some(list) => {
                let listed = Self::new(processes, replicas)?.only(list)?.replicated;
                let least = listed.last().map_or(1, |last| last + 1);
                let ranks = processes.saturating_sub(listed.len() * (replicas - 1)).max(least);
                Self::new(ranks, replicas)?.only(list)?
            }
        };
        if layout.processes() != processes {
            return Err(Error::Refused(format!(
                "{processes} processes do not make whole ranks of {replicas} replicas\n\
                 help: start {}",
                layout.processes()
            )));
        }
        Ok(layout)
    }

    /// The number of ranks that the program sees.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The number of processes.
    pub fn processes(&self) -> usize {
        self.ranks + (self.replicas - 1) * self.replicated.len()
    }

    /// How many replicas `rank` has.
    pub fn replicas(&self, rank: usize) -> usize {
        if self.place(rank).is_some() { self.replicas } else { 1 }
    }

    /// The process that is a `replica` of `rank`.
    ///
    /// # Panics
    /// If the rank has no such replica.
    pub fn process(&self, rank: usize, replica: usize) -> Process {
        let Some(team) = replica.checked_sub(1) else { return rank };
        self.ranks + team * self.replicated.len() + self.place(rank).expect("a replicated rank")
    }

    /// The processes of `rank`, by replica.
    pub fn siblings(&self, rank: usize) -> impl Iterator<Item = Process> + Clone {
        (0..self.replicas(rank)).map(move |replica| self.process(rank, replica))
    }

    /// The rank and the replica that `process` is.
    pub fn role(&self, process: Process) -> (usize, usize) {
        let Some(index) = process.checked_sub(self.ranks) else { return (process, 0) };
        let team_size = self.replicated.len();
        (self.replicated[index % team_size], 1 + index / team_size)
    }

    fn place(&self, rank: usize) -> Option<usize> {
        let are_all = self.replicated.len() == self.ranks;
        if are_all { Some(rank) } else { self.replicated.binary_search(&rank).ok() }
    }
}

fn parse_ranks(list: &str) -> Result<Vec<RangeInclusive<usize>>, Error> {
    let parse = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
        (!range.is_empty()).then_some(range)
    };
    let malformed = || Error::Refused(format!("`{list}` is not a list of ranks such as `0,4-7`"));
    list.split(',').map(parse).collect::<Option<_>>().ok_or_else(malformed)
}
