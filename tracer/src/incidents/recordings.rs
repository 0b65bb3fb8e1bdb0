//! The recording that each kind of incident is.

use std::ops::Range;

use anyhow::Result;
use tracer_ebpf::histogram;

use crate::collectors::wakeup::tables::Waits;
use crate::model::chronology::Chronology;
use crate::model::incident::Incident;
use crate::model::input::Start;
use crate::model::options::Options;
use crate::model::quality::Quality;
use crate::model::slice::{Slice, Sum};
use crate::recording::Writer;

/// An incident, and the bytes of its file.
pub struct Recorded {
    pub incident: Incident,
    pub bytes: Vec<u8>,
}

/// Records a long wait for a CPU.
pub fn of_wait(group: &str, wait: Chronology, backend: &str) -> Result<Recorded> {
    let incident = Incident::of(&wait, group);
    let started_ns = wait.woken_ns.saturating_sub(Chronology::MARGIN_NS);
    let mut slice = Slice { end_ns: wait.delay_ns + 2 * Chronology::MARGIN_NS, ..Slice::default() };
    slice.quality.notes.push(format!("incident in {group}: {}", incident.sentence()));
    slice.tables().add(Waits { bucket: histogram::bucket(wait.delay_ns) }, [1, wait.delay_ns]);
    slice.waits.push(wait);
    let writer = Writer::new(vec!["wakeup".into()], Options::DEFAULT, Some(incident.clone()));
    let bytes = writer.encode(&Start { backend: backend.into(), started_ns }, slice)?;
    Ok(Recorded { incident, bytes })
}

/// Records all that a group did in these Unix times.
pub fn of_group(
    incident: Incident,
    times: Range<u64>,
    Sum { tables, names, .. }: Sum,
    quality: Quality,
    options: Options,
) -> Result<Recorded> {
    let mut slice = Slice { end_ns: times.end - times.start, names, quality, ..Slice::default() };
    *slice.tables() = tables;
    let collectors = crate::collectors::BY_PROCESS.map(String::from).into();
    let writer = Writer::new(collectors, options, Some(incident.clone()));
    let bytes = writer.encode(&Start { backend: "ebpf".into(), started_ns: times.start }, slice)?;
    Ok(Recorded { incident, bytes })
}
