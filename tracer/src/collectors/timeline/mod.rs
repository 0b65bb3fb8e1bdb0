//! `timeline`: the backend's events are its rows, and stream past it to the outputs.

#[cfg(target_os = "linux")]
mod annotations;
mod dtrace;
#[cfg(target_os = "linux")]
mod ebpf;
#[cfg(target_os = "linux")]
mod merge;

use crate::collector::Collector;
use crate::output::report::Shape;

pub const COLLECTOR: Collector = Collector {
    title: Some("Timeline"),
    #[cfg(target_os = "linux")]
    ebpf: ebpf::set_up,
    dtrace: dtrace::PART,
    ..Collector::new(
        "timeline",
        Shape::Timeline,
        "Thread lifetimes, CPU slices and network bytes, as they happen",
    )
};
