//! Asking the kernel for the timeline's annotations, and reading them.

use tracer_ebpf::schedule::WaitTotal;
use tracer_ebpf::timeline;
use zerocopy::IntoBytes;

use crate::backend::ebpf::clock::Clock;
use crate::backend::ebpf::hook::{Hook, Program};
use crate::backend::ebpf::recorder::task;
use crate::backend::ebpf::setup::Setup;
use crate::collectors::summary::ebpf::blocked;
use crate::model::annotation::{Annotation, Reason, Wait};
use crate::model::name::Comm;

/// The scans of the tasks that a session begins and ends with.
pub const FIRST_SCAN: &str = "begin_annotations";
pub const LAST_SCAN: &str = "end_annotations";

/// Adds what they need beside the rows.
pub fn set_up(setup: &mut Setup) {
    setup.switch_on("TIMELINE_ANNOTATIONS");
    setup.time_waits();
    setup.hooks.insert(Hook::SchedWaking);
    setup.programs.extend([FIRST_SCAN, LAST_SCAN].map(Program::Scan));
}

/// Converts the kernel's record.
pub fn decode(record: &timeline::Annotation, clock: Clock) -> Annotation {
    let timeline::Annotation { pid, tid, cpu_ns, blocked_ns, runnable_ns, .. } = *record;
    let blocked = (blocked_ns > 0).then(|| blocked(&record.blocked_on, WaitTotal::default()));
    let reason = Reason {
        on: blocked.as_ref().map(|blocked| blocked.to_string().into()),
        woken_by: blocked.and_then(|blocked| blocked.woken_by),
        behind: Some(task(&record.behind)).filter(|process| !process.is_idle()),
        is_unfinished: record.is_unfinished != 0,
    };
    Annotation {
        wall_ns: clock.to_unix(record.time),
        pid,
        tid,
        comm: Comm::new(record.name.as_bytes()),
        cpu_ns,
        wait: Some(Wait { blocked_ns, runnable_ns, reason }).filter(|wait| wait.ns() > 0),
    }
}
