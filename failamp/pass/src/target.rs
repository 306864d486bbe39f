//! The addresses that one instruction can form. Any more would pass through an unchecked register.

use crate::llvm::Module;

#[derive(Clone, Copy)]
pub struct Target {
    architecture: Architecture,
    /// Constants are displacements in windows of this many bytes.
    pub reach: i64,
    /// Whether an access can add a scaled index as well as a displacement.
    pub has_index: bool,
    /// Whether an access can advance its base.
    pub has_writeback: bool,
}

#[derive(Clone, Copy)]
enum Architecture {
    X86_64,
    AArch64,
}

impl Target {
    pub fn of(module: Module) -> Result<Self, String> {
        let triple = module.triple();
        let is_linux = module.pointer_bytes() == 8 && triple.contains("linux");
        match triple.split('-').next() {
            Some("x86_64") if is_linux => Ok(Self {
                architecture: Architecture::X86_64,
                reach: 1 << 30,
                has_index: true,
                has_writeback: false,
            }),
            Some("aarch64") if is_linux => Ok(Self {
                architecture: Architecture::AArch64,
                reach: 256,
                has_index: false,
                has_writeback: true,
            }),
            _ => Err(format!("{triple} cannot be protected; build for Linux on x86-64 or AArch64")),
        }
    }

    /// The IR of the system calls that `alarm.ll` makes.
    pub fn get_system_calls(self) -> &'static str {
        match self.architecture {
            Architecture::X86_64 => include_str!("alarm_x86_64.ll"),
            Architecture::AArch64 => include_str!("alarm_aarch64.ll"),
        }
    }

    /// A line of inline assembly that copies the operand numbered `source` to `destination`.
    pub fn format_move(self, source: usize, destination: usize) -> String {
        match self.architecture {
            Architecture::X86_64 => format!("\nmovq ${source}, ${destination}"),
            Architecture::AArch64 => format!("\nmov ${destination}, ${source}"),
        }
    }

    /// The part of a constant that can be a displacement, from `-reach / 2` to below `reach / 2`.
    pub fn displacement(self, constant: i64) -> i64 {
        constant.wrapping_add(self.reach / 2).rem_euclid(self.reach) - self.reach / 2
    }
}
