//! A call of a Python function that is in progress: one entry of a shadow stack.

use zerocopy::{FromBytes, IntoBytes};

use super::function::KnownPath;

#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Call {
    pub frame: u64,
    pub previous: u64,
    pub code: u64,
    /// 0 for a frame that was not seen to start, which is only here to be seen to end.
    pub function: u64,
    pub path: KnownPath,
    /// The clock of the shadow stack when the call began.
    pub began: u64,
    pub exclusive_ns: u64,
    /// An exception is passing through it. Unless that is caught, no probe will say that it ended.
    pub raising: u32,
    pub is_recursive: u32,
}
