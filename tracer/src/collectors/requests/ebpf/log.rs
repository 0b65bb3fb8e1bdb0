//! Reading the log of what threads did, while the kernel goes on writing it.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::fence;

use anyhow::Result;
use rustix::mm::ProtFlags;
use tracer_ebpf::requests::{self, ENTRY_WORDS, cpu_and_number, entry};
use tracer_ebpf::schedule::{OBJECT_BYTES, TaskName, WaitKey, WaitTotal};
use tracer_ebpf::stack::StackId;
use zerocopy::{FromBytes, FromZeros, IntoBytes, transmute};

use crate::backend::ebpf::maps::Mapping;
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::sys::cpus;
use crate::collectors::requests::path::State;
use crate::collectors::summary::account::{Blocked, Object};
use crate::collectors::summary::ebpf::blocked;

/// What a thread did, with all that the log has on it.
pub enum Entry {
    Sample(Sample),
    Mark(Mark),
    Pause(Box<Pause>),
}

/// A tick of the timer.
pub struct Sample {
    pub time: u64,
    pub state: State,
    pub stack: StackId,
}

/// A read or a write on a socket.
#[derive(Clone, Copy)]
pub struct Mark {
    pub time: u64,
    pub link: u64,
    pub is_server: bool,
    pub is_write: bool,
    pub stack: Option<StackId>,
}

/// A time off CPU.
pub struct Pause {
    pub times: requests::Pause,
    /// Its `woken_by` is `None` for a thread of the same process.
    pub wait: Blocked,
    pub stack: Option<StackId>,
}

pub trait Log {
    /// Returns the words at a position, unless they have been overwritten.
    fn raw(&self, position: u64) -> Option<requests::Entry>;

    /// Returns the entry at a position, and the position of the thread's entry before it.
    fn get(&self, position: u64) -> Option<(Entry, u64)> {
        let raw = self.raw(position)?;
        let mut previous = raw.previous;
        let mut take = |kind| {
            let found = self.raw(previous).filter(|before| before.header.kind == kind)?;
            previous = found.previous;
            Some(found)
        };
        let found = match raw.header.kind {
            entry::SAMPLE => {
                let requests::Snapshot { stack, detail } = body(&raw);
                let state = match wait_of(raw.header, Default::default(), TaskName::new_zeroed()) {
                    Blocked { call: Some(call), .. } => State::InCall(call),
                    Blocked { object: Object::Fault, .. } => State::Faulting,
                    _ => State::Running,
                };
                let time = u64::from_ne_bytes(detail.as_chunks().0[0]);
                Entry::Sample(Sample { time, state, stack })
            }
            entry::READ | entry::WRITE => {
                let requests::Mark { time, link, is_server } = body(&raw);
                let stack = take(entry::STACK).map(|stack| body(&stack));
                let is_write = raw.header.kind == entry::WRITE;
                Entry::Mark(Mark { time, link, is_server: is_server != 0, is_write, stack })
            }
            entry::PAUSE => {
                let other = take(entry::WAKER).map_or(TaskName::new_zeroed(), |waker| body(&waker));
                let snapshot = take(entry::STACK).map(|stack| body::<requests::Snapshot>(&stack));
                let bytes = snapshot.map(|snapshot| snapshot.detail).unwrap_or_default();
                let wait = wait_of(raw.header, bytes, other);
                let stack = snapshot.map(|snapshot| snapshot.stack);
                Entry::Pause(Pause { times: body(&raw), wait, stack }.into())
            }
            // A sample has come between a stack and its mark, which then goes without.
            _ => return self.get(previous),
        };
        Some((found, previous))
    }
}

fn wait_of(header: requests::Header, bytes: [u8; OBJECT_BYTES], other: TaskName) -> Blocked {
    let requests::Header { is_compat, is_io, object, call, .. } = header;
    let key = WaitKey { call, is_compat, is_io, object, bytes, other, ..WaitKey::new_zeroed() };
    blocked(&key, WaitTotal::default())
}

fn body<T: FromBytes>(entry: &requests::Entry) -> T {
    T::read_from_prefix(entry.body.as_bytes()).map_or_else(|_| T::new_zeroed(), |(body, _)| body)
}

pub struct KernelLog {
    heads: Mapping,
    entries: Mapping,
    entries_per_cpu: u64,
}

impl KernelLog {
    /// Maps the logs of all CPUs into memory, read-only.
    pub fn new(probes: &Probes) -> Result<Self> {
        let map = |name| {
            let map = probes.untyped_map(name)?;
            let bytes = map.info()?.max_entries() as usize * size_of::<requests::Entry>();
            Mapping::new(&map, 0, bytes, ProtFlags::READ)
        };
        let entries = map("REQUEST_LOG")?;
        let entries_per_cpu = (entries.words().len() / ENTRY_WORDS) as u64 / u64::from(cpus());
        Ok(Self { heads: map("REQUEST_LOG_HEADS")?, entries, entries_per_cpu })
    }
}

impl Log for KernelLog {
    fn raw(&self, position: u64) -> Option<requests::Entry> {
        let (cpu, number) = cpu_and_number(position);
        let index = cpu * self.entries_per_cpu as usize + (number % self.entries_per_cpu) as usize;
        let words = self.entries.words().as_chunks::<ENTRY_WORDS>().0.get(index)?;
        let copy = words.each_ref().map(|word| word.load(Relaxed));
        // The kernel moves the head before it writes, so a copy that passes this test is whole.
        fence(Acquire);
        let head = self.heads.words()[cpu * ENTRY_WORDS].load(Relaxed);
        (number != 0 && head.wrapping_sub(number) < self.entries_per_cpu).then(|| transmute!(copy))
    }
}
