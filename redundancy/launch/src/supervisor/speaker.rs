//! Watches the MPI process itself, which may be a script's child.
//!
//! A script goes on when its program is killed. Its next words and files must then have no vote, and
//! its siblings must not wait for it.

use std::io::{self, IoSliceMut};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, ControlMessageOwned, MsgFlags, UnixCredentials, sockopt};

use crate::os;

pub struct Speaker {
    pub socket: UnixStream,
    /// Kept open, so that a script's end does not look like a hang-up.
    pub their_socket: UnixStream,
    /// Readable once the process has ended. `None` if it had before it could be watched.
    process: OnceLock<Option<OwnedFd>>,
    is_over: AtomicBool,
    /// Set once the hub has been told how the script ended.
    pub is_buried: OnceLock<()>,
}

impl Speaker {
    pub fn new() -> io::Result<Self> {
        let (socket, their_socket) = UnixStream::pair()?;
        socket::setsockopt(&socket, sockopt::PassCred, &true)?;
        Ok(Self {
            socket,
            their_socket,
            process: OnceLock::new(),
            is_over: AtomicBool::new(false),
            is_buried: OnceLock::new(),
        })
    }

    /// Waits for the first event, and watches its sender unless that is `child`.
    pub fn identify(&self, child: i32) -> nix::Result<()> {
        let (mut byte, mut space) = ([0], nix::cmsg_space!(UnixCredentials));
        let mut buffers = [IoSliceMut::new(&mut byte)];
        let descriptor = self.socket.as_raw_fd();
        let first =
            socket::recvmsg::<()>(descriptor, &mut buffers, Some(&mut space), MsgFlags::MSG_PEEK)?;
        if let Some(ControlMessageOwned::ScmCredentials(sender)) = first.cmsgs()?.next()
            && first.bytes > 0
            && sender.pid() != child
        {
            match os::open_process(sender.pid()) {
                Err(nix::Error::ESRCH) => drop(self.process.set(None)),
                opened => drop(self.process.set(Some(opened?))),
            }
        }
        Ok(())
    }

    /// Whether it has ended within `timeout`, and without hanging up as it does when it leaves MPI.
    pub fn has_broken_off(&self, timeout: PollTimeout) -> bool {
        let Some(process) = self.process.get() else { return false };
        let is_ready = |descriptor: BorrowedFd, flag, timeout| {
            poll(&mut [PollFd::new(descriptor, PollFlags::from_bits_retain(flag))], timeout)
                == Ok(1)
        };
        process.as_ref().is_none_or(|process| is_ready(process.as_fd(), libc::POLLIN, timeout))
            && !is_ready(self.socket.as_fd(), libc::POLLRDHUP, PollTimeout::ZERO)
    }

    /// Ends the events, once the whole process group is dead.
    pub fn hang_up(&self) {
        self.is_over.store(true, Ordering::SeqCst);
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    /// Holds back what a script does after its program has broken off, until the hub knows.
    pub fn hold_back(&self) {
        if self.has_broken_off(PollTimeout::ZERO) || self.is_over.load(Ordering::SeqCst) {
            self.is_buried.wait();
        }
    }
}
