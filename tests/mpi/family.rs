//! Finds the processes of a job that we have started.

use std::fs;

use nix::unistd::Pid;

/// Every process, with its parent.
fn parents() -> Vec<(Pid, Pid)> {
    let parse = |stat: String| {
        let [own, parent] = [stat.split(' ').next()?, stat.rsplit_once(')')?.1.split(' ').nth(2)?];
        Some((Pid::from_raw(own.parse().ok()?), Pid::from_raw(parent.parse().ok()?)))
    };
    let stats = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path().join("stat"));
    stats.filter_map(|path| parse(fs::read_to_string(path).ok()?)).collect()
}

/// Each comes before its own children.
pub fn descendants(root: Pid) -> Vec<Pid> {
    let (parents, mut family, mut next) = (parents(), vec![root], 0);
    while let Some(&elder) = family.get(next) {
        family.extend(parents.iter().filter(|(_, parent)| *parent == elder).map(|(pid, _)| *pid));
        next += 1;
    }
    family.split_off(1)
}

/// Which process of the real job it is, or supervises.
pub fn process_number(pid: Pid) -> Option<usize> {
    let variables = fs::read_to_string(format!("/proc/{pid}/environ")).ok()?;
    let mut pairs = variables.split('\0').filter_map(|variable| variable.split_once('='));
    pairs.find(|(name, _)| ["OMPI_COMM_WORLD_RANK", "PMI_RANK"].contains(name))?.1.parse().ok()
}
