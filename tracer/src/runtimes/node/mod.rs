//! Node.js: the JavaScript frames of its engine, V8, in stacks.

mod activity;
#[cfg(target_os = "linux")]
mod v8;

use super::runtime::Runtime;
use crate::model::activity::{Activity, Wait};
use crate::model::profile::{Frame, FrameKind};
use crate::model::tag::Tag;

const LANGUAGE: Tag = Tag::new("node");

pub struct Node;

impl Runtime for Node {
    fn language(&self) -> Tag {
        LANGUAGE
    }

    fn owns(&self, frame: &Frame) -> bool {
        frame.kind == FrameKind::Runtime(LANGUAGE) || activity::is_of_node(frame)
    }

    fn activity(&self, frames: &[&Frame]) -> Option<Activity> {
        activity::of(frames)
    }

    fn wait(&self, frames: &[&Frame]) -> Option<Wait> {
        activity::wait(frames)
    }

    fn library(&self) -> Option<&'static str> {
        Some("libnode")
    }

    #[cfg(target_os = "linux")]
    fn set_up(&self, setup: &mut crate::backend::ebpf::setup::Setup) {
        setup.recognisers.insert("node", v8::recognise);
    }
}
