//! The records that clauses send, put in the order of time.

use std::collections::{HashMap, VecDeque};

use super::cells::word;
use crate::backend::ebpf::ring::Ring;
use crate::d::emit::layout::header;

pub struct Record(pub Vec<u8>);

impl Record {
    /// Reads the 64-bit word at a byte offset. Returns 0 if it is out of bounds.
    pub fn word(&self, offset: i16) -> u64 {
        word(&self.0, offset as usize)
    }

    /// Reads the 32-bit word at a byte offset. Returns 0 if it is out of bounds.
    pub fn half_word(&self, offset: i16) -> u32 {
        let bytes = self.0.get(offset as usize..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |chunk| u32::from_ne_bytes(*chunk))
    }
}

/// All CPUs share a ring, but a clause reads its time before it takes its place there.
#[derive(Default)]
pub struct Queue(Vec<Record>);

impl Queue {
    /// Drains the ring, and returns the records up to `time` in the order of time. The others wait,
    /// as an older one may still come.
    pub fn take(&mut self, ring: &mut Ring, time: u64) -> Vec<Record> {
        ring.drain(|record| self.0.push(Record(record.into())));
        self.0.sort_by_key(|record| record.word(header::TIME));
        let later =
            self.0.split_off(self.0.partition_point(|record| record.word(header::TIME) <= time));
        std::mem::replace(&mut self.0, later)
    }
}

/// Records that are held back, within a size.
#[derive(Default)]
pub struct Held {
    pub records: VecDeque<Record>,
    pub bytes: usize,
}

impl Held {
    /// Adds a record, first dropping the oldest ones to stay within `limit` bytes.
    pub fn push(&mut self, record: Record, limit: usize) {
        while self.bytes + record.0.len() > limit
            && let Some(oldest) = self.records.pop_front()
        {
            self.bytes -= oldest.0.len();
        }
        self.bytes += record.0.len();
        self.records.push_back(record);
    }
}

/// By id, the number of its latest use and what that has recorded. The kernel limits the size.
#[derive(Default)]
pub struct Speculations(HashMap<u32, (i64, Vec<Record>)>);

impl Speculations {
    /// Adds a record to a speculation, and drops those of any other use of its id. `id_and_use` has
    /// the id in its low 32 bits, and the number of the use above them.
    pub fn add(&mut self, id_and_use: i64, record: Record) {
        let held = self.0.entry(id_and_use as u32).or_default();
        if held.0 != id_and_use {
            *held = (id_and_use, Vec::new());
        }
        held.1.push(record);
    }

    /// Ends a speculation and returns its records, or none if they are from another use of the id.
    pub fn take(&mut self, id_and_use: i64) -> Vec<Record> {
        let held = self.0.remove(&(id_and_use as u32));
        held.filter(|latest| latest.0 == id_and_use).map_or(Vec::new(), |latest| latest.1)
    }
}
