//! Other tools' stacks. They do not say what their values count, so `-c` does.

pub mod dtrace;
pub mod folded;
pub mod perf;

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;

use super::Contents;
use super::reading::Reading;
use crate::model::demangle::demangle_label;
use crate::model::name::{Comm, printable};
use crate::model::profile::{Frame, FrameKind, Measure, Source, Stack};
use crate::model::stack_limits::{MAX_DEPTH, MAX_NAME_BYTES};
use crate::model::weight::Weight;
use crate::runtimes;

fn contents(what: &'static str) -> Contents {
    Contents::new(what, &["cpu"], &["offcpu", "syscall-stacks", "io-stacks"])
}

/// The frames that each piece of text stands for, so that it is parsed only once.
#[derive(Default)]
struct Frames(HashMap<Box<[u8]>, Box<[u32]>>);

impl Frames {
    /// Whether a stack so far has had this text.
    fn has(&self, text: &[u8]) -> bool {
        self.0.contains_key(text)
    }

    /// `stack` has the leaf first. It stops growing once it is known to be too deep.
    fn append(
        &mut self,
        stack: &mut Vec<u32>,
        text: &[u8],
        reading: &mut Reading,
        parse: fn(&[u8]) -> Vec<Frame>,
    ) {
        let Some(room @ 1..) = (reading.query.depth() + 1).checked_sub(stack.len()) else { return };
        if let Some(known) = self.0.get(text) {
            return stack.extend(known.iter().take(room));
        }
        let frames = parse(text).into_iter().take(MAX_DEPTH + 1);
        let frames: Box<[u32]> = frames.map(|frame| reading.frame(frame)).collect();
        stack.extend(frames.iter().take(room));
        if text.len() <= MAX_NAME_BYTES {
            self.0.insert(text.into(), frames);
        }
    }
}

/// The frame whose label this is.
fn labelled(text: &[u8]) -> Frame {
    let text = printable(text);
    if let Some(frame) = runtime_frame(&text) {
        return frame;
    }
    match text.strip_suffix("_[k]") {
        Some(name) => Frame::named(FrameKind::Kernel, "", &demangle_label(name), 0),
        None => Frame::named(FrameKind::Imported, "", &demangle_label(&text), 0),
    }
}

/// Reads `name (file:line)`, or the `name (file)` of `py-spy --nolineno`.
fn runtime_frame(label: &str) -> Option<Frame> {
    let named = |file: &str, name: &str| {
        let runtime = runtimes::ALL.iter().find(|runtime| runtime.owns_source(file))?;
        Some(Frame::named(FrameKind::Runtime(runtime.language()), "", name, 0))
    };
    let (name, place) = label.strip_suffix(')')?.split_once(" (")?;
    let with_line = || {
        let (file, line) = place.rsplit_once(':')?;
        let source = Some(Source { file: file.into(), line: line.parse().ok()? });
        Some(Frame { source, ..named(file, name)? }).filter(|frame| frame.label() == label)
    };
    with_line().or_else(|| named(place, label))
}

/// Gives the number of a stack whose `frames` have the root first. One that has nothing to show is
/// marked, because no format can hold it as it is.
fn number(
    reading: &mut Reading,
    [process, thread]: [Option<Comm>; 2],
    mut frames: Arc<[u32]>,
) -> u32 {
    if frames.is_empty() && process.or(thread).is_none() {
        frames = [reading.frame(Frame::marker(Frame::EMPTY))].into();
    }
    reading.stack(Stack { process, thread: thread.map(Into::into), frames })
}

/// Counts a stack of a file that has no periods. `frames` has the root first.
fn count(
    reading: &mut Reading,
    tasks: [Option<Comm>; 2],
    frames: Arc<[u32]>,
    value: u64,
) -> Result<()> {
    let stack = number(reading, tasks, frames);
    let factor = reading.weigh_as(&Weight::Plain)?;
    count_in_each_profile(reading, stack, value.saturating_mul(factor))
}

fn count_in_each_profile(reading: &mut Reading, stack: u32, value: u64) -> Result<()> {
    reading.profiles.clone().iter().try_for_each(|profile| {
        // The values of `offcpu` are taken for microseconds, as it writes them.
        let scale = if profile.measure == Measure::TimeBlocked { 1000 } else { 1 };
        reading.count_stack(profile.tag, stack, value.saturating_mul(scale))
    })
}
