//! The signals that would otherwise kill a run before it has saved its results.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use signal_hook::consts::signal;

/// What terminals and batch systems send before they kill a job.
#[cfg(unix)]
const STOP_SIGNALS: &[c_int] = {
    use signal::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    &[SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU]
};
#[cfg(not(unix))]
const STOP_SIGNALS: &[c_int] = &[signal::SIGTERM, signal::SIGINT];

/// Records whether this process has received a signal that asks it to stop.
pub struct StopRequest {
    /// The number of the last such signal, or 0.
    signal_number: Arc<AtomicUsize>,
}

impl StopRequest {
    /// Installs the handlers. From now on these signals no longer terminate the process.
    pub fn install_handlers() -> io::Result<Self> {
        let signal_number = Arc::new(AtomicUsize::new(0));
        for &signal in STOP_SIGNALS.iter().filter(|&&signal| !is_ignored_by_nohup(signal)) {
            signal_hook::flag::register_usize(signal, signal_number.clone(), signal as usize)?;
        }
        Ok(Self { signal_number })
    }

    /// The name of the signal, if this process has received one.
    pub fn get_signal_name(&self) -> Option<&'static str> {
        signal_hook::low_level::signal_name(self.signal_number.load(Relaxed) as c_int)
    }
}

/// Makes a write beyond `RLIMIT_FSIZE` return an error, as on a full disk, instead of killing the
/// process. Unlike `SIG_IGN`, a handler is not inherited by the programs that a command starts.
pub fn catch_file_size_signal() -> io::Result<()> {
    #[cfg(unix)]
    if !is_ignored(signal::SIGXFSZ) {
        signal_hook::flag::register(signal::SIGXFSZ, Arc::default())?;
    }
    Ok(())
}

#[cfg(unix)]
fn is_ignored_by_nohup(signal: c_int) -> bool {
    signal == signal::SIGHUP && is_ignored(signal)
}

#[cfg(not(unix))]
fn is_ignored_by_nohup(_: c_int) -> bool {
    false
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "no safe interface reads the disposition of a signal")]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
