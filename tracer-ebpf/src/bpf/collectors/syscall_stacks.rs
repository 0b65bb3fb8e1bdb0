//! User stacks by the system calls that they make.

use zerocopy::{FromBytes, IntoBytes};

use crate::listener::Listener;
use crate::members::Traced;
use crate::stacks;
use crate::switch::{Switch, settings};
use crate::syscall::Call;

settings! {
    SYSCALL_STACKS: Switch;
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct SyscallStacks;

impl Listener for SyscallStacks {
    #[inline(always)]
    fn enters_call(traced: Traced, _: Call) {
        stacks::count_user(traced, &SYSCALL_STACKS, 1);
    }
}
