//! The counters of [`Status`], which user space polls.

use tracer_ebpf::status::{Loss, Status};
use tracer_ebpf::thread::Thread;

use crate::sys::{Atomic, zeroed};

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.status")]
static STATUS: [Atomic; size_of::<Status>() / 8] = zeroed();

macro_rules! index {
    ($field:ident) => {
        core::mem::offset_of!(Status, $field) / 8
    };
}

#[inline(always)]
pub fn lose(loss: Loss, events: u64) {
    STATUS[index!(lost) + loss as usize].add(events);
}

#[inline(always)]
pub fn thread_started(thread: &Thread) {
    STATUS[index!(started)].add(1);
    STATUS[index!(named_started)].add(thread.named.into());
}

#[inline(always)]
pub fn thread_ended(thread: &Thread) {
    STATUS[index!(named_ended)].add(thread.named.into());
    STATUS[index!(ended)].add(1);
}

#[inline(always)]
pub fn thread_deferred() {
    STATUS[index!(deferred)].add(1);
}

#[inline(always)]
pub fn thread_matched() {
    STATUS[index!(matched)].add(1);
}

#[inline(always)]
pub fn thread_filtered() {
    STATUS[index!(filtered)].add(1);
}

#[inline(always)]
pub fn python_probed(cost_ns: u64) {
    STATUS[index!(python_probes)].add(1);
    STATUS[index!(python_cost_ns)].add(cost_ns);
}

#[inline(always)]
pub fn switch_unseen() {
    STATUS[index!(unseen_switches)].add(1);
}

#[inline(always)]
pub fn thread_seeded() {
    STATUS[index!(seeded)].add(1);
}
