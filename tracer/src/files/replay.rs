//! tracer's own recordings.

use std::io::Read;

use anyhow::{Result, ensure};

use super::reading::Reading;
use super::{Contents, Opened};
use crate::recording::{Piece, Reader};

/// Opens a recording, and reads its header to learn what it can give.
pub fn open(file: impl Read + Send + 'static) -> Result<Opened> {
    let reader = Reader::open(file)?;
    let options = reader.header.options.clone();
    let contents = Contents {
        usual: reader.header.collectors.clone(),
        has_times: true,
        has_latency: options.latency,
        has_thread_names: options.threads,
        options,
        ..Contents::new("this recording", &[], &[])
    };
    Ok(Opened::new(contents, move |reading| read(reader, reading)))
}

fn read(mut reader: Reader, reading: &mut Reading) -> Result<()> {
    let start = &reader.header.start;
    let recorded = reader.header.options.wakeup;
    reading.begin(&start.backend, start.started_ns);
    let needs = &reading.query.needs;
    let explained = [("wakeup", "longest wait(s)"), ("requests", "slowest request(s)")];
    let explained = explained.into_iter().filter(|(collector, _)| needs.has(collector));
    let wanted = if needs.has("wakeup") { needs.options.wakeup } else { recorded };
    let [wanted_ns, recorded_ns] =
        [needs.options.wakeup, recorded].map(|needs| needs.threshold_ns.unwrap_or(u64::MAX));
    if needs.options.wakeup.explain > recorded.explain || wanted_ns < recorded_ns {
        for (_, worst) in explained {
            reading.quality().note(format!(
                "the recording has only the {} {worst} of each slice, and those over its own --threshold",
                recorded.explain
            ));
        }
    }
    reader.choose(
        reading.query.window.clone(),
        wanted,
        reading.query.depth(),
        &crate::collectors::tables(),
    );
    loop {
        match reader.next()? {
            Piece::Events(rows) => {
                rows.into_iter().try_for_each(|row| reading.add_row(row))?;
                // They then alternate with the flow as they did live.
                reading.send_rows()?
            }
            Piece::Annotations(all) => reading.add_annotations(all)?,
            Piece::Flow(rows) => reading.add_flow(rows)?,
            Piece::Sum(sum) => {
                let window = &reading.query.window;
                ensure!(
                    reader.is_sliced() || (window.start == 0 && window.end >= sum.end_ns),
                    "it has its counts in one slice, like every recording that `tracer report` \
                     writes; use --from and --to on the original input"
                );
                reading.end(sum.end_ns)?;
                return reading.add(*sum);
            }
        }
    }
}
