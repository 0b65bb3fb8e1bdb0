//! Carrying out the actions of each record, and printing as dtrace does.

use super::cells::{Cell, Names, number};
use super::records::{Held, Record, Speculations};
use super::tables::{Table, Totals, sorted_keys};
use super::{complain, display, print, printf, rows};
use crate::d::Options;
use crate::d::emit::layout::{self, header};
use crate::d::format::Piece;
use crate::d::ir::{Action, Enabling, Field, Program, fault};
use crate::d::options::{BufferPolicy, Dialect};
use crate::d::providers::{Hook, Probe, Site};
use crate::model::name::printable;

pub struct Consumer<'a> {
    program: &'a Program,
    enabling_ids: Vec<u32>,
    options: Options,
    pub names: Names,
    pub tables: Vec<Table<'a>>,
    /// What is yet to be written.
    pub out: Vec<u8>,
    is_for_terminal: bool,
    speculations: Speculations,
    /// Unless the buffer policy is `switch`, all that will be printed.
    kept: Held,
    /// With `bufpolicy=fill`, a record has found no room, and tracing is to end.
    pub is_full: bool,
    has_heading: bool,
    flow_depth: usize,
}

impl<'a> Consumer<'a> {
    /// Creates a consumer with empty aggregations. With `is_for_terminal`, it makes the target's
    /// strings printable, so that they cannot control the terminal.
    pub fn new(program: &'a Program, names: Names, is_for_terminal: bool) -> Self {
        let table = |aggregation| Table::new(program, aggregation);
        Self {
            program,
            enabling_ids: program.enabling_ids(),
            options: program.options.clone(),
            names,
            tables: program.aggregations.iter().map(table).collect(),
            out: Vec::new(),
            is_for_terminal,
            speculations: Speculations::default(),
            kept: Held::default(),
            is_full: false,
            has_heading: false,
            flow_depth: 0,
        }
    }

    fn enabling(&self, record: &Record) -> &'a Enabling {
        &self.program.enablings[record.half_word(header::ENABLING) as usize]
    }

    /// Tells whether the record's clause prints, clears or truncates an aggregation, so that the
    /// kernel's counts must be read first.
    pub fn needs_aggregations(&self, record: &Record) -> bool {
        self.enabling(record).actions.iter().any(|(action, _)| {
            matches!(action, Action::Printa(..) | Action::Clear(_) | Action::Truncate(_))
        })
    }

    fn probe(&self, record: &Record) -> (&'a Site, &'a Probe, u32) {
        let site = &self.program.sites[self.enabling(record).site].site;
        let number = record.half_word(header::PROBE);
        (site, &site.probes[number as usize], site.first_id + number)
    }

    /// Returns the record's actions that have run, each with its fields and their values.
    fn actions(&mut self, record: &Record) -> Vec<(&'a Action, &'a [Field], Vec<Cell>)> {
        let enabling = self.enabling(record);
        let placed = enabling.actions.iter().zip(layout::record(enabling).0);
        let all = placed.zip(&record.0[header::BYTES as usize..]);
        let done = all.filter(|(_, has_run)| **has_run != 0).map(|(((action, fields), at), _)| {
            (action, &fields[..], self.names.cells(fields, &record.0[at as usize..]))
        });
        done.collect()
    }

    /// Handles one record: reports its fault, holds it back for a speculation or for
    /// the buffer policy, or else carries out its actions.
    pub fn take(&mut self, record: Record) {
        if record.half_word(header::FAULT) != 0 {
            return self.report(&record, &self.describe_fault(&record));
        }
        let actions = self.actions(&record);
        match actions.first() {
            Some((Action::Speculate, _, id)) => self.speculations.add(number(id.first()), record),
            _ if self.options.buffer_policy != BufferPolicy::Switch => {
                // The kernel uses a speculation's id again, so the speculation ends now.
                for (action, _, cells) in &actions {
                    self.end_speculation(action, cells)
                        .into_iter()
                        .for_each(|committed| self.keep(committed));
                }
                self.keep(record)
            }
            _ => self.carry_out(&record, actions),
        }
    }

    fn report(&self, record: &Record, error: &str) {
        let (Site { provider, name, .. }, Probe { module, function, .. }, id) = self.probe(record);
        let enabling = self.enabling_ids[record.half_word(header::ENABLING) as usize];
        complain(format_args!(
            "error on enabled probe ID {enabling} (ID {id}: {provider}:{module}:{function}:{name}): {error}"
        ));
    }

    fn describe_fault(&self, record: &Record) -> String {
        let value = record.word(header::VALUE);
        let what = match record.half_word(header::FAULT).cast_signed() {
            fault::DIVISION => "divide-by-zero".into(),
            fault::OPERATION => "illegal operation".into(),
            fault::SCRATCH => "out of scratch space".into(),
            fault::INDEX => format!("index out of bounds ({})", value.cast_signed()),
            _ => format!("invalid address ({value:#x})"),
        };
        let place = record.word(header::PLACE);
        let action = record.half_word(header::CLAUSE);
        match self.enabling(record).source.map(|index| &self.program.sources[index]) {
            _ if place == 0 => format!("{what} in predicate"),
            Some(source) => {
                format!("{what} in action #{action} at line {}", source.line_at(place as usize))
            }
            None => format!("{what} in action #{action}"),
        }
    }

    fn keep(&mut self, record: Record) {
        let limit = self.options.buffer_bytes as usize;
        if self.options.buffer_policy == BufferPolicy::Ring {
            return self.kept.push(record, limit);
        }
        // END always has room.
        let is_end = self.probe(&record).0.hook == Hook::End;
        self.is_full |= self.kept.bytes + record.0.len() > limit;
        if is_end || !self.is_full {
            self.kept.push(record, usize::MAX);
        }
    }

    /// Ends a speculation if the action is `commit` or `discard`. Returns the committed records.
    fn end_speculation(&mut self, action: &Action, cells: &[Cell]) -> Vec<Record> {
        let ends = matches!(action, Action::Commit | Action::Discard);
        let held = ends.then(|| self.speculations.take(number(cells.first())));
        held.filter(|_| matches!(action, Action::Commit)).unwrap_or_default()
    }

    fn release(&mut self, held: impl IntoIterator<Item = Record>) {
        for record in held {
            let actions = self.actions(&record);
            self.carry_out(&record, actions);
        }
    }

    fn carry_out(&mut self, record: &Record, actions: Vec<(&Action, &[Field], Vec<Cell>)>) {
        let is_silent = |action: &Action| matches!(action, Action::Commit | Action::Discard);
        let is_shown = actions.is_empty() || actions.iter().any(|(action, ..)| !is_silent(action));
        let ends_line = is_shown && !self.options.quiet;
        if is_shown {
            self.introduce(record);
        }
        for (action, fields, mut cells) in actions {
            self.make_harmless(&mut cells);
            self.act(action, fields, &cells).unwrap_or_else(|error| self.report(record, &error));
        }
        self.out.extend(ends_line.then_some(b'\n'));
    }

    /// A target's names must not steer a terminal. The script's own strings may: it has colours.
    fn make_harmless(&self, cells: &mut [Cell]) {
        for cell in cells.iter_mut().filter(|_| self.is_for_terminal) {
            if let Cell::Text(text) = cell
                && !self.program.literals.contains(text)
            {
                let is_layout = |byte: &u8| b"\n\t".contains(byte);
                let piece = |chunk: &[u8]| match is_layout(&chunk[0]) {
                    true => chunk.to_vec(),
                    false => printable(chunk).as_bytes().into(),
                };
                *text =
                    text.chunk_by(|a, b| is_layout(a) == is_layout(b)).flat_map(piece).collect();
            }
        }
    }

    fn introduce(&mut self, record: &Record) {
        let Options { quiet, flow_indent, .. } = self.options;
        let (Site { name, hook, .. }, Probe { function, .. }, id) = self.probe(record);
        let cpu = record.half_word(header::CPU);
        if !quiet && !std::mem::replace(&mut self.has_heading, true) {
            let heading = if flow_indent {
                format!("CPU {:<41}", "FUNCTION")
            } else {
                format!("CPU {:>6} {:>32}", "ID", "FUNCTION:NAME")
            };
            self.out.extend(heading.bytes().chain([b'\n']));
        }
        let start = match &**name {
            _ if quiet && !flow_indent => return,
            _ if !flow_indent => format!("{cpu:3} {id:6} {:>32} ", format!("{function}:{name}")),
            name => {
                let shaft = if matches!(hook, Hook::Tracepoint(_)) { '=' } else { '-' };
                self.flow_depth -= if name == "return" { self.flow_depth.min(2) } else { 0 };
                let step = match name {
                    "entry" => format!(" {shaft}> {function}"),
                    "return" => format!(" <{shaft} {function}"),
                    _ => format!(" | {function}:{name}"),
                };
                let line = " ".repeat(self.flow_depth) + &step;
                self.flow_depth += if name == "entry" { 2 } else { 0 };
                format!("{cpu:3} {line:<41} ")
            }
        };
        self.out.extend(start.bytes());
    }

    fn act(&mut self, action: &Action, fields: &[Field], cells: &[Cell]) -> Result<(), String> {
        match action {
            Action::Trace => {
                display::traced(&mut self.out, &cells[0], fields[0].look, &self.options)
            }
            Action::TraceMemory => {
                let length = number(cells.get(1));
                let (Cell::Bytes(bytes), false) = (&cells[0], length == 0) else { return Ok(()) };
                let shown = Cell::Bytes(bytes.iter().copied().take(length as usize).collect());
                display::key(&mut self.out, &shown, &self.options)
            }
            Action::Commit | Action::Discard => {
                let held = self.end_speculation(action, cells);
                self.release(held)
            }
            Action::Print(outline) => match self.options.dialect {
                Dialect::Oracle => {
                    print::oracle::print(&mut self.out, outline, cells, self.options.printed_bytes)
                }
                Dialect::Illumos => print::illumos::print(&mut self.out, outline, cells),
            },
            Action::Printf(pieces) => printf::format(
                &mut self.out,
                pieces,
                cells,
                (&[], &[]),
                &mut self.names,
                &self.options,
            ),
            Action::Printa(pieces, aggregations) => self.print(pieces.as_deref(), aggregations),
            Action::Normalize(_) if number(cells.first()) == 0 => {
                return Err("an aggregation cannot be normalized by 0".into());
            }
            Action::Normalize(index) => self.tables[*index].normal = number(cells.first()),
            Action::Clear(index) => {
                self.tables[*index].rows.values_mut().for_each(|totals| *totals = Totals::default())
            }
            Action::Truncate(index) => self.tables[*index].truncate(number(cells.first())),
            Action::Exit | Action::Speculate => {}
            Action::SetOption => {
                let texts = cells.iter().filter_map(|cell| match cell {
                    Cell::Text(text) => Some(String::from_utf8_lossy(text)),
                    _ => None,
                });
                let texts: Vec<_> = texts.collect();
                let value = texts.get(1).map_or("1", |text| text);
                let refusal =
                    |why| format!("couldn't set option {:?} to {value:?}: {why}\n", texts[0]);
                self.options.change(&texts.join("=")).map_err(refusal)?;
            }
        }
        Ok(())
    }

    fn print(&mut self, pieces: Option<&[Piece]>, aggregations: &[usize]) {
        aggregations.iter().for_each(|index| self.tables[*index].was_printed = true);
        self.out.extend(pieces.is_none().then_some(b'\n'));
        self.print_rows(pieces, aggregations);
    }

    fn print_rows(&mut self, pieces: Option<&[Piece]>, aggregations: &[usize]) {
        let tables: Vec<_> = aggregations.iter().map(|index| &self.tables[*index]).collect();
        let chart = rows::Chart::of(&tables, &self.options).filter(|_| pieces.is_none());
        chart.iter().for_each(|chart| chart.heading(&mut self.out));
        for key in sorted_keys(&tables, &self.options) {
            let mut shown = key.clone();
            self.make_harmless(&mut shown);
            match pieces {
                Some(pieces) => printf::format(
                    &mut self.out,
                    pieces,
                    &shown,
                    (&tables, &key),
                    &mut self.names,
                    &self.options,
                ),
                None if let Some(chart) = &chart => chart.row(&mut self.out, &shown, &key),
                None => rows::row(&mut self.out, &shown, (&tables, &key), &self.options),
            }
        }
    }

    /// Prints the records that were held to the end, and the aggregations that the script has not
    /// printed itself.
    pub fn finish(&mut self) {
        self.speculations = Speculations::default();
        let kept = std::mem::take(&mut self.kept);
        self.release(kept.records);
        self.out.push(b'\n');
        let mut left: Vec<_> =
            (0..self.tables.len()).filter(|index| !self.tables[*index].was_printed).collect();
        if self.options.sorts_in_reverse {
            left.reverse();
        }
        left.into_iter().for_each(|index| self.print_rows(None, &[index]));
    }
}
