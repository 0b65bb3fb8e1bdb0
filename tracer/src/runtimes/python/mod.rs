//! CPython: its frames in stacks, and the collectors `python`, `python-flow` and `gil`.

mod activity;
mod calls;
mod dtrace;
#[cfg(target_os = "linux")]
mod ebpf;
mod gil;
#[cfg(target_os = "linux")]
mod interpreter;

use super::runtime::Runtime;
use crate::collector::Collector;
use crate::model::activity::{Activity, Wait};
use crate::model::name::Comm;
use crate::model::profile::Frame;
use crate::model::tag::Tag;

const LANGUAGE: Tag = Tag::new("python");
/// The marker between the stack of an event loop that waits, and the frames of one of its tasks.
const AWAITING: &str = "[awaiting]";
/// The qualified name of the function that collects garbage, where it has no symbol.
const GARBAGE_COLLECTOR: &str = "[garbage collector]";

const COLLECTORS: &[Collector] = &[
    Collector {
        #[cfg(target_os = "linux")]
        ebpf: ebpf::set_up_calls,
        dtrace: dtrace::COUNTS_PART,
        ..calls::COUNTS
    },
    Collector {
        #[cfg(target_os = "linux")]
        ebpf: ebpf::set_up_calls,
        dtrace: dtrace::FLOW_PART,
        ..calls::FLOW
    },
    Collector {
        #[cfg(target_os = "linux")]
        ebpf: ebpf::set_up_gil,
        dtrace: dtrace::GIL_PART,
        ..gil::COLLECTOR
    },
];

#[rustfmt::skip]
const LOSSES: &[(&str, &str)] = &[
    ("python_flow_ring_full", "calls and returns are missing from the flow: they came faster than tracer could write them"),
    ("python_unreadable", "Python calls were not counted: their code objects could not be read; sample with -c cpu"),
    ("python_table_full", "Python calls or waits were not counted: the tables were full"),
    ("python_jit", "times, Python entered its JIT's code, in which calls cannot be seen"),
    ("python_attached_late", "time(s), a Python interpreter ran for a moment before it was probed; --probe-file closes that gap"),
    ("gil_unseen", "Python interpreter(s) have a lock that tracer cannot see, so their waits are missing"),
    ("python_not_traced", "Python interpreter(s) could not be probed"),
];

pub struct Python;

impl Runtime for Python {
    fn language(&self) -> Tag {
        LANGUAGE
    }

    fn owns_source(&self, file: &str) -> bool {
        file.ends_with(".py") || file.starts_with('<')
    }

    fn activity(&self, frames: &[&Frame]) -> Option<Activity> {
        activity::of(frames)
    }

    fn wait(&self, frames: &[&Frame]) -> Option<Wait> {
        activity::wait(frames)
    }

    fn handles_request(&self, frames: &[&Frame]) -> bool {
        activity::handles_request(frames)
    }

    fn has_collected_heap(&self) -> bool {
        false
    }

    fn collectors(&self) -> &'static [Collector] {
        COLLECTORS
    }

    fn lock_collector(&self, program: Comm) -> Option<&'static str> {
        program.bytes().starts_with(b"python").then_some(gil::COLLECTOR.name)
    }

    fn losses(&self) -> &'static [(&'static str, &'static str)] {
        LOSSES
    }

    fn library(&self) -> Option<&'static str> {
        Some("libpython")
    }

    #[cfg(target_os = "linux")]
    fn set_up(&self, setup: &mut crate::backend::ebpf::setup::Setup) {
        ebpf::set_up_frames(setup);
    }
}
