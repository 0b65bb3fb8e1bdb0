//! What a step's stack tells: whose code it is in, and whether that waits for a lock.

use std::collections::BTreeSet;

use crate::model::activity::Activity;
use crate::model::profile::{Frame, FrameKind, Stack};
use crate::runtimes;

/// A native function that takes a lock is within this many frames of the wait.
const LOCK_DEPTH: usize = 12;

/// A source file whose path has one of these is a library's.
const LIBRARY_FOLDERS: &[&str] = &[
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/node_modules/",
    "/pkg/mod/",
    "/rustc/",
    "/.cargo/registry/",
    "/usr/include/",
];
/// Code that is built into an interpreter has such a name in place of a path.
const BUILT_IN_FILES: &[&str] = &["<", "node:"];
/// The outermost packages of the standard libraries of Go, Java, Rust and C++.
const STANDARD_PACKAGES: &[&str] = &[
    "alloc", "bufio", "bytes", "compress", "context", "core", "crypto", "database", "encoding",
    "fmt", "internal", "io", "java", "javax", "jdk", "log", "net", "os", "reflect", "regexp",
    "runtime", "sort", "std", "strconv", "strings", "sun", "sync", "syscall", "time",
];
const LIBRARY_MODULES: &[&str] = &["lib", "ld-", "[vdso]"];

#[derive(Default)]
pub struct Code {
    /// Of all frames, the root first.
    pub labels: Vec<String>,
    /// The innermost function of the program's own. Failing that, a runtime's or any other.
    pub function: Option<String>,
    /// That function, those that show the kind of a lock, and the innermost, the root first.
    /// Only that function has its file and line.
    pub telling: Vec<String>,
    /// If it is blocked, it waits for a lock.
    pub takes_lock: bool,
}

impl Code {
    /// Describes a stack, whose frames are among `all_frames`.
    pub fn new(stack: &Stack, all_frames: &[Frame]) -> Self {
        let frames = stack.frames.iter().filter_map(|number| all_frames.get(*number as usize));
        let frames: Vec<_> = frames.cloned().collect();
        let is_user = |frame: &&Frame| !matches!(frame.kind, FrameKind::Kernel | FrameKind::Marker);
        let user: Vec<_> = frames.iter().filter(is_user).collect();

        let is_managed = |frame| runtimes::ALL.iter().any(|runtime| runtime.owns(frame));
        let mut locking = Vec::new();
        if !frames.iter().any(is_managed) {
            let innermost = user.len().saturating_sub(LOCK_DEPTH)..user.len();
            locking.extend(
                innermost
                    .filter(|index| user[*index].function.as_deref().is_some_and(names_a_lock)),
            );
        }
        let whole = Stack { frames: (0..frames.len() as u32).collect(), ..stack.clone() };
        let activity = runtimes::activities(&frames, [&whole].into_iter());

        // The functions that a lock calls to go to sleep are the same for every kind of wait.
        let callers = &user[..locking.first().map_or(user.len(), |outermost| outermost + 1)];
        let innermost = user.iter().rposition(|frame| frame.function.is_some());
        let function = own_function(callers).or(innermost);
        let mut telling = BTreeSet::from_iter(function.into_iter().chain(innermost));
        if let Some((&outermost, &last)) = locking.first().zip(locking.last()) {
            let caller = user[..outermost].iter().rposition(|frame| frame.function.is_some());
            telling.extend(caller.into_iter().chain([outermost, last]));
        }
        let brief_label = |index: usize| match Some(index) == function {
            true => full_label(user[index]),
            false => user[index].function.as_deref().unwrap_or_default().into(),
        };
        Self {
            labels: frames.iter().map(label).collect(),
            function: function.map(|index| full_label(user[index])),
            telling: telling.into_iter().map(brief_label).collect(),
            takes_lock: !locking.is_empty() || activity == [Some(Activity::Lock)],
        }
    }
}

/// Where there are a runtime's frames, the native ones are the runtime itself.
fn own_function(frames: &[&Frame]) -> Option<usize> {
    let is_of_runtime = |frame: &&Frame| matches!(frame.kind, FrameKind::Runtime(_));
    match frames.iter().rposition(is_of_runtime) {
        Some(innermost) => {
            let own = frames.iter().rposition(|frame| is_of_runtime(frame) && is_own(frame));
            own.or(Some(innermost))
        }
        None => frames.iter().rposition(|frame| is_own(frame)),
    }
}

fn is_own(frame: &Frame) -> bool {
    let Some(function) = &frame.function else { return false };
    let file = frame.source.as_ref().map_or("", |source| &source.file);
    let package = function.trim_start_matches('<').split_once(['.', '/', ':']);
    !(LIBRARY_FOLDERS.iter().any(|folder| file.contains(folder))
        || BUILT_IN_FILES.iter().any(|prefix| file.starts_with(prefix))
        || LIBRARY_MODULES.iter().any(|prefix| frame.module.starts_with(prefix))
        || package.is_some_and(|(package, _)| STANDARD_PACKAGES.contains(&package)))
}

/// Returns whether "lock" or "mutex" is one of the words of a function's name.
fn names_a_lock(function: &str) -> bool {
    // The types of a C++ function's parameters say nothing of what it does.
    let name = function.split(['(', '<']).find(|part| !part.is_empty()).unwrap_or("").as_bytes();
    let begins_word = |index: usize| {
        let is_lowercase = |index: usize| name.get(index).is_some_and(u8::is_ascii_lowercase);
        name[index].is_ascii_uppercase()
            && (is_lowercase(index.wrapping_sub(1)) || is_lowercase(index + 1))
    };
    let mut spaced = Vec::new();
    for (index, byte) in name.iter().enumerate() {
        spaced.extend(begins_word(index).then_some(b' '));
        spaced.push(byte.to_ascii_lowercase());
    }
    let mut words = spaced.split(|byte| !byte.is_ascii_alphabetic());
    words.any(|word| word == b"lock" || word == b"mutex")
}

/// It has the line that is running, where that is known.
fn label(frame: &Frame) -> String {
    let shows_line = frame.kind == FrameKind::Native || frame.current_line.is_some();
    Frame { shows_line, ..frame.clone() }.label()
}

fn full_label(frame: &Frame) -> String {
    label(&Frame { function: frame.qualname.clone().or(frame.function.clone()), ..frame.clone() })
}

#[test]
fn a_lock_is_a_whole_word_of_a_name() {
    let locks = ["LockAcquire", "XactLockTableWait", "LWLockAcquire", "pthread_mutex_lock"];
    for name in locks.into_iter().chain(["__lll_lock_wait", "std::mutex::lock()", "TAKE_LOCK"]) {
        assert!(names_a_lock(name), "{name}");
    }
    let others = ["ReadBlock", "clock_nanosleep", "do_unlock", "UnlockBuffers", "BLOCK", ""];
    for name in others.into_iter().chain(["wait(std::unique_lock<std::mutex>&)"]) {
        assert!(!names_a_lock(name), "{name}");
    }
}
