//! Draining the stack ring. It does only what cannot wait: opening files before their process ends.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use tracer_ebpf::python::{FunctionRecord, ProcessRecord};
use tracer_ebpf::stack::{FileRecord, FileVersion, StackRecord, tag};

use super::files;
use super::perf_maps::PerfMaps;
use super::records::{self, Queued, Records, read, tag_of};
use super::resolver::Work;
use super::unwinder::Job;
use crate::backend::ebpf::python::REMEMBERED_PROCESSES;
use crate::backend::ebpf::ring::{Ring, Waiter};

/// While this much waits for the unwinder, records stay in the ring, and the kernel copies less.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// No more of the perf maps is read between two looks at the ring.
const PERF_MAP_BYTES_PER_ROUND: usize = 4 << 20;

pub struct Reader {
    ring: Ring,
    jobs: Sender<Job>,
    queued_bytes: Arc<AtomicUsize>,
    pub perf_maps: PerfMaps,
    /// Counts the stacks that are of one version of a perf map.
    pub dated_stacks: Arc<AtomicUsize>,
    /// The images whose working folders have been looked for.
    with_folder: HashSet<u64>,
}

/// Drains the ring each time that `waiter` wakes, until it is closed. A round is skipped while too
/// many bytes are queued for the other threads.
pub fn drain_until_closed(reader: &Mutex<Reader>, waiter: &Waiter) {
    while !waiter.wait() {
        if let Ok(mut reader) = reader.lock()
            && reader.queued_bytes.load(Relaxed) < MAX_QUEUED_BYTES
        {
            reader.perf_maps.sweep_if_due();
            reader.drain();
        }
    }
}

impl Reader {
    /// Creates a reader that turns the records of `ring` into `jobs` for the unwinder.
    pub fn new(ring: Ring, perf_maps: PerfMaps, jobs: Sender<Job>) -> Self {
        Self {
            ring,
            jobs,
            queued_bytes: Arc::default(),
            perf_maps,
            dated_stacks: Arc::default(),
            with_folder: HashSet::new(),
        }
    }

    /// Queues a job for the unwinder, without draining the ring first.
    pub fn send(&mut self, job: Job) {
        if matches!(job, Job::Publish(_)) && self.with_folder.len() > REMEMBERED_PROCESSES {
            self.with_folder.clear();
        }
        let _ = self.jobs.send(job);
    }

    /// Passes on every record that was begun before the call.
    pub fn drain_fully(&mut self) {
        while !self.drain() {
            std::thread::yield_now();
        }
    }

    fn drain(&mut self) -> bool {
        let mut bytes = Vec::new();
        let complete = self.ring.drain(|record| {
            if tag_of(record) == Some(tag::STACK)
                && let Some(stack) = read::<StackRecord>(record)
            {
                self.perf_maps.notice(&stack);
                if stack.jit.perf_map != FileVersion::default() {
                    self.dated_stacks.fetch_add(1, Relaxed);
                }
            }
            if let Some((pid, image)) = process_of(record)
                && self.with_folder.insert(image)
                && let Ok(folder) = std::fs::read_link(format!("/proc/{pid}/cwd"))
            {
                let _ = self.jobs.send(Job::Forward(Work::WorkingFolder { image, pid, folder }));
            }
            if tag_of(record) != Some(tag::FILE) {
                records::append(&mut bytes, record);
            } else if let Some(file) = read::<FileRecord>(record) {
                let module = files::open(&file).into();
                let _ = self.jobs.send(Job::Module { index: file.index, module });
            }
        });
        let room = MAX_QUEUED_BYTES.saturating_sub(self.queued_bytes.load(Relaxed));
        for (image, update) in self.perf_maps.read(room.min(PERF_MAP_BYTES_PER_ROUND) as u64) {
            let _queued = Queued::new(update.held_bytes(), &self.queued_bytes);
            self.send(Job::Forward(Work::PerfMap { image, update, _queued }));
        }
        if !bytes.is_empty() {
            self.send(Job::Records(Records::new(bytes, &self.queued_bytes)));
        }
        complete
    }
}

/// Returns the pid and image of the process whose new code or Python function the record reports.
fn process_of(record: &[u8]) -> Option<(u32, u64)> {
    let (pid, image) = match tag_of(record)? {
        tag::PROCESS => read(record).map(|ProcessRecord { pid, image, .. }| (pid, image))?,
        tag::FUNCTION => read(record).map(|FunctionRecord { pid, image, .. }| (pid, image))?,
        _ => return None,
    };
    Some((pid as u32, image))
}
