//! The parent of one process of a job, and its voice at the hub.

mod child;
mod orphans;
mod speaker;
mod uplink;

use std::{env, fs};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::signal::SigSet;
use nix::unistd::Pid;

use self::child::Child;
use self::uplink::Uplink;
use crate::Error;
use crate::files::Plea;
use crate::hub::FORWARDED;
use crate::placement::{Core, Seat, this_host};
use crate::roster::Ending;
use crate::wire::{self, Down, Hello, Stream, Up};

/// Starts and supervises the process that the real launcher has started this one for. It returns
/// when the job is over, so that the launcher never learns of a death. Call it before starting any
/// thread.
///
/// # Errors
/// If this is not part of a job, or the hub cannot be reached.
pub fn supervise() -> Result<(), Error> {
    // Batch systems and launchers signal every process, and the hub decides what follows.
    SigSet::from_iter(FORWARDED).thread_block()?;
    let stray = || Error::Refused("a supervisor is only started by `stencilguard mpirun`".into());
    let hub = env::var(wire::HUB).map_err(|_| stray())?;
    let (address, token) = hub.split_once(' ').ok_or_else(stray)?;
    let process = ["OMPI_COMM_WORLD_RANK", "PMI_RANK"].iter().find_map(|name| env::var(name).ok());
    let hello = Hello {
        version: env!("CARGO_PKG_VERSION").into(),
        process: process.and_then(|text| text.parse().ok()).ok_or_else(stray)?,
        seat: Seat { host: this_host(), cores: cores()? },
    };
    let (uplink, orders) = Uplink::connect(address, token, &hello).map_err(|cause| {
        Error::Refused(format!(
            "{} cannot reach the launching host at {address}: {cause}; name all hosts with --hosts, \
             and the launching one as they know it with --address",
            hello.seat.host
        ))
    })?;
    let (mut child, mut is_written): (Option<Child>, _) = (None, false);
    for order in orders {
        match (order, &child) {
            (Down::Leave { is_written: told }, _) => {
                is_written = told;
                break;
            }
            (Down::Start(assignment), _) => match Child::start(&assignment, &uplink) {
                Ok(started) => child = Some(started),
                Err(cause) => {
                    uplink.send(&Up::Ended(Ending::Unable(cause.to_string())));
                    uplink.send(&Up::Text(Stream::Output, Vec::new()));
                    uplink.send(&Up::Text(Stream::Errors, Vec::new()));
                }
            },
            (order, Some(child)) => child.obey(order),
            (Down::Files(_), None) => uplink.send(&Up::Files(Plea::Flushed(0))),
            (_, None) => {}
        }
    }
    child.into_iter().for_each(|child| child.end(is_written));
    Ok(())
}

/// The hardware threads that this process may use, by core.
fn cores() -> nix::Result<Vec<Core>> {
    let allowed = sched_getaffinity(Pid::from_raw(0))?;
    let mut cores: Vec<(String, Core)> = Vec::new();
    for thread in (0..CpuSet::count()).filter(|&thread| allowed.is_set(thread) == Ok(true)) {
        let path = format!("/sys/devices/system/cpu/cpu{thread}/topology/thread_siblings_list");
        let name = fs::read_to_string(&path).unwrap_or(path);
        match cores.iter_mut().find(|(other, _)| *other == name) {
            Some((_, core)) => core.push(thread),
            None => cores.push((name, vec![thread])),
        }
    }
    Ok(cores.into_iter().map(|(_, core)| core).collect())
}
