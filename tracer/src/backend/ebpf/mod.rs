//! The Linux backend: loads the kernel programs, and reads their maps and rings.

mod btf;
mod calls;
mod clock;
mod config;
mod globs;
pub mod host;
mod maps;
mod merge;
mod probes;
mod ring;
mod targets;
mod timeline;

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracer_ebpf::status::{Loss, Status};

use self::calls::CallCounters;
use self::clock::Clock;
use self::probes::Probes;
use self::timeline::Timeline;
use super::Sink;
use crate::model::input::{Census, Input, Snapshot, Start};
use crate::model::plan::Plan;
use crate::model::quality::Quality;

/// How soon the end of the targets is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub fn trace(plan: &Plan, sink: &Sink, stop: &Receiver<()>) -> Result<()> {
    targets::check(&plan.targets)?;
    let mut tracing = Tracing::start(plan).map_err(host::explain)?;
    let timeline = tracing.timeline.take();
    let clock = tracing.clock;
    let started = clock.now();
    let _ = sink.send(Ok(Input::Started(Start {
        backend: "ebpf".into(),
        started_ns: clock.to_unix(started),
    })));

    let ended = thread::scope(|scope| -> Result<u64> {
        let mut draining = Vec::new();
        if let Some(timeline) = timeline {
            let (waiter, open) = timeline.waiter()?;
            draining.push(open);
            scope.spawn(move || timeline.drain(&waiter, clock, sink));
        }
        tracing.watch(plan, sink, stop)?;
        let ended = clock.now();
        tracing.probes.detach();
        drop(draining);
        Ok(ended)
    })?;
    let _ = sink.send(Ok(Input::Census(census(&tracing.probes.status()?))));
    let _ = sink.send(Ok(Input::Snapshot(tracing.snapshot()?)));
    let _ = sink.send(Ok(Input::Ended { duration_ns: ended - started }));
    Ok(())
}

struct Tracing {
    probes: Probes,
    clock: Clock,
    calls: CallCounters,
    timeline: Option<Timeline>,
}

impl Tracing {
    fn start(plan: &Plan) -> Result<Self> {
        host::require_essentials()?;
        let selection = targets::Selection::new(&plan.targets)?;
        let mut probes = Probes::load(plan, &selection)?;
        let calls = CallCounters::new(&mut probes, &plan.needs)?;
        let timeline = plan.needs.timeline.then(|| Timeline::new(&mut probes)).transpose()?;
        // The hooks go first, so that no task is born between the scan and them.
        selection.install(&mut probes)?;
        probes.attach()?;
        if plan.targets.launcher.is_none() {
            targets::seed(&plan.targets, &mut probes)?;
        }
        Ok(Self { probes, clock: Clock::new(), calls, timeline })
    }

    /// Returns when the session should end. Never waits for the sink: a stuck output must not
    /// keep the probes on the target.
    fn watch(&mut self, plan: &Plan, sink: &Sink, stop: &Receiver<()>) -> Result<()> {
        let began = Instant::now();
        let mut last_snapshot = began;
        let mut reported = None;
        loop {
            let now = census(&self.probes.status()?);
            if reported != Some(now) && sink.try_send(Ok(Input::Census(now))).is_ok() {
                reported = Some(now);
            }
            let targets_ended = match plan.targets.launcher {
                Some(_) => now.ever > 0 && now.named_alive == 0,
                None => now.alive == 0 && !plan.targets.is_open_ended(),
            };
            if plan.snapshot_interval.is_some_and(|interval| last_snapshot.elapsed() >= interval) {
                last_snapshot = Instant::now();
                let _ = sink.try_send(Ok(Input::Snapshot(self.snapshot()?)));
            }
            let left = plan.duration.map_or(POLL_INTERVAL, |it| it.saturating_sub(began.elapsed()));
            if targets_ended
                || left.is_zero()
                || stop.recv_timeout(left.min(POLL_INTERVAL)) != Err(RecvTimeoutError::Timeout)
            {
                return Ok(());
            }
        }
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        let mut quality = Quality::default();
        for (reason, events) in Loss::REASONS.iter().zip(self.probes.status()?.lost) {
            quality.lose(reason, events);
        }
        quality.lose("probe_skipped", self.probes.skipped_runs());
        Ok(Snapshot { calls: self.calls.read()?, quality })
    }
}

fn census(status: &Status) -> Census {
    Census {
        ever: status.started,
        alive: status.started.saturating_sub(status.ended),
        named_alive: status.named_started.saturating_sub(status.named_ended),
    }
}
