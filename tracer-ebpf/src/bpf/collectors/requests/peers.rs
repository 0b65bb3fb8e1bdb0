//! Finding the process at the other end of a target's call. No kernel structure leads there, so
//! the caller leaves the connection's link here, and whoever next uses that connection finds it.

use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::requests::{Peer, tag};

use super::connection::Sock;
use super::ring;
use crate::kernel::{Pointer, TypedTask};
use crate::sys::{Atomic, zeroed};

const SLOTS: usize = 4096;

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.peers")]
static SOUGHT: [Atomic; SLOTS] = zeroed();

#[inline(always)]
fn slot(short_link: u32) -> &'static Atomic {
    &SOUGHT[(u64::from(short_link).wrapping_mul(HASH_MULTIPLIER) >> 32) as usize % SLOTS]
}

/// Asks for the server of a client's connection.
#[inline(always)]
pub fn seek(link: u64) {
    slot(link as u32).swap(link);
}

/// Tells user space of the current task if it is the server that has been sought on this socket,
/// and returns whether it is. Every task on the machine comes here.
#[inline(always)]
pub fn answer(task: TypedTask, sock: Sock<impl Pointer>) -> bool {
    let family = sock.family();
    let short_link = sock.short_link(family, true);
    let sought = slot(short_link).load();
    sought != 0
        && sought as u32 == short_link
        && answer_if_sought(task, sock.untyped().link(family, true))
}

/// Tells whether a target is waiting for the server at this link, and if so answers with its task.
#[inline(never)]
pub fn answer_if_sought(task: TypedTask, link: u64) -> bool {
    let slot = slot(link as u32);
    let is_sought = slot.load() == link && slot.replace(link, 0);
    if is_sought {
        let peer = Peer { tag: tag::PEER, padding: 0, link, process: task.process() };
        ring::send(&peer, size_of_val(&peer));
    }
    is_sought
}
