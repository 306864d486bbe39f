//! Flips a bit in a register of a stopped thread.

use std::arch::x86_64::CpuidResult;
use std::io;
use std::ops::Range;
use std::sync::LazyLock;

use iced_x86::Register;
use nix::libc::user_regs_struct;

use super::operand::{Mask, Operand};
use super::task::{Task, xsave_leaf};

/// The lanes of `operand` that take part in the instruction which the thread is about to execute.
pub fn active_lanes(task: Task, operand: &Operand) -> io::Result<Vec<u32>> {
    let mut lanes: Vec<_> = operand.lanes.clone().collect();
    let state = || task.xsave().map(Xsave);
    match operand.mask {
        Mask::All => {}
        Mask::Bits(mask) => {
            let state = state()?;
            lanes.retain(|&lane| state.bit(mask, lane));
        }
        Mask::Count(mask) => {
            let state = state()?;
            lanes.truncate(lanes.iter().filter(|&&lane| state.bit(mask, lane)).count());
        }
        Mask::Signs(mask, width) => {
            let state = state()?;
            lanes.retain(|&lane| state.bit(mask, (lane + 1) * width - 1));
        }
    }
    Ok(lanes)
}

/// `bit` counts from the low end of the whole register.
pub fn flip(task: Task, register: Register, bit: u32) -> io::Result<()> {
    if register.is_gpr() {
        let high_byte = (Register::AH..=Register::BH).contains(&register);
        let mut registers = task.registers()?;
        *general(&mut registers, register) ^= 1 << (bit + 8 * u32::from(high_byte));
        task.set_registers(registers)
    } else {
        let mut state = Xsave(task.xsave()?);
        state.flip(register, bit);
        task.set_xsave(state.0)
    }
}

fn general(all: &mut user_regs_struct, register: Register) -> &mut u64 {
    let user_regs_struct {
        rax,
        rcx,
        rdx,
        rbx,
        rsp,
        rbp,
        rsi,
        rdi,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        ..
    } = all;
    let numbered = [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15];
    numbered.into_iter().nth(register.full_register().number()).expect("there are 16")
}

/// Vector and mask registers, in the standard format of XSAVE (Intel SDM volume 1, chapter 13).
struct Xsave(Vec<u8>);

// The state components that hold them.
const XMM: usize = 1;
const YMM_HIGH: usize = 2;
const OPMASK: usize = 5;
const ZMM_HIGH: usize = 6;
const ZMM_FROM_16: usize = 7;

/// The low byte of XSTATE_BV. A component whose bit is clear there is zero, whatever its bytes say.
const IN_USE: usize = 512;

/// The bytes of each component. Intel and AMD put them in different places.
static EXTENTS: LazyLock<[Range<usize>; 8]> = LazyLock::new(|| {
    std::array::from_fn(|component| {
        let CpuidResult { eax: size, ebx: offset, .. } = xsave_leaf(component as u32);
        if component == XMM { 160..416 } else { offset as usize..(offset + size) as usize }
    })
});

impl Xsave {
    /// The component that holds a bit of a register, and the byte.
    fn locate(register: Register, bit: u32) -> (usize, usize) {
        let (number, byte) = (register.number(), bit as usize / 8);
        let (component, offset) = match byte {
            _ if register.is_k() => (OPMASK, 8 * number + byte),
            _ if number >= 16 => (ZMM_FROM_16, 64 * (number - 16) + byte),
            0..16 => (XMM, 16 * number + byte),
            16..32 => (YMM_HIGH, 16 * number + byte - 16),
            _ => (ZMM_HIGH, 32 * number + byte - 32),
        };
        (component, EXTENTS[component].start + offset)
    }

    fn in_use(&self, component: usize) -> bool {
        self.0[IN_USE] >> component & 1 == 1
    }

    fn bit(&self, register: Register, bit: u32) -> bool {
        let (component, byte) = Self::locate(register, bit);
        self.in_use(component) && self.0[byte] >> (bit % 8) & 1 == 1
    }

    fn flip(&mut self, register: Register, bit: u32) {
        let (component, byte) = Self::locate(register, bit);
        if !self.in_use(component) {
            self.0[EXTENTS[component].clone()].fill(0);
            self.0[IN_USE] |= 1 << component;
        }
        self.0[byte] ^= 1 << (bit % 8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flip_in_an_unused_component_sets_one_bit_and_puts_it_in_use() {
        let mut state = Xsave(vec![0xff; 576]);
        state.0[IN_USE] = 0;
        assert!(!state.bit(Register::XMM3, 70));
        state.flip(Register::XMM3, 70);
        let set: Vec<_> = (0..128).filter(|&bit| state.bit(Register::XMM3, bit)).collect();
        assert_eq!((set, state.0[IN_USE]), (vec![70], 1 << XMM));
    }
}
