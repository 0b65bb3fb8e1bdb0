//! DTrace's aggregations of stacks: an indented line for each frame, the leaf first, then the value.
//!
//! Frames are named as FlameGraph's `stackcollapse.pl` names them.

use anyhow::{Result, ensure};

use super::Frames;
use crate::backend::files::Opened;
use crate::backend::files::reading::Reading;
use crate::backend::files::text::{self, Text};
use crate::model::name::Comm;
use crate::model::profile::Frame;

const VALUE_COLUMNS: usize = 14;

fn indent(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

fn is_indented(line: &[u8]) -> bool {
    indent(line) > 0 && !line.trim_ascii().is_empty()
}

fn value(line: &[u8]) -> Option<u64> {
    text::number(line.trim_ascii(), 10).filter(|_| is_indented(line))
}

/// The heading, or the CPU, the id and the name of a probe that fired.
fn is_probe(line: &[u8]) -> bool {
    let mut words = text::words(line);
    match [(); 3].map(|()| words.next().unwrap_or_default()) {
        [b"CPU", b"ID", b"FUNCTION:NAME"] => true,
        [cpu, id, name] => {
            text::number(cpu, 10).and(text::number(id, 10)).is_some() && name.contains(&b':')
        }
    }
}

/// A row of an aggregation that has no stack, or else the keys above one.
fn ends_in_a_column_of_numbers(line: &[u8]) -> bool {
    text::rsplit_once(line, "  ").is_some_and(|(key, number)| {
        !key.trim_ascii().is_empty() && text::number(number, 10).is_some()
    })
}

/// That of the first stack. Above it may be a title, of which some lines are indented too.
pub fn first_line(lines: &[&[u8]]) -> Option<usize> {
    let is_part =
        |line: &&[u8]| line.trim_ascii().is_empty() || (is_indented(line) && !is_probe(line));
    let is_end = |index: &usize| {
        value(lines[*index]).is_some()
            && is_indented(lines[index - 1])
            && is_part(&lines[index - 1])
    };
    let is_end_after_gap =
        |index: &usize| value(lines[*index]).is_some() && lines[index - 1].trim_ascii().is_empty();
    let Some(end) =
        (1..lines.len()).find(is_end).or_else(|| (1..lines.len()).find(is_end_after_gap))
    else {
        let is_heading = |line: &&[u8]| text::contains(line, "FUNCTION:NAME") && is_probe(line);
        // The first stack may be deeper than these lines go.
        let frames = lines.iter().rev().take_while(|line| indent(line) == VALUE_COLUMNS).count();
        let first_frame = (frames > 1000).then(|| lines.len() - frames);
        return lines.iter().position(is_heading).or(first_frame);
    };
    let first = lines[..end].iter().rposition(|line| !is_part(line)).map_or(0, |last| last + 1);
    lines[first..end].iter().any(|line| is_indented(line)).then_some(first)
}

pub fn open(text: Text) -> Opened {
    Opened::new(super::contents("a file of DTrace's stacks"), |reading| read(text, reading))
}

/// The leaf first: `outer->inner` is an inlined call.
fn parse(line: &[u8]) -> Vec<Frame> {
    let offset =
        text::rsplit_once(line, "+0x").filter(|(_, offset)| text::number(offset, 16).is_some());
    let mut name = offset.map_or(line, |(name, _)| name);
    if let Some((scope, _)) = text::split_once(name, "::")
        && let Some(arguments) =
            name.iter().rposition(|it| b"(<".contains(it)).filter(|it| *it > scope.len())
        && super::labelled(name).source.is_none()
    {
        name = &name[..arguments];
    }
    let mut frames = Vec::new();
    while let Some((outer, inner)) =
        text::rsplit_once(name, "->").filter(|(_, inner)| !inner.is_empty())
    {
        frames.push(super::labelled(&[inner, b"_[i]"].concat()));
        name = outer;
    }
    frames.push(super::labelled(name));
    frames
}

#[derive(Default)]
struct Stacks {
    frames: Frames,
    stack: Vec<u32>,
    /// The first line, until the next one shows whether it is a frame or a key such as a thread's name.
    first: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
}

fn read(mut text: Text, reading: &mut Reading) -> Result<()> {
    reading.begin("stacks", 0);
    let mut stacks = Stacks::default();
    text.for_each_line(|line| stacks.take(line, reading))?;
    stacks.drop_plain_row(b"", reading);
    if stacks.is_open() { Err(text.cut_short("a stack")) } else { Ok(()) }
}

impl Stacks {
    fn is_open(&self) -> bool {
        self.first.is_some() || !self.stack.is_empty()
    }

    fn drop_plain_row(&mut self, next: &[u8], reading: &mut Reading) {
        let is_frame = |first: &[u8]| {
            indent(next) > indent(first) && value(next).is_none_or(|_| next.len() >= VALUE_COLUMNS)
        };
        if self.first.take_if(|it| ends_in_a_column_of_numbers(it) && !is_frame(it)).is_some() {
            reading.quality().note("the rows of an aggregation without stacks were left out");
        }
    }

    fn take(&mut self, line: &[u8], reading: &mut Reading) -> Result<()> {
        self.drop_plain_row(line, reading);
        if !is_indented(line) || is_probe(line) {
            ensure!(
                !self.is_open(),
                "{} is in the middle of a stack; the file is damaged",
                text::excerpt(line)
            );
            // What dtrace says on its standard error may have been saved too.
            let drops = line.strip_prefix(b"dtrace: ").filter(|it| text::contains(it, " drop"));
            let count = drops.and_then(|it| text::number(text::words(it).next()?, 10));
            reading.quality().lose("discarded_events", count.unwrap_or(0).min(u32::MAX.into()));
            return Ok(());
        }
        let value = value(line);
        // A number that is a key has a narrower column than a value.
        if !self.is_open() && (value.is_none() || line.len() < VALUE_COLUMNS) {
            self.first = Some(line.into());
            return Ok(());
        }
        match self.first.take() {
            Some(first) if indent(&first) < indent(line) && value.is_none() => {
                self.key = Some(first)
            }
            Some(first) => self.frames.append(&mut self.stack, first.trim_ascii(), reading, parse),
            None => {}
        }
        match value {
            Some(value) => return self.end(value, reading),
            None => self.frames.append(&mut self.stack, line.trim_ascii(), reading, parse),
        }
        Ok(())
    }

    fn end(&mut self, value: u64, reading: &mut Reading) -> Result<()> {
        let key = self.key.take().map(|key| text::words(&key).collect::<Vec<_>>().join(&b' '));
        let thread = key.as_deref().map(Comm::new).filter(|it| Some(it.bytes()) == key.as_deref());
        if let Some(long) = key.filter(|_| thread.is_none()) {
            self.stack.push(reading.frame(super::labelled(&long)));
        } else if self.stack.is_empty() {
            self.stack.push(reading.frame(Frame::marker("[empty]")));
        }
        super::count(reading, [None, thread], self.stack.drain(..).rev().collect(), value)
    }
}
