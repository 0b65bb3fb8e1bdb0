//! Decoding the few kinds of arm64 instructions that move addresses or the flow of control. The
//! bit fields are those of "A64 Instruction Set Encoding" in Arm's reference manual.

use tracer_ebpf::unwind::{Rule, cfa};

use crate::arch::Flow;

/// A call pushes nothing, and leaves the return address in [`LINK`].
pub const AT_ENTRY: Rule =
    Rule { cfa: cfa::SP, cfa_offset: 0, return_offset: 0, fp_offset: 0, bx_offset: 0 };

/// The register that unwinding restores beside the next three, as Go keeps its goroutine in it.
pub const X28: u8 = 28;
pub const FP: u8 = 29;
pub const LINK: u8 = 30;
pub const SP: u8 = 31;
/// The zero register, which instructions write as they write [`SP`]. It stands for a vector
/// register too, as neither can hold an address.
const NO_REGISTER: u8 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// `adrp`, which gives the page of an address. A later instruction adds the rest.
    Page {
        to: u8,
        page: u64,
    },
    /// `adr`.
    Address {
        to: u8,
        address: u64,
    },
    /// `add` or `sub` of a constant, and `mov`, for which that is 0.
    Add {
        to: u8,
        from: u8,
        amount: i64,
    },
    /// `csel`.
    Select {
        to: u8,
        from: [u8; 2],
    },
    Load(Transfer),
    Store(Transfer),
    /// `ldr` from a fixed distance.
    LoadLiteral {
        to: u8,
        address: u64,
    },
    /// `ldxr` and the like. A trap before the store that follows it makes that store fail.
    LoadExclusive {
        to: u8,
    },
    StoreExclusive {
        status: u8,
    },
    /// `br`.
    JumpTo {
        register: u8,
    },
    /// Any other change to the flow of control.
    Control(Flow),
    Nop,
    /// Anything else, with the register that it may change.
    Other {
        to: u8,
    },
}

/// A load or a store at a constant offset from a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The second is at the next word, and is no register unless this is a pair.
    pub registers: [u8; 2],
    pub base: u8,
    pub offset: i64,
    /// What is added to the base.
    pub step: i64,
}

impl Transfer {
    /// Returns the offset from the base at which a register is transferred, if it is.
    pub fn offset_of(&self, register: u8) -> Option<i64> {
        let place = self.registers.iter().position(|own| *own == register)?;
        Some(self.offset + 8 * place as i64)
    }
}

impl Operation {
    /// Returns where control goes after it.
    pub fn flow(self) -> Flow {
        match self {
            Self::Control(flow) => flow,
            Self::JumpTo { .. } => Flow::IndirectJump(None),
            _ => Flow::Next,
        }
    }

    /// Lists the registers that it changes. Those that a callee may change are not among them.
    pub fn written(self) -> impl Iterator<Item = u8> {
        let stepped =
            |transfer: Transfer| if transfer.step == 0 { NO_REGISTER } else { transfer.base };
        let only = |register| [register, NO_REGISTER, NO_REGISTER];
        let all = match self {
            Self::Page { to, .. }
            | Self::Address { to, .. }
            | Self::Add { to, .. }
            | Self::Select { to, .. }
            | Self::LoadLiteral { to, .. }
            | Self::LoadExclusive { to }
            | Self::StoreExclusive { status: to }
            | Self::Other { to } => only(to),
            Self::Load(load) => [load.registers[0], load.registers[1], stepped(load)],
            Self::Store(store) => only(stepped(store)),
            Self::Control(Flow::Call(_)) => only(LINK),
            Self::Control(_) | Self::JumpTo { .. } | Self::Nop => only(NO_REGISTER),
        };
        all.into_iter().filter(|register| *register != NO_REGISTER)
    }

    /// Returns by how many bytes it makes the stack deeper, or `None` if that is not a constant.
    pub fn stack_growth(self) -> Option<i64> {
        match self {
            Self::Add { to: SP, from: SP, amount } => Some(-amount),
            Self::Load(transfer) | Self::Store(transfer) if transfer.base == SP => {
                Some(-transfer.step)
            }
            _ => (!self.writes(SP)).then_some(0),
        }
    }

    /// Tells whether it changes a register.
    pub fn writes(self, register: u8) -> bool {
        self.written().any(|written| written == register)
    }
}

/// Decodes the instructions in `bytes`, each with its address. The first is at `address`.
pub fn decode(bytes: &[u8], address: u64) -> impl Iterator<Item = (u64, Operation)> {
    bytes.as_chunks().0.iter().zip(0u64..).map(move |(bytes, index)| {
        let word =
            Word { bits: u32::from_le_bytes(*bytes), address: address.wrapping_add(4 * index) };
        (word.address, word.operation())
    })
}

#[derive(Clone, Copy)]
struct Word {
    bits: u32,
    address: u64,
}

impl Word {
    fn is(self, mask: u32, value: u32) -> bool {
        self.bits & mask == value
    }

    fn field(self, lowest: u32, width: u32) -> u32 {
        self.bits >> lowest & ((1 << width) - 1)
    }

    fn signed(self, lowest: u32, width: u32) -> i64 {
        i64::from((self.bits << (32 - lowest - width)).cast_signed() >> (32 - width))
    }

    /// Reads a register's number, where 31 is the stack pointer.
    fn base(self, lowest: u32) -> u8 {
        self.field(lowest, 5) as u8
    }

    /// Reads a register's number, where 31 is the zero register.
    fn register(self, lowest: u32) -> u8 {
        if self.base(lowest) == SP { NO_REGISTER } else { self.base(lowest) }
    }

    /// Reads a distance that counts in instructions, and returns the address that it leads to.
    fn target(self, lowest: u32, width: u32) -> u64 {
        self.address.wrapping_add_signed(4 * self.signed(lowest, width))
    }

    fn operation(self) -> Operation {
        match self.field(25, 4) {
            0b0000 if self.field(16, 16) == 0 => Operation::Control(Flow::Trap),
            0b1000 | 0b1001 => self.with_constant(),
            0b1010 | 0b1011 => self.control(),
            0b0100 | 0b0110 | 0b1100 | 0b1110 => self.transfer(),
            0b0101 | 0b1101 => self.with_registers(),
            // Of the vector instructions, only conversions and `umov` give an integer.
            _ if self.is(0x5f20_fc00, 0x1e20_0000) && !matches!(self.field(16, 3), 2 | 3 | 7)
                || self.is(0xbfe0_ec00, 0x0e00_2c00) =>
            {
                Operation::Other { to: self.register(0) }
            }
            _ => Operation::Other { to: NO_REGISTER },
        }
    }

    fn with_constant(self) -> Operation {
        let distance = self.signed(5, 19) << 2 | i64::from(self.field(29, 2));
        if self.is(0x9f00_0000, 0x9000_0000) {
            let page = (self.address & !0xfff).wrapping_add_signed(distance << 12);
            Operation::Page { to: self.register(0), page }
        } else if self.is(0x9f00_0000, 0x1000_0000) {
            let address = self.address.wrapping_add_signed(distance);
            Operation::Address { to: self.register(0), address }
        } else if self.is(0xbf80_0000, 0x9100_0000) {
            let amount = i64::from(self.field(10, 12) << (12 * self.field(22, 1)));
            let amount = if self.field(30, 1) == 0 { amount } else { -amount };
            Operation::Add { to: self.base(0), from: self.base(5), amount }
        } else if self.is(0xff80_0000, 0x9200_0000) {
            // `and` can align the stack pointer.
            Operation::Other { to: self.base(0) }
        } else {
            Operation::Other { to: self.register(0) }
        }
    }

    fn with_registers(self) -> Operation {
        let to = self.register(0);
        if self.is(0xffe0_ffe0, 0xaa00_03e0) {
            Operation::Add { to, from: self.register(16), amount: 0 }
        } else if self.is(0xffe0_0c00, 0x9a80_0000) {
            Operation::Select { to, from: [self.register(5), self.register(16)] }
        } else if self.is(0xbfe0_0000, 0x8b20_0000) {
            // `add` or `sub` of an extended register.
            Operation::Other { to: self.base(0) }
        } else if self.is(0x3fe0_0000, 0x3a40_0000) {
            // `ccmp` has flags in the place of a register.
            Operation::Other { to: NO_REGISTER }
        } else {
            Operation::Other { to }
        }
    }

    fn control(self) -> Operation {
        Operation::Control(match self.field(24, 8) {
            0x14..=0x17 => Flow::Jump(self.target(0, 26)),
            0x94..=0x97 => Flow::Call(Some(self.target(0, 26))),
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Branch(self.target(5, 19)),
            0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Branch(self.target(5, 14)),
            0xd6 | 0xd7 => match self.field(21, 3) {
                0 => return Operation::JumpTo { register: self.register(5) },
                1 => Flow::Call(None),
                _ => Flow::Return,
            },
            // `svc`.
            0xd4 if self.is(0x00e0_001f, 1) => Flow::Call(None),
            0xd4 => Flow::Trap,
            _ if self.bits == 0xd503_201f => return Operation::Nop,
            // `mrs`.
            _ if self.is(0xfff0_0000, 0xd530_0000) => {
                return Operation::Other { to: self.register(0) };
            }
            _ => return Operation::Other { to: NO_REGISTER },
        })
    }

    fn transfer(self) -> Operation {
        let is_vector = self.field(26, 1) == 1;
        let register = |lowest| if is_vector { NO_REGISTER } else { self.register(lowest) };
        let size = self.field(30, 2);
        let kind = self.field(22, 2);
        let is_load = if is_vector || self.field(28, 1) == 0 { kind & 1 == 1 } else { kind != 0 };
        let with = |second, offset, mode| {
            // The modes are 1 for a step after the transfer, and 3 for one before it.
            let step = if mode & 1 == 1 { offset } else { 0 };
            let offset = if mode == 1 { 0 } else { offset };
            let transfer =
                Transfer { registers: [register(0), second], base: self.base(5), offset, step };
            if is_load { Operation::Load(transfer) } else { Operation::Store(transfer) }
        };
        if self.is(0x3a00_0000, 0x2800_0000) {
            let scale = if is_vector { 2 + size } else { 2 + size / 2 };
            with(register(10), self.signed(15, 7) << scale, self.field(23, 2))
        } else if self.is(0x3f20_0c00, 0x3820_0000) {
            // An atomic operation gives the old value.
            Operation::Other { to: register(0) }
        } else if self.is(0xbf20_0000, 0x0820_0000) {
            // So does `casp`, in the place where `stxr` has its status.
            Operation::Other { to: register(16) }
        } else if self.is(0xfec0_0000, 0xf880_0000) {
            // `prfm` has a hint in the place of a register.
            Operation::Other { to: NO_REGISTER }
        } else if self.is(0x3b00_0000, 0x3900_0000) {
            let scale = if is_vector && kind >= 2 { 4 } else { size };
            with(NO_REGISTER, i64::from(self.field(10, 12)) << scale, 0)
        } else if self.is(0x3b20_0000, 0x3800_0000) {
            with(NO_REGISTER, self.signed(12, 9), self.field(10, 2))
        } else if self.is(0x3b00_0000, 0x1800_0000) {
            Operation::LoadLiteral { to: register(0), address: self.target(5, 19) }
        } else if self.is(0x3fc0_0000, 0x0840_0000) {
            Operation::LoadExclusive { to: register(0) }
        } else if self.is(0x3fc0_0000, 0x0800_0000) {
            Operation::StoreExclusive { status: register(16) }
        } else {
            Operation::Other { to: if is_load { register(0) } else { NO_REGISTER } }
        }
    }
}

#[test]
fn instructions_mean_what_the_assembler_was_given() {
    use Operation::*;
    let transfer = |registers, base, offset, step| Transfer { registers, base, offset, step };
    const NONE: u8 = NO_REGISTER;
    for (word, text, expected) in [
        (0xb000_0003_u32, "adrp x3, .+0x1000", Page { to: 3, page: 0x2000 }),
        (0x10ff_ffe1, "adr x1, .-4", Address { to: 1, address: 0x1000 }),
        (0xd100_c3ff, "sub sp, sp, 48", Add { to: SP, from: SP, amount: -48 }),
        (0xaa02_03f1, "mov x17, x2", Add { to: 17, from: 2, amount: 0 }),
        (0x9a81_1000, "csel x0, x0, x1, ne", Select { to: 0, from: [0, 1] }),
        (0xa9bf_7bfd, "stp x29, x30, [sp, -16]!", Store(transfer([FP, LINK], SP, -16, -16))),
        (0xa8c1_7bfd, "ldp x29, x30, [sp], 16", Load(transfer([FP, LINK], SP, 0, 16))),
        (0x6dbf_3fee, "stp d14, d15, [sp, -16]!", Store(transfer([NONE; 2], SP, -16, -16))),
        (0xf940_2588, "ldr x8, [x12, 72]", Load(transfer([8, NONE], 12, 72, 0))),
        (0xb89d_c3b3, "ldursw x19, [x29, -36]", Load(transfer([19, NONE], FP, -36, 0))),
        (0xf81f_0ffe, "str x30, [sp, -16]!", Store(transfer([LINK, NONE], SP, -16, -16))),
        (0x885f_fc20, "ldaxr w0, [x1]", LoadExclusive { to: 0 }),
        (0xf8a1_0062, "ldadda x1, x2, [x3]", Other { to: 2 }),
        (0x4860_fc82, "caspal x0, x1, x2, x3, [x4]", Other { to: 0 }),
        (0x9e62_003e, "scvtf d30, x1", Other { to: NONE }),
        (0xf100_041f, "cmp x0, 1", Other { to: NONE }),
        (0x927c_ee9f, "and sp, x20, -16", Other { to: SP }),
        (0x17ff_ffff, "b .-4", Control(Flow::Jump(0x1000))),
        (0x37f8_0043, "tbnz w3, 31, .+8", Control(Flow::Branch(0x100c))),
        (0x9400_0002, "bl .+8", Control(Flow::Call(Some(0x100c)))),
        (0xd61f_0220, "br x17", JumpTo { register: 17 }),
        (0xd65f_0bff, "retaa", Control(Flow::Return)),
        (0xd420_0000, "brk 0", Control(Flow::Trap)),
    ] {
        assert_eq!(decode(&word.to_le_bytes(), 0x1004).next(), Some((0x1004, expected)), "{text}");
    }
}
