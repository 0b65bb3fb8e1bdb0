//! Folded stacks: `root;…;leaf VALUE`.

use anyhow::{Context, Result, ensure};

use super::Frames;
use crate::backend::files::Opened;
use crate::backend::files::reading::Reading;
use crate::backend::files::text::{self, Text};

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

/// Whether the lines are nothing but folded stacks.
pub fn is_all(lines: &[&[u8]]) -> bool {
    lines.iter().all(|line| !is_text(line) || (is_stack(line) && !line.starts_with(b"  ")))
}

/// Finds the first stack. Any text has some lines that end in a number, so here most of them must.
pub fn first_line(lines: &[&[u8]]) -> Option<usize> {
    let first = lines.iter().position(|line| is_stack(line) || after_process(line).is_some())?;
    if after_process(lines[first]).is_some() {
        return Some(first);
    }
    let count = |lines: &[&[u8]], test: &dyn Fn(&[u8]) -> bool| {
        lines.iter().filter(|line| test(line)).count()
    };
    let (above, data) = lines.split_at(first);
    // A title can end in a number too, but then a blank line or a rule tells it from the stacks.
    let is_title = !data[0].contains(&b';')
        && split(data[0]).is_some_and(|(stack, ..)| !stack.is_empty())
        && data.get(1).is_some_and(|it| !is_stack(it))
        && data.windows(2).any(|it| it.iter().all(|it| is_stack(it)));
    let first = if is_title {
        first + 1 + data[1..].iter().position(|line| is_stack(line))?
    } else {
        first
    };
    (count(above, &is_text) <= MAX_TITLE_LINES
        && 2 * count(data, &is_stack) >= count(data, &is_text))
    .then_some(first)
}

pub fn open(text: Text) -> Opened {
    Opened::new(super::contents("a file of folded stacks"), |reading| read(text, reading))
}

/// A thread can have any name.
fn is_remark(line: &[u8]) -> bool {
    let is_stack = || line.contains(&b';') && !text::contains(line, "; ") && split(line).is_some();
    text::is_remark(line) && !is_stack()
}

/// The stack, its value, and whether that had a fraction.
fn split(line: &[u8]) -> Option<(&[u8], u64, bool)> {
    let line = line.trim_ascii_end();
    let (stack, value) = line.split_at(line.iter().rposition(u8::is_ascii_whitespace)?);
    let (whole, fraction) = text::split_once(&value[1..], ".").unwrap_or((&value[1..], b"0"));
    let is_rounded_up = fraction.iter().all(u8::is_ascii_digit).then(|| fraction >= &b"5"[..])?;
    Some((
        stack.trim_ascii_start(),
        text::number(whole, 10)?.checked_add(is_rounded_up.into())?,
        fraction.iter().any(|it| *it != b'0'),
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

#[derive(Default)]
struct Stacks {
    frames: Frames,
    /// The leaf first.
    stack: Vec<u32>,
    /// The lines so far of a stack that has line breaks in a command line.
    unfinished: Vec<u8>,
    all_have_two_values: Option<bool>,
}

fn read(mut text: Text, reading: &mut Reading) -> Result<()> {
    reading.begin("stacks", 0);
    if text.lines > 0 {
        reading
            .quality()
            .note(format!("the stacks were taken to begin at line {}", text.lines + 1));
    }
    let mut stacks = Stacks::default();
    text.for_each_line(|line| stacks.take(line, reading))?;
    if !stacks.unfinished.is_empty() {
        return Err(text.cut_short("a stack"));
    }
    ensure!(
        stacks.all_have_two_values != Some(true),
        "each line has two values, so it is a comparison already; give its two profiles to --diff"
    );
    Ok(())
}

impl Stacks {
    fn take(&mut self, line: &[u8], reading: &mut Reading) -> Result<()> {
        if !self.unfinished.is_empty() || after_process(line).is_some() {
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
        self.count(&[], labels, value, reading)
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
        let frames = labels.rsplit(|byte| *byte == b';').filter(|_| !labels.is_empty());
        for label in frames.chain(processes.iter().rev().copied()) {
            self.frames
                .append(&mut self.stack, label, reading, |label| vec![super::labelled(label)]);
        }
        super::count(reading, [None; 2], self.stack.drain(..).rev().collect(), value)
    }
}
