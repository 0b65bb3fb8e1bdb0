//! The samples of a thread's runs.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use tracer_ebpf::requests::{Header, entry};
use tracer_ebpf::schedule::object;

use super::log;
use super::trail::Trail;
use crate::cost;
use crate::kernel::{Member, TypedTask};
use crate::members::Traced;
use crate::switch::{Switch, settings};
use crate::sys::{self, Context, now};
use crate::syscall::Call;
use tracer_ebpf::cost::work;

settings! {
    REQUEST_SAMPLES: Switch;
    FAULTS_BY_SAMPLE: Member;
}

#[perf_event]
fn sample_request(context: PerfEventContext) -> u32 {
    cost::measure(work::REQUEST_SAMPLES, TypedTask::current, || {
        if let Some(traced) = Traced::current()
            && let Some(thread) = traced.thread()
            && REQUEST_SAMPLES.is_on(thread)
        {
            let trail = thread.state::<Trail>();
            let header = describe(context.as_ptr(), traced.task, trail);
            let time = now();
            if let Some(sample) = trail.log_stack(&REQUEST_SAMPLES, header) {
                sample.detail[..8].copy_from_slice(&time.to_ne_bytes());
            }
            trail.report_if_due(traced.task, thread, time);
        }
    });
    0
}

/// Says whether the sample is in a system call or in a page fault. Outside of a call, the kernel
/// may also be finishing an interrupt, which is why there must have been faults.
#[inline(always)]
fn describe(context: Context, task: TypedTask, trail: &mut Trail) -> Header {
    let faults: u64 = task.0.read_member(&FAULTS_BY_SAMPLE);
    let has_faulted = core::mem::replace(&mut trail.faults, faults) != faults;
    let mut header = Header { call: -1, ..log::header(entry::SAMPLE) };
    if sys::is_in_kernel(context) {
        let call = Call::returning(task, task.registers());
        header.call = call.number;
        header.is_compat = call.compat.into();
        if call.number == -1 && has_faulted {
            header.object = object::FAULT;
        }
    }
    header
}
