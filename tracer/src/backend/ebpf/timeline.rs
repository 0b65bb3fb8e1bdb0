//! The thread that drains the timeline's rings.

use std::thread;

use anyhow::Result;
use tracer_ebpf::timeline::{Record, kind};
use zerocopy::{FromBytes, IntoBytes};

use super::clock::Clock;
use super::maps::{MapOfMaps, create_ring};
use super::merge::Merge;
use super::probes::{Probes, concurrently};
use super::ring::{Open, Ring, Waiter};
use super::setup::{Hook, Setup};
use crate::backend::Sink;
use crate::model::event::{Event, Op};
use crate::model::input::Input;
use crate::model::name::Comm;
use crate::model::plan::Plan;

const MAX_RINGS: usize = 16;
const EVENTS_PER_BATCH: usize = 4096;

/// Adds what the timeline needs.
pub fn set_up(plan: &Plan, setup: &mut Setup) {
    if plan.needs.timeline {
        setup.config.timeline = 1;
        setup.config.ring_mask = ring_count() - 1;
        setup.config.wake_level = u64::from(ring_bytes() / 4);
        setup.map_sizes.insert("TIMELINE", ring_count());
        setup.hooks.extend([Hook::SysEnter, Hook::SysExit]);
        setup.watch_switches();
    }
}

fn ring_count() -> u32 {
    aya::util::nr_cpus().unwrap_or(1).next_power_of_two().min(MAX_RINGS) as u32
}

fn ring_bytes() -> u32 {
    if ring_count() <= 4 { 4 << 20 } else { 2 << 20 }
}

pub struct Timeline {
    rings: Vec<Ring>,
}

impl Timeline {
    /// Creates the timeline's rings, and gives them to the kernel programs.
    pub fn new(probes: &mut Probes) -> Result<Self> {
        let outer: MapOfMaps = probes.take_map("TIMELINE")?;
        let add_ring = |index: u32| {
            let ring = create_ring(ring_bytes())?;
            outer.insert(&index, &ring)?;
            Ring::new(ring)
        };
        Ok(Self {
            rings: concurrently(0..ring_count(), add_ring).into_iter().collect::<Result<_>>()?,
        })
    }

    /// Creates a waiter for these rings, and the handle whose drop ends [`Self::drain`].
    pub fn waiter(&self) -> Result<(Waiter, Open)> {
        Waiter::new(&self.rings)
    }

    /// Sends events until the waiter is closed, and then the rest.
    pub fn drain(mut self, waiter: &Waiter, clock: Clock, sink: &Sink) {
        let mut merge = Merge::default();
        let mut ending = false;
        loop {
            let now = clock.to_unix(clock.now());
            let mut complete = true;
            for ring in &mut self.rings {
                complete &= ring.drain(|bytes| decode(bytes, clock, &mut merge));
            }
            if !complete {
                // A probe is in the middle of a record, on another CPU.
                thread::yield_now();
                continue;
            }
            let mut ready = merge.release(if ending { u64::MAX } else { now });
            while ready.len() > 0 {
                let batch = ready.by_ref().take(EVENTS_PER_BATCH).collect();
                let _ = sink.send(Ok(Input::Events(batch)));
            }
            if ending {
                return;
            }
            ending = waiter.wait();
        }
    }
}

fn decode(bytes: &[u8], clock: Clock, merge: &mut Merge) {
    let Ok(record) = Record::read_from_bytes(bytes) else { return };
    let Record { time, amount, pid, tid, .. } = record;
    let wall_ns = clock.to_unix(time);
    let comm = Comm::new(record.name.as_bytes());
    let mut push = |op| merge.push(Event { wall_ns, pid, tid, comm, op });
    match record.kind {
        kind::START => push(Op::Start),
        kind::READ => push(Op::Read { bytes: amount }),
        kind::WRITE => push(Op::Write { bytes: amount }),
        _ => push(Op::Sched { cpu_ns: amount }),
    }
    if record.kind == kind::EXIT {
        push(Op::Exit { cpu_ns: record.total });
    }
}
