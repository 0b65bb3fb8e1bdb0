//! The instructions at which the `pid` provider probes a file's functions.
//!
//! A return is probed at its own instruction. A return probe of the kernel's would change the
//! stack, which stops at a depth of 64, and which programs that walk their stacks die of.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use object::{Object, ObjectSection};

use super::ifunc::Resolvers;
use crate::arch::uprobes;
use crate::d::providers::uprobes::functions::{Function, functions};
use crate::d::providers::{Description, Part};
use crate::symbols::code::Code;
use crate::symbols::{Elf, Module};

/// The words of a warning that come before the names of functions, and those after them.
type Shortfall = [&'static str; 2];

const NO_ENTRY: Shortfall = ["the entry of", "cannot be probed"];
const MISSING_RETURNS: Shortfall = ["some returns of", "cannot be probed"];
const CHANGED_ARGUMENT: Shortfall =
    ["an unused argument of", "may be overwritten before the first instruction that can be probed"];

/// A function, or one version of a function that is chosen at load time.
pub struct Probed {
    pub name: String,
    /// It is a version after the first.
    pub is_alias: bool,
    /// Where it is entered, and where it is left: each an offset in the file and one in the
    /// function.
    pub places: [Vec<(u64, u64)>; 2],
}

/// Finds the functions that a description names in a file of the process `pid`.
pub fn find(
    file: &Module,
    pid: u32,
    description: &Description,
    warnings: &mut BTreeSet<String>,
) -> Result<Vec<Probed>, String> {
    let read = |elf: &Elf<'_>| {
        let mut all = functions(elf);
        all.retain(|function| !function.name.contains(".cold"));
        let mut search = Search {
            elf,
            file,
            description,
            code: Code::new(elf, file),
            entries: all.iter().map(|function| function.addresses.start).collect(),
            seen: Default::default(),
            shortfalls: Default::default(),
        };
        let probed = search.probe_all(&all, pid, warnings);
        for ([before, after], names) in search.shortfalls {
            let more = match names.len() - 1 {
                0 => String::new(),
                others => format!(" and {others} more"),
            };
            warnings.insert(format!("{before} {}`{}{more} {after}", file.name, names[0]));
        }
        Some(probed)
    };
    file.with_elf(read).unwrap_or(Ok(Vec::new()))
}

struct Search<'a> {
    elf: &'a Elf<'a>,
    file: &'a Module,
    description: &'a Description,
    code: Code<'a>,
    /// Of all the functions that have names.
    entries: HashSet<u64>,
    /// The entries and the exits that have a probe. A cookie has room for one of each.
    seen: [HashSet<u64>; 2],
    /// The names of the functions that have each.
    shortfalls: BTreeMap<Shortfall, Vec<String>>,
}

impl Search<'_> {
    fn probe_all(
        &mut self,
        all: &[Function],
        pid: u32,
        warnings: &mut BTreeSet<String>,
    ) -> Result<Vec<Probed>, String> {
        let description = self.description;
        let mut resolvers = None;
        let mut probed = Vec::new();
        for function in
            all.iter().filter(|function| description.matches(Part::Function, &function.name))
        {
            let Function { name, addresses, is_resolver } = function;
            if !is_resolver {
                probed.extend(self.probe(name, std::slice::from_ref(addresses)));
                continue;
            }
            let resolvers =
                resolvers.get_or_insert_with(|| Resolvers::new(self.elf, self.file, pid));
            let is_named_alone = name == description.text(Part::Function);
            match resolvers.versions(addresses.start) {
                Some(versions) => {
                    if is_named_alone {
                        warnings.extend(self.other_callers(function, &versions, all, resolvers));
                    }
                    let ranges = versions.iter().filter_map(|entry| self.code.function(*entry));
                    probed.extend(self.probe(name, &ranges.collect::<Vec<_>>()));
                }
                None if is_named_alone => {
                    return Err(format!(
                        "{}`{name} is chosen at load time (an IFUNC), and its implementations may \
                         be outside of that file or cannot be found from its resolver; probe the \
                         implementation that runs, or a caller",
                        self.file.name
                    ));
                }
                None => self.note(NO_ENTRY, name),
            }
        }
        Ok(probed)
    }

    fn note(&mut self, shortfall: Shortfall, name: &str) {
        let names = self.shortfalls.entry(shortfall).or_default();
        if names.last().is_none_or(|last| last != name) {
            names.push(name.into());
        }
    }

    /// Gives the probes for the versions of a function, of which most have only one.
    fn probe(&mut self, name: &str, versions: &[Range<u64>]) -> Vec<Probed> {
        let mut probed = Vec::new();
        for addresses in versions {
            if !self.seen[0].insert(addresses.start) {
                continue;
            }
            let wants_entry = self.description.matches(Part::Name, "entry");
            let entry = wants_entry.then(|| self.entry(name, addresses)).flatten();
            let wants_returns = self.description.matches(Part::Name, "return");
            let exits =
                if wants_returns { self.exits(name, addresses, versions) } else { Vec::new() };
            let place = |address: u64| {
                Some((self.code.offset(address)?, address.wrapping_sub(addresses.start)))
            };
            let places = [
                entry.and_then(place).map(|(offset, _)| (offset, 0)).into_iter().collect(),
                exits.into_iter().filter_map(place).collect(),
            ];
            probed.push(Probed { name: name.into(), is_alias: !probed.is_empty(), places });
        }
        probed
    }

    fn entry(&mut self, name: &str, function: &Range<u64>) -> Option<u64> {
        let entry = uprobes::entry(&self.code, function);
        match entry {
            None => self.note(NO_ENTRY, name),
            Some((_, true)) => self.note(CHANGED_ARGUMENT, name),
            Some((_, false)) => {}
        }
        entry.map(|(address, _)| address)
    }

    fn exits(&mut self, name: &str, function: &Range<u64>, versions: &[Range<u64>]) -> Vec<u64> {
        let (mut exits, are_all) = self.code.exits(function, &self.entries);
        if !are_all || (exits.is_empty() && uprobes::falls_through(&self.code, function)) {
            self.note(MISSING_RETURNS, name);
        }
        // A version that goes on in another has not returned yet.
        let is_in_version = |target| versions.iter().any(|other| other.contains(&target));
        exits.retain(|exit| !uprobes::jump_target(&self.code, *exit).is_some_and(is_in_version));
        exits.retain(|exit| self.seen[1].insert(*exit));
        exits
    }

    /// A warning, if the versions of a function also run for calls that are not of it.
    fn other_callers(
        &self,
        function: &Function,
        versions: &BTreeSet<u64>,
        all: &[Function],
        resolvers: &Resolvers<'_>,
    ) -> Option<String> {
        let shares_code = |other: &&Function| {
            other.is_resolver
                && other.addresses != function.addresses
                && resolvers
                    .possible(other.addresses.start)
                    .is_some_and(|own| !own.is_disjoint(versions))
        };
        let called_directly = || {
            let text = self.elf.section_by_name(".text")?;
            let is_version = |callee: &u64| versions.contains(callee);
            let target =
                uprobes::find_call(self.code.cpu(), text.data().ok()?, text.address(), is_version)?;
            all.iter().find(|other| other.addresses.start == target)
        };
        let other = all.iter().find(shares_code).or_else(called_directly)?;
        Some(format!(
            "{}`{} is chosen at load time, and calls of {} fire its probes too",
            self.file.name, function.name, other.name
        ))
    }
}
