//! Selecting tasks by rules, and counting by group.

mod counters;
mod registry;
mod rules;

use std::collections::BTreeSet;

use anyhow::Result;
use aya::maps::{Array, MapData};

use self::counters::Counters;
use self::registry::Registry;
use self::rules::Installed;
pub use self::rules::check as check_rules;
use super::clock::Clock;
use super::probes::Probes;
use super::recorder;
use super::setup::{Hook, Program, Setup};
use super::wakeup::{Explanation, WaitReader};
use crate::backend::Sink;
use crate::model::group::{GroupCounts, SlowWait};
use crate::model::input::Input;
use crate::model::plan::{Needs, Plan, Rules};

/// The hooks that counting by group may take, beside the scheduler's.
const OPTIONAL_HOOKS: [Hook; 2] = [Hook::SysExit, Hook::SysEnter];

/// Adds what selecting by rules needs, and what counting by group does.
pub fn set_up(plan: &Plan, setup: &mut Setup) {
    if plan.targets.rules.is_none() {
        return;
    }
    setup.config.follows_rules = 1;
    setup.map_sizes.extend([
        // During a reload, the old rules are there too.
        ("RULES", 2 * rules::MAX_RULES),
        ("RULE_PIDS", rules::MAX_PIDS),
        ("MATCHED", setup.max_threads),
        ("GROUPS", 1 << 14),
    ]);
    setup.programs.insert(Program::Scan("regroup"));
    if plan.needs.by_group {
        setup.config.by_group = 1;
        setup.map_sizes.extend([("GROUP_COUNTERS", 1 << 17), ("SPARE_COUNTERS", 1 << 14)]);
        setup.time_waits();
        recorder::set_up(&plan.needs, setup);
        setup.hooks.insert(Hook::CgroupRmdir);
        setup.standby_hooks.extend(OPTIONAL_HOOKS.into_iter().chain(recorder::HOOKS));
        setup.programs.insert(Program::Scan("flush_groups"));
    }
}

/// Those of the hooks on standby that these rules need.
fn needed_hooks(rules: &Rules) -> BTreeSet<Hook> {
    let mut hooks = BTreeSet::new();
    for needs in rules.in_order.iter().flat_map(|rule| &rule.needs) {
        if needs.summary {
            hooks.extend(OPTIONAL_HOOKS);
        }
        if !needs.call_tables.is_empty() {
            hooks.insert(Hook::SysEnter);
        }
        if wants_chronologies(needs) {
            hooks.extend(recorder::HOOKS);
        }
    }
    hooks
}

fn wants_chronologies(needs: &Needs) -> bool {
    needs.wakeup.is_some_and(|wakeup| wakeup.threshold_ns.is_some())
}

pub struct Groups {
    rules: Installed,
    counting: Option<Counting>,
}

struct Counting {
    counters: Counters,
    is_recording: Array<MapData, u64>,
    _slow_waits: WaitReader,
}

impl Groups {
    /// Takes the maps for rules. When counting by group, it also starts the thread that sends slow
    /// waits to `sink`.
    pub fn new(probes: &mut Probes, needs: &Needs, sink: &Sink) -> Result<Self> {
        let registry = Registry::new(probes)?;
        let rules = Installed::new(probes, registry.clone())?;
        if !needs.by_group {
            return Ok(Self { rules, counting: None });
        }
        let counters = Counters::new(probes, registry.clone())?;
        let sink = sink.clone();
        // The wall clock may be set in the months that a daemon runs.
        let _slow_waits = WaitReader::spawn(probes, needs, Clock::new, move |wait, explain| {
            let Explanation { chronology, group_ids } = explain();
            let origin_of = |id| (id != 0).then(|| registry.origin(id));
            let owner_origins = group_ids.into_iter().map(origin_of).collect();
            let slow = SlowWait { chronology, origin: registry.origin(wait.group), owner_origins };
            let _ = sink.send(Ok(Input::SlowWait(slow.into())));
        })?;
        let is_recording = probes.take_map(".bss.recording")?;
        Ok(Self { rules, counting: Some(Counting { counters, is_recording, _slow_waits }) })
    }

    /// Puts `rules` in force, and attaches the hooks that they need. Hooks are only ever added: if
    /// one were missing for a while, the flight recorder would give false chronologies.
    pub fn follow(&mut self, rules: &Rules, probes: &mut Probes) -> Result<()> {
        if let Some(counting) = &mut self.counting {
            probes.attach(needed_hooks(rules))?;
            if rules.in_order.iter().flat_map(|rule| &rule.needs).any(wants_chronologies) {
                counting.is_recording.set(0, 1, 0)?;
            }
        }
        self.rules.replace(rules, probes)
    }

    /// Returns what each group has counted since the last call; nothing unless counting by group.
    pub fn read(&mut self, probes: &mut Probes) -> Result<Vec<GroupCounts>> {
        self.counting.as_mut().map_or(Ok(Vec::new()), |counting| counting.counters.read(probes))
    }
}
