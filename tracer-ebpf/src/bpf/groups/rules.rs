//! Finding the first rule that selects a task.
//!
//! A match by name or pid stays with a process and passes to its children. A match by cgroup
//! holds for as long as the task is there.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::group::{Membership, Rule};
use tracer_ebpf::selector::NO_MATCH;
use tracer_ebpf::status::Loss;

use crate::kernel::{Address, Task};
use crate::select::{self, selectors};
use crate::status;
use crate::sys::{NO_PREALLOC, shared, zeroed};

#[btf_map]
static RULES: HashMap<u32, Rule, 1, NO_PREALLOC> = HashMap::new();

/// The pids of the rules that are being installed.
#[btf_map]
static RULE_PIDS: HashMap<u32, u32, 1, NO_PREALLOC> = HashMap::new();

/// By process, the rule that has matched it or an ancestor.
#[btf_map]
static MATCHED: HashMap<u32, u32, 1> = HashMap::new();

/// A reload can move a rule or drop it, so only its id is kept elsewhere.
#[inline(always)]
fn precedence(id: Option<&u32>) -> u64 {
    id.and_then(|id| shared(RULES.get_ptr(id))).map_or(NO_MATCH, |rule| rule.precedence)
}

/// Returns the precedence of the rule that has matched the process or an ancestor by name or pid,
/// or `NO_MATCH`. A lower precedence wins.
#[inline(never)]
pub fn of_process(task: Task) -> u64 {
    precedence(shared(MATCHED.get_ptr(task.tgid())))
}

/// Returns the precedence of the rule that lists the task's pid, or `NO_MATCH`.
#[inline(always)]
pub fn of_pid(task: Task) -> u64 {
    precedence(shared(RULE_PIDS.get_ptr(task.visible_pid())))
}

/// Returns the precedence of the first rule that matches `name` or the name of the task's
/// executable, or `NO_MATCH`.
#[inline(always)]
pub fn of_name(task: Task, name: Address) -> u64 {
    selectors().map_or(NO_MATCH, |selectors| select::match_name(selectors.name_start, task, name))
}

/// Makes the rule with precedence `accepted` the process's own, if it comes before any that the
/// process had. Returns true if it was recorded.
#[inline(never)]
pub fn offer(task: Task, accepted: u64) -> bool {
    if accepted >= of_process(task) {
        return false;
    }
    let is_kept = MATCHED.insert(task.tgid(), accepted as u32, 0).is_ok();
    status::lose(Loss::GroupTableFull, (!is_kept).into());
    is_kept
}

/// Forgets which rule has matched the task's process.
#[inline(always)]
pub fn forget(task: Task) {
    let tgid = task.tgid();
    // A lookup takes no lock, and most processes have no entry.
    if MATCHED.get_ptr(tgid).is_some() {
        let _ = MATCHED.remove(tgid);
    }
}

/// Sets `found` to the membership that the task's first matching rule gives it. That has no
/// switches if the task is not to be traced.
#[inline(never)]
pub fn find(task: Task, found: &mut Membership) {
    *found = zeroed();
    let Some(selectors) = selectors() else { return };
    let cgroup = select::match_cgroup(selectors, task);
    let id = cgroup.accepted.min(of_process(task)) as u32;
    let Some(rule) = shared(RULES.get_ptr(id)) else { return };
    found.group = if rule.is_per_unit != 0 { super::of_unit(cgroup.node(task)) } else { id.into() };
    found.threshold_ns = rule.threshold_ns;
    found.switches = super::switches_of(&found.group, rule.switches);
}
