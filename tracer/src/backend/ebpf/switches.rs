//! The numbers that the switches have in the loaded programs.

use std::collections::BTreeMap;

use tracer_ebpf::group::TRACED;

use super::counters::Decode;
use crate::model::profile::ProfileKind;

/// What is known of one of the kernel's [`tracer_ebpf::config::Switch`]es.
#[derive(Clone, Copy, Default)]
pub struct Switch {
    pub has_scratch_space: bool,
    /// That of the stacks which it counts.
    pub profile: Option<ProfileKind>,
    /// With rules, its stacks are for the groups' slices, and not for a profile on request.
    pub is_steady: bool,
    /// Puts its counters in tables.
    pub decode: Option<Decode>,
}

/// By their names in the kernel. They are numbered in that order, from 1.
#[derive(Clone, Default)]
pub struct Switches(pub BTreeMap<&'static str, Switch>);

impl Switches {
    /// Returns each switch with its number and its name.
    pub fn numbered(&self) -> impl Iterator<Item = (u16, &'static str, &Switch)> {
        (1..).zip(&self.0).map(|(number, (name, switch))| (number, *name, switch))
    }

    /// Returns the switch that has this number.
    pub fn get(&self, number: usize) -> Option<&Switch> {
        self.0.values().nth(number.checked_sub(1)?)
    }

    /// Returns whether all of `others` are among these.
    pub fn includes(&self, others: &Self) -> bool {
        others.0.keys().all(|name| self.0.contains_key(name))
    }

    /// Returns the bits of a traced group that wants these of them.
    pub fn bits_of(&self, wanted: &Self) -> u64 {
        let on = self.numbered().filter(|(_, name, _)| wanted.0.contains_key(name));
        on.fold(1 << TRACED, |bits, (number, ..)| bits | 1 << number)
    }
}
