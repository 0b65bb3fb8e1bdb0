//! Matching tasks against the selectors.

use aya_ebpf::btf_maps::{Array, HashMap};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::selector::{DEAD_STATE, GlobState, Selectors};

use crate::kernel::{Address, Task};
use crate::sys::{entry, iterate};

const PATH_MAX: u32 = 4096;
const MAX_CGROUP_DEPTH: u32 = 1024;

#[btf_map]
static SELECTORS: Array<Selectors, 1> = Array::new();

#[btf_map]
static GLOBS: Array<GlobState, 1> = Array::new();

/// The pids and the tids that the user gave. A value is set once its task has been traced.
#[btf_map]
pub static PIDS: HashMap<u32, u8, 1> = HashMap::new();

#[btf_map]
pub static TIDS: HashMap<u32, u8, 1> = HashMap::new();

#[inline(always)]
pub fn selectors() -> Option<&'static mut Selectors> {
    entry(SELECTORS.get_ptr_mut(0))
}

#[inline(always)]
fn advance(state: u16, byte: u8) -> u16 {
    GLOBS.get(state.into()).map_or(DEAD_STATE, |state| state.next[usize::from(byte)])
}

#[inline(always)]
fn accepts(state: u16) -> bool {
    GLOBS.get(state.into()).is_some_and(|state| state.accepts != 0)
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

/// Whether the globs that begin at `start` match `name`, or the executable of the task.
#[inline(never)]
pub fn has_name(start: u16, task: Task, name: Address) -> bool {
    if start == DEAD_STATE {
        return false;
    }
    accepts(advance_over(start, name)) || accepts(advance_over(start, task.executable_name()))
}

/// The part of a path after its last slash.
#[inline(never)]
pub fn base_name(path: Address) -> Address {
    iterate(PATH_MAX, path, move |base, index| {
        let byte: u8 = Address(path.0 + u64::from(index)).get();
        if byte == b'/' {
            base.0 = path.0 + u64::from(index) + 1;
        }
        byte != 0
    })
}

#[derive(zerocopy::FromBytes)]
struct CgroupWalk {
    state: u16,
    matched: u16,
}

/// Whether the path of the task's cgroup, or of one above it, matches. The path begins at the
/// cgroup that the tracer sees as the root.
#[inline(never)]
pub fn in_cgroup(selectors: &Selectors, task: Task) -> bool {
    let (start, root) = (selectors.cgroup_start, selectors.cgroup_root);
    if start == DEAD_STATE {
        return false;
    }
    let cgroup = task.0.follow(Field::TaskCgroups).follow(Field::CgroupsUnified);
    let levels = cgroup.read::<u32>(Field::CgroupLevel).saturating_add(1).min(MAX_CGROUP_DEPTH);
    let walk = iterate(levels, CgroupWalk { state: DEAD_STATE, matched: 0 }, move |walk, level| {
        let node = cgroup.member(Field::CgroupAncestors).element(level).follow(Field::CgroupNode);
        walk.state = if node.read::<u64>(Field::NodeId) == root {
            start
        } else {
            advance_over(advance(walk.state, b'/'), node.follow(Field::NodeName))
        };
        walk.matched = accepts(walk.state).into();
        walk.matched == 0
    });
    walk.matched != 0
}

#[inline(always)]
pub fn reports_io(selectors: &Selectors, task: Task, name: Address) -> bool {
    selectors.io_name_start == DEAD_STATE || has_name(selectors.io_name_start, task, name)
}
