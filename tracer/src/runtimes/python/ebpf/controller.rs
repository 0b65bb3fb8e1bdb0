//! Starting and stopping the probes in interpreters, and reading what they have counted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, anyhow};
use aya::maps::{Array, HashMap, IterableMap, MapData};
use tracer_ebpf::python::{FunctionTotals, GilKey, Status, loss};

use super::attacher::Attacher;
use super::shared::{Counts, Shared};
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::maps::{self, Plain};
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::Context;
use crate::backend::ebpf::stacks::runtime::Controller;
use crate::model::plan::Needs;
use crate::model::units::brief;
use crate::runtimes::python::COLLECTORS;
use crate::system::lock;

/// By [`loss`].
const REASONS: [&str; loss::COUNT] =
    ["python_flow_ring_full", "python_unreadable", "python_table_full", "python_jit"];
const RUNNING_CALLS_NOTE: &str = "Python calls that began before the attach, such as a main loop, \
                                  have no row; -c cpu shows their time";

pub struct Counters {
    shared: Arc<Shared>,
    active: Array<MapData, u64>,
    status: Array<MapData, Plain<Status>>,
    functions: HashMap<MapData, u64, Plain<FunctionTotals>>,
    gil: HashMap<MapData, Plain<GilKey>, u64>,
    /// As of the last slice.
    lost: [u64; loss::COUNT],
    probes_files: bool,
    /// One interpreter that cannot be probed is no reason to give up a whole group.
    has_rules: bool,
    misses_running_calls: bool,
    is_scripted: bool,
    /// The groups whose calls are probed, and whether those have changed since `begin`.
    groups: BTreeSet<u64>,
    has_changed: bool,
    /// Whether any group's calls have been probed, and whether any group's have been counted.
    has_probed: bool,
    has_counted: bool,
}

impl Counters {
    /// Opens the maps of Python's counts.
    pub fn new(Context { probes, plan, .. }: &Context, shared: Arc<Shared>) -> Result<Self> {
        Ok(Self {
            shared,
            active: probes.map("PYTHON_ACTIVE")?,
            status: probes.map(".bss.python")?,
            functions: probes.map("FUNCTIONS")?,
            gil: probes.map("GIL_WAITS")?,
            lost: [0; loss::COUNT],
            probes_files: plan.targets.probe_files,
            has_rules: plan.targets.rules.is_some(),
            misses_running_calls: plan.needs.has("python") && plan.targets.may_run_already(),
            is_scripted: plan.needs.scripted,
            groups: BTreeSet::new(),
            has_changed: false,
            has_probed: false,
            has_counted: false,
        })
    }

    fn count_calls_in_progress(&self, probes: &mut Probes) -> Result<()> {
        if self.has_probed { probes.run_over_tasks("finish_python") } else { Ok(()) }
    }
}

impl Controller for Counters {
    fn follow(&mut self, probes: &mut Probes, groups: &BTreeMap<u64, &Needs>) -> Result<()> {
        let wants_waits = groups.values().any(|needs| needs.has("offcpu") || needs.for_diagnosis);
        self.shared.wants_waits.store(wants_waits, Relaxed);
        let is_own = |name: &String| COLLECTORS.iter().any(|collector| collector.name == name);
        let wants_stacks = groups.values().any(|needs| !needs.collectors.iter().all(is_own));
        self.shared.wants_stacks.store(wants_stacks, Relaxed);
        let probed =
            groups.iter().filter(|(_, needs)| needs.has("python") || needs.has("python-flow"));
        let filters: Vec<_> = probed.map(|(id, needs)| (*id, needs.filter.clone())).collect();
        let ids: BTreeSet<_> = filters.iter().map(|(id, _)| *id).collect();
        lock(&self.shared.new_filters).extend(filters);
        self.has_counted |= !self.is_scripted && groups.values().any(|needs| needs.has("python"));
        // Otherwise the attacher is left alone: the thread that uses it can hold it for long.
        if ids != self.groups {
            let mut attacher = lock(&self.shared.attacher);
            let attacher = match attacher.take() {
                Some(existing) => attacher.insert(existing),
                None => attacher.insert(Attacher::new(probes, self.probes_files)?),
            };
            attacher.follow(ids.clone());
            self.groups = ids;
            self.has_changed = true;
            self.has_probed = true;
        }
        Ok(())
    }

    fn begin(&mut self, probes: &mut Probes) -> Result<()> {
        if !std::mem::take(&mut self.has_changed) {
            return Ok(());
        }
        let verdict = lock(&self.shared.attacher).as_mut().map_or(Ok(()), Attacher::begin);
        if let Some(refusal) = verdict.err().filter(|_| !self.has_rules) {
            return Err(anyhow!(refusal));
        }
        self.active.set(0, 1, 0)?;
        // Those of the groups that are no longer probed.
        if self.has_rules { self.count_calls_in_progress(probes) } else { Ok(()) }
    }

    fn read(&mut self, draft: &mut Draft) -> Result<()> {
        let Plain(status) = self.status.get(&0, 0)?;
        let quality = &mut draft.slice.quality;
        for ((reason, now), last) in REASONS.iter().zip(status.lost).zip(&mut self.lost) {
            quality.lose(reason, now - std::mem::replace(last, now));
        }
        if !self.is_scripted {
            quality.notes.extend(cost_note(&status).filter(|_| !self.has_rules));
            quality.notes.extend(self.misses_running_calls.then(|| RUNNING_CALLS_NOTE.into()));
        }
        let mut counts = Counts::default();
        if self.has_counted {
            maps::read_all(self.functions.map(), |id: &u64, totals: &[FunctionTotals]| {
                counts.functions.extend((totals[0].calls > 0).then_some((*id, totals[0])))
            })?;
        }
        maps::read_all(self.gil.map(), |key: &GilKey, ns: &[u64]| counts.gil.push((*key, ns[0])))?;
        lock(&self.shared.counts).push_back(counts);
        Ok(())
    }

    /// Probes go one by one, so they are all silenced first.
    fn stop(&mut self, probes: &mut Probes) -> Result<()> {
        self.active.set(0, 0, 0)?;
        self.count_calls_in_progress(probes)
    }
}

fn cost_note(status: &Status) -> Option<String> {
    let Status { probes, cost_ns, .. } = *status;
    (probes > 0).then(|| {
        let all = brief(cost_ns);
        let each = brief(cost_ns / probes);
        format!(
            "exact Python tracing cost the target {all}: {probes} probes at {each} each. \
             That measured cost has been taken out of the times"
        )
    })
}
