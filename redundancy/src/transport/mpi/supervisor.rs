//! This process's end of the socket to the launcher.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, channel};

use crate::supervision::{Event, Notice, SOCKET};

pub(super) struct Supervisor {
    socket: &'static UnixStream,
    pub notices: Receiver<Notice>,
}

impl Supervisor {
    pub fn from_env() -> Option<Self> {
        let descriptor = std::env::var(SOCKET).ok()?.parse().ok()?;
        // SAFETY: the launcher opened it for us alone, and it is never closed.
        let socket = &*Box::leak(Box::new(unsafe { UnixStream::from_raw_fd(descriptor) }));
        let (sender, notices) = channel();
        // A thread of its own spares each poll a system call.
        std::thread::spawn(move || {
            let lines = BufReader::new(socket).lines().map_while(Result::ok);
            for notice in lines.map_while(|line| serde_json::from_str(&line).ok()) {
                let _ = sender.send(notice);
            }
            // The launcher is gone, and the others will be told that this process is dead. Or a notice
            // could not be decoded, and this process would miss a death.
            std::process::abort()
        });
        Some(Self { socket, notices })
    }

    /// Says that the end of this process is no longer a death, which a script around it would hide.
    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
    }

    /// If the launcher is gone, the reading thread ends the process.
    pub fn tell(&mut self, event: &Event) {
        let line = serde_json::to_string(event).expect("plain data") + "\n";
        let _ = self.socket.write_all(line.as_bytes());
    }
}
