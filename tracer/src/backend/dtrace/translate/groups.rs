//! The daemon's counts: what each group's totals have gained since the last snapshot.

use std::collections::BTreeMap;

use super::amount;
use super::totals::Totals;
use crate::backend::dtrace::script::state;
use crate::model::group::{Count, GroupCounts, Labels, Metric, Origin};
use crate::model::plan::{Plan, Rule};

#[derive(Default)]
pub struct Groups(BTreeMap<(i64, Metric, Labels), u64>);

fn rule(plan: &Plan, group: i64) -> Option<&Rule> {
    plan.targets.rules.as_ref()?.in_order.get(usize::try_from(group).ok()?.checked_sub(1)?)
}

/// Returns the origin of the group with this number, or `None` in a session without rules.
pub fn origin(plan: &Plan, group: i64) -> Option<Origin> {
    rule(plan, group)?.selection.name.clone().map(Origin::Rule)
}

impl Groups {
    /// Returns what each group's counts have gained since the last call, and its number of threads.
    pub fn news(&mut self, totals: &Totals, plan: &Plan) -> Vec<GroupCounts> {
        let mut now = BTreeMap::<_, u64>::new();
        for_each_count(totals, |group, metric, label, value| {
            let needs = rule(plan, group).and_then(|rule| rule.needs.as_ref());
            let is_wanted = needs.is_some_and(|needs| match metric {
                Metric::Calls(table) => needs.call_tables.contains(&table),
                Metric::Blocked => needs.summary,
                _ => true,
            });
            if is_wanted {
                *now.entry((group, metric, Count::new(metric, [label], 0).labels)).or_default() +=
                    amount(value);
            }
        });
        let mut groups = BTreeMap::<i64, (u64, Vec<Count>)>::new();
        totals
            .of("threads")
            .for_each(|[group, threads]| groups.entry(group).or_default().0 = amount(threads));
        for (key, total) in now {
            let (group, metric, labels) = key.clone();
            let last = self.0.entry(key).or_default();
            let amount = total.saturating_sub(*last);
            *last += amount;
            groups.entry(group).or_default().1.extend((amount > 0).then_some(Count {
                metric,
                labels,
                amount,
            }));
        }
        let counts = |(group, (threads, counts))| {
            Some(GroupCounts { origin: origin(plan, group)?, threads, counts })
        };
        groups.into_iter().filter_map(counts).collect()
    }
}

fn for_each_count(totals: &Totals, mut visit: impl FnMut(i64, Metric, &str, i64)) {
    for record in totals.records("calls") {
        let [group, .., count] = record.numbers::<5>();
        totals
            .rows(record)
            .for_each(|call| visit(group, Metric::Calls(call.table), &call.name, count));
    }
    for [group, was, next, call, ns, visits] in totals.of("times") {
        match was {
            state::RUNNING if next == state::PREEMPTED => {
                visit(group, Metric::Switches, "involuntary", visits)
            }
            state::RUNNING => visit(group, Metric::Switches, "voluntary", visits),
            state::BLOCKED => visit(group, Metric::Blocked, totals.blocked(call, 0, 0).on(), ns),
            _ => visit(group, Metric::Runnable, "", ns),
        }
    }
    for [group, bucket, count, ns] in totals.of("waits") {
        visit(group, Metric::Waits(bucket as u8), "", count);
        visit(group, Metric::WaitTime, "", ns);
    }
    totals.of("cpu").for_each(|[group, ns]| visit(group, Metric::Cpu, "", ns));
    totals.of("slow").for_each(|[group, count]| visit(group, Metric::SlowWaits, "", count));
    for [group, is_write, bytes] in totals.of("bytes") {
        visit(group, Metric::SocketBytes, if is_write == 0 { "read" } else { "write" }, bytes);
    }
}
