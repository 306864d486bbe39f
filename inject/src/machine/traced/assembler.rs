//! Machine code that does at a new address what other code did at its own.

use std::collections::HashSet;

use iced_x86::{Code, Encoder, FlowControl, Instruction, OpKind, Register};

use super::breakpoint::{SAVE_REGISTERS, STOP};
use crate::Error;

pub const JUMP: u8 = 0xe9;
pub const JUMP_LENGTH: u64 = 5;

/// `lea rsp, [rsp-128]; push rax; lahf; seto al`: saves the flags, clear of the red zone.
const SAVE: &[u8] = b"\x48\x8d\x64\x24\x80\x50\x9f\x0f\x90\xc0";
/// `add al, 127; sahf; pop rax; lea rsp, [rsp+128]`. The sum overflows if `seto` gave 1.
const RESTORE: &[u8] = b"\x04\x7f\x9e\x58\x48\x8d\xa4\x24\x80\0\0\0";

/// The bytes of [`Assembler::count`].
pub const COUNT_LENGTH: u64 = (SAVE.len() + 8 + RESTORE.len()) as u64;

/// The target of a direct jump or call.
pub fn target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target())
}

/// Whether a function is all instructions, each with a form that works from afar. Data among the
/// code and a jump past a prefix, both found only in assembly written by hand, are not.
pub fn is_movable(function: &[Instruction]) -> bool {
    let starts: HashSet<_> = function.iter().map(Instruction::ip).collect();
    let inside = function[0].ip()..function[function.len() - 1].next_ip();
    function.iter().all(|i| {
        !(i.is_invalid() || i.is_loop() || i.is_loopcc() || i.is_jcx_short())
            && !(i.is_call_far_indirect()
                || i.is_call_near_indirect() && i.op0_register() == Register::RSP)
            && target(i).is_none_or(|target| !inside.contains(&target) || starts.contains(&target))
    })
}

pub fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}

/// Whether the next instruction is reached only from elsewhere.
pub fn leaves(instruction: &Instruction) -> bool {
    use FlowControl::*;
    matches!(instruction.flow_control(), UnconditionalBranch | IndirectBranch | Return)
}

pub fn too_large() -> Error {
    Error::Refused(
        "there is no room for counters within reach of the code; the limit is 1.5 GiB of code and \
         static arrays, so make those smaller or allocate them"
            .into(),
    )
}

/// Where a thread stops, just past a breakpoint, in the execution that a countdown picks.
#[derive(Clone, Copy, Default)]
pub struct Stops {
    pub before: u64,
    pub after: u64,
    /// Writing this byte at this address takes the countdown out of the way.
    pub bypass: (u64, u8),
}

pub struct Assembler {
    pub start: u64,
    pub code: Vec<u8>,
    encoder: Encoder,
    /// The end of each branch that was moved, and its old target.
    branches: Vec<(u64, u64)>,
}

impl Assembler {
    pub fn new(start: u64) -> Self {
        Self { start, code: Vec::new(), encoder: Encoder::new(64), branches: Vec::new() }
    }

    pub fn here(&self) -> u64 {
        self.start + self.code.len() as u64
    }

    /// Aims the 32-bit displacement that ends at `end`.
    pub fn aim(&mut self, end: u64, target: u64) {
        let at = (end - self.start) as usize;
        self.code[at - 4..at].copy_from_slice(&(target.wrapping_sub(end) as u32).to_le_bytes());
    }

    /// An instruction that ends with a displacement to `target`. Returns its end.
    fn relative(&mut self, opcode: &[u8], target: u64) -> u64 {
        self.code.extend(opcode.iter().chain(&[0; 4]));
        self.aim(self.here(), target);
        self.here()
    }

    pub fn jump(&mut self, target: u64) {
        self.relative(&[JUMP], target);
    }

    /// Adds 1 to the word at `counter`, atomically, and changes nothing else.
    pub fn count(&mut self, counter: u64) {
        self.code.extend(SAVE);
        self.relative(b"\xf0\x48\xff\x05", counter); // lock inc qword [rip + …]
        self.code.extend(RESTORE);
    }

    /// Takes 1 from the word at `counter`. The one thread that takes it to zero runs what `emit`
    /// emits between two breakpoints, and then a jump, whose end is returned for [`Self::aim`].
    pub fn count_down(
        &mut self,
        counter: u64,
        emit: impl Fn(&mut Self) -> Result<(), Error>,
    ) -> Result<(Stops, u64), Error> {
        let top = self.relative(&[JUMP], self.here() + JUMP_LENGTH);
        self.code.extend(SAVE);
        self.relative(b"\xf0\x48\xff\x0d", counter); // lock dec qword [rip + …]
        let not_yet = self.relative(b"\x0f\x85", 0); // jnz
        self.code.extend(RESTORE);
        let before = self.add_breakpoint();
        emit(self)?;
        let after = self.add_breakpoint();
        let done = self.relative(&[JUMP], 0);
        self.aim(not_yet, self.here());
        self.code.extend(RESTORE);
        // The bypass changes only the low byte of the first jump's displacement.
        let length = u8::try_from(self.here() - top).expect("a countdown is under 256 bytes");
        Ok((Stops { before, after, bypass: (top - 4, length) }, done))
    }

    /// Returns the address just past the breakpoint.
    fn add_breakpoint(&mut self) -> u64 {
        self.code.extend(SAVE_REGISTERS.iter().chain(&STOP));
        self.here()
    }

    /// Any instruction but a call. `bytes` is its encoding.
    pub fn moved(&mut self, instruction: &Instruction, bytes: &[u8]) -> Result<(), Error> {
        if target(instruction).is_none() && !instruction.is_ip_rel_memory_operand() {
            self.code.extend(bytes);
            return Ok(());
        }
        self.encode(*instruction)
    }

    /// A call that returns to `address`. With an address in the old code, exceptions still unwind.
    pub fn call(&mut self, call: &Instruction, address: u64) -> Result<(), Error> {
        let address = address.to_le_bytes();
        self.code.extend(b"\x68".iter().chain(&address[..4])); // push
        self.code.extend(b"\xc7\x44\x24\x04".iter().chain(&address[4..])); // mov dword [rsp+4]
        let mut jump = *call;
        jump.set_code(if call.is_call_near() { Code::Jmp_rel32_64 } else { Code::Jmp_rm64 });
        if jump.memory_base() == Register::RSP {
            jump.set_memory_displacement64(jump.memory_displacement64().wrapping_add(8));
            jump.set_memory_displ_size(8);
        }
        self.encode(jump)
    }

    fn encode(&mut self, mut instruction: Instruction) -> Result<(), Error> {
        instruction.as_near_branch();
        // What was decoded can be encoded, unless its operand is now out of reach.
        self.encoder.encode(&instruction, self.here()).map_err(|_| too_large())?;
        self.code.extend(self.encoder.take_buffer());
        self.branches.extend(target(&instruction).map(|target| (self.here(), target)));
        Ok(())
    }

    /// Aims moved branches at the new places of their targets, where those have one.
    pub fn link(&mut self, new_place: impl Fn(u64) -> Option<u64>) {
        for (end, target) in std::mem::take(&mut self.branches) {
            self.aim(end, new_place(target).unwrap_or(target));
        }
    }
}
