//! The instructions with which HotSpot builds a frame on x86-64 and takes it down. Nothing describes
//! those moments, in which a good share of all samples falls, but the code is always the same.

use super::built::Built;
use crate::walk::Target;

const PUSH_RBP: &[u8] = &[0x55];
const POP_RBP: &[u8] = &[0x5d];
const LEAVE: &[u8] = &[0xc9];
const CALL: &[u8] = &[0xe8];
const RET: &[u8] = &[0xc3];
const MOV_RBP_RSP: &[u8] = &[0x48, 0x8b, 0xec];
const MOV_RSP_RBX: &[u8] = &[0x48, 0x8b, 0xe3];
/// `cmp dword [r15 + disp8], imm32`, which takes 8 bytes.
const ENTRY_BARRIER: &[u8] = &[0x41, 0x81, 0x7f];

/// The 8 bytes on either side of the instruction pointer.
#[derive(Clone, Copy)]
pub struct Instructions {
    before: u64,
    after: u64,
}

/// How far the interpreter has come in returning, once it has restored `rbp`.
pub enum Return {
    /// The return address is on top of the stack, and the caller's stack pointer in `rbx`.
    Left,
    /// The return address is now in `r13`.
    Popped,
    /// The stack pointer is the caller's.
    Restored,
}

impl Instructions {
    /// Reads the code around `pc`.
    #[inline(always)]
    pub fn at(pc: u64, target: &impl Target) -> Option<Self> {
        let [before, after] = target.read(pc.wrapping_sub(8))?;
        Some(Self { before, after })
    }

    /// Tells how far a compiled method has come with its frame, before that is complete.
    #[inline(always)]
    pub fn in_prologue(self) -> Built {
        let Self { before, after } = self;
        // Up to three bytes of padding come first.
        let is_barrier = begins(before, ENTRY_BARRIER)
            || begins(after, ENTRY_BARRIER)
            || begins(after >> 8, ENTRY_BARRIER)
            || begins(after >> 16, ENTRY_BARRIER)
            || begins(after >> 24, ENTRY_BARRIER);
        if is_barrier {
            Built::All
        } else if ends(before, PUSH_RBP) || ends(before, MOV_RBP_RSP) {
            Built::SavedFp
        } else if begins(after & !(0xc0 << 16), &[0x48, 0x89, 0x2c, 0x24]) {
            // `mov [rsp + disp], rbp`, with a displacement of either size.
            Built::AllButFp
        } else {
            Built::Nothing
        }
    }

    /// Tells how much of its frame a compiled method still has, after that was complete.
    #[inline(always)]
    pub fn in_body(self) -> Built {
        let Self { before, after } = self;
        // Before it returns, it compares something of the thread's, and may branch on that.
        let is_last_test = ends(before, POP_RBP) && begins(after, &[0x49, 0x3b])
            || ends(before, LEAVE) && begins(after & !0x0200, &[0x49, 0x81, 0x7f, 0x08]);
        let is_last_branch = begins(after & !0x0f00, &[0x0f, 0x80]) && begins(after >> 48, RET);
        if begins(after, POP_RBP) {
            Built::SavedFp
        } else if begins(after, RET) || is_last_test || is_last_branch {
            Built::Nothing
        } else {
            Built::All
        }
    }

    /// Returns how many bytes a compiled method has pushed below its frame, as far as its next two
    /// instructions show by popping them. C1 passes two arguments to a stub in that way.
    #[inline(always)]
    pub fn pushed_bytes(self) -> u64 {
        let code = if begins(self.after, CALL) { self.after >> 40 } else { self.after };
        let after_pop = |code: u64| match () {
            () if begins(code & !0x07, &[0x58]) && !begins(code, POP_RBP) => Some(code >> 8),
            () => begins(code & !0x0700, &[0x41, 0x58]).then_some(code >> 16),
        };
        after_pop(code).map_or(0, |rest| if after_pop(rest).is_some() { 16 } else { 8 })
    }

    /// Returns `None` unless the interpreter is at the very end of a return.
    #[inline(always)]
    pub fn in_return(self) -> Option<Return> {
        let Self { before, after } = self;
        // `pop r13`; newer versions first clear a flag of the thread's.
        if begins(after, &[0x41, 0x5d, 0x48, 0x8b, 0xe3])
            || ends(before, LEAVE) && begins(after, &[0x41, 0xc6, 0x87])
        {
            Some(Return::Left)
        } else if begins(after, MOV_RSP_RBX) && ends(before, &[0x41, 0x5d]) {
            Some(Return::Popped)
        } else {
            // `jmp r13`; newer versions first test for a virtual thread, and branch.
            let is_restored = begins(after, &[0x41, 0xff, 0xe5])
                || ends(before, &[0x41, 0x5d, 0x48, 0x8b, 0xe3])
                || begins(before, &[0xe3, 0x49, 0x3b, 0xa7]) && begins(after, &[0x72, 0x0b]);
            is_restored.then_some(Return::Restored)
        }
    }

    /// Tells whether an adapter has the return address in `rax`, while it makes room for arguments.
    #[inline(always)]
    pub fn moves_return_address(self) -> bool {
        // `sub rsp` or `and rsp`, `push rax`, and `mov [rsp], rax`.
        begins(self.after & !0x08_0200, &[0x48, 0x81, 0xe4])
            || begins(self.after, &[0x50])
            || begins(self.after, &[0x48, 0x89, 0x04, 0x24])
    }

    /// Tells whether an adapter is about to note the caller's stack pointer: `mov r13, rsp`.
    #[inline(always)]
    pub fn notes_stack_pointer(self) -> bool {
        begins(self.after, &[0x4c, 0x8b, 0xec])
    }
}

/// Returns where the call before a return address goes, if the code says so.
#[inline(always)]
pub fn call_target(return_address: u64, target: &impl Target) -> Option<u64> {
    let [earlier, last]: [u64; 2] = target.read(return_address.wrapping_sub(16))?;
    if ends(last, &[0x41, 0xff, 0xd2]) {
        // `mov r10, imm64` and `call r10`.
        Some(earlier >> 40 | last << 24)
    } else {
        let distance = last.cast_signed() >> 32;
        begins(last >> 24, CALL).then_some(return_address.wrapping_add_signed(distance))
    }
}

/// Tells whether a word begins with these 1 to 8 bytes. For constants, it is one comparison.
#[inline(always)]
pub fn begins(word: u64, bytes: &[u8]) -> bool {
    word & u64::MAX >> (64 - 8 * bytes.len()) == to_word(bytes)
}

#[inline(always)]
fn ends(word: u64, bytes: &[u8]) -> bool {
    word >> (64 - 8 * bytes.len()) == to_word(bytes)
}

#[inline(always)]
fn to_word(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte))
}
