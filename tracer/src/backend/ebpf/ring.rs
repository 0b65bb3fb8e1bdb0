//! Reading a BPF ring buffer.
//!
//! aya's reader does not tell an empty ring from one whose next record is still being written,
//! and merging rings into time order depends on that difference.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use anyhow::Result;
use aya::maps::MapData;
use aya_obj::generated::{BPF_RINGBUF_BUSY_BIT, BPF_RINGBUF_DISCARD_BIT};
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::mm::ProtFlags;
use zerocopy::IntoBytes;

use super::maps::Mapping;
use crate::model::plan::Plan;

pub struct Ring {
    map: MapData,
    consumer: Mapping,
    producer: Mapping,
    /// Mapped once, not twice as usual: records are copied out, so they may wrap around.
    data: Mapping,
    record: Vec<u64>,
}

impl Ring {
    /// Maps a ring buffer's positions and data into memory for reading.
    pub fn new(map: MapData) -> Result<Self> {
        let page = rustix::param::page_size();
        let bytes = map.info()?.max_entries() as usize;
        Ok(Self {
            consumer: Mapping::new(&map, 0, page, ProtFlags::READ | ProtFlags::WRITE)?,
            producer: Mapping::new(&map, page, page, ProtFlags::READ)?,
            data: Mapping::new(&map, 2 * page, bytes, ProtFlags::READ)?,
            record: Vec::new(),
            map,
        })
    }

    /// Hands over the records that were reserved before the call. False if one of them was not
    /// finished, so that it and those after it remain.
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8])) -> bool {
        let consumer = &self.consumer.words()[0];
        let data = self.data.words();
        let word = |index: u64| &data[index as usize & (data.len() - 1)];
        let end = self.producer.words()[0].load(Acquire) / 8;
        let mut position = consumer.load(Relaxed) / 8;
        while position < end {
            let header = word(position).load(Acquire) as u32;
            if header & BPF_RINGBUF_BUSY_BIT != 0 {
                break;
            }
            let bytes = header & !BPF_RINGBUF_DISCARD_BIT;
            let body = position + 1..position + 1 + u64::from(bytes.div_ceil(8));
            position = body.end;
            if header & BPF_RINGBUF_DISCARD_BIT == 0 {
                self.record.clear();
                self.record.extend(body.map(|index| word(index).load(Relaxed)));
                visit(&self.record.as_bytes()[..bytes as usize]);
            }
        }
        consumer.store(position * 8, Release);
        position >= end
    }
}

/// Sleeps until a program asks for its ring to be drained, or a timer does.
pub struct Waiter {
    epoll: OwnedFd,
    signals: PipeReader,
    interval: Timespec,
}

/// Writing to this wakes the [`Waiter`], and dropping it closes that.
pub type WakeHandle = PipeWriter;

impl Waiter {
    const INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
    /// Each wakeup costs a little, and a daemon pays for good.
    const INTERVAL_WITH_RULES: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
    const RING: u64 = 0;
    const CLOSED: u64 = 1;

    /// Creates a waiter for `rings`, and the handle whose drop closes it.
    pub fn new(rings: &[Ring], plan: &Plan) -> Result<(Self, WakeHandle)> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        // Edge-triggered: a ring that is merely not empty must not keep the reader awake.
        for ring in rings {
            let data = EventData::new_u64(Self::RING);
            epoll::add(&epoll, ring.map.fd(), data, EventFlags::IN | EventFlags::ET)?;
        }
        let (closed, open) = io::pipe()?;
        epoll::add(&epoll, &closed, EventData::new_u64(Self::CLOSED), EventFlags::IN)?;
        let has_rules = plan.targets.rules.is_some();
        let interval = if has_rules { Self::INTERVAL_WITH_RULES } else { Self::INTERVAL };
        Ok((Self { epoll, signals: closed, interval }, open))
    }

    /// Sleeps until a ring wakes the reader, or for a moment. Returns true once the waiter is closed.
    pub fn wait(&self) -> bool {
        self.wait_for(Some(&self.interval))
    }

    /// Like [`Self::wait`] but with no timeout, for a ring whose every record wakes the reader.
    pub fn wait_untimed(&self) -> bool {
        self.wait_for(None)
    }

    fn wait_for(&self, timeout: Option<&Timespec>) -> bool {
        let mut space = [MaybeUninit::uninit(); 32];
        let events = epoll::wait(&self.epoll, &mut space, timeout);
        let is_signal = |event: &epoll::Event| event.data.u64() == Self::CLOSED;
        events.is_ok_and(|(events, _)| events.iter().any(is_signal))
            && matches!((&self.signals).read(&mut [0; 64]), Ok(0))
    }
}
