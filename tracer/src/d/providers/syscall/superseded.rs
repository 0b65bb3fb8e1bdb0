//! The calls that Linux programs make in place of older ones, such as `openat` for `open`.
//!
//! For a script that names the old call and not the new one, the new one is the old one, in all its
//! clauses: it fires that probe alone, with the arguments in their old places.

use super::{native_name, numbers};
use crate::d::providers::{Description, Part, Wording};

/// The old call, the new one, D for whether that does the same, and where it has each old argument.
type View = (&'static str, &'static str, &'static str, &'static [usize]);

/// The first that applies is taken. `statx` fills another structure, so its buffer is not passed on.
#[rustfmt::skip]
const VIEWS: &[View] = &[
    ("open", "openat", "__is_cwd[0]", &[1, 2, 3]),
    ("stat", "newfstatat", "__is_cwd[0] && !__keeps_link[3]", &[1, 2]),
    ("stat", "statx", "__is_cwd[0] && !__keeps_link[2]", &[1]),
    ("lstat", "newfstatat", "__is_cwd[0] && __keeps_link[3]", &[1, 2]),
    ("lstat", "statx", "__is_cwd[0] && __keeps_link[2]", &[1]),
    ("fstat", "newfstatat", "__has_no_path[3]", &[0, 2]),
    ("fstat", "statx", "__has_no_path[2]", &[0]),
    ("vfork", "clone", "__offspring[__argument[0]] == __VFORK", &[]),
    ("vfork", "clone3", "__offspring[__clone3_flags] == __VFORK", &[]),
    ("fork", "clone", "__offspring[__argument[0]] != __THREAD", &[]),
    ("fork", "clone3", "__offspring[__clone3_flags] != __THREAD", &[]),
    ("exit", "exit_group", "1", &[0]),
    ("accept", "accept4", "1", &[0, 1, 2]),
    ("pipe", "pipe2", "1", &[0]),
    ("dup2", "dup3", "1", &[0, 1]),
    ("getdents", "getdents64", "1", &[0, 1, 2]),
    ("nanosleep", "clock_nanosleep", "(int)__argument[1] == 0", &[2, 3]),
    ("access", "faccessat", "__is_cwd[0]", &[1, 2]),
    ("access", "faccessat2", "__is_cwd[0]", &[1, 2]),
    ("chmod", "fchmodat", "__is_cwd[0]", &[1, 2]),
    ("chown", "fchownat", "__is_cwd[0] && !__keeps_link[4]", &[1, 2, 3]),
    ("lchown", "fchownat", "__is_cwd[0] && __keeps_link[4]", &[1, 2, 3]),
    ("mkdir", "mkdirat", "__is_cwd[0]", &[1, 2]),
    ("rmdir", "unlinkat", "__is_cwd[0] && (int)__argument[2]", &[1]),
    ("unlink", "unlinkat", "__is_cwd[0] && !(int)__argument[2]", &[1]),
    ("rename", "renameat", "__is_cwd[0] && __is_cwd[2]", &[1, 3]),
    ("rename", "renameat2", "__is_cwd[0] && __is_cwd[2] && (uint32_t)__argument[4] <= 1", &[1, 3]),
    ("link", "linkat", "__is_cwd[0] && __is_cwd[2]", &[1, 3]),
    ("symlink", "symlinkat", "__is_cwd[1]", &[0, 2]),
    ("readlink", "readlinkat", "__is_cwd[0]", &[1, 2, 3]),
];

/// Lists the older calls, each once.
pub fn old_calls() -> impl Iterator<Item = &'static str> {
    VIEWS.chunk_by(|first, second| first.0 == second.0).map(|views| views[0].0)
}

/// Those that apply to one script.
pub struct Views(Vec<View>);

/// Tells whether a description is of one call under any system's name, with or without `*` around it.
fn names(description: &Description, call: &str) -> bool {
    description.matches(Part::Provider, "syscall")
        && native_name(description.text(Part::Function).trim_matches('*')) == Some(call)
}

fn applies(&(old, new, _, places): &View, clauses: &[Wording]) -> bool {
    let descriptions = || clauses.iter().flat_map(|clause| &clause.descriptions);
    // Such as `*at`.
    let has_only_new = |description: &Description| {
        description.matches(Part::Provider, "syscall")
            && description.matches(Part::Function, new)
            && !VIEWS.iter().any(|(old, ..)| description.matches(Part::Function, old))
    };
    let knows_new = descriptions()
        .any(|description| names(description, new) || has_only_new(description))
        || clauses.iter().any(|clause| clause.words.contains(new));
    let is_at_entry = |description: &Description| {
        description.matches(Part::Provider, "syscall")
            && description.matches(Part::Function, new)
            && description.matches(Part::Name, "entry")
    };
    // `open*` has `openat` already, and is mistaken only if it looks for the path in `arg0`.
    let says = |word| {
        clauses.iter().any(|clause| {
            clause.words.contains(word) && clause.descriptions.iter().any(is_at_entry)
        })
    };
    let is_mistaken = places.first() == Some(&1) && says("arg0") && !says("copyinstr(arg1)");
    let wants_old = |description: &Description| {
        names(description, old) && (is_mistaken || !description.matches(Part::Function, new))
    };
    !knows_new && descriptions().any(wants_old)
}

impl Views {
    /// Chooses the views for a script that has these clauses.
    pub fn of(clauses: &[Wording]) -> Self {
        Self(VIEWS.iter().copied().filter(|view| applies(view, clauses)).collect())
    }

    /// Returns D for the number of the probe that fires, given D for that of the call's own.
    pub fn probe(&self, call: &str) -> String {
        if self.0.is_empty() {
            return call.into();
        }
        let number = |name| numbers(name).next().unwrap_or(-1);
        let choices = (1..).zip(&self.0).map(|(view, (old, new, condition, _))| {
            format!(
                "__which == {} && ({condition}) ? (__view = {view}, {}) : ",
                number(new),
                number(old)
            )
        });
        format!("(__which = {call}, __view = 0, {}__which)", String::from_iter(choices))
    }

    /// Returns D for an argument of the entry probe.
    pub fn argument(&self, number: usize) -> String {
        let choices = (1..).zip(&self.0).map(|(view, (.., places))| match places.get(number) {
            Some(place) => format!("__view == {view} ? __argument[{place}] : "),
            None => format!("__view == {view} ? 0 : "),
        });
        format!("{}__argument[{number}]", String::from_iter(choices))
    }
}
