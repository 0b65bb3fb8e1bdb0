//! `offcpu`: stacks by the time that threads were blocked in them.

use anyhow::Result;

use super::profile;
use crate::backend::dtrace::script::{Point, Script};
use crate::backend::dtrace::{Facility, Part, StackProbe, Systems};
use crate::collector::Collector;
use crate::model::profile::{Measure, ProfileKind};
use crate::model::tag::Tag;

pub const KIND: ProfileKind =
    ProfileKind { tag: Tag::new("off_cpu"), title: "Blocked", measure: Measure::TimeBlocked };

pub const COLLECTOR: Collector = Collector {
    #[cfg(target_os = "linux")]
    ebpf: |_, setup| {
        use crate::backend::ebpf::hook::Hook;
        setup.add_profile("OFFCPU_STACKS", KIND);
        setup.watch_switches();
        setup.hooks.insert(Hook::SchedWakeup);
        setup.stack_scan = "scan_blocked_stacks";
        setup.flushes_threads = true;
    },
    dtrace: DTRACE,
    ..profile::collector("offcpu", KIND, "Stacks by time blocked")
};

const DTRACE: Part = Part {
    caveats: &[
        (Systems::All, "only the waits that both began and ended during the session count"),
        (
            Systems::Only("macos"),
            "when a thread blocks with a continuation, its kernel frames do not show where it \
             waited",
        ),
        (
            Systems::Only("linux"),
            "only waits within system calls count, and they have no kernel frames",
        ),
    ],
    uses: |_| &[Facility::CurrentCall, Facility::ThreadStates],
    write: add_up_sleep,
    ..Part::profile(StackProbe {
        kind: KIND,
        probe: "$RESUMPTION",
        predicate: "slept_of[$THREAD]",
        value: "slept_of[$THREAD]",
        in_kernel: "$RESUMES_IN_KERNEL",
        afterwards: "slept_of[$THREAD] = 0",
    })
};

/// Adds the D clauses that keep a thread's time blocked until it runs, and its stack can be taken.
fn add_up_sleep(script: &mut Script, point: Point) -> Result<()> {
    match point {
        Point::Move(probes) => script.clause(
            probes,
            "this->next && this->was == $BLOCKED && ($RESUMES_IN_KERNEL || call_of[this->thread])",
            &["slept_of[this->thread] = slept_of[this->thread] + this->ns"],
        ),
        Point::AfterMoves => {
            script.declarations.insert("int64_t slept_of[int64_t]");
            let is_left_over = "$THREAD_HAS_ENDED && slept_of[$THREAD]";
            script.clause("$THREAD_END", is_left_over, &["slept_of[$THREAD] = 0"]);
        }
        _ => {}
    }
    Ok(())
}
