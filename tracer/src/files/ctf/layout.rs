//! Compiling a trace's classes to programs, so that reading an event looks nothing up by name.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;

use super::class::{
    Choice, Class, Clock, Integer, Length, Metadata, Path, Role, Scope, Selection, Shape,
    StreamClass,
};
use super::kernel::{Interpretation, Vocabulary};
use super::program::{Branch, Count, Op, ROLE_SLOTS, Slot};

/// A few aliases could multiply into more fields than there is memory for.
const MAX_FIELDS: usize = 1 << 20;

pub struct Layout {
    pub slots: usize,
    pub packet_header: Vec<Op>,
    pub streams: HashMap<u64, Arc<StreamLayout>>,
}

pub struct StreamLayout {
    pub clock: Clock,
    pub packet_context: Vec<Op>,
    /// With the context that all events have.
    pub event_header: Vec<Op>,
    pub cpu: Option<Slot>,
    /// The counter of discarded events wraps after this.
    pub most_discarded: u64,
    pub events: HashMap<u64, (Vec<Op>, Interpretation)>,
}

impl Layout {
    /// Compiles the programs that read a trace's packets and events, and adds the events' names to
    /// `vocabulary`.
    pub fn new(metadata: &Metadata, vocabulary: &mut Vocabulary) -> Result<Self> {
        vocabulary.learn(metadata);
        let mut compiler = Compiler {
            metadata,
            scope: Scope::PacketHeader,
            path: Vec::new(),
            structures: Vec::new(),
            known: Default::default(),
            slots: ROLE_SLOTS,
            most_slots: ROLE_SLOTS,
            fields: 0,
            clock: None,
        };
        let packet_header = compiler.scopes([(Scope::PacketHeader, &metadata.packet_header)])?;
        // A trace with one stream need not describe it.
        let implied = metadata.streams.is_empty().then(StreamClass::default);
        let streams = metadata.streams.iter().chain(&implied);
        let streams = streams
            .map(|stream| Ok((stream.id, compiler.stream(stream, vocabulary)?.into())))
            .collect::<Result<_>>()?;
        Ok(Self { slots: compiler.most_slots, packet_header, streams })
    }
}

struct Compiler<'a> {
    metadata: &'a Metadata,
    scope: Scope,
    /// The names that lead to the field at hand, and how many of them lead to each structure around
    /// it.
    path: Vec<&'a str>,
    structures: Vec<usize>,
    /// The fields so far of each scope, by their paths.
    known: [HashMap<String, (Slot, &'a Class)>; Scope::ALL.len()],
    slots: usize,
    most_slots: usize,
    fields: usize,
    clock: Option<&'a String>,
}

impl<'a> Compiler<'a> {
    fn stream(
        &mut self,
        stream: &'a StreamClass,
        vocabulary: &mut Vocabulary,
    ) -> Result<StreamLayout> {
        self.clock = stream.clock.as_ref();
        let packet_context = self.scopes([(Scope::PacketContext, &stream.packet_context)])?;
        let event_header = self.scopes([
            (Scope::EventHeader, &stream.event_header),
            (Scope::CommonContext, &stream.event_context),
        ])?;
        let shared_slots = self.slots;
        let mut events = HashMap::default();
        let metadata = self.metadata;
        let is_only = self.metadata.streams.len() <= 1;
        for event in metadata
            .events
            .iter()
            .filter(|event| event.stream_id.map_or(is_only, |id| id == stream.id))
        {
            self.slots = shared_slots;
            let program = self.scopes([
                (Scope::SpecificContext, &event.context),
                (Scope::Payload, &event.payload),
            ]);
            let program = program.with_context(|| format!("event {}", event.name))?;
            events.insert(
                event.id,
                (
                    program,
                    vocabulary.interpret(&event.name, |scope, name| self.slot_of(scope, name)),
                ),
            );
        }
        let clock =
            metadata.clocks.iter().find(|(name, _)| self.clock.is_none_or(|wanted| wanted == name));
        let discarded = packet_context.iter().find_map(|op| match op {
            Op::Integer { slot, bits, .. } if *slot == Role::Discarded as Slot => Some(*bits),
            _ => None,
        });
        Ok(StreamLayout {
            clock: clock.map_or(Clock::PLAIN, |(_, clock)| *clock),
            cpu: self.slot_of(Scope::PacketContext, "cpu_id"),
            most_discarded: u64::MAX >> (64 - discarded.unwrap_or(64)),
            packet_context,
            event_header,
            events,
        })
    }

    fn slot_of(&self, scope: Scope, name: &str) -> Option<Slot> {
        self.known[scope as usize].get(name).map(|(slot, _)| *slot)
    }

    fn scopes<const N: usize>(
        &mut self,
        scopes: [(Scope, &'a Option<Rc<Class>>); N],
    ) -> Result<Vec<Op>> {
        let mut program = Vec::new();
        for (scope, class) in scopes {
            self.scope = scope;
            self.known[scope as usize..].iter_mut().for_each(|known| *known = HashMap::default());
            class.iter().try_for_each(|class| self.field(class, &mut program))?;
        }
        Ok(program)
    }

    fn field(&mut self, class: &'a Class, program: &mut Vec<Op>) -> Result<()> {
        self.fields += 1;
        ensure!(self.fields <= MAX_FIELDS, "it has more than {MAX_FIELDS} fields");
        program.extend((class.alignment > 1).then_some(Op::Align(class.alignment)));
        match &class.shape {
            Shape::Integer(integer) => {
                let slot = self.slot(class, self.role(integer));
                let is_signed = integer.is_signed;
                let is_big_endian = integer.is_big_endian.unwrap_or(self.metadata.is_big_endian);
                program.push(match integer.bits {
                    None => Op::Leb128 { slot, is_signed },
                    Some(bits @ ..=64) => Op::Integer { slot, bits, is_signed, is_big_endian },
                    Some(bits) => Op::Skip { count: Count::Fixed(1), bits },
                });
                if slot == Role::Time as Slot {
                    self.clock = self.clock.or(integer.clock.as_ref());
                    program.push(Op::SetClock { bits: integer.bits.unwrap_or(64).min(64) });
                }
            }
            Shape::Text { unit } => {
                program.push(Op::Text { slot: self.slot(class, None), unit: *unit })
            }
            Shape::Structure(members) => {
                self.structures.push(self.path.len());
                members
                    .iter()
                    .try_for_each(|(name, member)| self.member(Some(name), member, program))?;
                self.structures.pop();
            }
            Shape::Array { length, element } => {
                let count = match length {
                    Length::Fixed(count) => Count::Fixed(*count),
                    Length::Field(path) => Count::In(self.find(path)?.0),
                };
                let op = match element.shape {
                    Shape::Integer(Integer { bits: Some(8), .. }) if element.alignment <= 8 => {
                        Op::Bytes { count, slot: self.slot(class, None) }
                    }
                    Shape::Integer(Integer { bits: Some(bits), .. })
                        if bits.is_multiple_of(element.alignment) =>
                    {
                        Op::Skip { count, bits }
                    }
                    _ => Op::Repeat { count, body: self.program(None, element)? },
                };
                program.push(op);
            }
            Shape::Variant { selector, choices, is_optional } => {
                let (slot, selector) =
                    self.find(selector.as_ref().context("a variant has no tag")?)?;
                let branches = choices
                    .iter()
                    .map(|choice| self.branch(choice, selector))
                    .collect::<Result<_>>()?;
                program.push(Op::Choose {
                    slot,
                    is_signed: selector.is_signed,
                    branches,
                    is_optional: *is_optional,
                });
            }
        }
        Ok(())
    }

    fn member(
        &mut self,
        name: Option<&'a String>,
        class: &'a Class,
        program: &mut Vec<Op>,
    ) -> Result<()> {
        self.path.extend(name.map(String::as_str));
        self.field(class, program)?;
        self.path.truncate(self.path.len() - usize::from(name.is_some()));
        Ok(())
    }

    fn program(&mut self, name: Option<&'a String>, class: &'a Class) -> Result<Vec<Op>> {
        let mut program = Vec::new();
        self.member(name, class, &mut program).map(|()| program)
    }

    fn branch(&mut self, choice: &'a Choice, selector: &Integer) -> Result<Branch> {
        let (name, values) = match &choice.selected_by {
            Selection::Label(name) => (
                Some(name),
                selector
                    .labels
                    .iter()
                    .filter(|(label, _)| label == name)
                    .map(|labelled| labelled.1.clone())
                    .collect(),
            ),
            Selection::Values(values) => (None, values.clone()),
        };
        self.fields += selector.labels.len() / 16 + Vec::len(&values);
        Ok(Branch { values, body: self.program(name, &choice.class)? })
    }

    fn role(&self, integer: &Integer) -> Option<Role> {
        if !self.metadata.has_named_roles {
            return integer.role;
        }
        let named = Role::ALL
            .iter()
            .find(|known| known.1 == self.scope && Some(&known.2) == self.path.last());
        named
            .map(|known| known.0)
            .or((self.scope == Scope::EventHeader && integer.clock.is_some()).then_some(Role::Time))
    }

    /// The choices of a variant share the slots of their fields of one name.
    fn slot(&mut self, class: &'a Class, role: Option<Role>) -> Slot {
        let path = self.path.join(".");
        self.fields += path.len() / 64;
        let known = self.known[self.scope as usize].entry(path).or_insert_with(|| {
            self.slots += 1;
            ((self.slots - 1) as Slot, class)
        });
        self.most_slots = self.most_slots.max(self.slots);
        *known = (role.map_or(known.0, |role| role as Slot), class);
        known.0
    }

    fn find(&self, path: &Path) -> Result<(Slot, &'a Integer)> {
        let within = |scope: usize, outer: &[&str]| {
            let names: Vec<_> =
                outer.iter().copied().chain(path.names.iter().map(String::as_str)).collect();
            self.known[scope].get(&names.join("."))
        };
        let found = match path.scope {
            Some(scope) => within(scope as usize, &[]),
            None => {
                let mut around = self.structures.iter().rev().skip(path.outwards);
                let near =
                    around.find_map(|length| within(self.scope as usize, &self.path[..*length]));
                near.or_else(|| (0..self.scope as usize).rev().find_map(|scope| within(scope, &[])))
            }
        };
        match found {
            Some((slot, Class { shape: Shape::Integer(integer), .. })) => Ok((*slot, integer)),
            _ => anyhow::bail!(
                "no integer `{}` comes before the field that uses it as a length or a variant tag",
                path.names.join(".")
            ),
        }
    }
}
