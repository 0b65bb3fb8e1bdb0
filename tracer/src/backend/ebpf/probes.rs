//! The loaded object: its maps and its programs.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::{LazyLock, Mutex};
use std::{fs, io, iter};

use anyhow::{Context, Error, Result, anyhow};
use aya::maps::{Array, Map, MapData, MapError};
use aya::programs::tp_btf::BtfTracePointLink;
use aya::programs::{BtfTracePoint, Iter, Program, ProgramError};
use aya::{Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel};
use bstr::ByteSlice;
use tracer_ebpf::status::{Loss, Status};

use super::btf::KERNEL_BTF;
use super::hook::{Hook, tracepoint_of};
use super::maps::Plain;
use super::sys::concurrently;
use crate::model::quality::Quality;
use crate::system::{allocator, proc};

/// So many programs are loaded at once. One that takes stacks keeps the verifier busy for a tenth of
/// a second, and on Linux 7.2 it takes 200 MB meanwhile, which counts against tracer's own limit.
const VERIFIERS: usize = 2;

pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/probes.o");

const STATUS: &str = ".bss.status";
/// Interrupts take and free the kernel's own pages, also while these run, so some skips are fine.
const PAGE_PROGRAMS: [&str; 3] = ["mm_page_alloc", "mm_page_free", "rss_stat"];
const PAGES_OF_INTERRUPTS: u64 = 1000;

pub struct Probes {
    object: Ebpf,
    links: Vec<(Hook, BtfTracePointLink)>,
    status: Array<MapData, Plain<Status>>,
    /// What a D script has its uprobes in interpreters run, in place of the object's program.
    pub script_program: Option<OwnedFd>,
}

impl Probes {
    /// Creates the maps and fixes the settings, for all that the session may come to need.
    pub fn new(
        settings: &BTreeMap<&str, Vec<u8>>,
        map_sizes: &BTreeMap<&str, u32>,
    ) -> Result<Self> {
        allocator::release_large_blocks();
        // The loader parses the kernel's BTF for CO-RE, which these programs do not use.
        let mut loader = EbpfLoader::new();
        loader.btf(None).verifier_log_level(VerifierLogLevel::DEBUG);
        for (map, entries) in map_sizes {
            loader.map_max_entries(map, (*entries).max(1));
        }

        for (name, value) in settings {
            loader.override_global(name, &value[..], true);
        }
        let object = loader.load(OBJECT).context("cannot create the eBPF maps")?;
        Ok(Self {
            status: Map::from_map_data(duplicate(&object, STATUS)?)?.try_into()?,
            object,
            links: Vec::new(),
            script_program: None,
        })
    }

    /// Has the kernel verify those of the named programs that it has not seen. It attaches none.
    pub fn load<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Result<()> {
        let is_new =
            |name: &&str| self.object.program(name).is_none_or(|found| found.fd().is_err());
        let new: Vec<_> = names.filter(is_new).collect();
        if new.is_empty() {
            return Ok(());
        }
        let btf = Btf::parse(&kernel_btf()?, Endianness::default())?;
        let programs = self.object.programs_mut().filter(|(name, _)| new.contains(name));
        let programs = Mutex::new(programs.collect::<Vec<_>>());
        let next = || programs.lock().ok()?.pop();
        let load = |(name, program): (&str, &mut Program)| {
            let loaded = match program {
                Program::BtfTracePoint(program) => program.load(tracepoint_of(name), &btf),
                Program::Iter(program) => program.load("task", &btf),
                Program::PerfEvent(program) => program.load(),
                Program::UProbe(program) => program.load(),
                _ => return Err(anyhow!("{name} is of an unknown type")),
            };
            loaded.map_err(rejected(name))
        };
        let results = concurrently(0..VERIFIERS, |_| iter::from_fn(next).try_for_each(load));
        // The parsed types have taken 35 MB, in small blocks.
        drop(btf);
        allocator::release_free_pages();
        results.into_iter().collect()
    }

    /// Returns the descriptor of a map.
    pub fn descriptor_of(&self, name: &str) -> Option<RawFd> {
        Some(data_of(&self.object, name)?.fd().as_fd().as_raw_fd())
    }

    /// Returns a handle of its own on a map, as the type `M`.
    pub fn map<M: TryFrom<Map, Error = MapError>>(&self, name: &str) -> Result<M> {
        Ok(Map::from_map_data(self.untyped_map(name)?)?.try_into()?)
    }

    /// Returns a handle of its own on a map of any type, such as a ring buffer.
    pub fn untyped_map(&self, name: &str) -> Result<MapData> {
        duplicate(&self.object, name)
    }

    /// Borrows the named program as the type `P`. It fails if the program is of another type.
    pub fn program<'a, P>(&'a mut self, name: &str) -> Result<&'a mut P>
    where
        &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
    {
        program(&mut self.object, name)
    }

    /// Attaches those of the hooks that are not attached yet.
    pub fn attach(&mut self, hooks: &BTreeSet<Hook>) -> Result<()> {
        for &hook in hooks {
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

    /// Detaches all other hooks, in parallel so that they share one RCU grace period.
    pub fn detach_all_but(&mut self, kept: &BTreeSet<Hook>) {
        concurrently(self.links.extract_if(.., |(hook, _)| !kept.contains(hook)), drop);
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

    /// Returns all that the programs have lost since they were loaded.
    pub fn losses(&self, status: &Status) -> Quality {
        let mut quality = Quality::default();
        for (reason, events) in Loss::REASONS.iter().zip(status.lost) {
            quality.lose(reason, events);
        }
        let mut pages_skipped = 0;
        for (name, program) in self.object.programs() {
            let skipped = program.fd().map_or(0, |program| proc::skipped_runs(program.as_fd()));
            match PAGE_PROGRAMS.contains(&name) {
                true => pages_skipped += skipped,
                false => quality.lose("probe_skipped", skipped),
            }
        }
        quality.lose("memory_probe_skipped", pages_skipped.saturating_sub(PAGES_OF_INTERRUPTS));
        quality
    }
}

/// Reads the running kernel's description of its types.
pub fn kernel_btf() -> Result<Vec<u8>> {
    fs::read(KERNEL_BTF).context("cannot read the kernel's BTF")
}

/// Returns whether the running kernel has [`Hook::ON_SOCKETS`], whose types are then in its BTF.
pub fn has_socket_hooks() -> bool {
    static HAS: LazyLock<bool> = LazyLock::new(|| {
        kernel_btf().is_ok_and(|btf| btf.contains_str("\0btf_trace_sock_recv_length\0"))
    });
    *HAS
}

fn data_of<'a>(object: &'a Ebpf, name: &str) -> Option<&'a MapData> {
    match object.map(name)? {
        Map::Array(data) | Map::PerCpuArray(data) | Map::ArrayOfMaps(data) => Some(data),
        Map::HashMap(data) | Map::PerCpuHashMap(data) | Map::LruHashMap(data) => Some(data),
        Map::HashOfMaps(data) | Map::RingBuf(data) => Some(data),
        _ => None,
    }
}

fn duplicate(object: &Ebpf, name: &str) -> Result<MapData> {
    let data = data_of(object, name).with_context(|| format!("no map {name}"))?;
    Ok(MapData::from_fd(data.fd().as_fd().try_clone_to_owned()?)?)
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
