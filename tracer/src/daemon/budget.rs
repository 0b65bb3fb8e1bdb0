//! `max_overhead`: shedding the most expensive collector where the probes cost too much, and trying it
//! again later.

use std::collections::BTreeMap;

use tracer_ebpf::cost::work;

use crate::collector::Collector;
use crate::collectors::summary::usage::Usage;
use crate::model::cost::ProbeCost;
use crate::model::table::Tables;

/// A group that uses less than this share of a CPU has time to spare, and the probes' share of so
/// little is of no concern. It has the allowance of one that uses a whole CPU.
const BUSY_SHARE: f64 = 0.5;
/// One slice can have a burst, such as the start of a program. So it takes two in a row, unless the
/// first is over by this factor.
const FAR_OVER: f64 = 3.0;
/// To shed a collector that has less than this share of the cost would not help.
const LEAST_SHARE: f64 = 0.1;
/// In slices. The pause doubles each time that a collector is shed again within the longest.
const FIRST_PAUSE: u64 = 12;
const LONGEST_PAUSE: u64 = 720;

/// The name of a group, or `None` for the whole machine.
type Scope = Option<String>;

#[derive(Default)]
struct Spending {
    cpu_ns: u64,
    by_work: [u64; work::COUNT],
}

struct Pause {
    /// These count slices.
    until: u64,
    length: u64,
}

/// A collector that has been shed or taken up again.
pub struct Decision {
    pub scope: Scope,
    pub collector: &'static str,
    /// The share that the probes had taken, if it has been shed.
    pub overhead: Option<f64>,
}

#[derive(Default)]
pub struct Budget {
    /// Since the start.
    pub total_ns: u64,
    /// In this slice.
    spending: BTreeMap<Scope, Spending>,
    were_over: Vec<Scope>,
    slices: u64,
    pauses: BTreeMap<(Scope, &'static str), Pause>,
}

impl Budget {
    /// Adds what the probes have cost a group, or the tasks that are in none.
    pub fn add(&mut self, group: Option<&str>, tables: &Tables) {
        let costs = || tables.rows::<ProbeCost, 1>();
        self.total_ns += costs().map(|(_, [ns])| ns).sum::<u64>();
        for scope in [None].into_iter().chain(group.map(|name| Some(name.into()))) {
            let spending = self.spending.entry(scope).or_default();
            costs().for_each(|(ProbeCost(work), [ns])| spending.by_work[usize::from(*work)] += ns);
            let on_cpu = tables.rows::<Usage, 1>().filter(|(usage, _)| **usage == Usage::OnCpu);
            spending.cpu_ns += on_cpu.map(|(_, [ns])| ns).sum::<u64>();
        }
    }

    /// Returns the collectors that are off now, each with its group unless it is off in all.
    pub fn shed(&self) -> impl Iterator<Item = (Option<&str>, &'static str)> {
        let current = self.pauses.iter().filter(|(_, pause)| pause.until > self.slices);
        current.map(|((scope, collector), _)| (scope.as_deref(), *collector))
    }

    /// Returns whether a collector is off in a group, or without a group whether it is in all.
    pub fn is_off(&self, group: Option<&str>, collector: &str) -> bool {
        self.shed().any(|(scope, name)| name == collector && (scope.is_none() || scope == group))
    }

    /// Takes up all that has been shed, as the configuration has changed.
    pub fn forget_pauses(&mut self) {
        self.pauses.clear();
    }

    /// Ends a slice of this length, on a machine with so many CPUs. `collectors_of` gives those that a
    /// group asks for, or that any does.
    pub fn review(
        &mut self,
        max_overhead: Option<f64>,
        [slice_ns, cpus]: [u64; 2],
        collectors_of: impl Fn(Option<&str>) -> Vec<&'static Collector>,
    ) -> Vec<Decision> {
        let spending = std::mem::take(&mut self.spending);
        let were_over = std::mem::take(&mut self.were_over);
        let mut decisions = Vec::new();
        // The groups come first: to shed in one of them may be enough for the machine.
        for (scope, Spending { cpu_ns, by_work }) in spending.into_iter().rev() {
            let own_ns = match scope {
                Some(_) if cpu_ns as f64 >= BUSY_SHARE * slice_ns as f64 => cpu_ns as f64,
                Some(_) => slice_ns as f64,
                None => (slice_ns * cpus) as f64,
            };
            let cost_ns = by_work.iter().sum::<u64>() as f64;
            let overhead = cost_ns / own_ns;
            let Some(limit) = max_overhead.filter(|limit| overhead > *limit) else { continue };
            if (overhead < FAR_OVER * limit && !were_over.contains(&scope))
                || (scope.is_none() && !decisions.is_empty())
            {
                self.were_over.push(scope);
                continue;
            }
            let cost_of = |collector: &Collector| -> u64 {
                collector.work.iter().map(|work| by_work[usize::from(*work)]).sum()
            };
            let running = collectors_of(scope.as_deref()).into_iter();
            let running =
                running.filter(|collector| !self.is_off(scope.as_deref(), collector.name));
            let dearest = running.max_by_key(|collector| cost_of(collector));
            if let Some(dearest) =
                dearest.filter(|collector| cost_of(collector) as f64 >= LEAST_SHARE * cost_ns)
            {
                self.pause(scope.clone(), dearest.name);
                decisions.push(Decision {
                    scope,
                    collector: dearest.name,
                    overhead: Some(overhead),
                });
            }
        }
        self.slices += 1;
        self.pauses.retain(|_, pause| pause.until + LONGEST_PAUSE > self.slices);
        let ended = self.pauses.iter().filter(|(_, pause)| pause.until == self.slices);
        decisions.extend(ended.map(|((scope, collector), _)| Decision {
            scope: scope.clone(),
            collector,
            overhead: None,
        }));
        decisions
    }

    fn pause(&mut self, scope: Scope, collector: &'static str) {
        let key = (scope, collector);
        let length =
            self.pauses.get(&key).map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(2 * last.length));
        self.pauses.insert(key, Pause { until: self.slices + 1 + length, length });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collectors;

    const SECOND: u64 = 1_000_000_000;

    /// Each group has its CPU time, and what the hooks on pages and on sockets cost it, in milliseconds.
    fn slice(budget: &mut Budget, groups: &[(&str, [u64; 3])]) -> Vec<String> {
        for (name, [cpu, pages, sockets]) in groups {
            let mut tables = Tables::default();
            tables.add(Usage::OnCpu, [cpu * 1_000_000]);
            tables.add(ProbeCost(work::PAGES), [pages * 1_000_000]);
            tables.add(ProbeCost(work::SOCKETS), [sockets * 1_000_000]);
            budget.add(Some(*name).filter(|name| !name.is_empty()), &tables);
        }
        let all = |_: Option<&str>| {
            ["summary", "memory", "requests"].map(|name| collectors::find(name).unwrap()).into()
        };
        let text = |Decision { scope, collector, overhead }: Decision| {
            format!(
                "{}{collector} in {}",
                overhead.map_or("+", |_| "-"),
                scope.unwrap_or("all".into())
            )
        };
        budget.review(Some(0.03), [SECOND, 2], all).into_iter().map(text).collect()
    }

    #[test]
    fn the_dearest_collector_of_a_busy_group_is_shed_for_longer_each_time() {
        let mut budget = Budget::default();
        let groups = [("busy", [1000, 10, 25]), ("quiet", [20, 0, 10])];
        for pause in [FIRST_PAUSE, 2 * FIRST_PAUSE] {
            assert!(slice(&mut budget, &groups).is_empty(), "one slice may be a burst");
            assert_eq!(slice(&mut budget, &groups), ["-requests in busy"]);
            assert!(
                budget.is_off(Some("busy"), "requests")
                    && !budget.is_off(Some("quiet"), "requests")
            );
            (1..pause)
                .for_each(|_| assert!(slice(&mut budget, &[("busy", [1000, 10, 0])]).is_empty()));
            assert_eq!(slice(&mut budget, &[]), ["+requests in busy"]);
        }
    }

    #[test]
    fn what_costs_the_machine_too_much_is_shed_everywhere_unless_one_group_is_to_blame() {
        assert_eq!(slice(&mut Budget::default(), &[("", [0, 200, 0])]), ["-memory in all"]);
        assert_eq!(slice(&mut Budget::default(), &[("web", [1000, 200, 0])]), ["-memory in web"]);
    }
}
