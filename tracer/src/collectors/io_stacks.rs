//! `io-stacks`: user stacks by the requests that they make of a disk.

use super::profile;
use crate::backend::dtrace::{Part, StackProbe};
use crate::collector::Collector;
use crate::model::profile::{Measure, ProfileKind};
use crate::model::tag::Tag;

const KIND: ProfileKind =
    ProfileKind { tag: Tag::new("io"), title: "Block I/O", measure: Measure::Of("requests") };
const BUFFERED_WRITES: &str = "io-stacks: buffered writes that the kernel flushes later, from its \
                               own threads, are not charged to the writer";

pub const COLLECTOR: Collector = Collector {
    report: Some(|collector, sum, options, quality| {
        let report = profile::report(collector, sum, options, quality);
        quality.note(BUFFERED_WRITES);
        report
    }),
    #[cfg(target_os = "linux")]
    ebpf: |_, setup| {
        setup.add_profile("IO_STACKS", KIND);
        setup.hooks.insert(crate::backend::ebpf::hook::Hook::Own("block_bio_queue"));
    },
    dtrace: Part::profile(StackProbe::counting(KIND, "$BLOCK_IO")),
    ..profile::collector("io-stacks", KIND, "User stacks by block I/O requests issued")
};
