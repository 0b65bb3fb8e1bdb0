//! Reading the counters that any collector can use.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::Result;
use aya::maps::{IterableMap, MapData, PerCpuHashMap};
use foldhash::HashMap;
use rustix::mm::ProtFlags;
use tracer_ebpf::group::{Counter, CounterKey, CounterSlot};
use zerocopy::transmute;

use super::maps::{self, Mapping, Plain};
use super::probes::Probes;
use crate::model::table::Tables;

/// What a counter has gained. The switch's kernel module says what `number` and `detail` mean.
pub struct Increment {
    pub number: i32,
    pub detail: u16,
    pub events: u64,
    pub amount: u64,
}

/// Adds an increment to its group's tables.
pub type Decode = fn(&Increment, &mut Tables);

const SLOT_WORDS: usize = size_of::<CounterSlot>() / 8;

pub struct Counters {
    map: PerCpuHashMap<MapData, Plain<CounterKey>, Plain<Counter>>,
    spare: aya::maps::HashMap<MapData, Plain<CounterKey>, Plain<Counter>>,
    slots: Mapping,
    /// The values at the last reading.
    last: HashMap<CounterKey, Counter>,
}

impl Counters {
    /// Opens the maps of the counters.
    pub fn new(probes: &Probes) -> Result<Self> {
        let map = probes.map("COUNTERS")?;
        let slots = probes.untyped_map("SLOTTED_COUNTERS")?;
        let bytes = slots.info()?.max_entries() as usize * size_of::<CounterSlot>();
        let slots = Mapping::new(&slots, 0, bytes, ProtFlags::READ | ProtFlags::WRITE)?;
        Ok(Self { map, spare: probes.map("SPARE_COUNTERS")?, slots, last: HashMap::default() })
    }

    /// Returns each slot that is in use: its counter's key and value, and its place in memory.
    fn slotted(&self) -> impl Iterator<Item = (CounterKey, Counter, &[AtomicU64; SLOT_WORDS])> {
        self.slots.words().as_chunks().0.iter().filter_map(|words: &[_; SLOT_WORDS]| {
            let slot: CounterSlot = transmute!(words.each_ref().map(|word| word.load(Acquire)));
            Some((slot.key()?, slot.counter, words))
        })
    }

    /// Returns what the counters have gained since the last call, in the order of their groups.
    pub fn read(&mut self) -> Result<Vec<(CounterKey, Increment)>> {
        // What the counters have in the spare map and in their slots.
        let mut elsewhere = HashMap::default();
        maps::read_all(self.spare.map(), |key: &CounterKey, one: &[Counter]| {
            elsewhere.insert(*key, one[0]);
        })?;
        for (key, counter, _) in self.slotted() {
            let sum: &mut Counter = elsewhere.entry(key).or_default();
            sum.events = sum.events.wrapping_add(counter.events);
            sum.amount = sum.amount.wrapping_add(counter.amount);
        }
        let mut gains = Vec::new();
        let mut note = |key: CounterKey, now: Counter| {
            let last = self.last.insert(key, now).unwrap_or_default();
            let events = now.events.wrapping_sub(last.events);
            let amount = now.amount.wrapping_sub(last.amount);
            let gain = Increment { number: key.number, detail: key.detail, events, amount };
            gains.extend((last != now).then_some((key, gain)));
        };
        maps::read_all(self.map.map(), |key: &CounterKey, per_cpu: &[Counter]| {
            let rest = elsewhere.remove(key);
            let sum = |of: fn(&Counter) -> u64| {
                per_cpu.iter().chain(&rest).map(of).fold(0, u64::wrapping_add)
            };
            let events = sum(|counter| counter.events);
            note(*key, Counter { events, amount: sum(|counter| counter.amount) });
        })?;
        elsewhere.into_iter().for_each(|(key, now)| note(key, now));
        gains.sort_unstable_by_key(|(key, _)| (key.group, key.table, key.number, key.detail));
        Ok(gains)
    }

    /// Has an increment come again with the next reading.
    pub fn put_back(&mut self, key: CounterKey, gain: &Increment) {
        let last = self.last.entry(key).or_default();
        last.events = last.events.wrapping_sub(gain.events);
        last.amount = last.amount.wrapping_sub(gain.amount);
    }

    /// Deletes the counters of these groups, whose ids must be sorted, from the kernel.
    pub fn forget(&mut self, groups: &[u64]) {
        for (.., words) in
            self.slotted().filter(|(key, ..)| groups.binary_search(&key.group).is_ok())
        {
            // The tag comes first, and frees the slot.
            words.iter().rev().for_each(|word| word.store(0, Release));
        }
        for (key, _) in self.last.extract_if(|key, _| groups.binary_search(&key.group).is_ok()) {
            // The counter may be in either map, or in both.
            let _ = (self.map.remove(&Plain(key)), self.spare.remove(&Plain(key)));
        }
    }
}
