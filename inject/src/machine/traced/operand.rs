//! The registers of an instruction that a model can strike.

use std::ops::Range;

use iced_x86::{
    FlowControl, Instruction, InstructionInfo, InstructionInfoFactory, OpAccess, OpKind, Register,
};

use super::lanes;
use crate::machine::Model;

/// Lanes of a register. A general register has one.
#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    pub register: Register,
    /// The bits of a lane.
    pub width: u32,
    pub lanes: Range<u32>,
    pub mask: Mask,
}

impl Operand {
    /// As in `rax`, or `zmm3[5]`.
    pub fn name(&self, lane: u32) -> String {
        let name = format!("{:?}", self.register).to_lowercase();
        if self.register.is_gpr() { name } else { format!("{name}[{lane}]") }
    }
}

/// Which lanes take part in one execution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mask {
    All,
    /// Those whose bit is set in this `k` register.
    Bits(Register),
    /// As many of the lowest as this `k` register has bits set.
    Count(Register),
    /// Those that are negative in this vector register, whose lanes have this width.
    Signs(Register, u32),
}

/// Whether the fault comes before the instruction, and not after it.
pub fn strikes_input(model: Model) -> bool {
    matches!(model, Model::Address | Model::Gather)
}

pub fn operands(
    model: Model,
    instruction: &Instruction,
    factory: &mut InstructionInfoFactory,
) -> Vec<Operand> {
    let info = factory.info(instruction);
    let writes_vector = instruction.op0_kind() == OpKind::Register
        && instruction.op0_register().is_vector_register()
        && writes(info.op0_access());
    match model {
        Model::Address => general(address_registers(info)),
        Model::Float if writes_vector && lanes::is_arithmetic(instruction) => {
            vec![lanes::written(instruction)]
        }
        Model::Vector | Model::BitFlip if writes_vector => vec![lanes::written(instruction)],
        Model::Integer | Model::BitFlip => general(results(instruction, info)),
        Model::Gather if instruction.is_vsib() && instruction.op_count() > 1 => {
            vec![lanes::indices(instruction)]
        }
        _ => Vec::new(),
    }
}

fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

/// `lea`, `nop` and prefetches use no memory, and so have none.
fn address_registers(info: &InstructionInfo) -> Vec<Register> {
    info.used_memory().iter().flat_map(|memory| [memory.base(), memory.index()]).collect()
}

/// The registers that are named and written, or else those that are implied, as by `div`.
fn results(instruction: &Instruction, info: &InstructionInfo) -> Vec<Register> {
    if instruction.flow_control() != FlowControl::Next {
        return Vec::new();
    }
    let named: Vec<_> = (0..instruction.op_count())
        .filter(|&op| instruction.op_kind(op) == OpKind::Register && writes(info.op_access(op)))
        .map(|op| instruction.op_register(op))
        .collect();
    if !named.is_empty() {
        return named;
    }
    let implied = info.used_registers().iter().filter(|used| writes(used.access()));
    implied.map(|used| used.register()).collect()
}

fn general(mut registers: Vec<Register>) -> Vec<Operand> {
    registers.retain(|register| register.is_gpr() && register.full_register() != Register::RSP);
    registers.sort();
    registers.dedup();
    let whole = |register: Register| Operand {
        register,
        width: 8 * register.size() as u32,
        lanes: 0..1,
        mask: Mask::All,
    };
    registers.into_iter().map(whole).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use iced_x86::Decoder;
    use iced_x86::Register::*;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::Stream;

    fn struck(model: Model, code: &[u8]) -> Vec<Operand> {
        let instruction = Decoder::new(64, code, 0).decode();
        assert_eq!(instruction.len(), code.len(), "{instruction}");
        operands(model, &instruction, &mut InstructionInfoFactory::new())
    }

    fn registers(model: Model, code: &[u8]) -> Vec<Register> {
        struck(model, code).iter().map(|operand| operand.register).collect()
    }

    #[test]
    fn addresses_are_those_of_real_accesses_without_the_stack_pointer() {
        let address = |code| registers(Model::Address, code);
        assert_eq!(address(b"\x48\x8b\x04\xcf"), [RCX, RDI], "mov rax, [rdi + 8*rcx]");
        assert_eq!(address(b"\x48\x8b\x04\xcc"), [RCX], "mov rax, [rsp + 8*rcx]");
        assert_eq!(address(b"\xf3\xa4"), [RSI, RDI], "rep movsb");
        assert_eq!(address(b"\x48\x8d\x04\xcf"), [], "lea rax, [rdi + 8*rcx]");
        assert_eq!(address(b"\x0f\x1f\x00"), [], "nop [rax]");
        assert_eq!(address(b"\x0f\x18\x08"), [], "prefetcht0 [rax]");
        assert_eq!(address(b"\x8b\x05\0\0\0\0"), [], "mov eax, [rip]");
        assert_eq!(address(b"\x50"), [], "push rax");
    }

    #[test]
    fn integer_results_have_the_width_that_is_written() {
        let integer = |code| registers(Model::Integer, code);
        assert_eq!(integer(b"\x01\xc8"), [EAX], "add eax, ecx");
        assert_eq!(integer(b"\x48\xf7\xf1"), [RAX, RDX], "div rcx");
        assert_eq!(integer(b"\x39\xc8"), [], "cmp eax, ecx");
        assert_eq!(integer(b"\x48\x83\xec\x08"), [], "sub rsp, 8");
    }

    #[test]
    fn vector_results_are_the_lanes_that_are_written() {
        let cases: [(&[u8], _, _, _); 15] = [
            (b"\xf2\x0f\x58\xc1", "addsd", 64, 0..1),
            (b"\xc5\xf4\x58\xc2", "vaddps ymm", 32, 0..8),
            (b"\xc4\xe2\x71\xb9\xc2", "vfmadd231ss", 32, 0..1),
            (b"\x66\x0f\x5a\xc1", "cvtpd2ps", 32, 0..2),
            (b"\xc5\xfc\x5a\xc1", "vcvtps2pd ymm", 64, 0..4),
            (b"\xf2\x0f\x2a\xc0", "cvtsi2sd", 64, 0..1),
            (b"\x66\x0f\x16\x00", "movhpd", 64, 1..2),
            (b"\x66\x0f\x6e\xc0", "movd", 32, 0..1),
            (b"\xc4\xe2\x7d\x19\xc1", "vbroadcastsd ymm", 64, 0..4),
            (b"\x66\x0f\x38\x39\xc1", "pminsd", 32, 0..4),
            (b"\x66\x0f\x3a\x22\xc0\x02", "pinsrd 2", 32, 2..3),
            (b"\x66\x0f\x3a\x21\xc1\x30", "insertps 3", 32, 3..4),
            (b"\x62\xf2\x7e\x08\x35\xc8", "vpmovqd xmm, xmm", 32, 0..2),
            (b"\x62\xf1\xff\x48\x6f\xc1", "vmovdqu16 zmm", 16, 0..32),
            (b"\xc4\xe2\x69\x93\x04\x08", "vgatherqps xmm", 32, 0..2),
        ];
        for (code, name, width, lanes) in cases {
            let operand = struck(Model::Vector, code).remove(0);
            assert_eq!((operand.width, operand.lanes), (width, lanes), "{name}");
        }
    }

    #[test]
    fn any_instruction_has_lanes_and_they_lie_within_their_register() {
        let (mut stream, mut factory) = (Stream::seed_from_u64(0), InstructionInfoFactory::new());
        let mut met = HashSet::new();
        let escapes: [&[u8]; 5] = [b"\x0f", b"\x66\x0f", b"\x66\x0f\x38", b"\xc4", b"\x62"];
        for escape in escapes.iter().cycle().take(2_000_000) {
            let code = [escape, &stream.random::<[u8; 12]>()[..]].concat();
            let instruction = Decoder::new(64, &code, 0).decode();
            if !met.insert(instruction.code()) {
                continue;
            }
            for operand in
                Model::ALL.iter().flat_map(|&model| operands(model, &instruction, &mut factory))
            {
                let fits = operand.lanes.end * operand.width <= 8 * operand.register.size() as u32;
                assert!(fits && !operand.lanes.is_empty(), "{instruction}: {operand:?}");
            }
        }
        assert!(met.len() > 1500, "{}", met.len());
    }

    #[test]
    fn moves_comparisons_and_stores_are_not_arithmetic() {
        assert_eq!(registers(Model::Float, b"\xf2\x0f\x59\xc1"), [XMM0], "mulsd");
        assert_eq!(registers(Model::Float, b"\xf2\x0f\x10\x00"), [], "movsd xmm0, [rax]");
        assert_eq!(registers(Model::Vector, b"\x66\x0f\x2e\xc1"), [], "ucomisd");
        assert_eq!(registers(Model::Vector, b"\xf2\x0f\x11\x00"), [], "movsd [rax], xmm0");
    }
}
