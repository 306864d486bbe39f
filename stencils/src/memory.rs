//! The memory that this process can still allocate.

use std::fs;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The bytes that this process can still allocate, within the host's free memory, the limit of its
/// cgroup, `RLIMIT_AS` and `RLIMIT_DATA`. `None` if the system reports none of them.
pub fn available_memory() -> Option<u64> {
    get_available_memory_per_process(1)
}

/// Like [`available_memory`], for one of `process_count` processes that divide the host's free
/// memory equally. Resource limits apply to each process separately, so they are not divided.
pub fn get_available_memory_per_process(process_count: usize) -> Option<u64> {
    let host_bytes = get_available_host_memory().map(|bytes| bytes / process_count as u64);
    host_bytes.into_iter().chain(get_bytes_below_resource_limits()).min()
}

fn get_available_host_memory() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    if system.total_memory() == 0 {
        return None;
    }
    // A batch system limits the job's own cgroup, and a container the root of the hierarchy.
    let own_limits = sysinfo::get_current_pid().ok().and_then(|pid| {
        let refresh_kind = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, refresh_kind);
        system.process(pid)?.cgroup_limits()
    });
    // A cgroup's `free_memory` counts the page cache as used, although the kernel reclaims it.
    let cgroups = own_limits.into_iter().chain(system.cgroup_limits());
    let cgroup_bytes = cgroups.map(|limits| limits.total_memory.saturating_sub(limits.rss));
    Some(cgroup_bytes.fold(system.available_memory(), u64::min))
}

/// Linux applies `RLIMIT_AS` to the process's `VmSize`, and `RLIMIT_DATA` to its `VmData`.
fn get_bytes_below_resource_limits() -> Option<u64> {
    let limits = fs::read_to_string("/proc/self/limits").ok()?;
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let get_remaining_bytes = |(limit_key, usage_key)| {
        let used_kibibytes = find_number(&status, usage_key)?;
        Some(find_number(&limits, limit_key)?.saturating_sub(1024 * used_kibibytes))
    };
    let keys = [("Max address space", "VmSize:"), ("Max data size", "VmData:")];
    keys.into_iter().filter_map(get_remaining_bytes).min()
}

/// The first word after `key` in a `table` from `/proc`. `None` if that is `unlimited`.
fn find_number(table: &str, key: &str) -> Option<u64> {
    table.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}
