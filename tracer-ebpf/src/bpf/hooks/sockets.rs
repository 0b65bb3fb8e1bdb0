//! Reads and writes on sockets, from Linux 6.3 on. These hooks cost other system calls nothing, and
//! see io_uring too.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::cost::work;

use crate::collectors::requests::transfers;
use crate::kernel::{Typed, TypedTask};
use crate::listener::Listener;
use crate::listeners::All;
use crate::{cost, sockets};

#[btf_tracepoint(function = "sock_recv_length")]
fn sock_recv_length(context: BtfTracePointContext) -> i32 {
    cost::measure(work::SOCKETS, TypedTask::current, || {
        if sockets::consumes(context.arg::<u32>(2).into()) {
            tell(&context, false);
        }
    })
}

#[btf_tracepoint(function = "sock_send_length")]
fn sock_send_length(context: BtfTracePointContext) -> i32 {
    cost::measure(work::SOCKETS, TypedTask::current, || tell(&context, true))
}

#[inline(always)]
fn tell(context: &BtfTracePointContext, is_write: bool) {
    let sock = Typed::new(context.arg(0));
    let result = context.arg::<i32>(1).into();
    All::uses_socket(sock, result, is_write);
    transfers::uses_socket(sock, result, is_write);
}
