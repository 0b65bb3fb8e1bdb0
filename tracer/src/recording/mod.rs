//! The file format of recordings and incidents, which `docs/recordings.md` describes: lines of JSON
//! in a series of gzip members.
//!
//! Each member has a checksum and whole lines, so a file that was cut short yields all but its
//! last. The types of the model that appear here are part of the format, and so are their names.

mod lines;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use serde::{Deserialize, Serialize};

pub use self::reader::{Piece, Reader, Slices};
pub use self::writer::Writer;
use crate::model::annotation::Annotation;
use crate::model::chronology::Chronology;
use crate::model::function::Function;
use crate::model::incident::Incident;
use crate::model::input::Start;
use crate::model::name::Comm;
use crate::model::options::Options;
use crate::model::profile::{Frame, Stack};
use crate::model::slice::ThreadName;
use crate::model::table::{Column, Table};
use crate::model::weight::Weight;

const VERSION: u32 = 1;
/// Sums of plausible values cannot overflow.
const MAX_VALUE: u64 = 1 << 62;
/// How the first line begins.
pub const SIGNATURE: &[u8] = b"{\"tracer_recording\":";

#[derive(Serialize, Deserialize)]
pub struct Header {
    tracer_recording: u32,
    pub start: Start,
    pub collectors: Vec<String>,
    pub options: Options,
    pub incident: Option<Incident>,
    /// In a file of the history that has been thinned, the length of its slices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinned_to_ns: Option<u64>,
}

/// Frames, stacks, functions and counters are each numbered from 0, in the order of their records.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record<'a> {
    Frame(Frame),
    Stack(Stack),
    Function(Function),
    /// In the history, the group of the counters that follow. Losses have none.
    Group(Option<String>),
    /// A row of a table, as `{"TABLE":KEY}`.
    Counter(serde_json::Value),
    Thread(ThreadName),
    /// The time since the row before, or for the first since the start; pid, tid, name, op, amount.
    #[serde(borrow)]
    Events(Vec<(i64, u32, u32, Comm, &'a str, u64)>),
    Annotations(Vec<Annotation>),
    /// The time as for events; pid, tid, whether it is a call, the function and the line.
    Flow(Vec<(i64, u32, u32, bool, u32, u32)>),
    Slice(Slice),
    End {
        duration_ns: u64,
    },
}

/// What was counted since the slice before.
#[derive(Serialize, Deserialize)]
struct Slice {
    /// Since the start.
    end_ns: u64,
    /// The number of a counter, and then how its values have changed.
    add: Vec<Vec<i64>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    waits: Vec<Chronology>,
    /// The first release wrote this in place of the table `longest_wait`.
    #[serde(default, skip_serializing)]
    longest_wait_ns: Option<u64>,
    /// All of the notes, if they have changed since the slice before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    notes: Option<Vec<String>>,
    /// What the values of the slice's stacks stand for.
    #[serde(default, skip_serializing_if = "Weight::is_plain")]
    weight: Weight,
}

/// Losses are recorded as a table too: events, by reason.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Lost(String);

impl Table for Lost {
    const NAME: &'static str = "lost";
    const COLUMNS: &'static [Column] = &[Column::Sum];
}
