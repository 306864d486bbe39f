//! The running `mpirun` of the MPI.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{Input, News};
use crate::{Job, Mpi, os, placement, wire};

/// How long it gets to end by itself, and then to clean up when told to end.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct RealLauncher {
    process: Child,
    _hosts: Option<NamedTempFile>,
    login: Option<NamedTempFile>,
}

impl RealLauncher {
    pub fn start(
        job: &Job,
        invitation: &str,
        attempt: usize,
        inbox: &Sender<Input>,
    ) -> io::Result<Self> {
        let hosts = job.has_other_hosts().then(|| host_file(job)).transpose()?;
        let (words, their_words) = io::pipe()?;
        let mut command =
            job.launcher.command(job.layout.processes(), hosts.as_ref().map(|f| f.path()));
        let is_remote = hosts.is_some() && job.launcher.mpi() == Mpi::OpenMpi;
        let login = is_remote.then(|| wrap_login(&mut command)).transpose()?;
        command.args(&job.supervisor).env(wire::HUB, invitation);
        command.stdin(Stdio::null()).stdout(their_words.try_clone()?).stderr(their_words);
        // In a group of its own it misses Ctrl-C, on which it would kill the job.
        let process = os::set_apart(&mut command).spawn()?;
        let inbox = inbox.clone();
        thread::spawn(move || {
            for line in BufReader::new(words).split(b'\n').map_while(Result::ok) {
                let _ =
                    inbox.send(Input::Of(attempt, News::LauncherSaid([&line[..], b"\n"].concat())));
            }
        });
        Ok(Self { process, _hosts: hosts, login })
    }

    /// From now on, it does not hear of a host that is lost.
    pub fn deafen(&mut self) {
        self.login = None;
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }

    /// Its exit code says nothing: it knows only the supervisors.
    pub fn end(mut self) {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let began = Instant::now();
            while !self.has_ended() && began.elapsed() < PATIENCE {
                thread::sleep(Duration::from_millis(2));
            }
            if !self.has_ended() {
                let _ = killpg(Pid::from_raw(self.process.id() as i32), signal);
            }
        }
        let _ = self.process.wait();
    }
}

fn host_file(job: &Job) -> io::Result<NamedTempFile> {
    let hosts = placement::spread(&job.layout, job.hosts.len());
    let lines: String = hosts.into_iter().flat_map(|host| [&job.hosts[host], "\n"]).collect();
    temporary(&lines)
}

/// Open MPI ends the job when a login to another host fails, however late. So it logs in to each
/// from here, through a script that tells of failure only for as long as the script exists.
fn wrap_login(command: &mut Command) -> io::Result<NamedTempFile> {
    const AGENT: &str = "OMPI_MCA_plm_rsh_agent";
    let agents = env::var(AGENT).unwrap_or("ssh -x".into());
    let script = temporary(r#""$@" || [ ! -e "$0" ]"#)?;
    let agent = agents.split(':').next().unwrap_or_default();
    command.env(AGENT, format!("sh {} {agent}", script.path().display()));
    command.env("OMPI_MCA_plm_rsh_no_tree_spawn", "1").env("OMPI_MCA_routed", "direct");
    Ok(script)
}

fn temporary(text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::with_prefix("stencilguard-")?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}
