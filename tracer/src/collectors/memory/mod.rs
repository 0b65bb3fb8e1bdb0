//! `memory`: stacks by the resident bytes that they added and that are still held, and how the size
//! of each process has changed.

#[cfg(target_os = "linux")]
mod accounts;
#[cfg(target_os = "linux")]
mod ebpf;
pub mod tables;

use tracer_ebpf::cost::work;

use self::tables::AddedBy;
use super::profile;
use crate::collector::Collector;
use crate::model::options::Options;
use crate::model::profile::{Measure, ProfileKind};
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::model::table::Tables;
use crate::model::tag::Tag;
use crate::output::report::Report;

pub const KIND: ProfileKind =
    ProfileKind { tag: Tag::new("memory"), title: "Memory held", measure: Measure::Of("bytes") };

pub const COLLECTOR: Collector = Collector {
    tables: tables::ALL,
    report: Some(report),
    needs_whole_session: true,
    is_for_history: true,
    work: &[work::PAGES],
    thin: tables::thin,
    is_optional: true,
    losses: &["memory_ring_full", "memory_table_full", "memory_probe_skipped"],
    #[cfg(target_os = "linux")]
    ebpf: ebpf::set_up,
    ..profile::collector(
        "memory",
        KIND,
        "Stacks by the resident memory that they added and still hold",
    )
};

fn report(
    collector: &Collector,
    sum: &Sum,
    options: &Options,
    quality: &mut Quality,
) -> Box<dyn Report> {
    if options.is_optional(collector.name) {
        return profile::report(collector, sum, options, &mut Quality::default());
    }
    note_on_estimates(&sum.tables).into_iter().for_each(|note| quality.note(note));
    profile::report(collector, sum, options, quality)
}

/// Returns a note if the bytes are estimated from a sample of the pages.
pub fn note_on_estimates(tables: &Tables) -> Option<String> {
    let counts = tables.rows::<AddedBy, 4>().map(|(_, [.., faults, samples])| [faults, samples]);
    let [faults, samples] = counts.fold([0, 0], |[a, b], [c, d]| [a + c, b + d]);
    (samples < faults).then(|| {
        format!(
            "memory: pages came too fast for each to have a stack, so the bytes are estimates \
             from {samples} of about {faults} pages"
        )
    })
}
