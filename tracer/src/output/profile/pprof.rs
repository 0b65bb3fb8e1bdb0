//! pprof's gzipped protocol buffer. The messages have only the fields that tracer fills in.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::model::profile::{Frame, Measure, Numbering, Profile as Stacks};
use crate::output::report::Document;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint32, repeated, tag = "13")]
    comment: Vec<u32>,
}

#[derive(Clone, Message)]
struct ValueType {
    #[prost(uint32, tag = "1")]
    kind: u32,
    #[prost(uint32, tag = "2")]
    unit: u32,
}

#[derive(Message)]
struct Sample {
    #[prost(uint32, repeated, tag = "1")]
    location_id: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint32, tag = "1")]
    key: u32,
    #[prost(uint32, tag = "2")]
    text: u32,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "5")]
    filename: u32,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    mapping_id: u32,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint32, tag = "1")]
    function_id: u32,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    name: u32,
    #[prost(uint32, tag = "4")]
    filename: u32,
}

/// Writes a profile for pprof, with the document's losses and notes as its comments.
pub fn write(out: &mut dyn Write, stacks: &Stacks, document: &Document) -> io::Result<()> {
    let mut strings = Numbering::default();
    let mut string = |text: &str| strings.number(text.to_owned());
    string("");
    let mut value_type = |kind, unit| ValueType { kind: string(kind), unit: string(unit) };
    let mut sample_type = vec![match (stacks.kind.measure, stacks.unit()) {
        (Measure::TimeBlocked, time @ ("microseconds" | "nanoseconds")) => {
            value_type("blocked", time)
        }
        (_, "nanoseconds") => value_type("cpu", "nanoseconds"),
        (_, unit) => value_type(unit, "count"),
    }];
    let period = stacks.frequency.map(|frequency| 1_000_000_000 / u64::from(frequency));
    sample_type.extend(period.map(|_| value_type("cpu", "nanoseconds")));

    // Ids begin at 1.
    let mut modules = Numbering::default();
    let mut functions = Numbering::default();
    let location = |(id, frame): (u32, &Frame)| {
        let (file, line) = frame.place().unwrap_or_default();
        let function_id = 1 + functions.number((string(&frame.label()), string(file)));
        Location {
            id,
            mapping_id: 1 + modules.number(string(&frame.module)),
            line: vec![Line { function_id, line }],
        }
    };
    let location = (1..).zip(&stacks.frames).map(location).collect();
    let sample = stacks.stacks.iter().enumerate().map(|(index, (stack, value))| Sample {
        location_id: stack.frames.iter().rev().map(|frame| frame + 1).collect(),
        value: [*value]
            .into_iter()
            .chain(period.map(|period| value.saturating_mul(period)))
            .collect(),
        label: [
            ("process", stack.process.map(|name| name.to_string())),
            ("thread", stack.thread.as_ref().map(|name| name.to_string())),
            ("activity", stacks.activity(index).map(|activity| activity.name().into())),
        ]
        .into_iter()
        .filter_map(|(key, text)| Some(Label { key: string(key), text: string(&text?) }))
        .collect(),
    });
    let sample = sample.collect();
    let comments = document.losses.iter().chain(&document.quality.notes);
    let profile = Profile {
        period_type: sample_type.last().cloned(),
        period: period.unwrap_or(1),
        sample_type,
        sample,
        location,
        mapping: (1..)
            .zip(modules.take_new())
            .map(|(id, filename)| Mapping { id, filename, has_functions: true })
            .collect(),
        function: (1..)
            .zip(functions.take_new())
            .map(|(id, (name, filename))| Function { id, name, filename })
            .collect(),
        comment: comments.map(|comment| string(comment)).collect(),
        string_table: strings.take_new(),
        time_nanos: document.start.started_ns,
        duration_nanos: document.duration_ns,
    };
    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&profile.encode_to_vec())?;
    gzip.finish().map(drop)
}
