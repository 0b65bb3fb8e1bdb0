//! Draining the stack ring. It does only what cannot wait: opening files before their process ends.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use tracer_ebpf::python::{FunctionRecord, ProcessRecord};
use tracer_ebpf::stack::{FileRecord, StackRecord, tag};
use zerocopy::FromBytes;

use super::files;
use super::perf_maps::PerfMaps;
use super::resolver::Work;
use super::unwinder::Job;
use crate::backend::ebpf::python::REMEMBERED_PROCESSES;
use crate::backend::ebpf::ring::{Ring, Waiter};

/// While this much waits for the unwinder, records stay in the ring, and the kernel copies less.
const MAX_QUEUED_BYTES: usize = 64 << 20;

pub struct Reader {
    ring: Ring,
    jobs: Sender<Job>,
    queued_bytes: Arc<AtomicUsize>,
    pub perf_maps: PerfMaps,
    /// The images whose working folders have been looked for.
    with_folder: HashSet<u64>,
}

/// Records in a row, each after its length. They count as queued until they are dropped.
pub struct Records {
    bytes: Vec<u8>,
    queued_bytes: Arc<AtomicUsize>,
}

impl Records {
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let (length, after) = usize::read_from_prefix(rest).ok()?;
            let record;
            (record, rest) = after.split_at_checked(length)?;
            Some(record)
        })
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        self.queued_bytes.fetch_sub(self.bytes.len(), Relaxed);
    }
}

pub fn tag_of(record: &[u8]) -> Option<u64> {
    read(record)
}

pub fn read<T: FromBytes>(record: &[u8]) -> Option<T> {
    T::read_from_prefix(record).ok().map(|(value, _)| value)
}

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
    pub fn new(ring: Ring, perf_maps: PerfMaps, jobs: Sender<Job>) -> Self {
        Self { ring, jobs, queued_bytes: Arc::default(), perf_maps, with_folder: HashSet::new() }
    }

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
            }
            let describer =
                match tag_of(record) {
                    Some(tag::PROCESS) => read::<ProcessRecord>(record)
                        .map(|record| (record.pid as u32, record.image)),
                    Some(tag::FUNCTION) => read::<FunctionRecord>(record)
                        .map(|record| (record.pid as u32, record.image)),
                    _ => None,
                };
            if let Some((pid, image)) =
                describer.filter(|(_, image)| self.with_folder.insert(*image))
                && let Ok(folder) = std::fs::read_link(format!("/proc/{pid}/cwd"))
            {
                let _ = self.jobs.send(Job::Forward(Work::WorkingFolder { image, pid, folder }));
            }
            if tag_of(record) != Some(tag::FILE) {
                bytes.extend(record.len().to_ne_bytes());
                bytes.extend(record);
            } else if let Some(file) = read::<FileRecord>(record) {
                let module = files::open(&file).into();
                let _ = self.jobs.send(Job::Module { index: file.index, module });
            }
        });
        for (image, update) in self.perf_maps.read() {
            self.send(Job::Forward(Work::PerfMap { image, update }));
        }
        if !bytes.is_empty() {
            self.queued_bytes.fetch_add(bytes.len(), Relaxed);
            self.send(Job::Records(Records { bytes, queued_bytes: self.queued_bytes.clone() }));
        }
        complete
    }
}
