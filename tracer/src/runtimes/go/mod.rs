//! Go: names, lines and unwind rules from the table that each program keeps for its own tracebacks.

mod activity;
#[cfg(target_os = "linux")]
mod program;

use super::runtime::Runtime;
use crate::model::activity::{Activity, Wait};
use crate::model::profile::{Frame, FrameKind};
use crate::model::tag::Tag;

pub struct Go;

impl Runtime for Go {
    fn language(&self) -> Tag {
        Tag::new("go")
    }

    /// Go's frames are native ones, and each of its stacks has some of the package `runtime`.
    fn owns(&self, frame: &Frame) -> bool {
        frame.kind == FrameKind::Native
            && frame.function.as_ref().is_some_and(|name| name.starts_with("runtime."))
    }

    fn activity(&self, frames: &[&Frame]) -> Option<Activity> {
        let names: Vec<_> = frames.iter().filter_map(|frame| frame.function.as_deref()).collect();
        activity::of(&names)
    }

    fn wait(&self, frames: &[&Frame]) -> Option<Wait> {
        activity::wait(frames)
    }

    fn handles_request(&self, frames: &[&Frame]) -> bool {
        activity::handles_request(frames)
    }

    fn is_native(&self) -> bool {
        true
    }

    #[cfg(target_os = "linux")]
    fn set_up(&self, setup: &mut crate::backend::ebpf::setup::Setup) {
        setup.recognisers.insert("go", program::recognise);
    }
}
