//! Go's changes of stack. A thread has a stack of its own, that of `g0`, on which the scheduler,
//! the collector and C code run for a goroutine. All other frames of Go have ordinary rules.

use crate::unwind::{Rule, Step};
use crate::walk::{Cursor, Target, Walker};

/// How a frame is left. It stands in a rule in place of the return address's offset, and the other
/// offsets are those of the function's frame on the stack on which it was called.
pub mod crossing {
    /// `systemstack` or `asmcgocall` is on the thread's stack, and was called on the goroutine's.
    pub const TO_GOROUTINE: i16 = 1;
    /// `morestack` is on the thread's stack, and the goroutine has saved where it goes on.
    pub const TO_GROWING: i16 = 2;
    /// `cgocallback` is on the goroutine's stack, and was called by C on the thread's.
    pub const TO_THREAD: i16 = 3;
    /// A signal's handler has made up the call, so it returns to the instruction that was next.
    pub const TO_INTERRUPTED: i16 = 4;
}

crate::shared! {
    /// Where Go keeps the state of goroutines (`g`) and threads (`m`).
    #[derive(Debug, PartialEq, Eq)]
    pub struct Go {
        /// The offset of the current `g` from the thread pointer. It wraps. arm64 keeps that `g`
        /// in a register.
        pub current_g: u64,
        pub g_m: u64,
        /// The offset of the saved stack pointer, which the saved `pc` follows.
        pub g_sched: u64,
        /// The offset of the saved link register, on arm64.
        pub g_link: u64,
        pub m_curg: u64,
    }
}

const M_G0: u64 = 0;
/// On arm64, a made-up call first pushes the link register, in a slot of this size.
const PUSHED_LINK_BYTES: u64 = 16;
/// The place in `cgocallback`'s frame of the thread's earlier stack pointer, on arm64.
const ARM64_EARLIER_SP: u64 = 16;

impl Walker for Go {
    const NUMBER: u64 = 1;

    #[inline(always)]
    fn step(&self, rule: &Rule, cursor: &mut Cursor, target: &impl Target) -> Option<Step> {
        // Anonymous code is not Go's.
        (rule.return_offset != 0).then(|| self.cross(rule, cursor, target).unwrap_or(Step::Broken))
    }
}

impl Go {
    /// A goroutine can run on another thread a moment later, so all is read as the stack is.
    #[inline(always)]
    fn cross(&self, rule: &Rule, cursor: &mut Cursor, target: &impl Target) -> Option<Step> {
        let field = |base: u64, offset: u64| target.stack(base.wrapping_add(offset));
        let above = |sp: u64| sp.wrapping_add_signed(rule.cfa_offset.into());
        let Cursor { registers, carried: [on_thread, on_goroutine], thread_pointer, .. } = cursor;
        let is_arm64 = target.is_arm64();
        // arm64 has the return address at the bottom of a frame, and x86-64 at the top.
        let return_address =
            |sp: u64| target.stack(if is_arm64 { sp } else { above(sp).wrapping_sub(8) });
        if rule.return_offset == crossing::TO_INTERRUPTED {
            let is_in_link = is_arm64 && rule.cfa_offset == 0;
            registers.pc = if is_in_link { registers.link } else { return_address(registers.sp)? };
            registers.sp = above(registers.sp);
            if is_arm64 {
                registers.link = target.stack(registers.sp)?;
                registers.sp = registers.sp.wrapping_add(PUSHED_LINK_BYTES);
            }
            return Some(Step::Caller);
        }

        let current = match is_arm64 {
            true => registers.bx.get(&|address| target.stack(address)),
            false => field(*thread_pointer, self.current_g),
        };
        let m = field(current?, self.g_m)?;
        let (g, carried) = match rule.return_offset {
            crossing::TO_THREAD => (field(m, M_G0)?, *on_thread),
            _ => (field(m, self.m_curg)?, *on_goroutine),
        };
        if rule.return_offset == crossing::TO_GROWING {
            // After a preemption, the thread has let the goroutine go and is in the scheduler.
            if g == 0 || field(g, self.g_m)? != m {
                return Some(Step::Root);
            }
            let saved = g.wrapping_add(self.g_sched);
            let step = registers.return_to(field(saved, 8)?, field(saved, 0)?);
            if is_arm64 {
                registers.link = field(g, self.g_link)?;
            }
            return step;
        }

        // Each `g` has only its innermost change. A callback's frames tell of the ones before.
        let sp = if carried == 0 { field(g, self.g_sched)? } else { carried };
        if rule.return_offset == crossing::TO_THREAD {
            *on_thread = field(sp, if is_arm64 { ARM64_EARLIER_SP } else { 0 })?;
            *on_goroutine = above(registers.sp);
        }
        let frame = above(sp);
        if rule.fp_offset != 0 {
            registers.fp.address = frame.wrapping_add_signed(rule.fp_offset.into());
        }
        registers.return_to(return_address(sp)?, frame)
    }
}
