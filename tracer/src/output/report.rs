//! Finished reports, and what each format asks of one.

use std::any::Any;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::grid::Grid;
use crate::model::function::Function;
use crate::model::input::{Input, Start};
use crate::model::profile::Profile;
use crate::model::quality::Quality;
use crate::model::task::Task;

/// Everything that is known only when a session ends.
pub struct Document {
    pub start: Start,
    pub duration_ns: u64,
    pub quality: Quality,
    /// A sentence for each kind of loss in `quality`.
    pub losses: Vec<String>,
    pub sections: Vec<Section>,
}

pub struct Section {
    pub heading: Heading,
    /// `None` if its rows went to the outputs as they happened.
    pub report: Option<Box<dyn Report>>,
    /// Nobody has asked for it and it has found nothing, so text and the page leave it out.
    pub is_hidden: bool,
}

/// What outputs know of a collector.
#[derive(Clone, Copy, Debug)]
pub struct Heading {
    pub name: &'static str,
    /// Of its part of the page.
    pub title: &'static str,
    pub shape: Shape,
}

/// Decides the formats that can hold a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Timeline,
    /// The calls and returns in this language.
    Flow(&'static str),
    Table,
    Profile,
    Summary,
    Wakeups,
    Requests,
}

impl Shape {
    /// Returns whether its rows are written as they come.
    pub fn is_streamed(self) -> bool {
        matches!(self, Self::Timeline | Self::Flow(_))
    }

    /// Returns whether `input` has such rows.
    pub fn streams(self, input: &Input) -> bool {
        matches!(
            (self, input),
            (Self::Timeline, Input::Events(_) | Input::Annotations(_))
                | (Self::Flow(_), Input::Flow(_))
        )
    }
}

/// A report lays out its own text. For the other formats it gives rows, stacks or spans.
pub trait Report: Any {
    /// `name` is that of its collector, and `duration_ns` that of the session.
    fn write_text(&self, out: &mut dyn Write, name: &str, duration_ns: u64) -> io::Result<()>;

    /// Returns whether its text begins with the empty line that parts two reports.
    fn begins_with_gap(&self) -> bool {
        false
    }

    /// Returns whether it has found nothing. Only that of an optional collector need say so.
    fn is_empty(&self) -> bool {
        false
    }

    /// Returns its rows, for CSV and JSON.
    fn grid(&self) -> Option<Grid> {
        None
    }

    fn write_json(&self, out: &mut dyn Write, _name: &str) -> io::Result<()> {
        write!(out, "{}", json!(self.grid().map(Grid::into_json)))
    }

    /// Returns what the page's script draws, with at most so many rows in each table. Its `view` says
    /// which part of the script does that.
    fn page_data(&self, rows: usize) -> Value {
        json!({"view": "table", "table": self.grid().map(|grid| grid.into_page_rows(rows))})
    }

    /// Returns stacks that can stand for it, for a report that is no [`Profile`] itself.
    fn as_profile(&self) -> Option<Profile> {
        None
    }

    /// Returns what it has to show beside a timeline.
    fn spans(&self) -> Vec<Span> {
        Vec::new()
    }

    /// Returns what it has to show there that is no one thread's.
    fn span_trees(&self) -> Vec<SpanTree> {
        Vec::new()
    }

    /// Returns the functions that its rows are named after, which `--diff` pairs up.
    fn functions(&self) -> Vec<Function> {
        Vec::new()
    }

    /// Returns what `--diff` compares. `label_of` names each of its functions.
    fn columns(&self, _label_of: &dyn Fn(&Function) -> String) -> Vec<Column> {
        Vec::new()
    }
}

/// A part of one thread's time.
pub struct Span {
    /// Spans on one track must nest.
    pub track: &'static str,
    pub pid: u32,
    pub tid: u32,
    /// In Unix time.
    pub times: std::ops::Range<u64>,
    pub name: &'static str,
    /// The name and the text of its annotation.
    pub story: (&'static str, String),
}

/// Spans within spans, on a track of their own under a process.
pub struct SpanTree {
    pub track: &'static str,
    pub process: Task,
    pub root: NestedSpan,
}

pub struct NestedSpan {
    pub name: String,
    /// In Unix time.
    pub times: std::ops::Range<u64>,
    /// Names and texts.
    pub annotations: Vec<(&'static str, String)>,
    /// In the order of time.
    pub inner: Vec<NestedSpan>,
}

/// Rows are named by what stays the same from one run to the next, and so by no pid.
pub struct Column {
    /// It ends in `_ns` if it is a time.
    pub name: &'static str,
    pub rows: Vec<(String, u64)>,
    pub adds_up: bool,
}

impl Column {
    /// Makes a column whose rows add up. Several can have one name.
    pub fn new(name: &'static str, rows: impl Iterator<Item = (String, u64)>) -> Self {
        Self { name, rows: rows.collect(), adds_up: true }
    }
}

impl Section {
    /// Returns its report, if that is a `T`.
    pub fn get<T: Report>(&self) -> Option<&T> {
        (self.report.as_deref()? as &dyn Any).downcast_ref()
    }

    /// Does as [`Self::get`], for a change.
    pub fn get_mut<T: Report>(&mut self) -> Option<&mut T> {
        (self.report.as_deref_mut()? as &mut dyn Any).downcast_mut()
    }
}

impl Document {
    /// Returns the reports that did not stream, each with its heading.
    pub fn reports(&self) -> impl Iterator<Item = (&Heading, &dyn Report)> {
        self.sections.iter().filter_map(|part| Some((&part.heading, part.report.as_deref()?)))
    }
}
