//! What a whole slice says of each group, for the metrics that tell idle from held up.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::collectors::summary::tables::{Behind, ThreadTimes};
use crate::collectors::summary::usage::{ResidentSize, Usage};
use crate::daemon::config::Config;
use crate::diagnosis::holdups::{self, Holdup, Stall};
use crate::model::incident::trigger;
use crate::model::metric::OTHER;
use crate::model::period::Period;
use crate::model::table::Tables;
use crate::model::task::{Identity, Task};

/// What the gauge counts where stalls make no incidents.
const USUAL_STALL_NS: u64 = 5_000_000_000;

/// The group of each process.
pub type Groups = HashMap<Identity, Arc<str>>;

/// By group.
pub type Stalls = BTreeMap<String, Vec<Stall>>;

#[derive(Default)]
pub struct Findings {
    /// Each with the group of the process that was waited for.
    pub holdups: Vec<(Holdup, Option<Arc<str>>)>,
    /// The time waiting for a CPU, by who had it.
    pub behind: BTreeMap<Arc<str>, u64>,
    pub stalled_threads: u64,
    pub resident_bytes: u64,
}

/// Returns the group of each process that has lived in a period.
pub fn groups_of_processes(period: &Period) -> Groups {
    let mut groups = Groups::default();
    // Paths merge brief processes by name, which tells their group if only one has that name.
    let mut by_name = BTreeMap::<_, Option<Arc<str>>>::new();
    for (group, tables) in &period.groups {
        let group: Arc<str> = group.as_str().into();
        let threads = tables.rows::<ThreadTimes, 0>();
        let names = threads.filter_map(|(key, _)| period.names.threads.get(&key.thread));
        for name in names {
            groups.insert(name.owner().identity(), group.clone());
            let only = by_name.entry(name.process).or_insert_with(|| Some(group.clone()));
            only.take_if(|only| *only != group);
        }
    }
    groups.extend(
        by_name.into_iter().filter_map(|(name, only)| Some((Task::many(name).identity(), only?))),
    );
    groups
}

/// Returns the findings of each group, and the stalls of those that have any.
pub fn of(
    period: &mut Period,
    groups: &Groups,
    config: &Config,
) -> (Vec<(String, Findings)>, Stalls) {
    let ns = period.ns();
    let mut all = Vec::new();
    let mut all_stalls = BTreeMap::new();
    period.for_each_group(|name, sum| {
        let least_ns = config.collecting(name).threshold_ns(trigger::STALL);
        let (holdups, stalls) = holdups::find(sum, ns, least_ns.unwrap_or(USUAL_STALL_NS));
        let with_group = |holdup: Holdup| {
            let group = holdup.process.and_then(|other| groups.get(&other.identity()).cloned());
            (holdup, group)
        };
        let findings = Findings {
            holdups: holdups.into_iter().map(with_group).collect(),
            behind: behind(&sum.tables, groups),
            stalled_threads: stalls.len() as u64,
            resident_bytes: sum.tables.rows().map(|(ResidentSize, [bytes])| bytes).sum(),
        };
        all.push((name.into(), findings));
        all_stalls.extend((!stalls.is_empty()).then(|| (name.into(), stalls)));
    });
    (all, all_stalls)
}

fn behind(tables: &Tables, groups: &Groups) -> BTreeMap<Arc<str>, u64> {
    let mut times = BTreeMap::<Arc<str>, u64>::new();
    let mut in_none = 0;
    for (Behind { task, .. }, [ns]) in tables.rows() {
        match groups.get(&task.identity()) {
            Some(group) => *times.entry(group.clone()).or_default() += ns,
            None => in_none += ns,
        }
    }
    let of_kernel = tables.rows::<Usage, 1>().filter(|(usage, _)| **usage == Usage::BehindKernel);
    let of_kernel = of_kernel.map(|(_, [ns])| ns).sum::<u64>().min(in_none);
    for (name, ns) in [("kernel", of_kernel), (OTHER, in_none - of_kernel)] {
        *times.entry(name.into()).or_default() += ns;
    }
    times
}
