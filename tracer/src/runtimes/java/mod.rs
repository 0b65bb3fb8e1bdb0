//! Java, and the other languages that run on HotSpot: their frames and the names of their threads.

mod activity;
#[cfg(target_os = "linux")]
mod hotspot;

use super::runtime::Runtime;
use crate::model::activity::{Activity, Wait};
use crate::model::profile::{Frame, FrameKind};
use crate::model::tag::Tag;

const LANGUAGE: Tag = Tag::new("java");
const JVM: &str = "libjvm.so";
const LAUNCHER: &str = "libjli.so";
/// The methods through which the common servers call a request's handler.
const SERVERS: &[&str] = &[
    "com.sun.net.httpserver.Filter$Chain.doFilter",
    "jakarta.servlet.http.HttpServlet.service",
    "javax.servlet.http.HttpServlet.service",
];

pub struct Java;

impl Runtime for Java {
    fn language(&self) -> Tag {
        LANGUAGE
    }

    fn owns_source(&self, file: &str) -> bool {
        file.ends_with(".java")
    }

    fn owns(&self, frame: &Frame) -> bool {
        frame.kind == FrameKind::Runtime(LANGUAGE) || matches!(&*frame.module, JVM | LAUNCHER)
    }

    fn activity(&self, frames: &[&Frame]) -> Option<Activity> {
        activity::of(frames)
    }

    fn wait(&self, frames: &[&Frame]) -> Option<Wait> {
        activity::wait(frames)
    }

    fn handles_request(&self, frames: &[&Frame]) -> bool {
        frames.iter().any(|frame| frame.begins_with(SERVERS))
    }

    #[cfg(target_os = "linux")]
    fn set_up(&self, setup: &mut crate::backend::ebpf::setup::Setup) {
        setup.recognisers.insert("java", hotspot::recognise);
    }
}
