//! Matching tasks against the selectors.

use aya_ebpf::btf_maps::{Array, HashMap};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::selector::{DEAD_STATE, GlobState, NO_MATCH, Selectors};

use crate::kernel::{Address, Task, has};
use crate::sys::{NO_PREALLOC, entry, iterate, shared};

const PATH_MAX: u32 = 4096;
const MAX_CGROUP_DEPTH: u32 = 1024;

#[btf_map]
static SELECTORS: Array<Selectors, 1> = Array::new();

/// Not an array, so that the room for other globs after a reload takes no memory until then.
#[btf_map]
static GLOBS: HashMap<u16, GlobState, 1, NO_PREALLOC> = HashMap::new();

/// The pids and the tids that the user gave. A value is set once its task has been traced.
#[btf_map]
pub static PIDS: HashMap<u32, u8, 1> = HashMap::new();

#[btf_map]
pub static TIDS: HashMap<u32, u8, 1> = HashMap::new();

/// Returns the selectors, which user space may change while the programs run.
#[inline(always)]
pub fn selectors() -> Option<&'static mut Selectors> {
    entry(SELECTORS.get_ptr_mut(0))
}

#[inline(always)]
fn advance(state: u16, byte: u8) -> u16 {
    shared(GLOBS.get_ptr(state)).map_or(DEAD_STATE, |state| state.next[usize::from(byte)])
}

#[inline(always)]
fn accepts(state: u16) -> u64 {
    shared(GLOBS.get_ptr(state)).map_or(NO_MATCH, |state| state.accepts)
}

#[inline(never)]
fn advance_over(state: u16, text: Address) -> u16 {
    iterate(PATH_MAX, state, move |state, index| {
        let byte: u8 = Address(text.0 + u64::from(index)).get();
        if byte != 0 {
            *state = advance(*state, byte);
        }
        byte != 0 && *state != DEAD_STATE
    })
}

/// Matches `name` and the name of the task's executable against the globs that begin at state
/// `start`. Returns the precedence of the first rule to match either, or `NO_MATCH`.
#[inline(never)]
pub fn match_name(start: u16, task: Task, name: Address) -> u64 {
    if start == DEAD_STATE {
        return NO_MATCH;
    }
    accepts(advance_over(start, name)).min(accepts(advance_over(start, task.executable_name())))
}

/// Returns whether the globs that begin at state `start` match `name` or the name of the task's
/// executable.
#[inline(always)]
pub fn has_name(start: u16, task: Task, name: Address) -> bool {
    match_name(start, task, name) != NO_MATCH
}

/// Returns the address of the base name of what an `exec` runs, even if that is a script. It is
/// whole, whereas the kernel cuts `comm` to 15 bytes.
#[inline(never)]
pub fn program_name(program: Address) -> Address {
    let path = program.follow(Field::ExecFileName);
    iterate(PATH_MAX, path, move |base, index| {
        let byte: u8 = Address(path.0 + u64::from(index)).get();
        if byte == b'/' {
            base.0 = path.0 + u64::from(index) + 1;
        }
        byte != 0
    })
}

#[derive(zerocopy::FromBytes)]
pub struct CgroupMatch {
    pub accepted: u64,
    level: u32,
    state: u16,
}

impl CgroupMatch {
    /// Returns the `kernfs_node` of the cgroup that has matched.
    #[inline(always)]
    pub fn node(&self, task: Task) -> Address {
        ancestor_node(task.cgroup(), self.level)
    }
}

#[inline(always)]
fn ancestor_node(cgroup: Address, level: u32) -> Address {
    if has(Field::CgroupAncestors) {
        return cgroup.member(Field::CgroupAncestors).element(level).follow(Field::CgroupNode);
    }
    let steps = cgroup.read::<u32>(Field::CgroupLevel).saturating_sub(level).min(MAX_CGROUP_DEPTH);
    let ancestor = iterate(steps, cgroup, |ancestor, _| {
        *ancestor = ancestor.follow(Field::CgroupParent);
        true
    });
    ancestor.follow(Field::CgroupNode)
}

/// Finds the first rule to match the path of the task's cgroup or of one above it, and the
/// outermost cgroup that it matches. The path begins at the cgroup that the tracer sees as the
/// root.
#[inline(always)]
pub fn match_cgroup(selectors: &Selectors, task: Task) -> CgroupMatch {
    let start = selectors.cgroup_start;
    let root = selectors.cgroup_root;
    let none = CgroupMatch { accepted: NO_MATCH, level: 0, state: DEAD_STATE };
    if start == DEAD_STATE {
        return none;
    }
    let cgroup = task.cgroup();
    let levels = cgroup.read::<u32>(Field::CgroupLevel).saturating_add(1).min(MAX_CGROUP_DEPTH);
    iterate(levels, none, move |best, level| {
        let node = ancestor_node(cgroup, level);
        best.state = if node.read::<u64>(Field::NodeId) == root {
            start
        } else {
            advance_over(advance(best.state, b'/'), node.follow(Field::NodeName))
        };
        let accepted = accepts(best.state);
        if accepted < best.accepted {
            best.accepted = accepted;
            best.level = level;
        }
        true
    })
}

/// Returns whether the task's cgroup, or one above it, matches a cgroup selector.
#[inline(never)]
pub fn in_cgroup(selectors: &Selectors, task: Task) -> bool {
    match_cgroup(selectors, task).accepted != NO_MATCH
}

/// Returns whether the task's socket bytes are wanted: its name matches the globs for that, or
/// there are none.
#[inline(always)]
pub fn reports_io(selectors: &Selectors, task: Task, name: Address) -> bool {
    selectors.io_name_start == DEAD_STATE || has_name(selectors.io_name_start, task, name)
}
