//! What a stack of Node's is doing, by the names of its native functions.

use super::LANGUAGE;
use crate::model::activity::Activity;
use crate::model::profile::{Frame, FrameKind};

/// How the names of the garbage collector's entries begin, after `v8::internal::`.
const COLLECTING: &[&str] = &[
    "ArrayBufferSweeper::Sweeping",
    "ConcurrentMarking::",
    "Heap::CollectGarbage",
    "Heap::PerformGarbageCollection",
    "IncrementalMarking::",
    "IncrementalMarkingJob::Task",
    "MarkCompactCollector::",
    "MinorMarkSweepCollector::",
    "PageEvacuationJob::",
    "PointersUpdatingJob::",
    "Scavenger",
    "Sweeper::",
];
const COMPILING: &[&str] = &[
    "BackgroundCompileTask::",
    "Compiler::",
    "OptimizedCompilationJob::",
    "OptimizingCompile",
    "RegExpImpl::Compile",
    "baseline::",
    "compiler::",
    "maglev::",
    "wasm::WasmCompilationUnit::",
];
const LOCKS: &[&str] =
    &["uv_mutex_lock", "uv_rwlock_", "v8::base::Mutex::Lock", "pthread_mutex_lock"];
const WAITS_FOR_WORK: &[&str] = &["epoll_pwait", "epoll_wait", "uv_cond_wait", "uv_sem_wait"];

/// Tells whether a native frame is in Node, V8 or the waits of libuv, whose workers have no other.
pub fn is_of_node(frame: &Frame) -> bool {
    // Other programs have a namespace `node` too.
    let is_in_node =
        name(frame).starts_with("node::") && begins_with(&frame.module, &["node", "libnode"]);
    frame.kind == FrameKind::Native
        && (is_in_node || begins_with(name(frame), &["v8::", "uv_cond_wait"]))
}

/// Returns the activity of a stack, whose root is first.
pub fn of(frames: &[&Frame]) -> Option<Activity> {
    let script = frames.iter().rposition(|frame| frame.kind == FrameKind::Runtime(LANGUAGE));
    let names = || frames[script.map_or(0, |last| last + 1)..].iter().map(|frame| name(frame));
    let has = |prefixes| names().any(|name| begins_with(name, prefixes));
    let in_v8 = |prefixes| {
        let mut inner = names().filter_map(|name| name.strip_prefix("v8::internal::"));
        inner.any(|name| begins_with(name, prefixes))
    };
    // A compiler's allocation can start a collection, and either can take a lock.
    if in_v8(COLLECTING) {
        Some(Activity::Gc)
    } else if in_v8(COMPILING) {
        Some(Activity::Compiler)
    } else if in_v8(&["FutexEmulation::Wait"]) || has(LOCKS) && has(&["futex_wait", "__futex_wait"])
    {
        Some(Activity::Lock)
    } else {
        // Below JavaScript, a poll is a synchronous call that the program waits for.
        (script.is_none() && has(WAITS_FOR_WORK)).then_some(Activity::Idle)
    }
}

fn name(frame: &Frame) -> &str {
    frame.function.as_deref().unwrap_or_default()
}

fn begins_with(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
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
