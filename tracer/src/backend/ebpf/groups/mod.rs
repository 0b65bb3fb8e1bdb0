//! Sorting tasks into groups by rules.

mod registry;
mod rules;

use std::collections::BTreeMap;

use anyhow::Result;
use aya::maps::MapData;
use foldhash::{HashMap, HashSet};
use tracer_ebpf::group::{NAME_BYTES, OVERFLOW, SwitchChanges, TARGETS, UNIT, phase};

pub use self::registry::Registry;
pub use self::rules::{Installed, check as check_rules};
use super::counters::Counters;
use super::hook::{Hook, Program};
use super::maps::Plain;
use super::probes::Probes;
use super::setup::Setup;
use crate::model::slice::Origin;

/// Adds what selecting by rules needs, for so many threads.
pub fn set_up(setup: &mut Setup, max_threads: u32) {
    setup.config.follows_rules = 1;
    setup.map_sizes.extend([
        // During a reload, the old rules are there too.
        ("RULES", 2 * rules::MAX_RULES),
        ("RULE_PIDS", rules::MAX_PIDS),
        ("MATCHED", max_threads),
        ("GROUPS", 1 << 14),
        ("SWITCH_CHANGES", 1 << 12),
        ("COUNTERS", 1 << 17),
        ("SPARE_COUNTERS", 1 << 14),
    ]);
    setup.time_waits();
    setup.hooks.insert(Hook::CgroupRmdir);
    setup.programs.extend(["regroup", "update_switches", "flush_groups"].map(Program::Scan));
}

/// Has the groups with these names, and no others, differ from their rules when tasks are next put
/// in them.
pub fn change_switches(probes: &Probes, changes: &BTreeMap<&str, SwitchChanges>) -> Result<()> {
    super::maps::clear(&probes.untyped_map("SWITCH_CHANGES")?)?;
    let mut map: aya::maps::HashMap<MapData, [u8; NAME_BYTES], Plain<SwitchChanges>> =
        probes.map("SWITCH_CHANGES")?;
    let insert = |(name, changes): (&&str, _)| {
        map.insert(registry::padded(name), Plain(SwitchChanges::clone(changes)), 0)
    };
    Ok(changes.iter().try_for_each(insert)?)
}

/// Returns what is kept for the rule of the group with this id. The rules of units are all alike.
pub fn of_rule<T>(by_rule: &BTreeMap<u64, T>, group: u64) -> Option<&T> {
    if group & UNIT == 0 { by_rule.get(&group) } else { by_rule.values().next() }
}

/// The kernel's groups at one moment. A group is listed before it counts anything.
#[derive(Default)]
pub struct Listing {
    pub origins: HashMap<u64, Origin>,
    /// Those that the kernel is still writing the names of.
    pub unnamed: HashSet<u64>,
    /// Those that no task can join any more.
    removed: Vec<u64>,
}

impl Listing {
    /// Reads the kernel's table of groups.
    pub fn read(registry: &Registry) -> Result<Self> {
        let mut listing = Self::default();
        registry.for_each(|id, group| {
            if group.phase & phase::NAMED == 0 {
                listing.unnamed.insert(id);
            } else {
                listing.origins.insert(id, registry::origin(id, group));
                listing.removed.extend((group.phase & phase::REMOVED != 0).then_some(id));
            }
        })?;
        Ok(listing)
    }

    /// Notes a group that has counted. One that is no longer listed has been removed.
    pub fn note(&mut self, id: u64) {
        if !self.origins.contains_key(&id) && id != OVERFLOW && id != TARGETS {
            self.removed.push(id);
        }
    }
}

/// The groups that were found removed and empty at the last reading. A thread's last switch comes
/// after it has left its cgroup, so they get one more.
#[derive(Default)]
pub struct Ended(Vec<u64>);

impl Ended {
    /// Deletes from the kernel the groups that have had that reading. `populated` have threads now.
    pub fn sweep(
        &mut self,
        listing: &mut Listing,
        populated: &HashSet<u64>,
        registry: &Registry,
        counters: &mut Counters,
    ) {
        listing.removed.retain(|id| !populated.contains(id));
        listing.removed.sort_unstable();
        let mut over = std::mem::replace(&mut self.0, std::mem::take(&mut listing.removed));
        over.retain(|id| !populated.contains(id));
        if !over.is_empty() {
            counters.forget(&over);
            over.iter().for_each(|id| registry.remove(*id));
        }
    }
}
