//! A breakpoint that leaves the program's signal mask and handlers as they are.
//!
//! `int3` does not: if SIGTRAP is blocked or ignored, the kernel unblocks it and resets its handler
//! before the tracer sees it. So the thread sends itself SIGSTOP, which no program can block or handle.

use std::io;
use std::os::unix::fs::FileExt;

use nix::libc::user_regs_struct;

use super::task::Task;

/// `tkill(gettid(), SIGSTOP)` in a loop, which repeats if the handler of another signal ran first.
/// It overwrites `rax`, `rcx`, `rsi`, `rdi` and `r11`.
pub const STOP: [u8; 23] =
    *b"\xb8\xba\0\0\0\x0f\x05\x89\xc7\xbe\x13\0\0\0\xb8\xc8\0\0\0\x0f\x05\xeb\xe9";

/// `lea rsp, [rsp-128]; push rax; push rcx; push rsi; push rdi; push r11`, to stand before [`STOP`].
pub const SAVE_REGISTERS: &[u8] = b"\x48\x8d\x64\x24\x80\x50\x51\x56\x57\x41\x53";

/// The bytes that [`SAVE_REGISTERS`] subtracts from `rsp`: the red zone and five registers.
const FRAME_BYTES: u64 = 128 + 5 * 8;

/// The address just past the [`STOP`] that `task` is stopped in, if it is stopped in one.
pub fn get_end_address(task: Task) -> io::Result<u64> {
    // Only the two bytes of the jump follow the system call.
    Ok(task.registers()?.rip + 2)
}

/// Undoes [`SAVE_REGISTERS`], and moves `task` past the [`STOP`] that it is stopped in.
pub fn restore_registers(task: Task) -> io::Result<()> {
    let registers = task.registers()?;
    let mut saved = [0_u64; 5];
    task.memory()?.read_exact_at(bytemuck::cast_slice_mut(&mut saved), registers.rsp)?;
    let [r11, rdi, rsi, rcx, rax] = saved;
    task.set_registers(user_regs_struct {
        r11,
        rdi,
        rsi,
        rcx,
        rax,
        rsp: registers.rsp + FRAME_BYTES,
        rip: get_end_address(task)?,
        // Otherwise the kernel would take some values of `rax` for a request to restart the call.
        orig_rax: u64::MAX,
        ..registers
    })
}
