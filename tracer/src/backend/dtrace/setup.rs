//! Which collectors' parts a plan wants, and for which groups.

use std::collections::BTreeSet;

use super::{Dialect, Facility, Part, Parts, StackProbe};
use crate::model::options::Options;
use crate::model::plan::{Needs, Plan};
use crate::model::slice::Origin;

pub struct Setup<'a> {
    pub plan: &'a Plan,
    pub dialect: &'static Dialect,
    /// The number and the needs of each group that is traced.
    pub groups: Vec<(i64, &'a Needs)>,
    all: &'a Parts,
}

impl<'a> Setup<'a> {
    /// Finds the plan's traced groups. Without rules, the targets are group 1.
    pub fn new(plan: &'a Plan, all: &'a Parts) -> Self {
        let groups = match &plan.targets.rules {
            Some(rules) => (1..)
                .zip(&rules.in_order)
                .filter_map(|(number, rule)| Some((number, rule.needs.as_ref()?)))
                .collect(),
            None => vec![(1, &plan.needs)],
        };
        Self { plan, dialect: Dialect::of(plan), groups, all }
    }

    /// Returns the origin of the group with this number, traced or not, if a rule makes it.
    pub fn origin(&self, group: i64) -> Option<Origin> {
        let index = usize::try_from(group).ok()?.checked_sub(1)?;
        let rule = self.plan.targets.rules.as_ref()?.in_order.get(index)?;
        rule.selection.name.clone().map(Origin::Rule)
    }

    /// Returns whether any group wants the collector with this name.
    pub fn wants(&self, collector: &str) -> bool {
        self.groups.iter().any(|(_, needs)| needs.has(collector))
    }

    /// Returns whether the groups want the tables that metrics are made of.
    pub fn is_for_metrics(&self) -> bool {
        self.groups.iter().any(|(_, needs)| needs.for_metrics)
    }

    /// Returns the options that shape the whole script, which are those of the first group.
    pub fn options(&self) -> &'a Options {
        &self.groups.first().map_or(&self.plan.needs, |(_, needs)| needs).options
    }

    /// Returns the name and the part of each collector that any group wants.
    pub(super) fn collectors(&self) -> impl Iterator<Item = (&'static str, &'static Part)> {
        self.all.iter().copied().filter(|(name, _)| self.wants(name))
    }

    /// Returns the parts of the wanted collectors whose names pass the test, one for each family.
    pub(super) fn parts(&self, is_chosen: impl Fn(&str) -> bool) -> Vec<&'static Part> {
        let mut families = BTreeSet::new();
        self.collectors()
            .filter(|(name, part)| is_chosen(name) && families.insert(part.family.unwrap_or(name)))
            .map(|(_, part)| part)
            .collect()
    }

    /// Returns whether a collector of any group uses the facility.
    pub(super) fn uses(&self, facility: Facility) -> bool {
        self.groups.iter().any(|(_, needs)| {
            let mut own = self.all.iter().filter(|(name, _)| needs.has(name));
            own.any(|(_, part)| (part.uses)(needs).contains(&facility))
        })
    }

    /// Returns the wanted profiles, each with the number that it has in the script's records.
    pub(super) fn profiles(&self) -> impl Iterator<Item = (i64, StackProbe)> {
        let all = self.all.iter().filter_map(|(name, part)| Some((name, part.stacks?)));
        let wanted = (0..).zip(all).filter(|(_, (name, _))| self.wants(name));
        wanted.map(|(number, (_, stacks))| (number, stacks))
    }
}
