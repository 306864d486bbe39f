//! Ties the life of a process to that of its supervisor, by means that need no help from either.

#![allow(unsafe_code)]

use std::io::{self, PipeReader};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

/// From Linux's `asm-generic/fcntl.h`.
const F_SETSIG: i32 = 10;

/// Gives the command a process group of its own, and none of our blocked signals.
pub fn set_apart(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes one system call, which is safe after a fork.
    unsafe { command.process_group(0).pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) }
}

/// Has the kernel kill the command's whole process group once the other end of `lifeline` closes,
/// as it does when this process dies. The command also inherits `socket`.
pub fn tether(command: &mut Command, lifeline: &PipeReader, socket: RawFd) {
    let lifeline = lifeline.as_raw_fd();
    let prepare = move || -> io::Result<()> {
        // This reaches only the child itself, but also one that closes what it inherits.
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        // SAFETY: no handler is installed. A write to a dead peer's socket must not kill the writer.
        unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) }?;
        for (descriptor, request, value) in [
            (socket, libc::F_SETFD, 0),
            (lifeline, libc::F_SETFD, 0),
            (lifeline, libc::F_SETOWN, -nix::unistd::getpid().as_raw()),
            (lifeline, F_SETSIG, libc::SIGKILL),
            (lifeline, libc::F_SETFL, libc::O_ASYNC),
        ] {
            // SAFETY: each of these requests takes an integer.
            Errno::result(unsafe { libc::fcntl(descriptor, request, value) })?;
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls, which are safe after a fork.
    unsafe { set_apart(command).pre_exec(prepare) };
}

/// Whether this process was told to ignore a signal, as by `nohup`.
pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// A descriptor that becomes readable when a process ends, even one that is not our child.
pub fn open_process(pid: i32) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes two integers, and returns a new descriptor that nothing else owns.
    unsafe {
        let descriptor = Errno::result(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
        Ok(OwnedFd::from_raw_fd(descriptor as RawFd))
    }
}
