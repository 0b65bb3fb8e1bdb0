//! Today's `rr dump`: for each event a line that names it, and mostly one of registers, in braces.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::Tables;
use crate::files::reading::Reading;
use crate::files::text::{self, Text};
use crate::files::{Contents, Opened};
use crate::model::calls::{Abi, Call, CallTable};

/// How a line of registers begins; then the register with the call's number, and those with its
/// first two arguments.
const REGISTERS: [(&str, Abi, &str, [&str; 2]); 3] = [
    ("rax:", Abi::X86_64, "orig_rax:0x", [" rdi:0x", " rsi:0x"]),
    ("eax:", Abi::I386, "orig_eax:0x", [" ebx:0x", " ecx:0x"]),
    ("x0:", Abi::Aarch64, "x8:0x", ["x0:0x", " x1:0x"]),
];

/// Returns whether a line names an event as today's `rr dump` does, so that a dump can begin with
/// it.
pub fn begins_with(line: &[u8]) -> bool {
    line.contains_str("global_time:") && line.contains_str("event:`")
}

/// Returns what today's rr trace can give: tables of calls, and of events.
pub fn contents() -> Contents {
    let tables = ["syscall", "futex", "fcntl", "socketcall", "flush"];
    Contents {
        has_times: true,
        ..Contents::new("today's rr trace", &tables, &["buffered", "events"])
    }
}

/// Opens the text of today's `rr dump`, without reading any of it yet.
pub fn open(text: Text) -> Opened {
    Opened::new(contents(), |reading| read(text, reading))
}

#[derive(Default)]
struct Dump {
    tables: Tables,
    window: Range<u64>,
    wants_events: bool,
    /// The times of the first event and of the latest.
    span: Option<Range<u64>>,
    is_open: bool,
    is_in_window: bool,
    follows_flush: bool,
    /// The name of the open record's system call, and the tables that wait for its number.
    call: Vec<u8>,
    waiting: Vec<CallTable>,
    flushes: u64,
    buffered: u64,
}

/// Counts the calls and events of a dump, and adds their tables to `reading`.
pub fn read(mut text: Text, reading: &mut Reading) -> Result<()> {
    let wanted = &CallTable::wanted(&reading.query.needs);
    let mut dump = Dump {
        window: reading.begin("rr", 0),
        wants_events: wanted.contains(&CallTable::Events),
        ..Dump::default()
    };
    text.for_each_line(|line| dump.take(line.trim_ascii_start()))?;
    if dump.is_open {
        return Err(text.cut_short("a record"));
    }
    match (dump.flushes, dump.buffered) {
        (0, _) => {}
        (_, 0) if wanted.contains(&CallTable::Buffered) => {
            bail!("it does not list the calls that rr buffered; use `rr dump -b | tracer report - -c buffered`")
        }
        (_, 0) => reading.quality().note("the tables lack the calls that rr buffered; `rr dump -b` with -c buffered counts those"),
        _ if wanted.contains(&CallTable::Buffered) => {}
        _ => reading.quality().note("the tables lack the calls that rr buffered; -c buffered counts those"),
    }
    reading.end(dump.span.map_or(0, |span| span.end - span.start))?;
    reading.add_tables(dump.tables.into_tables(|_| Call::UNKNOWN.into()))
}

impl Dump {
    fn take(&mut self, line: &[u8]) -> Result<()> {
        if line.starts_with(b"real_time:") || line.starts_with(b"global_time:") {
            ensure!(
                !std::mem::replace(&mut self.is_open, true),
                "the record before this one has no end; give the whole dump"
            );
            return self
                .take_event(line)
                .with_context(|| format!("{} is not an rr event", text::excerpt(line)));
        }
        match line {
            b"{" => {}
            b"}" => {
                ensure!(
                    self.waiting.is_empty(),
                    "this system call has no registers; give the whole dump"
                );
                self.is_open = false;
            }
            _ if !self.is_open => {
                let is_aside =
                    text::is_remark(line) || line.starts_with(b"//") || line.starts_with(b"{ ");
                ensure!(is_aside, "{} is outside of any record", text::excerpt(line));
            }
            _ if !self.waiting.is_empty() => {
                self.take_registers(line).context("these registers are damaged")?
            }
            _ => {
                let call =
                    line.strip_prefix(b"{ syscall:'").and_then(|rest| text::split_once(rest, "'"));
                if let Some((name, _)) = call.filter(|_| self.is_in_window) {
                    self.buffered += 1;
                    self.tables.count((CallTable::Buffered, Call::NO_NUMBER, None), name);
                }
            }
        }
        Ok(())
    }

    fn take_event(&mut self, line: &[u8]) -> Option<()> {
        let time_ns = match line.strip_prefix(b"real_time:") {
            Some(rest) => text::seconds(text::split_once(rest, " ")?.0)?,
            None => 0,
        };
        let span = self.span.get_or_insert(time_ns..time_ns);
        span.end = span.end.max(time_ns);
        self.is_in_window = self.window.contains(&(span.end - span.start));

        let (name, rest) = text::split_once(text::split_once(line, "`")?.1, "'")?;
        let follows_flush = std::mem::replace(&mut self.follows_flush, name == b"SYSCALLBUF_FLUSH");
        if !self.is_in_window {
            return Some(());
        }
        self.flushes += u64::from(self.follows_flush);
        let call = name.strip_prefix(b"SYSCALL: ");
        if self.wants_events {
            self.tables.count(
                (CallTable::Events, Call::NO_NUMBER, None),
                call.map_or(name, |_| b"SYSCALL"),
            );
        }
        if let Some(call) = call {
            self.call.clear();
            self.call.extend(call.iter().filter(|_| !call.starts_with(b"<unknown")));
            self.waiting.extend(
                rest.starts_with(b" (state:ENTERING_SYSCALL)").then_some(CallTable::Syscall),
            );
            self.waiting.extend(follows_flush.then_some(CallTable::Flush));
        } else if follows_flush {
            self.tables.count((CallTable::Flush, Call::NO_NUMBER, None), name);
        }
        Some(())
    }

    fn take_registers(&mut self, line: &[u8]) -> Option<()> {
        let Some(&(_, abi, number, arguments)) =
            REGISTERS.iter().find(|registers| line.starts_with(registers.0.as_bytes()))
        else {
            return Some(());
        };
        let register = |name| {
            Some(text::number(text::words(text::split_once(line, name)?.1).next()?, 16)? as i32)
        };
        let number = register(number)?.into();
        for table in self.waiting.drain(..) {
            self.tables.count(
                (table, number, Some(abi).filter(|_| table == CallTable::Syscall)),
                &self.call,
            );
            if table == CallTable::Syscall {
                self.tables.count_operation(abi, number, || {
                    Some([register(arguments[0])?, register(arguments[1])?])
                })?;
            }
        }
        Some(())
    }
}
