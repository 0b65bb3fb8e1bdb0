//! `cpu`: stacks at the ticks of a timer.

use tracer_ebpf::cost::work;

use super::profile;
use crate::backend::dtrace::{Part, StackProbe};
use crate::collector::Collector;
use crate::model::profile::{Measure, ProfileKind, StackValue};
use crate::model::tag::Tag;

pub const KIND: ProfileKind =
    ProfileKind { tag: Tag::new("cpu"), title: "On CPU", measure: Measure::Samples };

/// The program on a daemon's own timer, and its rate.
pub const STEADY_PROGRAM: &str = "sample_steadily";
pub const STEADY_FREQUENCY: u32 = 19;

pub const COLLECTOR: Collector = Collector {
    is_for_history: true,
    work: &[work::PROFILE_SAMPLES],
    progress: Some(("samples", |_, tables| {
        let own = tables.rows::<StackValue, 1>().filter(|(key, _)| key.profile == KIND.tag);
        own.map(|(_, [samples])| samples).sum()
    })),
    #[cfg(target_os = "linux")]
    ebpf: |needs, setup| {
        use aya::programs::perf_event::SoftwareEvent;

        use crate::backend::ebpf::events::Event;
        use crate::model::options::Options;
        let frequency = needs.options.frequency.or(Some(Options::FREQUENCY));
        let timer = Event { kind: SoftwareEvent::CpuClock, frequency, if_refused: None };
        if needs.for_history {
            setup.add_profile("STEADY_CPU_STACKS", KIND);
            setup.switch_on("STEADY_CPU_STACKS").is_steady = true;
            setup.events.insert(STEADY_PROGRAM, Event { if_refused: Some("cpu is off"), ..timer });
        } else {
            setup.add_profile("CPU_STACKS", KIND);
            setup.events.insert("sample", timer);
        }
    },
    dtrace: Part::profile(StackProbe {
        in_kernel: "arg0",
        ..StackProbe::counting(KIND, "profile-$FREQUENCY")
    }),
    ..profile::collector("cpu", KIND, "Sampled stacks, of the kernel and the program in one")
};
