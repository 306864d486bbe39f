//! Serves a process's requests about files, one at a time, and keeps its shadows.

mod updates;

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use nix::libc::{self, O_ACCMODE, O_APPEND, O_CREAT, O_EXCL, O_NOFOLLOW, O_TRUNC, O_WRONLY};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use regex::bytes::RegexSet;

use super::request::{self, Request, Verb};
use super::shadow::{self, Durability, Shadow};
use super::{Digest, Kind, Plea, Proposal, Ruling, Shadowing, volumes};

pub type Plead = Arc<dyn Fn(Plea) + Send + Sync>;

pub struct Desk {
    folder: PathBuf,
    replica: usize,
    exempt: RegexSet,
    spans_hosts: bool,
    /// In the order of opening.
    shadows: Vec<Shadow>,
    plead: Plead,
    rulings: Receiver<Ruling>,
}

impl Desk {
    pub fn new(shadowing: &Shadowing, plead: Plead, rulings: Receiver<Ruling>) -> io::Result<Self> {
        Ok(Self {
            folder: shadowing.folder.clone().into(),
            replica: shadowing.replica,
            exempt: RegexSet::new(&shadowing.exempt).map_err(io::Error::other)?,
            spans_hosts: shadowing.spans_hosts,
            shadows: Vec::new(),
            plead,
            rulings,
        })
    }

    pub fn attend(&mut self, mut client: UnixStream) -> io::Result<()> {
        if getsockopt(&client, PeerCredentials)?.uid() != nix::unistd::geteuid().as_raw() {
            return Ok(());
        }
        let request =
            Request::decode(&request::receive(&client)?).ok_or(io::ErrorKind::InvalidData)?;
        let (code, name) =
            self.serve(&request).map_or_else(|e| (code_of(&e), None), |name| (0, name));
        let name = name.unwrap_or_default();
        client.write_all(&request::frame(
            &[&code.to_le_bytes(), name.as_os_str().as_bytes()].concat(),
        ))?;
        // The client locks its shadow meanwhile.
        client.read(&mut [0]).map(drop)
    }

    /// Returns the shadow that the process is to use.
    fn serve(&mut self, request: &Request) -> io::Result<Option<PathBuf>> {
        let Request { verb, flags, number, path, source } = request;
        let swept = self.write_out(Shadow::is_released);
        let change = |kind, make: &dyn Fn() -> io::Result<()>| {
            self.agree(proposal(kind, path), |_| make()).map(|_| None)
        };
        match verb {
            Verb::Closed => swept.map(|()| None),
            Verb::Read => {
                let shadow = self.index_at(path).map(|index| &mut self.shadows[index]);
                shadow.map(|s| s.allow_reading().map(|()| s.name.clone())).transpose()
            }
            Verb::Open => self.open(path, *flags, *number as u32).map(Some),
            Verb::Sync => {
                let is_selected = |s: &Shadow| path.as_os_str().is_empty() || s.name == *path;
                self.sync_shadows(is_selected, Durability::Disk).map(|()| None)
            }
            // A file that could not be written must not replace another.
            Verb::Rename => {
                swept.and_then(|()| self.rename(source, path, *flags as u32)).map(|()| None)
            }
            Verb::MakeFolder => {
                change(Kind::MakeFolder, &|| DirBuilder::new().mode(*number as u32).create(path))
            }
            Verb::Remove if *flags == libc::AT_REMOVEDIR => {
                change(Kind::Remove, &|| fs::remove_dir(path))
            }
            Verb::Remove => self.remove(path).map(|()| None),
            Verb::Link => {
                self.sync_shadows_under(source)?;
                self.agree(proposal(Kind::Link, path), |_| fs::hard_link(source, path))
                    .map(|_| None)
            }
            Verb::Symlink => change(Kind::Link, &|| symlink(source, path)),
            Verb::Truncate => match self.index_at(path) {
                Some(index) => self.truncate(index, *number).map(|()| None),
                None => {
                    change(Kind::Open, &|| File::options().write(true).open(path)?.set_len(*number))
                }
            },
            Verb::Cut => {
                let index = self.shadows.iter().position(|s| s.name == *path && s.only_appends());
                index.map_or(Ok(()), |index| self.truncate(index, *number)).map(|()| None)
            }
        }
    }

    fn truncate(&mut self, index: usize, length: u64) -> io::Result<()> {
        let shadow = &self.shadows[index];
        self.agree(proposal(Kind::Open, &shadow.path), |_| shadow.cut_real(length))?;
        self.shadows[index].cut(length)
    }

    fn remove(&mut self, path: &Path) -> io::Result<()> {
        // NFS keeps a link to a file that is removed while it is open.
        let is_last = fs::symlink_metadata(path).is_ok_and(|f| f.is_file() && f.nlink() == 1);
        let doomed = self.index_at(path).filter(|_| is_last);
        self.agree(proposal(Kind::Remove, path), |_| fs::remove_file(path))?;
        for (index, shadow) in self.shadows.iter_mut().enumerate() {
            shadow.is_scratch |=
                Some(index) == doomed || shadow.path == path && shadow.has_lost_its_file();
        }
        Ok(())
    }

    fn open(&mut self, path: &Path, flags: i32, mode: u32) -> io::Result<PathBuf> {
        let mut options = File::options();
        options.read(true).write(true);
        self.agree(proposal(Kind::Open, path), |_| {
            let creation = flags & (O_CREAT | O_EXCL | O_NOFOLLOW);
            let file = options.clone().custom_flags(creation).mode(mode | 0o600).open(path)?;
            // It is not emptied unless it can be written out.
            shadow::check_locking(&file)?;
            if flags & O_TRUNC == 0 { Ok(()) } else { file.set_len(0) }
        })?;
        let real = options.open(path)?;
        let name = self.name_for(&real.metadata()?);
        if self.shadows.iter().all(|shadow| shadow.name != name) {
            self.shadows.push(Shadow::new(path.into(), name.clone(), real)?);
        }
        let shadow = self.shadows.iter_mut().find(|shadow| shadow.name == name).expect("a shadow");
        if flags & O_TRUNC != 0 {
            shadow.cut(0)?;
        }
        if flags & O_APPEND == 0 {
            shadow.allow_writing_anywhere()?;
        } else if flags & O_ACCMODE != O_WRONLY {
            shadow.allow_reading()?;
        }
        Ok(name)
    }

    fn rename(&mut self, source: &Path, path: &Path, flags: u32) -> io::Result<()> {
        self.sync_shadows_under(source)?;
        if flags & libc::RENAME_EXCHANGE != 0 {
            self.sync_shadows_under(path)?;
        }
        let digest = if fs::symlink_metadata(source).is_ok_and(|found| found.is_file()) {
            let digest = File::open(source).and_then(|file| shadow::digest_of(&file, &self.exempt));
            digest.unwrap_or_else(|_| Digest::create_unique())
        } else {
            Digest::default()
        };
        let proposal = Proposal { source: source.into(), digest, ..proposal(Kind::Rename, path) };
        let flags = RenameFlags::from_bits_retain(flags);
        let moved = self.index_at(source);
        match self.agree(proposal, |_| Ok(renameat2(AT_FDCWD, source, AT_FDCWD, path, flags)?))? {
            Ruling::SetAside => fs::rename(source, shadow::aside(path, self.replica))?,
            // It has made up a name of its own, and a sibling's file has been taken.
            Ruling::Done { source: taken, .. } if taken != source => {
                moved.map_or(Ok(()), |index| self.adopt(index, path))?;
                let _ = fs::remove_file(source);
            }
            _ => {}
        }
        for shadow in &mut self.shadows {
            if let Ok(relative_path) = shadow.path.strip_prefix(source) {
                shadow.path = path.iter().chain(relative_path).collect();
            }
        }
        Ok(())
    }

    /// Has a shadow stand for the file that is now at `path`.
    fn adopt(&mut self, index: usize, path: &Path) -> io::Result<()> {
        let real = File::options().read(true).write(true).open(path)?;
        let name = self.name_for(&real.metadata()?);
        self.shadows[index].path = path.into();
        self.shadows[index].adopt(real, name)
    }

    pub fn flush(&mut self, by_vote: bool) {
        let written = match by_vote {
            true => self.write_out(|_| true),
            false => {
                self.shadows.iter().map(|shadow| shadow.write_out(false)).fold(Ok(()), Result::and)
            }
        };
        (self.plead)(Plea::Flushed(written.err().map_or(0, |error| code_of(&error))));
    }

    /// Has the replicas agree on some shadows. One that could not be written stays in the folder.
    fn write_out(&mut self, is_due: impl Fn(&Shadow) -> bool) -> io::Result<()> {
        let mut outcome = Ok(());
        while let Some(index) = self.shadows.iter().position(&is_due) {
            let mut shadow = self.shadows.remove(index);
            if shadow.is_scratch {
                outcome = outcome.and(shadow.remove());
                continue;
            }
            let digest =
                shadow.get_final_update().and_then(|update| shadow.digest(&update, &self.exempt));
            let digest = digest.unwrap_or_else(|_| Digest::create_unique());
            let proposal = Proposal { digest, ..proposal(Kind::Write, &shadow.path) };
            outcome = outcome.and(match self.agree(proposal, |again| shadow.write_out(again)) {
                Ok(Ruling::SetAside) => {
                    shadow.set_aside(self.replica).and_then(|()| shadow.remove())
                }
                Ok(_) => shadow.remove(),
                Err(error) if error.raw_os_error() == Some(libc::ECANCELED) => {
                    self.shadows.insert(index, shadow);
                    return Err(error);
                }
                Err(error) => shadow.abandon().and(Err(error)),
            });
        }
        outcome
    }

    /// Proposes a change, and makes it if that falls to this supervisor.
    fn agree(
        &self,
        proposal: Proposal,
        make: impl Fn(bool) -> io::Result<()>,
    ) -> io::Result<Ruling> {
        let probe = self.spans_hosts.then(|| volumes::probe(proposal.kind, proposal.path.as_ref()));
        let name = probe.iter().flatten().next().map(|probe| probe.as_os_str().into());
        (self.plead)(Plea::Propose(Proposal { probe: name, ..proposal }));
        loop {
            match self.rulings.recv().unwrap_or(Ruling::Dropped) {
                Ruling::Perform { again } => {
                    let code = make(again).err().map_or(0, |error| code_of(&error));
                    let was_made = again && [libc::EEXIST, libc::ENOENT].contains(&code);
                    (self.plead)(Plea::Performed(if was_made { 0 } else { code }));
                }
                Ruling::Dropped => return Err(io::Error::from_raw_os_error(libc::ECANCELED)),
                Ruling::Done { code: code @ 1.., .. } => {
                    return Err(io::Error::from_raw_os_error(code));
                }
                ruling => return Ok(ruling),
            }
        }
    }

    /// Which shadow stands for the file at `path`.
    fn index_at(&self, path: &Path) -> Option<usize> {
        let name = self.name_for(&fs::metadata(path).ok()?);
        self.shadows.iter().position(|shadow| shadow.name == name)
    }

    fn name_for(&self, file: &Metadata) -> PathBuf {
        request::shadow_of(&self.folder, file.dev(), file.ino())
    }
}

fn proposal(kind: Kind, path: &Path) -> Proposal {
    let (source, digest) = (OsString::new(), Digest::default());
    Proposal { kind, path: path.into(), source, digest, probe: None }
}

fn code_of(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(libc::EIO)
}
