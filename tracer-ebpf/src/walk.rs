//! Walking through managed frames: those that only a runtime's own structures describe, such as a
//! JIT's. As with [`crate::unwind`], the kernel does it on live stacks and user space on copies,
//! with the same code.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::unwind::{Registers, Rule, Step};

pub const LAYOUT_WORDS: usize = 48;

/// What a runtime needs to name a frame later, and to be sure that it is still the same function.
/// Each word has [`crate::stack::DETAIL_BITS`] bits, and the first is not 0. Stacks that differ in
/// them are counted apart, so they should not hold what changes from one call to the next.
pub type Details = [u64; 3];

/// The places of x86-64's registers in [`Cursor::general`], which are those in `pt_regs`.
/// arm64's go by their numbers.
#[derive(Clone, Copy)]
#[rustfmt::skip]
pub enum Register { R15, R14, R13, R12, Bp, Bx, R11, R10, R9, R8, Ax, Cx, Dx, Si, Di }

crate::shared! {
    /// Where the unwinding of a stack has come to.
    pub struct Cursor {
        pub registers: Registers,
        /// How many user frames lie above this one. It is 0 at the leaf.
        pub depth: u64,
        pub thread_pointer: u64,
        /// These hold only at the leaf.
        pub general: [u64; 31],
        /// A walker sets these to describe the frame that it leaves. They are 0 before each step.
        pub details: Details,
        /// For what a walker carries from one frame to the next. It is 0 at the leaf.
        pub carried: [u64; 2],
    }

    /// How the managed frames of one process are walked.
    pub struct Layout {
        /// The [`Walker::NUMBER`] of its runtime, or 0 if it has none that tracer knows.
        pub runtime: u64,
        /// 1 for [`Walker::NAMES_THREADS`].
        pub names_threads: u64,
        /// The [`Walker`] itself.
        pub words: [u64; LAYOUT_WORDS],
    }
}

impl Cursor {
    /// Returns a register, if this is the leaf.
    #[inline(always)]
    pub fn register(&self, register: Register) -> Option<u64> {
        self.numbered(register as usize)
    }

    /// Returns the register at a place in [`Self::general`], if this is the leaf.
    #[inline(always)]
    pub fn numbered(&self, place: usize) -> Option<u64> {
        self.general.get(place).copied().filter(|_| self.depth == 0)
    }
}

/// Tells whether a `pthread_t` is that of the thread with this thread pointer. On x86-64 the two
/// are equal, and on arm64 the C library's structure ends at the pointer.
#[inline(always)]
pub fn is_same_thread(pthread: u64, thread_pointer: u64) -> bool {
    pthread != 0 && thread_pointer.wrapping_sub(pthread) < 4096
}

/// The memory of the process whose stack is being walked. Nothing in it can be trusted.
pub trait Target {
    /// Reads a word that holds only for the moment of the sample, as one of the stack does. On a
    /// copy, it fails for all that was not copied.
    fn stack(&self, address: u64) -> Option<u64>;

    /// Reads anything else. On a copy, that happens some milliseconds after the sample.
    fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T>;

    /// Tells whether it runs on arm64 rather than on x86-64. The kernel programs are the same for
    /// both, and learn it as they are loaded.
    fn is_arm64(&self) -> bool {
        cfg!(target_arch = "aarch64")
    }
}

/// The addresses and offsets by which one runtime's frames are walked in one process.
pub trait Walker: FromBytes + IntoBytes + Immutable {
    /// No two runtimes have the same, and none has 0.
    const NUMBER: u64;
    /// The runtime knows more of its threads than the kernel does, so stacks say whose they are.
    const NAMES_THREADS: bool = false;

    /// Moves the cursor to the caller of a frame whose `rule` is [`crate::unwind::cfa::MANAGED`].
    /// All in anonymous memory have that, with zeros for the rest. With `None`, the frame pointer
    /// is followed instead, and any details are kept.
    fn step(&self, rule: &Rule, cursor: &mut Cursor, target: &impl Target) -> Option<Step>;
}

impl Layout {
    /// Makes the layout of a process that this walker walks.
    pub fn of<W: Walker>(walker: &W) -> Self {
        const { assert!(size_of::<W>() <= 8 * LAYOUT_WORDS) };
        let mut words = [0; LAYOUT_WORDS];
        words.as_mut_bytes()[..size_of::<W>()].copy_from_slice(walker.as_bytes());
        Self { runtime: W::NUMBER, names_threads: W::NAMES_THREADS.into(), words }
    }

    /// Returns the walker, if it is a `W`. zerocopy's own cast tests the pointer's alignment, which
    /// Linux 6.1's verifier forbids.
    #[inline(always)]
    fn walker<W: Walker>(&self) -> Option<&W> {
        const { assert!(size_of::<W>() <= 8 * LAYOUT_WORDS && align_of::<W>() <= 8) };
        // SAFETY: the words are large enough and aligned, and a `W` can be any bytes.
        (self.runtime == W::NUMBER).then(|| unsafe { &*self.words.as_ptr().cast() })
    }

    /// Takes a step with the walker, if it is a `W`.
    #[inline(always)]
    pub fn step_as<W: Walker>(
        &self,
        rule: &Rule,
        cursor: &mut Cursor,
        target: &impl Target,
    ) -> Option<Step> {
        step_apart(self.walker::<W>()?, rule, cursor, target)
    }
}

/// Not inlined, so that no walker takes room on the BPF stack of another chain of calls.
#[inline(never)]
fn step_apart(
    walker: &impl Walker,
    rule: &Rule,
    cursor: &mut Cursor,
    target: &impl Target,
) -> Option<Step> {
    walker.step(rule, cursor, target)
}
