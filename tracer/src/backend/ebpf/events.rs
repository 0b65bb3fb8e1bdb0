//! Programs that run at a perf event, on every CPU.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use aya::programs::PerfEvent;
use aya::programs::perf_event::{
    PerfEventConfig, PerfEventLink, PerfEventScope, SamplePolicy, SoftwareEvent,
};

use super::probes::Probes;

const RATE_LIMIT: &str = "/proc/sys/kernel/perf_event_max_sample_rate";
const HINT: &str =
    "which takes CAP_PERFMON, or CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2";

#[derive(Clone, Copy)]
pub struct Event {
    pub kind: SoftwareEvent,
    /// For a clock: how many times in a second the program runs. Otherwise it runs at each event.
    pub frequency: Option<u32>,
    /// The note with which the session goes on if the event cannot be had. Without one it fails.
    pub if_refused: Option<&'static str>,
}

#[derive(Default)]
pub struct Events {
    /// By program: its event, and that on each CPU.
    open: BTreeMap<&'static str, (Event, BTreeMap<u32, PerfEventLink>)>,
    /// CPUs that ran for a moment before they had their events.
    pub late_cpus: u64,
    /// By program, a note on each event that the kernel has refused.
    pub refusals: BTreeMap<&'static str, String>,
}

impl Events {
    /// Closes the events that are not `wanted`.
    pub fn keep_only(&mut self, wanted: &BTreeMap<&'static str, Event>) {
        self.open.retain(|program, _| wanted.contains_key(program));
    }

    /// Opens those of the `wanted` events that are not open. It fails above the kernel's rate
    /// limit.
    pub fn start(
        &mut self,
        probes: &mut Probes,
        wanted: &BTreeMap<&'static str, Event>,
    ) -> Result<()> {
        for (&program, &event) in wanted {
            if !self.open.contains_key(program) {
                match (open(probes, program, event), event.if_refused) {
                    (Ok(links), _) => _ = self.open.insert(program, (event, links)),
                    (Err(error), Some(note)) => {
                        _ = self.refusals.insert(program, format!("{note}: {error}"))
                    }
                    (Err(error), None) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// Opens the events on any CPU that has come online. Call it often: a CPU that goes offline
    /// loses its events for good, and needs new ones when it is back.
    pub fn cover_new_cpus(&mut self, probes: &mut Probes) -> Result<()> {
        for (program, (event, links)) in &mut self.open {
            let online = online_cpus()?;
            links.retain(|cpu, _| online.contains(cpu));
            for cpu in online {
                // If it fails, the CPU is on its way up or down.
                if !links.contains_key(&cpu)
                    && let Ok(link) = attach(probes, program, *event, cpu)
                {
                    links.insert(cpu, link);
                    self.late_cpus += 1;
                }
            }
        }
        Ok(())
    }
}

fn open(probes: &mut Probes, program: &str, event: Event) -> Result<BTreeMap<u32, PerfEventLink>> {
    check_rate(event)?;
    let on_cpu = |cpu| Ok((cpu, attach(probes, program, event, cpu)?));
    let links = online_cpus()?.into_iter().map(on_cpu).collect::<Result<_>>();
    let what = event.frequency.map_or("open a perf event", |_| "start the sampling timer");
    links.with_context(|| format!("cannot {what}, {HINT}"))
}

fn online_cpus() -> Result<Vec<u32>> {
    aya::util::online_cpus().map_err(|(path, error)| anyhow!("{path}: {error}"))
}

fn check_rate(event: Event) -> Result<()> {
    let Some(frequency) = event.frequency else { return Ok(()) };
    let limit = std::fs::read_to_string(RATE_LIMIT).ok().and_then(|text| text.trim().parse().ok());
    let limit = limit.unwrap_or(u32::MAX);
    ensure!(
        frequency <= limit,
        "the kernel samples at most {limit} times a second; lower --frequency, or raise {RATE_LIMIT}"
    );
    Ok(())
}

fn attach(probes: &mut Probes, program: &str, event: Event, cpu: u32) -> Result<PerfEventLink> {
    let period = event.frequency.map_or(1, |frequency| 1_000_000_000 / u64::from(frequency));
    let program: &mut PerfEvent = probes.program(program)?;
    let scope = PerfEventScope::AllProcessesOneCpu { cpu };
    let link = program.attach(
        PerfEventConfig::Software(event.kind),
        scope,
        SamplePolicy::Period(period),
        false,
    )?;
    Ok(program.take_link(link)?)
}
