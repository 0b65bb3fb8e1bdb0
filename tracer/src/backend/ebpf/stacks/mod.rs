//! The user-space half of the profiles: three threads in a row, so that slow work never holds up
//! urgent work.
//!
//! ```text
//! ring ──> reader ──────> unwinder ─────────> resolver ──> sink
//!          opens files    loads tables,       names frames,
//!          while it can   finishes copies     joins them with counts
//! ```

mod files;
mod jit;
mod modules;
mod naming;
mod perf_maps;
mod reader;
mod records;
mod resolver;
mod sampler;
mod unwinder;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use aya::maps::{HashMap, IterableMap, MapData};
use aya_obj::generated::BPF_F_NO_PREALLOC;
use tracer_ebpf::stack::StackId;

use self::jit::JitNames;
use self::modules::Modules;
use self::perf_maps::PerfMaps;
use self::reader::Reader;
use self::resolver::{Batch, Resolver};
use self::sampler::Sampler;
use self::unwinder::{Job, Unwinder};
use super::clock::Clock;
use super::maps::MapOfMaps;
use super::probes::Probes;
use super::python::{self, Attacher, Functions};
use super::ring::{Open, Ring, Waiter};
use super::setup::{Hook, Program, Setup};
use crate::backend::Sink;
use crate::model::input::{Input, Snapshot};
use crate::model::plan::{Plan, Targets};
use crate::model::profile::ProfileKind;

const RING_BYTES: u32 = 16 << 20;
/// The kernel numbers this many files. Those that are loaded ahead of it get the numbers above.
const FILE_LIMIT: u32 = 16_384;
/// How many places of moved code the kernel keeps. Stacks through further ones come as copies.
const MOVED_CODE_PLACES: u32 = 1024;
const STACKS_PER_SNAPSHOT: u32 = 1 << 19;
/// Only a snapshot frees the stacks of a perf map's earlier versions, so these many call for one.
const DATED_STACKS_PER_SNAPSHOT: usize = 8192;
/// A scan that finds the ring full is repeated once that is drained.
const MAX_SCANS: usize = 1000;

/// Adds what taking stacks needs, and the hooks of the profiles.
pub fn set_up(plan: &Plan, setup: &mut Setup) {
    let needs = &plan.needs;
    if !needs.takes_stacks() {
        // Each entry is large, and there is one for each CPU.
        setup.map_sizes.extend([("STACK_SCRATCH", 1), ("SCRIPT_THREADS", 1)]);
        return;
    }
    setup.config.takes_stacks = 1;
    setup.config.scripted = needs.scripted.into();
    setup.config.split_threads = needs.split_threads.into();
    setup.config.max_frames = needs.frames;
    setup.config.stack_ring_bytes = RING_BYTES;
    setup.config.file_limit = FILE_LIMIT;
    let files = FILE_LIMIT + files::MAX_PRELOADED;
    let spaces = tracer_ebpf::stack::profile::COUNT as u32;
    setup.map_sizes.extend([
        ("STACK_RING", RING_BYTES),
        ("FILES", files),
        ("UNWIND_TABLES", files),
        ("MOVED_CODE", MOVED_CODE_PLACES),
        ("PERF_MAPS", perf_maps::MAX_WATCHED),
        ("STACK_SCRATCH", spaces),
        ("SCRIPT_THREADS", spaces),
    ]);
    setup.programs.insert(Program::Scan("find_tracer_files"));
    setup.programs.extend(plan.targets.may_run_already().then_some(Program::Scan("scan_stacks")));

    let wants = |kind| needs.profiles.contains(&kind);
    if wants(ProfileKind::Cpu) {
        setup.programs.insert(Program::Timer("sample"));
    }
    if wants(ProfileKind::OffCpu) {
        setup.config.off_cpu = 1;
        setup.watch_switches();
        setup.hooks.insert(Hook::SchedWakeup);
        setup.programs.insert(Program::Scan("flush_offcpu"));
    }
    if wants(ProfileKind::Syscall) {
        setup.config.syscall_stacks = 1;
        setup.hooks.insert(Hook::SysEnter);
    }
    if wants(ProfileKind::Io) {
        setup.hooks.insert(Hook::BlockBioQueue);
    }
}

type Counts = HashMap<MapData, StackId, u64>;

pub struct Stacks {
    off_cpu: bool,
    /// The waits in progress have been counted since the last snapshot.
    is_flushed: bool,
    /// How many stacks since then are of one version of a perf map.
    dated_stacks: Arc<AtomicUsize>,
    current: MapOfMaps,
    /// The kernel counts in the first.
    counts: [Counts; 2],
    sampler: Option<Sampler>,
    python: python::Counters,
    reader: Arc<Mutex<Reader>>,
    /// Shared with each batch that is on its way to the sink.
    in_flight: Arc<()>,
    draining: Open,
    threads: [JoinHandle<()>; 3],
}

impl Stacks {
    /// Takes the maps for stacks, and starts the reader, unwinder and resolver threads. Sampling
    /// does not start until [`Self::begin`].
    pub fn new(probes: &mut Probes, plan: &Plan, clock: Clock, sink: &Sink) -> Result<Self> {
        let create = || Counts::create(STACKS_PER_SNAPSHOT, BPF_F_NO_PREALLOC);
        let current = probes.take_map::<MapOfMaps>("STACK_COUNTS")?;
        let counts = [create()?, create()?];
        current.insert(&0u32, counts[0].map())?;

        let (to_unwinder, jobs) = mpsc::channel();
        let (to_resolver, work) = mpsc::channel();
        let ring = Ring::new(probes.take_ring("STACK_RING")?)?;
        let (waiter, draining) = Waiter::new(std::slice::from_ref(&ring))?;
        let mut reader = Reader::new(ring, PerfMaps::new(probes)?, to_unwinder);
        for (index, module) in files::preload(probes, plan)? {
            reader.send(Job::Module { index, module });
            reader.send(Job::Expect { index, pid: plan.targets.launched });
        }
        let dated_stacks = reader.dated_stacks.clone();
        let reader = Arc::new(Mutex::new(reader));

        let attacher = plan
            .needs
            .traces_python_calls()
            .then(|| Attacher::new(probes, plan.targets.probe_files));
        let unwinder = Unwinder::new(
            Modules::new(probes, &plan.needs, to_resolver.clone())?,
            attacher.transpose()?,
            to_resolver,
        );
        let functions = Functions::new(&plan.needs, clock);
        let jit = JitNames::new();
        let python = python::Counters::new(probes, &plan.needs)?;
        let frames = plan.needs.frames;
        let sink = sink.clone();
        let shared_reader = reader.clone();
        let threads = [
            thread::spawn(move || reader::drain_until_closed(&shared_reader, &waiter)),
            thread::spawn(move || unwinder.run(jobs)),
            thread::spawn(move || Resolver::new(frames, functions, jit).run(work, &sink)),
        ];
        let wants = |kind| plan.needs.profiles.contains(&kind);
        let sampler =
            wants(ProfileKind::Cpu).then(|| Sampler::new(plan.needs.frequency)).transpose()?;
        let off_cpu = wants(ProfileKind::OffCpu);
        Ok(Self {
            off_cpu,
            is_flushed: false,
            dated_stacks,
            current,
            counts,
            sampler,
            python,
            reader,
            in_flight: Arc::new(()),
            draining,
            threads,
        })
    }

    /// Loads the tables that the targets' stacks need now, and finds where they wait.
    pub fn prepare(&mut self, probes: &mut Probes, targets: &Targets) -> Result<()> {
        self.await_unwinder();
        let mut deferred = 0;
        for _ in (0..MAX_SCANS).filter(|_| targets.may_run_already()) {
            probes.run_over_tasks("scan_stacks").context("cannot read the targets' stacks")?;
            self.await_unwinder();
            let all_seen = std::mem::replace(&mut deferred, probes.status()?.deferred) == deferred;
            if all_seen {
                break;
            }
        }
        let (done, verdict) = mpsc::channel();
        self.send_after_ring(Job::Begin(done));
        // One interpreter that cannot be probed is no reason to give up a whole group.
        let refusal = verdict.recv()?.err().filter(|_| targets.rules.is_none());
        refusal.map_or(Ok(()), |refusal| Err(anyhow!(refusal)))
    }

    /// Drops what was counted while preparing, and starts sampling.
    pub fn begin(&mut self, probes: &mut Probes, targets_exist: bool) -> Result<()> {
        self.python.begin()?;
        self.poll(probes)?;
        if targets_exist {
            self.flush(probes)?;
            self.swap()?;
        }
        Ok(())
    }

    fn await_unwinder(&self) {
        let (done, wait) = mpsc::channel();
        self.send_after_ring(Job::Reply(done));
        let _ = wait.recv();
    }

    fn send_after_ring(&self, job: Job) {
        if let Ok(mut reader) = self.reader.lock() {
            if matches!(job, Job::Publish(_)) {
                reader.perf_maps.sweep();
            }
            reader.drain_fully();
            reader.send(job);
        }
    }

    /// Starts sampling on any CPU that has come online. Call it often, as CPUs come and go.
    pub fn poll(&mut self, probes: &mut Probes) -> Result<()> {
        self.sampler.as_mut().map_or(Ok(()), |sampler| sampler.cover_online_cpus(probes))
    }

    /// Counts the waits in progress up to now.
    pub fn flush(&mut self, probes: &mut Probes) -> Result<()> {
        self.is_flushed = true;
        if self.off_cpu { probes.run_over_tasks("flush_offcpu") } else { Ok(()) }
    }

    /// Stops sampling and Python tracing, and counts the Python calls in progress.
    pub fn stop(&mut self, probes: &mut Probes) -> Result<()> {
        self.sampler.iter_mut().for_each(Sampler::stop);
        self.python.end(probes)
    }

    /// Tells whether a JIT has made so many stacks that a snapshot should be taken to free them.
    pub fn needs_snapshot(&self) -> bool {
        self.dated_stacks.load(Relaxed) >= DATED_STACKS_PER_SNAPSHOT && self.backlog() == 0
    }

    /// Returns how many snapshots wait for their stacks to be named.
    pub fn backlog(&self) -> usize {
        Arc::strong_count(&self.in_flight) - 1
    }

    /// Adds the stacks to `snapshot` and sends it, followed by `then`. Never waits for the sink.
    pub fn publish(&mut self, mut snapshot: Snapshot, then: Option<Input>) -> Result<()> {
        let late_cpus = self.sampler.as_ref().map_or(0, |sampler| sampler.late_cpus);
        snapshot.quality.lose("cpu_sampled_late", late_cpus);
        let batch = Batch {
            snapshot,
            has_all_waits: self.is_flushed || !self.off_cpu,
            counts: self.swap()?,
            python: self.python.read()?,
            then,
            _in_flight: self.in_flight.clone(),
        };
        self.send_after_ring(Job::Publish(batch.into()));
        Ok(())
    }

    /// Sends a snapshot that has only this stack, once, and the losses of these threads.
    pub fn describe(&self, id: Option<StackId>) {
        let counts = id.map(|id| (id, 1)).into_iter().collect();
        self.send_after_ring(Job::Publish(Batch { counts, ..Batch::default() }.into()));
    }

    fn swap(&mut self) -> Result<Vec<(StackId, u64)>> {
        self.is_flushed = false;
        self.dated_stacks.store(0, Relaxed);
        self.counts.swap(0, 1);
        // Returns once no program can still be using the other map.
        self.current.insert(&0u32, self.counts[0].map())?;
        super::maps::take_all(self.counts[1].map())
    }

    /// Ends the three threads, and returns when all that was published has been sent.
    pub fn finish(self) -> Result<()> {
        drop((self.draining, self.reader));
        let failed = self.threads.into_iter().filter_map(|thread| thread.join().err()).count();
        anyhow::ensure!(failed == 0, "reading stacks has failed; this is a bug in tracer");
        Ok(())
    }
}
