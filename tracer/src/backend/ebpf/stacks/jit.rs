//! Naming the frames of JITs, by the history of each process's perf map.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use rustix::time::ClockId;
use tracer_ebpf::stack::StackRecord;

use crate::backend::ebpf::clock;
use crate::model::profile::{Frame, FrameKind};
use crate::symbols::{JitName, PerfMap, Reading, Sample};

const AMBIGUOUS: &str = "some JIT frames are marked [ambiguous]: their perf map gives the address \
    several names, and does not show which one was valid at the time";
const STALE: &str = "some JIT frames have no names: their perf map is older than their process, \
    so tracer assumed that an earlier process with the same pid left it behind";
const UNREAD: &str = "some JIT frames have no names: their perf map was not read to its end, as \
                      the session's maps took more than 1 GiB, or as it was rewritten meanwhile";
/// The limit on the total cost, in bytes, of all perf maps that are kept.
const MAX_COST: u64 = 1 << 30;

/// What has happened to the perf map of a process.
pub enum Update {
    /// The time is in Unix nanoseconds.
    Read { reading: Reading, time: u64 },
    /// The kernel has no room to watch it.
    Unwatched,
    /// The process has ended.
    Ended,
}

impl Update {
    /// Returns how many bytes of memory the update's text takes.
    pub fn held_bytes(&self) -> usize {
        if let Self::Read { reading, .. } = self { reading.held_bytes() } else { 0 }
    }
}

pub struct JitNames {
    /// By image.
    maps: HashMap<u64, PerfMap>,
    /// The sum of their costs.
    cost: u64,
    ended: HashSet<u64>,
    /// Each pid, with the start of each process that has had it.
    owners: BTreeSet<(u32, u64)>,
    /// Both are Unix nanoseconds.
    booted: u64,
    session_began: u64,
}

/// Returns the Unix time in nanoseconds, by the clock that dates files.
pub fn unix_now() -> u64 {
    clock::read(ClockId::Realtime)
}

impl JitNames {
    /// Notes the present as the start of the session, so call it before any stack is taken.
    pub fn new() -> Self {
        let session_began = unix_now();
        Self {
            maps: HashMap::default(),
            cost: 0,
            ended: HashSet::default(),
            owners: BTreeSet::new(),
            booted: session_began.saturating_sub(clock::read(ClockId::Boottime)),
            session_began,
        }
    }

    /// Adds to the history of an image's map.
    pub fn update(&mut self, image: u64, update: Update) {
        match update {
            Update::Read { reading, time } => {
                let map = self.maps.entry(image).or_default();
                let cost_before = map.cost();
                map.add(&reading, time, MAX_COST.saturating_sub(self.cost));
                self.cost += map.cost() - cost_before;
            }
            Update::Unwatched => self.maps.entry(image).or_default().is_unwatched = true,
            Update::Ended => self.ended.extend(self.maps.contains_key(&image).then_some(image)),
        }
    }

    /// Learns from a stack which process has its pid.
    pub fn notice(&mut self, stack: &StackRecord) {
        if stack.pid != 0 {
            self.owners.insert((stack.pid, stack.jit.started));
        }
    }

    /// Forgets the processes that have ended, but for those of the `stacks` that are still kept.
    pub fn forget_all_but<'a>(&mut self, stacks: impl Iterator<Item = &'a StackRecord>) {
        let mut unused = self.ended.clone();
        self.owners.clear();
        for stack in stacks {
            unused.remove(&stack.jit.image);
            self.notice(stack);
        }
        self.maps.retain(|image, _| !unused.contains(image));
        self.cost = self.maps.values().map(PerfMap::cost).sum();
        self.ended.retain(|image| !unused.contains(image));
    }

    /// Returns the frame for an anonymous address in `stack`, and a note if its name is in doubt.
    pub fn frame(&self, stack: &StackRecord, address: u64) -> (Frame, Option<&'static str>) {
        let StackRecord { pid, jit, .. } = *stack;
        let next_owner = self.owners.range((pid, jit.started + 1)..=(pid, u64::MAX)).next();
        let sample = Sample {
            version: jit.perf_map,
            session_began: self.session_began,
            process_began: self.booted + jit.started,
            pid_reused: next_owner.map(|(_, started)| self.booted + started),
        };
        let named =
            |name: &str, within| Frame::named(FrameKind::Native, Frame::JIT_MODULE, name, within);
        let unnamed = || Frame::unnamed(FrameKind::Native, "", address);
        match self.maps.get(&jit.image).map(|map| map.name(address, &sample)) {
            Some(JitName::Known(name, within)) => (named(&name, within), None),
            Some(JitName::Ambiguous([one, other])) => {
                (named(&format!("[ambiguous] {one} or {other}"), 0), Some(AMBIGUOUS))
            }
            Some(JitName::Stale) => (unnamed(), Some(STALE)),
            Some(JitName::Unread) => (unnamed(), Some(UNREAD)),
            Some(JitName::Unknown) | None => (unnamed(), None),
        }
    }
}
