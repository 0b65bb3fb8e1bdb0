//! Reading the groups' counters, and taking those of ended groups out of the kernel.

use anyhow::Result;
use aya::maps::{IterableMap, MapData, PerCpuHashMap};
use foldhash::HashMap;
use tracer_ebpf::group::{Counter, CounterKey, OVERFLOW, blocked, left, phase, table};
use tracer_ebpf::schedule::WaitKey;
use tracer_ebpf::timeline::kind;
use zerocopy::FromZeros;

use super::registry::{self, Registry};
use crate::backend::ebpf::maps::{self, Plain};
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::{calls, summary};
use crate::model::group::{Count, GroupCounts, Metric, Origin};

pub struct Counters {
    map: PerCpuHashMap<MapData, Plain<CounterKey>, Plain<Counter>>,
    spare: aya::maps::HashMap<MapData, Plain<CounterKey>, Plain<Counter>>,
    registry: Registry,
    /// The values at the last reading.
    last: HashMap<CounterKey, Counter>,
    /// The groups that were found removed and empty then. A thread's last switch comes after it
    /// has left its cgroup, so they get one more reading.
    ended: Vec<u64>,
}

impl Counters {
    /// Takes the maps of the groups' counters from `probes`.
    pub fn new(probes: &mut Probes, registry: Registry) -> Result<Self> {
        let map = probes.take_map("GROUP_COUNTERS")?;
        let spare = probes.take_map("SPARE_COUNTERS")?;
        Ok(Self { map, spare, registry, last: HashMap::default(), ended: Vec::new() })
    }

    /// Returns what each group has counted since the last call, leaving out those with neither
    /// threads nor counts. It also deletes the groups that have ended from the kernel's maps.
    pub fn read(&mut self, probes: &mut Probes) -> Result<Vec<GroupCounts>> {
        probes.run_over_tasks("flush_groups")?;
        let mut news = self.changed()?;
        // By group, so that each group's memory is gone over once.
        news.sort_unstable_by_key(|(key, ..)| key.group);

        // A group is registered before it counts, so this has all that were seen above.
        let mut groups = HashMap::default();
        let mut removed = Vec::new();
        let mut unnamed = Vec::new();
        let empty = |origin| GroupCounts { origin, threads: 0, counts: Vec::new() };
        self.registry.for_each(|id, group| {
            if group.phase & phase::NAMED == 0 {
                return unnamed.push(id);
            }
            groups.insert(id, empty(registry::origin(id, group)));
            removed.extend((group.phase & phase::REMOVED != 0).then_some(id));
        })?;
        for (key, last, now) in news {
            if unnamed.contains(&key.group) {
                self.last.insert(key, last);
                continue;
            }
            let group = groups.entry(key.group).or_insert_with(|| {
                removed.extend((key.group != OVERFLOW).then_some(key.group));
                empty(Origin::Unknown)
            });
            add(
                group,
                key,
                now.events.wrapping_sub(last.events),
                now.amount.wrapping_sub(last.amount),
            );
        }

        removed.retain(|id| groups[id].threads == 0);
        removed.sort_unstable();
        let mut over = std::mem::replace(&mut self.ended, removed);
        over.retain(|id| groups.get(id).is_none_or(|group| group.threads == 0));
        self.forget(&over);
        Ok(groups
            .into_values()
            .filter(|group| group.threads > 0 || !group.counts.is_empty())
            .collect())
    }

    /// The counters that have moved since the last reading, as they were and as they are.
    fn changed(&mut self) -> Result<Vec<(CounterKey, Counter, Counter)>> {
        let mut spare = HashMap::default();
        let mut changed = Vec::new();
        maps::read_all(self.spare.map(), |key: &CounterKey, one: &[Counter]| {
            spare.insert(*key, one[0]);
        })?;
        let mut note = |key: CounterKey, now: Counter| {
            let last = self.last.insert(key, now);
            changed.extend((last != Some(now)).then_some((key, last.unwrap_or_default(), now)));
        };
        maps::read_all(self.map.map(), |key: &CounterKey, per_cpu: &[Counter]| {
            let spare = spare.remove(key);
            let sum = |of: fn(&Counter) -> u64| {
                per_cpu.iter().chain(&spare).map(of).fold(0, u64::wrapping_add)
            };
            note(
                *key,
                Counter {
                    events: sum(|counter| counter.events),
                    amount: sum(|counter| counter.amount),
                },
            );
        })?;
        spare.into_iter().for_each(|(key, now)| note(key, now));
        Ok(changed)
    }

    /// Deletes these groups and their counters from the kernel. `ids` must be sorted.
    fn forget(&mut self, ids: &[u64]) {
        if ids.is_empty() {
            return;
        }
        for (key, _) in self.last.extract_if(|key, _| ids.binary_search(&key.group).is_ok()) {
            // The counter may be in either map, or in both.
            let _ = (self.map.remove(&Plain(key)), self.spare.remove(&Plain(key)));
        }
        ids.iter().for_each(|id| self.registry.remove(*id));
    }
}

fn add(group: &mut GroupCounts, key: CounterKey, events: u64, amount: u64) {
    let counts = &mut group.counts;
    match key.table {
        table::THREADS => group.threads = events,
        table::LEFT_CPU => {
            counts.push(Count::new(Metric::Cpu, [], amount));
            match key.number {
                left::VOLUNTARILY => {
                    counts.push(Count::new(Metric::Switches, ["voluntary"], events))
                }
                left::PREEMPTED => {
                    counts.push(Count::new(Metric::Switches, ["involuntary"], events))
                }
                _ => {}
            }
        }
        table::BLOCKED => {
            let wait = WaitKey {
                call: key.number,
                is_compat: (key.detail & blocked::COMPAT != 0).into(),
                is_io: (key.detail & blocked::IO != 0).into(),
                object: key.detail as u8,
                ..WaitKey::new_zeroed()
            };
            let wait = summary::blocked(&wait, Default::default());
            counts.push(Count::new(Metric::Blocked, [wait.on()], amount));
        }
        table::WAITED => {
            counts.push(Count::new(Metric::Runnable, [], amount));
            if let Ok(bucket) = key.number.try_into() {
                counts.push(Count::new(Metric::Waits(bucket), [], events));
                counts.push(Count::new(Metric::WaitTime, [], amount));
            }
        }
        table::THROTTLED => counts.push(Count::new(Metric::Throttled, [], amount)),
        table::BYTES => {
            let direction = if key.number == kind::READ as i32 { "read" } else { "write" };
            counts.push(Count::new(Metric::SocketBytes, [direction], amount));
        }
        table::SLOW => counts.push(Count::new(Metric::SlowWaits, [], events)),
        calls => {
            let call = calls::call(calls, key.number.into());
            counts.push(Count::new(Metric::Calls(call.table), [&call.name], events));
        }
    }
}
