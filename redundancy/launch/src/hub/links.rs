//! Lets supervisors in, and keeps a connection to each.

use std::io::{self, BufReader, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::mpsc::{Sender, channel};
use std::thread;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{self, Backlog};

use super::{Input, News};
use crate::wire::{self, Down, Hello, SILENCE, Up};
use crate::{Error, Job, placement};

/// A listening socket. It is reachable from other hosts only if the job has any.
pub struct Door {
    listener: TcpListener,
    address: String,
    token: String,
}

impl Door {
    pub fn open(job: &Job, attempt: usize, inbox: &Sender<Input>) -> Result<Self, Error> {
        let (least_files, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let needed = least_files.max(2 * job.layout.processes() as u64 + 64);
        setrlimit(Resource::RLIMIT_NOFILE, needed.min(most_files), most_files)?;

        let here = placement::this_host();
        let (bound, name) = match &job.address {
            Some(address) => (address.as_str(), address.as_str()),
            None if !job.has_other_hosts() => ("127.0.0.1", "127.0.0.1"),
            None => ("0.0.0.0", here.as_str()),
        };
        let listener = TcpListener::bind((bound, 0)).map_err(|cause| {
            Error::Refused(format!(
                "cannot listen at {bound}: {cause}; give an address of this host"
            ))
        })?;
        socket::listen(&listener, Backlog::MAXCONN)?;
        let address = format!("{name}:{}", listener.local_addr()?.port());
        let token = format!("{:032x}", rand::random::<u128>());

        let (accepting, expected, inbox) = (listener.try_clone()?, token.clone(), inbox.clone());
        thread::spawn(move || {
            for stream in accepting.incoming().map_while(Result::ok) {
                let (token, inbox) = (expected.clone(), inbox.clone());
                let tell = move |news| drop(inbox.send(Input::Of(attempt, news)));
                let _ = thread::Builder::new().spawn(move || attend(&stream, &token, tell));
            }
        });
        Ok(Self { listener, address, token })
    }

    /// The value of [`wire::HUB`].
    pub fn invitation(&self) -> String {
        format!("{} {}", self.address, self.token)
    }
}

impl Drop for Door {
    /// Wakes the thread that accepts.
    fn drop(&mut self) {
        let _ = socket::shutdown(self.listener.as_raw_fd(), socket::Shutdown::Both);
    }
}

/// Passes on what a supervisor says. Pings are answered here, so that a busy hub costs no lease.
fn attend(stream: &TcpStream, token: &str, tell: impl Fn(News)) -> io::Result<()> {
    stream.set_read_timeout(Some(SILENCE))?;
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    let mut offered = vec![0; token.len()];
    reader.read_exact(&mut offered)?;
    // The time that this takes does not tell where the first wrong byte is.
    if offered.iter().zip(token.bytes()).fold(0, |wrong, (a, b)| wrong | (a ^ b)) != 0 {
        return Ok(());
    }
    let hello: Hello = wire::receive(&mut reader)?;
    let process = hello.process;

    let ((link, orders), writer) = (channel(), stream.try_clone()?);
    thread::Builder::new()
        .spawn(move || orders.iter().try_for_each(|o| wire::send(&writer, &o)))?;
    tell(News::Joined(hello, link.clone()));
    while let Ok(message) = wire::receive(&mut reader) {
        match message {
            Up::Ping(time) => drop(link.send(Down::Pong(time))),
            message => tell(News::Said(process, message)),
        }
    }
    tell(News::Lost(process));
    stream.shutdown(Shutdown::Both)
}
