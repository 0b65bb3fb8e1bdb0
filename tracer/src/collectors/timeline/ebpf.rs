//! The thread that drains the timeline's rings.

use std::thread::{self, JoinHandle};

use anyhow::Result;
use tracer_ebpf::timeline::{self, Record, Settings, kind};
use zerocopy::{FromBytes, IntoBytes};

use super::annotations;
use super::merge::Merge;
use crate::backend::Sink;
use crate::backend::ebpf::clock::Clock;
use crate::backend::ebpf::maps::{MapOfMaps, create_ring};
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::{Context, Reader};
use crate::backend::ebpf::ring::{Ring, Waiter, WakeHandle};
use crate::backend::ebpf::setup::Setup;
use crate::backend::ebpf::sys::{concurrently, cpus};
use crate::model::event::{Event, Op};
use crate::model::input::Input;
use crate::model::name::Comm;
use crate::model::plan::Needs;

const MAX_RINGS: u32 = 16;
const EVENTS_PER_BATCH: usize = 4096;

/// Adds what the timeline needs.
pub fn set_up(needs: &Needs, setup: &mut Setup) {
    setup.switch_on("TIMELINE");
    let settings = Settings { wake_level: ring_bytes() / 4, ring_mask: ring_count() - 1 };
    setup.set("TIMELINE_SETTINGS", settings);
    setup.map_sizes.insert("TIMELINE_RINGS", ring_count());
    setup.watch_transfers();
    setup.watch_switches();
    setup.readers.insert("timeline", open);
    if needs.for_page {
        annotations::set_up(setup);
    }
}

fn ring_count() -> u32 {
    cpus().next_power_of_two().min(MAX_RINGS)
}

fn ring_bytes() -> u32 {
    if ring_count() <= 4 { 4 << 20 } else { 2 << 20 }
}

struct Timeline {
    /// Until the thread takes them.
    rings: Option<Rings>,
    open: Option<WakeHandle>,
    thread: Option<JoinHandle<()>>,
    has_annotations: bool,
}

struct Rings {
    rings: Vec<Ring>,
    waiter: Waiter,
    clock: Clock,
    sink: Sink,
}

/// Creates the timeline's rings, and gives them to the kernel programs.
fn open(context: &mut Context) -> Result<Box<dyn Reader>> {
    let outer: MapOfMaps = context.probes.map("TIMELINE_RINGS")?;
    let add_ring = |index: u32| {
        let ring = create_ring(ring_bytes())?;
        outer.insert(&index, &ring)?;
        Ring::new(ring)
    };
    let rings: Vec<_> =
        concurrently(0..ring_count(), add_ring).into_iter().collect::<Result<_>>()?;
    let (waiter, open) = Waiter::new(&rings, context.plan)?;
    let rings = Rings { rings, waiter, clock: context.clock, sink: context.sink.clone() };
    let has_annotations = context.plan.needs.for_page;
    Ok(Box::new(Timeline { rings: Some(rings), open: Some(open), thread: None, has_annotations }))
}

impl Reader for Timeline {
    fn begin(&mut self, probes: &mut Probes) -> Result<()> {
        if self.has_annotations { probes.run_over_tasks(annotations::FIRST_SCAN) } else { Ok(()) }
    }

    fn stream(&mut self) {
        self.thread = self.rings.take().map(|rings| thread::spawn(move || rings.drain()));
    }

    fn stop(&mut self, probes: &mut Probes) -> Result<()> {
        if self.has_annotations { probes.run_over_tasks(annotations::LAST_SCAN) } else { Ok(()) }
    }

    fn drain(&mut self) {
        self.open = None;
        self.thread.take().map(JoinHandle::join);
    }
}

impl Rings {
    /// Sends events until the waiter is closed, and then the rest.
    fn drain(self) {
        let Self { mut rings, waiter, clock, sink } = self;
        let mut merge = Merge::default();
        let mut annotations = Vec::new();
        let mut ending = false;
        loop {
            let now = clock.to_unix(clock.now());
            let mut complete = true;
            for ring in &mut rings {
                complete &=
                    ring.drain(|bytes| match timeline::Annotation::read_from_bytes(bytes) {
                        Ok(record) => annotations.push(annotations::decode(&record, clock)),
                        Err(_) => decode(bytes, clock, &mut merge),
                    });
            }
            if !complete {
                // A probe is in the middle of a record, on another CPU.
                thread::yield_now();
                continue;
            }
            let until = if ending { u64::MAX } else { now };
            let mut ready = merge.release(until);
            while ready.len() > 0 {
                let batch = ready.by_ref().take(EVENTS_PER_BATCH).collect();
                let _ = sink.send(Ok(Input::Events(batch)));
            }
            let ready =
                Vec::from_iter(annotations.extract_if(.., |annotation| annotation.wall_ns < until));
            for batch in ready.chunks(EVENTS_PER_BATCH) {
                let _ = sink.send(Ok(Input::Annotations(batch.into())));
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
