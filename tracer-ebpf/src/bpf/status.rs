//! The counters of [`Status`], which user space polls.

use tracer_ebpf::status::{Loss, Status};

use crate::sys::{Atomic, zeroed};
use crate::thread::{Thread, claim};

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.status")]
static STATUS: [Atomic; size_of::<Status>() / 8] = zeroed();

macro_rules! index {
    ($field:ident) => {
        core::mem::offset_of!(Status, $field) / 8
    };
}

/// Adds `events` to the counter for this kind of loss, which reaches `quality.lost`.
#[inline(always)]
pub fn lose(loss: Loss, events: u64) {
    STATUS[index!(lost) + loss as usize].add(events);
}

/// Counts a thread that has come under trace.
#[inline(always)]
pub fn thread_started(thread: &Thread) {
    STATUS[index!(started)].add((thread.claim != claim::FOLLOWED).into());
    STATUS[index!(named_started)].add((thread.claim == claim::NAMED).into());
}

/// Counts a traced thread that has ended.
#[inline(always)]
pub fn thread_ended(thread: &Thread) {
    STATUS[index!(named_ended)].add((thread.claim == claim::NAMED).into());
    STATUS[index!(ended)].add((thread.claim != claim::FOLLOWED).into());
}

/// Counts a thread whose stack a scan has left for the next scan.
#[inline(always)]
pub fn thread_deferred() {
    STATUS[index!(deferred)].add(1);
}

/// Notes that a scan has found a task that `--comm` or `--cgroup` matches.
#[inline(always)]
pub fn thread_matched() {
    STATUS[index!(matched)].add(1);
}

/// Notes that a traced thread has a seccomp filter.
#[inline(always)]
pub fn thread_filtered() {
    STATUS[index!(filtered)].add(1);
}

/// Counts a switch to a traced thread that the kernel did not report, after `ns` off CPU.
#[inline(always)]
pub fn switch_unseen(ns: u64) {
    STATUS[index!(unseen_ns)].add(ns);
    STATUS[index!(unseen_switches)].add(1);
}

/// Counts a thread that a scan of the existing tasks has added or regrouped.
#[inline(always)]
pub fn thread_seeded() {
    STATUS[index!(seeded)].add(1);
}
