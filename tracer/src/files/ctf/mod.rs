//! The Common Trace Format, versions 1.8 and 2, as LTTng and perf write it.
//!
//! ```text
//! metadata ──> tsdl | json ──> class ──> layout ──> program (compiled)
//! streams ──> stream (packets) ──> kernel (meanings) ──> merged by time ──> reduce
//! ```

mod class;
mod json;
mod kernel;
mod layout;
mod metadata;
mod program;
mod stream;
mod tsdl;
mod window;

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use self::kernel::Vocabulary;
use self::layout::Layout;
use self::stream::{Part, Stream};
use super::reading::Reading;
use super::{Contents, Meter, Opened, display_name};
use crate::files::reduce::{EventKind, Reducer};

pub const METADATA: &str = "metadata";
const MAX_FOLDER_DEPTH: usize = 32;

/// One trace. A rotation leaves it in several folders, which have the same UUID.
#[derive(Default)]
struct Trace {
    parts: Vec<Part>,
    vocabulary: Vocabulary,
}

/// Opens each trace of a kernel under `root`, the earliest first. If there is none, it opens each
/// other trace.
pub fn open(root: &Path, meter: &Meter) -> Result<Vec<Opened>> {
    let mut folders = Vec::new();
    find(root, 0, &mut HashSet::new(), &mut folders)?;
    ensure!(
        !folders.is_empty(),
        "no folder in it has a CTF trace's `{METADATA}`, and it is not an rr trace; name the \
         files to read"
    );
    let relative = |path: &Path| display_name(path.strip_prefix(root).unwrap_or(path));
    let mut traces = BTreeMap::<String, Trace>::new();
    for (folder, files) in folders {
        let path = folder.join(METADATA);
        let metadata = metadata::read(&path).with_context(|| relative(&path))?;
        let trace =
            traces.entry(metadata.uuid.clone().unwrap_or_else(|| relative(&folder))).or_default();
        let layout = Arc::new(
            Layout::new(&metadata, &mut trace.vocabulary).with_context(|| relative(&path))?,
        );
        for path in files {
            trace.parts.extend(Part::open(relative(&path), path, layout.clone())?);
        }
    }
    let (mut traces, others): (Vec<_>, Vec<_>) =
        traces.into_values().partition(|trace| !trace.vocabulary.collectors().is_empty());
    let skipped = if traces.is_empty() { 0 } else { others.len() };
    traces.extend(others.into_iter().filter(|_| skipped == 0));
    traces.sort_by_key(|trace| trace.parts.iter().map(|part| part.began_ns).min());
    Ok(traces.into_iter().map(|trace| trace.open(meter, skipped)).collect())
}

/// Adds each folder that has metadata, with the files of its streams.
fn find(
    folder: &Path,
    depth: usize,
    seen: &mut HashSet<PathBuf>,
    found: &mut Vec<(PathBuf, Vec<PathBuf>)>,
) -> Result<()> {
    // Links can lead in a circle, or to one trace twice.
    if depth > MAX_FOLDER_DEPTH || !seen.insert(folder.canonicalize()?) {
        return Ok(());
    }
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| format!("cannot read {}", display_name(folder)))?;
    entries.retain(|entry| {
        !entry.file_name().as_encoded_bytes().starts_with(b".") && entry.file_name() != METADATA
    });
    entries.sort_by_key(|entry| entry.file_name());
    if folder.join(METADATA).is_file() {
        found.push((
            folder.into(),
            entries.iter().map(|entry| entry.path()).filter(|path| path.is_file()).collect(),
        ));
    }
    let mut inner = entries.iter().map(|entry| entry.path()).filter(|path| path.is_dir());
    inner.try_for_each(|folder| find(&folder, depth + 1, seen, found))
}

impl Trace {
    fn open(self, meter: &Meter, skipped: usize) -> Opened {
        let usual = Some(self.vocabulary.collectors())
            .filter(|collectors| !collectors.is_empty())
            .unwrap_or(vec!["events"]);
        let mut others = vec!["timeline", "summary", "syscall", "wakeup", "events"];
        others.retain(|name| !usual.contains(name));
        let contents = Contents::new("a CTF trace", &usual, &others);
        meter.expect(self.parts.iter().map(|part| part.bytes).sum());
        let meter = meter.clone();
        Opened::new(
            Contents { has_times: true, has_tids: true, has_latency: true, ..contents },
            move |reading| {
                if skipped > 0 {
                    reading.quality().note(format!(
                        "{skipped} trace(s) with none of the kernel's events were left out"
                    ));
                }
                self.read(&meter, reading)
            },
        )
    }

    fn read(self, meter: &Meter, reading: &mut Reading) -> Result<()> {
        let Self { parts, mut vocabulary } = self;
        let query = reading.query;
        let mut streams = Stream::join(parts, meter);
        let mut next = Vec::new();
        for stream in &mut streams {
            next.push(stream.next(&mut vocabulary)?);
        }
        let times = next
            .iter()
            .enumerate()
            .filter_map(|(index, event)| Some(Reverse((event.as_ref()?.time_ns, index))));
        let mut order: BinaryHeap<_> = times.collect();
        let mut gaps = Vec::new();
        let mut started = None;

        let mut last_ns = 0;
        while let Some(mut first) = order.peek_mut() {
            let Reverse((_, index)) = *first;
            let event = std::mem::replace(&mut next[index], streams[index].next(&mut vocabulary)?)
                .context("no event")?;
            match &next[index] {
                Some(next) => *first = Reverse((next.time_ns, index)),
                None => drop(PeekMut::pop(first)),
            }
            // The trace begins with its first event, and gaps before that wait for it.
            if started.is_none() && matches!(event.kind, EventKind::Gap { .. }) {
                gaps.push(event);
                continue;
            }
            let (_, end_ns, reducer) = started.get_or_insert_with(|| {
                let window = reading.begin("ctf", event.time_ns);
                let mut reducer = Reducer::new(&query.needs, window.clone(), &query.tids);
                gaps.iter().for_each(|gap| reducer.take(gap, &vocabulary.names));
                (event.time_ns, window.end, reducer)
            });
            if !matches!(event.kind, EventKind::Gap { .. }) {
                last_ns = event.time_ns.max(last_ns);
            }
            if last_ns >= *end_ns {
                break;
            }
            reducer.take(&event, &vocabulary.names);
            reducer.rows.drain(..).try_for_each(|row| reading.add_row(row))?;
        }

        let (origin_ns, _, reducer) =
            started.context("the trace has no events; check which ones were enabled")?;
        reading.end(last_ns - origin_ns)?;
        let reduced = reducer.finish(last_ns, &vocabulary.names, query.prefers_marker);
        let (threads, rest) = reduced.into_parts();
        vocabulary.remarks(&query.needs).for_each(|note| reading.quality().note(note));
        reading.add_accounts(threads)?;
        reading.add(rest)
    }
}
