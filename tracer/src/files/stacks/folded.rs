//! Folded stacks: `root;…;leaf VALUE`.

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use foldhash::HashSet;

use super::Frames;
use crate::files::Opened;
use crate::files::reading::Reading;
use crate::files::text::{self, Text};

/// So many lines can be above the data.
const MAX_TITLE_LINES: usize = 10;
/// Of a command line that has line breaks.
const MAX_COMMAND_BYTES: usize = 128 << 10;

fn is_text(line: &[u8]) -> bool {
    !line.trim_ascii().is_empty() && !is_remark(line)
}

fn is_stack(line: &[u8]) -> bool {
    is_text(line) && split(line).is_some() && !line.contains(&0)
}

/// Returns whether the lines are nothing but folded stacks, blank lines and comments.
pub fn is_all(lines: &[&[u8]]) -> bool {
    lines.iter().all(|line| !is_text(line) || (is_stack(line) && !line.starts_with(b"  ")))
}

/// Finds the first stack. Any text has some lines that end in a number, so here most of them must.
pub fn first_line(lines: &[&[u8]]) -> Option<usize> {
    let first = lines.iter().position(|line| is_stack(line) || after_process(line).is_some())?;
    if after_process(lines[first]).is_some() {
        return Some(end_of_title(lines, first));
    }
    let count = |lines: &[&[u8]], test: &dyn Fn(&[u8]) -> bool| {
        lines.iter().filter(|line| test(line)).count()
    };
    let (above, data) = lines.split_at(first);
    // A title can end in a number too, but then a blank line or a rule tells it from the stacks.
    let is_title = !data[0].contains(&b';')
        && split(data[0]).is_some_and(|(stack, ..)| !stack.is_empty())
        && data.get(1).is_some_and(|line| !is_stack(line))
        && data.windows(2).any(|pair| pair.iter().all(|line| is_stack(line)));
    let first = if is_title {
        first + 1 + data[1..].iter().position(|line| is_stack(line))?
    } else {
        first
    };
    let first = end_of_title(lines, first);
    (count(&above[..first.min(above.len())], &is_text) <= MAX_TITLE_LINES
        && 2 * count(data, &is_stack) >= count(data, &is_text))
    .then_some(first)
}

/// Finds the first line above the stack at `first_stack` that is meant as a stack too, and else
/// gives that place. The reader begins there, so it refuses the line if that is damaged.
fn end_of_title(lines: &[&[u8]], first_stack: usize) -> usize {
    let (above, data) = lines.split_at(first_stack);
    let roots: HashSet<_> =
        data.iter().filter_map(|line| Some(text::split_once(line, ";")?.0)).collect();
    let is_meant_as_stack = |line: &[u8]| {
        // In a sentence, a space follows a semicolon. A terminal's colours have semicolons too.
        let has_frames = !line.contains(&0x1b)
            && line.windows(2).any(|pair| pair[0] == b';' && !pair[1].is_ascii_whitespace());
        let is_root = line.iter().rposition(u8::is_ascii_whitespace).is_some_and(|space| {
            roots.contains(&line[..space]) && matches!(line[space + 1], b'0'..=b'9' | b'-')
        });
        has_frames || is_root
    };
    let found = above.iter().position(|line| is_text(line) && is_meant_as_stack(line.trim_ascii()));
    found.unwrap_or(first_stack)
}

/// Opens a text of folded stacks, without reading any of it yet.
pub fn open(text: Text) -> Opened {
    Opened::new(super::contents("a file of folded stacks"), |reading| read(text, reading))
}

/// Whether a line is a remark. A thread can have any name, so a stack may begin as a remark does.
fn is_remark(line: &[u8]) -> bool {
    let is_stack = || line.contains(&b';') && !line.contains_str("; ") && split(line).is_some();
    text::is_remark(line) && !is_stack()
}

/// The stack, its value, and whether that had a fraction.
fn split(line: &[u8]) -> Option<(&[u8], u64, bool)> {
    let line = line.trim_ascii_end();
    let (stack, value) = line.split_at(line.iter().rposition(u8::is_ascii_whitespace)?);
    let (whole, fraction) = text::split_once(&value[1..], ".").unwrap_or((&value[1..], b"0"));
    let is_rounded_up = fraction.iter().all(u8::is_ascii_digit).then(|| fraction >= &b"5"[..])?;
    Some((
        stack.trim_ascii(),
        text::number(whole, 10)?.checked_add(is_rounded_up.into())?,
        fraction.iter().any(|digit| *digit != b'0'),
    ))
}

/// With `--subprocesses`, py-spy begins a stack with `process PID:"COMMAND LINE"` for each process,
/// and escapes nothing in that. Gives what follows the opening quote.
fn after_process(labels: &[u8]) -> Option<&[u8]> {
    let rest = labels.strip_prefix(b"process ")?;
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    rest[digits..].strip_prefix(b":\"")
}

/// Splits off py-spy's processes. `None` if the command line of one goes on in the next line.
fn split_processes(mut labels: &[u8]) -> Option<(Vec<&[u8]>, &[u8])> {
    let mut processes = Vec::new();
    while let Some(command) = after_process(labels) {
        let rest = match text::split_once(command, "\";") {
            Some((_, rest)) => rest,
            None => command.ends_with(b"\"").then_some(&[][..])?,
        };
        let process = &labels[..labels.len() - rest.len()];
        processes.push(process.strip_suffix(b";").unwrap_or(process));
        labels = rest;
    }
    Some((processes, labels))
}

/// Whether a stack reads like words for people: it has one frame, which is not named as code is.
fn could_be_title(labels: &[u8]) -> bool {
    let has_words = labels.contains(&b' ') && !labels.ends_with(b")") && !labels.ends_with(b"]");
    let is_word = matches!(labels, [b'A'..=b'Z', ..] | [.., b':']);
    !labels.contains(&b';') && (has_words || is_word)
}

fn could_be_total(labels: &[u8]) -> bool {
    let first_word = text::words(labels).next().unwrap_or_default();
    let first_word = first_word.strip_suffix(b":").unwrap_or(first_word);
    first_word.eq_ignore_ascii_case(b"total") && !labels.contains(&b';')
}

/// A line that may be no stack. It waits until more of the file is known.
struct Doubtful {
    label: Vec<u8>,
    value: u64,
}

#[derive(Default)]
struct Stacks {
    frames: Frames,
    /// The leaf first.
    stack: Vec<u32>,
    /// The lines so far of a stack that has line breaks in a command line.
    unfinished: Vec<u8>,
    all_have_two_values: Option<bool>,
    /// Of the values that have been counted.
    sum: u64,
    /// The first line, if it could be a title.
    title: Option<Doubtful>,
    /// The latest line, if it could be a total.
    total: Option<Doubtful>,
}

fn read(mut text: Text, reading: &mut Reading) -> Result<()> {
    reading.begin("stacks", 0);
    if !text.above.trim_ascii().is_empty() {
        reading
            .quality()
            .note(format!("the stacks were taken to begin at line {}", text.lines + 1));
    }
    let mut stacks = Stacks::default();
    text.for_each_line(|line| stacks.take(line, reading))?;
    if !stacks.unfinished.is_empty() {
        return Err(text.cut_short("a stack"));
    }
    stacks.finish(reading)?;
    ensure!(
        stacks.all_have_two_values != Some(true),
        "each line has two values, so it is a comparison already; give its two profiles to --diff"
    );
    Ok(())
}

impl Stacks {
    fn take(&mut self, line: &[u8], reading: &mut Reading) -> Result<()> {
        if !self.unfinished.is_empty() || after_process(line).is_some() {
            self.count_total(reading)?;
            return self.take_with_processes(line, reading);
        }
        if is_remark(line) {
            if split(line).is_some() {
                reading.quality().note("lines such as `# name 5` were taken for comments");
            }
            return Ok(());
        }
        let (labels, value, has_fraction) = split(line).with_context(|| {
            format!(
                "{} does not end in a value; the file is cut short or damaged",
                text::excerpt(line)
            )
        })?;
        if has_fraction {
            reading.quality().note("values with fractions were rounded");
        }
        self.count_total(reading)?;
        let is_first = self.all_have_two_values.is_none() && self.title.is_none();
        if is_first && (could_be_title(labels) || could_be_total(labels)) {
            self.title = Some(Doubtful { label: labels.into(), value });
        } else if could_be_total(labels) {
            self.total = Some(Doubtful { label: labels.into(), value });
        } else {
            self.count(&[], labels, value, reading)?;
        }
        Ok(())
    }

    /// Counts the line that could have been a total, if there is one.
    fn count_total(&mut self, reading: &mut Reading) -> Result<()> {
        self.total.take().map_or(Ok(()), |total| self.count_doubtful(&total, "a total", reading))
    }

    /// A frame that another stack has too leaves no doubt.
    fn count_doubtful(&mut self, line: &Doubtful, what: &str, reading: &mut Reading) -> Result<()> {
        if !self.frames.has(&line.label) {
            reading.quality().note(format!(
                "a line that could be {what} was counted as a stack of one frame; if it is not a \
                 stack, remove it"
            ));
        }
        self.count(&[], &line.label, line.value, reading)
    }

    /// Decides on the lines that have waited.
    fn finish(&mut self, reading: &mut Reading) -> Result<()> {
        let title_value = self.title.as_ref().map_or(0, |title| title.value);
        let sums = [self.sum, self.sum.saturating_add(title_value)];
        let is_sum =
            |total: &mut Doubtful| sums.contains(&total.value) && !self.frames.has(&total.label);
        if let Some(total) = self.total.take_if(is_sum) {
            reading.quality().note(format!(
                "the last line, {}, was left out, because it is the sum of the others",
                text::excerpt(&total.label)
            ));
        }
        self.count_total(reading)?;
        let Some(title) = self.title.take() else { return Ok(()) };
        self.count_doubtful(&title, &format!("a title, {},", text::excerpt(&title.label)), reading)
    }

    fn take_with_processes(&mut self, line: &[u8], reading: &mut Reading) -> Result<()> {
        let mut lines = std::mem::take(&mut self.unfinished);
        ensure!(
            (lines.is_empty() || after_process(line).is_none()) && lines.len() < MAX_COMMAND_BYTES,
            "the stack before this line does not end in a value; the file is damaged"
        );
        lines.extend(line);
        // Only a line with a quote can end a command line.
        if line.contains(&b'"')
            && let Some((labels, value, _)) = split(&lines)
            && let Some((processes, labels)) = split_processes(labels)
        {
            return self.count(&processes, labels, value, reading);
        }
        lines.push(b' ');
        self.unfinished = lines;
        Ok(())
    }

    fn count(
        &mut self,
        processes: &[&[u8]],
        labels: &[u8],
        value: u64,
        reading: &mut Reading,
    ) -> Result<()> {
        self.all_have_two_values =
            Some(self.all_have_two_values != Some(false) && split(labels).is_some());
        self.sum = self.sum.saturating_add(value);
        let frames = labels.rsplit(|byte| *byte == b';').filter(|_| !labels.is_empty());
        for label in frames.chain(processes.iter().rev().copied()) {
            self.frames
                .append(&mut self.stack, label, reading, |label| vec![super::labelled(label)]);
        }
        super::count(reading, [None; 2], self.stack.drain(..).rev().collect(), value)
    }
}
