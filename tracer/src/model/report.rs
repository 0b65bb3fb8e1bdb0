//! The shapes of finished reports, which the outputs render.

use super::calls::{CallStats, CallTable, Returns};
use super::change::Changes;
use super::input::{Input, Start};
use super::profile::Profile;
use super::python::{FunctionStats, GilWait, Rows};
use super::quality::Quality;
use super::summary::Summary;
use super::wakeup::Wakeups;

/// Everything that is known only when a session ends.
pub struct Document {
    pub start: Start,
    pub duration_ns: u64,
    pub quality: Quality,
    pub reports: Vec<Report>,
}

pub struct Report {
    /// The name of its collector.
    pub name: &'static str,
    pub body: Body,
}

pub enum Body {
    /// Its rows went to the outputs as they happened.
    Streamed,
    Table(Table),
    Functions(Rows<FunctionStats>),
    Gil(Rows<GilWait>),
    Profile(Profile),
    Summary(Summary),
    Wakeups(Wakeups),
    Changes(Changes),
}

/// The kind of a [`Body`], which decides the formats that can hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Timeline,
    Flow,
    Table,
    Profile,
    Summary,
    Wakeups,
}

impl Shape {
    /// Gives the shape of the report whose rows an input holds, if they are written as they come.
    pub fn of_streamed(input: &Input) -> Option<Self> {
        match input {
            Input::Events(_) => Some(Self::Timeline),
            Input::Flow(_) => Some(Self::Flow),
            _ => None,
        }
    }
}

pub struct Table {
    pub kind: CallTable,
    /// Largest first, ties by name.
    pub rows: Vec<CallStats>,
    /// Of all rows, including those that `--top` left out.
    pub total: u64,
    /// Of all rows; `None` if calls were not timed.
    pub returns: Option<Returns>,
    pub mixes_abis: bool,
}

/// The percentiles that reports show, with their names.
pub const PERCENTILES: [(&str, u64); 4] = [("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)];
