//! The `pid` provider: the entries and the returns of a process's functions.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::sync::Arc;

use super::instructions::{self, Probed};
use super::{Catalog, Description, Found, Hook, MAX_PROBES, Part, Place, Probe, Site};
use crate::symbols::{Mapped, Module, Root, launch, open_regular};

/// A uprobe's cookie has the number of an entry probe and that of a return probe, each plus 1, and
/// then the offset in the function. `prelude/providers.d` takes it apart.
const COOKIE_PROBE_BITS: usize = 20;
const COOKIE_OFFSET_SHIFT: usize = 2 * COOKIE_PROBE_BITS;

/// The processes of the command line.
#[derive(Clone, Default)]
pub struct Subjects {
    pub running: Vec<u32>,
    /// One that waits to run this program.
    pub launched: Option<(u32, OsString)>,
}

impl Subjects {
    /// Returns the pid of the launched command, if there is one, and then those of the running
    /// processes.
    pub fn pids(&self) -> Vec<u32> {
        self.launched
            .iter()
            .map(|launched| launched.0)
            .chain(self.running.iter().copied())
            .collect()
    }
}

/// The names of the C library's files on illumos, FreeBSD and macOS.
const C_LIBRARIES: &str = "libc.so.1 libc.so.7 libthr.so.3 libSystem.B.dylib libsystem_c.dylib \
                           libsystem_kernel.dylib libsystem_malloc.dylib libsystem_pthread.dylib";

impl Description {
    /// Tells whether the description's module matches a process's file number `index`. The program,
    /// at 0, is `a.out` too; `libc` is short for `libc.so.6`; and other systems' names for the C
    /// library stand for Linux's.
    pub(super) fn names_file(&self, index: usize, file: &Module) -> bool {
        if C_LIBRARIES.split(' ').any(|library| library == self.text(Part::Module)) {
            return file.name.starts_with("libc.so");
        }
        let stems = file.name.match_indices('.').map(|(at, _)| &file.name[..at]);
        stems
            .chain([&*file.name])
            .chain((index == 0).then_some("a.out"))
            .any(|name| self.matches(Part::Module, name))
    }
}

impl Catalog {
    /// Returns a process's code files, the program first, and caches them. For a command that has
    /// yet to start they are a forecast, without the libraries that it opens itself.
    pub(super) fn files_of(&mut self, pid: u32) -> Vec<Arc<Module>> {
        let read = || match &self.subjects.launched {
            Some((launched, command)) if *launched == pid => {
                let open = |path: std::path::PathBuf| {
                    Module::new(path.clone(), open_regular(&path), Root::own()).into()
                };
                launch::with_libraries(command, "").into_iter().map(open).collect()
            }
            _ => {
                let mut mapped = Mapped::all(pid);
                let mut seen = HashSet::new();
                let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
                mapped.sort_by_key(|mapping| mapping.path != program);
                mapped
                    .iter()
                    .filter(|mapping| seen.insert(&mapping.identity))
                    .map(|mapping| mapping.open().into())
                    .collect()
            }
        };
        self.files.entry(pid).or_insert_with(read).clone()
    }

    /// Finds the entry and return probes that a description of the `pid` provider matches, and adds
    /// them to their sites.
    pub(super) fn find_functions(&mut self, description: &Description) -> Result<Found, String> {
        let provider = description.text(Part::Provider);
        let name = description.text(Part::Name);
        let pid = provider["pid".len()..]
            .parse()
            .map_err(|_| "this provider needs a process; write pid$target, with -p or -c")?;
        if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(
                "a probe within a function is not supported; use its entry or its return".into()
            );
        }
        let hook = Hook::Uprobes { pid, marker: None };
        let files = self.files_of(pid);
        if files.is_empty() {
            return Err(format!(
                "the code of process {pid} cannot be read; check that it runs, and use sudo"
            ));
        }
        let entry = [14, 13, 12, 11, 9, 8]
            .map(|register| format!("__context({register})"))
            .into_iter()
            .chain((1..=4).map(|index| format!("__stack_word[{index}]")));
        let sites = [
            Site {
                probes: Vec::new(),
                number: "__entry_probe",
                arguments: entry.collect(),
                ..Site::new(provider, "entry", hook, &[])
            },
            Site {
                probes: Vec::new(),
                number: "__return_probe",
                ..Site::new(provider, "return", hook, &["__return_offset", "__context(10)"])
            },
        ];
        let sites = sites.map(|site| self.add(site));
        let mut found = Found::new();
        for (_, file) in
            files.iter().enumerate().filter(|(index, file)| description.names_file(*index, file))
        {
            let probed = instructions::find(file, pid, description, &mut self.warnings)?;
            for (side, site) in sites
                .into_iter()
                .enumerate()
                .filter(|(side, _)| description.matches(Part::Name, ["entry", "return"][*side]))
            {
                let probe = |Probed { name, is_alias, places }: &Probed| {
                    let place = |&(offset, within): &(u64, u64)| Place {
                        file: file.clone(),
                        offset,
                        semaphore: 0,
                        cookie: within << COOKIE_OFFSET_SHIFT,
                    };
                    Probe {
                        module: file.name.clone(),
                        function: name.clone(),
                        is_alias: *is_alias,
                        places: places[side].iter().map(place).collect(),
                    }
                };
                let numbers =
                    self.sites[site].include(probed.iter().map(probe), COOKIE_PROBE_BITS * side)?;
                found.entry(site).or_default().extend(numbers);
            }
        }
        found.retain(|_, probes| !probes.is_empty());
        Ok(found)
    }
}

impl Site {
    /// Adds the probes that are new to the site, and returns the numbers of all that were given.
    /// Each number goes in its probe's cookies, plus 1 and shifted left by `shift`. Fails if the
    /// site then has more than `MAX_PROBES`.
    pub(super) fn include(
        &mut self,
        probes: impl Iterator<Item = Probe>,
        shift: usize,
    ) -> Result<BTreeSet<u32>, String> {
        let key = |place: &Place| (Arc::as_ptr(&place.file), place.offset);
        let mut known = BTreeMap::new();
        for (number, probe) in (0..).zip(&self.probes) {
            known.extend(probe.places.iter().map(|place| (key(place), number)));
        }
        let mut numbers = BTreeSet::new();
        for mut probe in probes {
            // An instruction has one number, under whichever name it was probed first.
            numbers.extend(probe.places.iter().filter_map(|place| known.get(&key(place))));
            probe.places.retain(|place| !known.contains_key(&key(place)));
            let number = self.probes.len() as u32;
            for place in &mut probe.places {
                place.cookie |= (u64::from(number) + 1) << shift;
                known.insert(key(place), number);
            }
            if !probe.places.is_empty() {
                numbers.insert(number);
                self.probes.push(probe);
            }
        }
        match self.probes.len() <= MAX_PROBES as usize {
            true => Ok(numbers),
            false => Err(format!(
                "this is more than {MAX_PROBES} probes; name a module, or fewer functions"
            )),
        }
    }
}
