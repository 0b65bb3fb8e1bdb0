//! The text of `perf script`: a line for each sample, and with call graphs one for each frame.

mod frame;
mod heading;
mod layout;
mod tally;

use std::ops::Range;

use anyhow::{Result, bail};

use self::frame::FrameText;
use self::heading::Heading;
use self::layout::{Layout, Line};
pub use self::layout::{first_flat_line, first_line};
use self::tally::Tally;
use super::Frames;
use crate::files::reading::Reading;
use crate::files::text::{self, Text};
use crate::files::{Contents, Opened};
use crate::model::name::Comm;
use crate::model::profile::{Frame, FrameKind};

/// Opens a text, of which `lines` are the first.
pub fn open(lines: &[&[u8]], text: Text) -> Opened {
    let layout = Layout::of(lines);
    let contents = Contents {
        has_times: layout.has_times,
        has_tids: layout.has_tids && layout.has_headings,
        ..super::contents("this text of `perf script`")
    };
    Opened::new(contents, move |reading| read(text, &layout, reading))
}

/// A sample that counts, and whose frames are being read.
#[derive(Default)]
struct Sample {
    comm: Option<Comm>,
    period: Option<u64>,
    has_call_graph: bool,
    /// In a file without times, only frames tell a comment from a sample of a thread named like
    /// one.
    is_doubtful: bool,
}

#[derive(Default)]
struct Samples {
    window: Range<u64>,
    span: Option<Range<u64>>,
    tally: Tally,
    user_frames: Frames,
    kernel_frames: Frames,
    sample: Option<Sample>,
    /// The leaf first.
    stack: Vec<u32>,
    /// Whether the first frame of a call graph ended in its file.
    has_files: Option<bool>,
    /// Whether the last line was a frame that lacks its file, although the first had one.
    is_cut: bool,
}

fn read(mut text: Text, layout: &Layout, reading: &mut Reading) -> Result<()> {
    let mut samples = Samples { window: reading.begin("stacks", 0), ..Samples::default() };
    text.for_each_line_or_blank(|line| samples.take(line, layout, reading))?;
    if samples.is_cut {
        return Err(text.cut_short("a frame"));
    }
    samples.end(reading)?;
    samples.tally.finish(reading)?;
    reading.end(samples.span.map_or(0, |span| span.end - span.start))
}

impl Samples {
    fn take(&mut self, line: &[u8], layout: &Layout, reading: &mut Reading) -> Result<()> {
        self.is_cut = false;
        match layout.classify(line) {
            Line::Heading(heading) => {
                self.end(reading)?;
                let is_doubtful =
                    !layout.has_times && heading.frame.is_none() && text::is_remark(line);
                self.begin(heading, is_doubtful, reading);
            }
            Line::Frame(frame) => {
                if !layout.has_headings && self.sample.is_none() {
                    self.begin(Heading::default(), false, reading);
                }
                let has_file = frame.name.ends_with(b")") && !frame.name.ends_with(b"()");
                if !frame.name.ends_with(b" (inlined)") {
                    self.is_cut = *self.has_files.get_or_insert(has_file) && !has_file;
                }
                if let Some(sample) = &mut self.sample {
                    // What looked like a frame in the heading was the address of data.
                    if !std::mem::replace(&mut sample.has_call_graph, true) {
                        self.stack.clear();
                    }
                    self.add_frame(&frame, reading);
                }
            }
            Line::Record(record) => {
                self.end(reading)?;
                let lost = text::split_once(record, " lost ")
                    .filter(|_| record.starts_with(b"LOST"))
                    .and_then(|(_, rest)| text::number(text::words(rest).next()?, 10));
                reading.quality().lose("discarded_events", lost.unwrap_or(0).min(u32::MAX.into()));
            }
            Line::Gap if !layout.has_headings => self.end(reading)?,
            Line::Gap | Line::Aside => {}
            Line::Unknown => bail!(
                "{} is neither a sample nor a frame; the file is cut short or damaged",
                text::excerpt(line)
            ),
        }
        Ok(())
    }

    fn begin(&mut self, heading: Heading, is_doubtful: bool, reading: &mut Reading) {
        let Heading { comm, tid, time_ns, period, event, frame, .. } = heading;
        let elapsed_ns = time_ns.map_or(0, |time_ns| {
            let span = self.span.get_or_insert(time_ns..time_ns);
            span.end = span.end.max(time_ns);
            time_ns.saturating_sub(span.start)
        });
        let tids = &reading.query.tids;
        let is_wanted = self.window.contains(&elapsed_ns)
            && (tids.is_empty() || tid.is_some_and(|tid| tids.contains(&(tid as u32))));
        if is_wanted && self.tally.accepts(event, reading) {
            let comm = (!comm.is_empty()).then(|| Comm::new(comm));
            self.sample = Some(Sample { comm, period, is_doubtful, has_call_graph: false });
            frame.into_iter().for_each(|frame| self.add_frame(&frame, reading));
        }
    }

    fn add_frame(&mut self, frame: &FrameText, reading: &mut Reading) {
        // Inlined frames name no file, and without `dso` none do.
        if frame.is_in_kernel {
            self.kernel_frames.append(&mut self.stack, frame.name, reading, |name| {
                vec![Frame { kind: FrameKind::Kernel, ..frame::parse(name) }]
            });
        } else {
            self.user_frames
                .append(&mut self.stack, frame.name, reading, |name| vec![frame::parse(name)]);
        }
    }

    fn end(&mut self, reading: &mut Reading) -> Result<()> {
        let sample = self.sample.take();
        let Some(sample) = sample.filter(|sample| !sample.is_doubtful || sample.has_call_graph)
        else {
            return Ok(());
        };
        let frames = self.stack.drain(..).rev().collect();
        self.tally.add(super::number(reading, [sample.comm, None], frames), sample.period);
        reading.check_size()
    }
}
