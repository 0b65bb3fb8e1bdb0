//! JSON: one document, of which the timeline's part is written as it happens.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::Renderer;
use crate::model::calls::{CallTable, Returns};
use crate::model::event::Event;
use crate::model::profile::Profile;
use crate::model::report::{Body, Document, PERCENTILES, Table};

const SCHEMA: u32 = 1;

pub struct Json {
    timeline: bool,
    wrote_event: bool,
}

impl Json {
    pub fn new(timeline: bool) -> Self {
        Self { timeline, wrote_event: false }
    }

    fn open(out: &mut dyn Write) -> io::Result<()> {
        write!(out, "{{\"schema\":{SCHEMA},\n\"reports\":{{")
    }
}

impl Renderer for Json {
    fn begin(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.timeline {
            Self::open(out)?;
            write!(out, "\n\"timeline\":{{\"events\":[")?;
        }
        Ok(())
    }

    fn events(&mut self, out: &mut dyn Write, events: &[Event]) -> io::Result<()> {
        if !self.timeline {
            return Ok(());
        }
        let mut text = Vec::with_capacity(events.len() * 128);
        for Event { wall_ns, pid, tid, comm, op } in events {
            let comma = if std::mem::replace(&mut self.wrote_event, true) { "," } else { "" };
            write!(text, "{comma}\n{{\"wall_ns\":\"{wall_ns}\",\"op\":\"{}\",", op.name())?;
            if let Some(bytes) = op.bytes() {
                write!(text, "\"bytes\":{bytes},")?;
            }
            if let Some(cpu_ns) = op.cpu_ns() {
                write!(text, "\"cpu_ns\":{cpu_ns},")?;
            }
            write!(text, "\"pid\":{pid},\"tid\":{tid},\"comm\":")?;
            serde_json::to_writer(&mut text, &comm.text())?;
            text.push(b'}');
        }
        out.write_all(&text)
    }

    fn end(&mut self, out: &mut dyn Write, document: &Document) -> io::Result<()> {
        let mut comma = "";
        if self.timeline {
            write!(out, "\n]}}")?;
            comma = ",";
        } else {
            Self::open(out)?;
        }
        for report in &document.reports {
            let mut key = |out: &mut dyn Write| {
                write!(out, "{}\n\"{}\":", std::mem::replace(&mut comma, ","), report.name)
            };
            match &report.body {
                Body::Timeline => {}
                Body::Table(table) => {
                    key(out)?;
                    write!(
                        out,
                        "{}",
                        json!({"rows": call_grid(table).objects(), "total": table.total})
                    )?;
                }
                Body::Profile(profile) => {
                    key(out)?;
                    write_profile(out, profile)?;
                }
            }
        }
        let Document { start, duration_ns, quality, .. } = document;
        let session = json!({
            "backend": start.backend,
            "started_ns": start.started_ns.to_string(),
            "duration_ns": duration_ns,
        });
        let quality = json!({"complete": quality.is_complete(), "lost": quality.lost, "notes": quality.notes});
        writeln!(out, "\n}},\n\"session\":{session},\n\"quality\":{quality}}}")
    }
}

/// Row by row: as one value, a large profile would take several times the memory.
fn write_profile(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    write!(
        out,
        "{{\"unit\":\"{}\",\"total\":{},\"stacks\":[",
        profile.kind.unit(),
        profile.total()
    )?;
    let folded = profile.folded();
    for (index, (row, value)) in
        folded.rows.iter().take(profile.top.unwrap_or(usize::MAX)).enumerate()
    {
        write!(out, "{}\n{{\"frames\":", if index > 0 { "," } else { "" })?;
        serde_json::to_writer(&mut *out, &folded.texts(row).collect::<Vec<_>>())?;
        write!(out, ",\"value\":{value}}}")?;
    }
    write!(out, "]}}")
}

/// Rows that all have the same keys.
pub struct Grid {
    pub keys: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

impl Grid {
    fn objects(self) -> Vec<Value> {
        self.rows.into_iter().map(|row| self.keys.iter().cloned().zip(row).collect()).collect()
    }
}

pub fn call_grid(table: &Table) -> Grid {
    let has_abi = table.kind == CallTable::Syscall;
    let timed = table.returns.is_some();
    let mut keys = vec!["name", "number"];
    keys.extend(has_abi.then_some("abi"));
    keys.push("count");
    let mut keys: Vec<String> = keys.into_iter().map(String::from).collect();
    if timed {
        keys.extend(["returned", "errors", "total_ns"].map(String::from));
        keys.extend(PERCENTILES.map(|(name, _)| format!("{name}_ns")));
    }
    let rows = table.rows.iter().map(|row| {
        let mut cells = vec![json!(row.call.name), json!(row.call.number)];
        cells.extend(has_abi.then(|| json!(row.call.abi.map(|abi| abi.name()))));
        cells.push(json!(row.entered));
        if timed {
            let Returns { errors, durations } = &row.returns;
            cells.extend([durations.count(), *errors, durations.total_ns()].map(Value::from));
            cells.extend(PERCENTILES.map(|(_, percent)| json!(durations.percentile(percent))));
        }
        cells
    });
    Grid { keys, rows: rows.collect() }
}
