//! One step from a frame to its caller. The kernel takes it on live stacks, and user space on
//! copies, with the same tables.

/// How to find the canonical frame address (CFA): the stack pointer before the call.
pub mod cfa {
    /// There is no table for this code, so frame pointers are the best guess.
    pub const UNKNOWN: u16 = 0;
    /// This is the thread's first function.
    pub const ROOT: u16 = 1;
    /// The table says something that a [`super::Rule`] cannot.
    pub const UNSUPPORTED: u16 = 2;
    pub const SP: u16 = 3;
    pub const FP: u16 = 4;
    /// The dynamic linker's resolver keeps it in `rbx`.
    pub const BX: u16 = 5;
    /// The caller's stack pointer, less 8, is stored at an offset from ours: OpenSSL's assembly.
    pub const STORED_AT_SP: u16 = 6;
    /// It is stored at an offset from the frame pointer: GCC realigning the stack.
    pub const STORED_AT_FP: u16 = 7;
    /// An x86-64 PLT entry, which pushes one word at the given offset within its 16 bytes.
    pub const PLT: u16 = 8;
    /// The signal trampoline, under which the kernel has stored all registers. The offsets count
    /// from the stack pointer, and the CFA's is that of the old one, which the old `pc` follows.
    pub const SIGNAL: u16 = 9;
    /// The process's runtime is asked, to which the rest of the rule can say what it likes.
    pub const MANAGED: u16 = 10;
    /// The same, but the runtime's layout is the file's: it holds in every process.
    pub const MANAGED_BY_FILE: u16 = 11;
    /// As [`SP`], but the return address is at the stack pointer: Go on arm64, whose frames can be
    /// too large for an offset from the CFA.
    pub const SP_HAS_RETURN: u16 = 12;
}

crate::shared! {
    /// The offsets of saved registers count from the CFA; 0 means not saved.
    #[derive(Debug, Default, PartialEq, Eq, Hash)]
    pub struct Rule {
        pub cfa_offset: i32,
        pub cfa: u16,
        pub return_offset: i16,
        pub fp_offset: i16,
        pub bx_offset: i16,
    }

    /// A rule that holds from this file offset to the next row's. A table's first row is at 0.
    #[derive(Debug, PartialEq, Eq)]
    pub struct Row {
        pub start: u32,
        pub rule: Rule,
    }

    /// A callee-saved register. Most are never needed, so a saved one is read only on demand.
    #[derive(Debug, Default)]
    pub struct Saved {
        pub value: u64,
        /// If not 0, the value is there instead.
        pub address: u64,
    }

    #[derive(Debug, Default)]
    pub struct Registers {
        /// An address within the current instruction: for a caller, within its call.
        pub pc: u64,
        pub sp: u64,
        pub fp: Saved,
        /// `rbx`, or arm64's `x28`, in which Go keeps its goroutine.
        pub bx: Saved,
        /// arm64's link register; 0 above the leaf.
        pub link: u64,
        /// Not 0 if the last step followed a frame pointer.
        pub followed_fp: u64,
    }
}

/// Tables are searched in this many steps, which limits their length.
pub const SEARCH_STEPS: u32 = 24;

/// Leaves out arm64's pointer authentication code.
const ADDRESS_MASK: u64 = (1 << 48) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Caller,
    Root,
    Broken,
}

impl Saved {
    /// Returns the register's value. `read` returns a word of the stack.
    #[inline(always)]
    pub fn get(self, read: &impl Fn(u64) -> Option<u64>) -> Option<u64> {
        if self.address == 0 { Some(self.value) } else { read(self.address) }
    }
}

impl Registers {
    /// Unwinds one frame by `rule`, turning these registers into the caller's. `read` returns a
    /// word of the stack.
    #[inline(always)]
    pub fn step(&mut self, rule: &Rule, read: impl Fn(u64) -> Option<u64>) -> Step {
        self.try_step(rule, &read).unwrap_or(Step::Broken)
    }

    /// Reads the registers that are saved on the stack now, rather than on demand. One that cannot
    /// be read becomes 0.
    #[inline(always)]
    pub fn read_saved(&mut self, read: impl Fn(u64) -> Option<u64>) {
        self.fp = Saved { value: self.fp.get(&read).unwrap_or(0), address: 0 };
        self.bx = Saved { value: self.bx.get(&read).unwrap_or(0), address: 0 };
    }

    #[inline(always)]
    fn try_step(&mut self, rule: &Rule, read: &impl Fn(u64) -> Option<u64>) -> Option<Step> {
        let offset = |base: u64| base.wrapping_add_signed(rule.cfa_offset.into());
        let frame = match rule.cfa {
            cfa::SP => offset(self.sp),
            cfa::FP => offset(self.fp.get(read)?),
            cfa::BX => offset(self.bx.get(read)?),
            cfa::STORED_AT_SP => read(offset(self.sp))?.wrapping_add(8),
            cfa::STORED_AT_FP => {
                self.fp.address = self.fp.get(read)?;
                read(offset(self.fp.address))?
            }
            cfa::PLT => self.sp.wrapping_add(if self.pc % 16 >= offset(0) { 16 } else { 8 }),
            cfa::SP_HAS_RETURN => {
                self.followed_fp = 0;
                return self.return_to(read(self.sp)?, offset(self.sp));
            }
            cfa::SIGNAL => return self.leave_signal_handler(rule, read),
            cfa::UNKNOWN | cfa::MANAGED | cfa::MANAGED_BY_FILE => {
                return self.follow_frame_pointer(read);
            }
            cfa::ROOT => return Some(Step::Root),
            _ => return None,
        };
        let slot = |offset: i16| frame.wrapping_add_signed(offset.into());
        if rule.fp_offset != 0 {
            self.fp.address = slot(rule.fp_offset);
        }
        if rule.bx_offset != 0 {
            self.bx.address = slot(rule.bx_offset);
        }
        let caller =
            if rule.return_offset == 0 { self.link } else { read(slot(rule.return_offset))? };
        self.followed_fp = 0;
        self.return_to(caller, frame)
    }

    #[inline(always)]
    fn follow_frame_pointer(&mut self, read: &impl Fn(u64) -> Option<u64>) -> Option<Step> {
        let record = self.fp.get(read)?;
        if record == 0 {
            // A zero ends a chain, but code without frame pointers may hold one by chance.
            return (self.followed_fp != 0).then_some(Step::Root);
        }
        if record < self.sp {
            return None;
        }
        self.fp.address = record;
        self.followed_fp = 1;
        self.return_to(read(record.wrapping_add(8))?, record.wrapping_add(16))
    }

    #[inline(always)]
    fn leave_signal_handler(
        &mut self,
        rule: &Rule,
        read: &impl Fn(u64) -> Option<u64>,
    ) -> Option<Step> {
        let context = self.sp;
        let slot = |offset: i64| context.wrapping_add_signed(offset);
        self.fp.address = slot(rule.fp_offset.into());
        self.bx.address = slot(rule.bx_offset.into());
        self.link =
            if rule.return_offset == 0 { 0 } else { read(slot(rule.return_offset.into()))? };
        self.sp = read(slot(rule.cfa_offset.into()))?;
        // An interrupted instruction, not a return address.
        self.pc = read(slot(i64::from(rule.cfa_offset) + 8))?;
        Some(Step::Caller)
    }

    /// Moves to the caller that has this return address and this stack pointer.
    #[inline(always)]
    pub fn return_to(&mut self, address: u64, sp: u64) -> Option<Step> {
        self.pc = (address & ADDRESS_MASK).checked_sub(1)?;
        self.sp = sp;
        self.link = 0;
        Some(Step::Caller)
    }
}
