//! The line with which `perf script` begins a sample:
//! `COMM PID/TID [CPU] MISC DATE TIME: PERIOD EVENT: TRACE FRAME`.
//!
//! `-F` can leave out any field, and a comm can look like any of them. The time is the landmark if
//! it is there. Without it, a number is told by the width to which perf pads it.

use super::frame::FrameText;
use crate::files::text;

/// These widths do not count the space between two fields. An id's is 7 in later versions of perf.
const ID_WIDTH: usize = 5;
const PERIOD_WIDTH: usize = 10;
const TIME_WIDTH: usize = 12;
pub const ADDRESS_WIDTH: usize = 16;
pub const COMM_WIDTH: usize = 16;

/// What follows a sample's frame with `-F +insn`, `+insnlen`, `+iregs` or `+ipc`.
const AFTER_FRAME: [&str; 4] = [" ilen: ", " insn: ", " ABI:", "\t IPC: "];

/// A word, and how much room it takes with the spaces before it.
#[derive(Clone, Copy)]
struct Field<'a> {
    word: &'a [u8],
    /// Offsets in the text: of the first of those spaces, and just after the word.
    start: usize,
    end: usize,
}

impl Field<'_> {
    fn width(&self) -> usize {
        self.end - self.start - usize::from(self.start > 0)
    }

    fn decimal(&self) -> Option<u64> {
        text::number(self.word, 10)
    }

    fn is_address(&self, least_width: usize) -> bool {
        self.end - self.start > least_width && text::number(self.word, 16).is_some()
    }

    fn is_event(&self) -> bool {
        self.word.len() > 1 && self.word.ends_with(b":")
    }

    fn is_cpu(&self) -> bool {
        matches!(self.word, [b'[', digits @ .., b']'] if digits.len() >= 3
            && (text::number(digits, 10).is_some() || digits == b"-01"))
    }

    fn is_misc(&self) -> bool {
        self.word.iter().all(|letter| b"KUHGgMESp".contains(letter))
    }

    fn is_page_size(&self) -> bool {
        let is_size = matches!(self.word, [digits @ .., b'B' | b'K' | b'M' | b'G' | b'T']
            if text::number(digits, 10).is_some());
        (is_size || self.word == b"N/A") && self.end - self.start == self.word.len() + 1
    }

    /// Whether it is a number that is as wide as an address, but has no space before its padding.
    fn fills_address_width(&self) -> bool {
        self.end - self.start == ADDRESS_WIDTH && text::number(self.word, 16).is_some()
    }

    /// Reads `TID` or `PID/TID`. The inner `None` is perf's -1.
    fn tid(&self) -> Option<Option<u64>> {
        let id = |word| if word == b"-1" { Some(None) } else { text::number(word, 10).map(Some) };
        match text::split_once(self.word, "/") {
            Some((pid, tid)) => id(pid).and(id(tid)),
            None => id(self.word),
        }
    }
}

fn fields(text: &[u8]) -> impl Iterator<Item = Field<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = text[start..].trim_ascii_start();
        let word = &rest[..rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len())];
        let field = Field { word, start, end: text.len() - rest.len() + word.len() };
        start = field.end;
        Some(field).filter(|_| !word.is_empty())
    })
}

fn last_field(text: &[u8]) -> Option<Field<'_>> {
    let text = text.trim_ascii_end();
    let word = text.rsplit(u8::is_ascii_whitespace).next().filter(|word| !word.is_empty())?;
    let start = text[..text.len() - word.len()].trim_ascii_end().len();
    Some(Field { word, start, end: text.len() })
}

#[derive(Default)]
pub struct Heading<'a> {
    /// Empty if it was left out.
    pub comm: &'a [u8],
    /// The comm with what was taken for the tid, for a file that turns out to have no tids.
    pub comm_if_no_tid: &'a [u8],
    pub has_tid: bool,
    pub tid: Option<u64>,
    pub time_ns: Option<u64>,
    /// Whether the time has all the digits that perf gives it.
    pub has_exact_time: bool,
    pub period: Option<u64>,
    pub event: &'a [u8],
    /// Without call graphs, the only frame is on this line.
    pub frame: Option<FrameText<'a>>,
}

impl<'a> Heading<'a> {
    /// Reads a line that has a time.
    pub fn with_time(line: &'a [u8]) -> Option<Self> {
        let times = || {
            fields(line).filter_map(|field| {
                let time = field.word.strip_suffix(b":")?;
                let is_exact = text::split_once(time, ".")?.1.len() >= 6;
                Some((field, text::seconds(time)?, is_exact))
            })
        };
        let (time, time_ns, has_exact_time) =
            times().find(|(.., is_exact)| *is_exact).or_else(|| times().next())?;
        let mut heading = Self { time_ns: Some(time_ns), has_exact_time, ..Self::default() };
        // Text that has lost perf's padding can have an id of any width.
        heading.read_task(&line[..time.start], if time.width() > TIME_WIDTH { 3 } else { 0 });

        let mut rest = &line[time.end..];
        if let Some(first) = fields(rest).next().filter(|field| !field.is_address(ADDRESS_WIDTH)) {
            let after = &rest[first.end..];
            let is_period = fields(after).next().is_none_or(|next| {
                next.is_event() || first.width() == PERIOD_WIDTH || loose_frame(after).is_some()
            });
            heading.period = first.decimal().filter(|_| is_period);
            rest = if heading.period.is_some() { after } else { rest };
        }
        if let Some(event) = fields(rest).next().filter(Field::is_event) {
            heading.event = &event.word[..event.word.len() - 1];
            rest = &rest[event.end..];
        }
        heading.frame = padded_frame(rest).or_else(|| loose_frame(rest));
        Some(heading)
    }

    /// Reads a line of a file that has no times.
    pub fn without_time(line: &'a [u8]) -> Option<Self> {
        if begins_with_memory_field(line) {
            return Some(Self { frame: padded_frame(line), ..Self::default() });
        }
        // After the padding that follows `PID/TID`, a period can seem as wide as an address.
        let address = fields(line).find(|field| {
            let could_be_period = field.decimal().is_some()
                && last_field(&line[..field.start]).is_some_and(|id| id.word.contains(&b'/'));
            field.is_address(ADDRESS_WIDTH + usize::from(could_be_period))
        });
        let mut end = address.map_or(line.len(), |address| address.start);
        let mut heading = Self { frame: padded_frame(&line[end..]), ..Self::default() };

        // A comm such as `tmux: server` is followed by more of itself, and not preceded by a
        // number.
        let is_event = |field: &Field| {
            let follows_number = last_field(&line[..field.start])
                .is_some_and(|before| before.tid().is_some() || before.is_cpu());
            field.is_event()
                && field.word[0].is_ascii_alphabetic()
                && (follows_number
                    || field.end == end
                    || field.word.iter().filter(|byte| **byte == b':').count() > 1)
        };
        if let Some(event) = fields(&line[..end]).find(is_event) {
            heading.event = &event.word[..event.word.len() - 1];
            heading.frame = padded_frame(&line[event.end..]);
            end = event.start;
        }
        if let Some(last) = last_field(&line[..end]) {
            let is_padded_comm = last.start == 0 && last.width() == COMM_WIDTH;
            heading.period =
                last.decimal().filter(|_| last.width() >= PERIOD_WIDTH && !is_padded_comm);
            end = if heading.period.is_some() { last.start } else { end };
        }
        heading.read_task(&line[..end], ID_WIDTH);
        Some(heading).filter(|heading| heading.comm.len() <= COMM_WIDTH)
    }

    /// Reads `COMM PID/TID [CPU] MISC DATE`, from its end.
    fn read_task(&mut self, mut text: &'a [u8], least_id_width: usize) {
        let is_date = |word: &[u8]| matches!(word, [_, _, _, _, b'-', _, _, b'-', _, _]);
        if let Some(clock) = last_field(text).filter(|field| field.word.contains(&b':'))
            && let Some(date) = last_field(&text[..clock.start]).filter(|field| is_date(field.word))
        {
            text = &text[..date.start];
        }
        if let Some(misc) = last_field(text).filter(Field::is_misc)
            && last_field(&text[..misc.start])
                .is_some_and(|before| before.is_cpu() || before.tid().is_some())
        {
            text = &text[..misc.start];
        }
        if let Some(cpu) = last_field(text).filter(Field::is_cpu) {
            text = &text[..cpu.start];
        }
        self.comm = text.trim_ascii();
        self.comm_if_no_tid = self.comm;
        let is_id = |field: &Field| {
            let is_padded_comm = field.end == COMM_WIDTH && text.starts_with(b" ");
            field.width() >= least_id_width && !(is_padded_comm && least_id_width > 0)
        };
        if let Some(id) = last_field(text).filter(is_id)
            && let Some(tid) = id.tid()
        {
            self.comm = text[..id.start].trim_ascii();
            self.has_tid = true;
            self.tid = tid;
        }
    }
}

/// Whether a line begins with `addr`, `data_src` or `weight`. They are as wide as a padded comm,
/// and one such as `dd` is a number too, so what follows decides.
fn begins_with_memory_field(line: &[u8]) -> bool {
    let mut fields = fields(line);
    let Some(first) = fields.next().filter(Field::fills_address_width) else { return false };
    fields.next().is_some_and(|next| {
        let follows_comm = next.word[0].is_ascii_digit()
            || next.tid().is_some()
            || next.is_cpu()
            || next.is_misc()
            || next.is_event();
        match next.is_address(ADDRESS_WIDTH - 1) {
            true => first.decimal().is_some() && next.width() <= ADDRESS_WIDTH,
            false => !follows_comm,
        }
    })
}

/// Takes `phys_addr`, `data_page_size` and `code_page_size` off the end of a line. Above a call
/// graph, `weight` and `ins_lat` stand there.
pub fn without_memory_fields(mut line: &[u8]) -> &[u8] {
    let is_of_memory = |field: &Field| field.is_page_size() || field.fills_address_width();
    while let Some(field) = last_field(line).filter(is_of_memory) {
        line = &line[..field.start];
    }
    line
}

/// Finds the frame by the padding of its address. With `-F +addr`, that of the data comes first.
fn padded_frame(text: &[u8]) -> Option<FrameText<'_>> {
    let text = without_trailer(text);
    let addresses = || fields(text).filter(|field| field.is_address(ADDRESS_WIDTH));
    let named = addresses().filter(|field| field.end < text.len()).last();
    FrameText::of(&text[named.or_else(|| addresses().last())?.start..])
}

/// Reads a frame that stands first in text that has lost perf's padding.
fn loose_frame(text: &[u8]) -> Option<FrameText<'_>> {
    FrameText::of(without_trailer(text)).filter(|frame| frame.has_symbol_or_file)
}

fn without_trailer(text: &[u8]) -> &[u8] {
    if !text.contains(&b':') {
        return text;
    }
    let cut = |text, trailer| text::split_once(text, trailer).map_or(text, |(before, _)| before);
    AFTER_FRAME.into_iter().fold(text, cut)
}

/// Returns whether a line has only what perf adds below a call graph: registers, an instruction or
/// its source.
pub fn is_trailer(line: &[u8]) -> bool {
    let is_source = matches!(line, [b'|', b'0'..=b'9', ..]);
    is_source || AFTER_FRAME.iter().any(|trailer| line.starts_with(trailer.as_bytes()))
}
