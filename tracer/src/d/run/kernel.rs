//! A script's programs in the kernel, and their hooks. Nothing is pinned.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::thread::{MembarrierCommand, membarrier, sched_getaffinity, sched_setaffinity};

use super::memory::Memory;
use super::tables::Key;
use super::{complain, sys};
use crate::backend::ebpf::library::{Library, Loaded, Routines};
use crate::backend::ebpf::sys::concurrently;
use crate::backend::ebpf::uprobe;
use crate::collectors::set_up_ebpf;
use crate::d::Subjects;
use crate::d::emit::Object;
use crate::d::emit::layout::control;
use crate::d::emit::link::Reference;
use crate::d::ir::{Program, Routine};
use crate::d::providers::{Hook, Place, Probe};
use crate::model::options::Options;
use crate::model::plan::{Needs, Plan, Targets};
use crate::runtimes::code_files;
use crate::system::proc;

/// Links are closed side by side, by so many threads at most.
const MAX_CLOSERS: usize = 64;
/// The error for an instruction that the kernel cannot probe. On x86-64 it is its own `ENOTSUPP`.
const REFUSED_INSTRUCTION: i32 = if cfg!(target_arch = "aarch64") { libc::EINVAL } else { 524 };
const SKIPPED_TIMERS: &str = "the kernel skips a tick or profile probe that comes during a clause of so wide an fbt pattern, and does not count those";
const NO_FPROBES: &str = "the kernel refuses probes on so many of its functions, as one without CONFIG_FPROBE does; name fewer";

pub struct Kernel<'a> {
    program: &'a Program,
    pub memory: Memory<'a>,
    programs: Vec<(Hook, OwnedFd)>,
    links: Vec<OwnedFd>,
    /// Further links, which count the firings that they miss.
    counting_links: Vec<OwnedFd>,
    missed: u64,
}

/// Returns the plan for the unwinder and a runtime's probes, or `None` if the script needs neither.
fn plan(Object { program, units, .. }: &Object, subjects: &Subjects) -> Option<Plan> {
    let uses = |routine| units.iter().any(|unit| unit.uses(Reference::Routine(routine)));
    let code_files =
        subjects.launched.iter().flat_map(|(_, command)| code_files(command)).collect();
    let runtimes = units.iter().filter_map(|unit| unit.hook.runtime());
    let probed = runtimes.filter(|runtime| uses(Routine(runtime.queue_events)));
    let collectors: Vec<_> = probed.map(|runtime| runtime.collector).collect();
    let targets = Targets { code_files, ..program.targets.clone() };
    let is_needed = !collectors.is_empty() || Routine::UNWINDING.into_iter().any(uses);
    let options = Options { frames: program.user_frames.max(1), ..Options::DEFAULT };
    let needs = Needs { scripted: true, ..Needs::of(collectors, options) };
    is_needed.then(|| Plan { targets, needs, ..Plan::default() })
}

/// The kernel skips a timer's program on a CPU on which a map is being read. If this thread may
/// use no other, it stays.
fn keep_off(cpu: u32) {
    if let Ok(mut allowed) = sched_getaffinity(None) {
        allowed.unset(cpu as usize);
        let _ = sched_setaffinity(None, &allowed);
    }
}

/// Passes on a program or a link, or says which probes the kernel will not take. If the script can do
/// without those, that is only a warning.
fn accepted(result: io::Result<OwnedFd>, program: &Program, hook: Hook) -> Result<Option<OwnedFd>> {
    let Err(error) = result else { return Ok(result.ok()) };
    let sites = Vec::from_iter(
        program.sites.iter().map(|code| &code.site).filter(|site| site.hook == hook),
    );
    if let (Hook::KernelFunction { .. }, [site]) = (hook, &sites[..]) {
        let refusal = format!("the kernel refuses a probe on {}", site.probes[0].function);
        return match error.kind() {
            io::ErrorKind::PermissionDenied => {
                Err(error).context(refusal + "; it may allow no fentry programs")
            }
            _ if site.may_be_refused => {
                complain(refusal + ", which is left out");
                Ok(None)
            }
            _ => Err(error).context(refusal),
        };
    }
    let names = Vec::from_iter(sites.iter().map(|site| &*site.name)).join(", ");
    Err(error).context(format!("the kernel refuses the clauses of {names}; if they are too complex, use fewer string functions"))
}

/// Attaches `program` to `places` in a process, which must all be in one file. Returns how many are
/// left out because this kernel cannot probe their instructions.
fn attach_uprobes(
    program: BorrowedFd<'_>,
    pid: u32,
    places: &[Place],
    links: &mut Vec<OwnedFd>,
) -> Result<usize> {
    let file = places[0].file.file().context("its file is gone")?;
    let link = match places {
        _ if uprobe::together().is_some() => {
            let probes = Vec::from_iter(
                places.iter().map(|place| [place.offset, place.semaphore, place.cookie]),
            );
            Some(uprobe::attach_together(program, file, pid, &probes))
        }
        &[Place { offset, semaphore, cookie, .. }] => Some(uprobe::attach(
            program,
            &uprobe::Place { file, offset, semaphore, pid: Some(pid) },
            cookie,
        )),
        _ => None,
    };
    match link {
        Some(Ok(link)) => links.push(link),
        Some(Err(error)) if error.raw_os_error() != Some(REFUSED_INSTRUCTION) => {
            return Err(error.into());
        }
        _ if places.len() == 1 => return Ok(1),
        // The kernel does not say which of several it has refused.
        _ => {
            let halves = places.chunks(places.len().div_ceil(2));
            return halves.map(|half| attach_uprobes(program, pid, half, links)).sum();
        }
    }
    Ok(0)
}

impl<'a> Kernel<'a> {
    /// Creates a script's maps and loads its programs; `begin` attaches them. Also starts and
    /// returns the library, if the script needs the unwinder or a runtime's probes.
    pub fn load(object: &'a Object, subjects: &Subjects) -> Result<(Self, Option<Library>)> {
        let program = &object.program;
        let loaded =
            plan(object, subjects).map(|plan| Loaded::new(plan, set_up_ebpf)).transpose()?;
        let none = Routines::new();
        let routines = loaded.as_ref().map_or(&none, |loaded| &loaded.routines);
        let mut memory = Memory::new(object)?;
        let mut programs = Vec::new();
        for unit in &object.units {
            memory.begin_unit(unit)?;
            let linked = unit.link(routines, |map| memory.descriptor(map))?;
            let loaded = accepted(sys::load(unit.hook, &linked), program, unit.hook)?;
            programs.extend(loaded.map(|loaded| (unit.hook, loaded)));
        }
        let of_runtime = programs.iter().find(|(hook, _)| hook.runtime().is_some());
        let of_runtime = of_runtime.map(|(_, descriptor)| descriptor.try_clone()).transpose()?;
        let library = loaded.map(|loaded| loaded.start(of_runtime)).transpose()?;
        let links = Vec::new();
        Ok((
            Self { program, memory, programs, links, counting_links: Vec::new(), missed: 0 },
            library,
        ))
    }

    /// Tells whether the script has called `exit`.
    pub fn is_exiting(&self) -> bool {
        self.memory.word(control::STATE).load(SeqCst) == control::EXITING as u64
    }

    /// Returns how many runs of the programs the kernel has skipped to prevent recursion.
    pub fn skipped_firings(&self) -> u64 {
        let skipped = self.programs.iter().map(|(_, program)| proc::skipped_runs(program.as_fd()));
        self.missed + skipped.sum::<u64>()
    }

    fn fire(&self, wanted: Hook) -> Result<()> {
        let mut programs = self.programs.iter().filter(|(hook, _)| *hook == wanted);
        Ok(programs.try_for_each(|(_, program)| sys::run_once(program.as_fd()))?)
    }

    /// Returns the probes that the script enables on a hook, by their site and their number.
    fn probes(&self, hook: Hook) -> BTreeMap<(usize, u32), &'a Probe> {
        let program = self.program;
        let numbers = program
            .enablings_on(hook)
            .flat_map(|enabling| enabling.probes.iter().map(|number| (enabling.site, *number)));
        let probe =
            |(site, number): (usize, u32)| &program.sites[site].site.probes[number as usize];
        numbers.map(|key| (key, probe(key))).collect()
    }

    /// Returns the instructions that the script probes on a hook.
    fn places(&self, hook: Hook) -> Vec<Place> {
        let mut all = BTreeMap::<_, Place>::new();
        for place in self.probes(hook).into_values().flat_map(|probe| &probe.places) {
            let key = (Arc::as_ptr(&place.file), place.offset);
            all.entry(key).or_insert(place.clone()).cookie |= place.cookie;
        }
        all.into_values().collect()
    }

    /// Attaches the programs and fires BEGIN. No probe fires before BEGIN has, and none is missed
    /// after it. Timers count from then.
    pub fn begin(&mut self) -> Result<()> {
        for (hook, program) in &self.programs {
            match *hook {
                Hook::Tracepoint(name) => self.links.push(
                    sys::attach_in_kernel(program.as_fd(), Some(name))
                        .with_context(|| format!("cannot attach to {name}"))?,
                ),
                Hook::KernelFunction { .. } => {
                    let link = sys::attach_in_kernel(program.as_fd(), None);
                    self.links.extend(accepted(link, self.program, *hook)?);
                }
                Hook::KernelFunctions { is_return } => {
                    let functions = self.probes(*hook).into_iter();
                    let functions =
                        functions.map(|((_, number), probe)| (probe.address, number.into()));
                    let link = sys::attach_to_functions(program.as_fd(), functions, is_return);
                    self.counting_links.push(link.context(NO_FPROBES)?);
                }
                Hook::Uprobes { pid, .. } => {
                    for places in self.places(*hook).chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file))
                    {
                        let name = &places[0].file.name;
                        let refusal =
                            || format!("cannot probe the functions of {name}; name fewer of them");
                        let left_out =
                            attach_uprobes(program.as_fd(), pid, places, &mut self.links)
                                .with_context(refusal)?;
                        if left_out > 0 {
                            complain(format_args!(
                                "this kernel cannot probe {left_out} of the {} instructions in {name}; their probes never fire",
                                places.len()
                            ));
                        }
                    }
                }
                _ => {}
            }
        }
        let has_timer = self.programs.iter().any(|(hook, _)| matches!(hook, Hook::Timer { .. }));
        if has_timer && !self.counting_links.is_empty() {
            complain(SKIPPED_TIMERS);
        }
        self.fire(Hook::Begin)?;
        let state = self.memory.word(control::STATE);
        let _ = state.compare_exchange(0, control::ACTIVE as u64, SeqCst, SeqCst);
        for (hook, program) in &self.programs {
            let &Hook::Timer { period_ns, is_on_all_cpus } = hook else { continue };
            let cpus =
                aya::util::online_cpus().map_err(|(path, error)| anyhow!("{path}: {error}"))?;
            for cpu in cpus.into_iter().take(if is_on_all_cpus { usize::MAX } else { 1 }) {
                let timer = sys::attach_to_timer(program.as_fd(), cpu, period_ns);
                self.links.push(timer.context("cannot start a timer")?);
                if !is_on_all_cpus {
                    keep_off(cpu);
                }
            }
        }
        Ok(())
    }

    /// Disables and detaches the probes. Once this returns no probe fires, or is still firing.
    pub fn stop(&mut self) {
        self.memory.word(control::STATE).store(0, SeqCst);
        self.await_probes();
        for link in self.counting_links.drain(..) {
            // If the kernel does not say how many it has missed, the output must not pass for whole.
            self.missed += sys::missed_by(link.as_fd()).unwrap_or(1);
            self.links.push(link);
        }
        let share = self.links.len().div_ceil(MAX_CLOSERS);
        let mut links = self.links.drain(..);
        let batches = std::iter::repeat_with(|| Vec::from_iter(links.by_ref().take(share)));
        concurrently(batches.take_while(|batch| !batch.is_empty()), drop);
    }

    /// Runs the clauses of END on this thread.
    pub fn end(&self) -> Result<()> {
        self.fire(Hook::End)
    }

    /// Waits for a grace period of RCU, by which every probe that was running has ended.
    fn await_probes(&self) {
        if self.memory.word(control::STATE).load(SeqCst) == control::ACTIVE as u64
            || !self.links.is_empty()
        {
            membarrier(MembarrierCommand::Global)
                .unwrap_or_else(|_| std::thread::sleep(Duration::from_millis(20)));
        }
    }

    /// Visits what each aggregation has gained since the last time.
    pub fn take_aggregations(&self, mut visit: impl FnMut(usize, Key<'_>, &[u64])) -> Result<()> {
        if self.program.aggregations.is_empty() {
            return Ok(());
        }
        let half = self.memory.switch_halves();
        self.await_probes();
        self.memory.take_half(half, &mut visit)?;
        // A runtime's probe can sleep through a grace period, and count in the old half after it.
        let has_stopped = self.memory.word(control::STATE).load(SeqCst) == 0;
        if has_stopped { self.memory.take_half(half ^ 1, visit) } else { Ok(()) }
    }
}
