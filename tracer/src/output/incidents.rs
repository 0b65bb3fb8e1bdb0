//! The list of incidents.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::grid::Grid;
use super::{Format, csv};
use crate::model::incident::Incident;

pub const FORMATS: [Format; 3] = [Format::Text, Format::Json, Format::Csv];

fn local_time(time_ns: u64) -> String {
    let time = Timestamp::from_nanosecond(time_ns.into()).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// Writes a list of incidents, each with its id, as JSON or CSV, or else as text.
pub fn write(out: &mut dyn Write, format: Format, all: &[(String, Incident)]) -> io::Result<()> {
    let keys = [
        "id",
        "time_ns",
        "group",
        "trigger",
        "cause",
        "delay_ns",
        "tid",
        "comm",
        "culprit_tid",
        "culprit_comm",
        "culprit_pid",
        "culprit_group",
        "summary",
    ];
    let rows = all.iter().map(|(id, incident)| {
        let (process, group) = incident.culprit_process();
        [
            json!(id),
            json!(incident.time_ns.to_string()),
            json!(incident.group),
            json!(incident.trigger),
            json!(incident.cause_name()),
            json!(incident.delay_ns),
            json!(incident.task.id),
            json!(incident.task.comm.text()),
            json!(incident.culprit.and_then(|task| task.id)),
            json!(incident.culprit.or(process).map(|task| task.comm.to_string())),
            json!(process.and_then(|process| process.id)),
            json!(group),
            json!(incident.sentence()),
        ]
    });
    match format {
        Format::Json => writeln!(out, "{}", Grid::new(keys, rows, 0).into_json()["rows"]),
        Format::Csv => csv::write_grid(out, Grid::new(keys, rows, 0)),
        _ => write_text(out, all),
    }
}

fn write_text(out: &mut dyn Write, all: &[(String, Incident)]) -> io::Result<()> {
    let width = all.iter().map(|(_, incident)| incident.group.chars().count()).fold(5, usize::max);
    writeln!(out, "{:22}  {:19}  {:width$}  WHAT", "ID", "TIME", "GROUP")?;
    all.iter().try_for_each(|(id, incident)| {
        writeln!(
            out,
            "{id:22}  {}  {:width$}  {}",
            local_time(incident.time_ns),
            incident.group,
            incident.sentence()
        )
    })
}
