//! The one place that knows the whole job. Threads turn all that happens into [`Input`]s, and one
//! loop deals with them in order.

mod attempt;
mod conclusion;
mod filing;
mod links;
mod real;
mod streams;

use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use redundancy::Process;

use self::attempt::Attempt;
use self::filing::Filing;
use self::links::Door;
use self::real::RealLauncher;
use self::streams::Streams;
use crate::wire::{Down, Hello, Up};
use crate::{Console, Error, Job, Report};

/// The signals that reach the processes through the hub. The first three ask the job to end.
pub const FORWARDED: [Signal; 5] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGUSR2];

const MOST_RESTARTS: usize = 3;

/// How often the clocks are looked at.
const TICK: Duration = Duration::from_millis(50);

enum Input {
    /// From the start of the job with this number.
    Of(usize, News),
    Signal(Signal),
    /// A chunk of standard input.
    Typed(Vec<u8>),
    /// This many bytes have gone to the console.
    Printed(usize),
    /// Standard input could not be read, or output could not be written, with the message.
    StreamFailed(String),
}

enum News {
    Joined(Hello, Sender<Down>),
    Said(Process, Up),
    Lost(Process),
    LauncherSaid(Vec<u8>),
}

pub fn run(job: &Job, console: Console) -> Result<Report, Error> {
    let (inbox, inputs) = channel();
    catch_signals(inbox.clone())?;
    let mut streams = Streams::new(job, console, &inbox);
    let began = Instant::now();
    let mut restarts = 0;
    let mut report = loop {
        let filing = Filing::new(job)?;
        let door = Door::open(job, restarts, &inbox)?;
        let mut launcher = RealLauncher::start(job, &door.invitation(), restarts, &inbox)?;
        let mut attempt = Attempt::new(job, &mut streams, filing, restarts < MOST_RESTARTS);
        let mut next_tick = Instant::now();
        while !attempt.is_over() {
            match inputs.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
                Ok(Input::Of(number, news)) if number == restarts => attempt.hear(news),
                Ok(Input::Signal(signal)) => attempt.forward(signal),
                Ok(input) => attempt.serve_console(input),
                Err(_) => {}
            }
            if Instant::now() >= next_tick {
                attempt.tick(launcher.has_ended());
                if attempt.is_under_way {
                    launcher.deafen();
                }
                next_tick = Instant::now() + TICK;
            }
        }
        let report = attempt.conclude();
        launcher.end();
        match report {
            Some(report) => break report,
            None => restarts += 1,
        }
    };
    streams.finish();
    for input in inputs.try_iter() {
        streams.serve(input);
    }
    if let (Some(message), 0) = (streams.failure(), report.exit_code) {
        (report.exit_code, report.error) = (1, Some(message.into()));
    }
    Ok(Report { restarts, seconds: began.elapsed().as_secs_f64(), ..report })
}

fn catch_signals(inbox: Sender<Input>) -> Result<(), Error> {
    let signals = SigSet::from_iter(FORWARDED.into_iter().filter(|&s| !crate::os::is_ignored(s)));
    signals.thread_block()?;
    thread::spawn(move || {
        while signals.wait().is_ok_and(|signal| inbox.send(Input::Signal(signal)).is_ok()) {}
    });
    Ok(())
}
