//! A stream: the packets of one CPU in one channel, which a rotation may have spread over files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::class::Role;
use super::kernel::Vocabulary;
use super::layout::{Layout, StreamLayout};
use super::program::{ROLE_SLOTS, Slot, Values};
use super::window::Window;
use crate::files::Meter;
use crate::files::reduce::{EventKind, SchedEvent};
use crate::model::name::Comm;

const MAGIC: u64 = 0xc1fc_1fc1;
/// In the slot of a role that no field has.
const ABSENT: u64 = u64::MAX;
/// A count of losses beyond this is damage.
const MAX_LOSS: u64 = 1 << 40;

/// One file of a stream.
pub struct Part {
    name: String,
    path: PathBuf,
    layout: Arc<Layout>,
    pub bytes: u64,
    pub began_ns: u64,
    /// The class and the id of its stream, if it says which that is.
    stream: Option<(u64, u64)>,
}

impl Part {
    /// Reads the first packet of a file, to learn its stream and when it begins. Returns `None` for
    /// an empty file.
    pub fn open(name: String, path: PathBuf, layout: Arc<Layout>) -> Result<Option<Self>> {
        let mut part = Self { name, path, layout, bytes: 0, began_ns: 0, stream: None };
        let mut packets = Packets::open(&part, 0)?;
        let Some(first) = packets.next().with_context(|| packets.place())? else { return Ok(None) };
        let class = packets.role(Role::StreamClass).unwrap_or(0);
        part.stream = packets.role(Role::Stream).or(first.cpu).map(|id| (class, id));
        part.bytes = packets.window.file_bits / 8;
        part.began_ns = first.began_ns;
        Ok(Some(part))
    }
}

/// The reader of one file.
struct Packets {
    name: String,
    layout: Arc<Layout>,
    window: Window,
    values: Values,
    next_packet: u64,
}

struct Packet {
    layout: Arc<StreamLayout>,
    cpu: Option<u64>,
    began_ns: u64,
    ended_ns: Option<u64>,
    discarded: u64,
    sequence: Option<u64>,
}

impl Packets {
    fn open(part: &Part, clock: u64) -> Result<Self> {
        let name = part.name.clone();
        let layout = part.layout.clone();
        let values = Values {
            numbers: vec![0; layout.slots],
            texts: vec![Comm::default(); layout.slots],
            clock,
        };
        let mut window = Window::open(&part.path).with_context(|| name.clone())?;
        window.limit = 0;
        Ok(Self { name, layout, window, values, next_packet: 0 })
    }

    fn place(&self) -> String {
        format!("{}, at byte {}", self.name, self.window.place / 8)
    }

    fn role(&self, role: Role) -> Option<u64> {
        Some(self.values.number(role as Slot)).filter(|value| *value != ABSENT)
    }

    fn next(&mut self) -> Result<Option<Packet>> {
        let start = self.next_packet;
        let file_bits = self.window.file_bits;
        if start == file_bits {
            return Ok(None);
        }
        self.window.packet = start;
        self.window.place = start;
        self.window.limit = file_bits;
        self.values.numbers[..ROLE_SLOTS].fill(ABSENT);
        self.window.run(&self.layout.packet_header, &mut self.values)?;
        if self.role(Role::Magic).is_some_and(|magic| magic != MAGIC) {
            self.window.place = start;
            anyhow::bail!(
                "no packet begins here; either the file is damaged, or it is not part of the \
                 trace and must be moved out of the folder"
            );
        }
        let layout = match self.role(Role::StreamClass) {
            Some(id) => self.layout.streams.get(&id),
            None => self.layout.streams.values().next(),
        };
        let layout =
            layout.context("the metadata does not have this packet's class of stream")?.clone();
        self.window.run(&layout.packet_context, &mut self.values)?;

        let bits = self.role(Role::PacketBits);
        let content = self.role(Role::ContentBits);
        let bits = bits
            .or(content.and_then(|bits| bits.checked_next_multiple_of(8)))
            .unwrap_or(file_bits - start);
        let content = content.unwrap_or(bits);
        let is_possible = bits > 0
            && bits.is_multiple_of(8)
            && (self.window.place - start..=bits).contains(&content);
        ensure!(is_possible, "the sizes of this packet are not possible; the file is damaged");
        ensure!(
            bits <= file_bits - start,
            "the packet at byte {} goes on after the end of the file, which is cut short or damaged; copy it again",
            start / 8
        );
        self.window.limit = start + content;
        self.next_packet = start + bits;
        let began_ns = layout.clock.nanoseconds(self.values.clock).unwrap_or(0);
        Ok(Some(Packet {
            cpu: layout.cpu.map(|slot| self.values.number(slot)),
            began_ns,
            ended_ns: self
                .role(Role::EndTime)
                .and_then(|cycles| layout.clock.nanoseconds(cycles))
                .filter(|ended_ns| *ended_ns >= began_ns),
            discarded: self.role(Role::Discarded).unwrap_or(0),
            sequence: self.role(Role::Sequence),
            layout,
        }))
    }

    fn event(&mut self, packet: &Packet, vocabulary: &mut Vocabulary) -> Result<SchedEvent> {
        let layout = &*packet.layout;
        let start = self.window.place;
        self.window.run(&layout.event_header, &mut self.values)?;
        let id = self.role(Role::EventClass);
        let class = id.map_or_else(|| layout.events.values().next(), |id| layout.events.get(&id));
        let (program, interpretation) = class.with_context(|| {
            format!(
                "the metadata has no event {}; it is cut short, or this file is damaged",
                id.unwrap_or(0)
            )
        })?;
        self.window.run(program, &mut self.values)?;
        ensure!(self.window.place > start, "an event has no bits at all");
        let time_ns = layout
            .clock
            .nanoseconds(self.values.clock)
            .context("this time is not possible; the file is damaged")?;
        interpretation.event(time_ns, &self.values, vocabulary)
    }
}

pub struct Stream {
    parts: std::vec::IntoIter<Part>,
    packets: Option<Packets>,
    packet: Option<Packet>,
    meter: Meter,
}

impl Stream {
    /// Groups files into their streams, each in the order of time. A file that does not say which
    /// stream it is of makes one of its own.
    pub fn join(parts: Vec<Part>, meter: &Meter) -> Vec<Self> {
        let mut streams = BTreeMap::<_, Vec<Part>>::new();
        for (index, part) in parts.into_iter().enumerate() {
            streams.entry(part.stream.ok_or(index)).or_default().push(part);
        }
        let stream = |mut parts: Vec<Part>| {
            parts.sort_by_key(|part| part.began_ns);
            Self { parts: parts.into_iter(), packets: None, packet: None, meter: meter.clone() }
        };
        streams.into_values().map(stream).collect()
    }

    /// Returns the stream's next event, or a gap where events were lost, or `None` at its end.
    pub fn next(&mut self, vocabulary: &mut Vocabulary) -> Result<Option<SchedEvent>> {
        loop {
            if let (Some(packets), Some(packet)) = (&mut self.packets, &self.packet)
                && packets.window.place < packets.window.limit
            {
                return packets
                    .event(packet, vocabulary)
                    .map(Some)
                    .with_context(|| packets.place());
            }
            let next = self
                .packets
                .as_mut()
                .map(|packets| packets.next().with_context(|| packets.place()))
                .transpose()?
                .flatten();
            let (Some(packets), Some(packet)) = (&mut self.packets, next) else {
                let Some(part) = self.parts.next() else { return Ok(None) };
                self.packets = Some(Packets::open(
                    &part,
                    self.packets.as_ref().map_or(0, |packets| packets.values.clock),
                )?);
                continue;
            };
            self.meter.advance((packets.next_packet - packets.window.packet) / 8);
            // Snapshots of one session overlap, and then have the same packets.
            let is_repeat = |last: &Packet| {
                packet.sequence.is_some()
                    && packet.sequence <= last.sequence
                    && packet.began_ns <= last.began_ns
            };
            if self.packet.as_ref().is_some_and(is_repeat) {
                packets.window.place = packets.window.limit;
                continue;
            }
            let gap = gap(self.packet.as_ref(), &packet).with_context(|| packets.place())?;
            self.packet = Some(packet);
            if gap.is_some() {
                return Ok(gap);
            }
        }
    }
}

/// What is missing between the end of one packet and that of the next.
fn gap(last: Option<&Packet>, packet: &Packet) -> Result<Option<SchedEvent>> {
    // A stream whose first packets were overwritten begins later than others may.
    let begins_late = last.is_none() && packet.sequence > Some(0);
    let before = last.map_or(if begins_late { packet.discarded } else { 0 }, |last| last.discarded);
    let events = packet.discarded.wrapping_sub(before) & packet.layout.most_discarded;
    let packets = last
        .and_then(|last| packet.sequence?.checked_sub(last.sequence?)?.checked_sub(1))
        .unwrap_or(0);
    ensure!(
        events.max(packets) < MAX_LOSS,
        "its count of losses is not possible; the file is damaged"
    );
    let time_ns = last.map_or(0, |last| last.ended_ns.unwrap_or(last.began_ns));
    let until_ns = packet.ended_ns.filter(|_| events > 0).unwrap_or(packet.began_ns);
    let kind = EventKind::Gap { until_ns, events, packets };
    Ok((begins_late || events > 0 || packets > 0).then_some(SchedEvent {
        time_ns,
        cpu: 0,
        name: 0,
        by: None,
        kind,
    }))
}
