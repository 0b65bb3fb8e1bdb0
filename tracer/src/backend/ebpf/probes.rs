//! The loaded object: its maps, and the programs that the plan needs.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::{fs, io, thread};

use anyhow::{Context, Error, Result, anyhow};
use aya::maps::{Array, IterableMap, Map, MapData, MapError};
use aya::programs::tp_btf::BtfTracePointLink;
use aya::programs::{BtfTracePoint, Iter, PerfEvent, Program, ProgramError, UProbe};
use aya::{Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel};
use tracer_ebpf::config::Config;
use tracer_ebpf::status::{Loss, Status};
use zerocopy::IntoBytes;

use super::btf::KERNEL_BTF;
use super::maps::Plain;
use super::targets::Selection;
use super::{calls, config, groups, python, stacks, summary, timeline, wakeup};
use crate::model::plan::Plan;
use crate::model::profile::ProfileKind;
use crate::model::quality::Quality;

pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/probes.o");

const STATUS: &str = ".bss.status";
const USUAL_SPARE_THREADS: u32 = 32_768;

pub struct Probes {
    object: Ebpf,
    /// In the order of attaching.
    hooks: Vec<&'static str>,
    links: Vec<(&'static str, BtfTracePointLink)>,
    status: Array<MapData, Plain<Status>>,
    /// What the probes in interpreters run.
    pub python_program: Option<OwnedFd>,
}

/// The whole machine pays for a hook, so only these are attached. Those that end something come
/// before those that begin it.
fn hooks(plan: &Plan, config: &Config) -> Vec<&'static str> {
    let (needs, targets) = (&plan.needs, &plan.targets);
    let (explains, has_rules) = (needs.wakeup.is_some(), targets.rules.is_some());
    let times_waits = needs.summary || explains || needs.by_group;
    let wanted = [
        ("sched_waking", needs.summary),
        ("sched_wakeup", config.off_cpu != 0 || times_waits),
        ("sched_wakeup_new", times_waits),
        ("sched_migrate_task", explains),
        ("irq_handler_entry", explains),
        ("softirq_entry", explains),
        ("sched_switch", config.watches_switches != 0),
        ("sched_process_exit", config.watches_switches == 0 || has_rules),
        ("cgroup_rmdir", needs.by_group),
        ("sys_exit", needs.timeline || needs.latency || needs.gil),
        (
            "sys_enter",
            needs.timeline
                || !needs.call_tables.is_empty()
                || config.syscall_stacks != 0
                || needs.traces_python_calls()
                || needs.gil
                || explains,
        ),
        ("block_bio_queue", needs.profiles.contains(&ProfileKind::Io)),
        ("task_newtask", true),
        ("sched_process_exec", true),
        ("task_rename", !targets.comms.is_empty() || !targets.io_comms.is_empty() || has_rules),
        ("cgroup_attach_task", !targets.cgroups.is_empty() || has_rules),
    ];
    wanted.into_iter().filter_map(|(hook, wanted)| wanted.then_some(hook)).collect()
}

impl Probes {
    pub fn load(plan: &Plan, selection: &Selection) -> Result<Self> {
        // The loader parses the kernel's BTF for CO-RE, which these programs do not use.
        let mut loader = EbpfLoader::new();
        loader.btf(None).verifier_log_level(VerifierLogLevel::DEBUG);

        let raw_btf = fs::read(KERNEL_BTF).context("cannot read the kernel's BTF")?;
        let config = config::build(plan, &raw_btf)?;
        let btf = Btf::parse(&raw_btf, Endianness::default())?;
        drop(raw_btf);

        let threads =
            plan.spare_threads.unwrap_or(USUAL_SPARE_THREADS) + existing_threads().unwrap_or(0);
        let sizes = [
            ("THREADS", threads),
            ("SPARSE_CALLS", calls::sparse_capacity(&plan.needs)),
            ("TIMELINE", timeline::ring_count()),
        ];
        for (map, entries) in sizes
            .into_iter()
            .chain(selection.map_sizes())
            .chain(groups::map_sizes(plan, threads))
            .chain(stacks::map_sizes(&plan.needs))
            .chain(python::map_sizes(&plan.needs))
            .chain(summary::map_sizes(&plan.needs))
            .chain(wakeup::map_sizes(&plan.needs))
        {
            loader.map_max_entries(map, entries.max(1));
        }
        loader.override_global("CONFIG", config.as_bytes(), true);
        let mut object = loader.load(OBJECT).context("cannot create the eBPF maps")?;

        let hooks = hooks(plan, &config);
        let rules = plan.targets.rules.as_ref();
        let optional =
            rules.filter(|_| plan.needs.by_group).into_iter().flat_map(groups::optional_hooks);
        for hook in hooks.iter().copied().chain(optional.map(|(hook, _)| hook)) {
            program::<BtfTracePoint>(&mut object, hook)?
                .load(hook, &btf)
                .map_err(rejected(hook))?;
        }
        let attaches = plan.targets.may_run_already();
        let iterators = [
            ("seed", attaches && rules.is_none()),
            ("regroup", rules.is_some()),
            ("settle_groups", plan.needs.by_group),
            ("scan_stacks", attaches && plan.needs.takes_stacks()),
            ("find_tracer_files", plan.needs.takes_stacks()),
            ("settle", config.off_cpu != 0),
            ("finish_python", config.python_exact != 0),
            ("open_accounts", attaches && plan.needs.summary),
            ("publish_accounts", plan.needs.summary),
            ("report_unfinished_waits", plan.needs.wakeup.is_some()),
        ];
        for (name, _) in iterators.into_iter().filter(|(_, wanted)| *wanted) {
            program::<Iter>(&mut object, name)?.load("task", &btf).map_err(rejected(name))?;
        }
        if plan.needs.profiles.contains(&ProfileKind::Cpu) {
            program::<PerfEvent>(&mut object, "sample")?.load().map_err(rejected("sample"))?;
        }
        let mut python_program = None;
        if config.python_exact != 0 && !plan.needs.scripted {
            let program = program::<UProbe>(&mut object, "python_probe")?;
            program.load().map_err(rejected("python_probe"))?;
            python_program = Some(program.fd()?.as_fd().try_clone_to_owned()?);
        }
        let status = object.take_map(STATUS).context("no status map")?.try_into()?;
        Ok(Self { object, hooks, links: Vec::new(), status, python_program })
    }

    /// Of a map that has not been taken.
    pub fn descriptor_of(&self, name: &str) -> Option<RawFd> {
        let data = match self.object.map(name) {
            None if name == STATUS => self.status.map(),
            Some(
                Map::Array(data)
                | Map::PerCpuArray(data)
                | Map::ArrayOfMaps(data)
                | Map::RingBuf(data),
            ) => data,
            Some(
                Map::HashMap(data)
                | Map::PerCpuHashMap(data)
                | Map::LruHashMap(data)
                | Map::HashOfMaps(data),
            ) => data,
            _ => return None,
        };
        Some(data.fd().as_fd().as_raw_fd())
    }

    pub fn take_map<M: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> Result<M> {
        Ok(self.object.take_map(name).with_context(|| format!("no map {name}"))?.try_into()?)
    }

    pub fn take_ring(&mut self, name: &str) -> Result<MapData> {
        match self.object.take_map(name) {
            Some(Map::RingBuf(ring)) => Ok(ring),
            _ => Err(anyhow!("no ring {name}")),
        }
    }

    pub fn program<'a, P>(&'a mut self, name: &str) -> Result<&'a mut P>
    where
        &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
    {
        program(&mut self.object, name)
    }

    pub fn attach_planned(&mut self) -> Result<()> {
        self.attach(self.hooks.clone())
    }

    pub fn attach(&mut self, hooks: impl IntoIterator<Item = &'static str>) -> Result<()> {
        for hook in hooks {
            if self.links.iter().any(|(attached, _)| *attached == hook) {
                continue;
            }
            let program = program::<BtfTracePoint>(&mut self.object, hook)?;
            let link = program.attach().with_context(|| format!("cannot attach to {hook}"))?;
            self.links.push((hook, program.take_link(link)?));
        }
        Ok(())
    }

    pub fn detach(&mut self) {
        concurrently(self.links.drain(..), drop);
    }

    pub fn run_over_tasks(&mut self, name: &str) -> Result<()> {
        let program: &mut Iter = self.program(name)?;
        let link = program.attach()?;
        let mut scan = program.take_link(link)?.into_file()?;
        // The kernel interrupts a scan after a million tasks with no output.
        while let Err(error) = io::copy(&mut scan, &mut io::sink()) {
            anyhow::ensure!(error.kind() == io::ErrorKind::WouldBlock, error);
        }
        Ok(())
    }

    pub fn status(&self) -> Result<Status> {
        Ok(self.status.get(&0, 0)?.0)
    }

    /// Adds all that the programs have lost, and gives the status that says so.
    pub fn account(&self, quality: &mut Quality) -> Result<Status> {
        let status = self.status()?;
        for (reason, events) in Loss::REASONS.iter().zip(status.lost) {
            quality.lose(reason, events);
        }
        let programs = self.object.programs().filter_map(|(_, program)| program.fd().ok());
        quality.lose("probe_skipped", programs.map(|it| skipped_runs(it.as_fd())).sum());
        Ok(status)
    }
}

/// The kernel skips a program that is already running on the same CPU.
pub fn skipped_runs(program: BorrowedFd<'_>) -> u64 {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", program.as_raw_fd()))
        .unwrap_or_default();
    info.lines()
        .find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse().ok())
        .unwrap_or(0)
}

/// For operations that each wait for an RCU grace period: side by side they share one.
pub fn concurrently<T: Send, R: Send>(
    items: impl Iterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

fn program<'a, P>(object: &'a mut Ebpf, name: &str) -> Result<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
{
    Ok(object.program_mut(name).with_context(|| format!("no program {name}"))?.try_into()?)
}

/// Keeps the end of the verifier's log, where the reason is.
fn rejected(name: &str) -> impl Fn(ProgramError) -> Error {
    move |error| match error {
        ProgramError::LoadError { io_error, verifier_log } => {
            let log = verifier_log.to_string();
            let lines: Vec<_> = log.lines().collect();
            let reason = lines[lines.len().saturating_sub(12)..].join("\n");
            if reason.is_empty() {
                return Error::new(io_error).context(format!("cannot load the program {name}"));
            }
            anyhow!(
                "the kernel rejected the program {name} ({io_error}); please report this:\n{reason}"
            )
        }
        other => Error::new(other).context(format!("cannot load the program {name}")),
    }
}

fn existing_threads() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split([' ', '/']).nth(4)?.parse().ok()
}
