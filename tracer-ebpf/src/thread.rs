//! What the kernel keeps for each traced thread.

use crate::call::CallKey;
use crate::stack::StackId;

crate::shared! {
    pub struct Thread {
        /// Ids in the tracer's pid namespace.
        pub pid: u32,
        pub tid: u32,
        /// The thread's CPU clock when it came under trace, and when it last left a CPU.
        pub cpu_at_start: u64,
        pub cpu_at_switch: u64,
        /// When the call in progress was entered; 0 outside of one.
        pub call_entered: u64,
        pub call: CallKey,
        /// The call's row in an operation table; table 0 for none.
        pub operation: CallKey,
        /// Its `mm_struct`, and a number for the program in it, as of its last `exec`.
        pub memory: u64,
        pub image: u64,
        /// Where it is blocked, and since when that has not been counted; 0 if it is not blocked.
        pub blocked_stack: StackId,
        pub blocked_since: u64,
        /// Its stack has been taken at the attach.
        pub scanned: u8,
        /// Its process was given by pid, or launched by `run`.
        pub named: u8,
        /// Its socket bytes are wanted.
        pub reports_io: u8,
        /// What the transfer in progress was found to do when it was entered.
        pub directions: u8,
        pub padding: [u8; 4],
    }
}
