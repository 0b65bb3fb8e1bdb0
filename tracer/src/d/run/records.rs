//! The records that clauses send, put in the order of time.

use std::collections::VecDeque;

use super::cells::word;
use crate::backend::ebpf::ring::Ring;
use crate::d::emit::layout::header;

pub struct Record(pub Vec<u8>);

impl Record {
    pub fn word(&self, offset: i16) -> u64 {
        word(&self.0, offset as usize)
    }

    pub fn half_word(&self, offset: i16) -> u32 {
        let bytes = self.0.get(offset as usize..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |it| u32::from_ne_bytes(*it))
    }
}

/// All CPUs share a ring, but a clause reads its time before it takes its place there.
#[derive(Default)]
pub struct Queue(Vec<Record>);

impl Queue {
    /// Gives those up to `time`. The others wait, as an older one may still come.
    pub fn take(&mut self, ring: &mut Ring, time: u64) -> Vec<Record> {
        ring.drain(|record| self.0.push(Record(record.into())));
        self.0.sort_by_key(|it| it.word(header::TIME));
        let later = self.0.split_off(self.0.partition_point(|it| it.word(header::TIME) <= time));
        std::mem::replace(&mut self.0, later)
    }
}

/// Records that are held back, within a size.
#[derive(Default)]
pub struct Held {
    pub records: VecDeque<Record>,
    bytes: usize,
}

impl Held {
    /// The oldest make way.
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
