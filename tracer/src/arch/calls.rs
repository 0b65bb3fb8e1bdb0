//! What the kernel programs are told of the CPU that they run on.

use crate::model::calls::Abi;

pub struct Architecture {
    /// The native ABI, and the 32-bit one.
    pub abis: [Abi; 2],
    /// `TS_COMPAT` or `_TIF_32BIT`.
    pub compat_flag: u32,
    /// For each ABI, the member of `pt_regs` and the offset in it of the first four arguments.
    pub arguments: [[(&'static str, u32); 4]; 2],
}

pub const ARCHITECTURE: Architecture = if cfg!(target_arch = "aarch64") {
    Architecture {
        abis: [Abi::Aarch64, Abi::Arm],
        compat_flag: 1 << 22,
        arguments: [[("orig_x0", 0), ("regs", 8), ("regs", 16), ("regs", 24)]; 2],
    }
} else {
    Architecture {
        abis: [Abi::X86_64, Abi::I386],
        compat_flag: 2,
        arguments: [
            [("di", 0), ("si", 0), ("dx", 0), ("r10", 0)],
            [("bx", 0), ("cx", 0), ("dx", 0), ("si", 0)],
        ],
    }
};
