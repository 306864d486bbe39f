//! The supervised process, with a thread for each of its streams, so that none can hold up another.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{Signal, killpg};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use redundancy::supervision::{self, Event};

use super::orphans;
use super::speaker::Speaker;
use super::uplink::Uplink;
use crate::files::Service;
use crate::os;
use crate::roster::Ending;
use crate::wire::{self, Assignment, Down, Stream, Up, WINDOW};

/// How long a script may outlive its program's death, to pass on the exit code.
const SCRIPTS_GRACE: Duration = Duration::from_millis(200);

/// The process group, for as long as its number is sure to be ours.
type Group = Arc<Mutex<Option<Pid>>>;

pub struct Child {
    group: Group,
    notices: Sender<Vec<u8>>,
    input: Option<Sender<Vec<u8>>>,
    credits: [Sender<usize>; 2],
    files: Option<Service>,
    lifeline: PipeWriter,
}

impl Child {
    pub fn start(assignment: &Assignment, uplink: &Uplink) -> io::Result<Self> {
        let speaker = Arc::new(Speaker::new()?);
        let their_socket = &speaker.their_socket;
        let (their_lifeline, lifeline) = io::pipe()?;
        let (output, their_output) = output_channel()?;
        let (errors, their_errors) = io::pipe()?;
        let ends = [output.try_clone()?, errors.try_clone()?.into()];
        let mut command = command(assignment)?;
        command.stdout(their_output).stderr(their_errors);
        command.env(supervision::SOCKET, their_socket.as_raw_fd().to_string());
        let files = assignment.shadowing.as_ref().map(|shadowing| {
            let (uplink, speaker) = (uplink.clone(), speaker.clone());
            Service::start(shadowing, move |plea| {
                speaker.hold_back();
                uplink.send(&Up::Files(plea));
            })
        });
        let files = files.transpose()?;
        command.envs(files.iter().flat_map(|files| files.variables.clone()));
        os::tether(&mut command, &their_lifeline, their_socket.as_raw_fd());
        let mut process = command.spawn()?;

        let group = Arc::new(Mutex::new(Some(Pid::from_raw(process.id() as i32))));
        let streams = [(Stream::Output, output), (Stream::Errors, errors.into())];
        let credits = streams.map(|(stream, source)| {
            let ((credit, credits), speaker, uplink) = (channel(), speaker.clone(), uplink.clone());
            thread::spawn(move || relay(stream, source.into(), &credits, &speaker, &uplink));
            credit
        });
        let input = process.stdin.take().map(|sink| {
            let uplink = uplink.clone();
            writer(sink, move || uplink.send(&Up::Fed))
        });
        let notices = writer(speaker.socket.try_clone()?, || ());
        let (watched, uplink) = (group.clone(), uplink.clone());
        thread::spawn(move || watch(process, &ends, &speaker, &watched, &uplink));
        Ok(Self { group, notices, input, credits, files, lifeline })
    }

    /// Never blocks. What is meant for a stream that has closed is dropped.
    pub fn obey(&self, order: Down) {
        match order {
            Down::Notice(notice) => {
                let line = serde_json::to_string(&notice).expect("plain data") + "\n";
                let _ = self.notices.send(line.into());
            }
            Down::Credit(stream, bytes) => drop(self.credits[stream as usize].send(bytes)),
            Down::Input(bytes) => drop(self.input.as_ref().map(|input| input.send(bytes))),
            Down::Signal(number) => {
                Signal::try_from(number).into_iter().for_each(|n| signal(&self.group, n))
            }
            Down::Files(ruling) => self.files.as_ref().map_or((), |files| files.obey(ruling)),
            Down::Pong(_) | Down::Start(_) | Down::Leave { .. } => {}
        }
    }

    /// Kills the process if it still runs.
    pub fn end(self, is_written: bool) {
        drop(self.lifeline);
        self.files.into_iter().for_each(|files| files.end(is_written));
    }
}

fn signal(group: &Group, signal: Signal) {
    if let Some(group) = *group.lock().unwrap() {
        let _ = killpg(group, signal);
    }
}

fn command(assignment: &Assignment) -> io::Result<Command> {
    let mut threads = CpuSet::new();
    assignment.threads.iter().try_for_each(|&thread| threads.set(thread))?;
    sched_setaffinity(Pid::from_raw(0), &threads)?;

    let mut command = Command::new(&assignment.command[0]);
    command.args(&assignment.command[1..]);
    command.env_remove(wire::HUB).envs(assignment.variables.iter().cloned());
    command.stdin(if assignment.reads_input { Stdio::piped() } else { Stdio::null() });
    if !assignment.preload.is_empty() {
        let libraries = assignment.preload.iter().cloned().chain(env::var_os("LD_PRELOAD"));
        let libraries = libraries.chain(assignment.mpi_library.clone());
        command.env("LD_PRELOAD", libraries.collect::<Vec<OsString>>().join(":".as_ref()));
    }
    Ok(command)
}

/// A terminal if the launcher gives its processes one, since C then sends each line as it comes.
fn output_channel() -> io::Result<(OwnedFd, OwnedFd)> {
    if !io::stdout().is_terminal() {
        return io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into()));
    }
    let terminal = nix::pty::openpty(None, None)?;
    let mut settings = tcgetattr(&terminal.slave)?;
    cfmakeraw(&mut settings);
    tcsetattr(&terminal.slave, SetArg::TCSANOW, &settings)?;
    for end in [&terminal.master, &terminal.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok((terminal.master, terminal.slave))
}

/// Writes chunks until an empty one comes. Those that the process no longer reads count as written.
fn writer(
    mut sink: impl Write + Send + 'static,
    written: impl Fn() + Send + 'static,
) -> Sender<Vec<u8>> {
    let (sender, chunks) = channel::<Vec<u8>>();
    thread::spawn(move || {
        for chunk in chunks.iter().take_while(|chunk| !chunk.is_empty()) {
            let _ = sink.write_all(&chunk);
            written();
        }
    });
    sender
}

/// Sends on what the process prints, as far as the hub's credit goes.
fn relay(
    stream: Stream,
    mut source: File,
    credits: &Receiver<usize>,
    speaker: &Speaker,
    uplink: &Uplink,
) {
    let (mut credit, mut buffer) = (WINDOW, vec![0; 1 << 16]);
    loop {
        credit += credits.try_iter().sum::<usize>();
        if credit == 0 {
            let Ok(more) = credits.recv() else { return };
            credit = more;
            continue;
        }
        // A daemon that the process has left behind may hold the stream open for ever.
        let has_ended = speaker.is_buried.get().is_some();
        match poll(&mut [PollFd::new(source.as_fd(), PollFlags::POLLIN)], 500_u16) {
            Ok(0) if has_ended => break,
            Ok(0) | Err(_) => continue,
            Ok(_) => {}
        }
        let room = credit.min(buffer.len());
        let Ok(length @ 1..) = source.read(&mut buffer[..room]) else { break };
        credit -= length;
        speaker.hold_back();
        uplink.send(&Up::Text(stream, buffer[..length].to_vec()));
    }
    uplink.send(&Up::Text(stream, Vec::new()));
}

/// Sends on the process's events, and then how it ended.
fn watch(
    mut process: process::Child,
    ends: &[OwnedFd],
    speaker: &Arc<Speaker>,
    group: &Group,
    uplink: &Uplink,
) {
    let (pid, socket) = (Pid::from_raw(process.id() as i32), &speaker.socket);
    let status = thread::scope(|scope| {
        scope.spawn(|| {
            let _ = speaker.identify(pid.as_raw());
            let (speaker, group) = (speaker.clone(), group.clone());
            thread::spawn(move || {
                if speaker.has_broken_off(PollTimeout::NONE) {
                    thread::sleep(SCRIPTS_GRACE);
                    signal(&group, Signal::SIGKILL);
                }
            });
            for line in BufReader::new(socket).split(b'\n').map_while(Result::ok) {
                let event = match serde_json::from_slice(&line) {
                    Ok(event) => event,
                    // The process died while it wrote the line.
                    Err(cause) if cause.is_eof() => continue,
                    Err(cause) => {
                        let message = format!(
                            "cannot decode an event of the program: {cause}; use the libraries of \
                             this version of stencilguard"
                        );
                        Event::Abort { code: 1, message }
                    }
                };
                uplink.send(&Up::Event(event));
            }
        });
        // Until the process is reaped, no other group can have its number.
        let ending = waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
        if matches!(ending, Ok(WaitStatus::Exited(..))) && !orphans::end_in_time(pid, ends) {
            uplink.send(&Up::Outstayed);
        }
        let _ = killpg(pid, Signal::SIGKILL);
        *group.lock().unwrap() = None;
        speaker.hang_up();
        process.wait().expect("our child")
    });
    let killed = || Ending::Signal(status.signal().expect("a code or a signal"));
    uplink.send(&Up::Ended(status.code().map_or_else(killed, |code| Ending::Exit(code as u8))));
    let _ = speaker.is_buried.set(());
}
