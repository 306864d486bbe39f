//! The children that a process leaves behind, such as a `tee` or a `gzip` in the background.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{Pid, getpgid};

use crate::wire::ORPHANS_GRACE;

/// Whether all end in time that are in the group of `leader`, which has exited, or hold its `streams`.
pub fn end_in_time(leader: Pid, streams: &[OwnedFd]) -> bool {
    let began = Instant::now();
    while !streams.iter().all(is_closed) || has_followers(leader) {
        if began.elapsed() > ORPHANS_GRACE {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
    true
}

/// A hang-up is reported unasked, even before all has been read.
fn is_closed(stream: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(stream.as_fd(), PollFlags::empty())], PollTimeout::ZERO) == Ok(1)
}

/// Signal 0 to the group would not tell, since it reaches those that are yet to be reaped.
fn has_followers(leader: Pid) -> bool {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_follower = |pid: &Pid| *pid != leader && getpgid(Some(*pid)) == Ok(leader);
    numbers.map(Pid::from_raw).filter(is_follower).any(is_running)
}

fn is_running(pid: Pid) -> bool {
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    // The state follows a name in brackets, which may hold anything.
    let state = stat.rsplit(|&byte| byte == b')').next().and_then(|rest| rest.get(1));
    state.is_some_and(|state| !b"ZX".contains(state))
}
