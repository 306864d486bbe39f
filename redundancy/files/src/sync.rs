//! The calls that make a file durable. For a shadow, the supervisor writes and syncs the real file.
//!
//! Each function returns what the C library would: -1 with `errno` set on failure.

use std::ffi::{OsStr, c_int};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::client::Client;
use crate::redirect::{is_shadow, run_with_client};
use crate::request::{Request, Verb};

/// Returns `None` if `descriptor` is not that of a shadow.
pub unsafe fn sync_descriptor(descriptor: c_int) -> Option<c_int> {
    is_shadow(descriptor).then_some(())?;
    run_with_client(|client| {
        request_sync(client, fs::read_link(format!("/proc/self/fd/{descriptor}"))?)
    })
}

/// Passes on the `result` of a write, after a sync if `descriptor` was opened with `O_SYNC` or `O_DSYNC`.
pub unsafe fn sync_write(descriptor: c_int, result: isize) -> isize {
    // `O_SYNC` includes the bit of `O_DSYNC`.
    let is_synchronous = result > 0 && libc::fcntl(descriptor, libc::F_GETFL) & libc::O_DSYNC != 0;
    if is_synchronous && sync_descriptor(descriptor) == Some(-1) { -1 } else { result }
}

pub fn sync_all_shadows() -> c_int {
    run_with_client(|client| request_sync(client, PathBuf::new())).unwrap_or(0)
}

/// Syncs the shadows that are mapped anywhere within `addresses`.
pub fn sync_mapping(addresses: Range<usize>) -> c_int {
    let sync_shadows = |client: &Client| {
        let maps = fs::read("/proc/self/maps")?;
        for (mapped, path) in maps.split(|&byte| byte == b'\n').filter_map(parse_file_mapping) {
            let overlaps = mapped.start < addresses.end && addresses.start < mapped.end;
            if overlaps && path.parent() == Some(&client.folder) {
                request_sync(client, path.into())?;
            }
        }
        Ok(())
    };
    run_with_client(sync_shadows).unwrap_or(0)
}

/// Returns the addresses and the path in a `line` of `/proc/self/maps`, if it maps a file.
fn parse_file_mapping(line: &[u8]) -> Option<(Range<usize>, &Path)> {
    let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
    let mut addresses = str::from_utf8(fields).ok()?.split(['-', ' ']);
    let mut parse_address = || usize::from_str_radix(addresses.next()?, 16).ok();
    Some((parse_address()?..parse_address()?, OsStr::from_bytes(path).as_ref()))
}

fn request_sync(client: &Client, shadow: PathBuf) -> io::Result<()> {
    client.ask(&Request::new(Verb::Sync, shadow)).map(drop)
}
