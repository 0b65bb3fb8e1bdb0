//! What a stack tells: whose code it is in, and what that waits for.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::ALL;
use crate::model::activity::{Activity, Wait};
use crate::model::profile::{Frame, FrameKind, Stack};
use crate::model::slice::Names;

/// A native function that takes a lock is within this many frames of the wait.
pub const LOCK_DEPTH: usize = 12;

/// A source file whose path has one of these is a library's.
const LIBRARY_FOLDERS: &[&str] = &[
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/node_modules/",
    "/pkg/mod/",
    "/rustc/",
    "/rustlib/",
    "/.cargo/registry/",
    "/usr/include/",
];
/// Code that is built into an interpreter has such a name in place of a path.
const BUILT_IN_FILES: &[&str] = &["<", "node:"];
/// The outermost packages of the standard libraries of Go, Java, Rust and C++.
#[rustfmt::skip]
const STANDARD_PACKAGES: &[&str] = &[
    "__gnu_cxx", "alloc", "archive", "bufio", "bytes", "cmp", "compress", "container", "context",
    "core", "crypto", "database", "encoding", "errors", "fmt", "hash", "html", "image", "internal",
    "io", "java", "javax", "jdk", "kotlin", "log", "maps", "math", "mime", "net", "os", "path",
    "reflect", "regexp", "runtime", "scala", "slices", "sort", "std", "strconv", "strings", "sun",
    "sync", "syscall", "text", "time", "unicode", "vendor",
];
/// A class has no path that would tell a library's from the program's, so these are the prefixes of
/// the JDK's other packages and of the most common frameworks.
#[rustfmt::skip]
const LIBRARY_PACKAGES: &[&str] = &[
    "com.fasterxml.", "com.google.", "com.mysql.", "com.sun.", "com.zaxxer.", "io.grpc.",
    "io.netty.", "jakarta.", "org.apache.", "org.eclipse.", "org.hibernate.", "org.postgresql.",
    "org.springframework.",
];
const LIBRARY_MODULES: &[&str] = &["lib", "ld-", "[vdso]"];
const LOCK_WORDS: [&[u8]; 5] = [b"lock", b"mutex", b"rwlock", b"spinlock", b"lockf"];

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
    /// The program's own functions, the innermost first.
    pub own: Vec<Frame>,
    /// The library's function that the innermost of those has called. Without any of those, it is
    /// the innermost function.
    pub library: Option<Frame>,
    pub activity: Option<Activity>,
    /// What it waits for if it is blocked, as its runtime sees that.
    pub wait: Option<Wait>,
    /// Its runtime shows that it is handling a request.
    pub handles_request: bool,
    /// Its runtime's heap grows with garbage too, until that is collected.
    pub has_collected_heap: bool,
}

/// Looks at each stack only once.
pub struct Codes<'a> {
    names: &'a Names,
    known: RefCell<HashMap<Option<u32>, Rc<Code>>>,
}

impl<'a> Codes<'a> {
    /// Prepares for the stacks among `names`.
    pub fn new(names: &'a Names) -> Self {
        Self { names, known: RefCell::default() }
    }

    /// Describes the stack with this number. A stack that is missing tells nothing.
    pub fn get(&self, number: Option<u32>) -> Rc<Code> {
        let Names { frames, stacks, .. } = self.names;
        let stack = number.and_then(|number| stacks.get(number as usize));
        let new = || Rc::new(stack.map(|stack| Code::new(stack, frames)).unwrap_or_default());
        self.known.borrow_mut().entry(number).or_insert_with(new).clone()
    }
}

impl Code {
    fn new(stack: &Stack, all_frames: &[Frame]) -> Self {
        let frames = stack.frames.iter().filter_map(|number| all_frames.get(*number as usize));
        let frames: Vec<_> = frames.cloned().collect();
        let is_user = |frame: &&Frame| !matches!(frame.kind, FrameKind::Kernel | FrameKind::Marker);
        let user: Vec<_> = frames.iter().filter(is_user).collect();

        let runtime = ALL.iter().find(|runtime| frames.iter().any(|frame| runtime.owns(frame)));
        let mut locking = Vec::new();
        if runtime.is_none() {
            let innermost = user.len().saturating_sub(LOCK_DEPTH)..user.len();
            locking.extend(
                innermost
                    .filter(|index| user[*index].function.as_deref().is_some_and(names_a_lock)),
            );
        }
        let all = Vec::from_iter(&frames);
        let activity = runtime.and_then(|runtime| runtime.activity(&all));
        let wait = runtime.and_then(|runtime| runtime.wait(&all));

        // The functions that a lock calls to go to sleep are the same for every kind of wait.
        let callers = &user[..locking.first().map_or(user.len(), |outermost| outermost + 1)];
        // In a stripped program the only names are those of the library that has started it.
        let innermost = user.iter().rposition(|frame| frame.function.is_some());
        let innermost = innermost
            .filter(|index| user[*index..].iter().all(|frame| frame.module == user[*index].module));
        // Where a runtime has frames of its own, the native ones are the runtime itself.
        let has_language = runtime.is_some_and(|runtime| !runtime.is_native());
        let is_in_language =
            |index: &usize| !has_language || matches!(user[*index].kind, FrameKind::Runtime(_));
        let in_language = || (0..callers.len()).rev().filter(is_in_language);
        let own: Vec<_> = in_language().filter(|index| is_own(user[*index])).collect();
        let stand_in = in_language().next().filter(|_| has_language).or(innermost);
        let function = own.first().copied().or(stand_in);
        let library = match own.first() {
            Some(caller) => (caller + 1..user.len()).find(is_in_language),
            None => stand_in,
        };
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
            takes_lock: !locking.is_empty() || activity == Some(Activity::Lock),
            own: own.into_iter().map(|index| user[index].clone()).collect(),
            library: library.map(|index| user[index].clone()).filter(is_named),
            activity,
            wait,
            handles_request: runtime.is_some_and(|runtime| runtime.handles_request(&all)),
            has_collected_heap: runtime.is_some_and(|runtime| runtime.has_collected_heap()),
        }
    }
}

/// Names in brackets are those of stubs and threads, and not of functions.
fn is_named(frame: &Frame) -> bool {
    frame.function.as_ref().is_some_and(|name| !name.starts_with('['))
}

/// Says of each frame whether it is of the program's own code. Native code that runs a runtime's
/// functions in any of the stacks is the runtime itself, and so is all else in its file.
pub fn own_frames<'a>(frames: &[Frame], stacks: impl Iterator<Item = &'a Stack>) -> Vec<bool> {
    let is_in_language = |frame: &Frame| matches!(frame.kind, FrameKind::Runtime(_));
    let mut runs_language = vec![false; frames.len()];
    for stack in stacks {
        let numbers = stack.frames.iter().map(|number| *number as usize).rev();
        let callers = numbers.skip_while(|number| !frames.get(*number).is_some_and(is_in_language));
        callers.for_each(|number| {
            runs_language.get_mut(number).into_iter().for_each(|runs| *runs = true)
        });
    }
    let hosts = frames.iter().zip(runs_language).filter(|(_, runs_language)| *runs_language);
    let hosts = BTreeSet::from_iter(hosts.map(|(frame, _)| &frame.module));
    let is_programs = |frame: &Frame| match frame.kind {
        FrameKind::Runtime(_) => true,
        FrameKind::Native => !hosts.contains(&frame.module),
        FrameKind::Kernel | FrameKind::Marker | FrameKind::Imported => false,
    };
    frames.iter().map(|frame| is_programs(frame) && is_own(frame)).collect()
}

fn is_own(frame: &Frame) -> bool {
    let file = frame.source.as_ref().map_or("", |source| &source.file);
    let package = frame.name().trim_start_matches('<').split_once(['.', '/', ':']);
    // In a script, a name such as `time.now` is a property of the program's own object.
    let has_packages = frame.kind == FrameKind::Native || file.is_empty() || !file.contains('/');
    let is_standard = package.is_some_and(|(package, _)| STANDARD_PACKAGES.contains(&package));
    let is_assembly = file.ends_with(".s");
    is_named(frame)
        && !(LIBRARY_FOLDERS.iter().any(|folder| file.contains(folder))
            || BUILT_IN_FILES.iter().any(|prefix| file.starts_with(prefix))
            || LIBRARY_MODULES.iter().any(|prefix| frame.module.starts_with(prefix))
            || frame.begins_with(LIBRARY_PACKAGES)
            || frame.name() == "_start"
            || frame.name().ends_with("@plt")
            || frame.name().contains("$$Lambda")
            || is_assembly
            || (is_standard && (has_packages || file.ends_with(".java"))))
}

/// Returns whether one of the words of a function's name is that of a lock.
pub fn names_a_lock(function: &str) -> bool {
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
    words.any(|word| LOCK_WORDS.contains(&word))
}

/// It has the line that is running, where that is known.
fn label(frame: &Frame) -> String {
    let shows_line = frame.kind == FrameKind::Native || frame.current_line.is_some();
    Frame { shows_line, ..frame.clone() }.label()
}

/// Returns a function with its class, its file and the line that is running.
pub fn full_label(frame: &Frame) -> String {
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
