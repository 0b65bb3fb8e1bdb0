//! The first calls and returns of a flow.

use serde_json::{Value, json};

use super::MAX_ROWS;
use crate::model::function::{FlowEvent, Function};
use crate::model::profile::Numbering;

/// A line is this many times smaller than the row of a table.
const LINES_PER_ROW: usize = 12;

#[derive(Default)]
pub struct Flow {
    events: Vec<FlowEvent>,
    count: u64,
}

impl Flow {
    /// Takes the next call or return.
    pub fn add(&mut self, event: &FlowEvent) {
        self.count += 1;
        if self.events.len() < MAX_ROWS * LINES_PER_ROW {
            self.events.push(event.clone());
        }
    }

    /// Returns as many lines as take the room of so many rows.
    pub fn page_data(&self, rows: usize) -> Value {
        let origin_ns = self.events.first().map_or(0, |first| first.wall_ns);
        let mut places = Numbering::<(&Function, u32)>::default();
        let lines = self.events.iter().take(rows * LINES_PER_ROW).map(|event| {
            let place = places.number((&event.function, event.line));
            let time_ns = event.wall_ns.wrapping_sub(origin_ns).cast_signed();
            json!([time_ns, event.tid, u8::from(event.is_call), place])
        });
        let lines = Vec::from_iter(lines);
        let text = |(function, line): (&Function, u32)| {
            format!("{} ({}:{line})", function.full_name(), function.file)
        };
        json!({
            "view": "flow",
            "origin_ns": origin_ns.to_string(),
            "count": self.count,
            "lines": lines,
            "places": Vec::from_iter(places.take_new().into_iter().map(text)),
        })
    }
}
