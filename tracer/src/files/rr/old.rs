//! rr until 2014: `rr dump -r`, and the `trace_0` of a trace's folder. A line is an event on i386.

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use super::Tables;
use crate::files::reading::Reading;
use crate::files::text::{self, Text};
use crate::files::{Contents, Opened};
use crate::model::calls::{Abi, Call, CallTable};

const COLUMNS: usize = 20;
/// An event without registers has only the first four or five.
const REASON: usize = 3;
const IS_EXIT: usize = 4;
const BRANCHES: usize = 7;
const INSTRUCTIONS: usize = 8;
const EBX: usize = 10;
const ECX: usize = 11;

const FLUSH: i64 = -1018;
/// Numbered from -1024.
const PSEUDO_EVENTS: [&str; 9] = [
    "SIG_SEGV_MMAP_READ",
    "SIG_SEGV_MMAP_WRITE",
    "SIG_SEGV_RDTSC",
    "USR_EXIT",
    "USR_SCHED",
    "USR_NEW_RAWDATA_FILE",
    "USR_SYSCALLBUF_FLUSH",
    "USR_SYSCALLBUF_ABORT_COMMIT",
    "USR_SYSCALLBUF_RESET",
];

/// Returns whether a line is the heading of an old rr trace, or one of its events with registers.
pub fn begins_with(line: &[u8]) -> bool {
    let is_row = || {
        text::words(line).count() == COLUMNS
            && text::words(line).take(ECX + 1).all(|word| integer(word).is_some())
    };
    is_heading(line) || is_row()
}

fn is_heading(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"global_time") && line.contains_str("entry/exit")
}

/// Opens the text of an old rr trace, without reading any of it yet.
pub fn open(text: Text) -> Opened {
    let tables = ["syscall", "futex", "fcntl", "socketcall", "flush", "insns/rcb"];
    Opened::new(Contents::new("an old rr trace", &tables, &["events"]), |reading| {
        read(text, reading)
    })
}

fn integer(word: &[u8]) -> Option<i64> {
    let (sign, digits) = word.strip_prefix(b"-").map_or((1, word), |digits| (-1, digits));
    Some(sign * i64::try_from(text::number(digits, 10)?).ok()?)
}

fn name_of(reason: i64) -> String {
    let pseudo = usize::try_from(reason.saturating_add(1024))
        .ok()
        .and_then(|index| PSEUDO_EVENTS.get(index));
    match reason {
        442 => "rrcall_init_buf".into(),
        443 => "rrcall_monkeypatch_vdso".into(),
        _ => pseudo.map_or_else(|| Call::syscall(Abi::I386, reason).name, |name| name.to_string()),
    }
}

fn read(mut text: Text, reading: &mut Reading) -> Result<()> {
    reading.begin("rr", 0);
    let mut tables = Tables::default();
    let mut follows_flush = false;
    let wanted = CallTable::wanted(&reading.query.needs);
    let [wants_events, wants_branches] =
        [CallTable::Events, CallTable::InstructionsPerBranch].map(|table| wanted.contains(&table));
    text.for_each_line(|line| {
        let mut row = [&b""[..]; COLUMNS + 1];
        let mut columns = 0;
        for (place, word) in row.iter_mut().zip(text::words(line)) {
            *place = word;
            columns += 1;
        }
        if text::number(row[0], 10).is_none() && (is_heading(line) || text::is_remark(line)) {
            return Ok(());
        }
        let column = |index: usize| {
            integer(row[index])
                .with_context(|| format!("{} is not an rr event", text::excerpt(line)))
        };
        column(0)?;
        let reason = column(REASON)?;
        ensure!(
            columns == COLUMNS || (reason < 0 && columns <= IS_EXIT + 1),
            "this event has {columns} columns and not {COLUMNS}; the file is cut short or damaged"
        );
        if std::mem::replace(&mut follows_flush, reason == FLUSH) {
            tables.count((CallTable::Flush, reason, None), b"");
        }
        if wants_events {
            tables.count((CallTable::Events, reason, None), b"");
        }
        if columns < COLUMNS {
            return Ok(());
        }
        if column(IS_EXIT)? == 0 {
            tables.count((CallTable::Syscall, reason, Some(Abi::I386)), b"");
            let arguments = [column(EBX)? as i32, column(ECX)? as i32];
            tables.count_operation(Abi::I386, reason, || Some(arguments));
        }
        if wants_branches
            && let (branches @ 1.., instructions @ 1..) = (column(BRANCHES)?, column(INSTRUCTIONS)?)
        {
            tables.count((CallTable::InstructionsPerBranch, instructions / branches, None), b"");
        }
        Ok(())
    })?;
    reading.add_tables(tables.into_tables(name_of))
}
