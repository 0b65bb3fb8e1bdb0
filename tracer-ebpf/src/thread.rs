//! What the kernel keeps for each traced thread.

use crate::call::CallKey;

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
        /// Its process was given by pid, or launched by `run`.
        pub named: u8,
        /// Its socket bytes are wanted.
        pub reports_io: u8,
        /// What the transfer in progress was found to do when it was entered.
        pub directions: u8,
        pub padding: [u8; 5],
    }
}
