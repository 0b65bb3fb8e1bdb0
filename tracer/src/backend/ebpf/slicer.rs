//! Gathering a slice from the counters and the collectors' readers.

use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashSet;
use tracer_ebpf::group::TRACED;

use super::counters::Counters;
use super::draft::Draft;
use super::groups::{Ended, Listing, Registry};
use super::probes::Probes;
use super::reader::{Context, Detail, Reader};
use super::setup::Setup;
use super::switches::Switches;
use crate::model::quality::Quality;
use crate::model::units::brief;

/// Around a switch that the kernel did not report, a thread's CPU time is still exact. Only the
/// rest is in doubt, and that is worth a note if it is this part of the session, and this long.
const NOTABLE_PART: u32 = 10;
const NOTABLE_TIME: Duration = Duration::from_millis(50);

pub struct Slicer {
    /// The rules in force have whole slices taken at intervals.
    pub has_whole_slices: bool,
    pub readers: Vec<Box<dyn Reader>>,
    counters: Counters,
    switches: Switches,
    registry: Registry,
    has_rules: bool,
    ended: Ended,
    /// What the programs had lost by the last slice.
    lost: Quality,
    opened: Instant,
}

impl Slicer {
    /// Opens the counters, and all readers of the setup.
    pub fn new(context: &mut Context, setup: &Setup) -> Result<Self> {
        Ok(Self {
            has_whole_slices: false,
            readers: setup.readers.values().map(|open| open(context)).collect::<Result<_>>()?,
            counters: Counters::new(context.probes)?,
            switches: setup.switches.clone(),
            registry: context.registry.clone(),
            has_rules: context.plan.targets.rules.is_some(),
            ended: Ended::default(),
            lost: Quality::default(),
            opened: Instant::now(),
        })
    }

    /// Returns what has been counted since the last call, but for what comes with the stacks.
    pub fn take(&mut self, probes: &mut Probes, detail: Detail) -> Result<Draft> {
        if self.has_rules {
            probes.run_over_tasks("flush_groups")?;
        }
        let mut draft = self.read_counters(detail)?;
        let status = probes.status()?;
        let lost = probes.losses(&status);
        draft.slice.quality = lost.since(&self.lost);
        self.lost = lost;
        self.readers.iter_mut().try_for_each(|reader| reader.fill(&mut draft, &status, detail))?;
        let notable = NOTABLE_TIME.max(self.opened.elapsed() / NOTABLE_PART);
        if Duration::from_nanos(status.unseen_ns) >= notable {
            draft.slice.quality.note(format!(
                "the kernel did not report {} of the session's context switches, so the threads' \
                 CPU clocks were used instead; the {} spent off CPU before those switches may \
                 include waits for a CPU that are not shown as such",
                status.unseen_switches,
                brief(status.unseen_ns)
            ));
        }
        Ok(draft)
    }

    fn read_counters(&mut self, detail: Detail) -> Result<Draft> {
        let gains = self.counters.read()?;
        let mut listing = Listing::read(&self.registry)?;
        let mut draft = Draft::of_groups(listing.origins.clone());
        let mut populated = HashSet::default();
        for of_group in gains.chunk_by(|(a, _), (b, _)| a.group == b.group) {
            let id = of_group[0].0.group;
            if listing.unnamed.contains(&id) {
                of_group.iter().for_each(|(key, gain)| self.counters.put_back(*key, gain));
                continue;
            }
            listing.note(id);
            let group = draft.group(id);
            for (key, gain) in of_group {
                if key.table == TRACED {
                    group.threads += gain.events;
                    populated.insert(id);
                } else if let Some(switch) = self.switches.get(key.table.into()) {
                    switch.decode.inspect(|decode| decode(gain, &mut group.tables));
                }
            }
        }
        // A group that has ended must keep its name until its threads' accounts have been taken.
        if detail == Detail::Whole || !self.has_whole_slices {
            self.ended.sweep(&mut listing, &populated, &self.registry, &mut self.counters);
        }
        Ok(draft)
    }
}
