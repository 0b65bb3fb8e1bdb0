//! The loaded object: its maps and its programs.

use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::{fs, io, thread};

use anyhow::{Context, Error, Result, anyhow};
use aya::maps::{Array, IterableMap, Map, MapData, MapError};
use aya::programs::tp_btf::BtfTracePointLink;
use aya::programs::{BtfTracePoint, Iter, PerfEvent, Program, ProgramError, UProbe};
use aya::{Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel};
use tracer_ebpf::status::{Loss, Status};
use zerocopy::IntoBytes;

use super::btf::KERNEL_BTF;
use super::config;
use super::maps::Plain;
use super::setup::{Hook, Program as Planned, Setup};
use crate::model::quality::Quality;
use crate::system::proc;

pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/probes.o");

const STATUS: &str = ".bss.status";

pub struct Probes {
    object: Ebpf,
    /// In the order of attaching.
    planned_hooks: Vec<Hook>,
    links: Vec<(Hook, BtfTracePointLink)>,
    status: Array<MapData, Plain<Status>>,
    /// What a D script has its uprobes in interpreters run, in place of the object's program.
    pub script_program: Option<OwnedFd>,
}

impl Probes {
    /// Creates the maps, and has the kernel verify the programs. Nothing is attached yet.
    pub fn load(mut setup: Setup) -> Result<Self> {
        // The loader parses the kernel's BTF for CO-RE, which these programs do not use.
        let mut loader = EbpfLoader::new();
        loader.btf(None).verifier_log_level(VerifierLogLevel::DEBUG);

        let raw_btf = fs::read(KERNEL_BTF).context("cannot read the kernel's BTF")?;
        config::describe_machine(&mut setup.config, &raw_btf)?;
        let btf = Btf::parse(&raw_btf, Endianness::default())?;
        drop(raw_btf);

        for (map, entries) in setup.map_sizes {
            loader.map_max_entries(map, entries.max(1));
        }
        loader.override_global("CONFIG", setup.config.as_bytes(), true);
        let mut object = loader.load(OBJECT).context("cannot create the eBPF maps")?;

        for name in setup.hooks.union(&setup.standby_hooks).map(|hook| hook.name()) {
            program::<BtfTracePoint>(&mut object, name)?
                .load(name, &btf)
                .map_err(rejected(name))?;
        }
        for planned in setup.programs {
            let (name, loaded) = match planned {
                Planned::Scan(name) => {
                    (name, program::<Iter>(&mut object, name)?.load("task", &btf))
                }
                Planned::Timer(name) => (name, program::<PerfEvent>(&mut object, name)?.load()),
                Planned::Uprobe(name) => (name, program::<UProbe>(&mut object, name)?.load()),
            };
            loaded.map_err(rejected(name))?;
        }
        Ok(Self {
            status: object.take_map(STATUS).context("no status map")?.try_into()?,
            object,
            planned_hooks: setup.hooks.into_iter().collect(),
            links: Vec::new(),
            script_program: None,
        })
    }

    /// Returns the descriptor of a map, unless the map has been taken.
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

    /// Takes ownership of a map as the type `M`. Each map can be taken only once.
    pub fn take_map<M: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> Result<M> {
        Ok(self.object.take_map(name).with_context(|| format!("no map {name}"))?.try_into()?)
    }

    /// Takes ownership of a ring buffer's map. Each can be taken only once.
    pub fn take_ring(&mut self, name: &str) -> Result<MapData> {
        match self.object.take_map(name) {
            Some(Map::RingBuf(ring)) => Ok(ring),
            _ => Err(anyhow!("no ring {name}")),
        }
    }

    /// Borrows the named program as the type `P`. It fails if the program is of another type.
    pub fn program<'a, P>(&'a mut self, name: &str) -> Result<&'a mut P>
    where
        &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
    {
        program(&mut self.object, name)
    }

    /// Attaches the hooks of the setup, but not those on standby.
    pub fn attach_planned(&mut self) -> Result<()> {
        self.attach(self.planned_hooks.clone())
    }

    /// Attaches those of the hooks that are not attached yet.
    pub fn attach(&mut self, hooks: impl IntoIterator<Item = Hook>) -> Result<()> {
        for hook in hooks {
            if self.links.iter().any(|(attached, _)| *attached == hook) {
                continue;
            }
            let name = hook.name();
            let program = program::<BtfTracePoint>(&mut self.object, name)?;
            let link = program.attach().with_context(|| format!("cannot attach to {name}"))?;
            self.links.push((hook, program.take_link(link)?));
        }
        Ok(())
    }

    /// Detaches all hooks, in parallel so that they share one RCU grace period.
    pub fn detach(&mut self) {
        concurrently(self.links.drain(..), drop);
    }

    /// Runs the named task iterator over all tasks, and returns when it has finished.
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

    /// Reads the current counters of the programs, such as the tasks seen and the events lost.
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
        quality.lose(
            "probe_skipped",
            programs.map(|program| proc::skipped_runs(program.as_fd())).sum(),
        );
        Ok(status)
    }
}

/// Runs `work` on each item in a thread of its own, and returns the results in order. It is for
/// operations that each wait for an RCU grace period: side by side they share one.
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
