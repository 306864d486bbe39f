//! Connects the console to the ranks. It outlasts fresh starts of the job.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};

use nix::sys::signal::{SigSet, Signal};

use super::{Input, TICK};
use crate::console::{Ballot, Echo, Feed};
use crate::wire::{Stream, WINDOW};
use crate::{Console, Job};

type Printer = (Sender<(Stream, Vec<u8>)>, JoinHandle<()>);

pub struct Streams {
    /// By rank.
    pub ballots: Vec<Ballot>,
    pub echoes: Vec<Echo>,
    pub feed: Feed,
    ask: Sender<()>,
    printer: Option<Printer>,
    unprinted: usize,
    failure: Option<String>,
}

impl Streams {
    pub fn new(job: &Job, console: Console, inbox: &Sender<Input>) -> Self {
        let replicas = (0..job.layout.ranks()).map(|rank| job.layout.replicas(rank));
        Self {
            ballots: replicas.clone().map(|count| Ballot::new(count, &job.exempt)).collect(),
            echoes: replicas.map(Echo::new).collect(),
            feed: Feed::new(job.layout.replicas(0)),
            ask: reader(console.input, inbox.clone()),
            printer: Some(printer([console.output, console.errors], inbox.clone())),
            unprinted: 0,
            failure: None,
        }
    }

    /// Whether the job can be started afresh.
    pub fn restart(&mut self) -> bool {
        self.ballots.iter_mut().for_each(Ballot::restart);
        self.echoes.iter_mut().for_each(Echo::restart);
        self.feed.restart()
    }

    pub fn serve(&mut self, input: Input) {
        match input {
            Input::Typed(chunk) => self.feed.push(chunk),
            Input::Printed(bytes) => self.unprinted -= bytes,
            Input::StreamFailed(message) => self.failure = Some(message),
            Input::Of(..) | Input::Signal(_) => {}
        }
    }

    pub fn read_on(&mut self) {
        if self.feed.ask() {
            let _ = self.ask.send(());
        }
    }

    pub fn print(&mut self, stream: Stream, text: Vec<u8>) {
        if let (Some((printer, _)), false) = (&self.printer, text.is_empty()) {
            self.unprinted += text.len();
            let _ = printer.send((stream, text));
        }
    }

    /// Says something of our own.
    pub fn note(&mut self, text: impl Display) {
        self.print(Stream::Errors, format!("stencilguard: {text}\n").into());
    }

    /// Whether the console is slower than the job, which must then wait for it.
    pub fn is_congested(&self) -> bool {
        self.unprinted > WINDOW
    }

    /// Waits until all is printed.
    pub fn finish(&mut self) {
        if let Some((sender, printer)) = self.printer.take() {
            drop(sender);
            printer.join().expect("no panic");
        }
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}

/// Reads a chunk whenever it is asked to.
fn reader(mut input: Box<dyn Read + Send>, inbox: Sender<Input>) -> Sender<()> {
    let (ask, requests) = channel();
    thread::spawn(move || {
        // In the background of a terminal, reading then fails and does not stop the hub.
        let _ = SigSet::from(Signal::SIGTTIN).thread_block();
        let mut buffer = vec![0; 1 << 16];
        for () in requests {
            let length = read_chunk(&mut input, &mut buffer).unwrap_or_else(|cause| {
                let _ =
                    inbox.send(Input::StreamFailed(format!("cannot read standard input: {cause}")));
                0
            });
            let _ = inbox.send(Input::Typed(buffer[..length].to_vec()));
        }
    });
    ask
}

/// Waits for input, even on a nonblocking descriptor. Returns its length, which is 0 at the end.
fn read_chunk(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match input.read(buffer) {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                thread::sleep(TICK);
            }
            // A background job gets no input from its terminal, and most programs ask for none.
            Err(_) if io::stdin().is_terminal() => return Ok(0),
            outcome => return outcome,
        }
    }
}

fn printer(mut sinks: [Box<dyn Write + Send>; 2], inbox: Sender<Input>) -> Printer {
    let (sender, texts) = channel::<(Stream, Vec<u8>)>();
    let printer = thread::spawn(move || {
        for (stream, text) in texts {
            let sink = &mut sinks[stream as usize];
            // A reader that has gone away, as `head` does, wants no more.
            if let Err(cause) = sink.write_all(&text).and_then(|()| sink.flush())
                && cause.kind() != ErrorKind::BrokenPipe
            {
                let _ = inbox.send(Input::StreamFailed(format!("output was lost: {cause}")));
            }
            let _ = inbox.send(Input::Printed(text.len()));
        }
    });
    (sender, printer)
}
