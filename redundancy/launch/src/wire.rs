//! What the hub and a supervisor tell each other, in frames over TCP.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::time::Duration;

use redundancy::Process;
use redundancy::supervision::{Event, Notice};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files::{Plea, Ruling, Shadowing};
use crate::placement::Seat;
use crate::roster::Ending;

/// The variable that holds the hub's address and the token, with a space between them.
pub const HUB: &str = "STENCILGUARD_HUB";

/// A supervisor dies, with its process, this long after it sent the last ping that was answered.
pub const LEASE: Duration = Duration::from_secs(8);
/// The hub gives up a supervisor after a silence that outlasts any lease.
pub const SILENCE: Duration = Duration::from_secs(10);

/// How long the children of a process may outlive it.
pub const ORPHANS_GRACE: Duration = Duration::from_secs(5);

/// The bytes of a stream that a process may be ahead of what the hub has dealt with.
pub const WINDOW: usize = 1 << 20;

/// More than the kernel allows a command line.
const LONGEST_FRAME: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Output,
    Errors,
}

/// A supervisor's first frame, after the bare token.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub process: Process,
    pub seat: Seat,
}

/// From a supervisor to the hub.
#[derive(Debug, Serialize, Deserialize)]
pub enum Up {
    /// With the time on the supervisor's clock.
    Ping(Duration),
    Event(Event),
    /// No bytes mean the stream's end.
    Text(Stream, Vec<u8>),
    /// The process has taken the last [`Down::Input`].
    Fed,
    /// The process has exited, and its children have not ended within [`ORPHANS_GRACE`].
    Outstayed,
    /// This follows the process's last event.
    Ended(Ending),
    Files(Plea),
}

/// From the hub to a supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Down {
    Pong(Duration),
    Start(Box<Assignment>),
    Notice(Notice),
    /// This many more bytes may be sent.
    Credit(Stream, usize),
    /// No bytes mean the end of standard input.
    Input(Vec<u8>),
    Signal(i32),
    Files(Ruling),
    /// The job is over, and the shadows of files are needed no longer, or are.
    Leave {
        is_written: bool,
    },
}

/// How to start the process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub command: Vec<OsString>,
    pub variables: Vec<(String, String)>,
    pub preload: Vec<OsString>,
    pub mpi_library: Option<OsString>,
    /// The hardware threads that it may use.
    pub threads: Vec<usize>,
    pub reads_input: bool,
    pub shadowing: Option<Shadowing>,
}

pub fn send(mut stream: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut frame = vec![0; 4];
    postcard::to_extend(value, &mut frame).map_err(io::Error::other)?;
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    stream.write_all(&frame)
}

pub fn receive<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > LONGEST_FRAME {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut frame = vec![0; length];
    stream.read_exact(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}
