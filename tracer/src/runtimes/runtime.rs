//! What tracer knows of one language's runtime.

use crate::collector::Collector;
use crate::model::activity::{Activity, Wait};
use crate::model::name::Comm;
use crate::model::profile::{Frame, FrameKind};
use crate::model::tag::Tag;

pub trait Runtime: Sync {
    /// Returns the kind of its frames.
    fn language(&self) -> Tag;

    /// Returns whether a frame of another tool's profile that is in this file is one of its own.
    fn owns_source(&self, _file: &str) -> bool {
        false
    }

    /// Returns whether a stack that has this frame is one of this runtime's.
    fn owns(&self, frame: &Frame) -> bool {
        frame.kind == FrameKind::Runtime(self.language())
    }

    /// Says what one of its stacks is doing, if that is not the program's own work. The frames have
    /// the root first.
    fn activity(&self, _frames: &[&Frame]) -> Option<Activity> {
        None
    }

    /// Says what one of its stacks waits for, if it is blocked and the kernel could not tell.
    fn wait(&self, _frames: &[&Frame]) -> Option<Wait> {
        None
    }

    /// Returns whether one of its stacks is that of a request's handler, as far as it can tell.
    fn handles_request(&self, _frames: &[&Frame]) -> bool {
        false
    }

    /// Returns whether its programs' own functions are native code.
    fn is_native(&self) -> bool {
        false
    }

    /// Returns whether garbage keeps its memory until a collector comes by.
    fn has_collected_heap(&self) -> bool {
        true
    }

    /// Returns the collectors that only it can serve.
    fn collectors(&self) -> &'static [Collector] {
        &[]
    }

    /// Returns the one of those that explains the lock of a program of this name.
    fn lock_collector(&self, _program: Comm) -> Option<&'static str> {
        None
    }

    /// Returns the reasons for which it can lose events, each with what to say after their count.
    fn losses(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Returns how the names of the libraries that may hold it begin. `run` reads those ahead.
    fn library(&self) -> Option<&'static str> {
        None
    }

    /// Adds what it needs to put its frames in stacks: one of the setup's `recognisers` if it has
    /// managed frames, or its parts by `add_runtime` if it keeps its frames apart from the stack.
    #[cfg(target_os = "linux")]
    fn set_up(&self, setup: &mut crate::backend::ebpf::setup::Setup);
}
