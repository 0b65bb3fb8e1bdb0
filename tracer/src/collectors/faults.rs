//! `faults`: user stacks by their page faults, and in the daemon each group's faults by kind.

use serde::{Deserialize, Serialize};

use super::profile;
use crate::collector::Collector;
use crate::model::metric::{Count, Metric, Series};
use crate::model::profile::{Measure, ProfileKind};
use crate::model::table::{Column, Declaration, Table};
use crate::model::tag::Tag;

const KIND: ProfileKind =
    ProfileKind { tag: Tag::new("faults"), title: "Page faults", measure: Measure::Of("faults") };

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Faults {
    /// The page had to be read from a disk.
    is_major: bool,
}

impl Table for Faults {
    const NAME: &'static str = "faults";
    const COLUMNS: &'static [Column] = &[Column::Sum];
}

const KINDS: [&str; 2] = ["minor", "major"];
const METRIC: Metric = Metric::counter(
    "tracer_page_faults_total",
    "Page faults. A major one had to read from a disk.",
    |tables| {
        let count = |(faults, [count]): (&Faults, [u64; 1])| {
            Count::new([KINDS[usize::from(faults.is_major)]], count)
        };
        tables.rows().map(count).collect()
    },
)
.by(&["kind"], Series::Fixed(&KINDS));

pub const COLLECTOR: Collector = Collector {
    tables: &[Declaration::of::<Faults>()],
    metrics: &[METRIC],
    #[cfg(target_os = "linux")]
    ebpf: |needs, setup| {
        use aya::programs::perf_event::SoftwareEvent;

        use crate::backend::ebpf::events::Event;
        if needs.for_metrics {
            setup.find_member("MINOR_FAULTS", "task_struct.min_flt");
            setup.find_member("MAJOR_FAULTS", "task_struct.maj_flt");
            setup.count("GROUP_FAULTS", 0, |gain, tables| {
                tables.add(Faults { is_major: gain.detail == 1 }, [gain.amount])
            });
        } else {
            setup.add_profile("FAULT_STACKS", KIND);
            let every_fault =
                Event { kind: SoftwareEvent::PageFaults, frequency: None, if_refused: None };
            setup.events.insert("page_fault", every_fault);
        }
    },
    ..profile::collector("faults", KIND, "User stacks by page faults")
};
