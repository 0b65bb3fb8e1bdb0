//! Keeping the perf maps of JITs open, so that the kernel can date stacks by them, and reading
//! each before it can be rewritten.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::maps::MapData;
use tracer_ebpf::stack::{NO_PERF_MAP, StackRecord, WatchedFile, end};

use super::jit::{Update, unix_now};
use crate::backend::ebpf::maps::Plain;
use crate::backend::ebpf::probes::Probes;
use crate::symbols::PerfMapFile;
use crate::system::process::Process;

/// How many processes' maps the kernel can watch at once. The samples of other processes cannot be
/// ordered among their maps' lines.
pub const MAX_WATCHED: u32 = 8192;
/// How often to look at the processes that have sent no new stack.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// For how long after its last copied stack a map is looked for, in a process that has none.
const SEARCH_TIME: Duration = Duration::from_secs(10);

pub struct PerfMaps {
    /// By image, as is the next.
    descriptors: aya::maps::HashMap<MapData, u64, Plain<WatchedFile>>,
    watched: HashMap<u64, Watched>,
    /// The images that are to be read next.
    due: Vec<u64>,
    last_sweep: Instant,
}

struct Watched {
    file: PerfMapFile,
    process: Option<Process>,
    is_due: bool,
    /// A stack of it has had a JIT's frames.
    runs_jit: bool,
    /// The kernel has an entry for it.
    is_listed: bool,
    has_ended: bool,
    last_stack: Instant,
}

impl Watched {
    /// Most processes are watched only because their first stacks were copied, and never get a map.
    fn may_have_news(&self) -> bool {
        self.runs_jit || self.is_listed || self.has_ended || self.last_stack.elapsed() < SEARCH_TIME
    }
}

impl PerfMaps {
    /// Opens the map of watched files, and shows the programs where tracer's descriptors are.
    pub fn new(probes: &mut Probes) -> Result<Self> {
        probes.run_over_tasks("find_tracer_files")?;
        Ok(Self {
            descriptors: probes.map("PERF_MAPS")?,
            watched: HashMap::new(),
            due: Vec::new(),
            last_sweep: Instant::now(),
        })
    }

    /// Has the map of the stack's process read next, if the stack may have a JIT's frames.
    pub fn notice(&mut self, stack: &StackRecord) {
        let image = stack.jit.image;
        if stack.pid == 0 {
            return;
        }
        if !self.watched.contains_key(&image)
            && let Some(file) = PerfMapFile::of_process(stack.pid)
        {
            let process = Process::open(stack.pid).ok();
            let new = Watched {
                file,
                process,
                is_due: false,
                runs_jit: false,
                is_listed: false,
                has_ended: false,
                last_stack: Instant::now(),
            };
            self.watched.insert(image, new);
        }
        if let Some(watched) = self.watched.get_mut(&image) {
            watched.last_stack = Instant::now();
            watched.runs_jit |= stack.end != end::COPIED;
            if !std::mem::replace(&mut watched.is_due, true) {
                self.due.push(image);
            }
        }
    }

    /// Has all maps read next, and those of processes that have ended for the last time. Call it
    /// before the ring is drained, which then has the last stacks of those.
    pub fn sweep(&mut self) {
        self.last_sweep = Instant::now();
        for (image, watched) in &mut self.watched {
            watched.has_ended = watched.process.as_ref().is_none_or(Process::has_exited);
            if watched.may_have_news() && !std::mem::replace(&mut watched.is_due, true) {
                self.due.push(*image);
            }
        }
    }

    /// Sweeps, unless that was done a moment ago.
    pub fn sweep_if_due(&mut self) {
        if self.last_sweep.elapsed() >= SWEEP_INTERVAL {
            self.sweep();
        }
    }

    /// Reads the maps that are due, and gives what has happened to each image. Text beyond `room`
    /// bytes is left in the files, for the resolver to read.
    pub fn read(&mut self, mut room: u64) -> Vec<(u64, Update)> {
        let entry = |descriptor| Plain(WatchedFile { descriptor, inode: 0 });
        let mut updates = Vec::new();
        for image in std::mem::take(&mut self.due) {
            let Some(watched) = self.watched.get_mut(&image) else { continue };
            watched.is_due = false;
            let readings = watched.file.read(&mut room, |descriptor| {
                watched.is_listed = true;
                if self.descriptors.insert(image, entry(descriptor.into()), 0).is_err() {
                    updates.push((image, Update::Unwatched));
                }
            });
            let time = unix_now();
            updates.extend(
                readings.into_iter().map(|reading| (image, Update::Read { reading, time })),
            );
            if watched.has_ended {
                // Before the descriptor is closed, and given to another file.
                let _ = self.descriptors.remove(&image);
                self.watched.remove(&image);
                updates.push((image, Update::Ended));
            } else if watched.runs_jit && !std::mem::replace(&mut watched.is_listed, true) {
                // Until it has an entry, each new stack with a JIT's frames wakes this thread.
                let _ = self.descriptors.insert(image, entry(NO_PERF_MAP), 0);
            }
        }
        updates
    }
}
