//! What the metadata of either version says: the classes of a trace's fields, streams and events.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use anyhow::{Result, ensure};

pub const MAX_DEPTH: u32 = 64;
const MAX_ALIGNMENT: u64 = 1 << 20;

#[derive(Default)]
pub struct Metadata {
    /// In 1.8 a field has its role by its name.
    pub has_named_roles: bool,
    pub is_big_endian: bool,
    pub uuid: Option<String>,
    pub environment: BTreeMap<String, String>,
    pub clocks: Vec<(String, Clock)>,
    pub packet_header: Option<Rc<Class>>,
    pub streams: Vec<StreamClass>,
    pub events: Vec<EventClass>,
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub frequency: u64,
    pub offset_seconds: i64,
    pub offset_cycles: i64,
}

impl Clock {
    pub const PLAIN: Self = Self { frequency: 1_000_000_000, offset_seconds: 0, offset_cycles: 0 };

    /// Converts a reading of this clock to nanoseconds since its origin. Returns `None` if that is
    /// before the origin, or absurdly late.
    pub fn nanoseconds(self, cycles: u64) -> Option<u64> {
        let cycles = i128::from(cycles) + i128::from(self.offset_cycles);
        let ns = if self.frequency == Self::PLAIN.frequency {
            cycles
        } else {
            (cycles * 1_000_000_000).checked_div(self.frequency.into())?
        };
        let ns = u64::try_from(ns + i128::from(self.offset_seconds) * 1_000_000_000).ok();
        ns.filter(|ns| *ns < crate::files::reading::MAX_VALUE)
    }
}

#[derive(Default)]
pub struct StreamClass {
    pub id: u64,
    pub clock: Option<String>,
    pub packet_context: Option<Rc<Class>>,
    pub event_header: Option<Rc<Class>>,
    pub event_context: Option<Rc<Class>>,
}

#[derive(Default)]
pub struct EventClass {
    /// `None` means the trace's only stream.
    pub stream_id: Option<u64>,
    pub id: u64,
    pub name: String,
    pub context: Option<Rc<Class>>,
    pub payload: Option<Rc<Class>>,
}

/// The parts of a stream, in the order in which they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    PacketHeader,
    PacketContext,
    EventHeader,
    CommonContext,
    SpecificContext,
    Payload,
}

impl Scope {
    /// Each with its name in 1.8, and in 2.
    pub const ALL: [(Self, &str, &str); 6] = [
        (Self::PacketHeader, "trace.packet.header", "packet-header"),
        (Self::PacketContext, "stream.packet.context", "packet-context"),
        (Self::EventHeader, "stream.event.header", "event-record-header"),
        (Self::CommonContext, "stream.event.context", "event-record-common-context"),
        (Self::SpecificContext, "event.context", "event-record-specific-context"),
        (Self::Payload, "event.fields", "event-record-payload"),
    ];
}

/// What a field means to the format itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Magic,
    StreamClass,
    Stream,
    PacketBits,
    ContentBits,
    EndTime,
    Discarded,
    Sequence,
    EventClass,
    Time,
}

impl Role {
    /// Each with the scope and the name that give it in 1.8, and its name in 2.
    pub const ALL: [(Self, Scope, &str, &str); 11] = [
        (Self::Magic, Scope::PacketHeader, "magic", "packet-magic-number"),
        (Self::StreamClass, Scope::PacketHeader, "stream_id", "data-stream-class-id"),
        (Self::Stream, Scope::PacketHeader, "stream_instance_id", "data-stream-id"),
        (Self::PacketBits, Scope::PacketContext, "packet_size", "packet-total-length"),
        (Self::ContentBits, Scope::PacketContext, "content_size", "packet-content-length"),
        (
            Self::EndTime,
            Scope::PacketContext,
            "timestamp_end",
            "packet-end-default-clock-timestamp",
        ),
        (
            Self::Discarded,
            Scope::PacketContext,
            "events_discarded",
            "discarded-event-record-counter-snapshot",
        ),
        (Self::Sequence, Scope::PacketContext, "packet_seq_num", "packet-sequence-number"),
        (Self::EventClass, Scope::EventHeader, "id", "event-record-class-id"),
        (Self::Time, Scope::PacketContext, "timestamp_begin", "default-clock-timestamp"),
        (Self::Time, Scope::EventHeader, "timestamp", "default-clock-timestamp"),
    ];
}

pub struct Class {
    pub shape: Shape,
    /// In bits.
    pub alignment: u32,
    depth: u32,
}

#[derive(Clone)]
pub enum Shape {
    /// Or any other field of so many bits, such as a floating-point number.
    Integer(Integer),
    /// Up to a zero of this many bytes.
    Text {
        unit: u8,
    },
    Structure(Vec<(String, Rc<Class>)>),
    Array {
        length: Length,
        element: Rc<Class>,
    },
    /// An optional one is empty if its selector picks no choice.
    Variant {
        selector: Option<Path>,
        choices: Vec<Choice>,
        is_optional: bool,
    },
}

#[derive(Clone, Default)]
pub struct Integer {
    /// `None` for LEB128.
    pub bits: Option<u32>,
    pub is_signed: bool,
    /// `None` for that of the trace.
    pub is_big_endian: Option<bool>,
    pub role: Option<Role>,
    pub clock: Option<String>,
    pub labels: Vec<(String, RangeInclusive<i128>)>,
}

#[derive(Clone)]
pub enum Length {
    Fixed(u64),
    Field(Path),
}

#[derive(Clone)]
pub struct Choice {
    pub selected_by: Selection,
    pub class: Rc<Class>,
}

#[derive(Clone)]
pub enum Selection {
    /// In 1.8: the choice's name, which is a label of the selector.
    Label(String),
    Values(Vec<RangeInclusive<i128>>),
}

/// Where an earlier field is.
#[derive(Clone, Debug)]
pub struct Path {
    /// With `None`, it is looked for from the structure at hand outwards.
    pub scope: Option<Scope>,
    /// How many structures to leave first.
    pub outwards: usize,
    pub names: Vec<String>,
}

impl Class {
    /// Creates a class with an alignment in bits. A structure or an array is aligned at least as
    /// its parts are. Fails if the alignment or the size is impossible, or the types are nested too
    /// deep.
    pub fn new(shape: Shape, alignment: u64) -> Result<Rc<Self>> {
        ensure!(
            alignment.is_power_of_two() && alignment <= MAX_ALIGNMENT,
            "an alignment of {alignment} bits is not possible"
        );
        let parts: Vec<&Self> = match &shape {
            Shape::Integer(integer) => {
                ensure!(integer.bits != Some(0), "a field of 0 bits is not possible");
                Vec::new()
            }
            Shape::Text { .. } => Vec::new(),
            Shape::Structure(members) => members.iter().map(|(_, class)| &**class).collect(),
            Shape::Array { element, .. } => vec![element],
            Shape::Variant { choices, .. } => choices.iter().map(|choice| &*choice.class).collect(),
        };
        let depth = 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0);
        ensure!(depth <= MAX_DEPTH, "its types are nested more than {MAX_DEPTH} deep");
        let inherited = parts
            .iter()
            .map(|part| part.alignment)
            .filter(|_| !matches!(shape, Shape::Variant { .. }));
        let alignment = inherited.fold(alignment as u32, u32::max);
        Ok(Rc::new(Self { shape, alignment, depth }))
    }
}
