//! User stacks by the requests that they make of a disk.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;

use crate::members::Traced;
use crate::stacks;
use crate::switch::{Switch, settings};

settings! {
    IO_STACKS: Switch;
}

// `block_rq_issue` would be closer to the disk, but often runs in a worker thread.
#[btf_tracepoint(function = "block_bio_queue")]
fn block_bio_queue(_: BtfTracePointContext) -> i32 {
    if let Some(traced) = Traced::current() {
        stacks::count_user(traced, &IO_STACKS, 1);
    }
    0
}
