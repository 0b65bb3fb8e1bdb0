//! USDT: the static probes that a program was built with.

use std::collections::BTreeSet;

use super::functions::{Function, functions};
use super::operands::{self, Context};
use super::variables::Variables;
use super::{Catalog, Description, Found, Hook, Part, Place, Probe, Site};
use crate::symbols::{Elf, Module, usdt};

/// A static probe at one instruction.
struct Marker {
    note: usdt::Probe,
    /// The name of the function that it is in, or nothing.
    function: String,
    /// In D.
    arguments: Vec<String>,
}

/// Finds the function and translates the arguments of each of a file's probes.
fn describe(elf: &Elf<'_>, file: &Module, notes: Vec<usdt::Probe>) -> Vec<Marker> {
    let functions = functions(elf);
    let variables = Variables::new(elf, file);
    let describe = |note: usdt::Probe| {
        let function = functions.iter().find(|function| function.addresses.contains(&note.address));
        let user = function.map(|function| &function.addresses);
        let resolve = |name: &str, reference| variables.resolve(name, reference, user);
        let context = Context { address: note.address, resolve: &resolve };
        Marker {
            function: function.map(|Function { name, .. }| name.clone()).unwrap_or_default(),
            arguments: operands::arguments(&note.arguments, &context),
            note,
        }
    };
    notes.into_iter().map(describe).collect()
}

fn all_processes() -> Vec<u32> {
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    processes.map(|process| process.pid as u32).collect()
}

impl Catalog {
    /// A provider's name can end in digits of its own, before those of the pid.
    fn processes_of(&self, provider: &str, named: &[u32]) -> BTreeSet<u32> {
        let first_digit =
            provider.trim_end_matches(|character: char| character.is_ascii_digit()).len();
        let own: Vec<_> = (first_digit..provider.len())
            .filter_map(|start| provider[start..].parse().ok())
            .collect();
        let given =
            [own, named.into(), self.subjects.pids()].into_iter().find(|pids| !pids.is_empty());
        given.unwrap_or_else(all_processes).into_iter().collect()
    }

    /// Finds the USDT probes that a description matches, and adds their sites. It searches the pid
    /// in the provider's name, or else the `named` pids, or else those of the command line, or else
    /// every process.
    pub(super) fn find_markers(
        &mut self,
        description: &Description,
        named: &[u32],
    ) -> Result<Found, String> {
        let mut found = Found::new();
        for pid in self.processes_of(description.text(Part::Provider), named) {
            for (_, file) in self
                .files_of(pid)
                .iter()
                .enumerate()
                .filter(|(index, file)| description.names_file(*index, file))
            {
                let is_named = |note: &usdt::Probe| {
                    let names = [format!("{}{pid}", note.provider), note.provider.clone()];
                    names.iter().any(|name| description.matches(Part::Provider, name))
                        && description.matches(Part::Name, &note.name)
                };
                let read = |elf: &Elf<'_>| {
                    let notes: Vec<_> = usdt::probes(elf).into_iter().filter(is_named).collect();
                    (!notes.is_empty()).then(|| describe(elf, file, notes))
                };
                for Marker { note: marker, function, arguments } in
                    file.with_elf(read).unwrap_or_default()
                {
                    let offset = |address| file.code().segments.offset(address);
                    let semaphore =
                        if marker.semaphore == 0 { Some(0) } else { offset(marker.semaphore) };
                    let place = offset(marker.address).zip(semaphore).map(|(offset, semaphore)| {
                        Place { file: file.clone(), offset, semaphore, cookie: 0 }
                    });
                    if description.matches(Part::Function, &function) {
                        let probe = Probe {
                            module: file.name.clone(),
                            function,
                            is_alias: false,
                            places: Vec::from_iter(place),
                        };
                        let site = self.marker_site(pid, &marker, arguments);
                        found
                            .entry(site)
                            .or_default()
                            .extend(self.sites[site].include([probe].into_iter(), 0)?);
                    }
                }
            }
        }
        found.retain(|_, probes| !probes.is_empty());
        Ok(found)
    }

    /// The copies of a probe that have their arguments in other places are other sites.
    fn marker_site(&mut self, pid: u32, marker: &usdt::Probe, arguments: Vec<String>) -> usize {
        let provider = format!("{}{pid}", marker.provider);
        let hook = Hook::Uprobes { pid, marker: Some(self.sites.len()) };
        let known = self
            .sites
            .iter()
            .position(|site| site.is(&provider, &marker.name) && site.arguments == arguments);
        known.unwrap_or_else(|| {
            self.add(Site {
                probes: Vec::new(),
                number: "__entry_probe",
                arguments,
                ..Site::new(&provider, &marker.name, hook, &[])
            })
        })
    }
}
