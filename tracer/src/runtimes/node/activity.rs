//! What a stack of Node's is doing, by the names of its native functions.

use super::LANGUAGE;
use crate::model::activity::{Activity, Wait};
use crate::model::profile::{Frame, FrameKind};

/// How the names of the garbage collector's entries begin.
const COLLECTING: &[&str] = &[
    "v8::internal::ArrayBufferSweeper::Sweeping",
    "v8::internal::ConcurrentMarking::",
    "v8::internal::Heap::CollectGarbage",
    "v8::internal::Heap::PerformGarbageCollection",
    "v8::internal::IncrementalMarking::",
    "v8::internal::IncrementalMarkingJob::Task",
    "v8::internal::MarkCompactCollector::",
    "v8::internal::MinorMarkSweepCollector::",
    "v8::internal::PageEvacuationJob::",
    "v8::internal::PointersUpdatingJob::",
    "v8::internal::Scavenger",
    "v8::internal::Sweeper::",
];
const COMPILING: &[&str] = &[
    "v8::internal::BackgroundCompileTask::",
    "v8::internal::Compiler::",
    "v8::internal::OptimizedCompilationJob::",
    "v8::internal::OptimizingCompile",
    "v8::internal::RegExpImpl::Compile",
    "v8::internal::baseline::",
    "v8::internal::compiler::",
    "v8::internal::maglev::",
    "v8::internal::wasm::WasmCompilationUnit::",
];
const LOCKS: &[&str] =
    &["uv_mutex_lock", "uv_rwlock_", "v8::base::Mutex::Lock", "pthread_mutex_lock"];
const WAITS_FOR_WORK: &[&str] = &["epoll_pwait", "epoll_wait", "uv_cond_wait", "uv_sem_wait"];

/// Tells whether a native frame is in Node, V8 or the waits of libuv, whose workers have no other.
pub fn is_of_node(frame: &Frame) -> bool {
    // Other programs have a namespace `node` too.
    let is_in_node = frame.begins_with(&["node::"])
        && ["node", "libnode"].iter().any(|start| frame.module.starts_with(start));
    frame.kind == FrameKind::Native && (is_in_node || frame.begins_with(&["v8::", "uv_cond_wait"]))
}

/// Returns the activity of a stack, whose root is first.
pub fn of(frames: &[&Frame]) -> Option<Activity> {
    let script = frames.iter().rposition(|frame| frame.kind == FrameKind::Runtime(LANGUAGE));
    let native = &frames[script.map_or(0, |last| last + 1)..];
    let has = |prefixes: &[&str]| native.iter().any(|frame| frame.begins_with(prefixes));
    // A compiler's allocation can start a collection, and either can take a lock.
    if has(COLLECTING) {
        Some(Activity::Gc)
    } else if has(COMPILING) {
        Some(Activity::Compiler)
    } else if has(&["v8::internal::FutexEmulation::Wait"])
        || has(LOCKS) && has(&["futex_wait", "__futex_wait"])
    {
        Some(Activity::Lock)
    } else {
        // Below JavaScript, a poll is a synchronous call that the program waits for.
        (script.is_none() && has(WAITS_FOR_WORK)).then_some(Activity::Idle)
    }
}

/// Says what a blocked stack waits for. `Atomics.wait` is how a script sleeps.
pub fn wait(frames: &[&Frame]) -> Option<Wait> {
    let has = |name| frames.iter().any(|frame| frame.begins_with(&[name]));
    let sleep = has("v8::internal::FutexEmulation::Wait").then_some(Wait::Sleep);
    sleep.or(has("node::SyncProcessRunner").then_some(Wait::Child))
}

#[test]
fn only_what_follows_the_last_javascript_frame_counts() {
    for (stack, activity) in [
        (
            "js;v8::internal::Compiler::Compile;v8::internal::Heap::CollectGarbage",
            Some(Activity::Gc),
        ),
        ("js;v8::internal::Compiler::Compile", Some(Activity::Compiler)),
        ("v8::internal::Heap::CollectGarbage;js", None),
        ("js;uv_mutex_lock;futex_wait", Some(Activity::Lock)),
        ("js;uv_mutex_lock", None),
        ("node::SpinEventLoop;uv_run;epoll_pwait", Some(Activity::Idle)),
        ("js;node::SyncProcessRunner::Spawn;uv_run;epoll_pwait", None),
    ] {
        let kind =
            |name| if name == "js" { FrameKind::Runtime(LANGUAGE) } else { FrameKind::Native };
        let frames: Vec<_> =
            stack.split(';').map(|name| Frame::named(kind(name), "", name, 0)).collect();
        assert_eq!(of(&Vec::from_iter(&frames)), activity, "{stack}");
    }
}
