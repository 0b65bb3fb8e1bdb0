//! Draining the stack ring. It does only what cannot wait: opening files before their process ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender};

use tracer_ebpf::stack::{FileRecord, FileVersion, StackRecord, tag};

use super::files;
use super::pages::{Batch, Pages};
use super::perf_maps::PerfMaps;
use super::records::{self, Queued, Records, read, runtime_of, tag_of};
use super::resolver::Work;
use super::runtime::{Record, Watcher};
use super::unwinder::Job;
use crate::backend::ebpf::ring::{Ring, Waiter};

/// While this much waits for the unwinder, records stay in the ring, and the kernel copies less.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// No more of the perf maps is read between two looks at the ring.
const PERF_MAP_BYTES_PER_ROUND: usize = 4 << 20;

pub struct Reader {
    ring: Ring,
    jobs: Sender<Job>,
    queued_bytes: Arc<AtomicUsize>,
    pages: Pages,
    perf_maps: PerfMaps,
    /// Counts the stacks that are of one version of a perf map.
    pub dated_stacks: Arc<AtomicUsize>,
    watchers: Vec<Watcher>,
}

impl Reader {
    /// Creates a reader that turns the records of `ring` into `jobs` for the unwinder.
    pub fn new(ring: Ring, perf_maps: PerfMaps, watchers: Vec<Watcher>, jobs: Sender<Job>) -> Self {
        Self {
            ring,
            jobs,
            queued_bytes: Arc::default(),
            pages: Pages::default(),
            perf_maps,
            dated_stacks: Arc::default(),
            watchers,
        }
    }

    /// Drains the ring each time that `waiter` wakes, until it is closed. A round is skipped while
    /// too many bytes are queued for the other threads. Each of the `requests` is passed on after
    /// every record that was begun before it.
    pub fn run(mut self, waiter: &Waiter, requests: &Receiver<Job>) {
        loop {
            let is_closed = waiter.wait();
            for job in requests.try_iter() {
                if matches!(job, Job::Publish(_)) {
                    self.perf_maps.sweep();
                }
                while !self.drain() {
                    std::thread::yield_now();
                }
                self.send(job);
            }
            if is_closed {
                return;
            }
            if self.queued_bytes.load(Relaxed) < MAX_QUEUED_BYTES {
                self.perf_maps.sweep_if_due();
                self.drain();
            }
        }
    }

    fn send(&self, job: Job) {
        let _ = self.jobs.send(job);
    }

    fn drain(&mut self) -> bool {
        let mut bytes = Vec::new();
        let mut batch = Batch::default();
        let complete = self.ring.drain(|record| {
            if tag_of(record) == Some(tag::PAGE) {
                return read(record).iter().for_each(|page| self.pages.add(page, &mut batch));
            }
            if tag_of(record) == Some(tag::STACK)
                && let Some(stack) = read::<StackRecord>(record)
            {
                self.perf_maps.notice(&stack);
                if stack.jit.perf_map != FileVersion::default() {
                    self.dated_stacks.fetch_add(1, Relaxed);
                }
            }
            if tag_of(record) == Some(tag::PROCESS)
                && let Some(process) = read(record)
            {
                self.watchers.iter_mut().for_each(|watch| watch(Record::Process(process)));
            }
            if let Some((runtime, kind)) = runtime_of(record)
                && let Some(watch) = self.watchers.get_mut(runtime)
            {
                watch(Record::Own(kind, record));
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
        if !batch.pages.is_empty() {
            self.send(Job::Pages(batch.pages, Queued::new(batch.bytes, &self.queued_bytes)));
        }
        if !bytes.is_empty() {
            self.send(Job::Records(Records::new(bytes, &self.queued_bytes)));
        }
        complete
    }
}
