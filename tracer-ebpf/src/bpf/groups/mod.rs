//! The groups that rules make, and which one a task is in.

pub mod moves;
mod rules;

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::group::{Group, NAME_BYTES, OVERFLOW, SwitchChanges, UNIT, phase};

use crate::kernel::Address;
use crate::select::selectors;
use crate::sys::{self, Atomic, NO_EXIST, NO_PREALLOC, entry, zeroed};

/// User space adds those of rules, and takes out any that has been removed.
#[btf_map]
static GROUPS: HashMap<u64, Group, 1, NO_PREALLOC> = HashMap::new();

/// By a group's name, how its switches differ from those of its rule.
#[btf_map]
static SWITCH_CHANGES: HashMap<[u8; NAME_BYTES], SwitchChanges, 1, NO_PREALLOC> = HashMap::new();

#[inline(always)]
fn switches_of(group: &u64, of_rule: u64) -> u64 {
    let group = sys::shared(GROUPS.get_ptr(group));
    let changes = group.and_then(|group| sys::shared(SWITCH_CHANGES.get_ptr(&group.name)));
    changes.map_or(of_rule, |changes| of_rule & !changes.off | changes.on)
}

#[inline(always)]
fn unit_id(node: Address) -> u64 {
    UNIT | node.read::<u64>(Field::NodeId)
}

/// The group of a cgroup. Its name is kept here, as it may be gone before user space can look.
#[inline(never)]
fn of_unit(node: Address) -> u64 {
    static EMPTY: Group = zeroed();
    let id = unit_id(node);
    let is_new = GROUPS.get_ptr(id).is_none() && GROUPS.insert(id, &EMPTY, NO_EXIST).is_ok();
    let Some(group) = entry(GROUPS.get_ptr_mut(id)) else { return OVERFLOW };
    if is_new {
        sys::read_kernel_string(&mut group.name, node.follow(Field::NodeName).0);
        Atomic::at(&mut group.phase).or(phase::NAMED);
    }
    id
}

/// Marks the cgroup's group as removed, if it has one, so that user space can delete it.
#[inline(always)]
pub fn cgroup_removed(cgroup: Address) {
    if let Some(group) = entry(GROUPS.get_ptr_mut(unit_id(cgroup.follow(Field::CgroupNode)))) {
        Atomic::at(&mut group.phase).or(phase::REMOVED);
    }
}

/// Returns whether a slow wait is to be reported as an incident, and if so notes it in its group.
/// It is if the interval since the last has passed, or if it is over twice as long. The rate limit
/// is each group's own, so that a noisy one cannot hide the others.
#[inline(never)]
pub fn admits_incident(group: &u64, ended: u64, ns: u64) -> bool {
    let (Some(group), Some(selectors)) = (entry(GROUPS.get_ptr_mut(group)), selectors()) else {
        return false;
    };
    let last = Atomic::at(&mut group.incident_time);
    let time = last.load();
    let is_due = ended.saturating_sub(time) >= selectors.incident_interval_ns;
    let admits = (is_due || ns / 2 > group.incident_ns) && last.replace(time, ended);
    if admits {
        group.incident_ns = ns;
    }
    admits
}
