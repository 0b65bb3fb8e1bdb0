//! The incidents that whole slices show: a slow request, a stall, and a kill for lack of memory.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashSet;

use super::findings::{Groups, Stalls};
use crate::collectors::requests::tables::{Role, Slow, StillOpen, end_open_requests};
use crate::collectors::summary::tables::OomKill;
use crate::daemon::config::Config;
use crate::diagnosis::{self, holdups::Stall};
use crate::incidents::recordings::{self, Recorded};
use crate::incidents::spacing::Spacing;
use crate::model::incident::{Answer, Incident, trigger};
use crate::model::options::{Focus, Options};
use crate::model::period::{Period, PeriodSum};
use crate::model::slice::Sum;
use crate::model::table::Tables;
use crate::model::task::Task;
use crate::model::units::brief;

/// Something that has passed its threshold.
struct Event {
    trigger: &'static str,
    task: Task,
    /// In Unix time.
    began_ns: u64,
    ns: u64,
    focus: Option<Focus>,
    /// The periods that end after this time explain it.
    since_ns: u64,
    /// What is said if the diagnosis has nothing to say.
    sentence: String,
    /// What tells it from the others of its trigger, if it is still going on.
    ongoing: Option<u64>,
}

#[derive(Default)]
pub struct Triggers {
    spacing: Spacing,
    /// The events that are going on, and have had their incident or need none.
    handled: HashSet<(&'static str, u64)>,
}

impl Triggers {
    /// Returns the incidents of the last of the `periods`, whose stalls are given by group.
    pub fn check(
        &mut self,
        periods: &[Arc<Period>],
        stalls: Stalls,
        groups: &Groups,
        config: &Config,
    ) -> Vec<Result<Recorded>> {
        let Some(period) = periods.last() else { return Vec::new() };
        let handled = std::mem::take(&mut self.handled);
        self.spacing.expire(config.incident_interval);
        let mut incidents = Vec::new();
        for (group, tables) in &period.groups {
            let threshold_ns = |trigger| config.collecting(group).threshold_ns(trigger);
            let requests = threshold_ns(trigger::REQUEST).map(|ns| slow_requests(tables, ns));
            let stalls = stalls.get(group).filter(|_| threshold_ns(trigger::STALL).is_some());
            let stalls = stalls.into_iter().flatten().map(|stall| of_stall(stall, period));
            let mut events =
                Vec::from_iter(requests.into_iter().flatten().chain(stalls).chain(kill(tables)));
            events.sort_by_key(|event| Reverse(event.ns));
            // The incident of the longest has the whole group in it, and so stands for the others.
            let mut saved = Vec::new();
            for event in events {
                let id = event.ongoing.map(|id| (event.trigger, id));
                if !saved.contains(&event.trigger) && id.is_none_or(|id| !handled.contains(&id)) {
                    // One that goes on is saved when the interval is over.
                    if !self.spacing.admits(group, event.trigger, event.ns) {
                        continue;
                    }
                    if let Some(recorded) = record(&event, group, periods, groups, config) {
                        self.spacing.note(group, event.trigger, event.ns);
                        saved.push(event.trigger);
                        incidents.push(recorded);
                    }
                }
                self.handled.extend(id);
            }
        }
        incidents
    }
}

/// Returns the slowest that has ended, and those that have passed the threshold and are open.
fn slow_requests(tables: &Tables, least_ns: u64) -> Vec<Event> {
    let is_slow = |slow: &&Slow| slow.kind.role == Role::Server && slow.duration_ns > least_ns;
    let ended = tables.rows::<Slow, 0>().map(|(slow, _)| slow).filter(is_slow);
    let ended = ended.filter(|slow| !slow.is_unfinished).max_by_key(|slow| slow.duration_ns);
    let open = tables.rows::<StillOpen, 0>().map(|(StillOpen(slow), _)| slow).filter(is_slow);
    let event = |slow: &Slow| Event {
        trigger: trigger::REQUEST,
        task: slow.kind.process,
        began_ns: slow.started_ns,
        ns: slow.duration_ns,
        focus: Some(Focus::Request { started_ns: slow.started_ns }),
        since_ns: slow.started_ns,
        sentence: format!("{} took {}.", slow.kind.name, brief(slow.duration_ns)),
        ongoing: slow.is_unfinished.then_some(slow.started_ns),
    };
    ended.into_iter().chain(open).map(event).collect()
}

fn of_stall(&Stall { process, tid, ns }: &Stall, period: &Period) -> Event {
    let began_ns = period.times.end.saturating_sub(ns);
    Event {
        trigger: trigger::STALL,
        task: Task { id: Some(tid), ..process },
        began_ns,
        ns,
        focus: Some(Focus::Stall { tid, ns }),
        // The period in which it began has the time before it too.
        since_ns: (began_ns + period.ns()).min(period.times.end - 1),
        sentence: format!("A thread of {process} has been held up for {}.", brief(ns)),
        ongoing: Some(tid.into()),
    }
}

fn kill(tables: &Tables) -> Option<Event> {
    let (&OomKill { process, time_ns }, _) =
        tables.rows::<OomKill, 0>().max_by_key(|(kill, _)| kill.time_ns)?;
    Some(Event {
        trigger: trigger::OOM,
        task: process,
        began_ns: time_ns,
        ns: 0,
        focus: None,
        since_ns: 0,
        sentence: format!("{process} was killed for lack of memory."),
        ongoing: None,
    })
}

/// Returns `None` for an open request that no thread is at work on.
fn record(
    event: &Event,
    group: &str,
    periods: &[Arc<Period>],
    groups: &Groups,
    config: &Config,
) -> Option<Result<Recorded>> {
    let first = periods.iter().rposition(|period| period.times.end <= event.since_ns);
    let periods = &periods[first.map_or(0, |before| before + 1).min(periods.len() - 1)..];
    let Period { times, groups: mut own, names, quality } = PeriodSum::of_group(group, periods);
    let mut tables = own.remove(group)?;
    end_open_requests(&mut tables);
    let sum = Sum { tables, names, waits: Vec::new() };
    let options = Options { focus: event.focus, ..config.description().options };
    let diagnosis = diagnosis::of(&sum, &options, &quality, times.end - times.start);
    let diagnosis = diagnosis.filter(|found| !found.chain.is_empty());
    let may_be_long_poll = event.trigger == trigger::REQUEST && event.ongoing.is_some();
    if may_be_long_poll && diagnosis.as_ref().is_none_or(|found| found.urgency == 0) {
        return None;
    }
    let culprit = diagnosis.as_ref().and_then(|found| found.culprit);
    let answer = Answer {
        cause: diagnosis.as_ref().map_or("unclear", |found| found.cause).into(),
        sentence: diagnosis.map_or_else(|| event.sentence.clone(), |found| found.in_one_sentence()),
        culprit,
        culprit_group: culprit
            .and_then(|process| Some(groups.get(&process.identity())?.to_string())),
    };
    let incident = Incident {
        time_ns: event.began_ns,
        group: group.into(),
        trigger: event.trigger.into(),
        task: event.task,
        cause: None,
        delay_ns: event.ns,
        culprit: None,
        blame: None,
        answer: Some(answer),
    };
    Some(recordings::of_group(incident, times, sum, quality, options))
}
