//! The metadata of CTF 2: a sequence of JSON objects.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::class::{
    Choice, Class, Clock, EventClass, Integer, Length, Metadata, Path, Role, Scope, Selection,
    Shape, StreamClass,
};
use crate::model::name::printable;

pub const SEPARATOR: u8 = 0x1e;

#[derive(Default)]
struct Parser {
    metadata: Metadata,
    aliases: HashMap<String, Rc<Class>>,
}

/// Parses the metadata of CTF 2. An error names the byte at which the faulty fragment begins.
pub fn parse(text: &[u8]) -> Result<Metadata> {
    let mut parser = Parser::default();
    let mut offset = 0;
    for fragment in text.split(|byte| *byte == SEPARATOR) {
        if !fragment.trim_ascii().is_empty() {
            let taken = serde_json::from_slice(fragment)
                .map_err(Into::into)
                .and_then(|json| parser.take(&json));
            taken.with_context(|| format!("the fragment at byte {offset}"))?;
        }
        offset += fragment.len() + 1;
    }
    Ok(parser.metadata)
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(|text| printable(text.as_bytes()).into())
}

fn number(object: &Value, key: &str, default: Option<u64>) -> Result<u64> {
    object
        .get(key)
        .map_or(default, Value::as_u64)
        .with_context(|| format!("its `{key}` is missing or no number"))
}

fn list<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    object[key].as_array().into_iter().flatten()
}

fn ranges(object: &Value) -> Result<Vec<RangeInclusive<i128>>> {
    let range =
        |pair: &Value| Some(pair[0].as_number()?.as_i128()?..=pair[1].as_number()?.as_i128()?);
    list(object, "selector-field-ranges")
        .map(range)
        .collect::<Option<_>>()
        .context("a range is not two integers")
}

fn path(location: &Value) -> Result<Path> {
    let scope = Scope::ALL.iter().find(|names| location["origin"] == names.2).map(|names| names.0);
    let mut path = Path { scope, outwards: 0, names: Vec::new() };
    for step in list(location, "path") {
        match text(step) {
            Some(name) => path.names.push(name),
            None => path.outwards += usize::from(path.names.pop().is_none()),
        }
    }
    ensure!(!path.names.is_empty(), "a field's location is missing");
    Ok(path)
}

impl Parser {
    fn take(&mut self, fragment: &Value) -> Result<()> {
        let class = |key| fragment.get(key).map(|field| self.class(field)).transpose();
        match fragment["type"].as_str().unwrap_or_default() {
            "preamble" => {
                ensure!(fragment["version"] == 2, "it is not version 2 of CTF");
                let has_extensions = fragment["extensions"]
                    .as_object()
                    .is_some_and(|extensions| !extensions.is_empty());
                ensure!(
                    !has_extensions,
                    "it needs extensions of CTF 2, which tracer does not have"
                );
                self.metadata.uuid = fragment.get("uuid").map(Value::to_string);
            }
            "field-class-alias" => {
                let alias = text(&fragment["name"])
                    .zip(class("field-class")?)
                    .context("the alias is incomplete")?;
                self.aliases.extend([alias]);
            }
            "trace-class" => {
                self.metadata.packet_header = class("packet-header-field-class")?;
                let entries = fragment["environment"].as_object().into_iter().flatten();
                self.metadata.environment.extend(
                    entries.map(|(key, value)| {
                        (key.clone(), text(value).unwrap_or(value.to_string()))
                    }),
                );
                self.metadata.uuid = self.metadata.uuid.take().or(text(&fragment["uid"]));
            }
            "clock-class" => {
                let [offset_seconds, offset_cycles] = ["seconds", "cycles"]
                    .map(|key| fragment["offset-from-origin"][key].as_i64().unwrap_or(0));
                let clock = Clock {
                    frequency: number(fragment, "frequency", None)?,
                    offset_seconds,
                    offset_cycles,
                };
                self.metadata.clocks.push((text(&fragment["id"]).unwrap_or_default(), clock));
            }
            "data-stream-class" => {
                let stream = StreamClass {
                    id: number(fragment, "id", Some(0))?,
                    clock: text(&fragment["default-clock-class-id"]),
                    packet_context: class("packet-context-field-class")?,
                    event_header: class("event-record-header-field-class")?,
                    event_context: class("event-record-common-context-field-class")?,
                };
                self.metadata.streams.push(stream);
            }
            "event-record-class" => {
                let event = EventClass {
                    stream_id: Some(number(fragment, "data-stream-class-id", Some(0))?),
                    id: number(fragment, "id", Some(0))?,
                    name: text(&fragment["name"]).unwrap_or_default(),
                    context: class("specific-context-field-class")?,
                    payload: class("payload-field-class")?,
                };
                self.metadata.events.push(event);
            }
            other => {
                bail!("its type is `{}`, which CTF 2 does not have", printable(other.as_bytes()))
            }
        }
        Ok(())
    }

    fn class(&self, field: &Value) -> Result<Rc<Class>> {
        if let Some(alias) = text(field) {
            return self
                .aliases
                .get(&alias)
                .cloned()
                .with_context(|| format!("there is no alias `{alias}`"));
        }
        let kind = field["type"].as_str().unwrap_or_default();
        let role = list(field, "roles")
            .find_map(|name| Role::ALL.iter().find(|known| name == known.3))
            .map(|known| known.0);
        let integer = |bits| Integer {
            bits,
            is_signed: kind.ends_with("-signed-integer"),
            is_big_endian: Some(field["byte-order"] == "big-endian"),
            role,
            ..Integer::default()
        };
        let length = || match kind.starts_with("static") {
            true => number(field, "length", None).map(Length::Fixed),
            false => path(&field["length-field-location"]).map(Length::Field),
        };
        let selector = || path(&field["selector-field-location"]).map(Some);
        let least_alignment = number(field, "minimum-alignment", Some(1))?;
        match kind {
            _ if kind.starts_with("fixed-length-") => {
                let bits = number(field, "length", None)?.try_into()?;
                Class::new(
                    Shape::Integer(integer(Some(bits))),
                    number(field, "alignment", Some(1))?,
                )
            }
            _ if kind.starts_with("variable-length-") => {
                Class::new(Shape::Integer(integer(None)), 8)
            }
            "null-terminated-string" => {
                let is = |prefix| {
                    field["encoding"].as_str().is_some_and(|encoding| encoding.starts_with(prefix))
                };
                Class::new(
                    Shape::Text { unit: if is("utf-32") { 4 } else { 1 + u8::from(is("utf-16")) } },
                    8,
                )
            }
            "static-length-string"
            | "dynamic-length-string"
            | "static-length-blob"
            | "dynamic-length-blob" => {
                let element =
                    Class::new(Shape::Integer(Integer { bits: Some(8), ..Integer::default() }), 8)?;
                Class::new(Shape::Array { length: length()?, element }, 8)
            }
            "static-length-array" | "dynamic-length-array" => Class::new(
                Shape::Array {
                    length: length()?,
                    element: self.class(&field["element-field-class"])?,
                },
                least_alignment,
            ),
            "structure" => {
                let member = |member: &Value| {
                    Ok((
                        text(&member["name"]).context("a member has no name")?,
                        self.class(&member["field-class"])?,
                    ))
                };
                Class::new(
                    Shape::Structure(
                        list(field, "member-classes").map(member).collect::<Result<_>>()?,
                    ),
                    least_alignment,
                )
            }
            "optional" => {
                // Without ranges its selector is a boolean.
                let values = Some(ranges(field)?)
                    .filter(|ranges| !ranges.is_empty())
                    .unwrap_or(vec![1..=i128::MAX]);
                let choice = Choice {
                    selected_by: Selection::Values(values),
                    class: self.class(&field["field-class"])?,
                };
                Class::new(
                    Shape::Variant {
                        selector: selector()?,
                        choices: vec![choice],
                        is_optional: true,
                    },
                    1,
                )
            }
            "variant" => {
                let choice = |option: &Value| {
                    Ok(Choice {
                        selected_by: Selection::Values(ranges(option)?),
                        class: self.class(&option["field-class"])?,
                    })
                };
                let choices = list(field, "options").map(choice).collect::<Result<_>>()?;
                Class::new(Shape::Variant { selector: selector()?, choices, is_optional: false }, 1)
            }
            other => bail!(
                "a field's type is `{}`, which CTF 2 does not have",
                printable(other.as_bytes())
            ),
        }
    }
}
