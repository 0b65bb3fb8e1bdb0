//! The programs on the hooks that several parts share. Each is named after its hook.
//!
//! The whole machine pays for a hook, so each program first turns away untraced tasks.

mod calls;
mod scans;
mod scheduler;
mod sockets;
mod tasks;
