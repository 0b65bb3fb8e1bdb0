//! CSV (RFC 4180, with LF line ends): the timeline, or one table.

use std::borrow::Cow;
use std::io::{self, Write};

use serde_json::Value;

use super::changes;
use super::grid::Grid;
use crate::model::event::Event;
use crate::model::name::Comm;
use crate::output::report::{Document, Shape};

/// Text as a field that a spreadsheet will not run as a formula.
fn field(text: &str) -> Cow<'_, str> {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    let text: Cow<str> = if is_formula { format!("'{text}").into() } else { text.into() };
    // A spreadsheet set to split on `;` would start a new cell there, perhaps with a formula.
    if text.contains([',', '"', ';']) {
        format!("\"{}\"", text.replace('"', "\"\"")).into()
    } else {
        text
    }
}

#[derive(Clone, Copy)]
pub struct Timeline {
    pub wide: bool,
}

impl Timeline {
    /// Writes the line that names the timeline's columns.
    pub fn heading(self, out: &mut dyn Write) -> io::Result<()> {
        let last = if self.wide { ",tid" } else { "" };
        writeln!(out, "wall_nsec,op,nbytes,cpu_nsec,pid,execname{last}")
    }

    /// Writes a line for each event. Only the wide layout names the task of a read or a write.
    /// It runs for every context switch of the target, so it avoids `write!`.
    pub fn rows(self, out: &mut dyn Write, events: &[Event]) -> io::Result<()> {
        let mut rows = Vec::with_capacity(events.len() * 64);
        let mut digits = itoa::Buffer::new();
        let mut number = |rows: &mut Vec<u8>, value: Option<u64>| {
            rows.extend_from_slice(value.map_or("", |value| digits.format(value)).as_bytes());
        };
        let mut last_name = (Comm::default(), String::new());
        for event in events {
            let names_task = self.wide || event.op.bytes().is_none();
            number(&mut rows, Some(event.wall_ns));
            rows.push(b',');
            rows.extend_from_slice(event.op.name().as_bytes());
            for value in
                [event.op.bytes(), event.op.cpu_ns(), names_task.then_some(event.pid.into())]
            {
                rows.push(b',');
                number(&mut rows, value);
            }
            rows.push(b',');
            if names_task {
                if last_name.0 != event.comm {
                    last_name = (event.comm, field(&event.comm.text()).into_owned());
                }
                rows.extend_from_slice(last_name.1.as_bytes());
            }
            if self.wide {
                rows.push(b',');
                number(&mut rows, Some(event.tid.into()));
            }
            rows.push(b'\n');
        }
        out.write_all(&rows)
    }
}

/// Writes the document's first table, or else the rows of another report, or else its changes.
/// The columns of a table are its JSON keys.
pub fn write_table(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    let of_shape = |shape| document.reports().filter(move |(heading, _)| heading.shape == shape);
    let mut reports =
        of_shape(Shape::Table).chain(of_shape(Shape::Requests)).chain(document.reports());
    let grid = reports.find_map(|(_, report)| report.grid()).unwrap_or_else(|| {
        let sections = document.sections.iter();
        changes::grid(sections.filter_map(|section| Some((section.heading.name, section.get()?))))
    });
    write_grid(out, grid)
}

/// Writes a line of the grid's keys, and then its rows. A null becomes an empty field.
pub fn write_grid(out: &mut dyn Write, grid: Grid) -> io::Result<()> {
    writeln!(out, "{}", grid.keys.join(","))?;
    for row in grid.rows {
        let cells = row.iter().map(|cell| match cell {
            Value::Null => "".into(),
            Value::String(text) => field(text),
            other => other.to_string().into(),
        });
        writeln!(out, "{}", cells.collect::<Vec<_>>().join(","))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::event::Op;

    fn render(wide: bool, comm: &[u8], ops: &[Op]) -> String {
        let comm = Comm::new(comm);
        let events: Vec<_> =
            ops.iter().map(|&op| Event { wall_ns: 100, pid: 812, tid: 813, comm, op }).collect();
        let timeline = Timeline { wide };
        let mut out = Vec::new();
        timeline.heading(&mut out).unwrap();
        timeline.rows(&mut out, &events).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn only_the_wide_layout_names_the_task_of_a_transfer() {
        let ops = [Op::Start, Op::Write { bytes: 68 }, Op::Sched { cpu_ns: 400 }];
        assert_eq!(
            render(false, b"ssh", &ops),
            "wall_nsec,op,nbytes,cpu_nsec,pid,execname\n\
             100,START,,,812,ssh\n100,WRITE,68,,,\n100,SCHED,,400,812,ssh\n"
        );
        assert!(render(true, b"ssh", &ops).contains("\n100,WRITE,68,,812,ssh,813\n"));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn any_name_stays_one_inert_field(
            name in prop::collection::vec(prop::sample::select(&b"=+-@ \t\r\n\",;a\x1b\xff\xc3"[..]), 0..16),
        ) {
            let text = render(true, &name, &[Op::Start]);
            let rows: Vec<_> = ::csv::Reader::from_reader(text.as_bytes()).into_records().collect();
            prop_assert_eq!(rows.len(), 1);
            let row = rows[0].as_ref().unwrap();
            prop_assert_eq!(&row[6], "813");
            prop_assert_eq!(row[5].trim_start_matches('\''), Comm::new(&name).to_string());
            prop_assert!(!row[5].trim_start().starts_with(['=', '+', '-', '@']));
            prop_assert!(!row[5].contains(char::is_control));
        }
    }
}
