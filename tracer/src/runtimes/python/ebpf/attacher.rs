//! Probing each interpreter as it appears, and keeping the account of those that were missed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::thread;

use anyhow::{Result, anyhow};
use aya::maps::{Array, MapData};
use aya::programs::UProbe;
use tracer_ebpf::python::Probe;

use super::calibrate::{self, Costs};
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::maps::Plain;
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::sys::concurrently;
use crate::backend::ebpf::uprobe::{self, Place, Uprobe};

use crate::model::quality::Quality;
use crate::runtimes::python::interpreter::{Interpreter, Sites};
use crate::symbols::Module;
use crate::system::proc;
use crate::system::process::Process;

/// What the probes in interpreters run, unless a D script brings its own.
pub const PROGRAM: &str = "python_probe";
/// Beyond this many processes, what is known of those that have ended is dropped.
pub const REMEMBERED_PROCESSES: usize = 4096;
const SAMPLE_INSTEAD: &str = "sample it instead, with -c cpu";

pub struct Attacher {
    program: OwnedFd,
    cookies: Array<MapData, Plain<Probe>>,
    /// By file index, the cookie of its first site.
    first_cookies: HashMap<u32, u32>,
    used_cookies: u32,
    costs: Costs,
    whole_files: bool,
    /// By pid, or `None` for all processes, and file index.
    probed: HashMap<(Option<u32>, u32), Probed>,
    /// The groups whose calls are counted.
    groups: BTreeSet<u64>,
    has_begun: bool,
    /// What kept an interpreter from being probed before the session began.
    refusal: Option<String>,
    /// Since the last slice.
    late: u64,
    missed: u64,
    notes: BTreeSet<String>,
    /// Each with its group. Those that a slice has had are marked.
    failures: BTreeMap<(u64, String), bool>,
}

#[derive(Default)]
struct Probed {
    probes: Vec<Uprobe>,
    process: Option<Process>,
    group: u64,
}

impl Probed {
    fn has_exited(&self) -> bool {
        self.process.as_ref().is_some_and(Process::has_exited)
    }

    /// Each takes tens of milliseconds to close.
    fn close_in_background(&mut self) {
        let probes = std::mem::take(&mut self.probes);
        if !probes.is_empty() {
            thread::spawn(move || drop(probes));
        }
    }
}

/// A loop that is compiled already may never pass a probe to tell of it.
fn asks_for_jit(pid: u32) -> bool {
    let value = proc::environment_variable(pid, "PYTHON_JIT").unwrap_or_default();
    !matches!(value[..], [] | [b'0', ..])
}

fn explain(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::PermissionDenied => "uprobes take CAP_SYS_ADMIN; run tracer as root".into(),
        _ => format!("cannot place a uprobe: {error}"),
    }
}

impl Attacher {
    /// Prepares to probe interpreters, and measures what a uprobe costs here. With `whole_files`,
    /// probes will apply to every process that runs an interpreter's file.
    pub fn new(probes: &mut Probes, whole_files: bool) -> Result<Self> {
        let program = match probes.script_program.take() {
            Some(program) => program,
            None => probes.program::<UProbe>(PROGRAM)?.fd()?.as_fd().try_clone_to_owned()?,
        };
        let costs = calibrate::measure(program.as_fd())
            .map_err(|error| anyhow!("{}, or {SAMPLE_INSTEAD}", explain(&error)))?;
        Ok(Self {
            program,
            cookies: probes.map("PYTHON_PROBES")?,
            first_cookies: HashMap::new(),
            used_cookies: 0,
            costs,
            whole_files,
            probed: HashMap::new(),
            groups: BTreeSet::new(),
            has_begun: false,
            refusal: None,
            late: 0,
            missed: 0,
            notes: BTreeSet::new(),
            failures: BTreeMap::new(),
        })
    }

    /// Sets the groups whose interpreters are probed. Those of a new one are not late until
    /// [`Self::begin`].
    pub fn follow(&mut self, groups: BTreeSet<u64>) {
        self.has_begun &= groups.is_subset(&self.groups);
        self.groups = groups;
    }

    /// Marks the start of the session, and fails if an interpreter could not be probed before it.
    /// An interpreter that is found from now on has already run for a moment, and counts as late.
    pub fn begin(&mut self) -> Result<(), String> {
        self.has_begun = true;
        // By now, a process that has moved to another group that is probed has said so.
        let unwanted = self.probed.extract_if(|_, probed| !self.groups.contains(&probed.group));
        unwanted.for_each(|(_, mut probed)| probed.close_in_background());
        self.refusal.take().map_or(Ok(()), Err)
    }

    /// Probes the interpreter in a file that process `pid` has mapped or is about to map, unless
    /// that was tried already. A failure is kept for [`Self::account`].
    pub fn found(
        &mut self,
        pid: u32,
        group: u64,
        index: u32,
        module: &Module,
        interpreter: Result<&Interpreter, &String>,
    ) {
        if !self.groups.contains(&group) {
            return;
        }
        let mut new = Probed { probes: Vec::new(), process: Process::open(pid).ok(), group };
        let is_alive = new.process.is_some() && !new.has_exited();
        let key = ((!self.whole_files).then_some(pid), index);
        // An entry stays after its process, whose records may still come, until the pid is reused.
        let was_reused = |old: &Probed| {
            key.0.is_some() && is_alive && (old.process.is_none() || old.has_exited())
        };
        if let Some(old) = self.probed.get_mut(&key).filter(|old| !was_reused(old)) {
            old.group = group;
            return;
        }
        self.close_those_of_the_dead();

        let sites = interpreter
            .and_then(|python| Ok((python.version, python.has_jit, python.sites.as_ref()?)));
        let attached = sites.map_err(String::clone).and_then(|(version, has_jit, sites)| {
            if has_jit && asks_for_jit(pid) {
                return Err("its JIT, which PYTHON_JIT turns on, hides calls".into());
            }
            self.notes.insert(format!(
                "Python {version} ({}) was traced through {}",
                module.name, sites.source
            ));
            match self.attach(key, module.file().ok_or("its file is gone")?, sites) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(Vec::new()),
                result => result.map_err(|error| explain(&error)),
            }
        });
        match attached {
            Ok(probes) => {
                self.late += u64::from(self.has_begun);
                new.probes = probes;
            }
            Err(reason) => {
                let message = format!(
                    "cannot count the calls in {}: {reason}; {SAMPLE_INSTEAD}",
                    module.name
                );
                self.missed += 1;
                self.refusal.get_or_insert(message.clone());
                self.failures.entry((group, message)).or_default();
            }
        }
        new.process = new.process.filter(|_| key.0.is_some());
        self.probed.insert(key, new);
    }

    /// Takes out the probes of a process, and gives the files that they were in.
    pub fn unbind(&mut self, pid: u32) -> Vec<u32> {
        let theirs: Vec<_> = self.probed.extract_if(|key, _| key.0 == Some(pid)).collect();
        let (files, probes): (_, Vec<_>) =
            theirs.into_iter().map(|((_, index), probed)| (index, probed.probes)).unzip();
        // Before any new ones go in: if these still work, each call would be counted twice.
        concurrently(probes.into_iter().flatten(), drop);
        files
    }

    fn close_those_of_the_dead(&mut self) {
        if self.probed.len() > REMEMBERED_PROCESSES {
            self.probed.retain(|(pid, _), probed| pid.is_none() || probed.process.is_some());
        }
        for probed in self.probed.values_mut().filter(|probed| probed.has_exited()) {
            probed.close_in_background();
            probed.process = None;
        }
    }

    fn attach(
        &mut self,
        (pid, index): (Option<u32>, u32),
        file: &File,
        sites: &Sites,
    ) -> io::Result<Vec<Uprobe>> {
        let first = *self.first_cookies.entry(index).or_insert(self.used_cookies);
        self.used_cookies = self.used_cookies.max(first + sites.all.len() as u32);
        let mut probed = Probed::default();
        // Probes are bound to one thread, and work in all for as long as it lives.
        let pid = pid.map(proc::live_thread);
        let attached = sites.all.iter().zip(first..).try_for_each(|(site, cookie)| {
            let cost_ns =
                if site.is_emulated { self.costs.emulated_ns } else { self.costs.stepped_ns };
            let place = site.address.wrapping_add(sites.from_bias);
            let meaning = Probe { place, file: index, event: site.event, cost_ns };
            self.cookies.set(cookie, Plain(meaning), 0).map_err(io::Error::other)?;
            let place = Place { file, offset: site.offset, semaphore: site.semaphore, pid };
            probed.probes.push(uprobe::attach(self.program.as_fd(), &place, cookie.into())?);
            Ok(())
        });
        attached.inspect_err(|_| probed.close_in_background()).map(|()| probed.probes)
    }

    /// Adds to a slice the interpreters that were probed late or not at all.
    pub fn account(&mut self, draft: &mut Draft) {
        for ((group, failure), is_told) in &mut self.failures {
            if !std::mem::replace(is_told, true) {
                draft.group(*group).failures.push(failure.clone());
            }
        }
        let quality = &mut draft.slice.quality;
        quality.lose("python_attached_late", std::mem::take(&mut self.late));
        quality.lose("python_not_traced", std::mem::take(&mut self.missed));
    }

    /// Adds the notes that say how calls were counted.
    pub fn add_notes(&self, quality: &mut Quality) {
        quality.notes.extend(self.notes.iter().cloned());
        self.failures.keys().for_each(|(_, failure)| quality.note(failure));
        if self.groups.is_empty() {
            return;
        }
        if self.probed.is_empty() {
            quality.notes.push("no target ran a Python interpreter".into());
        } else if self.whole_files {
            quality.notes.push(
                "--probe-file slowed every process that ran those interpreters, traced or not"
                    .into(),
            );
        }
    }

    /// Removes all uprobes, including those of the calibration, and waits until they are gone.
    pub fn detach(&mut self) {
        let probed = self.probed.values_mut().flat_map(|probed| probed.probes.drain(..));
        concurrently(probed.chain(self.costs.probes.drain(..)), drop);
    }
}
