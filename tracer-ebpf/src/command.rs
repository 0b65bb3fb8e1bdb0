//! What the kernel tells of each traced process's parent and arguments.

use crate::schedule::TaskName;

/// So much of the start of a command line is read.
pub const MAX_ARGUMENT_BYTES: usize = 1024;

crate::shared! {
    /// The arguments follow it, each with its NUL, unless the process has only just been forked.
    pub struct CommandRecord {
        pub group: u64,
        pub process: TaskName,
        pub parent: TaskName,
        /// The length of the whole command line.
        pub bytes: u64,
    }
}
