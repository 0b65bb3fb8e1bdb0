//! The one owner of a session's probes: it keeps them fitted to what the groups want.
//!
//! A session without rules has one group, whose wants never change. A daemon's change at each
//! reload, and for the time of each profile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, anyhow};
use aya::maps::{Array, MapData};
use tracer_ebpf::group::{SwitchChanges, TARGETS};

use super::clock::Clock;
use super::draft::Draft;
use super::events::Events;
use super::groups::{self, Installed, Registry};
use super::probes::Probes;
use super::reader::{Context, Detail};
use super::setup::{SetUp, Setup};
use super::slicer::Slicer;
use super::stacks::{Closing, Stacks};
use super::{loading, targets};
use crate::backend::{ProfileRequest, Sink};
use crate::model::plan::{Needs, Plan, Rules};

/// What is new in a call of [`Tracing::follow`].
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Targets,
    /// The tasks are not matched again: by now, a pid in a rule may be a stranger's.
    Profile,
}

pub struct Tracing<'a> {
    plan: &'a Plan,
    set_up: SetUp,
    sink: &'a Sink,
    pub probes: Probes,
    pub clock: Clock,
    /// What the programs can do, and what they are to do now.
    loaded: Setup,
    wanted: Setup,
    registry: Registry,
    rules: Option<Installed>,
    pub slicer: Slicer,
    events: Events,
    /// While there are any, slices go to the sink by way of their threads.
    pub stacks: Option<Stacks>,
    closing: Closing,
}

impl<'a> Tracing<'a> {
    /// Creates the maps and opens the readers. Nothing is attached until [`Self::follow`].
    pub fn new(plan: &'a Plan, set_up: SetUp, sink: &'a Sink) -> Result<Self> {
        let clock = Clock::new();
        let (mut probes, loaded) = loading::create(plan, set_up)?;
        let registry = Registry::new(&probes)?;
        let rules = plan.targets.rules.as_ref();
        let rules = rules.map(|_| Installed::new(&mut probes, registry.clone())).transpose()?;
        let mut context = Context { probes: &mut probes, plan, clock, sink, registry: &registry };
        let slicer = Slicer::new(&mut context, &loaded)?;
        Ok(Self {
            plan,
            set_up,
            sink,
            probes,
            clock,
            loaded,
            wanted: Setup::new(set_up, [], false),
            registry,
            rules,
            slicer,
            events: Events::default(),
            stacks: None,
            closing: Closing::default(),
        })
    }

    /// Puts the targets or the rules under trace, with a profile on top if there is one, and takes
    /// off the hooks that have fallen out of use. [`Self::begin`] follows once it is ready.
    pub fn follow(
        &mut self,
        rules: Option<&Rules>,
        profile: Option<&ProfileRequest>,
        change: Change,
    ) -> Result<()> {
        self.slicer.has_whole_slices = rules.is_some_and(|rules| rules.slice_interval.is_some());
        let in_order = rules.map_or(&[][..], |rules| &rules.in_order);
        let installed = self.rules.as_mut();
        let ids: Vec<_> = installed.map_or(Vec::new(), |installed| {
            in_order.iter().map(|rule| installed.id_of(&rule.selection)).collect()
        });
        let of_rules = ids.iter().zip(in_order);
        let of_rules =
            of_rules.filter_map(|(id, rule)| Some((u64::from(*id), rule.needs.as_ref()?)));
        let mut by_group: BTreeMap<_, _> = of_rules.collect();
        by_group.extend(rules.is_none().then_some((TARGETS, &self.plan.needs)));
        let reduced = rules.iter().flat_map(|rules| rules.reduced.values());
        let all =
            reduced.chain(by_group.values().copied()).chain(profile.map(|profile| &profile.needs));
        // If the recorder were off for a while, it would give false chronologies afterwards.
        self.wanted = loading::setup_for(self.plan, self.set_up, all, self.wanted.uses_recorder);
        if !self.loaded.switches.includes(&self.wanted.switches) {
            return Err(anyhow!(
                "this needs probes that were not loaded at startup; restart the \
                daemon"
            ));
        }

        self.probes.load(self.wanted.program_names())?;
        if self.wanted.takes_stacks() && self.stacks.is_none() {
            self.closing.wait()?;
            let Self { probes, plan, clock, sink, registry, .. } = self;
            let mut context = Context { probes, plan, clock: *clock, sink, registry };
            self.stacks = Some(Stacks::new(&mut context, &self.loaded)?);
        }
        self.stacks.iter_mut().try_for_each(|stacks| stacks.follow(&mut self.probes, &by_group))?;
        // The hooks go first, so that no task is born between the scan and them.
        self.probes.attach(&self.wanted.hooks)?;
        match rules {
            Some(rules) => self.regroup(rules, &ids, profile, change)?,
            None if self.plan.targets.may_run_already() => {
                targets::seed(&self.plan.targets, &mut self.probes)?
            }
            None => {}
        }
        self.events.keep_only(&self.wanted.events);
        self.probes.detach_all_but(&self.wanted.hooks);
        self.stacks.iter_mut().for_each(|stacks| stacks.prepare(&self.wanted));
        let mut readers = self.slicer.readers.iter_mut().filter(|_| change == Change::Targets);
        readers.try_for_each(|reader| reader.follow(&mut self.probes, &by_group))
    }

    fn regroup(
        &mut self,
        rules: &Rules,
        ids: &[u32],
        profile: Option<&ProfileRequest>,
        change: Change,
    ) -> Result<()> {
        let mut is_recording: Array<MapData, u64> = self.probes.map(".bss.recording")?;
        is_recording.set(0, u64::from(self.wanted.uses_recorder), 0)?;
        let switches = &self.loaded.switches;
        let bits_of =
            |needs: &Needs| switches.bits_of(&Setup::new(self.set_up, [needs], true).switches);
        let mut changes = BTreeMap::<&str, SwitchChanges>::new();
        let of_units = rules.in_order.first().and_then(|rule| rule.needs.as_ref());
        for (name, needs) in &rules.reduced {
            let [usual, reduced] = [of_units.map_or(0, bits_of), bits_of(needs)];
            changes.insert(name, SwitchChanges { on: reduced & !usual, off: usual & !reduced });
        }
        if let Some(ProfileRequest { groups, needs, .. }) = profile {
            groups.iter().for_each(|name| changes.entry(name).or_default().on |= bits_of(needs));
        }
        groups::change_switches(&self.probes, &changes)?;
        if change == Change::Profile {
            return targets::scan_until_stable(&mut self.probes, "update_switches");
        }
        let mut installed = self.rules.iter_mut();
        installed.try_for_each(|installed| installed.replace(rules, ids, bits_of, &mut self.probes))
    }

    /// Returns whether all that the targets' stacks need has been loaded, after waiting for that
    /// for up to `timeout`.
    pub fn is_ready(&mut self, timeout: Duration) -> Result<bool> {
        self.stacks.as_mut().map_or(Ok(true), |stacks| stacks.is_ready(&mut self.probes, timeout))
    }

    /// Starts what has waited for the stacks. With `drops_stacks`, those so far do not count.
    pub fn begin(&mut self, drops_stacks: bool) -> Result<()> {
        self.stacks.iter_mut().try_for_each(|stacks| stacks.begin(&mut self.probes))?;
        self.events.start(&mut self.probes, &self.wanted.events)?;
        if drops_stacks {
            self.flush_threads()?;
            self.stacks.iter_mut().try_for_each(Stacks::drop_counts)?;
        }
        Ok(())
    }

    /// Returns whether anything needs [`Self::poll`] to be called soon.
    pub fn needs_polling(&self) -> bool {
        self.rules.is_none() || self.stacks.is_some() || !self.wanted.events.is_empty()
    }

    /// Does what cannot wait for the next slice.
    pub fn poll(&mut self, status: &tracer_ebpf::status::Status) -> Result<()> {
        self.is_ready(Duration::ZERO)?;
        self.events.cover_new_cpus(&mut self.probes)?;
        self.slicer.readers.iter_mut().try_for_each(|reader| reader.poll(&mut self.probes, status))
    }

    fn flush_threads(&mut self) -> Result<()> {
        if self.wanted.flushes_threads {
            self.probes.run_over_tasks("flush_threads")
        } else {
            Ok(())
        }
    }

    /// Counts what is in progress up to now. With rules, taking the slice does that for the
    /// threads.
    pub fn flush(&mut self, detail: Detail) -> Result<()> {
        if self.rules.is_none() {
            self.flush_threads()?;
        }
        let mut readers = self.slicer.readers.iter_mut().filter(|_| detail == Detail::Whole);
        readers.try_for_each(|reader| reader.flush(&mut self.probes))
    }

    /// Returns what has been counted since the last slice, but for what comes with the stacks.
    pub fn slice(&mut self, end_ns: u64, detail: Detail) -> Result<Draft> {
        let mut draft = self.slicer.take(&mut self.probes, detail)?;
        draft.slice.end_ns = end_ns;
        draft.slice.quality.lose("cpu_sampled_late", std::mem::take(&mut self.events.late_cpus));
        for (program, note) in &self.events.refusals {
            draft.slice.quality.note(note);
            draft.slice.refused_programs.push(program.to_string());
        }
        Ok(draft)
    }

    /// Returns whether some metrics wait for the threads of the stacks.
    pub fn counts_with_stacks(&self) -> bool {
        self.wanted.counts_with_stacks
    }

    /// Returns whether stacks are being taken that no group wants any more.
    pub fn has_unwanted_stacks(&self) -> bool {
        self.stacks.is_some() && !self.wanted.takes_stacks()
    }

    /// Gives back the threads, the files and the memory of the stacks, after their last slice.
    pub fn close_stacks(&mut self) -> Result<()> {
        let maps = self.loaded.stack_maps.iter().map(|name| self.probes.untyped_map(name));
        let maps = maps.collect::<Result<_>>()?;
        if let Some(stacks) = self.stacks.take() {
            self.closing = stacks.close(maps);
        }
        Ok(())
    }

    /// Tells the programs when the session has ended, by the kernel's clock.
    pub fn announce_end(&self, time: u64) -> Result<()> {
        let mut end: Array<MapData, u64> = self.probes.map(".bss.end")?;
        Ok(end.set(0, time, 0)?)
    }

    /// Takes all probes off, and lets the readers finish. Only the last slice follows.
    pub fn detach(&mut self) -> Result<()> {
        self.slicer.readers.iter_mut().try_for_each(|reader| reader.stop(&mut self.probes))?;
        self.events.keep_only(&BTreeMap::new());
        self.stacks.iter_mut().try_for_each(|stacks| stacks.stop(&mut self.probes))?;
        self.probes.detach_all_but(&BTreeSet::new());
        self.slicer.readers.iter_mut().for_each(|reader| reader.drain());
        Ok(())
    }
}
