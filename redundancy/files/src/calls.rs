//! The C library's functions, under all the names that programs reach them by.

use std::ffi::{VaList, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use libc::{AT_FDCWD, AT_REMOVEDIR, FILE, iovec, mode_t, off_t, pid_t};

use crate::client::{absolute, path_of};
use crate::redirect::{self, Handle, change, umask};
use crate::request::{Request, Verb};
use crate::sync::{sync_all_shadows, sync_descriptor, sync_mapping, sync_write};

type Text = *const c_char;

/// Exports a function under each of its names. In its body, `real` is the next definition of that name.
macro_rules! export {
    ($(fn $($name:ident)|+ ($($parameters:tt)*) -> $result:ty $(, with $real:ident)? $body:block)*) => {
        $(export!(@each [$($name)+] ($($parameters)*) $result, [$($real)?] $body);)*
    };
    (@each [$($name:ident)+] $parameters:tt $result:ty, $real:tt $body:block) => {
        $(export!(@one $name $parameters $result, $real $body);)+
    };
    (@one $name:ident $parameters:tt $result:ty, [$($real:ident)?] $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $parameters -> $result {
            $(
                static ADDRESS: OnceLock<usize> = OnceLock::new();
                let name = concat!(stringify!($name), "\0").as_ptr().cast();
                let address = *ADDRESS.get_or_init(|| libc::dlsym(libc::RTLD_NEXT, name) as usize);
                let $real = std::mem::transmute::<usize, unsafe extern "C" fn $parameters -> $result>(address);
            )?
            $body
        }
    };
}

/// Returns the variadic `mode` argument of `open`, which a caller passes only if `flags` create a file.
unsafe fn read_mode(flags: c_int, mut arguments: VaList<'_>) -> mode_t {
    let creates_file = flags & libc::O_CREAT != 0 || flags & libc::O_TMPFILE == libc::O_TMPFILE;
    if creates_file { arguments.next_arg() } else { 0 }
}

export! {
    fn openat | openat64 (at: c_int, path: Text, flags: c_int, arguments: ...) -> c_int, with real {
        let mode = read_mode(flags, arguments);
        redirect::open((at, path), (flags, mode), |path, is_shadow| {
            real(at, path, if is_shadow { redirect::for_shadow(flags) } else { flags }, mode)
        })
    }

    fn open | open64 (path: Text, flags: c_int, arguments: ...) -> c_int {
        openat(AT_FDCWD, path, flags, read_mode(flags, arguments))
    }

    fn __openat_2 | __openat64_2 (at: c_int, path: Text, flags: c_int) -> c_int {
        openat(at, path, flags, 0)
    }

    fn __open_2 | __open64_2 (path: Text, flags: c_int) -> c_int {
        openat(AT_FDCWD, path, flags, 0)
    }

    fn creat | creat64 (path: Text, mode: mode_t) -> c_int {
        openat(AT_FDCWD, path, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, mode)
    }

    fn fopen | fopen64 (path: Text, mode: Text) -> *mut FILE, with real {
        redirect::open_stream(path, mode, |path, mode| real(path, mode))
    }

    fn freopen | freopen64 (path: Text, mode: Text, stream: *mut FILE) -> *mut FILE, with real {
        let reopen = || redirect::open_stream(path, mode, |path, mode| real(path, mode, stream));
        redirect::close(stream.descriptor(), reopen)
    }

    fn close (descriptor: c_int) -> c_int, with real {
        redirect::close(Some(descriptor), || real(descriptor))
    }

    fn fclose (stream: *mut FILE) -> c_int, with real {
        redirect::close(stream.descriptor(), || real(stream))
    }

    fn dup2 (from: c_int, to: c_int) -> c_int, with real {
        redirect::close(Some(to), || real(from, to))
    }

    fn dup3 (from: c_int, to: c_int, flags: c_int) -> c_int, with real {
        redirect::close(Some(to), || real(from, to, flags))
    }

    fn fsync | fdatasync (descriptor: c_int) -> c_int, with real {
        sync_descriptor(descriptor).unwrap_or_else(|| real(descriptor))
    }

    fn syncfs (descriptor: c_int) -> c_int, with real {
        if sync_all_shadows() == 0 { real(descriptor) } else { -1 }
    }

    // It cannot report an error. The changes then stay in the shadow, until it is closed.
    fn sync () -> (), with real {
        sync_all_shadows();
        real();
    }

    fn msync (address: *mut c_void, length: usize, flags: c_int) -> c_int, with real {
        match real(address, length, flags) {
            0 if flags & libc::MS_SYNC != 0 => sync_mapping(address.addr()..address.addr() + length),
            code => code,
        }
    }

    fn write (descriptor: c_int, data: *const c_void, length: usize) -> isize, with real {
        sync_write(descriptor, real(descriptor, data, length))
    }

    fn pwrite | pwrite64 (descriptor: c_int, data: *const c_void, length: usize, offset: off_t) -> isize, with real {
        sync_write(descriptor, real(descriptor, data, length, offset))
    }

    fn writev (descriptor: c_int, buffers: *const iovec, count: c_int) -> isize, with real {
        sync_write(descriptor, real(descriptor, buffers, count))
    }

    fn pwritev | pwritev64 (descriptor: c_int, buffers: *const iovec, count: c_int, offset: off_t) -> isize, with real {
        sync_write(descriptor, real(descriptor, buffers, count, offset))
    }

    fn system (command: Text) -> c_int, with real {
        redirect::reap(real(command), |_| true)
    }

    fn pclose (stream: *mut FILE) -> c_int, with real {
        redirect::reap(real(stream), |_| true)
    }

    fn wait4 (pid: pid_t, status: *mut c_int, flags: c_int, usage: *mut libc::rusage) -> pid_t, with real {
        redirect::reap(real(pid, status, flags, usage), |child| child > 0)
    }

    fn wait3 (status: *mut c_int, flags: c_int, usage: *mut libc::rusage) -> pid_t {
        wait4(-1, status, flags, usage)
    }

    fn waitpid (pid: pid_t, status: *mut c_int, flags: c_int) -> pid_t {
        wait4(pid, status, flags, std::ptr::null_mut())
    }

    fn wait (status: *mut c_int) -> pid_t {
        waitpid(-1, status, 0)
    }

    fn waitid (kind: libc::idtype_t, id: libc::id_t, child: *mut libc::siginfo_t, flags: c_int) -> c_int, with real {
        let has_found = |code| code == 0 && child.as_ref().is_none_or(|child| child.si_pid() != 0);
        redirect::reap(real(kind, id, child, flags), has_found)
    }

    // A shadow is this process's alone, and its lock tells the supervisor that it is open.
    fn flock (descriptor: c_int, operation: c_int) -> c_int, with real {
        if redirect::is_shadow(descriptor) { 0 } else { real(descriptor, operation) }
    }

    fn fstatat | fstatat64 (at: c_int, path: Text, found: *mut libc::stat, flags: c_int) -> c_int {
        redirect::stat(at, path, found, flags)
    }

    fn stat | stat64 (path: Text, found: *mut libc::stat) -> c_int {
        redirect::stat(AT_FDCWD, path, found, 0)
    }

    fn lstat | lstat64 (path: Text, found: *mut libc::stat) -> c_int {
        redirect::stat(AT_FDCWD, path, found, libc::AT_SYMLINK_NOFOLLOW)
    }

    fn truncate | truncate64 (path: Text, length: off_t) -> c_int, with real {
        let request = |path| Request { number: length as u64, ..Request::new(Verb::Truncate, path) };
        change(|client| client.resolve(AT_FDCWD, path).map(request), || real(path, length))
    }

    fn ftruncate | ftruncate64 (descriptor: c_int, length: off_t) -> c_int, with real {
        if real(descriptor, length) == 0 { redirect::cut(descriptor, length as u64) } else { -1 }
    }

    fn mkdirat (at: c_int, path: Text, mode: mode_t) -> c_int, with real {
        let request = |path| Request { number: (mode & !umask()).into(), ..Request::new(Verb::MakeFolder, path) };
        change(|client| client.resolve(at, path).map(request), || real(at, path, mode))
    }

    fn mkdir (path: Text, mode: mode_t) -> c_int {
        mkdirat(AT_FDCWD, path, mode)
    }

    fn unlinkat (at: c_int, path: Text, flags: c_int) -> c_int, with real {
        let request = |path| Request { flags, ..Request::new(Verb::Remove, path) };
        change(|client| client.resolve(at, path).map(request), || real(at, path, flags))
    }

    fn unlink (path: Text) -> c_int {
        unlinkat(AT_FDCWD, path, 0)
    }

    fn rmdir (path: Text) -> c_int {
        unlinkat(AT_FDCWD, path, AT_REMOVEDIR)
    }

    fn remove (path: Text) -> c_int {
        let code = unlink(path);
        if code != 0 && *libc::__errno_location() == libc::EISDIR { rmdir(path) } else { code }
    }

    fn renameat2 (from_at: c_int, from: Text, at: c_int, path: Text, flags: c_uint) -> c_int, with real {
        change(
            |client| {
                let request = Request::new(Verb::Rename, client.resolve(at, path)?);
                Some(Request { source: absolute(from_at, from)?, flags: flags as c_int, ..request })
            },
            || real(from_at, from, at, path, flags),
        )
    }

    fn renameat (from_at: c_int, from: Text, at: c_int, path: Text) -> c_int {
        renameat2(from_at, from, at, path, 0)
    }

    fn rename (from: Text, path: Text) -> c_int {
        renameat2(AT_FDCWD, from, AT_FDCWD, path, 0)
    }

    fn linkat (from_at: c_int, from: Text, at: c_int, path: Text, flags: c_int) -> c_int, with real {
        change(
            |client| {
                let request = Request::new(Verb::Link, client.resolve(at, path)?);
                Some(Request { source: client.resolve(from_at, from)?, ..request })
            },
            || real(from_at, from, at, path, flags),
        )
    }

    fn link (from: Text, path: Text) -> c_int {
        linkat(AT_FDCWD, from, AT_FDCWD, path, 0)
    }

    fn symlinkat (target: Text, at: c_int, path: Text) -> c_int, with real {
        change(
            |client| {
                let request = Request::new(Verb::Symlink, client.resolve(at, path)?);
                Some(Request { source: path_of(target)?.into(), ..request })
            },
            || real(target, at, path),
        )
    }

    fn symlink (target: Text, path: Text) -> c_int {
        symlinkat(target, AT_FDCWD, path)
    }
}
