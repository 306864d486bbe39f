//! The supervisor's part in its process's files: a socket, and a thread that has the desk serve it.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use super::desk::{Desk, Plead};
use super::{Plea, Ruling, Shadowing, request, shadow};

/// How often the shadows are checked for new lines.
const LINE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// The supervisor's handle on the service.
pub struct Service {
    /// For the process.
    pub variables: [(&'static str, OsString); 3],
    desk: Arc<Mutex<Desk>>,
    rulings: Sender<Ruling>,
    line_polls: Sender<()>,
    plead: Plead,
    replica: usize,
    folder: PathBuf,
}

impl Service {
    pub fn start(
        shadowing: &Shadowing,
        plead: impl Fn(Plea) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let folder = PathBuf::from(&shadowing.folder);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        shadow::check_locking(&tempfile::tempfile_in(&folder)?).map_err(|cause| {
            io::Error::other(format!(
                "files in {} cannot be locked: {cause}; work in a folder that has flock, which \
                 Lustre gives with the mount option `flock`",
                folder.display()
            ))
        })?;
        let name = format!("stencilguard-{:032x}", rand::random::<u128>());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        let (rulings, awaited) = channel();
        let plead: Plead = Arc::new(plead);
        let desk = Arc::new(Mutex::new(Desk::new(shadowing, plead.clone(), awaited)?));
        let serving = desk.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let _ = serving.lock().unwrap().attend(client);
            }
        });
        let (line_polls, polls) = channel();
        thread::spawn({
            let (desk, plead) = (desk.clone(), plead.clone());
            move || forward_new_lines(&desk, &polls, &plead)
        });
        let variables = [
            (request::SERVICE, name.into()),
            (request::FOLDER, shadowing.folder.clone()),
            (request::DIRECT, shadowing.direct.join("\n".as_ref())),
        ];
        Ok(Self { variables, desk, rulings, line_polls, plead, replica: shadowing.replica, folder })
    }

    /// Never blocks.
    pub fn obey(&self, ruling: Ruling) {
        match ruling {
            Ruling::Flush | Ruling::Salvage => {
                let desk = self.desk.clone();
                thread::spawn(move || desk.lock().unwrap().flush(ruling == Ruling::Flush));
            }
            Ruling::Look(probes) => {
                let (plead, own) = (self.plead.clone(), self.replica);
                thread::spawn(move || {
                    let seen = probes.iter().find(|(_, probe)| Path::new(probe).exists());
                    plead(Plea::Sees(seen.map_or(own, |&(replica, _)| replica)));
                });
            }
            Ruling::OfferLines => drop(self.line_polls.send(())),
            _ => drop(self.rulings.send(ruling)),
        }
    }

    /// Removes the folders, but any shadows in them only if all is known to be `written`.
    pub fn end(self, written: bool) {
        let _ =
            if written { fs::remove_dir_all(&self.folder) } else { fs::remove_dir(&self.folder) };
        let _ = self.folder.parent().map(fs::remove_dir);
    }
}

/// Reports new lines to the clerk, and answers its `polls`. It never waits for the `desk`, which may
/// itself be waiting for a sibling that has answered the poll.
fn forward_new_lines(desk: &Mutex<Desk>, polls: &Receiver<()>, plead: &Plead) {
    loop {
        match (polls.recv_timeout(LINE_CHECK_INTERVAL), desk.try_lock()) {
            (Ok(()), Ok(mut desk)) => desk.write_common_lines(),
            (Ok(()), Err(_)) => plead(Plea::OfferLines(Vec::new())),
            (Err(RecvTimeoutError::Timeout), Ok(desk)) if desk.has_new_lines() => {
                plead(Plea::HasNewLines);
            }
            (Err(RecvTimeoutError::Timeout), _) => {}
            (Err(RecvTimeoutError::Disconnected), _) => return,
        }
    }
}
