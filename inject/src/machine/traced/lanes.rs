//! The lanes of a vector instruction. The decoder knows registers, but only the mnemonic tells lanes.

use iced_x86::{Instruction, Register};

use super::operand::{Mask, Operand};

/// In lower case, and without the `v` of AVX.
fn name(instruction: &Instruction) -> String {
    let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
    name.strip_prefix('v').unwrap_or(&name).into()
}

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start))
}

fn ends_with_any(name: &str, ends: &[&str]) -> bool {
    ends.iter().any(|end| name.ends_with(end))
}

fn bits(register: Register) -> u32 {
    8 * register.size() as u32
}

/// Whether it computes floating-point numbers, and does not only move or compare them.
pub fn is_arithmetic(instruction: &Instruction) -> bool {
    let name = name(instruction);
    let verbs = "add sub mul div sqrt min max fmadd fmsub fnmadd fnmsub hadd hsub dp rcp rsqrt \
                 round rndscale reduce range scalef getexp getmant cvt";
    verbs.split(' ').any(|verb| name.starts_with(verb))
        && ends_with_any(&name, &["ps", "pd", "ph", "ss", "sd", "sh"])
}

/// The bits of a lane of the result. Bitwise operations, which have no lanes, get 64.
fn width(name: &str) -> u32 {
    let has = |part| name.contains(part);
    let ends = |ends: &[&str]| ends_with_any(name, ends);
    let letter = |from_end| match name.as_bytes()[name.len() - from_end] {
        b'b' => 8,
        b'w' | b'h' => 16,
        b'd' => 32,
        _ => 64,
    };
    if has("32x") || ends(&["ps", "ss", "32", "2dq", "2udq", "sldup", "shdup"]) {
        32
    } else if has("64x") || ends(&["pd", "and"]) || name.ends_with("sd") && !name.starts_with('p') {
        64
    } else if name.starts_with("punpck") {
        letter(if ends(&["qdq"]) { 3 } else { 2 })
    } else if ends(&["16"]) {
        16
    } else if ends(&["dqu8"]) {
        8
    } else {
        letter(1)
    }
}

/// The lanes that get a result, which are not those that are kept, masked or only cleared.
pub fn written(instruction: &Instruction) -> Operand {
    let (name, register) = (name(instruction), instruction.op0_register());
    let width = width(&name);
    let all = bits(register) / width;
    let one = |lane: u32| lane..lane + 1;
    let scalar =
        ends_with_any(&name, &["ss", "sd", "sh"]) && !starts_with_any(&name, &["p", "broadcast"]);
    let lanes = match &*name {
        _ if scalar => one(0),
        "movw" | "movd" | "movq" => one(0),
        "movlps" | "movlpd" | "movhlps" => 0..all / 2,
        "movhps" | "movhpd" | "movlhps" => all / 2..all,
        "insertps" => one(u32::from(instruction.immediate8()) >> 4 & 3),
        _ if name.starts_with("pinsr") => one(u32::from(instruction.immediate8()) % all),
        _ if instruction.is_vsib() => indices(instruction).lanes,
        _ if name.starts_with("cvt") && !name.starts_with("cvtne2")
            || name.starts_with("pmov") && !name.starts_with("pmovm2") =>
        {
            0..all.min(converted(instruction))
        }
        _ => 0..all,
    };
    let mask = match mask(instruction) {
        Mask::Bits(register) if name.contains("compress") => Mask::Count(register),
        mask => mask,
    };
    Operand { register, width, lanes, mask }
}

/// The number of values that a conversion converts.
fn converted(instruction: &Instruction) -> u32 {
    let mut whole = *instruction;
    whole.set_is_broadcast(false);
    whole.memory_size().element_count() as u32
}

/// The indices that a gather or scatter uses.
pub fn indices(instruction: &Instruction) -> Operand {
    let register = instruction.memory_index();
    let width = if instruction.is_vsib64() { 64 } else { 32 };
    let data = instruction.op_register(u32::from(name(instruction).contains("scatter")));
    let values = bits(data) / value_width(instruction);
    Operand {
        register,
        width,
        lanes: 0..values.min(bits(register) / width),
        mask: mask(instruction),
    }
}

fn value_width(gather: &Instruction) -> u32 {
    8 * gather.memory_size().size() as u32
}

fn mask(instruction: &Instruction) -> Mask {
    if instruction.has_op_mask() {
        Mask::Bits(instruction.op_mask())
    } else if instruction.is_vsib() {
        Mask::Signs(instruction.op2_register(), value_width(instruction))
    } else {
        Mask::All
    }
}
