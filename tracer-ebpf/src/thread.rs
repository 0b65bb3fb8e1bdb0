//! What the kernel keeps for each traced thread.

use crate::call::CallKey;
use crate::python::GilKey;
use crate::schedule::Schedule;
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
        pub schedule: Schedule,
        /// Set by whichever CPU retires it.
        pub retired: u64,
        /// The size of its process's code when user space was last told of that.
        pub executable_pages: u64,
        /// Its `PyThreadState`, as last found.
        pub python_state: u64,
        /// Its wait for the interpreter lock, and when that began; 0 if it is in none.
        pub gil_wait: GilKey,
        pub gil_wait_began: u64,
        /// How many scans at the attach have taken its stack.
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
