//! The transport of a job that has one process.

use std::time::Duration;

use super::Transport;
use crate::Process;
use crate::packet::Packet;
use crate::supervision::{Event, Notice};

#[derive(Debug)]
pub(crate) struct Alone {
    host: String,
    has_finished: bool,
}

impl Default for Alone {
    fn default() -> Self {
        Self { host: gethostname::gethostname().to_string_lossy().into(), has_finished: false }
    }
}

impl Transport for Alone {
    fn send(&mut self, to: Process, _: Packet) {
        unreachable!("there is no process {to}")
    }

    fn receive(&mut self) -> Option<(Process, Packet)> {
        None
    }

    fn idle(&mut self, waited: Duration) {
        assert!(waited.is_zero(), "the only process waits for a message that it has not sent");
    }

    fn tell(&mut self, event: Event) {
        match event {
            Event::Finished(_) => self.has_finished = true,
            Event::Abort { code, message } => {
                eprintln!("error: {message}");
                std::process::exit(code)
            }
            _ => {}
        }
    }

    fn notice(&mut self) -> Option<Notice> {
        std::mem::take(&mut self.has_finished).then_some(Notice::AllFinished)
    }

    fn host(&self, _: Process) -> &str {
        &self.host
    }
}
