//! Where things are in the memory that programs have, and that they share with tracer.

use crate::d::ir::{Aggregation, Enabling, Field, Function, Loss, Program, Storage, Variable};

/// Offsets in the control map.
pub mod control {
    pub const STATE: i16 = 0;
    pub const ACTIVE: i32 = 1;
    pub const EXITING: i32 = 2;
    pub const STATUS: i16 = 8;
    /// Which half of each aggregation is counted in.
    pub const HALF: i16 = 16;
    /// Each CPU's part follows: its counts of drops, both halves of its plain aggregations, and the
    /// slots of the others.
    pub const BYTES: u32 = 128;
}

/// Offsets in a record's header. A byte for each action follows, 1 if it has run, and then the
/// actions' fields.
pub mod header {
    pub const ENABLING: i16 = 0;
    pub const PROBE: i16 = 4;
    pub const CPU: i16 = 8;
    pub const FAULT: i16 = 12;
    pub const TIME: i16 = 16;
    pub const BYTES: u32 = 24;
    /// The record of a fault has the following in place of the actions.
    pub const VALUE: i16 = 24;
    /// Where the statement is in its source; 0 for the predicate.
    pub const PLACE: i16 = 32;
    /// The clause's id, and its number among those of its probe.
    pub const ID: i16 = 40;
    pub const CLAUSE: i16 = 44;
    pub const FAULT_BYTES: u32 = 48;
}

/// Offsets in a slot of an aggregation. The values follow the key.
pub mod slot {
    pub const IS_TAKEN: i16 = 0;
    pub const HAS_KEY: i16 = 8;
    pub const KEY: i16 = 16;
}

/// A scratch space begins with these. Locals follow, then the record, then temporaries.
pub mod scratch {
    pub const IS_TAKEN: i16 = 0;
    pub const WORD: i16 = 8;
    pub const TIME: i16 = 16;
    pub const PROBE: i16 = 24;
    pub const FAULTING_PROBE: i16 = 32;
    pub const ROUND: i16 = 40;
    pub const ITEM: i16 = 48;
    /// A copy of a fault's record, for ERROR's arguments.
    pub const FAULT: i16 = 56;
    pub const BYTES: u32 = 104;
    /// The limit both on a per-CPU map's value and on an instruction's offset.
    pub const MAX_BYTES: u32 = 32_760;
    /// A uprobe's program can be preempted by itself, so each CPU has so many spaces for it.
    pub const SPACES: i32 = 8;
}

const CACHE_LINE_BYTES: u32 = 128;
const MAX_PLAIN_WORDS: u32 = 2048;
/// An aggregation has slots if its keys are no longer than this, and while each CPU's part has room.
const MAX_SLOT_KEY_WORDS: u32 = 8;
const MAX_BYTES_WITH_SLOTS: u32 = 128 << 10;
pub const DROPS: [Loss; 5] =
    [Loss::Record, Loss::Aggregation, Loss::Variable, Loss::Speculation, Loss::SpeculativeRecord];

pub struct Layout {
    /// By variable: among the globals, in a thread's record, or in the scratch space.
    pub offsets: Vec<u32>,
    pub global_bytes: u32,
    pub thread_bytes: u32,
    pub record: i16,
    /// Up to the temporaries.
    pub scratch_bytes: u32,
    /// By aggregation, for those that need no hash table.
    pub plain: Vec<Option<Plain>>,
    /// By aggregation, for some of those that do.
    pub slots: Vec<Option<Slots>>,
    pub enabling_ids: Vec<u32>,
    pub bytes_per_cpu: u32,
    /// A power of two.
    pub cpus: u32,
}

/// An aggregation in each CPU's part of the control map: two halves, each of so many rows.
#[derive(Clone, Copy)]
pub struct Plain {
    pub offset: u32,
    pub rows: u32,
}

/// The slots of an aggregation in each CPU's part of the control map: those of one half, and then
/// those of the other.
#[derive(Clone, Copy)]
pub struct Slots {
    pub offset: u32,
    pub key_words: u32,
    value_words: u32,
}

impl Slots {
    /// In each half.
    pub const COUNT: u32 = 128;

    /// Returns the size of one slot.
    pub fn bytes_each(self) -> u32 {
        slot::KEY as u32 + 8 * (self.key_words + self.value_words)
    }

    /// Reserves an aggregation's slots at the `end` of a CPU's part, if it is to have any.
    fn place(aggregation: &Aggregation, end: &mut u32) -> Option<Self> {
        let key_words = key_sizes(aggregation).into_iter().fold(0, u32::saturating_add) / 8;
        let slots = Self { offset: *end, key_words, value_words: aggregation.words };
        (key_words <= MAX_SLOT_KEY_WORDS && *end < MAX_BYTES_WITH_SLOTS).then(|| {
            append(end, 2 * Self::COUNT * slots.bytes_each());
            slots
        })
    }
}

/// Returns how many rows an aggregation has, or `None` if it needs a hash table. Without keys it
/// has one row, and otherwise one for each probe.
fn plain_rows(program: &Program, aggregation: &Aggregation) -> Option<u32> {
    let rows = match &aggregation.by_probe {
        _ if matches!(aggregation.function, Function::Buckets(..)) => return None,
        _ if aggregation.keys.is_empty() => 1,
        by_probe => program.sites[by_probe.as_ref()?.0].site.probes.len() as u32,
    };
    (rows * aggregation.words <= MAX_PLAIN_WORDS).then_some(rows)
}

/// Reserves `bytes` at `end`, and returns the offset at which they begin.
fn append(end: &mut u32, bytes: u32) -> u32 {
    std::mem::replace(end, end.saturating_add(bytes))
}

impl Layout {
    /// Lays out the variables, records and aggregations of `program` for a machine with `cpus`
    /// CPUs.
    pub fn of(program: &Program, cpus: u32) -> Self {
        let mut global_bytes = 8;
        let mut thread_bytes = 0;
        let mut local_bytes = scratch::BYTES;
        let mut cpu_bytes = 8 * DROPS.len() as u32;
        let place = |Variable { storage, bytes }: &Variable| match storage {
            Storage::Global => append(&mut global_bytes, *bytes),
            Storage::Thread => append(&mut thread_bytes, *bytes),
            Storage::Local => append(&mut local_bytes, *bytes),
            Storage::Table { .. } => 0,
        };
        let offsets = program.variables.iter().map(place).collect();
        let place_rows = |aggregation: &Aggregation| {
            let rows = plain_rows(program, aggregation)?;
            Some(Plain { offset: append(&mut cpu_bytes, 2 * 8 * rows * aggregation.words), rows })
        };
        let plain: Vec<_> = program.aggregations.iter().map(place_rows).collect();
        let place_slots = |(aggregation, plain): (_, &Option<Plain>)| {
            plain.is_none().then(|| Slots::place(aggregation, &mut cpu_bytes))?
        };
        let slots = program.aggregations.iter().zip(&plain).map(place_slots).collect();
        let records = program.enablings.iter().map(|enabling| record(enabling).1);
        let record_bytes = records.fold(header::FAULT_BYTES, u32::max);
        Self {
            offsets,
            global_bytes,
            thread_bytes,
            record: local_bytes.min(scratch::MAX_BYTES - header::FAULT_BYTES) as i16,
            scratch_bytes: local_bytes.saturating_add(record_bytes),
            plain,
            slots,
            enabling_ids: program.enabling_ids(),
            bytes_per_cpu: cpu_bytes.next_multiple_of(CACHE_LINE_BYTES),
            cpus: cpus.next_power_of_two(),
        }
    }

    /// Returns the byte offset of a CPU's part of the control map.
    pub fn part_of(&self, cpu: u32) -> u32 {
        control::BYTES + cpu * self.bytes_per_cpu
    }
}

/// Returns the byte offset of each action's fields in a clause's record, and the record's size.
pub fn record(enabling: &Enabling) -> (Vec<u32>, u32) {
    let mut end = header::BYTES + (enabling.actions.len() as u32).next_multiple_of(8);
    let size =
        |fields: &[Field]| fields.iter().map(|field| field.bytes).fold(0, u32::saturating_add);
    let sizes = enabling.actions.iter().map(|(_, fields)| size(fields));
    (sizes.map(|bytes| append(&mut end, bytes)).collect(), end)
}

/// Returns the size in bytes of each key of an aggregation. After the script's own keys come the
/// way in which those are shown and the bucket, each if there are several, and then the CPU.
pub fn key_sizes(aggregation: &Aggregation) -> Vec<u32> {
    let bucket = matches!(aggregation.function, Function::Buckets(..)).then_some(8);
    let key_looks = (aggregation.key_looks.len() > 1).then_some(8);
    let own = aggregation.keys.iter().map(|field| field.bytes);
    own.chain(key_looks).chain(bucket).chain([8]).collect()
}
