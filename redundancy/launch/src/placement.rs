//! Keeps the replicas of a rank apart, so that one faulty host or core cannot strike two.

use std::collections::{BTreeSet, HashSet};

use redundancy::{Layout, Process};
use serde::{Deserialize, Serialize};

/// The hardware threads of one core.
pub type Core = Vec<usize>;

/// Where a supervisor finds itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub host: String,
    /// Those that the launcher lets it use.
    pub cores: Vec<Core>,
}

pub fn this_host() -> String {
    gethostname::gethostname().to_string_lossy().into()
}

/// The hosts in a list or a host file, each once. Counts of slots and comments are dropped.
pub fn parse_hosts(text: &str) -> Vec<String> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let items = lines.flat_map(|line| line.split('#').next().unwrap_or_default().split(','));
    let words = items.flat_map(str::split_whitespace).filter(|word| !word.contains('='));
    let names = words.filter_map(|word| word.split(':').next()).filter(|name| !name.is_empty());
    let mut seen = HashSet::new();
    let is_here = |name| ["localhost", "127.0.0.1"].contains(&name);
    let names = names.map(|name| if is_here(name) { this_host() } else { name.into() });
    names.filter(|name| seen.insert(name.clone())).collect()
}

/// The host of each process. Teams lie in blocks, since most bytes stay within a team, and a process
/// gives way to its siblings.
pub fn spread(layout: &Layout, hosts: usize) -> Vec<usize> {
    let (mut chosen, mut loads) = (Vec::new(), vec![0; hosts]);
    let share = layout.processes().div_ceil(hosts);
    for process in 0..layout.processes() {
        let (rank, replica) = layout.role(process);
        let taken: Vec<usize> = layout.siblings(rank).take(replica).map(|s| chosen[s]).collect();
        let block = process * hosts / layout.processes();
        let cost = |&host: &usize| {
            let shared = taken.iter().filter(|&&other| other == host).count();
            (shared, loads[host] >= share, host != block, loads[host])
        };
        let host = (0..hosts).min_by_key(cost).expect("a host");
        loads[host] += 1;
        chosen.push(host);
    }
    chosen
}

/// How far apart the replicas of a rank are, at worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Separation {
    /// Some may run on the same core.
    None,
    /// They have different cores.
    Cores,
    /// They have different hosts.
    Hosts,
}

/// The cores of each process. Siblings that were given the same cores of one host divide them.
///
/// All replicas of a rank get equal numbers of cores and hardware threads, and the remainder stays
/// idle. A program sizes its thread pool by those numbers, and its rounding depends on that size.
pub fn divide(layout: &Layout, seats: &[Seat]) -> Vec<Seat> {
    let get_siblings = |process| layout.siblings(layout.role(process).0);
    let get_partition = |(process, seat): (Process, &Seat)| {
        let sharers = get_siblings(process).filter(|&sibling| seats[sibling] == *seat);
        let index = sharers.clone().filter(|&sibling| sibling < process).count();
        match seat.cores.len() / sharers.count() {
            0 => seat.cores.clone(),
            core_count => seat.cores[index * core_count..][..core_count].to_vec(),
        }
    };
    let partitions: Vec<Vec<Core>> = seats.iter().enumerate().map(get_partition).collect();
    let trim_partition = |(process, seat): (Process, &Seat)| {
        let cores = partitions[process].iter().enumerate().map_while(|(index, core)| {
            let count_threads = |sibling: Process| partitions[sibling].get(index).map(Vec::len);
            // `None` is the minimum, so this ends where any sibling has no more cores.
            let thread_count = get_siblings(process).map(count_threads).min()??;
            Some(core[..thread_count].to_vec())
        });
        Seat { host: seat.host.clone(), cores: cores.collect() }
    };
    seats.iter().enumerate().map(trim_partition).collect()
}

pub fn separation(layout: &Layout, seats: &[Seat]) -> Separation {
    let between = |one: &Seat, other: &Seat| {
        let threads: BTreeSet<_> = one.cores.iter().flatten().collect();
        match () {
            () if one.host != other.host => Separation::Hosts,
            () if other.cores.iter().flatten().any(|t| threads.contains(t)) => Separation::None,
            () => Separation::Cores,
        }
    };
    let pairs = (0..seats.len()).flat_map(|process| {
        let (rank, replica) = layout.role(process);
        layout.siblings(rank).take(replica).map(move |sibling| (process, sibling))
    });
    pairs.map(|(one, other)| between(&seats[one], &seats[other])).min().unwrap_or(Separation::Hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seats(hosts: &[usize], cores: usize) -> Vec<Seat> {
        let cores: Vec<Core> = (0..cores).map(|core| vec![core, core + cores]).collect();
        hosts.iter().map(|host| Seat { host: host.to_string(), cores: cores.clone() }).collect()
    }

    #[test]
    fn replicas_get_different_hosts_whenever_there_are_enough() {
        for (ranks, replicas, hosts) in
            (1..10).flat_map(|r| (1..4).flat_map(move |m| (m..8).map(move |h| (r, m, h))))
        {
            let full = Layout::new(ranks, replicas).unwrap();
            for layout in [full.clone().only("0").unwrap(), full] {
                let chosen = spread(&layout, hosts);
                assert_eq!(separation(&layout, &seats(&chosen, 1)), Separation::Hosts);
                let load = |host| chosen.iter().filter(|&&other| other == host).count();
                assert!((0..hosts).all(|host| load(host) <= chosen.len().div_ceil(hosts) + 1));
            }
        }
    }

    #[test]
    fn replicas_on_one_host_divide_its_cores_if_there_are_enough() {
        let layout = Layout::new(2, 3).unwrap();
        let divided = |cores| separation(&layout, &divide(&layout, &seats(&[0; 6], cores)));
        assert_eq!(
            [2, 3, 8].map(divided),
            [Separation::None, Separation::Cores, Separation::Cores]
        );
    }

    /// The number of cores and of hardware threads that each process gets.
    fn count_cpus(layout: &Layout, seats: &[Seat]) -> Vec<(usize, usize)> {
        let count = |seat: &Seat| (seat.cores.len(), seat.cores.concat().len());
        divide(layout, seats).iter().map(count).collect()
    }

    #[test]
    fn replicas_of_a_rank_get_equal_numbers_of_cores_and_hardware_threads() {
        let layout = Layout::new(1, 3).unwrap();
        assert_eq!(count_cpus(&layout, &seats(&[0, 0, 0], 8)), [(2, 4); 3]);
        assert_eq!(count_cpus(&layout, &seats(&[0, 0, 1], 8)), [(4, 8); 3]);
        let unequal_hosts = [seats(&[0], 8), seats(&[1], 6), seats(&[2], 12)].concat();
        assert_eq!(count_cpus(&layout, &unequal_hosts), [(6, 12); 3]);
        let hybrid = Seat { host: "a".into(), cores: vec![vec![0, 1], vec![2, 3], vec![4]] };
        assert_eq!(count_cpus(&layout, &vec![hybrid; 3]), [(1, 1); 3]);
    }

    #[test]
    fn rank_without_replicas_keeps_all_its_cores() {
        let layout = Layout::new(2, 2).unwrap().only("0").unwrap();
        assert_eq!(count_cpus(&layout, &seats(&[0; 3], 5)), [(2, 4), (5, 10), (2, 4)]);
    }

    #[test]
    fn host_files_of_both_launchers_and_of_pbs_are_read() {
        let text = "\u{feff}a slots=4 # first\r\nb:2\n\n# c\na\nd, e\n";
        assert_eq!(parse_hosts(text), ["a", "b", "d", "e"]);
    }
}
