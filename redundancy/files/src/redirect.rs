//! What becomes of each kind of call. `real` is the C library's, with the path left open.

use std::ffi::{CStr, c_char, c_int};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, mem};

use libc::{O_ACCMODE, O_APPEND, O_CREAT, O_EXCL, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY, mode_t};

use crate::client::{Answer, Client, set_errno, with_client};
use crate::request::{self, Request, Verb};

/// A descriptor or a stream.
pub trait Handle: Copy {
    const FAILED: Self;

    unsafe fn descriptor(self) -> Option<c_int>;

    unsafe fn close(self) -> c_int;
}

impl Handle for c_int {
    const FAILED: Self = -1;

    unsafe fn descriptor(self) -> Option<c_int> {
        (self >= 0).then_some(self)
    }

    unsafe fn close(self) -> c_int {
        libc::close(self)
    }
}

impl Handle for *mut libc::FILE {
    const FAILED: Self = std::ptr::null_mut();

    unsafe fn descriptor(self) -> Option<c_int> {
        (!self.is_null()).then(|| libc::fileno(self))
    }

    unsafe fn close(self) -> c_int {
        libc::fclose(self)
    }
}

fn failure<H: Handle>(error: &io::Error) -> H {
    set_errno(error);
    H::FAILED
}

/// Opens a file, or its shadow. `real` also hears whether it is the shadow, which exists already.
pub unsafe fn open<H: Handle>(
    (at, path): (c_int, *const c_char),
    (flags, mode): (c_int, mode_t),
    real: impl Fn(*const c_char, bool) -> H,
) -> H {
    let writes = flags & O_ACCMODE != O_RDONLY || flags & (O_CREAT | O_TRUNC) != 0;
    let outcome = with_client(|client| {
        if flags & (libc::O_PATH | libc::O_DIRECTORY) != 0 {
            return None;
        }
        let found = status(at, path);
        let (answer, new_mode) = if writes {
            found.is_none_or(|found| is_regular(&found)).then_some(())?;
            let mode = if flags & O_CREAT == 0 { 0 } else { mode & 0o777 & !umask() };
            let request = Request::new(Verb::Open, client.resolve(at, path)?);
            let answer = client.ask(&Request { flags, number: mode.into(), ..request });
            (answer, Some(mode).filter(|mode| found.is_none() && mode & 0o600 != 0o600))
        } else {
            has_shadow(client, &found?).then_some(())?;
            (shadow_to_read(client, at, path)?, None)
        };
        Some(answer.and_then(|answer| {
            let handle = real(answer.shadow.as_ptr(), true);
            let descriptor = handle.descriptor().ok_or_else(io::Error::last_os_error)?;
            // The real file had to stay writable, and gets `new_mode` when it is written out.
            if writes && libc::flock(descriptor, libc::LOCK_SH) != 0
                || new_mode.is_some_and(|mode| libc::fchmod(descriptor, mode) != 0)
            {
                let error = io::Error::last_os_error();
                handle.close();
                return Err(error);
            }
            Ok(handle)
        }))
    });
    outcome
        .map_or_else(|| real(path, false), |opened| opened.unwrap_or_else(|error| failure(&error)))
}

/// A shadow exists already, and NFS gives a shared lock only to a descriptor that can read.
pub fn for_shadow(flags: c_int) -> c_int {
    let access = if flags & O_ACCMODE == O_WRONLY { O_RDWR } else { flags & O_ACCMODE };
    flags & !(O_EXCL | O_ACCMODE) | access
}

/// The same as [`open`] for a stream. `real` takes the path and the mode.
pub unsafe fn open_stream(
    path: *const c_char,
    mode: *const c_char,
    real: impl Fn(*const c_char, *const c_char) -> *mut libc::FILE,
) -> *mut libc::FILE {
    let text = CStr::from_ptr(mode).to_bytes_with_nul();
    let (letters, rest) =
        text.split_at(text.iter().position(|byte| b",\0".contains(byte)).unwrap_or(0));
    let creation = match letters.first() {
        Some(b'w') => O_CREAT | O_TRUNC,
        Some(b'a') => O_CREAT | O_APPEND,
        _ => 0,
    };
    let access = match creation {
        _ if letters.contains(&b'+') => O_RDWR,
        0 => O_RDONLY,
        _ => O_WRONLY,
    };
    let flags = creation | access | if letters.contains(&b'x') { O_EXCL } else { 0 };
    open((libc::AT_FDCWD, path), (flags, 0o666), |path, is_shadow| {
        if !is_shadow {
            return real(path, mode);
        }
        let mut mode: Vec<u8> = letters.iter().copied().filter(|&letter| letter != b'x').collect();
        if access == O_WRONLY {
            mode.insert(1, b'+');
        }
        mode.extend(rest);
        let stream = real(path, mode.as_ptr().cast());
        // "a" starts at the end, and "a+" does not.
        if access == O_WRONLY && flags & O_APPEND != 0 && !stream.is_null() {
            libc::fseek(stream, 0, libc::SEEK_END);
        }
        stream
    })
}

/// Makes a call that closes `descriptor`. If that is the last of a shadow, it is written out.
pub unsafe fn close<H: Handle>(descriptor: Option<c_int>, real: impl FnOnce() -> H) -> H {
    let was_shadow = descriptor.is_some_and(|descriptor| is_shadow(descriptor));
    let result = real();
    let closed = |client: &Client| client.sweep().err();
    was_shadow.then(|| with_client(closed)).flatten().map_or(result, |error| failure(&error))
}

/// Passes on the result of a wait, once the files that a child closed by ending are written out.
pub fn reap(result: c_int, has_ended: impl FnOnce(c_int) -> bool) -> c_int {
    if has_ended(result) {
        // A file that cannot be written fails the job at the hub.
        with_client(|client| client.sweep().ok());
    }
    result
}

/// Has the real file follow a shadow that is appended to, and has been cut to `length`.
pub unsafe fn cut(descriptor: c_int, length: u64) -> c_int {
    if libc::fcntl(descriptor, libc::F_GETFL) & O_APPEND == 0 || !is_shadow(descriptor) {
        return 0;
    }
    let request = |path| Request { number: length, ..Request::new(Verb::Cut, path) };
    change(|_| fs::read_link(format!("/proc/self/fd/{descriptor}")).ok().map(request), || 0)
}

/// It allocates nothing, since a child closes descriptors between `fork` and `exec`.
pub unsafe fn is_shadow(descriptor: c_int) -> bool {
    let is_within = |client: &Client| {
        let (mut link, mut target) = ([0; 32], [0_u8; libc::PATH_MAX as usize]);
        write!(&mut link[..], "/proc/self/fd/{descriptor}").ok()?;
        let length = libc::readlink(link.as_ptr().cast(), target.as_mut_ptr().cast(), target.len());
        let target = std::ffi::OsStr::from_bytes(target.get(..length as usize)?);
        Some(Path::new(target).parent() == Some(&client.folder))
    };
    with_client(is_within) == Some(true)
}

/// Gives the status of a file, or of its shadow. Fortran finds its open files by their inodes.
pub unsafe fn stat(at: c_int, path: *const c_char, found: *mut libc::stat, flags: c_int) -> c_int {
    let real =
        |path: *const c_char| libc::syscall(libc::SYS_newfstatat, at, path, found, flags) as c_int;
    let code = real(path);
    let shadowed = |client: &Client| {
        // The question may have the shadow written out, which changes the real file.
        let answer = has_shadow(client, &*found).then(|| shadow_to_read(client, at, path))?;
        let answer = answer.transpose();
        Some(answer.map(|shadow| real(shadow.as_ref().map_or(path, |s| s.shadow.as_ptr()))))
    };
    let outcome = (code == 0).then(|| with_client(shadowed)).flatten();
    outcome.unwrap_or(Ok(code)).unwrap_or_else(|error| failure(&error))
}

/// Has the supervisor make the change that `request` describes, if it describes one.
pub fn change(
    request: impl FnOnce(&Client) -> Option<Request>,
    real: impl FnOnce() -> c_int,
) -> c_int {
    match with_client(|client| Some(client.ask(&request(client)?).map(drop))) {
        Some(outcome) => outcome.map_or_else(|error| failure(&error), |()| 0),
        None => real(),
    }
}

/// Returns the result of `work` as a C return code, or `None` if the call is not the program's.
pub fn run_with_client(work: impl FnOnce(&Client) -> io::Result<()>) -> Option<c_int> {
    let outcome = with_client(|client| Some(work(client)))?;
    Some(outcome.map_or_else(|error| failure(&error), |()| 0))
}

/// Asking `umask` would change it for a moment, under other threads.
pub fn umask() -> mode_t {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    mask.and_then(|mask| mode_t::from_str_radix(mask.trim(), 8).ok()).unwrap_or(0)
}

unsafe fn shadow_to_read(
    client: &Client,
    at: c_int,
    path: *const c_char,
) -> Option<io::Result<Answer>> {
    let answer = client.ask(&Request::new(Verb::Read, client.resolve(at, path)?));
    Some(answer).filter(|answer| !answer.as_ref().is_ok_and(|answer| answer.shadow.is_empty()))
}

fn has_shadow(client: &Client, found: &libc::stat) -> bool {
    is_regular(found) && request::shadow_of(&client.folder, found.st_dev, found.st_ino).exists()
}

fn is_regular(found: &libc::stat) -> bool {
    found.st_mode & libc::S_IFMT == libc::S_IFREG
}

unsafe fn status(at: c_int, path: *const c_char) -> Option<libc::stat> {
    let mut found = mem::zeroed();
    (stat(at, path, &mut found, 0) == 0).then_some(found)
}
