//! Reading the flight recorder, while the kernel goes on writing it.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use anyhow::Result;
use aya::maps::{Array, IterableMap, MapData};
use rustix::mm::ProtFlags;
use tracer_ebpf::call::DENSE_NUMBERS;
use tracer_ebpf::schedule::{INVISIBLE, Recorder, Runner, SliceEnd, TaskName, counted};
use zerocopy::{IntoBytes, transmute};

use super::hook::Hook;
use super::maps::{Mapping, Plain};
use super::probes::Probes;
use super::setup::Setup;
use super::sys::cpus;
use crate::arch::calls::ARCHITECTURE;

use crate::model::calls::Call;
use crate::model::name::Comm;
use crate::model::task::Task;

const RECORDER_WORDS: usize = size_of::<Recorder>() / 8;
const END_WORDS: usize = size_of::<SliceEnd>() / 8;
/// The most that the kernel may have written past the head that it shows.
const UNFINISHED_WORDS: u64 = 2 * DENSE_NUMBERS as u64 + 8 + END_WORDS as u64;

/// The hooks at which the recorder counts events, beside the scheduler's.
const COUNTING_HOOKS: [Hook; 3] =
    [Hook::SysEnter, Hook::Own("irq_handler_entry"), Hook::Own("softirq_entry")];

/// Adds the recorder's hooks and maps, if a collector uses it. It comes after the rules.
pub fn set_up(setup: &mut Setup) {
    if setup.uses_recorder {
        let words = log_words(setup.config.follows_rules != 0);
        setup.set("RECORDER_MASK", words - 1);
        setup.map_sizes.extend([("RECORDERS", cpus()), ("RECORDER_LOG", cpus() * words)]);
        setup.hooks.insert(Hook::Own("sched_migrate_task"));
    }
    if setup.counts_events {
        setup.hooks.extend(COUNTING_HOOKS);
    }
}

/// Converts the kernel programs' name for a task to a `Task`.
pub fn task(name: &TaskName) -> Task {
    Task {
        id: Some(name.id).filter(|id| *id != INVISIBLE),
        comm: Comm::new(name.name.as_bytes()),
        instance: name.instance.into(),
    }
}

/// For each CPU: 4 MiB, or less where all would take more than 64. A daemon holds them for good,
/// and makes do with a quarter.
fn log_words(is_daemon: bool) -> u32 {
    let all = if is_daemon { 2 << 20 } else { 8 << 20 };
    (all / cpus().next_power_of_two()).clamp(1 << 15, all / 16)
}

pub struct Slice {
    pub task: Task,
    pub process: Task,
    /// See [`tracer_ebpf::schedule::Runner::group`].
    pub group_id: u64,
    /// `None` if the log does not reach that far back.
    pub began: Option<u64>,
    /// `None` for the one in progress.
    pub ended: Option<u64>,
    /// Those before it have been overwritten.
    pub follows_gap: bool,
    counts: Vec<u64>,
}

impl Slice {
    fn of(runner: &Runner) -> Self {
        Self {
            task: task(&runner.thread),
            process: task(&runner.process),
            group_id: runner.group,
            began: None,
            ended: None,
            follows_gap: false,
            counts: Vec::new(),
        }
    }

    /// Lists the slice's events by name and count, the most frequent first. One `sched_switch` is
    /// always included.
    pub fn events(&self) -> Vec<(String, u64)> {
        let counts = self
            .counts
            .iter()
            .map(|word| (event_name((word >> 48) as u16), word & ((1 << 48) - 1)));
        let mut events: Vec<_> = counts.chain([("sched_switch".into(), 1)]).collect();
        events.sort_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        events
    }
}

fn event_name(kind: u16) -> String {
    let abi = usize::from(kind) / DENSE_NUMBERS;
    let number = usize::from(kind) % DENSE_NUMBERS;
    match kind {
        counted::OTHER_CALL => "sys_???".into(),
        counted::INTERRUPT => "irq_handler_entry".into(),
        counted::SOFT_INTERRUPT => "softirq_entry".into(),
        counted::WAKEUP.. => "sched_wakeup".into(),
        _ => format!(
            "{}sys_{}",
            ["", "compat_"][abi],
            Call::syscall(ARCHITECTURE.abis[abi], number as i64).name
        ),
    }
}

pub struct Logs {
    recorders: Mapping,
    words: Mapping,
    words_per_cpu: usize,
}

impl Logs {
    /// Maps the flight recorder's per-CPU headers and logs into memory, read-only.
    pub fn new(probes: &Probes) -> Result<Self> {
        let recorders: Array<MapData, Plain<Recorder>> = probes.map("RECORDERS")?;
        let words: Array<MapData, u64> = probes.map("RECORDER_LOG")?;
        let words_per_cpu = (words.len() / cpus()) as usize;
        let map =
            |map, words: usize| Mapping::new(map, 0, 8 * words * cpus() as usize, ProtFlags::READ);
        Ok(Self {
            recorders: map(recorders.map(), RECORDER_WORDS)?,
            words: map(words.map(), words_per_cpu)?,
            words_per_cpu,
        })
    }

    /// Returns the slices of a CPU that overlap `times`, in order, as far as the log has them.
    pub fn slices(&self, cpu: u32, times: RangeInclusive<u64>) -> Vec<Slice> {
        let Some(header) = self.recorders.words().chunks(RECORDER_WORDS).nth(cpu as usize) else {
            return Vec::new();
        };
        let log =
            self.words.words().chunks(self.words_per_cpu).nth(cpu as usize).unwrap_or_default();
        let word = |position: u64| log[position as usize % log.len()].load(Relaxed);
        let is_intact = |position: u64| {
            header[0].load(Acquire) + UNFINISHED_WORDS - position <= log.len() as u64
        };

        let Recorder { mut head, running, .. } = read_header(header);
        let mut slices = Vec::from_iter((head > 0).then(|| Slice::of(&running)));
        while let Some(start) = head.checked_sub(END_WORDS as u64) {
            let end: SliceEnd = transmute!(std::array::from_fn::<_, END_WORDS, _>(|index| word(
                start + index as u64
            )));
            let Some(first) = start.checked_sub(end.counts).filter(|first| is_intact(*first))
            else {
                break;
            };
            let counts = if end.time <= *times.end() {
                (first..start).map(word).collect()
            } else {
                Vec::new()
            };
            if !is_intact(first) {
                break;
            }
            slices.last_mut().into_iter().for_each(|later| later.began = Some(end.time));
            if end.time < *times.start() {
                break;
            }
            // Those that began after the end are of no use.
            if end.time > *times.end() {
                slices.clear();
            }
            slices.push(Slice { ended: Some(end.time), counts, ..Slice::of(&end.runner) });
            head = first;
        }
        if let Some(oldest) = slices.last_mut() {
            oldest.follows_gap = oldest.began.is_none() && head > 0;
        }
        slices.reverse();
        slices
    }
}

/// The head is written last, so a header is whole if the head has not moved.
fn read_header(words: &[AtomicU64]) -> Recorder {
    loop {
        let header: Recorder =
            transmute!(std::array::from_fn::<_, RECORDER_WORDS, _>(
                |index| words[index].load(Acquire)
            ));
        if words[0].load(Acquire) == header.head {
            return header;
        }
    }
}
