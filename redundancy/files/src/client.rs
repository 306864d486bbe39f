//! The way to the supervisor, and which calls take it.

use std::cell::Cell;
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int};
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use crate::request::{self, Request, Verb};
use crate::signals;

pub struct Client {
    service: SocketAddr,
    pub folder: PathBuf,
    direct: Vec<PathBuf>,
    /// The framed request of [`Client::sweep`].
    closed: Vec<u8>,
    /// The interposer's: whether this thread is in an MPI call, or belongs to the MPI runtime.
    is_inside_mpi: Option<extern "C" fn() -> bool>,
}

thread_local! {
    /// Calls that this library makes go straight on.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Does `work` on the program's behalf, unless the call is our own or MPI's. It leaves `errno` alone.
pub fn with_client<R>(work: impl FnOnce(&Client) -> Option<R>) -> Option<R> {
    static CLIENT: OnceLock<Option<Client>> = OnceLock::new();
    if IS_INSIDE.get() {
        return None;
    }
    let errno = io::Error::last_os_error();
    // A handler's calls would be taken for our own.
    let result = signals::deferred(|| {
        IS_INSIDE.set(true);
        let client = CLIENT.get_or_init(Client::from_env).as_ref();
        let result = client.filter(|client| !client.is_called_by_mpi()).and_then(work);
        IS_INSIDE.set(false);
        result
    });
    set_errno(&errno);
    result
}

pub fn set_errno(error: &io::Error) {
    // SAFETY: this thread's own variable.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
}

/// A shadow, which the supervisor leaves alone until this is dropped.
pub struct Answer {
    pub shadow: CString,
    connection: UnixStream,
}

impl Drop for Answer {
    fn drop(&mut self) {
        hang_up(&self.connection);
    }
}

/// Another thread may have forked meanwhile, so that closing would not do.
fn hang_up(connection: &UnixStream) {
    let _ = connection.shutdown(std::net::Shutdown::Both);
}

fn outcome(code: [u8; 4]) -> io::Result<()> {
    match i32::from_le_bytes(code) {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

impl Client {
    fn from_env() -> Option<Self> {
        let folder = PathBuf::from(env::var_os(request::FOLDER)?);
        let listed = env::var_os(request::DIRECT).unwrap_or_default();
        let listed = listed
            .as_bytes()
            .split(|&byte| byte == b'\n')
            .map(|path| OsStr::from_bytes(path).into());
        let fixed = ["/dev", "/proc", "/sys"].map(OsString::from).into_iter();
        let direct = fixed.chain(listed).filter(|path| !path.is_empty()).map(PathBuf::from);
        // SAFETY: the interposer defines it with this type, and a null pointer is `None`.
        let is_inside_mpi: Option<extern "C" fn() -> bool> = unsafe {
            std::mem::transmute(libc::dlsym(
                libc::RTLD_DEFAULT,
                c"stencilguard_inside_mpi".as_ptr(),
            ))
        };
        Some(Self {
            service: SocketAddr::from_abstract_name(env::var_os(request::SERVICE)?.as_bytes())
                .ok()?,
            direct: direct.chain(folder.parent().map(PathBuf::from)).collect(),
            closed: request::frame(&Request::new(Verb::Closed, PathBuf::new()).encode()),
            folder,
            is_inside_mpi,
        })
    }

    fn is_called_by_mpi(&self) -> bool {
        self.is_inside_mpi.is_some_and(|is_inside| is_inside()) && !signals::is_in_handler()
    }

    /// Has the shadows that are closed written out. It allocates nothing, since signal handlers
    /// wait for children.
    pub fn sweep(&self) -> io::Result<()> {
        let mut connection = UnixStream::connect_addr(&self.service)?;
        let mut answer = [0; 8];
        let exchange =
            connection.write_all(&self.closed).and_then(|()| connection.read_exact(&mut answer));
        hang_up(&connection);
        let [_, _, _, _, code @ ..] = answer;
        exchange.and(outcome(code))
    }

    /// The absolute path, unless it is one that each replica writes for itself.
    pub unsafe fn resolve(&self, at: c_int, path: *const c_char) -> Option<PathBuf> {
        let path = absolute(at, path)?;
        // Python fills its cache in whichever process comes first.
        let is_direct = self.direct.iter().any(|direct| path.starts_with(direct))
            || path.iter().any(|part| part == "__pycache__");
        (!is_direct).then_some(path)
    }

    pub fn ask(&self, request: &Request) -> io::Result<Answer> {
        let mut connection = UnixStream::connect_addr(&self.service)?;
        connection.write_all(&request::frame(&request.encode()))?;
        let bytes = request::receive(&connection)?;
        let (&code, shadow) = bytes.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
        let answer = Answer { shadow: CString::new(shadow)?, connection };
        outcome(code).map(|()| answer)
    }
}

pub unsafe fn path_of<'a>(path: *const c_char) -> Option<&'a Path> {
    (!path.is_null()).then(|| OsStr::from_bytes(CStr::from_ptr(path).to_bytes()).as_ref())
}

/// `path`, from the folder that is open as `at`.
pub unsafe fn absolute(at: c_int, path: *const c_char) -> Option<PathBuf> {
    let path = path_of(path).filter(|path| !path.as_os_str().is_empty())?;
    Some(match at {
        _ if path.is_absolute() => path.into(),
        libc::AT_FDCWD => env::current_dir().ok()?.join(path),
        _ => fs::read_link(format!("/proc/self/fd/{at}")).ok()?.join(path),
    })
}
