//! The user-space half of the profiles: three threads in a row, so that slow work never holds up
//! urgent work.
//!
//! ```text
//! ring ──> reader ──────> unwinder ─────────> resolver ──> sink
//!          opens files    loads tables,       names frames,
//!          while it can   finishes copies     joins them with counts
//! ```

mod copy;
mod files;
mod interleave;
mod jit;
pub mod managed;
mod modules;
mod naming;
mod pages;
mod parked;
mod perf_maps;
mod processes;
mod reader;
mod records;
mod resolver;
pub mod runtime;
mod unwinder;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use aya::maps::{HashMap, IterableMap, MapData};
use aya_obj::generated::BPF_F_NO_PREALLOC;
use tracer_ebpf::stack::StackId;

use self::modules::Modules;
use self::naming::Naming;
use self::parked::Parked;
use self::perf_maps::PerfMaps;
use self::processes::Processes;
use self::reader::Reader;
use self::resolver::{Batch, Resolver};
pub use self::resolver::{Delivery, Route};
use self::runtime::Controller;
use self::unwinder::{Job, Unwinder};
use super::draft::Draft;
use super::hook::Program;
use super::maps::{self, MapOfMaps};
use super::probes::Probes;
use super::reader::Context;
use super::ring::{Ring, Waiter, WakeHandle};
use super::setup::Setup;
use crate::model::plan::Needs;

const RING_BYTES: u32 = 16 << 20;
/// The kernel numbers this many files. Those that are loaded ahead of it get the numbers above.
const FILE_LIMIT: u32 = 16_384;
/// How many places of moved code the kernel keeps. Stacks through further ones come as copies.
const MOVED_CODE_PLACES: u32 = 1024;
const STACKS_PER_SLICE: u32 = 1 << 19;
/// A table's room costs memory even while it is free, and taking a slice goes through all of it. So
/// there is less for a history, and for a recording whose slices are at most [`SHORT_SLICE`].
const STACKS_PER_SHORT_SLICE: u32 = 1 << 16;
const SHORT_SLICE: Duration = Duration::from_secs(1);
/// Only a slice frees the stacks of a perf map's earlier versions, so these many call for one.
const DATED_STACKS_PER_SLICE: usize = 8192;
/// A scan that finds the ring full is repeated once that is drained.
const MAX_SCANS: usize = 1000;
/// How long new stacks wait for the threads of the last ones to end.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// Adds what taking stacks needs, if any switch does that.
pub fn set_up(setup: &mut Setup) {
    if !setup.takes_stacks() {
        return;
    }
    setup.config.stack_ring_bytes = RING_BYTES;
    setup.config.file_limit = FILE_LIMIT;
    setup.map_sizes.insert("STACK_RING", RING_BYTES);
    let files = FILE_LIMIT + files::MAX_PRELOADED;
    setup.size_stack_maps([
        ("FILES", files),
        ("UNWIND_TABLES", files),
        ("MOVED_CODE", MOVED_CODE_PLACES),
        ("LAYOUTS", processes::MAX_PROCESSES),
        ("PERF_MAPS", perf_maps::MAX_WATCHED),
    ]);
    setup.stack_maps.extend([".bss.files", ".bss.copies"]);
    setup.programs.insert(Program::Scan("find_tracer_files"));
    setup.programs.extend(setup.targets_may_run_already.then_some(Program::Scan(setup.stack_scan)));
}

type Counts = HashMap<MapData, StackId, u64>;

pub struct Stacks {
    /// How many stacks since the last slice are of one version of a perf map.
    dated_stacks: Arc<AtomicUsize>,
    current: MapOfMaps,
    /// The kernel counts in the first.
    counts: [Counts; 2],
    runtimes: Vec<Box<dyn Controller>>,
    /// The files that were loaded ahead, which the runtimes hear of once they know the needs.
    expected: Vec<Job>,
    preparation: Option<Preparation>,
    /// Shared with each batch that is on its way to the sink.
    in_flight: Arc<()>,
    threads: Threads,
}

struct Threads {
    requests: Sender<Job>,
    draining: WakeHandle,
    handles: [JoinHandle<()>; 3],
}

/// Scans of the running targets, each followed by a wait for the tables that it has asked for.
struct Preparation {
    scan: &'static str,
    scans_left: usize,
    /// How many threads had been left for a later scan, before the last one.
    deferred: Option<u64>,
    loaded: Receiver<()>,
}

/// Stacks that are being closed on another thread, which says here when it is done.
#[derive(Default)]
pub struct Closing(Option<Receiver<Result<()>>>);

impl Stacks {
    /// Opens the maps and the runtimes, and starts the reader, unwinder and resolver threads.
    pub fn new(context: &mut Context, setup: &Setup) -> Result<Self> {
        let has_history = context.plan.reserve.iter().any(|needs| needs.for_history);
        let recorded_slice = context.plan.slice_interval.filter(|_| context.plan.is_recorded);
        let is_short = has_history || recorded_slice.is_some_and(|slice| slice <= SHORT_SLICE);
        let room = if is_short { STACKS_PER_SHORT_SLICE } else { STACKS_PER_SLICE };
        let create = || Counts::create(room, BPF_F_NO_PREALLOC);
        let current = context.probes.map::<MapOfMaps>("STACK_COUNTS")?;
        let counts = [create()?, create()?];
        current.insert(&0u32, counts[0].map())?;
        let (mut runtimes, mut watchers, mut loaders, mut namers) =
            <(Vec<_>, Vec<_>, Vec<_>, Vec<_>)>::default();
        for (_, open) in &setup.runtimes {
            let parts = open(context)?;
            runtimes.push(parts.controller);
            watchers.push(parts.watcher);
            loaders.push(parts.loader);
            namers.push(parts.namer);
        }

        let Context { probes, plan, sink, .. } = context;
        let (to_reader, requests) = mpsc::channel();
        let (to_unwinder, jobs) = mpsc::channel();
        let (to_resolver, work) = mpsc::channel();
        let ring = Ring::new(probes.untyped_map("STACK_RING")?)?;
        let (waiter, draining) = Waiter::new(std::slice::from_ref(&ring), plan)?;
        let mut expected = Vec::new();
        for (index, module) in files::preload(probes, plan)? {
            let _ = to_unwinder.send(Job::Module { index, module });
            expected.push(Job::Expect { index, pid: plan.targets.launched });
        }
        let reader = Reader::new(ring, PerfMaps::new(probes)?, watchers, to_unwinder);
        let dated_stacks = reader.dated_stacks.clone();
        let recognisers = setup.recognisers.values().copied().collect();
        let modules = Modules::new(probes, loaders, recognisers, to_resolver.clone())?;
        let splits_threads = setup.config.split_threads != 0;
        let looks_at_tasks = setup.looks_at_tasks;
        let parked = looks_at_tasks.then(|| Parked::new(plan.poll_slowdown()));
        let processes = Processes::new(probes)?;
        let unwinder = Unwinder::new(modules, processes, parked, splits_threads, to_resolver);
        let switches = setup.switches.clone();
        let max_frames = setup.config.max_frames;
        let sink = sink.clone();
        let has_rules = plan.targets.rules.is_some();
        let handles = [
            thread::spawn(move || reader.run(&waiter, &requests)),
            thread::spawn(move || unwinder.run(jobs)),
            thread::spawn(move || {
                let naming = Naming::new(max_frames, namers);
                Resolver::new(naming, switches, looks_at_tasks, has_rules).run(work, &sink)
            }),
        ];
        let threads = Threads { requests: to_reader, draining, handles };
        let in_flight = Arc::default();
        Ok(Self {
            dated_stacks,
            current,
            counts,
            runtimes,
            expected,
            preparation: None,
            in_flight,
            threads,
        })
    }

    /// Tells the runtimes what each group needs now.
    pub fn follow(&mut self, probes: &mut Probes, groups: &BTreeMap<u64, &Needs>) -> Result<()> {
        self.runtimes.iter_mut().try_for_each(|runtime| runtime.follow(probes, groups))?;
        self.expected.drain(..).for_each(|job| self.threads.send(job));
        Ok(())
    }

    /// Starts to load the tables that the targets' stacks need now; see [`Self::is_ready`].
    pub fn prepare(&mut self, wanted: &Setup) {
        let scans = wanted.takes_stacks() && wanted.targets_may_run_already;
        self.preparation = Some(Preparation {
            scan: wanted.stack_scan,
            scans_left: if scans { MAX_SCANS } else { 0 },
            deferred: None,
            loaded: self.threads.ask_when_done(),
        });
    }

    /// Goes on with the preparation. Returns false if one of its steps takes more than `timeout`.
    pub fn is_ready(&mut self, probes: &mut Probes, timeout: Duration) -> Result<bool> {
        while let Some(preparation) = &mut self.preparation {
            if preparation.loaded.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                return Ok(false);
            }
            let deferred = Some(probes.status()?.deferred);
            if preparation.scans_left == 0 || preparation.deferred == deferred {
                break;
            }
            preparation.deferred = deferred;
            preparation.scans_left -= 1;
            probes.run_over_tasks(preparation.scan).context("cannot read the targets' stacks")?;
            preparation.loaded = self.threads.ask_when_done();
        }
        self.preparation = None;
        Ok(true)
    }

    /// Lets the runtimes count.
    pub fn begin(&mut self, probes: &mut Probes) -> Result<()> {
        self.runtimes.iter_mut().try_for_each(|runtime| runtime.begin(probes))
    }

    /// Stops the runtimes' probes, and counts the calls in progress.
    pub fn stop(&mut self, probes: &mut Probes) -> Result<()> {
        self.runtimes.iter_mut().try_for_each(|runtime| runtime.stop(probes))
    }

    /// Drops what has been counted so far.
    pub fn drop_counts(&mut self) -> Result<()> {
        self.swap().map(drop)
    }

    /// Tells whether a JIT has made so many stacks that a slice should be taken to free them.
    pub fn needs_slice(&self) -> bool {
        self.dated_stacks.load(Relaxed) >= DATED_STACKS_PER_SLICE && self.backlog() == 0
    }

    /// Returns how many slices wait for their stacks to be named.
    pub fn backlog(&self) -> usize {
        Arc::strong_count(&self.in_flight) - 1
    }

    /// Adds the stacks to a slice and sends it. The waits in progress must have been counted just
    /// before. Never waits for the sink.
    pub fn publish(&mut self, mut draft: Draft, delivery: Delivery) -> Result<()> {
        let counts = self.swap()?;
        self.runtimes.iter_mut().try_for_each(|runtime| runtime.read(&mut draft))?;
        let _in_flight = self.in_flight.clone();
        let batch = Batch { draft, counts, parked: Vec::new(), delivery, _in_flight };
        self.threads.send(Job::Publish(batch.into()));
        Ok(())
    }

    /// Sends a slice that has only this stack, once, and the losses of the runtimes.
    pub fn describe(&mut self, id: Option<StackId>) -> Result<()> {
        let mut batch =
            Batch { counts: id.map(|id| (id, 1)).into_iter().collect(), ..Batch::default() };
        if id.is_none() {
            self.runtimes.iter_mut().try_for_each(|runtime| runtime.read(&mut batch.draft))?;
        }
        self.threads.send(Job::Publish(batch.into()));
        Ok(())
    }

    fn swap(&mut self) -> Result<Vec<(StackId, u64)>> {
        self.dated_stacks.store(0, Relaxed);
        self.counts.swap(0, 1);
        // Returns once no program can still be using the other map.
        self.current.insert(&0u32, self.counts[0].map())?;
        maps::take_all(self.counts[1].map())
    }

    /// Ends the three threads, and returns when all that was published has been sent.
    pub fn finish(self) -> Result<()> {
        self.threads.join()
    }

    /// Ends the three threads in the background, and then empties `maps`, so that stacks can begin anew.
    pub fn close(self, maps: Vec<MapData>) -> Closing {
        let (done, closed) = mpsc::channel();
        let threads = self.threads;
        thread::spawn(move || {
            done.send(threads.join().and_then(|()| maps.iter().try_for_each(maps::clear)))
        });
        Closing(Some(closed))
    }
}

impl Threads {
    /// The job follows all that is in the ring by now.
    fn send(&self, job: Job) {
        let _ = self.requests.send(job);
        let _ = (&self.draining).write_all(&[0]);
    }

    fn ask_when_done(&self) -> Receiver<()> {
        let (done, answer) = mpsc::channel();
        self.send(Job::Reply(done));
        answer
    }

    fn join(self) -> Result<()> {
        drop(self.draining);
        let failed = self.handles.into_iter().filter_map(|thread| thread.join().err()).count();
        anyhow::ensure!(failed == 0, "reading stacks has failed; this is a bug in tracer");
        Ok(())
    }
}

impl Closing {
    /// Returns once the maps are empty again.
    pub fn wait(&mut self) -> Result<()> {
        match self.0.as_ref().map(|closed| closed.recv_timeout(CLOSING_TIME)) {
            Some(Err(RecvTimeoutError::Timeout)) => {
                bail!("the files of the last profile are still being read; try again later")
            }
            Some(Ok(result)) => result,
            _ => Ok(()),
        }
    }
}
