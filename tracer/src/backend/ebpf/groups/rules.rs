//! Giving the rules to the kernel programs, and replacing them while those run.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use aya::maps::{HashMap, MapData};

use tracer_ebpf::group;
use tracer_ebpf::selector::Selectors;
use zerocopy::FromZeros;

use super::registry::Registry;
use crate::backend::ebpf::globs::Globs;
use crate::backend::ebpf::maps::Plain;
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::targets::{self, SelectorMaps};

use crate::model::glob::Glob;
use crate::model::plan::{Needs, Rule, Rules, Selection};

pub const MAX_RULES: u32 = 4096;
pub const MAX_PIDS: u32 = 16_384;

/// Refuses rules that the kernel programs could not take.
pub fn check(rules: &Rules) -> Result<()> {
    compile(rules, &vec![0; rules.in_order.len()], false).map(drop)
}

fn compile(rules: &Rules, precedences: &[u64], half: bool) -> Result<(Selectors, Globs)> {
    let all = || rules.in_order.iter().map(|rule| &rule.selection);
    ensure!(all().len() <= MAX_RULES as usize, "there can be at most {MAX_RULES} groups");
    let pids: usize = all().map(|selection| selection.pids.len()).sum();
    ensure!(pids <= MAX_PIDS as usize, "there can be at most {MAX_PIDS} pids; select by cgroup");
    let ranked = |globs_of: fn(&Selection) -> &[Glob]| -> Vec<_> {
        let rules = all().zip(precedences);
        rules.flat_map(|(rule, rank)| globs_of(rule).iter().map(|glob| (glob, *rank))).collect()
    };
    let mut globs = Globs::new(half);
    let selectors = Selectors {
        incident_interval_ns: rules.incident_interval.as_nanos() as u64,
        name_start: globs.add_ranked(&ranked(|selection| &selection.comms))?,
        cgroup_start: globs.add_ranked(&ranked(|selection| &selection.cgroups))?,
        ..Selectors::new_zeroed()
    };
    Ok((selectors, globs))
}

pub struct Installed {
    selectors: SelectorMaps,
    rules: HashMap<MapData, u32, Plain<group::Rule>>,
    pids: HashMap<MapData, u32, u32>,
    registry: Registry,
    /// A rule keeps its id, and so the processes that it has matched, while it selects the same.
    ids: BTreeMap<u32, Selection>,
    last_id: u32,
    half: bool,
    states: Vec<u16>,
}

impl Installed {
    /// Opens the maps for rules. No rule is in force until [`Self::replace`].
    pub fn new(probes: &mut Probes, registry: Registry) -> Result<Self> {
        Ok(Self {
            selectors: SelectorMaps::new(probes)?,
            rules: probes.map("RULES")?,
            pids: probes.map("RULE_PIDS")?,
            registry,
            ids: BTreeMap::new(),
            last_id: 0,
            half: false,
            states: Vec::new(),
        })
    }

    /// Replaces the kernel's rules, and regroups the running tasks by the new ones. If it fails
    /// because of the rules themselves, the old ones stay in force unchanged. `ids` are theirs.
    pub fn replace(
        &mut self,
        rules: &Rules,
        ids: &[u32],
        switches_of: impl Fn(&Needs) -> u64,
        probes: &mut Probes,
    ) -> Result<()> {
        let precedences: Vec<_> =
            (0..).zip(ids).map(|(rank, id)| rank << 32 | u64::from(*id)).collect();
        let (mut selectors, globs) = compile(rules, &precedences, !self.half)?;
        if rules.in_order.iter().any(|rule| !rule.selection.cgroups.is_empty()) {
            selectors.cgroup_root = targets::cgroup_root_id()?;
        }

        let mut old = std::mem::take(&mut self.ids);
        let mut pids = BTreeMap::new();
        for ((rule, &id), &precedence) in rules.in_order.iter().zip(ids).zip(&precedences) {
            // Pids are listed for old rules too: the rule that had taken one of them may be gone.
            for pid in rule.selection.pids.difference(&rules.exited) {
                pids.entry(*pid).or_insert(id);
            }
            if old.remove(&id).is_none() {
                rule.selection
                    .name
                    .iter()
                    .try_for_each(|name| self.registry.add(id.into(), name))?;
            }
            self.rules.insert(id, Plain(for_kernel(rule, precedence, &switches_of)), 0)?;
            self.ids.insert(id, rule.selection.clone());
        }
        pids.iter().try_for_each(|(pid, id)| self.pids.insert(pid, id, 0))?;
        self.selectors.set(selectors, &globs)?;
        self.half = !self.half;
        old.keys().try_for_each(|id| self.rules.remove(id))?;

        targets::scan_until_stable(probes, "regroup")?;
        pids.keys().try_for_each(|pid| self.pids.remove(pid))?;
        old.keys().try_for_each(|&id| self.registry.mark_removed(id.into()))?;
        let states = globs.states().map(|(number, _)| number).collect();
        self.selectors.free(&std::mem::replace(&mut self.states, states))
    }

    /// Returns the id that a rule with this selection has, or else a new one.
    pub fn id_of(&mut self, selection: &Selection) -> u32 {
        let known = self.ids.iter().find(|(_, known)| *known == selection).map(|(id, _)| *id);
        known.unwrap_or_else(|| {
            self.last_id += 1;
            self.last_id
        })
    }
}

fn for_kernel(rule: &Rule, precedence: u64, switches_of: impl Fn(&Needs) -> u64) -> group::Rule {
    let threshold_ns = rule.needs.as_ref().and_then(|needs| needs.options.wakeup.threshold_ns);
    group::Rule {
        precedence,
        threshold_ns: threshold_ns.unwrap_or(u64::MAX),
        switches: rule.needs.as_ref().map_or(0, switches_of),
        is_per_unit: rule.selection.name.is_none().into(),
    }
}
