//! The kernel programs: `collectors` and `runtimes` have a module for each feature, `hooks` has
//! the entry points that those share, and the other modules have what they are built from.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![allow(internal_features)]
// A key or value that is not borrowed is copied to the stack, of which there is little.
#![allow(clippy::needless_borrows_for_generic_args)]

mod arch;
mod collectors;
mod cost;
mod counters;
mod files;
mod follow;
mod groups;
mod hooks;
mod iteration;
mod kernel;
mod lifecycle;
mod listener;
mod listeners;
mod members;
mod memory;
mod reason;
mod recorder;
mod resident;
mod runtimes;
mod schedule;
mod select;
mod sockets;
mod stacks;
mod status;
mod switch;
mod sys;
mod syscall;
mod thread;
mod threads;

#[unsafe(no_mangle)]
#[unsafe(link_section = "license")]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // Never reached: the build refuses an object in which anything can panic.
    loop {}
}
