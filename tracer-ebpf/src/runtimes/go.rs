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
        /// The offset of the current `g` from the thread pointer. It wraps.
        pub current_g: u64,
        pub g_m: u64,
        /// The offset of the saved stack pointer, which the saved `pc` follows.
        pub g_sched: u64,
        pub m_curg: u64,
    }
}

const M_G0: u64 = 0;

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
        if rule.return_offset == crossing::TO_INTERRUPTED {
            let frame = above(registers.sp);
            (registers.pc, registers.sp) = (target.stack(frame.wrapping_sub(8))?, frame);
            return Some(Step::Caller);
        }

        let m = field(field(*thread_pointer, self.current_g)?, self.g_m)?;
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
            return registers.return_to(field(saved, 8)?, field(saved, 0)?);
        }

        // Each `g` has only its innermost change. A callback's frames tell of the ones before.
        let sp = if carried == 0 { field(g, self.g_sched)? } else { carried };
        if rule.return_offset == crossing::TO_THREAD {
            (*on_thread, *on_goroutine) = (target.stack(sp)?, above(registers.sp));
        }
        let frame = above(sp);
        if rule.fp_offset != 0 {
            registers.fp.address = frame.wrapping_add_signed(rule.fp_offset.into());
        }
        registers.return_to(target.stack(frame.wrapping_sub(8))?, frame)
    }
}
