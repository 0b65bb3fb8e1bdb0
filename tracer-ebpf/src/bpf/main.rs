//! The kernel programs: `hooks` has their entry points, and the other modules what they share.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![allow(internal_features)]
// A key or value that is not borrowed is copied to the stack, of which there is little.
#![allow(clippy::needless_borrows_for_generic_args)]

mod arch;
mod calls;
mod files;
mod groups;
mod hooks;
mod kernel;
mod lifecycle;
mod members;
mod memory;
mod offcpu;
mod python;
mod schedule;
mod select;
mod sockets;
mod stacks;
mod status;
mod sys;
mod threads;
mod timeline;

#[unsafe(no_mangle)]
#[unsafe(link_section = "license")]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // Never reached: the build refuses an object in which anything can panic.
    loop {}
}
