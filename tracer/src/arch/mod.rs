//! What depends on the CPU. A file is read by its own CPU's rules, so every build has all of them.

pub mod aarch64;
pub mod breakpoints;
pub mod calls;
pub mod code;
mod conventions;
mod instruction;
pub mod operands;
pub mod resolvers;
pub mod uprobes;
pub mod x86_64;

use std::ops::Range;

use object::Architecture;

pub use self::conventions::{FrameConventions, Registers, Relocations};
pub use self::instruction::{Flow, Instruction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    X86_64,
    Arm64,
}

impl Cpu {
    /// The CPU that tracer itself runs on, and so that of all code in a process's memory.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 };

    /// Returns the CPU of an ELF file.
    pub fn of(architecture: Architecture) -> Self {
        if architecture == Architecture::Aarch64 { Self::Arm64 } else { Self::X86_64 }
    }

    /// Returns how its call frame information is to be read.
    pub const fn frames(self) -> &'static FrameConventions {
        match self {
            Self::X86_64 => &x86_64::FRAMES,
            Self::Arm64 => &aarch64::FRAMES,
        }
    }

    /// Returns the types of its dynamic relocations.
    pub const fn relocations(self) -> Relocations {
        match self {
            Self::X86_64 => x86_64::RELOCATIONS,
            Self::Arm64 => aarch64::RELOCATIONS,
        }
    }

    /// Returns the D that reads its registers.
    pub const fn registers(self) -> &'static Registers {
        match self {
            Self::X86_64 => &x86_64::REGISTERS,
            Self::Arm64 => &aarch64::REGISTERS,
        }
    }

    /// Decodes the instructions in `bytes`, of which the first is at `address`.
    pub fn decode(self, bytes: &[u8], address: u64) -> Box<dyn Iterator<Item = Instruction> + '_> {
        match self {
            Self::X86_64 => Box::new(x86_64::instructions(bytes, address)),
            Self::Arm64 => Box::new(aarch64::instructions(bytes, address)),
        }
    }

    /// Lists the stubs in a section of the procedure linkage table that is at `address`: the slot
    /// that each jumps through, and its addresses.
    pub fn stubs(self, section: &[u8], address: u64) -> Vec<(u64, Range<u64>)> {
        match self {
            Self::X86_64 => x86_64::plt::stubs(section, address).collect(),
            Self::Arm64 => aarch64::plt::stubs(section, address).collect(),
        }
    }
}
