//! Replicas on different hosts may see one disk at a path, or one each.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};

use super::{Kind, Proposal};

/// An empty file on the disk that a change goes to. The type of a file system would not tell: an NFS
/// server sees a local disk. The name is new, so no host has its absence cached.
pub fn probe(kind: Kind, path: &Path) -> Option<TempPath> {
    let target =
        matches!(kind, Kind::Open | Kind::Sync | Kind::Write).then(|| fs::canonicalize(path).ok());
    let target = target.flatten().unwrap_or(path.into());
    let folder = target.ancestors().skip(1).find(|folder| folder.is_dir())?;
    let prefix = format!(".stencilguard-{:016x}", rand::random::<u64>());
    NamedTempFile::with_prefix_in(prefix, folder).ok().map(NamedTempFile::into_temp_path)
}

/// A file that is being written on several disks, on one of them.
struct Instance {
    path: OsString,
    /// Those who see this disk.
    replicas: Vec<usize>,
    is_stale: bool,
}

/// Finds the files that were opened on a disk, and then written only on others.
#[derive(Default)]
pub struct Instances(Vec<Instance>);

impl Instances {
    /// Takes note of a change that is made on `disks`, which are lists of the replicas that see them.
    pub fn follow(&mut self, Proposal { kind, path, source, .. }: &Proposal, disks: &[Vec<usize>]) {
        let disk_of = |file: &Instance| {
            disks.iter().find(|disk| disk.iter().any(|replica| file.replicas.contains(replica)))
        };
        for file in self.0.iter_mut().filter(|file| [path, source].contains(&&file.path)) {
            match disk_of(file) {
                Some(disk) => file.replicas.clone_from(disk),
                None => {
                    file.is_stale |=
                        matches!(kind, Kind::Sync | Kind::Write) || file.path == *source
                }
            }
        }
        let is_reached =
            |file: &Instance, path: &OsString| file.path == *path && disk_of(file).is_some();
        match kind {
            Kind::Open => self.0.extend(disks.iter().map(|replicas| Instance {
                path: path.clone(),
                replicas: replicas.clone(),
                is_stale: false,
            })),
            Kind::Write => self.0.retain(|file| file.is_stale || file.path != *path),
            Kind::Remove => self.0.retain(|file| !is_reached(file, path)),
            Kind::Rename => {
                let moved = self.0.iter_mut().filter(|file| is_reached(file, source));
                moved.for_each(|file| file.path = path.clone());
            }
            Kind::MakeFolder | Kind::Link | Kind::Sync => {}
        }
    }

    /// Takes note that a replica has caught up with a write.
    pub fn mend(&mut self, path: &OsString, replica: usize) {
        self.0.retain(|file| file.path != *path || !file.replicas.contains(&replica));
    }

    /// Each such file, with a replica that sees it.
    pub fn stale(&self) -> BTreeSet<(usize, &OsString)> {
        let stale = self.0.iter().filter(|file| file.is_stale);
        stale.map(|file| (file.replicas[0], &file.path)).collect()
    }
}
