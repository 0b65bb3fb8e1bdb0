//! USDT: the static probes that a program was built with.

mod variables;

use std::collections::BTreeSet;

use self::variables::Variables;
use super::uprobes::functions::{Function, functions};
use super::{Catalog, Hook, Part, Place, Probe, Provider, Search, Site};
use crate::arch::Cpu;
use crate::arch::operands::{self, Context};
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
        let context = Context { cpu: Cpu::HOST, address: note.address, resolve: &resolve };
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

/// Returns the pids to search: the one in the provider's name, or else those of the predicate, or
/// else those of the command line, or else all.
fn processes(catalog: &Catalog, search: &Search<'_>) -> BTreeSet<u32> {
    // A provider's name can end in digits of its own, before those of the pid.
    let provider = search.description.text(Part::Provider);
    let first_digit = provider.trim_end_matches(|letter: char| letter.is_ascii_digit()).len();
    let own = (first_digit..provider.len()).filter_map(|start| provider[start..].parse().ok());
    let lists = [own.collect(), search.pids.into(), catalog.subjects.pids()];
    let given = lists.into_iter().find(|pids| !pids.is_empty());
    given.unwrap_or_else(all_processes).into_iter().collect()
}

/// Returns a probe's site. The copies that have their arguments in other places are other sites.
fn site_of(catalog: &mut Catalog, pid: u32, note: &usdt::Probe, arguments: Vec<String>) -> usize {
    let provider = format!("{}{pid}", note.provider);
    let hook = Hook::Uprobes { pid, marker: Some(catalog.sites.len()) };
    let is_same = |site: &Site| site.is(&provider, &note.name) && site.arguments == arguments;
    catalog.sites.iter().position(is_same).unwrap_or_else(|| {
        let site = Site::new(&provider, &note.name, hook, &[]);
        catalog.add(Site { probes: Vec::new(), number: "__entry_probe".into(), arguments, ..site })
    })
}

pub struct Usdt;

impl Provider for Usdt {
    /// Searches processes only for what no other provider has. A runtime's provider leaves the rest
    /// of its name's probes to this one.
    fn find(&mut self, catalog: &mut Catalog, search: &mut Search<'_>) -> Result<(), String> {
        let description = search.description;
        let is_taken = catalog.sites.iter().any(|site| {
            site.provider == description.text(Part::Provider)
                && !matches!(site.hook, Hook::Uprobes { marker: Some(_), .. } | Hook::Runtime(_))
        });
        if is_taken || !search.found.is_empty() || description.family().is_empty() {
            return Ok(());
        }
        for pid in processes(catalog, search) {
            let is_named = |note: &usdt::Probe| {
                let names = [format!("{}{pid}", note.provider), note.provider.clone()];
                names.iter().any(|name| description.matches(Part::Provider, name))
                    && description.matches(Part::Name, &note.name)
            };
            for file in description.named_files(catalog.files_of(pid)) {
                let markers = file.with_elf(|elf| {
                    let notes: Vec<_> = usdt::probes(elf).into_iter().filter(is_named).collect();
                    (!notes.is_empty()).then(|| describe(elf, &file, notes))
                });
                for Marker { note, function, arguments } in markers.unwrap_or_default() {
                    let offset = |address| file.code().segments.offset(address);
                    let semaphore =
                        if note.semaphore == 0 { Some(0) } else { offset(note.semaphore) };
                    let place = offset(note.address).zip(semaphore).map(|(offset, semaphore)| {
                        Place { file: file.clone(), offset, semaphore, cookie: 0 }
                    });
                    if description.matches(Part::Function, &function) {
                        let places = Vec::from_iter(place);
                        let probe = Probe {
                            module: file.name.clone(),
                            function,
                            places,
                            ..Probe::default()
                        };
                        let index = site_of(catalog, pid, &note, arguments);
                        search.add(index, catalog.sites[index].include([probe].into_iter(), 0)?);
                    }
                }
            }
        }
        Ok(())
    }
}
