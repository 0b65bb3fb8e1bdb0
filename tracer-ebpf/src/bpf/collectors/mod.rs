//! The collectors' kernel parts. Each has the programs that only it needs, and is listed as a
//! listener if it needs the shared ones.

mod calls;
mod cpu;
mod faults;
mod io_stacks;
mod memory;
mod offcpu;
pub mod requests;
mod summary;
mod syscall_stacks;
mod timeline;
mod wakeup;

use crate::listener::listeners;

listeners! {
    pub type Collectors after () =
        calls::TimedCall,
        timeline::Annotations,
        timeline::Timeline,
        offcpu::BlockedStack,
        summary::Account,
        summary::Usage,
        summary::Commands,
        syscall_stacks::SyscallStacks,
        wakeup::Migrations,
        faults::ChargedFaults,
        memory::NewPage,
        requests::Trail,
}
