//! What a Python stack is doing, when that is not the program's own work.

use super::{AWAITING, GARBAGE_COLLECTOR, LANGUAGE};
use crate::model::activity::{Activity, Wait};
use crate::model::profile::{Frame, FrameKind};

/// How the names of the interpreter's functions begin.
const COLLECTING: &[&str] = &[
    "gc_collect",
    "_PyGC_Collect",
    "PyGC_Collect",
    "collect_generations",
    "collect_with_callback",
];
const COMPILING: &[&str] = &[
    "Py_CompileString",
    "_Py_CompileString",
    "PyAST_Compile",
    "_PyAST_Compile",
    "PyParser_ASTFrom",
    "_PyParser_ASTFrom",
    "_PyPegen_run_parser",
    "builtin_compile",
    "_PyOptimizer_Optimize",
];

/// Parts of the names of the functions in which a thread waits. The interpreter has condition
/// variables only for its own lock, and makes all of the program's locks of semaphores.
const ON_CONDITION: &[&str] = &["pthread_cond_timedwait", "pthread_cond_wait"];
const ON_SEMAPHORE: &[&str] = &["sem_wait", "sem_timedwait", "sem_clockwait"];
const ON_DESCRIPTOR: &[&str] = &["poll", "select", "accept", "read"];

/// The library's functions that wait for work, each with the end of its file's path.
const AWAITING_WORK: &[(&str, &str)] = &[
    ("select", "/selectors.py"),
    ("accept", "/socket.py"),
    ("get", "/queue.py"),
    ("get", "/Queue.py"),
    ("get", "/multiprocessing/queues.py"),
    ("_worker", "/concurrent/futures/thread.py"),
];
/// The files of the functions through which those wait.
const HELPERS: &[&str] =
    &["/threading.py", "/multiprocessing/connection.py", "/multiprocessing/synchronize.py"];

/// Says what a stack is doing. Its frames have the root first.
pub fn of(frames: &[&Frame]) -> Option<Activity> {
    let is_marker = |frame: &&Frame| frame.kind == FrameKind::Marker && frame.name() == AWAITING;
    let frames = frames.split(is_marker).next()?;
    // A finaliser that the collector calls is the program's own work.
    let innermost = frames.iter().rposition(|frame| frame.kind == FrameKind::Runtime(LANGUAGE))?;
    let (callers, native) = frames.split_at(innermost + 1);
    let native = native.split(|frame| frame.kind == FrameKind::Kernel).next()?;

    let runs = |starts: &[&str]| native.iter().any(|frame| frame.begins_with(starts));
    let is_collector = |frame: &&Frame| {
        frame.qualname.as_deref() == Some(GARBAGE_COLLECTOR)
            || frame.name() == "collect" && is_interpreter(frame)
    };
    if runs(COLLECTING) || native.iter().any(is_collector) {
        return Some(Activity::Gc);
    }
    if runs(COMPILING) {
        return Some(Activity::Compiler);
    }
    if runs(&["take_gil"]) || interpreter_calls(native, ON_CONDITION) {
        return Some(Activity::Lock);
    }
    let is_on_lock = runs(&["PyThread_acquire_lock", "_PyMutex_LockTimed"])
        || interpreter_calls(native, ON_SEMAPHORE);
    let is_on_descriptor = native.iter().any(|frame| is_libc(frame) && has(frame, ON_DESCRIPTOR));
    if !is_on_lock && !is_on_descriptor {
        return None;
    }
    // `SimpleQueue.get` has no frame in Python.
    let is_in_queue =
        |frame: &&Frame| frame.module.starts_with("_queue.") || has(frame, &["SimpleQueue_get"]);
    let is_in_uvloop = is_on_descriptor && runs(&["uv_run"]) && runs(&["epoll_"]);
    if is_in_uvloop || awaits_work(callers) || native.iter().any(is_in_queue) {
        return Some(Activity::Idle);
    }
    (is_on_lock && !awaits_event(callers)).then_some(Activity::Lock)
}

/// Says what a blocked stack waits for, or the task at its end.
pub fn wait(frames: &[&Frame]) -> Option<Wait> {
    let innermost = frames.iter().rposition(|frame| frame.kind == FrameKind::Runtime(LANGUAGE))?;
    let (callers, native) = frames.split_at(innermost + 1);
    let native = native.split(|frame| frame.kind == FrameKind::Kernel).next()?;
    if native.iter().any(|frame| frame.begins_with(&["take_gil"]))
        || interpreter_calls(native, ON_CONDITION)
    {
        return Some(Wait::Interpreter);
    }
    in_python(callers).find_map(|frame| match frame.name() {
        "sleep" if is_in(frame, "/asyncio/tasks.py") => Some(Wait::Sleep),
        "acquire" if frame.qualname.as_deref() == Some("Lock.acquire") => Some(Wait::Lock),
        "serve_forever" if is_in(frame, "/asyncio/base_events.py") => Some(Wait::Clients),
        _ if is_in(frame, "/subprocess.py") => Some(Wait::Child),
        _ if is_in(frame, "/streams.py") => Some(Wait::Network),
        _ => None,
    })
}

/// Returns whether a stack is below one of the common servers: those for asyncio, and then those
/// that have threads.
pub fn handles_request(frames: &[&Frame]) -> bool {
    let servers =
        ["run_asgi", "_handle_request", "_execute", "handle_request", "handle_one_request"];
    let is_in_library = |frame: &Frame| {
        let file = frame.source.as_ref().map_or("", |source| &source.file);
        file.contains("-packages/") || file.ends_with("/http/server.py")
    };
    in_python(frames).any(|frame| servers.contains(&frame.name()) && is_in_library(frame))
}

fn has(frame: &Frame, parts: &[&str]) -> bool {
    parts.iter().any(|part| frame.name().contains(part))
}

fn is_in(frame: &Frame, file: &str) -> bool {
    frame.source.as_ref().is_some_and(|source| source.file.ends_with(file))
}

fn is_interpreter(frame: &Frame) -> bool {
    frame.module.starts_with("python") || frame.module.starts_with("libpython")
}

fn is_libc(frame: &Frame) -> bool {
    ["libc.", "libc-", "libpthread", "ld-musl"].iter().any(|start| frame.module.starts_with(start))
}

/// Returns whether one of these functions is called by the interpreter, and not by an extension.
fn interpreter_calls(native: &[&Frame], parts: &[&str]) -> bool {
    let mut from_leaf = native.iter().rev().skip_while(|frame| !has(frame, parts)).peekable();
    from_leaf.peek().is_some()
        && from_leaf.find(|frame| !is_libc(frame)).is_some_and(|frame| is_interpreter(frame))
}

fn in_python<'a>(frames: &'a [&'a Frame]) -> impl Iterator<Item = &'a Frame> {
    frames.iter().rev().copied().filter(|frame| frame.kind == FrameKind::Runtime(LANGUAGE))
}

fn awaits_work(callers: &[&Frame]) -> bool {
    let mut callers =
        in_python(callers).skip_while(|frame| HELPERS.iter().any(|file| is_in(frame, file)));
    let waits = callers.next().is_some_and(|frame| {
        AWAITING_WORK.iter().any(|(function, file)| frame.name() == *function && is_in(frame, file))
    });
    // That selects to read a child's output, which is no wait for work.
    waits && !callers.next().is_some_and(|frame| is_in(frame, "/subprocess.py"))
}

/// Conditions, events and the end of a thread are awaited on a lock that nobody contends for.
fn awaits_event(callers: &[&Frame]) -> bool {
    let in_threading = || in_python(callers).take_while(|frame| is_in(frame, "/threading.py"));
    let is_wait = |frame: &Frame| ["wait", "join", "_shutdown"].contains(&frame.name());
    in_threading().any(is_wait) && !in_threading().any(|frame| frame.name() == "acquire")
}

#[test]
fn a_stack_has_the_activity_of_its_innermost_frames() {
    use crate::model::function::Function;
    use Activity::*;
    let frame = |text: &str| match text.split_once(['@', '`']) {
        Some((name, file)) if text.contains('@') => Frame::of_function(
            LANGUAGE,
            &Function { file: file.into(), name: name.into(), line: 1, qualname: None },
        ),
        Some((module, name)) => Frame::named(FrameKind::Native, module, name, 0),
        None => Frame::marker(text),
    };
    let on_lock = "python3`f libc.so.6`sem_wait";
    for (stack, activity) in [
        ("f@a.py python3`gc_collect_main python3`visit".to_owned(), Some(Gc)),
        ("f@a.py python3`gc_collect_main __del__@a.py".into(), None),
        ("f@a.py python3`_PyAST_Compile python3`gc_collect_main".into(), Some(Gc)),
        ("f@a.py python3`_PyAST_Compile".into(), Some(Compiler)),
        ("f@a.py python3`f libc.so.6`pthread_cond_timedwait".into(), Some(Lock)),
        ("f@a.py python3`f libblas.so`f libc.so.6`pthread_cond_timedwait".into(), None),
        (format!("f@a.py {on_lock}"), Some(Lock)),
        (format!("f@a.py wait@/threading.py {on_lock}"), None),
        (format!("f@a.py acquire@/threading.py wait@/threading.py {on_lock}"), Some(Lock)),
        (format!("get@/queue.py wait@/threading.py {on_lock}"), Some(Idle)),
        (format!("_worker@/concurrent/futures/thread.py f@a.py {on_lock}"), Some(Lock)),
        ("select@/selectors.py libc.so.6`epoll_wait [awaiting] f@a.py".into(), Some(Idle)),
        ("f@a.py libuv.so.1`uv_run libc.so.6`epoll_wait".into(), Some(Idle)),
        ("select@/selectors.py python3`PyList_New".into(), None),
        ("f@/subprocess.py select@/selectors.py libc.so.6`poll".into(), None),
    ] {
        let frames: Vec<_> = stack.split(' ').map(frame).collect();
        assert_eq!(of(&Vec::from_iter(&frames)), activity, "{stack}");
    }
}
