//! `cpu`: stacks at the ticks of a timer.

use super::profile;
use crate::backend::dtrace::{Part, StackProbe};
use crate::collector::Collector;
use crate::model::profile::{Measure, ProfileKind, StackValue};
use crate::model::tag::Tag;

pub const KIND: ProfileKind =
    ProfileKind { tag: Tag::new("cpu"), title: "On CPU", measure: Measure::Samples };

pub const COLLECTOR: Collector = Collector {
    progress: Some(("samples", |_, tables| {
        let own = tables.rows::<StackValue, 1>().filter(|(key, _)| key.profile == KIND.tag);
        own.map(|(_, [samples])| samples).sum()
    })),
    #[cfg(target_os = "linux")]
    ebpf: |needs, setup| {
        use aya::programs::perf_event::SoftwareEvent;

        use crate::backend::ebpf::events::Event;
        use crate::model::options::Options;
        setup.add_profile("CPU_STACKS", KIND);
        let frequency = needs.options.frequency.or(Some(Options::FREQUENCY));
        setup
            .events
            .insert("sample", Event { kind: SoftwareEvent::CpuClock, frequency, if_refused: None });
    },
    dtrace: Part::profile(StackProbe {
        in_kernel: "arg0",
        ..StackProbe::counting(KIND, "profile-$FREQUENCY")
    }),
    ..profile::collector("cpu", KIND, "Sampled stacks, of the kernel and the program in one")
};
