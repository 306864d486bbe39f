//! The one rule by which replicas' lines, files and exit codes are settled.

/// What the votes so far decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    /// More than half of all voters hold what this one, the first of them, holds.
    Majority(usize),
    /// All have voted, and there is no majority.
    Split,
    /// It depends on those who have not voted.
    Open,
}

/// Counts the votes `cast`, each with its voter, while others are `awaited`.
pub fn tally<T: PartialEq>(cast: &[(usize, T)], awaited: usize) -> Tally {
    let support = |vote: &T| cast.iter().filter(|(_, other)| other == vote).count();
    match cast.iter().find(|(_, vote)| 2 * support(vote) > cast.len() + awaited) {
        Some(&(voter, _)) => Tally::Majority(voter),
        None if awaited == 0 && !cast.is_empty() => Tally::Split,
        None => Tally::Open,
    }
}
