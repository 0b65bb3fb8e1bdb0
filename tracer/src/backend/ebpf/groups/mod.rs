//! Selecting tasks by rules, and counting by group.

mod counters;
mod registry;
mod rules;

use anyhow::Result;
use aya::maps::{Array, MapData};

use self::counters::Counters;
use self::registry::Registry;
use self::rules::Installed;
pub use self::rules::check as check_rules;
use super::clock::Clock;
use super::probes::Probes;
use super::wakeup::{Explanation, WaitReader};
use crate::backend::Sink;
use crate::model::group::{GroupCounts, SlowWait};
use crate::model::input::Input;
use crate::model::plan::{Needs, Plan, Rules};

/// `threads` is how many can be traced at once.
pub fn map_sizes(plan: &Plan, threads: u32) -> [(&'static str, u32); 6] {
    let has_rules = plan.targets.rules.is_some();
    [
        // During a reload, the old rules are there too.
        ("RULES", 2 * rules::MAX_RULES, has_rules),
        ("RULE_PIDS", rules::MAX_PIDS, has_rules),
        ("MATCHED", threads, has_rules),
        ("GROUPS", 1 << 14, has_rules),
        ("GROUP_COUNTERS", 1 << 17, plan.needs.by_group),
        ("SPARE_COUNTERS", 1 << 14, plan.needs.by_group),
    ]
    .map(|(map, size, wanted)| (map, if wanted { size } else { 1 }))
}

/// The hooks that counting by group takes beside the scheduler's, each with whether any rule
/// needs it.
pub fn optional_hooks(rules: &Rules) -> [(&'static str, bool); 5] {
    let any = |wants: fn(&Needs) -> bool| rules.in_order.iter().flat_map(|it| &it.needs).any(wants);
    let records = any(wants_chronologies);
    [
        ("sys_exit", any(|it| it.summary)),
        ("sys_enter", records || any(|it| it.summary || !it.call_tables.is_empty())),
        ("sched_migrate_task", records),
        ("irq_handler_entry", records),
        ("softirq_entry", records),
    ]
}

fn wants_chronologies(needs: &Needs) -> bool {
    needs.wakeup.is_some_and(|it| it.threshold_ns.is_some())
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
    pub fn new(probes: &mut Probes, needs: &Needs, sink: &Sink) -> Result<Self> {
        let registry = Registry::new(probes)?;
        let rules = Installed::new(probes, registry.clone())?;
        if !needs.by_group {
            return Ok(Self { rules, counting: None });
        }
        let (counters, sink) = (Counters::new(probes, registry.clone())?, sink.clone());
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

    /// Hooks are only ever added: without them for a while, the recorder would tell false stories.
    pub fn follow(&mut self, rules: &Rules, probes: &mut Probes) -> Result<()> {
        if let Some(counting) = &mut self.counting {
            let wanted = optional_hooks(rules).into_iter().filter(|(_, wanted)| *wanted);
            probes.attach(wanted.map(|(hook, _)| hook))?;
            if rules.in_order.iter().flat_map(|rule| &rule.needs).any(wants_chronologies) {
                counting.is_recording.set(0, 1, 0)?;
            }
        }
        self.rules.replace(rules, probes)
    }

    pub fn read(&mut self, probes: &mut Probes) -> Result<Vec<GroupCounts>> {
        self.counting.as_mut().map_or(Ok(Vec::new()), |it| it.counters.read(probes))
    }
}
