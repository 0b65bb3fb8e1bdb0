//! A timer on every CPU that runs the `sample` program.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use aya::programs::PerfEvent;
use aya::programs::perf_event::{
    PerfEventConfig, PerfEventLink, PerfEventScope, SamplePolicy, SoftwareEvent,
};

use crate::backend::ebpf::probes::Probes;

const RATE_LIMIT: &str = "/proc/sys/kernel/perf_event_max_sample_rate";
const HINT: &str = "cannot start the sampling timer, which takes CAP_PERFMON, or CAP_SYS_ADMIN \
                    where kernel.perf_event_paranoid is above 2";

pub struct Sampler {
    period_ns: u64,
    timers: Option<BTreeMap<u32, PerfEventLink>>,
    /// CPUs that ran for a moment before they were sampled.
    pub late_cpus: u64,
}

impl Sampler {
    /// Creates a sampler of `frequency` Hz, with no timers yet. It fails above the kernel's limit.
    pub fn new(frequency: u32) -> Result<Self> {
        let limit =
            std::fs::read_to_string(RATE_LIMIT).ok().and_then(|text| text.trim().parse().ok());
        let limit = limit.unwrap_or(u32::MAX);
        ensure!(
            frequency <= limit,
            "the kernel samples at most {limit} times a second; lower --frequency, or raise {RATE_LIMIT}"
        );
        Ok(Self { period_ns: 1_000_000_000 / u64::from(frequency), timers: None, late_cpus: 0 })
    }

    /// Starts a timer on each online CPU that has none. A CPU that goes offline loses its timer for
    /// good, and gets a new one when it is back.
    pub fn cover_online_cpus(&mut self, probes: &mut Probes) -> Result<()> {
        let online =
            aya::util::online_cpus().map_err(|(path, error)| anyhow!("{path}: {error}"))?;
        let at_start = self.timers.is_none();
        let timers = self.timers.get_or_insert_default();
        timers.retain(|cpu, _| online.contains(cpu));
        let program: &mut PerfEvent = probes.program("sample")?;
        for cpu in online {
            if timers.contains_key(&cpu) {
                continue;
            }
            let clock = PerfEventConfig::Software(SoftwareEvent::CpuClock);
            let scope = PerfEventScope::AllProcessesOneCpu { cpu };
            match program.attach(clock, scope, SamplePolicy::Period(self.period_ns), false) {
                Ok(link) => {
                    timers.insert(cpu, program.take_link(link)?);
                    self.late_cpus += u64::from(!at_start);
                }
                Err(error) if at_start => return Err(error).context(HINT),
                // It is on its way up or down.
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Closes the timers of all CPUs.
    pub fn stop(&mut self) {
        self.timers = None;
    }
}
