//! What the providers that probe a process's code share: its files, and the numbering of probes.

pub mod functions;
pub mod relocations;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::sync::Arc;

use super::{Catalog, Description, MAX_PROBES, Part, Place, Probe, Site};
use crate::symbols::{Mapped, Module, Root, launch, open_regular};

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
        let launched = self.launched.iter().map(|(pid, _)| *pid);
        launched.chain(self.running.iter().copied()).collect()
    }
}

/// The names of the C library's files on illumos, FreeBSD and macOS.
const C_LIBRARIES: &str = "libc.so.1 libc.so.7 libthr.so.3 libSystem.B.dylib libsystem_c.dylib \
                           libsystem_kernel.dylib libsystem_malloc.dylib libsystem_pthread.dylib";

impl Description {
    /// Keeps those of a process's files that the description's module matches. The program, which
    /// is the first, is `a.out` too; `libc` is short for `libc.so.6`; and other systems' names for
    /// the C library stand for Linux's.
    pub(super) fn named_files(&self, files: Vec<Arc<Module>>) -> Vec<Arc<Module>> {
        let is_named = |(index, file): &(usize, Arc<Module>)| {
            if C_LIBRARIES.split(' ').any(|library| library == self.text(Part::Module)) {
                return file.name.starts_with("libc.so");
            }
            let stems = file.name.match_indices('.').map(|(at, _)| &file.name[..at]);
            let mut names = stems.chain([&*file.name]).chain((*index == 0).then_some("a.out"));
            names.any(|name| self.matches(Part::Module, name))
        };
        files.into_iter().enumerate().filter(is_named).map(|(_, file)| file).collect()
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
                launch::with_libraries(command, &[""]).into_iter().map(open).collect()
            }
            _ => {
                let mut mapped = Mapped::all(pid);
                let mut seen = HashSet::new();
                let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
                mapped.sort_by_key(|mapping| mapping.path != program);
                mapped.retain(|mapping| seen.insert(mapping.identity.clone()));
                mapped.iter().map(|mapping| mapping.open().into()).collect()
            }
        };
        self.files.entry(pid).or_insert_with(read).clone()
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
