//! The system calls of tracing. All that is `unsafe` in the injector is here.

#![allow(unsafe_code)]

use std::arch::x86_64::{__cpuid_count, CpuidResult};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use nix::errno::Errno;
use nix::libc::{self, user_regs_struct};
use nix::sys::personality::{self, Persona};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::{prctl, ptrace};
use nix::unistd::{Pid, getppid, setsid};

const NT_X86_XSTATE: usize = 0x202;

/// A thread that the calling thread traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Task(pub Pid);

/// What CPUID says of a component of the XSAVE state.
pub fn xsave_leaf(component: u32) -> CpuidResult {
    __cpuid_count(0xd, component)
}

impl Task {
    /// Starts `command`, which stops before its first instruction and dies with the calling thread.
    pub fn spawn(mut command: Command, file_limit: u64) -> io::Result<Self> {
        let parent = Pid::this();
        let prepare = move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            if getppid() != parent {
                return Err(Errno::ESRCH.into());
            }
            // Ctrl-C is for the campaign, and must not look like a trial's crash.
            setsid()?;
            personality::set(personality::get()? | Persona::ADDR_NO_RANDOMIZE)?;
            setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
            let (inherited, _) = nix::sys::resource::getrlimit(Resource::RLIMIT_FSIZE)?;
            let file_limit = file_limit.min(inherited);
            setrlimit(Resource::RLIMIT_FSIZE, file_limit, file_limit)?;
            Ok(ptrace::traceme()?)
        };
        // SAFETY: `prepare` only makes system calls. It neither allocates nor takes a lock.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        Ok(Self(Pid::from_raw(child.id() as i32)))
    }

    /// The next stop or end of this task, or of any task of the calling thread. `None` once all are
    /// gone. nix's own `waitpid` and `cont` do not know real-time signals, which glibc uses.
    pub fn wait(task: Option<Self>) -> Option<(Self, ExitStatus)> {
        let (which, mut status) = (task.map_or(-1, |task| task.0.as_raw()), 0);
        loop {
            // SAFETY: `status` outlives the call.
            let pid =
                unsafe { libc::waitpid(which, &mut status, libc::__WALL | libc::__WNOTHREAD) };
            match Errno::result(pid) {
                Ok(pid) => return Some((Self(Pid::from_raw(pid)), ExitStatus::from_raw(status))),
                Err(Errno::EINTR) => {}
                Err(_) => return None,
            }
        }
    }

    /// Lets it go on, with `signal` unless that is 0. It may have been killed meanwhile.
    pub fn resume(self, signal: i32) {
        // SAFETY: this request touches no memory of ours.
        unsafe { libc::ptrace(libc::PTRACE_CONT, self.0.as_raw(), 0usize, signal as usize) };
    }

    /// Ends its process. It may have ended already.
    pub fn kill(self) {
        let _ = kill(self.0, Signal::SIGKILL);
    }

    pub fn read_executable_path(self) -> io::Result<PathBuf> {
        std::fs::read_link(format!("/proc/{}/exe", self.0))
    }

    /// Whether it is a thread of the process whose first thread is `leader`.
    pub fn is_thread_of(self, leader: Self) -> bool {
        Path::new(&format!("/proc/{}/task/{}", leader.0, self.0)).exists()
    }

    /// Sets its mask of blocked signals, and returns the previous one.
    fn replace_signal_mask(self, mask: u64) -> io::Result<u64> {
        const PTRACE_GETSIGMASK: u32 = 0x420a;
        const PTRACE_SETSIGMASK: u32 = 0x420b;
        let (pid, size) = (self.0.as_raw(), size_of::<u64>());
        let mut previous = 0_u64;
        // SAFETY: the kernel writes `size` bytes to `previous`, and reads as many from `mask`.
        unsafe {
            Errno::result(libc::ptrace(PTRACE_GETSIGMASK as _, pid, size, &raw mut previous))?;
            Errno::result(libc::ptrace(PTRACE_SETSIGMASK as _, pid, size, &raw const mask))?;
        }
        Ok(previous)
    }

    pub fn registers(self) -> io::Result<user_regs_struct> {
        Ok(ptrace::getregs(self.0)?)
    }

    pub fn set_registers(self, registers: user_regs_struct) -> io::Result<()> {
        Ok(ptrace::setregs(self.0, registers)?)
    }

    pub fn jump(self, rip: u64) -> io::Result<()> {
        self.set_registers(user_regs_struct { rip, ..self.registers()? })
    }

    pub fn xsave(self) -> io::Result<Vec<u8>> {
        self.transfer_xsave(libc::PTRACE_GETREGSET as _, vec![0; xsave_leaf(0).ecx as usize])
    }

    pub fn set_xsave(self, state: Vec<u8>) -> io::Result<()> {
        self.transfer_xsave(libc::PTRACE_SETREGSET as _, state).map(drop)
    }

    fn transfer_xsave(self, request: u32, mut state: Vec<u8>) -> io::Result<Vec<u8>> {
        let mut buffer = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
        // SAFETY: the kernel touches `buffer` and at most `iov_len` bytes of `state`.
        Errno::result(unsafe {
            libc::ptrace(request as _, self.0.as_raw(), NT_X86_XSTATE, &raw mut buffer)
        })?;
        state.truncate(buffer.iov_len);
        Ok(state)
    }

    /// The memory of its process, in which even code can be written.
    pub fn memory(self) -> io::Result<File> {
        File::options().read(true).write(true).open(format!("/proc/{}/mem", self.0))
    }

    /// Writes `bytes` at `address`, and returns those that were there.
    pub fn swap<const N: usize>(self, address: u64, bytes: [u8; N]) -> io::Result<[u8; N]> {
        let (memory, mut old) = (self.memory()?, [0; N]);
        memory.read_exact_at(&mut old, address)?;
        memory.write_all_at(&bytes, address)?;
        Ok(old)
    }

    /// Makes it map zeroed memory for code and data, exactly at `address`.
    pub fn map(self, address: u64, length: u64) -> io::Result<()> {
        let saved = self.registers()?;
        let code = self.swap(saved.rip, [0x0f, 0x05])?; // syscall
        let signal_mask = self.replace_signal_mask(u64::MAX)?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        self.set_registers(user_regs_struct {
            rax: libc::SYS_mmap as u64,
            rdi: address,
            rsi: length,
            rdx: (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) as u64,
            r10: flags as u64,
            r8: u64::MAX,
            r9: 0,
            ..saved
        })?;
        // It stops on entering the system call, and on leaving it.
        for _ in 0..2 {
            ptrace::syscall(self.0, None)?;
            Self::wait(Some(self));
        }
        self.replace_signal_mask(signal_mask)?;
        let result = self.registers()?.rax;
        self.swap(saved.rip, code)?;
        self.set_registers(saved)?;
        if result != address {
            return Err(Errno::from_raw((result as i32).wrapping_neg()).into());
        }
        Ok(())
    }
}
